//! Measures the viewer on a large trace: time to the first picture and to the whole run, memory
//! for each span, and CPU time for each frame at 1920x1080, tessellation included. Linux only.
//!
//!     cargo run --release -p streamscope-trace --example generate -- big.sscope 50000000
//!     cargo run --release -p streamscope-viewer --features ui --example frames -- big.sscope

use egui::{Event, Key, Modifiers, Pos2, Rect, pos2, vec2};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;
use streamscope_viewer::ui::{Dialogs, Files, Format, Status, Viewer};

/// A sweep of these covers ten orders of magnitude.
const ZOOM_STEPS: usize = 480;
const ZOOM_STEP: f32 = 1.05;

#[derive(Default)]
struct Recordings {
    spans: AtomicUsize,
}

fn map(path: &Path) -> memmap2::Mmap {
    let file = std::fs::File::open(path).expect("a file to read");
    // SAFETY: traces are only ever appended to.
    unsafe { memmap2::Mmap::map(&file) }.expect("a file to map")
}

impl Files for Recordings {
    fn open(&self, paths: &[PathBuf], _: &(dyn Fn(f64) + Sync)) -> Result<Trace, String> {
        let trace = streamscope_trace::load::load(&map(&paths[0])).expect("a trace");
        let cpu = cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID);
        let spans = trace.calls.len() + trace.ops.len() + trace.slices.len();
        println!("{spans} spans read with {cpu:.2} s of CPU");
        self.spans.store(spans, Ordering::Relaxed);
        Ok(trace)
    }

    fn open_start(&self, paths: &[PathBuf]) -> Option<Trace> {
        streamscope_trace::load::load_start(&[&map(&paths[0])])
    }

    fn formats(&self) -> Vec<Format> {
        Vec::new()
    }

    fn export(&self, _: &Trace, _: &Analysis, _: usize, _: &Path) -> Result<(), String> {
        Err("no format is offered".into())
    }
}

impl Dialogs for Recordings {
    fn choose_traces(&self) -> Option<Vec<PathBuf>> {
        None
    }

    fn choose_output(&self, _: &str) -> Option<PathBuf> {
        None
    }
}

fn cpu_seconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn memory_bytes(field: &str) -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().nth(1));
    Ok(kibibytes.ok_or("no such field")?.parse::<f64>()? * 1024.0)
}

struct Window {
    context: egui::Context,
    viewer: Viewer,
}

impl Window {
    /// Returns the CPU time of the frame, in milliseconds.
    fn frame(&mut self, events: Vec<Event>) -> f64 {
        let input = egui::RawInput {
            screen_rect: Some(Rect::from_min_size(Pos2::ZERO, vec2(1920.0, 1080.0))),
            events,
            ..egui::RawInput::default()
        };
        let began = cpu_seconds(libc::CLOCK_THREAD_CPUTIME_ID);
        let mut output = self.context.run_ui(input, |ui| self.viewer.show(ui));
        std::hint::black_box(self.context.tessellate(output.shapes, 1.0));
        output.textures_delta.clear();
        (cpu_seconds(libc::CLOCK_THREAD_CPUTIME_ID) - began) * 1e3
    }

    fn wait_while(&mut self, status: Status) {
        self.frame(Vec::new());
        while self.viewer.status() == status {
            // The window draws a load's progress ten times a second.
            let pause = if status == Status::LoadingRest {
                100
            } else {
                25
            };
            std::thread::sleep(Duration::from_millis(pause));
            self.frame(Vec::new());
        }
    }

    fn press(&mut self, key: Key) {
        let event = |pressed| Event::Key {
            key,
            physical_key: None,
            pressed,
            repeat: false,
            modifiers: Modifiers::NONE,
        };
        self.frame(vec![event(true), event(false)]);
        self.wait_while(Status::Working);
    }

    /// Zooms all the way in and out again, at three places, over the threads and over the streams.
    fn sweep(&mut self, name: &str) {
        let mut frames = Vec::new();
        for (x, scroll) in [
            (500.0, Key::ArrowUp),
            (900.0, Key::ArrowDown),
            (1200.0, Key::ArrowDown),
        ] {
            (0..40).for_each(|_| self.press(scroll));
            self.press(Key::Home);
            (0..30).for_each(|_| _ = self.frame(Vec::new()));
            for factor in [ZOOM_STEP, 1.0 / ZOOM_STEP] {
                let events = || vec![Event::PointerMoved(pos2(x, 400.0)), Event::Zoom(factor)];
                frames.extend((0..ZOOM_STEPS).map(|_| self.frame(events())));
            }
        }
        frames.sort_by(f64::total_cmp);
        let [median, p99, most] = [50, 99, 100].map(|rank| frames[(frames.len() - 1) * rank / 100]);
        let count = frames.len();
        println!(
            "{name}: {count} frames, median {median:.2} ms, p99 {p99:.2} ms, most {most:.2} ms"
        );
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: frames FILE")?;
    let (context, files) = (egui::Context::default(), Arc::new(Recordings::default()));
    let began = Instant::now();
    let mut viewer = Viewer::new(&context, files.clone(), files.clone());
    viewer.open(vec![path.into()]);
    let mut window = Window { context, viewer };
    window.wait_while(Status::Loading);
    println!("first picture: {:.2} s", began.elapsed().as_secs_f64());
    for (status, stage) in [
        (Status::LoadingRest, "whole run shown"),
        (Status::Working, "analysed"),
    ] {
        window.wait_while(status);
        let (wall, cpu) = (
            began.elapsed().as_secs_f64(),
            cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID),
        );
        let spans = files.spans.load(Ordering::Relaxed) as f64;
        let (now, peak) = (
            memory_bytes("VmRSS")? / spans,
            memory_bytes("VmHWM")? / spans,
        );
        println!(
            "{stage}: {wall:.2} s ({cpu:.2} s of CPU), {now:.1} bytes a span, {peak:.1} at the peak"
        );
    }
    window.sweep("plain");

    window.press(Key::Slash);
    window.frame(vec![Event::Text("layer_0".into())]);
    window.press(Key::Enter);
    // A click on the toolbar hands the keys back to the timeline.
    window.frame(
        [true, false]
            .map(|pressed| Event::PointerButton {
                pos: pos2(1000.0, 15.0),
                button: egui::PointerButton::Primary,
                pressed,
                modifiers: Modifiers::NONE,
            })
            .into(),
    );
    window.sweep("searching");

    // This clears the search, and leaves the kernel that it found selected.
    window.press(Key::Escape);
    window.sweep("order view");
    Ok(())
}

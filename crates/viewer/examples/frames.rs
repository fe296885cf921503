//! Measures the viewer on a large trace: the time to the whole run and to its verdicts, memory, the
//! wait for a part after a zoom, and CPU time for each frame at 1920x1080, tessellation included.
//! Linux only.
//!
//!     cargo run --release -p streamscope-trace --example generate -- big.sscope 50000000
//!     cargo run --release -p streamscope-viewer --features ui --example frames -- big.sscope

use egui::{Event, Key, Modifiers, Pos2, Rect, pos2, vec2};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use streamscope_analysis::Analysis;
use streamscope_analysis::parts::{Memory, digest};
use streamscope_analysis::steps::Focus;
use streamscope_trace::Trace;
use streamscope_trace::load::{Recording, Storage, TraceFile, load_all};
use streamscope_viewer::ui::{Dialogs, Files, Format, Status, Viewer};

/// A sweep of these covers ten orders of magnitude.
const ZOOM_STEPS: usize = 120;
const ZOOM_STEP: f32 = 1.21;

struct Recordings;

impl Files for Recordings {
    fn open(&self, paths: &[PathBuf], _: &(dyn Fn(f64) + Sync)) -> Result<Trace, String> {
        let files = Vec::from_iter(
            paths
                .iter()
                .map(|path| std::fs::read(path).expect("a file")),
        );
        let files = files
            .iter()
            .map(|bytes| TraceFile::parse(bytes).expect("a trace"));
        Ok(load_all(&Vec::from_iter(files), &|_| ()).expect("a trace"))
    }

    fn open_big(
        &self,
        paths: &[PathBuf],
        _: &(dyn Fn(f64) + Sync),
    ) -> Result<Option<Recording>, String> {
        let mut recording = self.open_growing(paths)?;
        recording.save_indexes();
        println!("{} spans", recording.rows());
        Ok((!Memory::default().holds(recording.rows())).then_some(recording))
    }

    fn open_growing(&self, paths: &[PathBuf]) -> Result<Recording, String> {
        let files = paths.iter().cloned().map(Storage::File).collect();
        Ok(Recording::open(files, &|_| ()).expect("a trace"))
    }

    fn add_symbols(&self, _: &mut Recording) {}

    fn digest(
        &self,
        recording: &Recording,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<(Trace, Analysis), String> {
        Ok(digest(
            recording,
            &Focus::default(),
            &[],
            Memory::default(),
            progress,
        )
        .expect("a digest"))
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
            std::thread::sleep(Duration::from_millis(10));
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

    /// Zooms all the way in and out again, at three places, over the streams and over the threads.
    /// Now and then it waits for the part of a big run that the view needs, as a user would.
    fn sweep(&mut self, name: &str) {
        let (mut frames, mut loads) = (Vec::new(), vec![0.0]);
        for (x, scroll) in [
            (500.0, Key::ArrowUp),
            (900.0, Key::ArrowDown),
            (1200.0, Key::ArrowDown),
        ] {
            (0..40).for_each(|_| self.press(scroll));
            self.press(Key::Home);
            (0..30).for_each(|_| _ = self.frame(Vec::new()));
            for factor in [ZOOM_STEP, 1.0 / ZOOM_STEP] {
                for _ in 0..ZOOM_STEPS {
                    let began = Instant::now();
                    frames.push(self.frame(vec![
                        Event::PointerMoved(pos2(x, 400.0)),
                        Event::Zoom(factor),
                    ]));
                    if self.viewer.status() == Status::LoadingPart {
                        self.wait_while(Status::LoadingPart);
                        loads.push(began.elapsed().as_secs_f64() * 1e3);
                    }
                }
            }
        }
        for (what, mut times) in [("frames", frames), ("loads", loads)] {
            times.sort_by(f64::total_cmp);
            let [median, p99, most] =
                [50, 99, 100].map(|rank| times[(times.len() - 1) * rank / 100]);
            let count = times.len();
            println!(
                "{name}: {count} {what}, median {median:.2} ms, p99 {p99:.2} ms, most {most:.2} ms"
            );
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    if paths.is_empty() {
        return Err("usage: frames FILE...".into());
    }
    let files = Arc::new(Recordings);
    let (context, began) = (egui::Context::default(), Instant::now());
    let mut viewer = Viewer::new(&context, files.clone(), files.clone());
    viewer.open(paths);
    let mut window = Window { context, viewer };
    for (status, stage) in [
        (Status::Loading, "whole run shown"),
        (Status::Working, "analysed"),
    ] {
        window.wait_while(status);
        let (wall, cpu) = (
            began.elapsed().as_secs_f64(),
            cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID),
        );
        let peak = memory_bytes("VmHWM")? / f64::from(1 << 20);
        println!("{stage}: {wall:.2} s ({cpu:.2} s of CPU), {peak:.0} MiB at the peak");
    }
    let summary = (0..50)
        .map(|_| window.frame(Vec::new()))
        .fold(0.0, f64::max);
    println!("summary: most {summary:.2} ms");
    window.press(Key::Num2);
    window.sweep("plain");

    window.press(Key::T);
    window.press(Key::Slash);
    window.frame(vec![Event::Text("layer_0".into())]);
    window.press(Key::Enter);
    // A click on the toolbar hands the keys back to the timeline.
    let click = [true, false].map(|pressed| Event::PointerButton {
        pos: pos2(1000.0, 15.0),
        button: egui::PointerButton::Primary,
        pressed,
        modifiers: Modifiers::NONE,
    });
    window.frame(click.into());
    window.sweep("searching");
    Ok(())
}

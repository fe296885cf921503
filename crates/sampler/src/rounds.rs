//! The sampler's loop: find the processes, look at those threads that are due, write, rest.

use crate::clock::{self, Budget, Chore, MILLISECOND};
use crate::image::{Image, Shared};
use crate::limits::Limits;
use crate::native::Files;
use crate::output::TraceFile;
use crate::probe::LatestId;
use libc::pid_t;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Most of a script's children are gone by this age, or have become another program.
const MIN_AGE_NS: i64 = 5 * MILLISECOND;
/// Processes are listed this often even if none seems to have begun.
const LISTING_PERIOD_NS: i64 = 250 * MILLISECOND;
const FILES_PER_THREAD: u64 = 3;
const SPARE_FILES: u64 = 64;
const MAX_THREADS: u64 = 16 << 10;

/// What to sample, when, and where to.
pub struct Options {
    /// The trace, open for appending.
    pub file: File,
    pub max_bytes: Option<u64>,
    pub window: Window,
    /// Once it is set, the window is [`Window::Recorders`].
    pub follows_recorders: Arc<AtomicBool>,
    /// Lists the processes to sample.
    pub processes: Box<dyn FnMut() -> Vec<pid_t> + Send>,
    /// Whether the lines of an executable or library matter. Of others, only functions are kept.
    pub is_users: fn(&str) -> bool,
}

/// When samples are taken.
pub enum Window {
    During(Range<i64>),
    /// While the recorder in some process has its window open.
    Recorders,
}

pub fn run(options: Options, is_done: &AtomicBool) -> Vec<String> {
    let mut rounds = Rounds {
        file: TraceFile {
            file: options.file,
            max_bytes: options.max_bytes,
        },
        window: options.window,
        follows_recorders: options.follows_recorders,
        list: options.processes,
        listing: Chore::default(),
        latest: LatestId::open(),
        listed_latest: None,
        newcomers: BTreeMap::new(),
        images: BTreeMap::new(),
        max_threads: make_room_for_threads(),
        shared: Shared {
            files: Files::new(options.is_users),
            limits: Limits::default(),
            stack_copy: Vec::new(),
        },
    };
    if let Err(error) = rounds.run(is_done) {
        (rounds.shared.limits).add(format!("samples end early: {error}"));
    }
    Vec::from_iter(rounds.shared.limits.0)
}

/// Raises our limit on open files, and says how many threads it allows.
fn make_room_for_threads() -> usize {
    let mut limit = libc::rlimit::default();
    // SAFETY: each call reads or writes `limit` alone.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
    }
    (limit.rlim_cur.saturating_sub(SPARE_FILES) / FILES_PER_THREAD).min(MAX_THREADS) as usize
}

struct Rounds {
    file: TraceFile,
    window: Window,
    follows_recorders: Arc<AtomicBool>,
    list: Box<dyn FnMut() -> Vec<pid_t> + Send>,
    listing: Chore,
    latest: LatestId,
    listed_latest: Option<pid_t>,
    /// For each process that is not sampled, when to try it. None after a try that failed.
    newcomers: BTreeMap<pid_t, Option<i64>>,
    images: BTreeMap<pid_t, Image>,
    max_threads: usize,
    shared: Shared,
}

impl Rounds {
    fn run(&mut self, is_done: &AtomicBool) -> io::Result<()> {
        let (mut budget, mut spent_ns) = (Budget::default(), 0);
        while !is_done.load(Relaxed) {
            let began_ns = clock::now_ns();
            if self.follows_recorders.load(Relaxed) {
                self.window = Window::Recorders;
            }
            if matches!(&self.window, Window::During(times) if began_ns >= times.end) {
                break;
            }
            self.find_processes(began_ns);
            self.sample(began_ns)?;
            let before_ns = std::mem::replace(&mut spent_ns, clock::spent_ns());
            let rest_ns = budget.next_round_ns(began_ns, spent_ns - before_ns) - clock::now_ns();
            std::thread::park_timeout(Duration::from_nanos(rest_ns.max(0) as u64));
        }
        (self.images.values_mut()).try_for_each(|image| image.write(&mut self.file))
    }

    fn find_processes(&mut self, now_ns: i64) {
        let mut room = self.max_threads - self.images.values().map(Image::threads).sum::<usize>();
        let latest = self.latest.read();
        let is_stale = now_ns - self.listing.done_ns >= LISTING_PERIOD_NS;
        if self.listing.is_rested(now_ns)
            && (is_stale || latest.is_none() || latest != self.listed_latest)
        {
            self.listed_latest = latest;
            self.listing.run(now_ns, || {
                let pids = (self.list)().into_iter();
                let unknown = pids.filter(|pid| !self.images.contains_key(pid));
                let due = |pid| self.newcomers.get(&pid).copied().flatten();
                let newcomers = unknown.map(|pid| (pid, due(pid).or(Some(now_ns + MIN_AGE_NS))));
                self.newcomers = newcomers.collect();
                for image in self.images.values_mut() {
                    image.find_threads(now_ns, &mut room, &mut self.shared.limits);
                }
            });
        }
        for (&pid, due_ns) in &mut self.newcomers {
            if due_ns.take_if(|due_ns| now_ns >= *due_ns).is_some()
                && let Some(mut image) = Image::open(pid, now_ns, &mut self.shared.limits)
            {
                image.find_threads(now_ns, &mut room, &mut self.shared.limits);
                self.images.insert(pid, image);
            }
        }
    }

    fn sample(&mut self, now_ns: i64) -> io::Result<()> {
        let is_open = match &self.window {
            Window::During(times) => times.contains(&now_ns),
            Window::Recorders => (self.images.values_mut())
                .any(|image| image.has_open_window(now_ns, &mut self.shared)),
        };
        let mut ended = Vec::new();
        for (&pid, image) in &mut self.images {
            let is_alive = match is_open {
                true => image.sample(now_ns, &mut self.shared),
                false => image.look_away(now_ns),
            };
            if !is_alive || image.is_due(now_ns) {
                image.write(&mut self.file)?;
            }
            ended.extend((!is_alive).then_some(pid));
        }
        for pid in ended {
            self.images.remove(&pid);
            // It may have called `exec`.
            self.newcomers.insert(pid, Some(now_ns + MIN_AGE_NS));
        }
        Ok(())
    }
}

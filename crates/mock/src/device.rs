//! Runs each stream's work in order, and moves bytes as the device does.
//!
//! Work that cannot block runs inside its call when the stream is free, which keeps tests
//! repeatable. The rest runs on a thread of the stream's own.

use crate::state::{Handle, current_context, state};
use cupti_sys::CU_STREAM_NON_BLOCKING;
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::FileExt;
use std::sync::{Condvar, Mutex, MutexGuard};

/// A stream, with the default ones told apart by context and thread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Legacy(Handle),
    PerThread(i32),
    Created { handle: Handle, is_blocking: bool },
}

/// It is reached once this many of a lane's jobs are done.
pub type Point = (Lane, u64);

struct Job {
    after: Vec<Point>,
    run: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Job>,
    submitted: u64,
    done: u64,
    has_thread: bool,
    is_held: bool,
}

type Queues = BTreeMap<Lane, Queue>;

static QUEUES: Mutex<Queues> = Mutex::new(BTreeMap::new());
static PROGRESS: Condvar = Condvar::new();

thread_local! {
    /// The call being made is the guest's, and not the recorder's.
    pub static IS_GUESTS_CALL: Cell<bool> = const { Cell::new(false) };
    /// Its entry point takes the null stream for the per-thread one.
    pub static IS_PER_THREAD: Cell<bool> = const { Cell::new(false) };
}

fn queues() -> MutexGuard<'static, Queues> {
    QUEUES.lock().unwrap()
}

fn are_reached(queues: &Queues, points: &[Point]) -> bool {
    points
        .iter()
        .all(|(lane, count)| queues[lane].done >= *count)
}

impl Lane {
    pub fn of(stream: Handle) -> Self {
        match stream {
            _ if stream == 2 || stream == 0 && IS_PER_THREAD.get() => {
                Self::PerThread(unsafe { libc::gettid() })
            }
            0 | 1 => Self::Legacy(current_context()),
            handle => {
                let flags = state().stream(handle).map_or(0, |stream| stream.flags);
                Self::Created {
                    handle,
                    is_blocking: flags & CU_STREAM_NON_BLOCKING == 0,
                }
            }
        }
    }

    /// The legacy stream and the blocking ones wait for each other.
    fn follows(self, other: Self) -> bool {
        let is_legacy = |lane| matches!(lane, Self::Legacy(_));
        let is_blocking = |lane| {
            !matches!(
                lane,
                Self::Created {
                    is_blocking: false,
                    ..
                }
            )
        };
        is_legacy(self) != is_legacy(other) && is_blocking(self) && is_blocking(other)
    }

    /// Gives the point at which `run` is done.
    pub fn submit(
        self,
        mut after: Vec<Point>,
        may_block: bool,
        run: impl FnOnce() + Send + 'static,
    ) -> Point {
        let mut queues = queues();
        let followed = queues.iter().filter(|(other, _)| self.follows(**other));
        after.extend(followed.map(|(other, queue)| (*other, queue.submitted)));
        let is_ready = are_reached(&queues, &after);
        let queue = queues.entry(self).or_default();
        queue.submitted += 1;
        if is_ready && !(may_block || queue.has_thread || queue.is_held) {
            run();
            queue.done += 1;
        } else {
            queue.waiting.push_back(Job {
                after,
                run: Box::new(run),
            });
            if !std::mem::replace(&mut queue.has_thread, true) {
                self.start_thread();
            }
        }
        (self, queue.submitted)
    }

    /// Like the real driver's threads, it has this name and takes none of the guest's signals.
    fn start_thread(self) {
        let thread = std::thread::Builder::new().name("cuda-EvtHandlr".into());
        unsafe {
            let (mut asynchronous, mut before) = std::mem::zeroed();
            libc::sigfillset(&mut asynchronous);
            libc::sigdelset(&mut asynchronous, libc::SIGSEGV);
            libc::pthread_sigmask(libc::SIG_BLOCK, &asynchronous, &mut before);
            // A thread has its name only once it runs.
            let (started, has_started) = std::sync::mpsc::channel();
            thread
                .spawn(move || started.send(()).map(|()| self.work()))
                .unwrap();
            has_started.recv().unwrap();
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        }
    }

    fn work(self) {
        let must_wait = |all: &mut Queues| {
            let queue = &all[&self];
            queue
                .waiting
                .front()
                .is_some_and(|job| queue.is_held || !are_reached(all, &job.after))
        };
        loop {
            let mut all = PROGRESS.wait_while(queues(), must_wait).unwrap();
            let queue = all.entry(self).or_default();
            let Some(job) = queue.waiting.pop_front() else {
                queue.has_thread = false;
                return;
            };
            drop(all);
            (job.run)();
            queues().entry(self).or_default().done += 1;
            PROGRESS.notify_all();
        }
    }

    pub fn set_held(self, is_held: bool) {
        queues().entry(self).or_default().is_held = is_held;
        PROGRESS.notify_all();
    }

    /// What a sync of the stream waits for.
    pub fn ends(self) -> Vec<Point> {
        let is_awaited =
            |lane| lane == self || matches!(self, Self::Legacy(_)) && self.follows(lane);
        all_ends()
            .into_iter()
            .filter(|(lane, _)| is_awaited(*lane))
            .collect()
    }
}

pub fn all_ends() -> Vec<Point> {
    queues()
        .iter()
        .map(|(lane, queue)| (*lane, queue.submitted))
        .collect()
}

pub fn is_done(points: &[Point]) -> bool {
    are_reached(&queues(), points)
}

/// A guest that has to wait ends every hold. The recorder does not.
pub fn wait(points: &[Point]) {
    let mut all = queues();
    if IS_GUESTS_CALL.get() && !are_reached(&all, points) {
        all.values_mut().for_each(|queue| queue.is_held = false);
        PROGRESS.notify_all();
    }
    drop(PROGRESS.wait_while(all, |all| !are_reached(all, points)));
}

/// Loading a module waits for the device. Held work stands for work that would end by itself.
pub fn wait_to_load() {
    if !queues().values().any(|queue| queue.is_held) {
        wait(&all_ends());
    }
}

pub fn backing_of(address: u64) -> Option<*mut u8> {
    let (allocation, offset) = state().allocation_at(address)?;
    (allocation.backing != 0).then(|| (allocation.backing + offset) as *mut u8)
}

/// It reaches memory that is the guest's own, and ignores page protection as DMA does.
fn own_memory() -> std::fs::File {
    std::fs::File::options()
        .read(true)
        .write(true)
        .open("/proc/self/mem")
        .unwrap()
}

pub unsafe fn read(address: u64, bytes: &mut [u8]) {
    match backing_of(address) {
        Some(backing) => backing.copy_to(bytes.as_mut_ptr(), bytes.len()),
        None => own_memory().read_exact_at(bytes, address).unwrap(),
    }
}

pub unsafe fn write(address: u64, bytes: &[u8]) {
    match backing_of(address) {
        Some(backing) => backing.copy_from(bytes.as_ptr(), bytes.len()),
        None => own_memory().write_all_at(bytes, address).unwrap(),
    }
}

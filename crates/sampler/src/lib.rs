//! Samples the threads of a program and of its descendants from outside, into their trace.
//!
//! The program is only ever read: it gets no signal, is never stopped and is not traced. So its
//! system calls end as they would have, a debugger can attach, and nothing is left behind if we are
//! killed.
//!
//! | What | From |
//! |---|---|
//! | Whether a thread has run, and where it sleeps | `/proc` (`probe`) |
//! | Python's frames and the GIL | The interpreter's memory (`python`) |
//! | The registers of a thread that is running | The kernel's sampling timer, if we may use it (`native::timer`) |
//! | The GPUs' clocks, power and processes | NVML (`gpus`) |
#![cfg(target_os = "linux")]

mod clock;
mod gpus;
mod image;
mod limits;
mod memory;
mod native;
mod output;
mod probe;
mod python;
mod rounds;
mod thread;

pub use clock::now_ns;
pub use rounds::{Options, Window};

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

/// The thread that samples. It inherits the signal mask of the one that starts it.
pub struct Sampler {
    is_done: Arc<AtomicBool>,
    thread: std::io::Result<JoinHandle<Vec<String>>>,
    gpus: Option<gpus::Watcher>,
}

impl Sampler {
    /// Call it once the program has started, as it raises our limit on open files.
    pub fn start(options: Options) -> Self {
        let is_done = Arc::new(AtomicBool::new(false));
        let flag = is_done.clone();
        let thread = std::thread::Builder::new().name("sscope-sample".into());
        Self {
            is_done,
            gpus: gpus::Watcher::start(&options).ok(),
            thread: thread.spawn(move || rounds::run(options, &flag)),
        }
    }

    /// Writes the last samples, and says what could not be seen.
    pub fn finish(self) -> Vec<String> {
        self.is_done.store(true, Relaxed);
        self.gpus.into_iter().for_each(gpus::Watcher::finish);
        match self.thread {
            Ok(thread) => {
                thread.thread().unpark();
                let failed = |_| vec!["samples end early: the sampler failed".into()];
                thread.join().unwrap_or_else(failed)
            }
            Err(error) => vec![format!("no thread was sampled: {error}")],
        }
    }
}

//! A background thread that does its job periodically, and at once when asked.

use crate::{clock, guard};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::Thread;
use std::time::Duration;

/// The handle by which other threads ask for the job.
pub struct Worker {
    thread: OnceLock<Thread>,
    requested: AtomicU64,
    served: AtomicU64,
}

impl Worker {
    pub const fn new() -> Self {
        Self {
            thread: OnceLock::new(),
            requested: AtomicU64::new(0),
            served: AtomicU64::new(0),
        }
    }

    pub fn start(
        &'static self,
        name: &str,
        period: Duration,
        mut job: impl FnMut() + Send + 'static,
    ) -> std::io::Result<()> {
        let thread = guard::spawn(name, move || {
            loop {
                let request = self.requested.load(SeqCst);
                guard::shield_nested(&mut job);
                self.served.store(request, SeqCst);
                if self.requested.load(SeqCst) == request {
                    std::thread::park_timeout(period);
                }
            }
        })?;
        self.thread.get_or_init(|| thread);
        Ok(())
    }

    pub fn is_started(&self) -> bool {
        self.thread.get().is_some()
    }

    pub fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    /// Whether a run that began after this call finished in time. It takes no lock and allocates
    /// nothing, so a signal handler may call it.
    pub fn run_now(&self, limit: Duration) -> bool {
        let request = self.requested.fetch_add(1, SeqCst) + 1;
        self.wake();
        self.is_started() && clock::wait_until(limit, || self.served.load(SeqCst) >= request)
    }
}

//! Work that the interface must not wait for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, channel};

type Job<T> = Box<dyn FnOnce() -> T + Send>;

/// Runs one job at a time on a thread, and delivers the result of the latest only. Of the jobs
/// that are asked for meanwhile, as a search is typed, all but the last are never started.
pub struct Task<T> {
    context: egui::Context,
    running: Option<Receiver<std::thread::Result<T>>>,
    is_wanted: bool,
    next: Option<Job<T>>,
}

impl<T: Send + 'static> Task<T> {
    pub fn new(context: &egui::Context) -> Self {
        Self {
            context: context.clone(),
            running: None,
            is_wanted: false,
            next: None,
        }
    }

    pub fn start(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        self.cancel();
        match self.running {
            Some(_) => self.next = Some(Box::new(job)),
            None => self.spawn(Box::new(job)),
        }
    }

    pub fn cancel(&mut self) {
        (self.is_wanted, self.next) = (false, None);
    }

    pub fn is_pending(&self) -> bool {
        self.is_wanted || self.next.is_some()
    }

    fn spawn(&mut self, job: Job<T>) {
        let ((sender, receiver), context) = (channel(), self.context.clone());
        (self.running, self.is_wanted) = (Some(receiver), true);
        std::thread::spawn(move || {
            // The receiver is gone if another file was opened meanwhile.
            _ = sender.send(catch_unwind(AssertUnwindSafe(job)));
            context.request_repaint();
        });
    }

    /// A job's panic is passed on: an analysis that failed must not look like one that found
    /// nothing.
    pub fn poll(&mut self) -> Option<T> {
        let result = self.running.as_ref()?.try_recv().ok()?;
        let result = result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.running = None;
        let is_wanted = std::mem::take(&mut self.is_wanted);
        if let Some(job) = self.next.take() {
            self.spawn(job);
        }
        is_wanted.then_some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_job_delivers_and_those_between_never_run() {
        let mut task = Task::new(&egui::Context::default());
        let (release, held) = channel();
        task.start(move || held.recv().unwrap());
        task.start(|| panic!("superseded before it could start"));
        task.start(|| 3);
        release.send(1).unwrap();
        assert_eq!(
            std::iter::repeat_with(|| task.poll()).flatten().next(),
            Some(3)
        );
        assert!(!task.is_pending());
    }
}

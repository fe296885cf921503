//! What a file that was cut from a longer one says of itself.

use super::ProcessLoader;
use crate::*;

impl ProcessLoader<'_> {
    pub(super) fn add_excerpt(&mut self, trace: &mut Trace) {
        let Some(stated) = self.excerpt.take() else {
            return;
        };
        let host_ns = Vec::from_iter(stated.steps_ns.iter().map(|&ns| self.clock.at(ns)));
        let is_loop = |thread: &Thread| (thread.process, thread.os_id) == (self.id, stated.thread);
        let thread = trace.threads.position(is_loop);
        let excerpt = trace.excerpt.get_or_insert_default();
        let start_ns = self.clock.at(stated.start_ns);
        let own = start_ns..self.clock.at(stated.end_ns).max(start_ns);
        excerpt.own = vec![own];
        if let Some(thread) = thread.filter(|_| host_ns.len() > 1 && host_ns.is_sorted()) {
            excerpt.steps.push(KnownSteps {
                process: self.id,
                thread,
                marked_by: Some(stated.marked_by),
                first_number: stated.first_step as u32 as usize,
                host_ns,
            });
        }
    }
}

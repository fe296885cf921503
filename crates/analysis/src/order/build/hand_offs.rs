//! The order that threads give each other, where that was recorded.

use super::{Builder, Edges};
use crate::order::graph::{EdgeKind, Step};

impl Builder<'_> {
    /// Each release follows the one before, so that the latest stands for all.
    pub(super) fn release(&mut self, event: u32, channel: u64) {
        let (process, node) = (self.process, self.graph.end());
        let earlier = (self.channels).insert((self.graph.host_of(process), channel), node);
        let after = EdgeKind::Lock.edge_from_any(earlier);
        (self.graph).push(Step::Pass { process, event }, after.as_slice());
    }

    pub(super) fn acquire(&mut self, event: u32, channel: u64) {
        let latest = (self.channels).get(&(self.graph.host_of(self.process), channel));
        let after = EdgeKind::Lock.edge_from_any(latest.copied());
        self.take(event, after.into_iter().collect());
    }

    pub(super) fn take(&mut self, event: u32, after: Edges) {
        let process = self.process;
        if self.trace.capabilities(process).host_locks && !after.is_empty() {
            self.graph.push(Step::Take { process, event }, &after);
        }
    }
}

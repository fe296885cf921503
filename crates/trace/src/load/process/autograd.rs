//! Ties backward operators to forward ones, by the numbers that autograd gives its nodes.

use crate::SliceId;
use rustc_hash::FxHashMap;

/// For each thread of a process, its forward operators and the first number that each could use.
#[derive(Debug, Default)]
pub struct ForwardOperators(FxHashMap<u64, Vec<(u64, SliceId)>>);

impl ForwardOperators {
    /// They are to be added in the order in which they began. A thread's numbers only rise.
    pub fn add(&mut self, thread: u64, number: u64, slice: SliceId) {
        self.0.entry(thread).or_default().push((number, slice));
    }

    /// The one that made a node, or that holds the unrecorded one which did.
    pub fn maker_of(&self, thread: u64, number: u64) -> Option<SliceId> {
        let operators = self.0.get(&thread)?;
        let earlier = operators.partition_point(|&(first, _)| first <= number);
        Some(operators[..earlier].last()?.1)
    }
}

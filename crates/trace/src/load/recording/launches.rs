//! Finds the call of each span, for the index. Only recent calls are remembered, and older ones
//! whose work has not been seen to end.

use super::scan::Launch;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const RECENT_CHUNKS: usize = 3;
/// With twice as many older calls, the oldest half is forgotten.
const KEPT_STRAGGLERS: usize = 1 << 16;

struct OfChunk {
    /// Those of `launches`, which are quicker to search alone.
    correlations: Vec<u32>,
    launches: Vec<Launch>,
    leaf: usize,
}

/// The calls of one source that may yet be measured, each with its leaf.
#[derive(Default)]
pub struct Launches {
    /// The latest first.
    recent: VecDeque<OfChunk>,
    stragglers: FxHashMap<u32, (Launch, usize)>,
}

impl Launches {
    /// `launches` are by correlation id.
    pub fn add(&mut self, launches: Vec<Launch>, leaf: usize) {
        self.recent.push_front(OfChunk {
            correlations: launches.iter().map(|launch| launch.correlation).collect(),
            launches,
            leaf,
        });
        if self.recent.len() > RECENT_CHUNKS
            && let Some(old) = self.recent.pop_back()
        {
            // One span says nothing of a graph's other nodes.
            let open = (old.launches.into_iter()).filter(|l| !l.is_joined || l.label.is_none());
            (self.stragglers).extend(open.map(|launch| (launch.correlation, (launch, old.leaf))));
        }
        if self.stragglers.len() > 2 * KEPT_STRAGGLERS {
            let stragglers = self.stragglers.values();
            let mut starts_ns = Vec::from_iter(stragglers.map(|(launch, _)| launch.start_ns));
            let middle_ns = *starts_ns.select_nth_unstable(KEPT_STRAGGLERS).1;
            (self.stragglers).retain(|_, (launch, _)| launch.start_ns > middle_ns);
        }
    }

    #[inline]
    pub fn find(&mut self, correlation: i64, is_span: bool) -> Option<(Launch, usize)> {
        let correlation = correlation as u32;
        for chunk in &mut self.recent {
            if chunk.correlations.first() <= Some(&correlation)
                && let Ok(position) = chunk.correlations.binary_search(&correlation)
            {
                let launch = &mut chunk.launches[position];
                launch.is_joined |= is_span;
                return Some((*launch, chunk.leaf));
            }
        }
        let found = *self.stragglers.get(&correlation)?;
        if is_span && found.0.label.is_some() {
            self.stragglers.remove(&correlation);
        }
        Some(found)
    }
}

//! The use of device memory in all parts together. Each part has all that was alive in it.

use super::sums::PartSums;
use crate::memory::{Snapshot, Usage};
use indexmap::IndexMap;
use std::cmp::Reverse;
use streamscope_trace::{Allocator, NameId, Trace};

/// What one part says of memory.
#[derive(Clone)]
pub struct PartMemory {
    usages: Vec<Usage>,
    /// In the order of [`Self::variables`].
    variable_names: Vec<String>,
}

impl PartMemory {
    pub fn of(trace: &Trace, mut usages: Vec<Usage>) -> Self {
        for usage in &mut usages {
            (usage.shortages).retain(|shortage| trace.owns(shortage.alive.level.time_ns));
        }
        let names = Self::variables(&mut usages).map(|name| trace.name(*name).to_owned());
        Self {
            variable_names: names.collect(),
            usages,
        }
    }

    /// The ids that differ from part to part.
    fn variables(usages: &mut [Usage]) -> impl Iterator<Item = &mut NameId> {
        let snapshots = usages.iter_mut().flat_map(|usage| {
            let at_shortages = usage
                .shortages
                .iter_mut()
                .map(|shortage| &mut shortage.alive);
            at_shortages.chain([&mut usage.peak])
        });
        let holders = snapshots.flat_map(|snapshot: &mut Snapshot| &mut snapshot.holders);
        holders.filter_map(|holder| match &mut holder.allocator {
            Allocator::Variable(name) => Some(name),
            _ => None,
        })
    }
}

pub fn of(parts: &[PartSums], trace: &mut Trace) -> Vec<Usage> {
    let mut all = IndexMap::<_, Usage>::new();
    for (position, part) in parts.iter().enumerate() {
        let mut memory = part.memory.clone();
        for (id, name) in PartMemory::variables(&mut memory.usages).zip(&memory.variable_names) {
            *id = trace.names.intern_ref(name);
        }
        for later in memory.usages {
            let Some(known) = all.get_mut(&later.device) else {
                all.insert(later.device, later);
                continue;
            };
            if later.peak.level.in_use_bytes >= known.peak.level.in_use_bytes {
                known.peak = later.peak;
            }
            known.peak_reserved_bytes = known.peak_reserved_bytes.max(later.peak_reserved_bytes);
            // What still grows late in the run. The last part may be only its clearing up.
            if !later.growth.is_empty() || position + 1 < parts.len() {
                known.growth = later.growth;
            }
            for mut shortage in later.shortages {
                let site = (shortage.is_retried, shortage.origin.stack);
                let same = known
                    .shortages
                    .extract_if(.., |old| (old.is_retried, old.origin.stack) == site);
                shortage.count += same.map(|old| old.count).sum::<u64>();
                known.shortages.push(shortage);
            }
            (known.shortages).sort_by_key(|one| (one.is_retried, Reverse(one.alive.level.time_ns)));
        }
    }
    let mut all = Vec::from_iter(all.into_values());
    all.sort_by_key(|usage| Reverse(usage.peak.level.in_use_bytes));
    all
}

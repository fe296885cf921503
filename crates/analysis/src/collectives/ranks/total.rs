//! Adds up the sums of the parts of a run that is analysed in parts.

use super::{Group, Rank, Ranks, Totals};
use crate::steps::Steps;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

impl Totals {
    fn add_all(&mut self, more: &Self) {
        self.count += more.count;
        self.matched += more.matched;
        self.waiters += more.waiters;
        self.transfer_ns += more.transfer_ns;
        self.kernel_ns += more.kernel_ns;
        self.overlapped_ns += more.overlapped_ns;
        for (&device, more) in &more.shares {
            let share = self.shares.entry(device).or_default();
            share.waited_ns += more.waited_ns;
            share.caused_ns += more.caused_ns;
            share.last += more.last;
        }
    }
}

impl Rank {
    fn add_all(&mut self, more: &Self) {
        self.compute_ns += more.compute_ns;
        self.transfer_ns += more.transfer_ns;
        self.overlapped_ns += more.overlapped_ns;
        self.waited_ns += more.waited_ns;
        self.delayed_ns += more.delayed_ns;
        self.last += more.last;
        self.matched += more.matched;
    }
}

impl Ranks {
    /// Without what is said of single collectives.
    pub(crate) fn only_sums(self) -> Self {
        Self {
            overlapped_ns: Vec::new(),
            ..self
        }
    }

    /// Replaces the sums by those of all `parts`, which are in order. `steady` are the run's steps.
    pub(crate) fn total<'p>(
        &mut self,
        parts: impl Iterator<Item = &'p Self>,
        steady: Option<&Steps>,
    ) {
        let own = self.clone();
        *self = Self {
            take_turns: self.take_turns,
            overlapped_ns: std::mem::take(&mut self.overlapped_ns),
            ..Self::default()
        };
        let mut rows: IndexMap<_, Rank, FxBuildHasher> = IndexMap::default();
        // Only the part that holds a communicator's creation knows its size.
        let mut groups: IndexMap<_, Vec<Group>, FxBuildHasher> = IndexMap::default();
        for part in parts {
            let is_steady = steady.is_none_or(|steps| {
                steps
                    .period()
                    .contains(&(part.start_ns + part.period_ns / 2))
            });
            self.by_time = [0, 1].map(|at| self.by_time[at] + part.by_time[at]);
            if is_steady {
                self.period_ns += part.period_ns;
                for row in &part.rows {
                    let sum = rows.entry(row.device);
                    sum.and_modify(|sum| sum.add_all(row))
                        .or_insert_with(|| row.clone());
                }
            }
            for more in &part.groups {
                let alike = groups.entry((more.kind, more.bytes)).or_default();
                let fits = |group: &Group| group.ranks.zip(more.ranks).is_none_or(|(a, b)| a == b);
                let position = alike.iter().position(fits).unwrap_or_else(|| {
                    alike.push(Group {
                        all: Totals::default(),
                        in_steps: Totals::default(),
                        ..*more
                    });
                    alike.len() - 1
                });
                let group = &mut alike[position];
                (group.ranks, group.stack) = (group.ranks.or(more.ranks), more.stack);
                group.all.add_all(&more.all);
                if is_steady {
                    group.in_steps.add_all(&more.in_steps);
                }
            }
        }
        let steps = steady.map(|steps| self.period_ns as f64 / steps.mean_ns().max(1) as f64);
        self.steps = steps.map_or(1, |steps| steps.round() as usize).max(1);
        self.rows = rows.into_values().collect();
        self.groups = groups.into_values().flatten().collect();
        self.conclude();
        // All the steps may lie in a part that is mostly start-up.
        if self.rows.is_empty() {
            *self = own;
        }
    }
}

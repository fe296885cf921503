//! Ranges, modules and operators, stretched over the device work that they launched.

use super::Role;
use std::collections::HashMap;
use streamscope_analysis::Launchers;
use streamscope_analysis::stats::project_ranges;
use streamscope_trace::{SliceId, SliceKind, StreamId, Timing, Trace};

/// What one slice launched into one stream.
#[derive(Debug, Clone, Copy)]
pub struct Projection {
    pub slice: SliceId,
    pub stream: StreamId,
    pub start_ns: i64,
    pub end_ns: i64,
    pub role: Role,
    /// The work computes the gradient of a module.
    pub is_backward: bool,
}

/// Within a stream and a role, the outer comes before the inner.
pub fn project(trace: &Trace, launchers: &Launchers) -> Vec<Projection> {
    let mut ranges = project_ranges(trace);
    ranges.retain(|range| trace.slices[range.range].kind != SliceKind::Function);
    let mut all = Vec::from_iter(ranges.into_iter().map(|range| Projection {
        slice: range.range,
        stream: range.stream,
        start_ns: range.start_ns,
        end_ns: range.end_ns,
        role: Role::ProjectedRanges,
        is_backward: false,
    }));
    let is_framework = |kind| matches!(kind, SliceKind::Operator | SliceKind::Module);
    if !trace.slices.iter().any(|slice| is_framework(slice.kind)) {
        return all;
    }
    // For each stream, the projections that its last work extended, outermost first.
    let mut open: HashMap<StreamId, [Vec<usize>; 2]> = HashMap::new();
    let mut modules = Vec::new();
    for (id, op) in trace
        .ops
        .iter_enumerated()
        .filter(|(_, op)| op.timing != Timing::Untimed)
    {
        let launcher = launchers.of_op(trace, id);
        modules.clear();
        modules.extend(std::iter::successors(launcher.module, |&inner| {
            launchers.around(inner).module
        }));
        modules.reverse();
        let chains = [
            (
                Role::ProjectedModules,
                &modules[..],
                launcher.forward.is_some(),
            ),
            (
                Role::ProjectedOperators,
                launcher.operator.as_slice(),
                false,
            ),
        ];
        let own = open.entry(op.stream).or_default().iter_mut().zip(chains);
        // Work outside any module, such as adding up gradients, interrupts none.
        for (open, (role, chain, is_backward)) in own.filter(|(_, chain)| !chain.1.is_empty()) {
            let goes_on = |&(&index, &slice): &(&usize, &SliceId)| {
                (all[index].slice, all[index].is_backward) == (slice, is_backward)
            };
            open.truncate(open.iter().zip(chain).take_while(goes_on).count());
            for &index in open.iter() {
                all[index].start_ns = all[index].start_ns.min(op.start_ns);
                all[index].end_ns = all[index].end_ns.max(op.end_ns);
            }
            for &slice in &chain[open.len()..] {
                open.push(all.len());
                all.push(Projection {
                    slice,
                    stream: op.stream,
                    start_ns: op.start_ns,
                    end_ns: op.end_ns,
                    role,
                    is_backward,
                });
            }
        }
    }
    all
}

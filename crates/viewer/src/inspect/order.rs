//! The order view: what is guaranteed before one operation, after it, or neither.

use crate::index::{Item, LaneId, Model, stream_lane};
use std::ops::Range;
use streamscope_analysis::order::{self, Relation, Surroundings};
use streamscope_trace::{OpId, Timing, Trace};

/// What is before, after and unordered with one operation.
#[derive(Debug)]
pub struct OrderView {
    pub anchor: OpId,
    surroundings: Surroundings,
    counts: [usize; 4],
    /// By lane: where its work stops being before the anchor, and where it starts being after.
    frontiers: Vec<Option<Frontier>>,
}

#[derive(Debug, Clone, Copy)]
struct Frontier {
    before_until_ns: i64,
    after_from_ns: i64,
    has_unordered: bool,
}

impl OrderView {
    pub fn new(model: Model, anchor: OpId) -> Self {
        let trace = model.trace;
        let mut view = Self {
            anchor,
            surroundings: order::around(trace, anchor),
            counts: [0; 4],
            frontiers: vec![None; model.timeline.lanes.len()],
        };
        for (id, op) in trace.ops.iter_enumerated() {
            let relation = view.surroundings.relation(id);
            view.counts[relation as usize] += 1;
            // An untimed operation is drawn at its call, which says nothing of the device's time.
            if op.timing == Timing::Untimed {
                continue;
            }
            let frontier = view.frontiers[stream_lane(trace, op.stream)].get_or_insert(Frontier {
                before_until_ns: i64::MIN,
                after_from_ns: i64::MAX,
                has_unordered: false,
            });
            match relation {
                Relation::Before => {
                    frontier.before_until_ns = frontier.before_until_ns.max(op.end_ns)
                }
                Relation::After => frontier.after_from_ns = frontier.after_from_ns.min(op.start_ns),
                _ => frontier.has_unordered |= relation == Relation::Unordered,
            }
        }
        let own = model.extent(Item::Op(anchor));
        for frontier in view.frontiers.iter_mut().flatten() {
            if !frontier.has_unordered {
                frontier.before_until_ns = frontier.before_until_ns.max(own.start_ns);
                frontier.after_from_ns = frontier.after_from_ns.min(own.end_ns);
                frontier.after_from_ns = frontier.after_from_ns.max(frontier.before_until_ns);
            }
        }
        view
    }

    #[inline]
    pub fn relation(&self, trace: &Trace, item: Item) -> Option<Relation> {
        match item {
            Item::Op(op) => Some(self.surroundings.relation(op)),
            Item::Call(call) => Some(self.surroundings.call_relation(trace, call)),
            _ => None,
        }
    }

    pub fn count(&self, relation: Relation) -> usize {
        self.counts[relation as usize]
    }

    /// The stretches of a lane that hold the work of each relation.
    pub fn zones(&self, lane: LaneId) -> impl Iterator<Item = (Relation, Range<i64>)> {
        self.frontiers[lane].into_iter().flat_map(|frontier| {
            let (until, from) = (frontier.before_until_ns, frontier.after_from_ns);
            let zones = [
                (Relation::Before, i64::MIN..until),
                (
                    Relation::Unordered,
                    until..if frontier.has_unordered { from } else { until },
                ),
                (Relation::After, from..i64::MAX),
            ];
            zones.into_iter().filter(|(_, times)| !times.is_empty())
        })
    }
}

//! Judges an edited trace: it has no new hazard, and keeps all order that may be there for
//! something [unseen](super::unseen).

use super::edit::Edited;
use super::unseen::{Exposure, Exposures};
use super::{Need, Waiter};
use crate::Subject;
use crate::hazards::{self, Conflict, Pattern, Site, Verdict};
use crate::order::returns::at_return;
use crate::order::walk::{Stamp, Walk};
use crate::order::{Basis, Graph, Step};
use rustc_hash::FxHashSet;
use std::hash::BuildHasher;
use streamscope_trace::{OpId, Table, Trace};

const NEVER: i64 = i64::MAX;

/// Why an edit does not hold.
pub enum Breach {
    Missing(Need),
    /// No weaker sync could be shown to mend it.
    Unseen,
}

/// The order in one trace, by recorded operation.
pub struct Facts {
    /// When the host learnt that it was done, and whether that was by a query.
    learnt: Table<OpId, (i64, bool)>,
    /// A hash of the unseen operations that precede it or, for an unseen one, of all that do.
    pasts: Table<OpId, u64>,
    /// How many pairs of work are ordered.
    ordered_pairs: u64,
}

/// What every edit is held to.
pub struct Proof {
    exposures: Table<OpId, Exposure>,
    /// The pairs of sites that conflict as recorded. Their operations count as unseen, so that no
    /// new conflict can hide behind an old one.
    conflicts: FxHashSet<[Site; 2]>,
    recorded: Facts,
    lanes: usize,
}

fn conflicts(trace: &Trace, graph: &Graph) -> impl Iterator<Item = Conflict> + use<> {
    let findings = hazards::find(trace, graph).findings.into_iter();
    findings.filter_map(|finding| match finding.verdict {
        Verdict::Conflict(explanation) => Some(explanation.conflict),
        _ => None,
    })
}

fn site(trace: &Trace, subject: Subject) -> Site {
    Site::of(trace, subject.stack(trace), subject)
}

fn sites(trace: &Trace, conflict: &Conflict) -> [Site; 2] {
    let [first, second] =
        [conflict.earlier, conflict.later].map(|party| site(trace, party.subject));
    [first.min(second), first.max(second)]
}

impl Proof {
    /// `unedited` has every recorded operation.
    pub fn new(unedited: Edited) -> (Self, Facts) {
        let (trace, graph) = (unedited.trace, &Graph::of(unedited.trace));
        let conflicts: FxHashSet<_> = conflicts(trace, graph)
            .map(|one| sites(trace, &one))
            .collect();
        let (racing, exposures) = (
            FxHashSet::from_iter(conflicts.iter().flatten()),
            Exposures::new(trace),
        );
        let exposure = |op| match exposures.of(op) {
            Exposure::NoWork => Exposure::NoWork,
            _ if racing.contains(&site(trace, Subject::Op(op))) => Exposure::Unseen,
            exposure => exposure,
        };
        let exposures: Table<OpId, _> = trace.ops.keys().map(exposure).collect();
        let [recorded, facts] = [(); 2].map(|()| Facts::of(unedited, graph, &exposures));
        let lanes = graph.lanes() as usize;
        (
            Self {
                exposures,
                conflicts,
                recorded,
                lanes,
            },
            facts,
        )
    }

    /// How many plain hazard analyses one proof is worth.
    pub fn relative_cost(&self) -> usize {
        1 + self.lanes / 64
    }

    pub fn judge(&self, edited: Edited) -> Result<Facts, Breach> {
        let (trace, graph) = (edited.trace, &Graph::of(edited.trace));
        let facts = Facts::of(edited, graph, &self.exposures);
        if facts.pasts != self.recorded.pasts {
            return Err(Breach::Unseen);
        }
        if let Some(producer) = self.learnt_too_late(&facts, edited) {
            let waiter = Waiter::Host { for_stream: false };
            return Err(Breach::Missing(Need { producer, waiter }));
        }
        let new =
            conflicts(trace, graph).filter(|one| !self.conflicts.contains(&sites(trace, one)));
        // The first to be hurt, and the last that it needs, which covers those before it.
        let Some(conflict) =
            new.min_by_key(|one| (one.later.node, std::cmp::Reverse(one.earlier.node)))
        else {
            return match self.leaves_work_running(&facts) {
                true => Err(Breach::Unseen),
                false => Ok(facts),
            };
        };
        let origin = |op: Option<OpId>| edited.origins[op?.index()];
        // A call that holds the host up itself gains nothing from a wait between streams.
        let is_on_host = |op| {
            let at_return = at_return(trace, op);
            at_return.done
                || at_return.done_in_practice
                || matches!(conflict.pattern, Pattern::AtCall { .. })
        };
        let consumer = origin(conflict.later.op.filter(|&op| !is_on_host(op)));
        Err(
            origin(conflict.earlier.op).map_or(Breach::Unseen, |producer| {
                let waiter = consumer.map_or(Waiter::Host { for_stream: false }, Waiter::Stream);
                Breach::Missing(Need { producer, waiter })
            }),
        )
    }

    /// Work that the host must know of sooner: the last of it that the first such sync told of.
    fn learnt_too_late(&self, facts: &Facts, edited: Edited) -> Option<OpId> {
        let is_late = |&op: &OpId| {
            let ((now_ns, is_by_query), (before_ns, _)) =
                (facts.learnt[op], self.recorded.learnt[op]);
            // A query that followed a sync may be one that has to succeed, as for a time.
            let must_not_slip = match self.exposures[op] {
                Exposure::NoWork | Exposure::OnDevice => is_by_query,
                Exposure::ToHost | Exposure::Unseen => true,
            };
            must_not_slip && now_ns > before_ns
        };
        let late = edited.origins.iter().flatten().copied().filter(is_late);
        late.min_by_key(|&op| (self.recorded.learnt[op].0, std::cmp::Reverse(op)))
    }

    /// The program would end without knowing of some work, whose output or failure would be lost.
    fn leaves_work_running(&self, facts: &Facts) -> bool {
        self.works()
            .any(|op| facts.learnt[op].0 == NEVER && self.recorded.learnt[op].0 != NEVER)
    }

    fn works(&self) -> impl Iterator<Item = OpId> {
        self.exposures
            .keys()
            .filter(|&op| self.exposures[op] != Exposure::NoWork)
    }

    /// Whether anything may now overlap that could not before.
    pub fn frees_anything(&self, after: &Facts, before: &Facts) -> bool {
        after.ordered_pairs < before.ordered_pairs || self.lets_host_go_sooner(after, before)
    }

    /// Whether there is work that the host no longer waits for where it did.
    pub fn lets_host_go_sooner(&self, after: &Facts, before: &Facts) -> bool {
        self.works()
            .any(|op| after.learnt[op].0 > before.learnt[op].0)
    }
}

/// The recorded operations of one lane so far.
#[derive(Clone, Default)]
struct Lane {
    all: Vec<(Stamp, OpId)>,
    /// How many of them the host knows of.
    learnt: usize,
    works: Vec<(Stamp, OpId)>,
    unseen: Vec<(Stamp, OpId)>,
}

impl Facts {
    fn of(edited: Edited, graph: &Graph, exposures: &Table<OpId, Exposure>) -> Self {
        let mut facts = Self {
            learnt: vec![(NEVER, false); exposures.len()].into(),
            pasts: vec![0; exposures.len()].into(),
            ordered_pairs: 0,
        };
        let mut lanes = vec![Lane::default(); graph.lanes() as usize];
        let mut walk = Walk::new(graph);
        while let Some((node, step)) = walk.advance() {
            match step {
                Step::Op { op, lane, .. } => {
                    let Some(op) = edited.origins[op.index()] else {
                        continue;
                    };
                    let (entry, exposure) = ((Stamp { node, lane }, op), exposures[op]);
                    if exposure != Exposure::NoWork {
                        facts.pasts[op] = past(&walk, &lanes, exposure == Exposure::Unseen);
                        let before = lanes.iter().map(|lane| known(&walk, &lane.works).len());
                        facts.ordered_pairs += before.sum::<usize>() as u64;
                    }
                    let lane = &mut lanes[lane as usize];
                    lane.all.push(entry);
                    lane.works
                        .extend((exposure != Exposure::NoWork).then_some(entry));
                    lane.unseen
                        .extend((exposure == Exposure::Unseen).then_some(entry));
                }
                Step::Learn {
                    call: Some(call),
                    basis,
                    ..
                } => {
                    let when = (edited.trace.calls[call].end_ns, basis == Basis::Observation);
                    for lane in &mut lanes {
                        while let Some(&(_, op)) = lane
                            .all
                            .get(lane.learnt)
                            .filter(|(stamp, _)| walk.host_knows(*stamp))
                        {
                            facts.learnt[op] = when;
                            lane.learnt += 1;
                        }
                    }
                }
                _ => {}
            }
        }
        facts
    }
}

/// Those of one lane's operations that the current one follows.
fn known<'a>(walk: &Walk, ops: &'a [(Stamp, OpId)]) -> &'a [(Stamp, OpId)] {
    &ops[..ops.partition_point(|&(stamp, _)| walk.knows(stamp))]
}

/// The last operation of each lane that the current one follows stands for those before it.
fn past(walk: &Walk, lanes: &[Lane], is_unseen: bool) -> u64 {
    let lasts = lanes.iter().filter_map(|lane| {
        let ops = if is_unseen { &lane.works } else { &lane.unseen };
        known(walk, ops).last()
    });
    let hasher = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default();
    lasts.fold(0, |sum, &(_, op)| sum.wrapping_add(hasher.hash_one(op)))
}

//! Waits and syncs that do nothing: on an event never recorded, or for work already waited for.

use super::gaps::Gaps;
use super::remedy::NEARBY;
use super::tally::Site;
use super::{Finding, Rule, Severity, Verdict};
use crate::Subject;
use crate::authorship::{Author, SYNCING, WAITING, author};
use crate::order::graph::{Basis, Graph, Node, Role, Step};
use crate::order::submitted_ns;
use crate::order::walk::Walk;
use crate::stats::runs_on_device;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use streamscope_trace::{OpId, StackId, Trace, WorkKind};

#[derive(Clone, Copy)]
struct Uses {
    node: Node,
    subject: Subject,
    stack: Option<StackId>,
    count: u64,
    /// It ordered something new at least once, or may have.
    is_needed: bool,
}

/// What each site's waits and syncs have achieved so far.
pub struct Syncs {
    /// From this time on, a record or work that we did not see may exist.
    blind_from_ns: i64,
    by_site: FxHashMap<Site, Uses>,
    unrecorded: FxHashMap<Site, Uses>,
}

fn count(sites: &mut FxHashMap<Site, Uses>, trace: &Trace, new: Uses) {
    let site = Site::of(trace, new.stack, new.subject);
    let uses = sites.entry(site).or_insert(Uses { count: 0, ..new });
    uses.count += 1;
    uses.is_needed |= new.is_needed;
}

impl Syncs {
    pub fn new(gaps: &Gaps) -> Self {
        Self {
            blind_from_ns: gaps.first_loss_ns.unwrap_or(i64::MAX),
            by_site: FxHashMap::default(),
            unrecorded: FxHashMap::default(),
        }
    }

    pub fn visit(&mut self, trace: &Trace, walk: &mut Walk, node: Node, step: Step) {
        let uses = |subject, stack, is_needed| Uses {
            node,
            subject,
            stack,
            count: 1,
            is_needed,
        };
        match step {
            Step::Op {
                op,
                role: role @ (Role::BoundWait | Role::UnboundWait),
                ..
            } if trace.owns(submitted_ns(trace, op)) => {
                let is_blind = submitted_ns(trace, op) >= self.blind_from_ns;
                let is_needed = is_blind || role == Role::UnboundWait || walk.last_edge_was_news();
                let wait = uses(Subject::Op(op), trace.ops[op].stack, is_needed);
                count(&mut self.by_site, trace, wait);
                if role == Role::UnboundWait && !is_blind {
                    count(&mut self.unrecorded, trace, wait);
                }
            }
            Step::Learn {
                call: Some(id),
                basis: basis @ (Basis::Sync | Basis::Return),
                ..
            } => {
                let call = &trace.calls[id];
                let is_new = walk.await_on(call.thread);
                if basis == Basis::Sync && trace.owns(call.start_ns) {
                    // In an excerpt, all that it waits for may have been left out.
                    let is_unknown = trace.own_times().start > 0 && walk.follows_nothing();
                    let is_needed = is_new || is_unknown || call.end_ns >= self.blind_from_ns;
                    count(
                        &mut self.by_site,
                        trace,
                        uses(Subject::Call(id), call.stack, is_needed),
                    );
                }
            }
            Step::Blind { event, .. } => {
                self.blind_from_ns = self
                    .blind_from_ns
                    .min(trace.host_events[event as usize].time_ns);
            }
            _ => {}
        }
    }

    pub fn findings(
        self,
        trace: &Trace,
        graph: &Graph,
        submitting: &SubmittingStacks,
    ) -> Vec<Finding> {
        let in_order = |sites: FxHashMap<Site, Uses>| {
            let mut sites: Vec<Uses> = sites.into_values().collect();
            sites.sort_unstable_by_key(|uses| uses.node);
            sites.into_iter()
        };
        let unrecorded = in_order(self.unrecorded).filter_map(|uses| {
            let finding = unrecorded(trace, graph, uses)?;
            let in_library = submitting.author(&uses) == Author::Library;
            Some(Finding {
                in_library,
                ..finding
            })
        });
        // Libraries sync out of caution, and one idle sync at the end of a program costs nothing.
        let redundant = in_order(self.by_site)
            .filter(|uses| !uses.is_needed)
            .filter(|uses| uses.count > 1 || matches!(uses.subject, Subject::Op(_)))
            .filter(|uses| submitting.author(uses) == Author::User);
        unrecorded
            .chain(redundant.filter_map(|uses| redundant_sync(trace, uses)))
            .collect()
    }
}

/// The stacks that ever submitted a kernel, copy or memset, worked out when first needed.
pub struct SubmittingStacks<'t> {
    trace: &'t Trace,
    stacks: OnceCell<FxHashSet<Option<StackId>>>,
}

impl<'t> SubmittingStacks<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let stacks = OnceCell::new();
        Self { trace, stacks }
    }

    fn author(&self, uses: &Uses) -> Author {
        self.author_of(uses.stack, uses.subject)
    }

    /// A Python line that does nothing on the device but wait is there to wait.
    pub fn author_of(&self, stack: Option<StackId>, sync: Subject) -> Author {
        let trace = self.trace;
        let verbs = match sync {
            Subject::Op(_) => WAITING,
            _ => SYNCING,
        };
        let author = author(trace, stack, verbs);
        if author != Author::Unknown || trace.stacks.site(stack).is_none() {
            return author;
        }
        let stacks = self.stacks.get_or_init(|| {
            let on_device =
                (trace.ops.iter()).filter(|op| runs_on_device(&trace.works[op.work].kind));
            on_device.map(|op| op.stack).collect()
        });
        match stacks.contains(&stack) {
            true => Author::Library,
            false => Author::User,
        }
    }
}

fn note(rule: Rule, uses: Uses, subject: Subject, verdict: Verdict) -> Finding {
    Finding {
        count: uses.count,
        ..Finding::misuse(rule, Severity::Note, vec![subject], verdict)
    }
}

fn redundant_sync(trace: &Trace, uses: Uses) -> Option<Finding> {
    let (subject, verdict) = match uses.subject {
        Subject::Op(wait) => (uses.subject, Verdict::RedundantWait(wait)),
        Subject::Call(call) => {
            let call = trace.outermost(call);
            (Subject::Call(call), Verdict::RedundantSync(call))
        }
        Subject::HostEvent(_) => return None,
    };
    Some(note(Rule::RedundantSync, uses, subject, verdict))
}

fn unrecorded(trace: &Trace, graph: &Graph, uses: Uses) -> Option<Finding> {
    let wait = graph.step(uses.node).op()?;
    let WorkKind::WaitEvent(event) = trace.work(wait).kind else {
        return None;
    };
    let shared = graph.shared();
    let is_record = |&op: &OpId| matches!(trace.work(op).kind, WorkKind::RecordEvent(other) if shared.event(other) == shared.event(event));
    let later = (uses.node..graph.end()).take(graph.reach(NEARBY) as usize);
    let first_record = later
        .filter_map(|node| graph.step(node).op())
        .find(is_record);
    let verdict = Verdict::UnrecordedEvent { wait, first_record };
    Some(note(Rule::UnrecordedEvent, uses, uses.subject, verdict))
}

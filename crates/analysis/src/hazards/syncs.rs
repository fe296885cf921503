//! Waits and syncs that do nothing: on an event never recorded, or for work already waited for.

use super::gaps::Gaps;
use super::remedy::NEARBY;
use super::tally::Site;
use super::words::{self, participant};
use super::{Finding, FindingKind, Severity, rules};
use crate::Subject;
use crate::order::graph::{Basis, Graph, Node, Role, Step};
use crate::order::submitted_ns;
use crate::order::walk::Walk;
use rustc_hash::FxHashMap;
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
            blind_from_ns: gaps.next_from(i64::MIN).unwrap_or(i64::MAX),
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
            } => {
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
                if basis == Basis::Sync {
                    let is_needed = is_new || call.end_ns >= self.blind_from_ns;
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

    pub fn findings(self, trace: &Trace, graph: &Graph) -> Vec<Finding> {
        let in_order = |sites: FxHashMap<Site, Uses>| {
            let mut sites: Vec<Uses> = sites.into_values().collect();
            sites.sort_unstable_by_key(|uses| uses.node);
            sites.into_iter()
        };
        let unrecorded =
            in_order(self.unrecorded).filter_map(|uses| unrecorded(trace, graph, uses));
        let redundant = in_order(self.by_site).filter(|uses| is_worth_a_note(trace, uses));
        unrecorded
            .chain(redundant.map(|uses| redundant_sync(trace, uses)))
            .collect()
    }
}

/// Libraries sync out of caution, and one idle sync at the end of a program costs nothing.
fn is_worth_a_note(trace: &Trace, uses: &Uses) -> bool {
    let is_explicit = match words::source_line(trace, uses.stack).map(str::to_lowercase) {
        Some(line) => line.contains("synchronize") || line.contains("wait"),
        None => trace
            .stacks
            .frames(uses.stack)
            .next()
            .is_some_and(|f| f.is_user && !f.is_python),
    };
    !uses.is_needed && is_explicit && (uses.count > 1 || matches!(uses.subject, Subject::Op(_)))
}

fn note(
    trace: &Trace,
    rule: &'static str,
    uses: Uses,
    [message, label, fix]: [String; 3],
) -> Finding {
    let subject = match uses.subject {
        Subject::Call(call) => Subject::Call(trace.outermost(call)),
        other => other,
    };
    let operations = vec![participant(trace, subject, label)];
    Finding {
        count: uses.count,
        ..Finding::new(
            FindingKind::ApiMisuse,
            rule,
            Severity::Note,
            message,
            operations,
            fix,
        )
    }
}

fn redundant_sync(trace: &Trace, uses: Uses) -> Finding {
    let (what, label) = match uses.subject {
        Subject::Op(op) => {
            let stream = words::stream_of(trace, op);
            (
                "this wait".into(),
                format!("{stream} already follows the record that it waits for"),
            )
        }
        other => {
            let name = participant(trace, other, String::new()).name;
            (
                format!("`{name}`"),
                "this thread had already waited for all that it covers".into(),
            )
        }
    };
    let message = format!("{what} never orders anything new");
    let fix = "remove it, unless a path that this run did not take needs it".into();
    note(trace, rules::REDUNDANT_SYNC, uses, [message, label, fix])
}

fn unrecorded(trace: &Trace, graph: &Graph, uses: Uses) -> Option<Finding> {
    let wait = graph.step(uses.node).op()?;
    let WorkKind::WaitEvent(event) = trace.work(wait).kind else {
        return None;
    };
    let is_record = |&op: &OpId| trace.work(op).kind == WorkKind::RecordEvent(event);
    let later = (uses.node..graph.end()).take(graph.reach(NEARBY) as usize);
    let record = later
        .filter_map(|node| graph.step(node).op())
        .find(is_record);
    let (stream, name) = (
        words::stream_of(trace, wait),
        words::awaited_event(trace, wait),
    );
    let message = format!("{stream} waits for {name} before it has been recorded");
    let label = "waits for nothing: a wait binds to the record that precedes it".into();
    let fix = match record {
        Some(record) => {
            let at = words::at_place(trace, trace.ops[record].stack, uses.stack);
            format!(
                "move the wait after the record{at}, unless the first round is meant to go ahead"
            )
        }
        None => format!("record {name} before this wait, or remove the wait"),
    };
    let mut finding = note(trace, rules::UNRECORDED_EVENT, uses, [message, label, fix]);
    finding
        .related
        .extend(record.map(|op| participant(trace, Subject::Op(op), "first records it".into())));
    Some(finding)
}

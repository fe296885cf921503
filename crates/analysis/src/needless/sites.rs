//! The lines at which the user wrote a sync or a stream wait.

use super::SyncKind;
use super::unseen::is_self_contained;
use crate::Subject;
use crate::authorship::Author;
use crate::hazards::{Hazards, Rule, Site, SubmittingStacks};
use crate::order::submitted_before;
use indexmap::IndexMap;
use std::cmp::Reverse;
use streamscope_trace::{CallId, HostEventKind, ProcessId, Trace, WorkKind};

/// One sync or wait.
#[derive(Clone, Copy)]
pub struct Use {
    /// A wait's operation, or a sync's host event.
    pub subject: Subject,
    pub call: CallId,
    pub process: ProcessId,
    /// How many operations were submitted before it.
    pub position: usize,
}

/// All those of one kind at one line, which can only be edited together.
pub struct SyncSite {
    pub kind: SyncKind,
    pub uses: Vec<Use>,
    /// A finding says so already.
    pub is_redundant: bool,
}

/// In the order in which they are to go, where one covers for another: those that the hazard
/// analysis calls redundant, then the stronger, then the later.
pub fn all(trace: &Trace, hazards: &Hazards) -> Vec<SyncSite> {
    if !trace.any(|c| c.measured_accesses)
        || !hazards.coverage.is_whole()
        || !trace.losses.gaps.is_empty()
    {
        return Vec::new();
    }
    let waits = trace.ops.iter_enumerated().filter_map(|(id, op)| {
        let is_wait = matches!(trace.work(id).kind, WorkKind::WaitEvent(_))
            && trace.graph_launch_of(id).is_none();
        is_wait.then_some((SyncKind::StreamWait, Subject::Op(id), op.call?, id.index()))
    });
    let syncs = trace
        .host_events
        .iter()
        .enumerate()
        .filter_map(|(index, event)| {
            let kind = match event.kind {
                HostEventKind::SyncContext(_) => SyncKind::Device,
                HostEventKind::SyncStream { polled: false, .. } => SyncKind::Stream,
                HostEventKind::SyncEvent { polled: false, .. } => SyncKind::Event,
                _ => return None,
            };
            Some((
                kind,
                Subject::HostEvent(index),
                event.call?,
                submitted_before(trace, event.time_ns),
            ))
        });
    let mut sites: IndexMap<_, Vec<Use>> = IndexMap::new();
    for (kind, subject, call, position) in syncs.chain(waits) {
        let process = trace.threads[trace.calls[call].thread].process;
        let site = Site::of(
            trace,
            subject.stack(trace),
            Subject::Call(trace.outermost(call)),
        );
        sites.entry((site, kind)).or_default().push(Use {
            subject,
            call,
            process,
            position,
        });
    }

    let (is_editable, submitting) = (is_self_contained(trace), SubmittingStacks::new(trace));
    sites.retain(|&(site, kind), uses| {
        // A wait that is captured has no operation, and editing its line would change the graph.
        let name = trace.calls[uses[0].call].name;
        let calls = trace
            .calls
            .iter_enumerated()
            .filter(|(_, call)| call.name == name);
        let calls = calls.filter(|&(id, call)| {
            Site::of(trace, call.stack, Subject::Call(trace.outermost(id))) == site
        });
        if kind == SyncKind::StreamWait
            && !trace.graph_launches.is_empty()
            && calls.count() > uses.len()
        {
            return false;
        }
        let mut stacks = Vec::from_iter(uses.iter().map(|one| one.subject.stack(trace)));
        stacks.dedup();
        // Without lines, it is the user's if the program itself is in the stack.
        let is_users = |&stack: &_| match submitting.author_of(stack, uses[0].subject) {
            Author::Unknown => !trace.stacks.frames(stack).any(|frame| frame.is_python),
            author => author == Author::User,
        };
        uses.iter().all(|one| is_editable[one.process]) && stacks.iter().all(is_users)
    });
    let redundant = hazards
        .findings
        .iter()
        .filter(|finding| finding.rule == Rule::RedundantSync);
    let redundant = Vec::from_iter(
        redundant
            .flat_map(|finding| &finding.at_fault)
            .map(|one| one.stack(trace)),
    );
    let mut sites = Vec::from_iter(sites.into_iter().map(|((_, kind), uses)| SyncSite {
        is_redundant: redundant.contains(&uses[0].subject.stack(trace)),
        kind,
        uses,
    }));
    sites.sort_by_key(|site| (!site.is_redundant, site.kind, Reverse(site.uses[0].call)));
    sites
}

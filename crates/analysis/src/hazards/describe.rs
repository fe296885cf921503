//! Conflicts in words: what may happen, to which buffer, and how sure that is.

use super::conflict::{Caveat, Conflict, Party, Pattern};
use super::owners::owners;
use super::remedy::{self, NEARBY};
use super::tally::{Group, Tally};
use super::words::{self, Dialect, participant};
use super::{Finding, Participant};
use crate::Subject;
use crate::order::graph::{Basis, Graph, Step};
use streamscope_trace::{
    Allocation, AllocationId, Evidence, HostEventKind, Memory, Mode, Origin, ProcessId, Trace,
    WorkKind, units,
};

pub fn all(trace: &Trace, process: ProcessId, graph: &Graph, tally: Tally) -> Vec<Finding> {
    let moments = tally.groups.iter().flat_map(|Group { example, .. }| {
        [example.earlier, example.later].map(|party| (example.address, party.time_ns))
    });
    let owners = owners(trace, process, &moments.collect::<Vec<_>>());
    let finding = |(group, owners): (&Group, &[Option<AllocationId>])| {
        let owner = match group.example.pattern {
            Pattern::Unordered | Pattern::AtCall { .. } => owners[1].or(owners[0]),
            _ => owners[0],
        };
        let case = Case {
            trace,
            graph,
            conflict: &group.example,
            owner: owner.map(|id| (id, &trace.allocations[id])),
        };
        case.finding(group)
    };
    tally
        .groups
        .iter()
        .zip(owners.chunks(2))
        .map(finding)
        .collect()
}

/// A conflict with what is needed to talk about it.
pub struct Case<'a> {
    pub trace: &'a Trace,
    pub graph: &'a Graph,
    pub conflict: &'a Conflict,
    /// The buffer. For a recycled block, its previous life.
    pub owner: Option<(AllocationId, &'a Allocation)>,
}

fn noun(mode: Mode) -> &'static str {
    match mode {
        Mode::Read => "read",
        Mode::Write => "write",
        Mode::Atomic => "update",
        Mode::Unknown => "use",
    }
}

impl Case<'_> {
    fn finding(&self, group: &Group) -> Finding {
        let conflict = self.conflict;
        let remedy = remedy::find(self, group.also_reversed);
        let mut finding = Finding {
            kind: conflict.kind(),
            rule: conflict.rule(),
            severity: conflict.severity,
            message: self.message(),
            count: group.count,
            operations: vec![self.participant(false), self.participant(true)],
            related: remedy.related,
            details: Vec::new(),
            fix: remedy.fix,
            missing_edge: remedy.edge,
        };
        finding
            .details
            .extend(self.buffer_details().map(|text| ("buffer", text)));
        finding
            .details
            .extend(remedy.reasons.into_iter().map(|text| ("why", text)));
        self.add_lives(&mut finding.related);
        self.add_caveat(&mut finding);
        finding
            .details
            .extend(self.evidence().map(|text| ("evidence", text.into())));
        finding
            .details
            .extend(self.this_run(group).map(|text| ("in this run", text)));
        finding
    }

    pub fn dialect(&self) -> Dialect {
        let stack = self.conflict.later.stack(self.trace);
        Dialect::of(
            self.trace,
            stack,
            self.owner.map(|(_, allocation)| allocation),
        )
    }

    pub fn phrase(&self, party: &Party) -> String {
        match party.op {
            Some(op) => words::op_phrase(self.trace, op),
            None if party.on_host => "the CPU".into(),
            None => format!(
                "`{}`",
                participant(self.trace, party.subject, String::new()).name
            ),
        }
    }

    pub fn buffer_name(&self) -> Option<&str> {
        words::buffer_name(self.trace, self.owner?.0)
    }

    fn is_life_event(&self, is_later: bool) -> bool {
        match self.conflict.pattern {
            Pattern::BeforeAlloc | Pattern::AfterFree => !is_later,
            Pattern::FreedInUse => is_later,
            _ => false,
        }
    }

    fn is_free(&self, party: &Party) -> bool {
        match party.op {
            Some(op) => matches!(self.trace.work(op).kind, WorkKind::Free(_)),
            None => !party.on_host,
        }
    }

    fn message(&self) -> String {
        let Conflict { earlier, later, .. } = self.conflict;
        let (first, mut second) = (self.phrase(earlier), self.phrase(later));
        if second == first {
            second = format!("another {}", second.trim_start_matches("the "));
        }
        let buffer = self
            .buffer_name()
            .map_or("a buffer".into(), |name| format!("`{name}`"));
        let verb = match later.access.mode {
            _ if self.is_free(later) => "free",
            Mode::Write => "overwrite",
            mode => noun(mode),
        };
        let done = match earlier.access.mode {
            Mode::Read => "has read it",
            Mode::Write => "has written it",
            Mode::Atomic => "has updated it",
            Mode::Unknown => "is done with it",
        };
        let claim = match self.conflict.pattern {
            Pattern::Recycled(_) => {
                let old = self
                    .buffer_name()
                    .map_or(String::new(), |name| format!(" of `{name}`"));
                format!("{second} may {verb} the recycled block{old} before {first} {done}")
            }
            Pattern::BeforeAlloc if self.is_free(later) => {
                format!("{buffer} may be freed before it is allocated")
            }
            Pattern::BeforeAlloc => format!("{second} may use {buffer} before it is allocated"),
            Pattern::FreedInUse => format!("{buffer} may be freed before {first} {done}"),
            Pattern::AfterFree if self.is_free(later) => format!("{buffer} is freed twice"),
            Pattern::AfterFree => format!("{second} uses {buffer} after it was freed"),
            _ => format!("{second} may {verb} {buffer} before {first} {done}"),
        };
        match self.conflict.caveat {
            Some(Caveat::HostBlocked | Caveat::CopyWaited | Caveat::Undocumented) => {
                format!("on another driver, {claim}")
            }
            Some(Caveat::Bound) => format!("if they touch the same bytes, {claim}"),
            _ => claim,
        }
    }

    fn participant(&self, is_later: bool) -> Participant {
        let (trace, Conflict { earlier, later, .. }) = (self.trace, self.conflict);
        let party = if is_later { later } else { earlier };
        let Party { access, op, .. } = *party;
        let size = units::bytes(access.region.bytes());
        let is_function = op.is_some_and(|op| trace.work(op).kind == WorkKind::HostFunction);
        let is_trapped = party.on_host && matches!(party.subject, Subject::HostEvent(_));
        let verb = noun(access.mode);
        let action = match access.evidence {
            _ if self.is_free(party) => format!("frees {size}"),
            _ if self.is_life_event(is_later) => format!("allocates {size}"),
            _ if is_trapped && is_function => format!("{verb}s it in a host function"),
            _ if is_trapped => format!("{verb}s it on the CPU"),
            Evidence::Inferred if is_function => "may write it, as its user data,".into(),
            Evidence::Inferred => match access.mode {
                Mode::Read => "takes a `const` pointer to it".into(),
                Mode::Unknown => "has its address among its arguments".into(),
                _ => "takes a writable pointer to it".into(),
            },
            Evidence::Bound => format!("{verb}s somewhere within {size}"),
            Evidence::TensorMap => format!("{verb}s a tensor of {size} through a tensor map"),
            Evidence::Texture | Evidence::WholeSurface => {
                format!("{verb}s a texture or surface of {size}")
            }
            Evidence::Known if is_later && access.region == earlier.access.region => {
                format!("{verb}s the same bytes")
            }
            Evidence::Known => format!("{verb}s {size}"),
        };
        let label = match (op, self.conflict.pattern) {
            (Some(op), Pattern::AtCall { .. }) if is_later => {
                format!(
                    "{action} at the call, not in the order of {}",
                    words::stream_of(trace, op)
                )
            }
            (Some(op), _) if trace.graph_launch_of(op).is_some() => {
                format!(
                    "{action} in a graph launched on {}",
                    words::stream_of(trace, op)
                )
            }
            (Some(op), _) => format!("{action} on {}", words::stream_of(trace, op)),
            (None, _) => action,
        };
        Participant {
            stream: op.map(|op| trace.ops[op].stream),
            ..participant(trace, party.subject, label)
        }
    }

    fn buffer_details(&self) -> Option<String> {
        let Some((_, allocation)) = self.owner else {
            let is_pageable = |party: &Party| match party.op.map(|op| &self.trace.work(op).kind) {
                Some(WorkKind::Copy(copy)) if party.access.mode == Mode::Read => {
                    copy.source == Memory::Pageable
                }
                Some(WorkKind::Copy(copy)) => copy.destination == Memory::Pageable,
                _ => false,
            };
            let pageable = [&self.conflict.earlier, &self.conflict.later]
                .into_iter()
                .find(|p| is_pageable(p));
            return pageable.map(|p| {
                format!(
                    "{} of pageable memory",
                    units::bytes(p.access.region.bytes())
                )
            });
        };
        let memory = match allocation.memory {
            Memory::Pinned => " of pinned memory",
            Memory::Managed => " of managed memory",
            _ => "",
        };
        let site = words::file_and_line(self.trace, allocation.allocated.stack);
        let site = site.map_or(String::new(), |site| format!(", allocated at {site}"));
        Some(format!("{}{memory}{site}", units::bytes(allocation.bytes)))
    }

    /// Where a recycled block was allocated, freed and handed out again.
    fn add_lives(&self, related: &mut Vec<Participant>) {
        let Pattern::Recycled(next) = self.conflict.pattern else {
            return;
        };
        let (trace, events) = (self.trace, &self.trace.host_events);
        let mut add = |kind, time_ns: i64, label: &str| {
            let first = events.partition_point(|event| event.time_ns < time_ns);
            let mut same_time = events[first..]
                .iter()
                .take_while(|event| event.time_ns == time_ns);
            if let Some(offset) = same_time.position(|event| event.kind == kind) {
                related.push(participant(
                    trace,
                    Subject::HostEvent(first + offset),
                    label.into(),
                ));
            }
        };
        if let Some((id, previous)) = self.owner {
            add(
                HostEventKind::Alloc(id),
                previous.allocated.time_ns,
                "allocates the block",
            );
            if let Some(freed) = previous.freed {
                add(
                    HostEventKind::Free(id),
                    freed.time_ns,
                    "returns the block to the allocator",
                );
            }
        }
        let reused_ns = trace.allocations[next].allocated.time_ns;
        add(
            HostEventKind::Alloc(next),
            reused_ns,
            "is handed the same block",
        );
    }

    fn add_caveat(&self, finding: &mut Finding) {
        let mut relate = |subject, label: &str| {
            finding
                .related
                .push(participant(self.trace, subject, label.into()));
        };
        let text = match self.conflict.caveat {
            None => return,
            Some(Caveat::HostBlocked) => {
                if let Some(call) = self.blocking_call() {
                    relate(
                        call,
                        "waits for that work on today's drivers, which CUDA does not promise",
                    );
                }
                "only a call that happens to block orders the two"
            }
            Some(Caveat::CopyWaited) => {
                "today's drivers make a host-to-host copy wait for its stream; early ones did not"
            }
            Some(Caveat::Undocumented) => "CUDA does not say whether these streams are ordered",
            Some(Caveat::Bound) => "only bounds on the bytes are known, and the bytes may differ",
            Some(Caveat::Blind(node)) => {
                let subject = match self.graph.step(node) {
                    Step::Op { op, .. } => Subject::Op(op),
                    Step::Blind { event, .. } => Subject::HostEvent(event as usize),
                    _ => unreachable!("only operations and host events are blind"),
                };
                relate(
                    subject,
                    "may wait for something that the trace does not show",
                );
                "order that cannot be followed may make this safe, so the severity is lowered"
            }
            Some(Caveat::Flag) => {
                "they share a word that a kernel may poll as a flag, so the severity is lowered"
            }
            Some(Caveat::Gate(op)) => {
                relate(
                    Subject::Op(op),
                    "had not finished, and may hold the stream back on purpose",
                );
                "a host function may wait for the CPU here, so the severity is lowered"
            }
        };
        finding.details.push(("caveat", text.into()));
    }

    fn blocking_call(&self) -> Option<Subject> {
        let first = self.conflict.earlier.node;
        let end = self
            .conflict
            .later
            .node
            .min(first.saturating_add(self.graph.reach(NEARBY)));
        let after = self.graph.descendants(first, end, None);
        (first..end).find_map(|node| match self.graph.step(node) {
            Step::Learn {
                call,
                basis: Basis::Driver,
                ..
            } if after.contains(node) => call.map(|call| Subject::Call(self.trace.outermost(call))),
            _ => None,
        })
    }

    fn evidence(&self) -> Option<&'static str> {
        let mut inferred = [self.conflict.earlier, self.conflict.later]
            .into_iter()
            .filter(|party| party.access.evidence == Evidence::Inferred);
        Some(match self.trace.run.origin {
            _ if !self.conflict.is_inferred() => return None,
            _ if inferred.any(|party| party.on_host) => {
                "inferred from the host function's user data"
            }
            Origin::Check => "inferred from the arguments of a kernel that was not measured",
            _ => "inferred from kernel arguments; `streamscope check` can settle it",
        })
    }

    fn this_run(&self, group: &Group) -> Option<String> {
        let Conflict { earlier, later, .. } = self.conflict;
        if self.is_life_event(false)
            || self.is_life_event(true)
            || self.conflict.caveat == Some(Caveat::CopyWaited)
        {
            return None;
        }
        let (mut first, mut second) = (
            noun(earlier.access.mode).to_owned(),
            noun(later.access.mode).to_owned(),
        );
        if first == second {
            (first, second) = (format!("first {first}"), format!("second {second}"));
        }
        let lead_ns = group.longest_lead_ns?;
        let time = units::duration(lead_ns.saturating_abs());
        let began = match self.conflict.pattern {
            Pattern::AtCall { .. } => "the call".into(),
            _ => format!("the {second}"),
        };
        Some(match group.overlapped {
            0 => format!("not this time: the {first} ended {time} before {began} began"),
            1 => format!("{began} began {time} before the {first} ended"),
            times => format!("{began} began up to {time} before the {first} ended ({times} times)"),
        })
    }
}

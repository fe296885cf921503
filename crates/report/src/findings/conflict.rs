//! Conflicts in words: what may happen, to which buffer, and how sure that is.

use super::{Sentences, names};
use crate::dialect::{Dialect, Dialects};
use std::borrow::Cow;
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::{Caveat, Conflict, Explanation, Lead, Party, Pattern, Verdict};
use streamscope_trace::{
    Allocation, AllocationId, Evidence, Memory, Mode, OpId, StreamId, Trace, WorkKind, units,
};

/// A conflict with what is needed to talk about it.
pub struct Case<'a> {
    pub trace: &'a Trace,
    pub conflict: &'a Conflict,
    pub dialect: Dialect,
    buffer: Option<AllocationId>,
}

pub fn word(trace: &Trace, dialects: &Dialects, explanation: &Explanation) -> Sentences {
    let Explanation {
        ref conflict,
        buffer,
        ..
    } = *explanation;
    let allocator = buffer.map(|id| trace.allocations[id].allocator);
    let case = Case {
        trace,
        conflict,
        dialect: dialects.at(conflict.later.stack(trace), allocator),
        buffer,
    };
    let mut details = Vec::from_iter(case.buffer_details().map(|text| ("buffer", text)));
    details.extend((explanation.reasons.iter()).map(|&reason| ("why", case.reason(reason))));
    details.extend(
        conflict
            .caveat
            .and_then(caveat)
            .map(|text| ("caveat", text.into())),
    );
    details.extend(case.evidence().map(|text| ("evidence", text.into())));
    let this_run = match conflict.caveat.and_then(Caveat::luck) {
        Some(luck) => Some(case.luck(luck)),
        None => explanation.in_this_run.map(|lead| case.this_run(lead)),
    };
    details.extend(this_run.map(|text| ("in this run", text)));
    let clues = explanation.clues.iter();
    let mut sentences = Sentences {
        message: case.message(),
        labels: vec![case.label(false), case.label(true)],
        related: (clues.map(|&(subject, clue)| (subject, case.clue(subject, clue)))).collect(),
        details,
        fix: case.fix(explanation.fix, explanation.also_reversed),
    };
    super::collectives::missing_wait(&case, explanation.fix, &mut sentences);
    sentences
}

/// A CPU access has the stream of the host function that made it.
pub fn stream_of_party(trace: &Trace, verdict: &Verdict, subject: Subject) -> Option<StreamId> {
    let Verdict::Conflict(explanation) = verdict else {
        return None;
    };
    let parties = [explanation.conflict.earlier, explanation.conflict.later];
    let party = parties.iter().find(|party| party.subject == subject)?;
    Some(trace.ops[party.op?].stream)
}

fn noun(mode: Mode) -> &'static str {
    match mode {
        Mode::Read => "read",
        Mode::Write => "write",
        Mode::Atomic => "update",
        Mode::Unknown => "use",
    }
}

fn caveat(caveat: Caveat) -> Option<&'static str> {
    Some(match caveat {
        Caveat::ClockOrder(_) => return None,
        Caveat::ProcessEnded => {
            "the first process had ended by then, without waiting for its work, so the severity is lowered"
        }
        Caveat::HostBlocked => "only a call that happens to block orders the two",
        Caveat::CopyWaited => {
            "today's drivers make a host-to-host copy wait for its stream; early ones did not"
        }
        Caveat::Undocumented => "CUDA does not say whether these streams are ordered",
        Caveat::Bound => "only bounds on the bytes are known, and the bytes may differ",
        Caveat::Blind(_) => {
            "order that cannot be followed may make this safe, so the severity is lowered"
        }
        Caveat::Flag => {
            "they share a word that a kernel may poll as a flag, so the severity is lowered"
        }
        Caveat::Gate(_) => "a host function may wait for the CPU here, so the severity is lowered",
    })
}

impl Case<'_> {
    pub fn phrase(&self, party: &Party) -> String {
        match party.op {
            Some(op) => names::op_phrase(self.trace, op),
            None if party.on_host => "the CPU".into(),
            None => format!("`{}`", names::of_subject(self.trace, party.subject)),
        }
    }

    pub fn stream(&self, party: &Party) -> String {
        let stream = (party.op).map_or("the host".into(), |op| names::stream_of(self.trace, op));
        match self.is_across_processes() {
            true => format!("{stream} of {}", self.actor(party.subject)),
            false => stream,
        }
    }

    /// `` at line 40``, as seen from the later party's file.
    pub fn at(&self, op: OpId) -> String {
        let home = self.conflict.later.stack(self.trace);
        names::at_place(self.trace, self.trace.ops[op].stack, home)
    }

    pub fn buffer_name(&self) -> Option<Cow<'_, str>> {
        names::buffer_name(self.trace, self.buffer?)
    }

    fn allocation(&self) -> Option<&Allocation> {
        Some(&self.trace.allocations[self.buffer?])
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
            _ if later.is_noticed_later(self.trace) => "use",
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
            Some(Caveat::ClockOrder(_)) => format!("with other timing, {claim}"),
            Some(Caveat::Bound) => format!("if they touch the same bytes, {claim}"),
            _ => claim,
        }
    }

    fn label(&self, is_later: bool) -> String {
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
            _ if party.is_noticed_later(trace) => {
                let verb = if access.mode == Mode::Read {
                    "used"
                } else {
                    "changed"
                };
                match party.stack(trace) {
                    Some(_) => format!("the CPU has {verb} it by the time of this call"),
                    None => format!("the CPU has {verb} it, at a line that was not seen"),
                }
            }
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
        match (op, self.conflict.pattern) {
            (Some(op), Pattern::AtCall { .. }) if is_later => {
                format!(
                    "{action} at the call, not in the order of {}",
                    names::stream_of(trace, op)
                )
            }
            (Some(op), _) if trace.graph_launch_of(op).is_some() => {
                format!("{action} in a graph launched on {}", self.stream(party))
            }
            (Some(_), _) => format!("{action} on {}", self.stream(party)),
            (None, _) if self.is_across_processes() => {
                format!("{action} in {}", self.actor(party.subject))
            }
            (None, _) => action,
        }
    }

    fn buffer_details(&self) -> Option<String> {
        let Some(allocation) = self.allocation() else {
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
        let site = names::file_and_line(self.trace, allocation.allocated.stack);
        let site = site.map_or(String::new(), |site| format!(", allocated at {site}"));
        Some(format!("{}{memory}{site}", units::bytes(allocation.bytes)))
    }

    fn evidence(&self) -> Option<&'static str> {
        let (trace, parties) = (self.trace, [self.conflict.earlier, self.conflict.later]);
        let mut inferred = (parties.iter()).filter(|p| p.access.evidence == Evidence::Inferred);
        let stream = trace.ops[inferred.clone().next()?.op?].stream;
        Some(if inferred.any(|party| party.on_host) {
            "inferred from the host function's user data"
        } else if trace
            .capabilities(trace.process_of(stream))
            .measured_accesses
        {
            "inferred from the arguments of a kernel that was not measured"
        } else {
            "inferred from kernel arguments; `streamscope check` can settle it"
        })
    }

    fn this_run(&self, lead: Lead) -> String {
        let parties = [self.conflict.earlier, self.conflict.later];
        let [mut first, mut second] = parties.map(|party| noun(party.access.mode).to_owned());
        if first == second {
            (first, second) = (format!("first {first}"), format!("second {second}"));
        }
        let time = units::duration(lead.longest_ns.saturating_abs());
        let began = match self.conflict.pattern {
            Pattern::AtCall { .. } => "the call".into(),
            _ => format!("the {second}"),
        };
        match lead.overlaps {
            0 => format!("not this time: the {first} ended {time} before {began} began"),
            1 => format!("{began} began {time} before the {first} ended"),
            times => format!("{began} began up to {time} before the {first} ended ({times} times)"),
        }
    }
}

//! Findings and stalls in a form that outlives their trace, and adds up over parts.

use crate::Subject;
use crate::hazards::{Finding, Lead, Rule, Severity, Verdict};
use crate::waits::{Cause, Stall};
use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use streamscope_trace::{HostId, StackId, Trace};

/// A place in the program. Stacks have the same ids in every part, but names do not.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Site {
    Line(String, u32),
    Unknown(Option<StackId>, String),
}

/// What makes findings of different parts the same one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FindingKey {
    pub rule: Rule,
    sites: Vec<Site>,
    failure: Option<(String, u16)>,
}

/// What makes stalls of different parts the same one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct StallKey(Option<(String, u32)>, String, Cause);

/// What a trace must show of a finding to have told all about it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Told(
    Severity,
    Option<(Discriminant<crate::hazards::Fix>, usize)>,
    bool,
);

/// The occurrences of a finding.
#[derive(Debug, Clone)]
pub struct SeenFinding {
    pub severity: Severity,
    pub count: u64,
    pub in_library: bool,
    pub also_reversed: bool,
    pub lead: Option<Lead>,
    /// The rest is of the first of the most severe: from the first call involved to just after the last.
    pub times: Range<i64>,
    pub stack: Option<StackId>,
    pub told: Told,
}

/// The waits of a stall.
#[derive(Debug, Clone)]
pub struct SeenStall {
    pub lost_ns: i64,
    pub start_up_ns: i64,
    pub device_idle_ns: i64,
    pub count: u64,
    pub longest_ns: i64,
    /// Of the longest: when its call was made, and when what it waited for was submitted.
    pub times: Range<i64>,
    pub culprit_ns: Option<i64>,
    /// By host and pid.
    pub process: (HostId, u32),
}

impl FindingKey {
    pub fn of(trace: &Trace, finding: &Finding) -> Self {
        let site = |&subject: &Subject| {
            let stack = subject.stack(trace);
            match trace
                .stacks
                .site(stack)
                .map(|frame| (frame.file, frame.line))
            {
                Some((Some(file), line @ 1..)) => Site::Line(trace.name(file).into(), line),
                _ => Site::Unknown(
                    stack,
                    match subject {
                        Subject::Op(op) => trace.name(trace.work(op).name).into(),
                        Subject::Call(call) => trace.name(trace.calls[call].name).into(),
                        Subject::HostEvent(_) => String::new(),
                    },
                ),
            }
        };
        let mut sites = Vec::from_iter(finding.at_fault.iter().map(site));
        sites.sort_unstable();
        let failed = match finding.verdict {
            Verdict::FailedCall { call, .. } => Some(&trace.calls[call]),
            _ => None,
        };
        Self {
            rule: finding.rule,
            sites,
            failure: failed.map(|call| (trace.name(call.name).into(), call.outcome.0)),
        }
    }
}

impl Told {
    pub fn of(finding: &Finding) -> Self {
        let (explained, names_record) = match &finding.verdict {
            Verdict::Conflict(why) => (Some((discriminant(&why.fix), why.clues.len())), false),
            Verdict::UnrecordedEvent { first_record, .. } => (None, first_record.is_some()),
            _ => (None, false),
        };
        Self(finding.severity, explained, names_record)
    }
}

impl SeenFinding {
    pub fn of(trace: &Trace, finding: &Finding) -> Self {
        let why = match &finding.verdict {
            Verdict::Conflict(explanation) => Some(explanation),
            _ => None,
        };
        // An allocation is carried into every window.
        let is_carried = |subject: &Subject| match *subject {
            Subject::HostEvent(index) => {
                matches!(
                    trace.host_events[index].kind,
                    streamscope_trace::HostEventKind::Alloc(_)
                )
            }
            _ => false,
        };
        let clues = why.iter().flat_map(|why| &why.clues).map(|clue| &clue.0);
        let subjects = clues
            .filter(|clue| !is_carried(clue))
            .chain(&finding.at_fault);
        let times_ns = subjects.map(|subject| subject.time_ns(trace));
        Self {
            severity: finding.severity,
            count: finding.count,
            in_library: finding.in_library,
            also_reversed: why.is_some_and(|why| why.also_reversed),
            lead: why.and_then(|why| why.in_this_run),
            times: times_ns.clone().min().unwrap_or(0)..times_ns.max().unwrap_or(0) + 1,
            stack: finding
                .at_fault
                .last()
                .and_then(|subject| subject.stack(trace)),
            told: Told::of(finding),
        }
    }

    pub fn add(&mut self, mut later: Self) {
        if later.severity > self.severity {
            std::mem::swap(self, &mut later);
        }
        self.count += later.count;
        self.in_library &= later.in_library;
        self.also_reversed |= later.also_reversed;
        if let (Some(lead), Some(more)) = (&mut self.lead, later.lead) {
            lead.longest_ns = lead.longest_ns.max(more.longest_ns);
            lead.overlaps += more.overlaps;
        }
    }

    pub fn apply(&self, finding: &mut Finding) {
        (finding.count, finding.in_library) = (self.count, self.in_library);
        if let Verdict::Conflict(why) = &mut finding.verdict {
            (why.also_reversed, why.in_this_run) = (self.also_reversed, self.lead);
        }
    }
}

impl StallKey {
    pub fn of(trace: &Trace, stall: &Stall) -> Self {
        let site = trace.stacks.site(stall.stack);
        let site = site.map(|frame| (frame.file.unwrap_or(frame.function), frame.line));
        let site = site.or(stall.operator.map(|operator| (operator, 0)));
        let name = trace.name(trace.calls[stall.call].name).into();
        Self(
            site.map(|(name, line)| (trace.name(name).into(), line)),
            name,
            stall.cause,
        )
    }
}

impl SeenStall {
    pub fn of(trace: &Trace, stall: &Stall) -> Self {
        let process = &trace.processes[trace.threads[trace.calls[stall.call].thread].process];
        let called_ns = trace.calls[stall.call].start_ns.min(stall.longest.start_ns);
        Self {
            lost_ns: stall.lost_ns,
            start_up_ns: stall.start_up_ns,
            device_idle_ns: stall.device_idle_ns,
            count: stall.count,
            longest_ns: stall.longest.end_ns - stall.longest.start_ns,
            times: called_ns..stall.longest.start_ns + 1,
            process: (process.host, process.pid),
            culprit_ns: stall.culprit().map(|op| Subject::Op(op).time_ns(trace)),
        }
    }

    pub fn add(&mut self, mut other: Self) {
        if other.longest_ns > self.longest_ns {
            std::mem::swap(self, &mut other);
        }
        self.lost_ns += other.lost_ns;
        self.start_up_ns += other.start_up_ns;
        self.device_idle_ns += other.device_idle_ns;
        self.count += other.count;
    }

    pub fn apply(&self, stall: &mut Stall) {
        (stall.lost_ns, stall.start_up_ns) = (self.lost_ns, self.start_up_ns);
        (stall.device_idle_ns, stall.count) = (self.device_idle_ns, self.count);
    }
}

//! What is kept of each part once it has been analysed, and how the parts are gone through.

use super::memory_totals::PartMemory;
use super::plan::{Choice, Part, Plan};
use super::seen::{FindingKey, SeenFinding, SeenStall, StallKey};
use crate::hazards::{Coverage, Limit};
use crate::idle::{self, Ledger};
use crate::order::own_ops;
use crate::steps::{self, Focus, Steps};
use crate::waits::Category;
use crate::{Analysis, time_host_copies};
use std::ops::Range;
use streamscope_trace::load::{LoadError, Recording};
use streamscope_trace::{ALWAYS, KnownSteps, StackId, Trace};

/// A part with fewer whole steps may hold the only end of a longer one.
const FEW_STEPS: usize = 2;

/// The results of one part. It holds no id that differs from part to part.
pub struct PartSums {
    pub part: Part,
    pub findings: Vec<(FindingKey, SeenFinding)>,
    pub stalls: Vec<(StallKey, SeenStall)>,
    /// Its limits that hold names are in the two lists.
    pub coverage: Coverage,
    pub unmodelled_calls: Vec<String>,
    pub opaque_ops: Vec<String>,
    pub steps: Vec<(KnownSteps, Steps)>,
    pub ledgers: Vec<Ledger>,
    pub start_up_compilation_ns: i64,
    pub path: PathSums,
    pub memory: PartMemory,
    pub ranks: crate::collectives::Ranks,
    pub device_busy_ns: i64,
    pub calls: u64,
    pub ops: u64,
    pub used_streams: Vec<bool>,
    /// For each stack, whether a call was made with it.
    used_stacks: Vec<bool>,
}

/// The sums of a critical path.
#[derive(Default)]
pub struct PathSums {
    pub categories: Vec<(Category, i64)>,
    pub works: Vec<(String, i64)>,
    pub calls: Vec<(String, i64)>,
}

pub fn load_as_timed(recording: &Recording, choice: &Choice) -> Result<Trace, LoadError> {
    let mut trace = recording.load_with(&choice.windows, &choice.closeups)?;
    // The recording may be an excerpt itself.
    let stated = trace.own_times();
    let within = |own: &Range<i64>| {
        own.start.max(stated.start)..own.end.min(stated.end).max(own.start.max(stated.start))
    };
    trace.excerpt.get_or_insert_default().own = choice.own.iter().map(within).collect();
    time_host_copies(&mut trace);
    Ok(trace)
}

/// Like [`load_as_timed`], with NCCL's buffers, and corrected for how the clocks of hosts have
/// wandered since the start.
pub fn load(recording: &Recording, choice: &Choice) -> Result<Trace, LoadError> {
    let mut trace = load_as_timed(recording, choice)?;
    crate::collectives::complete(&mut trace);
    for (id, host) in trace.hosts.iter_mut_enumerated() {
        (host.alignment.iter_mut()).for_each(|aligned| aligned.shift_ns += recording.shift_ns(id));
    }
    Ok(trace)
}

/// Analyses the parts of `times` side by side. `progress` hears the share done.
pub fn of_parts(
    plan: &Plan,
    times: &Range<i64>,
    focus: &Focus,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Vec<PartSums>, LoadError> {
    plan.map(times, progress, |_, part| {
        Ok(PartSums::of(
            &mut load(plan.recording, &part.into())?,
            part.clone(),
            focus,
        ))
    })
}

impl PartSums {
    fn of(trace: &mut Trace, part: Part, focus: &Focus) -> Self {
        let focus = Focus {
            steps: None,
            period: None,
            ..focus.clone()
        };
        let (mut steps, mut of_idle) = (Vec::new(), Default::default());
        let Analysis {
            hazards,
            waits,
            memory,
            ranks,
            ..
        } = crate::run(trace, &focus, None, |schedule, waits, found| {
            (steps, of_idle) = (found.to_vec(), idle::sums(schedule, waits, found));
        });
        let (ledgers, start_up_compilation_ns) = of_idle;
        // Numbering the steps takes them all: warm-up, and one that began before the window.
        if trace.own_times().start <= 0 || steps.iter().any(|steps| steps.count() < FEW_STEPS) {
            let always = 0..i64::MAX;
            trace.excerpt.get_or_insert_default().windows = vec![always];
            let with_warm_up = Focus {
                period: Some(ALWAYS),
                ..focus
            };
            steps = steps::find(trace, &with_warm_up);
        }
        let (trace, steps) = (&*trace, steps.into_iter());
        let named = |&(name, ns): &(_, i64)| (trace.name(name).to_owned(), ns);
        let path = waits.critical_path;
        let (findings, stalls) = (hazards.findings.iter(), waits.stalls.iter());
        let mut sums = Self {
            part,
            findings: (findings.map(|f| (FindingKey::of(trace, f), SeenFinding::of(trace, f))))
                .collect(),
            stalls: (stalls.map(|s| (StallKey::of(trace, s), SeenStall::of(trace, s)))).collect(),
            unmodelled_calls: Vec::new(),
            opaque_ops: Vec::new(),
            coverage: hazards.coverage,
            steps: steps.map(|steps| (steps.to_known(trace), steps)).collect(),
            start_up_compilation_ns,
            ledgers,
            path: PathSums {
                works: path.works.iter().map(named).collect(),
                calls: path.calls.iter().map(named).collect(),
                categories: path.categories,
            },
            memory: PartMemory::of(trace, memory),
            ranks: ranks.only_sums(),
            device_busy_ns: waits.device_busy_ns,
            calls: 0,
            ops: own_ops(trace).len() as u64,
            used_streams: vec![false; trace.streams.len()],
            used_stacks: vec![false; trace.stacks.len() + 1],
        };
        for limit in &sums.coverage.limits {
            let (names, texts) = match limit {
                Limit::UnmodelledCalls(names) => (names, &mut sums.unmodelled_calls),
                Limit::OpaqueOperations(names) => (names, &mut sums.opaque_ops),
                _ => continue,
            };
            texts.extend(names.iter().map(|&name| trace.name(name).to_owned()));
        }
        for op in &trace.ops.raw[own_ops(trace)] {
            sums.used_streams[op.stream.index()] = true;
        }
        let own = trace.own_times();
        for call in
            (trace.calls.iter()).filter(|call| call.depth == 0 && own.contains(&call.start_ns))
        {
            sums.calls += 1;
            sums.used_stacks[position(call.stack)] = true;
        }
        sums
    }

    pub fn uses(&self, stack: Option<StackId>) -> bool {
        self.used_stacks.get(position(stack)) == Some(&true)
    }
}

fn position(stack: Option<StackId>) -> usize {
    stack.map_or(0, |stack| stack.index() + 1)
}

//! Order, hazards, stalls and statistics: pure functions of a trace.

mod authorship;
pub mod collectives;
pub mod compare;
pub mod gpu_state;
pub mod hazards;
pub mod idle;
mod launchers;
pub mod memory;
pub mod needless;
pub mod occupancy;
pub mod order;
pub mod parts;
pub mod provoke;
pub mod replay;
pub mod stats;
pub mod steps;
mod timed;
pub mod waits;

pub use authorship::Author;
pub use launchers::{Launcher, Launchers};
pub use timed::{Schedule, time_host_copies};

use streamscope_trace::{CallId, OpId, StackId, Trace};

/// Something with a place on the timeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    Op(OpId),
    Call(CallId),
    /// An index into the trace's host events.
    HostEvent(usize),
}

impl Subject {
    pub fn stack(self, trace: &Trace) -> Option<StackId> {
        match self {
            Self::Op(op) => trace.ops[op].stack,
            Self::Call(call) => trace.calls[call].stack,
            Self::HostEvent(index) => trace.host_events[index].stack,
        }
    }

    /// When the host did it, or asked for it.
    pub fn time_ns(self, trace: &Trace) -> i64 {
        match self {
            Self::Op(op) => order::submitted_ns(trace, op),
            Self::Call(call) => trace.calls[call].start_ns,
            Self::HostEvent(index) => trace.host_events[index].time_ns,
        }
    }
}

/// Everything that the report and the viewer say about a trace.
#[derive(Debug, Clone, Default)]
pub struct Analysis {
    pub hazards: hazards::Hazards,
    /// Only for a report, and only under `check`.
    pub needless: needless::Needless,
    pub waits: waits::Waits,
    pub links: order::Links,
    pub launchers: Launchers,
    pub memory: Vec<memory::Usage>,
    pub collectives: std::sync::Arc<collectives::Collectives>,
    pub ranks: collectives::Ranks,
    /// Unless no work ran on a device at its own pace.
    pub pace: Option<idle::Pace>,
}

pub fn analyse(trace: &Trace) -> Analysis {
    analyse_with(trace, &steps::Focus::default(), &[])
}

/// Hazards are always those of the whole run.
pub fn analyse_with(trace: &Trace, focus: &steps::Focus, questions: &[idle::Question]) -> Analysis {
    run(trace, focus, Some(questions), |_, _, _| {})
}

/// Without [`Analysis::pace`], which a timeline does not show.
pub fn analyse_for_timeline(trace: &Trace) -> Analysis {
    run(trace, &steps::Focus::default(), None, |_, _, _| {})
}

/// `also` gets to ask what needs the graph, before that is dropped.
fn run(
    trace: &Trace,
    focus: &steps::Focus,
    questions: Option<&[idle::Question]>,
    also: impl FnOnce(&Schedule, &waits::Waits, &[steps::Steps]) + Send,
) -> Analysis {
    let graph = &order::Graph::of(trace);
    std::thread::scope(|scope| {
        let timed = scope.spawn(|| {
            let steps = steps::find(trace, focus);
            let phases = steps::Phases::new(trace, focus, &steps);
            let (waits, schedule) = waits::find_in(trace, graph, &phases);
            let launchers = Launchers::of(trace);
            let memory = memory::find(trace, focus, &steps);
            let mut ranks = collectives::Ranks::of(trace, graph.collectives(), &steps);
            also(&schedule, &waits, &steps);
            let pace = questions.and_then(|asked| {
                idle::explain(&schedule, &waits, &launchers, &ranks, steps, focus, asked)
            });
            if questions.is_some() {
                ranks.confirm(pace.as_ref());
            }
            drop(schedule);
            Analysis {
                pace,
                links: order::Links::of(graph),
                launchers,
                memory,
                collectives: graph.collectives().clone(),
                ranks,
                hazards: hazards::Hazards::default(),
                needless: needless::Needless::default(),
                waits,
            }
        });
        let hazards = hazards::find(trace, graph);
        // What a sync is needed for may lie outside an excerpt.
        let needless = (questions.filter(|_| trace.excerpt.is_none()))
            .map(|_| needless::find(trace, &hazards));
        let timed = (timed.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Analysis {
            hazards,
            needless: needless.unwrap_or_default(),
            ..timed
        }
    })
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

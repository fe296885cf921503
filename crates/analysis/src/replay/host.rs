//! The threads of a replay: they do their own work, except where they wait.

use super::{Edits, Input, Inputs, NEVER, Pass, settle};
use crate::order::{Basis, Node, Step};
use crate::timed::{Finishes, SLACK_NS, Schedule};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use streamscope_trace::{CallId, OpId, StackId, Table, ThreadId, Trace};

/// What a call takes that finds nothing to wait for, and a thread needs to wake up.
const CALL_LATENCY_NS: i64 = 5_000;

/// A stretch in which a thread waited, or would have if something had come later.
pub struct HostWait {
    thread: ThreadId,
    span: Range<i64>,
    place: Place,
    sources: SmallVec<[Source; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// A thread that waits for another does so between calls.
    Unknown,
    /// The outermost one.
    Call(CallId),
    Sleep(StackId),
}

#[derive(Clone, Copy)]
enum Source {
    Node(Node),
    Op(OpId),
    /// The return of another thread's call.
    Call(CallId),
}

impl HostWait {
    pub fn end_ns(&self) -> i64 {
        self.span.end
    }
}

/// Those that end within `span`.
pub fn waits(schedule: &Schedule, nodes: Range<Node>, span: &Range<i64>) -> Vec<HostWait> {
    let Schedule { finishes, observed } = schedule;
    let is_inside = |end_ns: i64| span.start < end_ns && end_ns <= span.end;
    let Finishes { trace, graph, .. } = finishes;
    let mut in_calls: FxHashMap<CallId, HostWait> = FxHashMap::default();
    let mut add = |id: CallId, since_ns: i64, source| {
        let call = &trace.calls[id];
        if !is_inside(call.end_ns) {
            return;
        }
        let wait = in_calls.entry(id).or_insert_with(|| HostWait {
            thread: call.thread,
            span: call.start_ns..call.end_ns,
            place: Place::Call(trace.outermost(id)),
            sources: SmallVec::new(),
        });
        wait.span.start = wait.span.start.min(since_ns);
        wait.sources.push(source);
    };
    for node in nodes {
        // A query waits for nothing, unless the program was seen to repeat it until it succeeded.
        if let Step::Learn {
            call: Some(call),
            basis: Basis::Sync | Basis::Return | Basis::Driver,
            ..
        } = graph.step(node)
        {
            let end_ns = trace.calls[call].end_ns + SLACK_NS;
            for (edge, done) in finishes.arrivals(node) {
                if done.op.is_some() && done.end_ns <= end_ns {
                    add(call, i64::MAX, Source::Node(edge.from));
                }
            }
        }
    }
    for release in &observed.releases {
        add(release.call, release.since_ns, Source::Op(release.op));
    }
    let hand_overs = observed.hand_overs.iter();
    let hand_overs = hand_overs.filter(|(id, _)| is_inside(trace.calls[**id].start_ns));
    let wakes = observed.wakes.all.iter();
    let sleeps = wakes
        .filter(|w| is_inside(w.span.end))
        .map(|wake| HostWait {
            thread: wake.thread,
            span: wake.span.clone(),
            place: Place::Sleep(wake.stack),
            sources: SmallVec::from_slice(&[Source::Op(wake.op)]),
        });
    let between_calls = hand_overs.map(|(&id, hand_over)| {
        let call = &trace.calls[id];
        let since_ns = hand_over.previous.map_or(0, |own| trace.calls[own].end_ns);
        HostWait {
            thread: call.thread,
            span: since_ns..call.start_ns,
            place: Place::Unknown,
            sources: SmallVec::from_slice(&[Source::Call(hand_over.from)]),
        }
    });
    let mut waits: Vec<HostWait> =
        (in_calls.into_values().chain(between_calls).chain(sleeps)).collect();
    waits.sort_unstable_by_key(|wait| (wait.span.end, wait.span.start, wait.thread, wait.place));
    waits
}

/// Where the times of each thread have moved.
pub struct Threads<'a, E> {
    edits: &'a E,
    /// The end of each wait so far, in the run and in the replay.
    anchors: Table<ThreadId, Vec<(i64, i64)>>,
}

impl<'a, E: Edits> Threads<'a, E> {
    pub fn new(trace: &Trace, edits: &'a E) -> Self {
        let anchors = vec![Vec::new(); trace.threads.len()].into();
        Self { edits, anchors }
    }

    pub fn time(&self, thread: ThreadId, old_ns: i64) -> i64 {
        let anchors = &self.anchors[thread];
        let passed = match anchors.last() {
            Some(last) if last.0 <= old_ns => anchors.len(),
            _ => anchors.partition_point(|anchor| anchor.0 <= old_ns),
        };
        let (since_ns, new_ns) = anchors[..passed].last().copied().unwrap_or_default();
        new_ns + self.work_ns(thread, since_ns..old_ns)
    }

    /// Device timestamps can put a wait's end before its cause, which leaves a stretch backwards.
    fn work_ns(&self, thread: ThreadId, stretch: Range<i64>) -> i64 {
        match stretch.is_empty() {
            true => stretch.end - stretch.start,
            false => self.edits.host_ns(thread, stretch),
        }
    }
}

impl<E: Edits> Pass<'_, E> {
    pub(super) fn host_wait(&mut self, wait: &HostWait) {
        let (thread, end_ns) = (wait.thread, wait.span.end);
        let blocks = match wait.place {
            Place::Unknown => true,
            Place::Call(call) => self.edits.blocks(call),
            Place::Sleep(stack) => self.edits.sleeps_at(stack),
        };
        let sources = wait
            .sources
            .iter()
            .filter_map(|&source| self.source(source));
        let mut inputs: Inputs = sources.collect();
        if !blocks {
            inputs.iter_mut().for_each(|input| input.new_ns = NEVER);
        }
        inputs.push(Input {
            old_ns: wait.span.start,
            new_ns: self.threads.time(thread, wait.span.start),
            latency_ns: CALL_LATENCY_NS,
        });
        let own_work = |ns: i64| self.threads.work_ns(thread, end_ns - ns..end_ns);
        let new_ns = settle(end_ns, &inputs, own_work).expect("the thread's own time is kept");
        self.threads.anchors[thread].push((end_ns, new_ns));
    }

    fn source(&self, source: Source) -> Option<Input> {
        let finishes = &self.replay.schedule.finishes;
        let (old_ns, new_ns) = match source {
            Source::Op(op) => return self.end_of(op, CALL_LATENCY_NS),
            Source::Node(node) => (finishes.at(node).end_ns, self.node_ns(node)?),
            Source::Call(call) => {
                let call = &finishes.trace.calls[call];
                (call.end_ns, self.threads.time(call.thread, call.end_ns))
            }
        };
        Some(Input {
            old_ns,
            new_ns,
            latency_ns: CALL_LATENCY_NS,
        })
    }
}

//! What the index needs of one chunk. It needs nothing of other chunks, so any thread can find it.

use super::lasting;
use super::pieces::{Piece, Pieces, grain_ns, tame};
use crate::load::batch::{Batch, Measurements, Step, Steps};
use crate::load::reader::CallStep;
use streamscope_format::index::{Label, Lane};
use streamscope_format::{Action, Chunk, Record, Work};

/// A call whose work a later record measures.
#[derive(Debug, Clone, Copy)]
pub struct Launch {
    pub start_ns: i64,
    pub correlation: u32,
    pub stream: u32,
    /// A graph's nodes have their own.
    pub label: Option<Label>,
    pub is_joined: bool,
}

/// What takes the state of earlier chunks to understand.
pub enum Remark {
    Graph {
        executable: u32,
        /// By span key.
        nodes: Vec<(u64, Label)>,
    },
    GraphLaunch(u32),
    HostFunction {
        token: u64,
        submitted_ns: i64,
    },
    HostFunctionRuns(u64),
}

/// The summary of one chunk.
pub struct Scan {
    /// When its first step began, and the last time that it knows of.
    pub from_ns: i64,
    pub until_ns: i64,
    /// When the oldest call in progress began.
    pub open_since_ns: Option<i64>,
    pub checkpoint_ns: Option<i64>,
    pub is_malformed: bool,
    pub has_unknown_records: bool,
    pub rows: u64,
    pub ops: u64,
    pub definitions: Vec<Record>,
    pub lasting: Steps,
    /// Of the threads. The streams' take a join.
    pub pieces: Pieces,
    /// The most calls that one thread made.
    pub busiest: u64,
    /// By correlation id.
    pub launches: Vec<Launch>,
    pub measurements: Measurements,
    pub remarks: Vec<Remark>,
}

fn label_of(work: &Work) -> Option<Label> {
    Some(match work {
        Work::Kernel(kernel) => Label::Kernel(kernel.name),
        Work::Copy(copy) => Label::Copy {
            source: copy.source.memory,
            destination: copy.destination.memory,
        },
        Work::Memset { .. } => Label::Memset,
        Work::Opaque { .. } => Label::Other,
        _ => return None,
    })
}

/// The piece of a slice, from its first record.
pub fn slice(thread: u32, begin: &Record, end_ns: i64) -> Option<(Lane, Piece)> {
    let &Record::RangeBegin {
        name,
        kind,
        time_ns,
        ..
    } = begin
    else {
        return None;
    };
    let piece = Piece::new(time_ns, end_ns, Label::Slice { name, kind });
    Some((Lane::Slices(thread), piece))
}

impl Scan {
    pub fn of(chunk: &Chunk) -> Self {
        let batch = Batch::unsorted(chunk);
        let (steps, mut pieces) = (&batch.steps, Pieces::default());
        let on_pair = |begin: &Step, end: &Step| {
            if let Step::Fact { thread, index, .. } = *begin
                && let Some((lane, piece)) =
                    slice(thread, &steps.facts[index as usize], end.time_ns())
            {
                pieces.add(lane, piece);
            }
        };
        let lasting = lasting::with_pairs(steps, |_| true, on_pair);
        let open = batch.in_progress.iter();
        let mut scan = Self {
            from_ns: batch.checkpoint_ns.unwrap_or(i64::MAX),
            until_ns: batch.checkpoint_ns.unwrap_or(i64::MIN),
            open_since_ns: open.map(|(_, call)| tame(call.start_ns)).min(),
            checkpoint_ns: batch.checkpoint_ns,
            is_malformed: batch.is_malformed,
            has_unknown_records: batch.has_unknown_records,
            rows: steps.steps.len() as u64,
            ops: 0,
            definitions: batch.definitions,
            lasting,
            pieces,
            busiest: 0,
            launches: Vec::with_capacity(steps.steps.len() / 2),
            measurements: batch.measurements,
            remarks: Vec::new(),
        };
        for step in &steps.steps {
            scan.add_step(steps, step);
        }
        scan.rows += scan.ops;
        // The work of a call that blocks is measured before the call is written.
        for (thread, call) in &batch.in_progress {
            scan.add_launch(&CallStep::new(*thread, call, 0), &call.action);
        }
        scan.launches.sort_by_key(|launch| launch.correlation);
        (scan.from_ns, scan.until_ns) = (tame(scan.from_ns), tame(scan.until_ns));
        scan.add_calls(steps);
        scan
    }

    #[inline]
    fn add_step(&mut self, steps: &Steps, step: &Step) {
        self.from_ns = self.from_ns.min(step.time_ns());
        match step {
            Step::Call(call) => {
                self.until_ns = self.until_ns.max(call.end_ns);
                if call.action != 0 {
                    self.add_action(call, &steps.actions[call.action as usize]);
                }
            }
            Step::Fact { time_ns, index, .. } => {
                self.until_ns = self.until_ns.max(*time_ns);
                let fact = &steps.facts[*index as usize];
                self.from_ns = self
                    .from_ns
                    .min(lasting::told_since_ns(fact).unwrap_or(i64::MAX));
                if let &Record::HostFunctionBegin { token, .. } = fact {
                    self.remarks.push(Remark::HostFunctionRuns(token));
                }
            }
        }
    }

    #[inline]
    fn add_action(&mut self, call: &CallStep, action: &Action) {
        self.add_launch(call, action);
        match action {
            Action::Enqueue { work, .. } => {
                self.ops += 1;
                if let &Work::HostFunction { token, .. } = work {
                    self.remarks.push(Remark::HostFunction {
                        token,
                        submitted_ns: tame(call.start_ns),
                    });
                }
            }
            Action::EnqueueBatch { works, .. } => self.ops += works.len() as u64,
            Action::LaunchGraph { executable, .. } => {
                self.remarks.push(Remark::GraphLaunch(*executable));
            }
            Action::InstantiateGraph {
                executable, nodes, ..
            } => {
                let label = |work| label_of(work).unwrap_or(Label::Other);
                self.remarks.push(Remark::Graph {
                    executable: *executable,
                    nodes: (nodes.iter().map(|node| (node.span_key, label(&node.work)))).collect(),
                });
            }
            _ => {}
        }
    }

    #[inline]
    fn add_launch(&mut self, call: &CallStep, action: &Action) {
        let (stream, label) = match action {
            Action::Enqueue { stream, work } => match label_of(work) {
                None => return,
                label => (stream, label),
            },
            Action::EnqueueBatch { stream, works, .. } => (stream, works.iter().find_map(label_of)),
            Action::LaunchGraph { stream, .. } => (stream, None),
            _ => return,
        };
        self.launches.push(Launch {
            start_ns: tame(call.start_ns),
            correlation: call.correlation,
            stream: *stream,
            label,
            is_joined: false,
        });
    }

    /// A thread's calls are together in the chunk, and its outermost ones in order.
    fn add_calls(&mut self, steps: &Steps) {
        let thread_of = |step: &Step| match *step {
            Step::Call(CallStep { thread, .. }) | Step::Fact { thread, .. } => thread,
        };
        let outermost = |step: &Step| match step {
            Step::Call(call) if call.depth == 0 => Some(Piece::new(
                call.start_ns,
                call.end_ns,
                Label::Call(call.name),
            )),
            _ => None,
        };
        let sections = || steps.steps.chunk_by(|a, b| thread_of(a) == thread_of(b));
        let counts = sections().map(|section| section.iter().filter_map(outermost).count());
        self.busiest = counts.max().unwrap_or(0) as u64;
        let began_ns = steps
            .steps
            .iter()
            .filter_map(outermost)
            .map(|call| call.end_ns);
        let length_ns = self.until_ns - began_ns.min().unwrap_or(self.until_ns);
        // Finer than the leaf will need, since its grain is not known yet.
        let grain_ns = grain_ns(length_ns, self.busiest) / 4;
        for section in sections() {
            let lane = Lane::Calls(thread_of(&section[0]));
            let pieces = self.pieces.0.entry(lane).or_default();
            for mut call in section.iter().filter_map(outermost) {
                let last = pieces
                    .last_mut()
                    .filter(|last| last.start_ns <= call.start_ns);
                if !last.is_some_and(|last| last.absorb(&mut call, grain_ns)) {
                    pieces.push(call);
                }
            }
        }
    }
}

//! For each node, the operation that finished last of it and all that it follows.
//!
//! Only that one is carried along an edge, so the cost does not grow with the number of streams.

use super::SLACK_NS;
use crate::order::{Edge, Graph, Node};
use crate::stats::runs_on_device;
use rustc_hash::FxHashMap;
use streamscope_trace::{Call, OpId, Outcome, Table, Timing, Trace, WorkKind};

/// The end of a set of operations.
#[derive(Debug, Clone, Copy)]
pub struct Done {
    pub end_ns: i64,
    /// The one that finished last, of those that have times.
    pub op: Option<OpId>,
    /// One submitted after `op` that should have times and has none, so the end may be later.
    pub untimed: Option<OpId>,
}

impl Default for Done {
    fn default() -> Self {
        Self {
            end_ns: i64::MIN,
            op: None,
            untimed: None,
        }
    }
}

impl Done {
    fn new(trace: &Trace, [op, untimed]: [Option<OpId>; 2]) -> Self {
        Self {
            end_ns: op.map_or(i64::MIN, |op| trace.ops[op].end_ns),
            op,
            untimed,
        }
    }

    /// Of one operation that takes time.
    pub fn of(trace: &Trace, op: OpId) -> Self {
        match trace.ops[op].timing {
            Timing::Untimed => Self::new(trace, [None, Some(op)]),
            _ => Self::new(trace, [Some(op), None]),
        }
    }

    pub fn join(self, other: Self) -> Self {
        let last = if other.end_ns > self.end_ns {
            other
        } else {
            self
        };
        let untimed = self.untimed.max(other.untimed);
        Self {
            untimed: untimed.filter(|_| untimed > last.op),
            ..last
        }
    }

    /// Whether `call` can have returned because of this.
    pub fn ends_in(self, call: &Call) -> bool {
        self.end_ns > call.start_ns
            && (self.end_ns <= call.end_ns + SLACK_NS || call.outcome == Outcome::UNFINISHED)
    }
}

pub fn takes_time(kind: &WorkKind) -> bool {
    runs_on_device(kind) || *kind == WorkKind::HostFunction
}

pub fn has_times(trace: &Trace, op: OpId) -> bool {
    trace.ops[op].timing != Timing::Untimed && takes_time(&trace.work(op).kind)
}

/// What had finished last, and when, at each node of a graph.
pub struct Finishes<'a> {
    pub trace: &'a Trace,
    pub graph: &'a Graph,
    /// By node, the parts of a [`Done`]. Most traces have nothing untimed, and the second list empty.
    last: Vec<Option<OpId>>,
    untimed: Vec<Option<OpId>>,
    /// The same for what each operation had to follow. Few follow one that is untimed.
    followed: Table<OpId, Option<OpId>>,
    followed_untimed: FxHashMap<OpId, OpId>,
}

impl<'a> Finishes<'a> {
    pub fn of(trace: &'a Trace, graph: &'a Graph) -> Self {
        let mut all = Self {
            trace,
            graph,
            last: Vec::with_capacity(graph.end() as usize),
            untimed: Vec::new(),
            followed: vec![None; trace.ops.len()].into(),
            followed_untimed: FxHashMap::default(),
        };
        for (node, step) in graph.nodes() {
            let arrivals = all.arrivals(node).map(|(_, done)| done);
            let mut done = arrivals.fold(Done::default(), Done::join);
            if let Some(op) = step.op() {
                all.followed[op] = done.op;
                if let Some(untimed) = done.untimed {
                    all.followed_untimed.insert(op, untimed);
                }
                if takes_time(&trace.work(op).kind) {
                    done = Done::of(trace, op).join(done);
                }
            }
            if done.untimed.is_some() {
                all.untimed.resize(node as usize, None);
                all.untimed.push(done.untimed);
            }
            all.last.push(done.op);
        }
        all
    }

    pub fn at(&self, node: Node) -> Done {
        let untimed = self.untimed.get(node as usize).copied().flatten();
        Done::new(self.trace, [self.last[node as usize], untimed])
    }

    /// What had to finish before an operation could start.
    pub fn before(&self, op: OpId) -> Done {
        let untimed = self.followed_untimed.get(&op).copied();
        Done::new(self.trace, [self.followed[op], untimed])
    }

    pub fn followed(&self, op: OpId) -> Option<OpId> {
        self.followed[op]
    }

    /// The edges into `node`, each with when its source finished. One from another stream that the
    /// operation plainly did not wait for is left out: an import may not know the kinds of its
    /// streams. Within a stream, a programmatic launch overlaps what it follows.
    pub fn arrivals(&self, node: Node) -> impl Iterator<Item = (Edge, Done)> {
        let ops = &self.trace.ops;
        let op = self.graph.step(node).op().map(|op| &ops[op]);
        let op = op.filter(|op| op.timing != Timing::Untimed);
        let all = self
            .graph
            .edges(node)
            .map(|edge| (edge, self.at(edge.from)));
        all.filter(move |(_, done)| {
            op.is_none_or(|op| {
                done.end_ns <= op.start_ns + SLACK_NS
                    || done.op.is_some_and(|last| ops[last].stream == op.stream)
            })
        })
    }

    /// The edge that arrived last. Of equals it is the first, which is the stream's own.
    pub fn last_arrival(&self, node: Node) -> Option<Edge> {
        let later = |a: (Edge, Done), b: (Edge, Done)| if b.1.end_ns > a.1.end_ns { b } else { a };
        self.arrivals(node).reduce(later).map(|(edge, _)| edge)
    }
}

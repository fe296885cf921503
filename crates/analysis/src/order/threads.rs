//! What each thread knows by its own calls and by hand-offs, without the help of the clock.

use super::clock::{Clock, Stamp};
use super::graph::{Edge, EdgeKind, Graph, Lane, Node, Step};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use streamscope_trace::{
    EventId, HostEventKind, HostId, OpId, Primitive, Table, ThreadId, Trace, WorkKind,
};

/// How many records of an event are remembered, and how many late ones for a thread.
const RECENT: usize = 4;

/// What a release or an acquisition went through.
pub fn primitive_of(trace: &Trace, event: usize) -> Option<Primitive> {
    match trace.host_events[event].kind {
        HostEventKind::Release { by, .. } | HostEventKind::Acquire { by, .. } => Some(by),
        _ => None,
    }
}

/// A record of an event, and what it follows.
#[derive(Clone)]
struct Recorded {
    op: OpId,
    /// The call that made it, in the lane of its thread.
    call: Stamp,
    past: Clock,
}

/// A record that a thread's wait found in place only because it came late enough.
#[derive(Debug, Clone, Copy)]
pub struct LateRecord {
    pub record: OpId,
    pub call: Stamp,
    pub wait: Node,
}

#[derive(Clone)]
struct Thread {
    known: Clock,
    /// What it knew at its latest signal of the kind that another may take unseen.
    signalled: Clock,
    /// What any thread knew when this one last polled memory.
    polled: Clock,
    late: SmallVec<[(LateRecord, Clock); 1]>,
}

#[derive(Default)]
struct History {
    /// Earliest first.
    records: SmallVec<[Recorded; 1]>,
    has_more: bool,
}

/// Each thread has a lane after those of the graph, which counts its calls.
pub struct Threads<'g> {
    trace: &'g Trace,
    graph: &'g Graph,
    threads: Table<ThreadId, Thread>,
    everyone: Table<HostId, Clock>,
    events: FxHashMap<EventId, History>,
    /// That of the current node.
    thread: Option<ThreadId>,
}

impl<'g> Threads<'g> {
    pub(super) fn lanes(trace: &Trace, graph: &Graph) -> Lane {
        graph.lanes() + trace.threads.len() as Lane
    }

    pub(super) fn new(trace: &'g Trace, graph: &'g Graph, nothing: &Clock) -> Self {
        let thread = Thread {
            known: nothing.clone(),
            signalled: nothing.clone(),
            polled: nothing.clone(),
            late: SmallVec::new(),
        };
        Self {
            trace,
            graph,
            threads: vec![thread; trace.threads.len()].into(),
            everyone: graph.by_host(nothing.clone()),
            events: FxHashMap::default(),
            thread: None,
        }
    }

    pub(super) fn arrive(&mut self, node: Node) {
        self.thread = self.graph.thread_of(self.trace, node);
    }

    fn recorded_event(&self, node: Node) -> Option<EventId> {
        match self.trace.work(self.graph.step(node).op()?).kind {
            WorkKind::RecordEvent(event) => Some(self.graph.shared().event(event)),
            _ => None,
        }
    }

    /// A wait is sure only of a record whose call its thread follows (E2). If the edge is from
    /// another, this adds to `past` the latest that it is sure of, and returns false.
    pub(super) fn is_sure_of(&mut self, node: Node, edge: Edge, past: &mut Clock) -> bool {
        let event = (edge.kind == EdgeKind::Event).then(|| self.recorded_event(edge.from));
        let history = event.flatten().and_then(|event| self.events.get(&event));
        let (Some(history), Some(thread)) = (history, self.thread) else {
            return true;
        };
        let (thread, records) = (&mut self.threads[thread], &history.records);
        let Some(bound) = records.iter().rposition(|it| it.call.node == edge.from) else {
            return true;
        };
        match records[..=bound]
            .iter()
            .rposition(|it| thread.known.knows(it.call))
        {
            Some(sure) if sure == bound => return true,
            Some(sure) => _ = past.join(&records[sure].past),
            None if history.has_more => return true,
            None => {}
        }
        let Recorded { op, call, past } = records[bound].clone();
        if thread.late.len() == RECENT {
            thread.late.remove(0);
        }
        let late = LateRecord {
            record: op,
            call,
            wait: node,
        };
        thread.late.push((late, past));
        false
    }

    /// `past` is what the node follows by its edges, and gains what its thread knows.
    pub(super) fn visit(&mut self, node: Node, host: HostId, past: &mut Clock) {
        let Some(id) = self.thread else {
            return;
        };
        let call = Stamp {
            node,
            lane: self.graph.lanes() + id.index() as Lane,
        };
        let by = |event: u32| primitive_of(self.trace, event as usize);
        let (thread, everyone) = (&mut self.threads[id], &mut self.everyone[host]);
        match self.graph.step(node) {
            Step::Op { op, .. } => {
                thread.known.advance(call);
                everyone.advance(call);
                past.join(&thread.known);
                if let Some(event) = self.recorded_event(node) {
                    let history = self.events.entry(event).or_default();
                    if history.records.len() == RECENT {
                        history.records.remove(0);
                        history.has_more = true;
                    }
                    let past = past.clone();
                    history.records.push(Recorded { op, call, past });
                }
            }
            Step::Take { event, .. } if by(event) == Some(Primitive::Polling) => {
                thread.polled = past.clone();
            }
            Step::Learn { .. } | Step::Take { .. } => {
                thread.known.join(past);
                everyone.join(past);
            }
            Step::Pass { event, .. } => match by(event) {
                Some(Primitive::Assumed | Primitive::Polling) => _ = past.join(everyone),
                by => {
                    past.join(&thread.known);
                    if by == Some(Primitive::Futex) {
                        thread.signalled = thread.known.clone();
                    }
                }
            },
            _ => {}
        }
    }

    /// Whether the thread of the current node knows it.
    pub(super) fn knows(&self, stamp: Stamp) -> bool {
        self.thread.is_some_and(|own| self.is_known_to(own, stamp))
    }

    pub fn is_known_to(&self, thread: ThreadId, stamp: Stamp) -> bool {
        self.threads[thread].known.knows(stamp)
    }

    /// Whether word of it may have gone from one thread to the other unseen: the first has since
    /// given a signal whose taking need not show, or the second has polled memory.
    pub fn may_have_told(&self, [from, to]: [ThreadId; 2], stamp: Stamp) -> bool {
        self.threads[from].signalled.knows(stamp) || self.threads[to].polled.knows(stamp)
    }

    /// The record that would have told the current node's thread of the operation.
    pub fn late_record(&self, stamp: Stamp) -> Option<LateRecord> {
        let late = &self.threads[self.thread?].late;
        Some(late.iter().rfind(|(_, past)| past.knows(stamp))?.0)
    }
}

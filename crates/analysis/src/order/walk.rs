//! A pass over a graph that knows, at each node, what has finished by then.

use super::clock::Clock;
pub use super::clock::Stamp;
use super::graph::{Basis, Graph, Node, Role, Step};
use super::threads::Threads;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use streamscope_trace::{HostId, ProcessId, Table, ThreadId, Trace};

/// What precedes a node through stored edges. What the host knows is kept apart, once.
#[derive(Clone)]
struct Past {
    clock: Clock,
    /// The latest blind operation in it.
    blind: Option<Stamp>,
}

/// What the threads of one host have learnt.
#[derive(Clone)]
struct Host {
    known: Clock,
    /// What they have waited for only because drivers happen to block.
    in_practice: Clock,
}

/// A pass over the nodes in their order, with the clocks that later ones still need.
pub struct Walk<'g> {
    pub graph: &'g Graph,
    next: Node,
    /// Successors not yet visited. A node's past is dropped with the last.
    successors: Vec<u32>,
    pasts: FxHashMap<Node, Past>,
    nothing: Past,
    current: Past,
    last_edge_was_news: bool,
    /// The current node's process, and its host.
    process: ProcessId,
    host: HostId,
    hosts: Table<HostId, Host>,
    /// The node at which a process last learnt of a blind step, and that step.
    process_blind: Table<ProcessId, Option<[Node; 2]>>,
    lane_blind: Vec<Option<Stamp>>,
    awaited_by: FxHashMap<ThreadId, Clock>,
    /// In a walk by hand-offs: an ordinary walk that keeps pace, and what stands in for `hosts`.
    strict: Option<Box<(Walk<'g>, Threads<'g>)>>,
}

impl<'g> Walk<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self::with(graph, Clock::new(graph.lanes()))
    }

    /// A walk in which a thread knows only what it has waited for, or has been handed.
    pub fn by_hand_offs(trace: &'g Trace, graph: &'g Graph) -> Self {
        let clock = Clock::new(Threads::lanes(trace, graph));
        let strict = (Self::new(graph), Threads::new(trace, graph, &clock));
        Self {
            strict: Some(Box::new(strict)),
            ..Self::with(graph, clock)
        }
    }

    fn with(graph: &'g Graph, clock: Clock) -> Self {
        let nothing = Past {
            clock: clock.clone(),
            blind: None,
        };
        let host = Host {
            known: clock.clone(),
            in_practice: clock,
        };
        Self {
            graph,
            next: 0,
            successors: graph.successor_counts(),
            pasts: FxHashMap::default(),
            current: nothing.clone(),
            nothing,
            last_edge_was_news: false,
            process: 0.into(),
            host: 0.into(),
            hosts: graph.by_host(host),
            process_blind: vec![None; graph.processes()].into(),
            lane_blind: vec![None; graph.lanes() as usize],
            awaited_by: FxHashMap::default(),
            strict: None,
        }
    }

    /// Moves to the next node, about which the other methods then answer.
    pub fn advance(&mut self) -> Option<(Node, Step)> {
        let node = self.next;
        let step = (node < self.graph.end()).then(|| self.graph.step(node))?;
        self.process = self.graph.process_of(node);
        self.host = self.graph.host_of(self.process);
        self.next += 1;
        let left = std::mem::replace(&mut self.current, self.nothing.clone());
        if node > 0 && self.successors[node as usize - 1] > 0 {
            self.pasts.insert(node - 1, left);
        }
        match self.strict.take() {
            None => (self.graph.predecessors(node).iter()).for_each(|&it| self.absorb(it, true)),
            Some(mut strict) => {
                self.absorb_strictly(&mut strict, node);
                self.strict = Some(strict);
            }
        }
        match step {
            Step::Op { lane, role, .. } => {
                let stamp = Stamp { node, lane };
                self.current.clock.advance(stamp);
                if role == Role::Blind {
                    self.current.blind = Some(stamp);
                }
                self.lane_blind[lane as usize] = self.current.blind;
            }
            Step::Learn { basis, .. } => {
                if let Some(blind) = self.current.blind.filter(|&blind| !self.host_knows(blind)) {
                    self.process_blind[self.process] = Some([node, blind.node]);
                }
                let host = &mut self.hosts[self.host];
                match basis {
                    Basis::Driver => host.in_practice.join(&self.current.clock),
                    _ => host.known.join(&self.current.clock),
                };
            }
            Step::Blind { .. } => self.process_blind[self.process] = Some([node, node]),
            Step::Join { .. } | Step::Stuck { .. } | Step::Memory { .. } => {}
            Step::Pass { .. } | Step::Take { .. } => {}
        }
        if let Some((_, threads)) = self.strict.as_deref_mut() {
            threads.visit(node, self.host, &mut self.current.clock);
        }
        Some((node, step))
    }

    pub fn process(&self) -> ProcessId {
        self.process
    }

    fn absorb_strictly(&mut self, (by_clock, threads): &mut (Self, Threads), node: Node) {
        by_clock.advance();
        threads.arrive(node);
        for edge in self.graph.edges(node) {
            let counts = threads.is_sure_of(node, edge, &mut self.current.clock);
            self.absorb(edge.from, counts);
        }
    }

    /// For a walk by hand-offs: what the clock adds, and what each thread knows.
    pub fn by_clock(&self) -> Option<(&Self, &Threads<'g>)> {
        (self.strict.as_deref()).map(|(by_clock, threads)| (by_clock, threads))
    }

    #[inline]
    fn absorb(&mut self, earlier: Node, counts: bool) {
        let Entry::Occupied(past) = self.pasts.entry(earlier) else {
            unreachable!("a past is kept until its last successor");
        };
        self.last_edge_was_news = counts && self.current.clock.join(&past.get().clock);
        self.current.blind = self.current.blind.max(past.get().blind);
        self.successors[earlier as usize] -= 1;
        if self.successors[earlier as usize] == 0 {
            past.remove();
        }
    }

    /// The operation is this node, or guaranteed to precede it.
    #[inline]
    pub fn knows(&self, stamp: Stamp) -> bool {
        self.current.clock.knows(stamp) || self.host_knows(stamp)
    }

    /// The thread of this node knows that the operation has finished.
    #[inline]
    pub fn host_knows(&self, stamp: Stamp) -> bool {
        match self.strict.as_deref() {
            None => self.hosts[self.host].known.knows(stamp),
            Some((_, threads)) => threads.knows(stamp),
        }
    }

    /// What this node's thread knows, every later node of the host may rely on.
    #[inline]
    pub fn is_knowledge_common(&self) -> bool {
        self.strict.is_none()
    }

    pub fn host_knows_in_practice(&self, stamp: Stamp) -> bool {
        self.is_knowledge_common() && self.hosts[self.host].in_practice.knows(stamp)
    }

    pub fn follows_nothing(&self) -> bool {
        self.graph.predecessors(self.next - 1).is_empty()
    }

    /// The last predecessor brought something that the others had not.
    pub fn last_edge_was_news(&self) -> bool {
        self.last_edge_was_news
    }

    /// Notes that `thread` waited for this node, and returns whether that was new to it. What
    /// other threads or polls had found out is left aside: that is a matter of luck.
    pub fn await_on(&mut self, thread: ThreadId) -> bool {
        let awaited = self.awaited_by.entry(thread);
        let awaited = awaited.or_insert_with(|| self.nothing.clock.clone());
        awaited.join(&self.current.clock)
    }

    /// A blind step that might order this node and an earlier operation, in either direction.
    pub fn blind_step_since(&self, earlier: Stamp) -> Option<Node> {
        let theirs = self.lane_blind[earlier.lane as usize];
        let on_host = self.process_blind[self.process].filter(|[at, _]| *at > earlier.node);
        let holds_us = self.current.blind.filter(|&blind| {
            !self.host_knows(blind) && (blind.node > earlier.node || theirs != Some(blind))
        });
        let holds_them = theirs.filter(|&blind| blind.node < earlier.node && !self.knows(blind));
        let on_device = holds_us.or(holds_them).map(|blind| blind.node);
        on_host.map(|[_, step]| step).or(on_device)
    }
}

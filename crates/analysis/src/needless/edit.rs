//! The trace that the program would have left with some syncs gone or replaced.

use super::sites::{SyncSite, Use};
use super::{Need, Suggestion, SyncKind, Waiter};
use crate::Subject;
use crate::order::submitted_before;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use streamscope_trace::{
    Access, AccessesId, Event, EventId, GraphLaunch, HostEvent, HostEventKind, Mode, Op, OpId,
    ProcessId, StackId, StreamId, Timing, Trace, Work, WorkKind,
};

/// All the calls of one line give way to `needs`.
pub struct Edit<'t> {
    pub site: &'t SyncSite,
    pub needs: Vec<Need>,
}

impl<'t> Edit<'t> {
    pub fn removing(site: &'t SyncSite) -> Self {
        let needs = Vec::new();
        Self { site, needs }
    }
}

/// An edited trace, and for each of its operations the recorded one, unless it is new.
#[derive(Clone, Copy)]
pub struct Edited<'a> {
    pub trace: &'a Trace,
    pub origins: &'a [Option<OpId>],
}

/// The user's line that submitted an operation, with the way that led there.
type Line = (ProcessId, Option<StackId>);

/// Makes edited traces, one at a time.
pub struct Editor<'t> {
    trace: &'t Trace,
    edited: Trace,
    origins: Vec<Option<OpId>>,
    /// Each list of accesses with its atomics as writes: their order can matter too.
    strict: Vec<Option<AccessesId>>,
    /// The operations that are no records or waits.
    by_line: FxHashMap<Line, Vec<OpId>>,
    by_stream: FxHashMap<StreamId, Vec<OpId>>,
    /// The record that each wait, sync or poll of an event binds to.
    records: FxHashMap<Subject, OpId>,
    /// The new event that is recorded after an operation.
    events: FxHashMap<OpId, EventId>,
}

fn line_of(trace: &Trace, op: OpId) -> Line {
    let op = &trace.ops[op];
    let stack = op.call.map_or(op.stack, |call| trace.calls[call].stack);
    let site = trace.stacks.callers(stack).find(|(_, frame)| frame.is_user);
    (
        trace.process_of(op.stream),
        site.map(|(site, _)| site).or(stack),
    )
}

fn bound_records(trace: &Trace) -> FxHashMap<Subject, OpId> {
    let (mut records, mut users) = (FxHashMap::<_, Vec<OpId>>::default(), Vec::new());
    for op in trace.ops.keys() {
        match trace.work(op).kind {
            WorkKind::RecordEvent(event) => records.entry(event).or_default().push(op),
            WorkKind::WaitEvent(event) => users.push((Subject::Op(op), event, op.index())),
            _ => {}
        }
    }
    for (index, user) in trace.host_events.iter().enumerate() {
        if let HostEventKind::SyncEvent { event, .. }
        | HostEventKind::ContextWaitEvent { event, .. } = user.kind
        {
            users.push((
                Subject::HostEvent(index),
                event,
                submitted_before(trace, user.time_ns),
            ));
        }
    }
    let bound =
        |(user, event, position)| Some((user, last_before(records.get(&event)?, position)?));
    users.into_iter().filter_map(bound).collect()
}

fn last_before(ops: &[OpId], position: usize) -> Option<OpId> {
    ops[..ops.partition_point(|op| op.index() < position)]
        .last()
        .copied()
}

impl<'t> Editor<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut edited = trace.clone();
        let strict = trace.accesses.iter().map(|(_, accesses)| {
            let strict = accesses.iter().map(|&access| match access.mode {
                Mode::Atomic => Access {
                    mode: Mode::Write,
                    ..access
                },
                _ => access,
            });
            Some(edited.accesses.intern(strict.collect()))
        });
        let mut editor = Self {
            trace,
            strict: strict.collect(),
            edited,
            origins: Vec::new(),
            by_line: FxHashMap::default(),
            by_stream: FxHashMap::default(),
            records: bound_records(trace),
            events: FxHashMap::default(),
        };
        for (id, op) in trace.ops.iter_enumerated() {
            let is_node = trace.graph_launch_of(id).is_some();
            if is_node
                || !matches!(
                    trace.work(id).kind,
                    WorkKind::RecordEvent(_) | WorkKind::WaitEvent(_)
                )
            {
                editor
                    .by_line
                    .entry(line_of(trace, id))
                    .or_default()
                    .push(id);
                editor.by_stream.entry(op.stream).or_default().push(id);
            }
        }
        editor
    }

    /// What `process` submitted from the line of `example`.
    fn like(&self, example: OpId, process: ProcessId) -> &[OpId] {
        let ops = self.by_line.get(&(process, line_of(self.trace, example).1));
        ops.map_or(&[], Vec::as_slice)
    }

    fn producer_for(&self, need: Need, sync: &Use) -> Option<OpId> {
        last_before(self.like(need.producer, sync.process), sync.position)
    }

    fn is_last_before(&self, op: OpId, position: usize) -> bool {
        last_before(&self.by_stream[&self.trace.ops[op].stream], position) == Some(op)
    }

    pub fn is_same(&self, first: Need, second: Need) -> bool {
        let lines = |need: Need| match need.waiter {
            Waiter::Host { .. } => (line_of(self.trace, need.producer).1, None),
            Waiter::Stream(consumer) => (
                line_of(self.trace, need.producer).1,
                Some(line_of(self.trace, consumer).1),
            ),
        };
        lines(first) == lines(second)
    }

    /// Whether the edit of a stream wait is to record its event sooner, ahead of some work.
    pub fn waits_for_less(&self, edit: &Edit) -> bool {
        let [need] = edit.needs[..] else {
            return edit.needs.is_empty();
        };
        let (ops, uses) = (&self.trace.ops, edit.site.uses.iter());
        let mut pairs = uses.filter_map(|one| {
            self.producer_for(need, one)
                .zip(self.records.get(&one.subject).copied())
        });
        pairs.clone().all(|(producer, record)| {
            ops[producer].stream == ops[record].stream && producer < record
        }) && pairs.any(|(producer, record)| !self.is_last_before(producer, record.index()))
    }

    pub fn suggestion(&self, &Edit { site, ref needs }: &Edit) -> Suggestion {
        let first = site.uses[0];
        let settled = |&need: &Need| {
            let is_last = |one| {
                (self.producer_for(need, one))
                    .is_none_or(|op| self.is_last_before(op, one.position))
            };
            let waiter = match (first.subject, need.waiter) {
                (Subject::Op(wait), _) => Waiter::Stream(wait),
                (_, Waiter::Host { .. }) => Waiter::Host {
                    for_stream: site.uses.iter().all(is_last),
                },
                (_, waiter) => waiter,
            };
            Need { waiter, ..need }
        };
        Suggestion {
            sync: match site.kind {
                SyncKind::StreamWait => first.subject,
                _ => Subject::Call(self.trace.outermost(first.call)),
            },
            kind: site.kind,
            count: site.uses.len() as u64,
            needs: needs.iter().map(settled).collect(),
        }
    }

    pub fn apply(&mut self, edits: &[&Edit]) -> Edited<'_> {
        let trace = self.trace;
        let mut gone: FxHashSet<Subject> = (edits.iter().flat_map(|edit| &edit.site.uses))
            .map(|one| one.subject)
            .collect();
        // A record goes with its last user. On a blocking stream it gave order of its own.
        let (unused, used): (Vec<_>, Vec<_>) = self
            .records
            .iter()
            .partition(|(user, _)| gone.contains(user));
        let used: FxHashSet<OpId> = used.into_iter().map(|(_, &record)| record).collect();
        let unused = unused.into_iter().map(|(_, &record)| record);
        gone.extend(
            unused
                .filter(|&op| !used.contains(&op) && trace.graph_launch_of(op).is_none())
                .map(Subject::Op),
        );

        let mut new = Additions::default();
        for edit in edits {
            for (&need, sync) in edit
                .needs
                .iter()
                .flat_map(|need| edit.site.uses.iter().map(move |one| (need, one)))
            {
                self.add(need, sync, &mut new);
            }
        }
        self.lay_out_ops(&gone, new.ops);
        let events = trace
            .host_events
            .iter()
            .enumerate()
            .flat_map(|(index, &event)| {
                // What the CPU was seen to do, and when host functions ran, came of the syncs as they were.
                let is_kept = !gone.contains(&Subject::HostEvent(index))
                    && !matches!(
                        event.kind,
                        HostEventKind::CpuAccess { .. }
                            | HostEventKind::HostFunctionBegin(_)
                            | HostEventKind::HostFunctionEnd(_)
                    );
                let syncs = new.syncs.get(&index).into_iter().flatten();
                is_kept
                    .then_some(event)
                    .into_iter()
                    .chain(syncs.map(move |&kind| HostEvent { kind, ..event }))
            });
        self.edited.host_events = events.collect();
        Edited {
            trace: &self.edited,
            origins: &self.origins,
        }
    }

    fn add(&mut self, need: Need, sync: &Use, new: &mut Additions) -> Option<()> {
        let (trace, producer) = (self.trace, self.producer_for(need, sync)?);
        let event = *self.events.entry(producer).or_insert_with(|| {
            let event = Event {
                process: sync.process,
                shared: false,
                created_by: None,
            };
            self.edited.events.push_and_get_key(event)
        });
        if new.recorded.insert(producer) {
            let record = self.new_op(trace.ops[producer], WorkKind::RecordEvent(event));
            new.ops
                .entry(producer.index() + 1)
                .or_default()
                .insert(0, record);
        }
        let waiter = match (sync.subject, need.waiter) {
            (Subject::Op(wait), _) => wait,
            (Subject::HostEvent(index), Waiter::Host { .. }) => {
                new.syncs
                    .entry(index)
                    .or_default()
                    .push(HostEventKind::SyncEvent {
                        event,
                        polled: false,
                    });
                return Some(());
            }
            (_, Waiter::Stream(consumer)) => {
                let like = self.like(consumer, sync.process);
                let next = like.get(like.partition_point(|op| op.index() < sync.position));
                let exists =
                    |op: &OpId| trace.streams[trace.ops[*op].stream].created_by < Some(sync.call);
                next.copied().filter(exists)?
            }
            (Subject::Call(_), _) => return None,
        };
        let place = Op {
            call: Some(sync.call),
            stack: trace.calls[sync.call].stack,
            ..trace.ops[waiter]
        };
        let wait = self.new_op(place, WorkKind::WaitEvent(event));
        new.ops.entry(sync.position).or_default().push(wait);
        Some(())
    }

    /// It has the call and the stream of `place`.
    fn new_op(&mut self, place: Op, kind: WorkKind) -> Op {
        let name = self.edited.names.intern_ref(kind.label());
        let mut op = place;
        op.work = self.edited.works.intern(Work { name, kind });
        (op.accesses, op.timing, op.measured, op.joins_batch) =
            (None, Timing::Untimed, false, false);
        op
    }

    fn lay_out_ops(&mut self, gone: &FxHashSet<Subject>, new: BTreeMap<usize, Vec<Op>>) {
        let (trace, edited) = (self.trace, &mut self.edited);
        let (mut new, mut launches) = (
            new.into_iter().peekable(),
            trace.graph_launches.iter().peekable(),
        );
        self.origins.clear();
        edited.ops.clear();
        edited.graph_launches.clear();
        for position in 0..=trace.ops.len() {
            edited.ops.extend(
                new.next_if(|(before, _)| *before == position)
                    .into_iter()
                    .flat_map(|(_, ops)| ops),
            );
            self.origins.resize(edited.ops.len(), None);
            let id = OpId::from(position);
            if let Some(launch) = launches.next_if(|launch| launch.first_op == id) {
                edited.graph_launches.push(GraphLaunch {
                    first_op: edited.ops.next_key(),
                    ..launch.clone()
                });
            }
            if let Some(&op) = trace
                .ops
                .get(id)
                .filter(|_| !gone.contains(&Subject::Op(id)))
            {
                let accesses = op.accesses.and_then(|list| self.strict[list.index()]);
                edited.ops.push(Op { accesses, ..op });
                self.origins.push(Some(id));
            }
        }
    }
}

#[derive(Default)]
struct Additions {
    /// By the position of the recorded operation that they come before.
    ops: BTreeMap<usize, Vec<Op>>,
    recorded: FxHashSet<OpId>,
    /// By the index of the host event that they replace.
    syncs: FxHashMap<usize, Vec<HostEventKind>>,
}

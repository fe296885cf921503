//! The memory and events that processes share (X1, X3).

use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use streamscope_trace::{
    Access, AllocationId, Allocator, EventId, Evidence, HostEventKind, HostId, ProcessId, Region,
    Sharing, Trace,
};

/// Bytes that several allocations stand for.
#[derive(Debug)]
pub struct Buffer {
    /// The exporter's, if that was recorded, comes first.
    pub views: Vec<AllocationId>,
    pub has_exporter: bool,
    /// Its place in an address space that holds all shared buffers.
    pub whole: Region,
}

/// One of a buffer's allocations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct View {
    pub allocation: AllocationId,
    pub buffer: usize,
}

/// What the exports and imports of a run come to.
#[derive(Debug, Default)]
pub struct Shared {
    /// Those with more than one view.
    pub buffers: Vec<Buffer>,
    /// The exporter's event for each that has both its sides in the trace.
    events: FxHashMap<EventId, EventId>,
    /// The least process of those that share something, directly or not.
    circles: FxHashMap<ProcessId, ProcessId>,
    /// Buffers of which no importer is in the trace, and those of which the exporter is not.
    pub unimported: u64,
    pub unexported: u64,
}

/// Sets of allocations, each known by its first.
#[derive(Default)]
struct Sets {
    leaders: FxHashMap<AllocationId, AllocationId>,
    roles: Vec<(AllocationId, Sharing)>,
}

fn leader<Id: Copy + Eq + std::hash::Hash>(leaders: &FxHashMap<Id, Id>, id: Id) -> Id {
    let chain = std::iter::successors(Some(id), |id| leaders.get(id).copied());
    chain.last().unwrap_or(id)
}

fn unite<Id: Copy + Ord + std::hash::Hash>(leaders: &mut FxHashMap<Id, Id>, pair: [Id; 2]) {
    let [a, b] = pair.map(|id| leader(leaders, id));
    if a != b {
        leaders.insert(a.max(b), a.min(b));
    }
}

impl Shared {
    pub(super) fn of(trace: &Trace) -> Self {
        let (mut shared, mut sets) = (Self::default(), Sets::default());
        let mut allocations = FxHashMap::<(HostId, u64), AllocationId>::default();
        let mut events = FxHashMap::<(HostId, u64), EventId>::default();
        for at in &trace.host_events {
            let host = || trace.processes[trace.threads[at.thread].process].host;
            match at.kind {
                HostEventKind::ShareMemory {
                    allocation,
                    key,
                    role,
                } => {
                    let known = allocations.entry((host(), key)).or_insert(allocation);
                    // A handle may come again for new memory. Pages are mapped in any order.
                    let is_mapping = trace.allocations[allocation].allocator == Allocator::Mapping;
                    if role == Sharing::Export && !is_mapping {
                        *known = allocation;
                    }
                    unite(&mut sets.leaders, [*known, allocation]);
                    sets.roles.push((allocation, role));
                }
                HostEventKind::ShareEvent {
                    event,
                    key,
                    role: Sharing::Export,
                } => _ = events.insert((host(), key), event),
                HostEventKind::ShareEvent { event, key, .. } => {
                    if let Some(&exported) = events.get(&(host(), key)) {
                        (shared.events).extend([(exported, exported), (event, exported)]);
                        let pair = [exported, event].map(|id| trace.events[id].process);
                        unite(&mut shared.circles, pair);
                    }
                }
                _ => {}
            }
        }
        shared.add_buffers(trace, sets);
        shared
    }

    fn add_buffers(&mut self, trace: &Trace, Sets { leaders, mut roles }: Sets) {
        roles.sort_by_cached_key(|&(id, role)| (leader(&leaders, id), role != Sharing::Export, id));
        let mut next_address = 0u64;
        for set in roles.chunk_by(|a, b| leader(&leaders, a.0) == leader(&leaders, b.0)) {
            let has = |role| set.iter().any(|member| member.1 == role);
            self.unimported += u64::from(has(Sharing::Export) && !has(Sharing::Import));
            self.unexported += u64::from(has(Sharing::Import) && !has(Sharing::Export));
            let first = set[0].0;
            let mut views = Vec::from_iter(set.iter().map(|member| member.0));
            views.sort_unstable_by_key(|&view| (view != first, view));
            views.dedup();
            if views.len() < 2 {
                continue;
            }
            for &view in &views {
                let pair = [first, view].map(|id| trace.allocations[id].process);
                unite(&mut self.circles, pair);
            }
            let bytes = trace.allocations[first].bytes;
            let Some(end) = next_address.checked_add(bytes) else {
                break;
            };
            self.buffers.push(Buffer {
                views,
                has_exporter: has(Sharing::Export),
                whole: Region::contiguous(next_address, bytes),
            });
            next_address = end;
        }
    }

    /// The one id of an event in all processes.
    #[inline]
    pub fn event(&self, event: EventId) -> EventId {
        self.events.get(&event).copied().unwrap_or(event)
    }

    /// A process that is not in the trace may record it.
    pub fn is_recorded_unseen(&self, trace: &Trace, event: EventId) -> bool {
        trace.events[event].shared && !self.events.contains_key(&event)
    }

    /// The same for all processes that share something with each other.
    pub fn circle(&self, process: ProcessId) -> ProcessId {
        leader(&self.circles, process)
    }

    pub fn views(&self, trace: &Trace) -> Views {
        let mut changes = Vec::new();
        for (buffer, Buffer { views, whole, .. }) in self.buffers.iter().enumerate() {
            for &allocation in views {
                let life = &trace.allocations[allocation];
                let end = life.end().min(life.address.saturating_add(whole.bytes()));
                let change = |time_ns, begins| Change {
                    time_ns,
                    begins,
                    process: life.process,
                    range: life.address..end,
                    seat: Seat {
                        view: View { allocation, buffer },
                        shift: whole.address.wrapping_sub(life.address),
                    },
                };
                if life.address < end {
                    changes.push(change(life.allocated.time_ns, true));
                    changes.extend(
                        life.freed
                            .map(|at| change(at.time_ns.saturating_add(1), false)),
                    );
                }
            }
        }
        changes.sort_by_key(|change| std::cmp::Reverse((change.time_ns, change.begins)));
        Views {
            changes,
            live: FxHashMap::default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Seat {
    view: View,
    /// What to add to an address of the view to get the buffer's.
    shift: u64,
}

struct Change {
    time_ns: i64,
    begins: bool,
    process: ProcessId,
    range: std::ops::Range<u64>,
    seat: Seat,
}

/// The views that each process has, as time goes on.
pub struct Views {
    /// Those still to come, the next last.
    changes: Vec<Change>,
    live: FxHashMap<ProcessId, RangeMap<u64, Seat>>,
}

impl Views {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.live.is_empty()
    }

    pub fn advance_to(&mut self, time_ns: i64) {
        while let Some(change) = self.changes.pop_if(|next| next.time_ns <= time_ns) {
            let live = self.live.entry(change.process).or_default();
            if change.begins {
                live.insert(change.range, change.seat);
            } else if live.get(&change.range.start) == Some(&change.seat) {
                live.remove(change.range);
            }
        }
    }

    /// The address in the buffers' space.
    pub fn address(&self, process: ProcessId, address: u64) -> Option<u64> {
        Some(address.wrapping_add(self.live.get(&process)?.get(&address)?.shift))
    }

    /// The parts of an access that lie in views, in the buffers' space.
    pub fn parts(
        &self,
        process: ProcessId,
        access: Access,
    ) -> impl Iterator<Item = (View, Access)> {
        let (region, live) = (access.region, self.live.get(&process));
        let live = live.filter(|_| region.address < region.end()).into_iter();
        let met = live.flat_map(move |live| live.overlapping(region.address..region.end()));
        met.map(move |(range, seat)| {
            let (start, end) = (range.start.max(region.address), range.end.min(region.end()));
            let mut part = access;
            if (start, end) != (region.address, region.end()) {
                part.region = Region::contiguous(start, end - start);
                if region.rows > 1 {
                    part.evidence = Evidence::Bound;
                }
            }
            part.region.address = start.wrapping_add(seat.shift);
            (seat.view, part)
        })
    }
}

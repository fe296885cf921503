//! The records of what has begun and not ended: allocations, events, streams, graphs and ranges.

use std::collections::BTreeMap;
use streamscope_format::{Action, Call, NodeUpdate, Record, ThreadState, Work};

/// What a record is the beginning of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Stream(u32),
    StreamName(u32),
    Event { handle: u64, is_shared: bool },
    Memory(u64),
    Variable(u64),
    Block(u64),
    Graph(u32),
    Range(u64),
    Counter(u32),
    Sample(u32),
}

#[derive(Clone)]
enum Change {
    Begin(Key, Record),
    /// Of all from the first key to the last.
    End(Key, Key),
    EndContext(u32),
    UpdateGraph(u32, Vec<NodeUpdate>),
}

#[derive(Clone)]
struct Entry<Item> {
    time_ns: i64,
    thread: u32,
    item: Item,
}

/// What is alive in one process.
#[derive(Clone, Default)]
pub struct Alive {
    entries: BTreeMap<Key, Entry<Record>>,
    /// Those of one chunk, which has them thread by thread and not by time.
    changes: Vec<Entry<Change>>,
    /// So many of them are no longer in a call that has yet to return.
    placed: usize,
}

fn end(key: Key) -> Change {
    Change::End(key, key)
}

fn change_by(call: Call) -> Option<Change> {
    let event = |handle, is_shared| Key::Event { handle, is_shared };
    let key = match call.action {
        Action::CreateStream { stream } => Key::Stream(stream),
        Action::CreateEvent {
            event: handle,
            shared,
        } => event(handle, shared),
        Action::InstantiateGraph { executable, .. } => Key::Graph(executable),
        Action::Alloc { address, .. }
        | Action::Map { address, .. }
        | Action::Enqueue {
            work: Work::Alloc { address, .. },
            ..
        } => Key::Memory(address),

        Action::DestroyStream { stream } => return Some(end(Key::Stream(stream))),
        Action::DestroyEvent { event: handle } => {
            return Some(Change::End(event(handle, false), event(handle, true)));
        }
        Action::DestroyGraph { executable } => return Some(end(Key::Graph(executable))),
        Action::Free { address, .. }
        | Action::Enqueue {
            work: Work::Free { address },
            ..
        } => return Some(end(Key::Memory(address))),
        Action::Unmap { address, bytes } => {
            let last = address.saturating_add(bytes.checked_sub(1)?);
            return Some(Change::End(Key::Memory(address), Key::Memory(last)));
        }
        Action::DestroyContext { context } => return Some(Change::EndContext(context)),
        Action::UpdateGraph { executable, nodes } => {
            return Some(Change::UpdateGraph(executable, nodes));
        }
        _ => return None,
    };
    Some(Change::Begin(key, Record::Call(Call { depth: 0, ..call })))
}

impl Alive {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn has_stream(&self, id: u32) -> bool {
        self.entries.contains_key(&Key::Stream(id))
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.entries.values().map(|entry| &entry.item)
    }

    /// A nested call comes first, and takes the name and the site of the outermost when that does.
    pub fn hear_call(&mut self, thread: u32, call: Call) {
        let head = call.with_action(());
        if let Some(item) = change_by(call) {
            // A handle or an address is the new owner's once the call returns.
            let is_beginning = matches!(item, Change::Begin(..));
            self.changes.push(Entry {
                time_ns: if is_beginning {
                    head.end_ns
                } else {
                    head.start_ns
                },
                thread,
                item,
            });
        }
        if head.depth == 0 {
            for change in &mut self.changes[self.placed..] {
                if let Change::Begin(_, Record::Call(inner)) = &mut change.item
                    && change.thread == thread
                {
                    (inner.api, inner.name, inner.stack) = (head.api, head.name, head.stack);
                }
            }
            self.placed = self.changes.len();
        }
    }

    pub fn hear_fact(&mut self, thread: u32, time_ns: i64, record: Record) {
        let item = match record {
            Record::BlockAlloc { address, .. } => Change::Begin(Key::Block(address), record),
            Record::BlockFree { address, .. } => end(Key::Block(address)),
            Record::RangeBegin { key, .. } => Change::Begin(Key::Range(key), record),
            Record::RangeEnd { key, .. } => end(Key::Range(key)),
            Record::Variable { address, .. } => Change::Begin(Key::Variable(address), record),
            Record::StreamName { stream, .. } => Change::Begin(Key::StreamName(stream), record),
            Record::Counter { name, .. } => Change::Begin(Key::Counter(name), record),
            Record::Sample { thread, state, .. } => match state {
                ThreadState::Ended => end(Key::Sample(thread)),
                _ => Change::Begin(Key::Sample(thread), record),
            },
            _ => return,
        };
        self.changes.push(Entry {
            time_ns,
            thread,
            item,
        });
    }

    /// Applies what has been heard of one chunk.
    pub fn settle(&mut self) {
        let mut changes = std::mem::take(&mut self.changes);
        changes.sort_by_key(|change| change.time_ns);
        self.placed = 0;
        for Entry {
            time_ns,
            thread,
            item,
        } in changes
        {
            match item {
                Change::Begin(key, item) => drop(self.entries.insert(key, Entry { time_ns, thread, item })),
                // A free that blocks is written after another thread has been given its address.
                Change::End(first, last) => (self.entries)
                    .extract_if(first..=last, |_, entry| entry.time_ns <= time_ns)
                    .for_each(drop),
                Change::EndContext(ended) => self.entries.retain(|_, entry| {
                    !matches!(entry.item, Record::Call(Call { action: Action::Alloc { context, .. }, .. }) if context == ended)
                }),
                Change::UpdateGraph(executable, updates) => self.update(executable, updates),
            }
        }
    }

    fn update(&mut self, executable: u32, updates: Vec<NodeUpdate>) {
        if let Some(entry) = self.entries.get_mut(&Key::Graph(executable))
            && let Record::Call(call) = &mut entry.item
            && let Action::InstantiateGraph { nodes, .. } = &mut call.action
        {
            for update in updates {
                if let Some(node) = nodes.get_mut(update.position as usize) {
                    node.work = update.work;
                    if update.stack != 0 {
                        node.stack = update.stack;
                    }
                }
            }
        }
    }

    /// Each record and its thread. They are a nanosecond apart from `instant_ns` on, oldest first.
    pub fn as_of(&self, instant_ns: i64) -> impl Iterator<Item = (u32, Record)> {
        let mut entries = Vec::from_iter(self.entries.values());
        entries.sort_by_key(|entry| entry.time_ns);
        entries.into_iter().zip(instant_ns..).map(|(entry, at_ns)| {
            let mut record = entry.item.clone();
            match &mut record {
                Record::Call(call) => (call.start_ns, call.end_ns) = (at_ns, at_ns),
                Record::BlockAlloc { time_ns, .. }
                | Record::RangeBegin { time_ns, .. }
                | Record::Variable { time_ns, .. }
                | Record::Counter { time_ns, .. }
                | Record::Sample { time_ns, .. } => *time_ns = at_ns,
                _ => {}
            }
            (entry.thread, record)
        })
    }
}

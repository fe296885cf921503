//! The records of what has begun and not ended: allocations, events, streams, graphs and ranges.

use std::collections::BTreeMap;
use streamscope_format::{
    Action, Call, Contact, ContactKind, NodeUpdate, Record, ThreadState, Work,
};

const MAX_LASTING: usize = 10_000;

/// What a record is the beginning of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Stream(u32),
    StreamName(u32),
    Event(u64, Aspect),
    Memory(u64, Aspect),
    Variable(u64),
    Block(u64),
    Graph(u32),
    Range(u64),
    Counter(u32),
    Sample(u32),
    /// The beginning or the end of a range that is kept for good.
    Lasting(usize),
}

/// One event or allocation has a record for each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Aspect {
    Made,
    Exported,
    /// The key by which other processes know it.
    Keyed,
}

#[derive(Clone)]
enum Change {
    Begin(Key, Record),
    /// Of all from the first key to the last.
    End(Key, Key),
    EndRange(u64, Record),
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
    lasting: usize,
}

fn end(key: Key) -> Change {
    Change::End(key, key)
}

fn end_memory(first: u64, last: u64) -> Change {
    Change::End(
        Key::Memory(first, Aspect::Made),
        Key::Memory(last, Aspect::Keyed),
    )
}

fn change_by(call: Call) -> Option<Change> {
    let key = match call.action {
        Action::CreateStream { stream } => Key::Stream(stream),
        Action::CreateEvent { event, shared } => Key::Event(
            event,
            if shared {
                Aspect::Exported
            } else {
                Aspect::Made
            },
        ),
        Action::InstantiateGraph { executable, .. } => Key::Graph(executable),
        Action::Alloc { address, .. }
        | Action::Map { address, .. }
        | Action::Enqueue {
            work: Work::Alloc { address, .. },
            ..
        } => Key::Memory(address, Aspect::Made),

        Action::DestroyStream { stream } => return Some(end(Key::Stream(stream))),
        Action::DestroyEvent { event } => {
            return Some(Change::End(
                Key::Event(event, Aspect::Made),
                Key::Event(event, Aspect::Keyed),
            ));
        }
        Action::DestroyGraph { executable } => return Some(end(Key::Graph(executable))),
        Action::Free { address, .. }
        | Action::Enqueue {
            work: Work::Free { address },
            ..
        } => return Some(end_memory(address, address)),
        Action::Unmap { address, bytes } => {
            let last = address.saturating_add(bytes.checked_sub(1)?);
            return Some(end_memory(address, last));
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
            Record::RangeEnd { key, .. } => Change::EndRange(key, record),
            Record::Variable { address, .. } => Change::Begin(Key::Variable(address), record),
            Record::StreamName { stream, .. } => Change::Begin(Key::StreamName(stream), record),
            Record::Counter { name, .. } => Change::Begin(Key::Counter(name), record),
            Record::Sample { thread, state, .. } => match state {
                ThreadState::Ended => end(Key::Sample(thread)),
                _ => Change::Begin(Key::Sample(thread), record),
            },
            Record::Contact(contact) => match contact.kind {
                ContactKind::SharesMemory { address, .. } => {
                    Change::Begin(Key::Memory(address, Aspect::Keyed), record)
                }
                ContactKind::SharesEvent { event, .. } => {
                    Change::Begin(Key::Event(event, Aspect::Keyed), record)
                }
                _ => return,
            },
            _ => return,
        };
        self.changes.push(Entry {
            time_ns,
            thread,
            item,
        });
    }

    /// Applies what has been heard of one chunk. Ranges whose name `is_lasting` outlive their end.
    pub fn settle(&mut self, is_lasting: impl Fn(u32) -> bool) {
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
                Change::EndRange(key, item) => self.end_range(key, Entry { time_ns, thread, item }, &is_lasting),
                Change::EndContext(ended) => self.entries.retain(|_, entry| {
                    !matches!(entry.item, Record::Call(Call { action: Action::Alloc { context, .. }, .. }) if context == ended)
                }),
                Change::UpdateGraph(executable, updates) => self.update(executable, updates),
            }
        }
    }

    fn end_range(&mut self, key: u64, end: Entry<Record>, is_lasting: impl Fn(u32) -> bool) {
        if let Some(begin) = self.entries.remove(&Key::Range(key))
            && matches!(begin.item, Record::RangeBegin { name, .. } if is_lasting(name))
            && self.lasting < MAX_LASTING
        {
            self.entries
                .extend((self.lasting..).map(Key::Lasting).zip([begin, end]));
            self.lasting += 2;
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
                | Record::RangeEnd { time_ns, .. }
                | Record::Contact(Contact { time_ns, .. })
                | Record::Variable { time_ns, .. }
                | Record::Counter { time_ns, .. }
                | Record::Sample { time_ns, .. } => *time_ns = at_ns,
                _ => {}
            }
            (entry.thread, record)
        })
    }
}

#[test]
fn a_key_lasts_as_long_as_its_memory_and_a_chosen_range_for_good() {
    use streamscope_format::{Api, Sharing};
    let (creation, step) = (1, 2);
    let mut alive = Alive::default();
    for (time_ns, name) in [(10, creation), (20, step)] {
        let begin = Record::RangeBegin {
            key: 7,
            name,
            domain: 0,
            time_ns,
            kind: Default::default(),
            arguments: Vec::new(),
            stack: 0,
            sequence: None,
        };
        let kind = ContactKind::SharesMemory {
            address: name.into(),
            key: 5,
            role: Sharing::Alias,
        };
        let share = Record::Contact(Contact {
            time_ns,
            stack: 0,
            kind,
        });
        let end = Record::RangeEnd {
            key: 7,
            time_ns,
            arguments: Vec::new(),
        };
        for record in [begin, end, share] {
            alive.hear_fact(1, time_ns, record);
        }
    }
    let action = Action::Unmap {
        address: step.into(),
        bytes: 1,
    };
    alive.hear_call(
        1,
        Call {
            api: Api::Driver,
            depth: 0,
            name: 0,
            stack: 0,
            result: 0,
            action,
            correlation: 0,
            start_ns: 30,
            end_ns: 30,
        },
    );
    alive.settle(|name| name == creation);
    let left = Vec::from_iter(alive.as_of(0).map(|(_, record)| record));
    assert!(
        matches!(
            left[..],
            [
                Record::Contact(Contact {
                    kind: ContactKind::SharesMemory { address: 1, .. },
                    ..
                }),
                Record::RangeBegin { name: 1, .. },
                Record::RangeEnd { .. }
            ]
        ),
        "{left:?}"
    );
}

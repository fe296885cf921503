//! What is left of some steps once all that begins and ends among them is dropped.
//!
//! Replayed in place of those steps, it leaves the same allocations, events, graphs and open slices.
//! What is left of several such remainders is what is left of all their steps, so they form a tree.

use crate::load::batch::{Step, Steps};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::hash::BuildHasher;
use streamscope_format::{Action, ContactKind, Record, WaitEnd, Work};

/// Something that has a life, by its handle, address or id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Memory(u64),
    Mapping(u64, u64),
    Block(u64),
    Variable(u64),
    Event(u64),
    Stream(u32),
    Context(u32),
    Graph(u32),
    Slice(u64),
    HostFunction(u64),
    Counter(u32),
    Sample(u32),
}

#[derive(Clone, Copy)]
enum Change {
    /// Whatever had the key before has ended unseen.
    Begin,
    /// It replaces the last step that set the same aspect.
    Set(u64),
    End,
    /// Several may be open under one key.
    Open,
    Close,
}

const LAST_RECORD: u64 = 0;
const SHARED: u64 = 1;
const KEYED: u64 = 2;

fn of_action(action: &Action) -> Option<(Key, Change)> {
    Some(match *action {
        Action::Enqueue { ref work, .. } => match *work {
            Work::Alloc { address, .. } => (Key::Memory(address), Change::Begin),
            Work::Free { address } => (Key::Memory(address), Change::End),
            Work::RecordEvent { event } => (Key::Event(event), Change::Set(LAST_RECORD)),
            _ => return None,
        },
        Action::Alloc { address, .. } => (Key::Memory(address), Change::Begin),
        Action::Free { address, .. } => (Key::Memory(address), Change::End),
        Action::Map { address, bytes, .. } => (Key::Mapping(address, bytes), Change::Begin),
        Action::Unmap { address, bytes } => (Key::Mapping(address, bytes), Change::End),
        Action::CreateEvent { event, shared, .. } => match shared {
            true => (Key::Event(event), Change::Set(SHARED)),
            false => (Key::Event(event), Change::Begin),
        },
        Action::ContextRecordEvent { event, .. } => (Key::Event(event), Change::Set(LAST_RECORD)),
        Action::DestroyEvent { event } => (Key::Event(event), Change::End),
        Action::CreateStream { stream } => (Key::Stream(stream), Change::Begin),
        Action::DestroyStream { stream } => (Key::Stream(stream), Change::End),
        Action::DestroyContext { context } => (Key::Context(context), Change::End),
        Action::InstantiateGraph { executable, .. } => (Key::Graph(executable), Change::Begin),
        Action::UpdateGraph {
            executable,
            ref nodes,
        } => {
            let positions = Vec::from_iter(nodes.iter().map(|node| node.position));
            let aspect = FxBuildHasher.hash_one(positions);
            (Key::Graph(executable), Change::Set(aspect))
        }
        Action::DestroyGraph { executable } => (Key::Graph(executable), Change::End),
        _ => return None,
    })
}

fn of_fact(fact: &Record) -> Option<(Key, Change)> {
    Some(match *fact {
        Record::RangeBegin { key, .. } => (Key::Slice(key), Change::Open),
        Record::RangeEnd { key, .. } => (Key::Slice(key), Change::Close),
        Record::HostFunctionBegin { token, .. } => (Key::HostFunction(token), Change::Open),
        Record::HostFunctionEnd { token, .. } => (Key::HostFunction(token), Change::Close),
        Record::BlockAlloc { address, .. } => (Key::Block(address), Change::Begin),
        Record::BlockFree { address, .. } => (Key::Block(address), Change::End),
        Record::Variable { address, .. } => (Key::Variable(address), Change::Set(0)),
        Record::Counter { name, .. } => (Key::Counter(name), Change::Set(0)),
        Record::Sample { thread, .. } => (Key::Sample(thread), Change::Set(0)),
        Record::Contact(ref contact) => match contact.kind {
            ContactKind::SharesMemory { address, .. } => (Key::Memory(address), Change::Set(KEYED)),
            ContactKind::SharesEvent { event, .. } => (Key::Event(event), Change::Set(KEYED)),
            _ => return None,
        },
        _ => return None,
    })
}

/// The earliest time that a record tells of, if that is before its own.
pub fn told_since_ns(fact: &Record) -> Option<i64> {
    let Record::Contact(contact) = fact else {
        return None;
    };
    match contact.kind {
        ContactKind::Follows { acquired_ns, .. } | ContactKind::Receives { acquired_ns, .. } => {
            Some(acquired_ns)
        }
        // One that goes on is written again and again.
        ContactKind::Waits { since_ns, end, .. } => (end != WaitEnd::Pending).then_some(since_ns),
        _ => None,
    }
}

/// What is left of those of `from` that `is_meant` picks.
pub fn of(from: &Steps, is_meant: impl Fn(&Step) -> bool) -> Steps {
    with_pairs(from, is_meant, |_, _| {})
}

/// `on_pair` hears of each slice or host function that is dropped, by its first and last step.
pub fn with_pairs(
    from: &Steps,
    is_meant: impl Fn(&Step) -> bool,
    mut on_pair: impl FnMut(&Step, &Step),
) -> Steps {
    let of_actions = Vec::from_iter(from.actions.iter().map(of_action));
    let changes = from.steps.iter().enumerate().filter_map(|(index, step)| {
        let (key, change) = match step {
            Step::Call(call) => of_actions[call.action as usize],
            Step::Fact { index, .. } => of_fact(&from.facts[*index as usize]),
        }?;
        // A handle is its new owner's once the call returns.
        let time_ns = match (step, change) {
            (Step::Call(call), Change::Begin) => call.end_ns,
            _ => step.time_ns(),
        };
        is_meant(step).then_some((time_ns, index, key, change))
    });
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|&(time_ns, ..)| time_ns);

    let mut live = FxHashMap::<Key, SmallVec<[(Change, usize); 2]>>::default();
    let mut kept = Vec::new();
    for (_, index, key, change) in changes {
        let life = live.entry(key).or_default();
        match change {
            Change::Begin => life.clear(),
            Change::Set(aspect) => {
                life.retain(|old| !matches!(old.0, Change::Set(a) if a == aspect))
            }
            Change::Open => {}
            Change::End => {
                let is_older = !life.iter().any(|old| matches!(old.0, Change::Begin));
                kept.extend(is_older.then_some(index));
                life.clear();
            }
            Change::Close => match life.pop() {
                Some((_, first)) => on_pair(&from.steps[first], &from.steps[index]),
                None => kept.push(index),
            },
        }
        if !matches!(change, Change::End | Change::Close) {
            life.push((change, index));
        } else if life.is_empty() {
            live.remove(&key);
        }
    }
    kept.extend(live.into_values().flatten().map(|(_, index)| index));
    add_outer_calls(from, &mut kept, is_meant);
    kept.sort_unstable();
    let mut left = Steps::default();
    for index in kept {
        left.add_from(from, &from.steps[index]);
    }
    left
}

/// Only the outermost call has the stack.
fn add_outer_calls(from: &Steps, kept: &mut Vec<usize>, is_meant: impl Fn(&Step) -> bool) {
    let nested = kept.iter().filter_map(|&index| match &from.steps[index] {
        Step::Call(call) if call.depth > 0 => Some(((call.thread, call.correlation), call)),
        _ => None,
    });
    let nested = FxHashMap::from_iter(nested);
    if nested.is_empty() {
        return;
    }
    let outer = from.steps.iter().enumerate().filter(|(_, step)| {
        let Step::Call(call) = step else {
            return false;
        };
        let holds = |inner: &&crate::load::reader::CallStep| {
            call.depth < inner.depth
                && call.start_ns <= inner.start_ns
                && inner.end_ns <= call.end_ns
        };
        call.action == 0
            && nested
                .get(&(call.thread, call.correlation))
                .is_some_and(holds)
            && is_meant(step)
    });
    kept.extend(outer.map(|(index, _)| index));
}

//! Hand-offs, lock waits and shared handles, as host events.

use super::ProcessLoader;
use crate::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use streamscope_format::{Contact, ContactKind};

/// The host events that a later record may refer to again.
#[derive(Default)]
pub struct Contacts {
    released: FxHashSet<u64>,
    /// Where each thread's latest wait is among the trace's host events.
    waits: FxHashMap<ThreadId, usize>,
}

impl ProcessLoader<'_> {
    pub(super) fn add_contact(&mut self, trace: &mut Builder, thread: u32, contact: &Contact) {
        let clock = self.clock;
        let event = |thread, time_ns, stack, kind| HostEvent {
            time_ns: clock.at(time_ns),
            thread,
            call: None,
            stack,
            kind,
        };
        // A wait is written by whichever thread noticed it.
        let thread = match contact.kind {
            ContactKind::Waits { thread, .. } => thread,
            _ => thread,
        };
        let own = self.definitions.thread(trace, thread).id;
        let stack = self.definitions.stack(contact.stack);
        let (time_ns, kind) = match contact.kind {
            ContactKind::Follows {
                thread,
                by,
                released_ns,
                release_stack,
                acquired_ns,
            } => {
                // Each such release is a channel of its own, also among those of merged traces.
                let mut hasher = DefaultHasher::new();
                (trace.processes[self.id].pid, thread, released_ns, by).hash(&mut hasher);
                let channel = hasher.finish();
                if self.contacts.released.insert(channel) {
                    let from = self.thread_unless_none(trace, thread).unwrap_or(own);
                    let stack = self.definitions.stack(release_stack);
                    let release = HostEventKind::Release { channel, by };
                    (trace.host_events).push(event(from, released_ns, stack, release));
                }
                let time_ns = acquired_ns.max(released_ns.saturating_add(1));
                (time_ns, HostEventKind::Acquire { channel, by })
            }
            ContactKind::Sends { channel, by } => {
                (contact.time_ns, HostEventKind::Release { channel, by })
            }
            ContactKind::Receives {
                channel,
                by,
                acquired_ns,
            } => (acquired_ns, HostEventKind::Acquire { channel, by }),
            ContactKind::Waits {
                by,
                since_ns,
                until_ns,
                end,
                holder,
                holder_stack,
                ..
            } => {
                let wait = HostEventKind::LockWait {
                    by,
                    end,
                    lasted_ns: (clock.at(until_ns).saturating_sub(clock.at(since_ns))).max(0),
                    holder: self.thread_unless_none(trace, holder),
                    holder_stack: self.definitions.stack(holder_stack),
                };
                return self.add_wait(trace, event(own, since_ns, stack, wait));
            }
            ContactKind::SharesMemory { address, key, role } => {
                let Some(allocation) = self.memory.holder(address) else {
                    return;
                };
                let kind = HostEventKind::ShareMemory {
                    allocation,
                    key,
                    role,
                };
                (contact.time_ns, kind)
            }
            ContactKind::SharesEvent { event, key, role } => {
                let event = self.event(trace, event);
                (
                    contact.time_ns,
                    HostEventKind::ShareEvent { event, key, role },
                )
            }
        };
        trace.host_events.push(event(own, time_ns, stack, kind));
    }

    fn thread_unless_none(&mut self, trace: &mut Builder, id: u32) -> Option<ThreadId> {
        (id != 0).then(|| self.definitions.thread(trace, id).id)
    }

    fn add_wait(&mut self, trace: &mut Builder, wait: HostEvent) {
        let is_pending = |event: &HostEvent| matches!(event.kind, HostEventKind::LockWait { end, .. } if end == WaitEnd::Pending);
        let latest = self.contacts.waits.get(&wait.thread);
        match latest.and_then(|&index| trace.host_events.get_mut(index)) {
            Some(known) if (known.thread, known.time_ns) == (wait.thread, wait.time_ns) => {
                // The thread that looks on may be overtaken by the wait's own end.
                if is_pending(known) || !is_pending(&wait) {
                    *known = wait;
                }
            }
            _ => {
                (self.contacts.waits).insert(wait.thread, trace.host_events.len());
                trace.host_events.push(wait);
            }
        }
    }
}

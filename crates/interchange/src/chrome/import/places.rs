//! Turns a file's `pid`s and `tid`s into processes, threads, devices and streams.
//!
//! The profiler gives each GPU a `pid` of its own, and does not say whose GPU it is. So a device
//! gets its process last, from a call that sent it work.

use super::event::{DeviceArgs, Event, Header, NameArgs, known, unquoted};
use crate::dialect;
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;
use streamscope_trace::*;

/// A `pid` or a `tid`, which need not be a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Label {
    Number(i64),
    Text(NameId),
}

/// The places that events have named so far, by their labels.
#[derive(Default)]
pub struct Places {
    texts: Interned<NameId, Box<str>>,
    processes: FxHashMap<Label, ProcessId>,
    threads: FxHashMap<[Label; 2], ThreadId>,
    devices: FxHashMap<Label, DeviceId>,
    contexts: FxHashMap<(DeviceId, Option<u32>), ContextId>,
    streams: FxHashMap<(ContextId, u32), StreamId>,
    /// Names come before or after their use, and also for GPUs that did nothing.
    process_names: FxHashMap<Label, NameArgs>,
    thread_names: FxHashMap<[Label; 2], NameArgs>,
    users: Table<DeviceId, Option<ProcessId>>,
}

impl Places {
    fn label(&mut self, value: Option<&RawValue>) -> Label {
        let text = value.map_or("0", unquoted);
        match crate::chrome::micros::scaled(text, 0) {
            Some(number) => Label::Number(number),
            None => Label::Text(self.texts.intern_ref(text)),
        }
    }

    pub fn track(&mut self, event: &Event) -> [Label; 2] {
        [self.label(event.pid), self.label(event.tid)]
    }

    /// Older profilers write `"stream 7"` or `"thread 4089 (python)"` for a `tid`.
    fn number(&self, label: Label) -> u32 {
        match label {
            Label::Number(number) => number as u32,
            Label::Text(text) => {
                let mut words = self.texts[text].split(' ');
                words.find_map(|word| word.parse().ok()).unwrap_or(0)
            }
        }
    }

    fn process(&mut self, trace: &mut Trace, label: Label) -> ProcessId {
        let pid = self.number(label);
        let new = || {
            trace.processes.push_and_get_key(Process {
                pid,
                host: 0.into(),
                command: Vec::new(),
                rank: None,
                ending: None,
                capabilities: Capabilities::IMPORTED,
            })
        };
        *self.processes.entry(label).or_insert_with(new)
    }

    pub fn thread(&mut self, trace: &mut Trace, event: &Event) -> ThreadId {
        let track = self.track(event);
        self.thread_on(trace, track)
    }

    fn thread_on(&mut self, trace: &mut Trace, track: [Label; 2]) -> ThreadId {
        if let Some(&thread) = self.threads.get(&track) {
            return thread;
        }
        let thread = Thread {
            process: self.process(trace, track[0]),
            os_id: self.number(track[1]),
            name: match track[1] {
                Label::Text(text) => thread_name(&self.texts[text]),
                Label::Number(_) => String::new(),
            },
        };
        let thread = trace.threads.push_and_get_key(thread);
        self.threads.insert(track, thread);
        thread
    }

    pub fn context(&mut self, trace: &mut Trace, event: &Event, args: &DeviceArgs) -> ContextId {
        let (pid, process) = (self.label(event.pid), ProcessId::from(0));
        let ordinal = known(args.device).unwrap_or_else(|| self.number(pid));
        let device = *self.devices.entry(pid).or_insert_with(|| {
            self.users.push(None);
            trace.devices.push_and_get_key(Device {
                process,
                gpu: 0.into(),
                ordinal,
                name: String::new(),
            })
        });
        let new = || {
            trace.contexts.push_and_get_key(Context {
                process,
                device,
                parent: None,
            })
        };
        *self
            .contexts
            .entry((device, known(args.context)))
            .or_insert_with(new)
    }

    pub fn stream(&mut self, trace: &mut Trace, event: &Event, args: &DeviceArgs) -> StreamId {
        let context = self.context(trace, event, args);
        let number = known(args.stream).unwrap_or_else(|| {
            let tid = self.label(event.tid);
            self.number(tid)
        });
        *self.streams.entry((context, number)).or_insert_with(|| {
            trace.streams.push_and_get_key(Stream {
                context,
                // The file does not say, and this kind implies no order with other streams.
                kind: StreamKind::NonBlocking,
                priority: 0,
                number,
                name: None,
                created_by: None,
                destroyed_by: None,
            })
        })
    }

    pub fn add_metadata(&mut self, trace: &mut Trace, event: &Event) -> Result<(), String> {
        let track = self.track(event);
        match event.name() {
            "process_name" => _ = self.process_names.insert(track[0], event.args()?),
            "thread_name" => {
                let args: NameArgs = event.args()?;
                if let Some(kind) = args
                    .stream_kind
                    .as_deref()
                    .and_then(dialect::stream_kind_named)
                {
                    let stream = self.stream(trace, event, &event.args()?);
                    trace.streams[stream].kind = kind;
                    trace.streams[stream].name = args.stream_name;
                } else if let Some(tid) = args.lane_of {
                    let thread = self.thread_on(trace, [track[0], Label::Number(tid.0)]);
                    self.threads.insert(track, thread);
                } else {
                    self.thread_names.insert(track, args);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn note_use(&mut self, device: DeviceId, process: ProcessId) {
        self.users[device].get_or_insert(process);
    }

    /// Applies the names, and gives each device its process.
    pub fn finish(mut self, trace: &mut Trace, header: &Header) {
        let mut devices: Vec<_> = self.devices.drain().collect();
        devices.sort_by_key(|&(_, device)| device);
        for (label, id) in devices {
            let named = self.process_names.get(&label);
            let (stated, name) = named.map_or_else(Default::default, |args| {
                (args.used_by, args.device_name.clone())
            });
            let process = match (stated, self.users[id]) {
                (Some(pid), _) => self.process(trace, Label::Number(pid.0)),
                (None, Some(process)) => process,
                (None, None) if trace.processes.is_empty() => self.process(trace, Label::Number(0)),
                (None, None) => ProcessId::from(0),
            };
            let device = &mut trace.devices[id];
            let listed = header
                .devices
                .iter()
                .find(|listed| known(listed.id) == Some(device.ordinal));
            device.process = process;
            device.name = match listed {
                Some(listed) if name.is_empty() => listed.name.clone(),
                _ => name,
            };
        }
        for context in &mut trace.contexts {
            context.process = trace.devices[context.device].process;
        }
        let mut hosts = FxHashMap::default();
        for (label, id) in self.processes {
            let (process, args) = (&mut trace.processes[id], self.process_names.remove(&label));
            let args = args.unwrap_or_default();
            process.pid = known(args.os_id).unwrap_or(process.pid);
            process.rank = known(args.rank).or(header.rank.filter(|_| header.ours.is_none()));
            let new_host =
                |name: &String| trace.hosts.push_and_get_key(Host { name: name.clone() });
            process.host = *hosts.entry(args.host).or_insert_with_key(new_host);
            process.command = args.command;
            if args.os_id.is_none() && !args.name.is_empty() {
                process.command = vec![args.name];
            }
        }
        for device in &mut trace.devices {
            let host = trace.processes[device.process].host;
            device.gpu = trace.gpus.intern(Gpu::Ordinal(host, device.ordinal));
        }
        for (track, args) in self.thread_names {
            if let Some(&id) = self.threads.get(&track) {
                let thread = &mut trace.threads[id];
                thread.os_id = known(args.os_id).unwrap_or(thread.os_id);
                thread.name = thread_name(&args.name);
            }
        }
    }
}

/// `pt_autograd_0` from `thread 4129 (pt_autograd_0)`.
fn thread_name(label: &str) -> String {
    let is_numbered = label
        .strip_prefix("thread ")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    if is_numbered {
        dialect::parenthesised(label)
    } else {
        label
    }
    .into()
}

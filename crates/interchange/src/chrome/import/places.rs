//! Turns a file's `pid`s and `tid`s into processes, threads, devices and streams.
//!
//! The profiler gives each GPU a `pid` of its own, and does not say whose GPU it is. Names come
//! before or after their use. So places get only their ids while the file is read, and their rows last.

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
    threads: Interned<ThreadId, [Label; 2]>,
    /// From a track of slices that overlap those of a thread, to that thread's own.
    lanes: FxHashMap<[Label; 2], [Label; 2]>,
    devices: Interned<DeviceId, Label>,
    ordinals: Table<DeviceId, u32>,
    contexts: Interned<ContextId, (DeviceId, Option<u32>)>,
    streams: Interned<StreamId, (ContextId, u32)>,
    /// There are names also for GPUs that did nothing.
    process_names: FxHashMap<Label, NameArgs>,
    thread_names: FxHashMap<[Label; 2], NameArgs>,
    stream_names: FxHashMap<StreamId, (StreamKind, Option<String>)>,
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

    pub fn thread(&mut self, event: &Event) -> ThreadId {
        let track = self.track(event);
        self.threads
            .intern(*self.lanes.get(&track).unwrap_or(&track))
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn context(&mut self, event: &Event, args: &DeviceArgs) -> ContextId {
        let pid = self.label(event.pid);
        self.context_on(pid, known(args.device), known(args.context))
    }

    fn context_on(&mut self, pid: Label, ordinal: Option<u32>, number: Option<u32>) -> ContextId {
        let device = self.devices.intern(pid);
        if device == self.ordinals.next_key() {
            let ordinal = ordinal.unwrap_or_else(|| self.number(pid));
            self.ordinals.push(ordinal);
        }
        self.contexts.intern((device, number))
    }

    /// The source and the destination of a peer copy. A device's ordinal is its `pid`.
    pub fn peers(&mut self, args: &DeviceArgs) -> Option<[ContextId; 2]> {
        let from = (known::<u32>(args.from_device)?, args.from_context);
        let to = (known(args.to_device)?, args.to_context);
        Some([from, to].map(|(ordinal, context)| {
            self.context_on(Label::Number(ordinal.into()), Some(ordinal), known(context))
        }))
    }

    pub fn stream(&mut self, event: &Event, args: &DeviceArgs) -> StreamId {
        let context = self.context(event, args);
        let number = known(args.stream).unwrap_or_else(|| {
            let tid = self.label(event.tid);
            self.number(tid)
        });
        self.streams.intern((context, number))
    }

    pub fn add_metadata(&mut self, event: &Event) -> Result<(), String> {
        let track = self.track(event);
        match event.name() {
            "process_name" => _ = self.process_names.insert(track[0], event.args()?),
            "thread_name" => {
                let args: NameArgs = event.args()?;
                let kind = args.stream_kind.as_deref();
                if let Some(kind) = kind.and_then(dialect::stream_kind_named) {
                    let stream = self.stream(event, &event.args()?);
                    self.stream_names.insert(stream, (kind, args.stream_name));
                } else if let Some(tid) = args.lane_of {
                    self.lanes.insert(track, [track[0], Label::Number(tid.0)]);
                } else {
                    self.thread_names.insert(track, args);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds every place, under the id that it was given. A device belongs to the process that
    /// first sent it work, so the trace has its calls and operations already.
    pub fn add_to(mut self, trace: &mut Builder, header: &Header) {
        let mut labels = Interned::<ProcessId, Label>::default();
        for (_, &[pid, tid]) in self.threads.iter() {
            let named = self.thread_names.get(&[pid, tid]);
            let os_id = named.and_then(|args| known(args.os_id));
            let name = match (named, tid) {
                (Some(args), _) => thread_name(args.name.as_deref().unwrap_or_default()),
                (None, Label::Text(text)) => thread_name(&self.texts[text]),
                (None, Label::Number(_)) => "",
            };
            trace.add_thread(labels.intern(pid), os_id.unwrap_or(self.number(tid)), name);
        }

        let mut users: Table<DeviceId, _> = vec![None; self.devices.len()].into();
        for op in &trace.ops {
            let user = &mut users[self.contexts[self.streams[op.stream].0].0];
            *user = user.or(op
                .call
                .map(|call| trace.threads[trace.calls[call].thread].process));
        }
        let owner = |(device, label)| {
            let stated = self.process_names.get(label).and_then(|args| args.used_by);
            match (stated, users[device]) {
                (Some(pid), _) => labels.intern(Label::Number(pid.0)),
                (None, Some(process)) => process,
                (None, None) if labels.is_empty() => labels.intern(Label::Number(0)),
                (None, None) => ProcessId::from(0),
            }
        };
        let owners: Table<DeviceId, ProcessId> = self.devices.iter().map(owner).collect();
        self.add_processes(trace, &labels, header);

        for (id, label) in self.devices.iter() {
            let ordinal = self.ordinals[id];
            let named = self.process_names.get(label).map(|args| &args.device_name);
            let mut listed = header.devices.iter();
            let listed = listed.find(|listed| known(listed.id) == Some(ordinal));
            let name = (named.filter(|name| !name.is_empty()))
                .or(listed.and_then(|listed| listed.name.as_ref()));
            trace.add_device(owners[id], ordinal, None);
            trace.devices[id].name = name.cloned().unwrap_or_default();
            trace.devices[id].multiprocessors = listed.and_then(|own| own.multiprocessors());
        }
        for (_, &(device, _)) in self.contexts.iter() {
            trace.add_context(device, None);
        }
        for (id, &(context, number)) in self.streams.iter() {
            // Where the file does not say, this kind implies no order with other streams.
            let (kind, name) = self
                .stream_names
                .remove(&id)
                .unwrap_or((StreamKind::NonBlocking, None));
            trace.add_stream(context, kind, number);
            trace.streams[id].name = name;
        }
    }

    fn add_processes(
        &self,
        trace: &mut Builder,
        labels: &Interned<ProcessId, Label>,
        header: &Header,
    ) {
        let (mut hosts, unnamed) = (FxHashMap::default(), NameArgs::default());
        for (_, &label) in labels.iter() {
            let args = self.process_names.get(&label).unwrap_or(&unnamed);
            let host = *hosts
                .entry(args.host.clone())
                .or_insert_with(|| trace.add_host(&args.host));
            let pid = known(args.os_id).unwrap_or(self.number(label));
            let id = trace.add_process(host, pid, Capabilities::IMPORTED);
            let process = &mut trace.processes[id];
            process.rank = known(args.rank).or(header.rank.filter(|_| header.ours.is_none()));
            process.ranks = header.ranks;
            process.command = match &args.name {
                Some(name) if args.os_id.is_none() && !name.is_empty() => vec![name.clone()],
                _ => args.command.clone(),
            };
        }
    }
}

/// `pt_autograd_0` from `thread 4129 (pt_autograd_0)`.
fn thread_name(label: &str) -> &str {
    let is_numbered = label
        .strip_prefix("thread ")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    if is_numbered {
        dialect::parenthesised(label)
    } else {
        label
    }
}

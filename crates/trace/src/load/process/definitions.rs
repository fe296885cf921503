//! From the ids of one process to those of the trace. An id whose definition was lost gets a
//! stand-in.

use super::id_map::IdMap;
use super::stacks::StackLoader;
use crate::load::symbols::Symbols;
use crate::*;
use rustc_hash::FxHashMap;
use streamscope_format::Record;

const UNKNOWN_NAME: &str = "(unknown)";

/// A thread, and the calls that it is in.
pub struct ThreadCalls {
    pub id: ThreadId,
    /// When each of those calls ends, outermost first.
    pub open_until_ns: Vec<i64>,
    pub outermost: CallId,
    pub stack: Option<StackId>,
}

/// What each id of one process stands for in the trace.
pub struct Definitions<'a> {
    process: ProcessId,
    names: IdMap<NameId>,
    threads: IdMap<usize>,
    thread_calls: Vec<ThreadCalls>,
    devices: FxHashMap<u32, DeviceId>,
    contexts: IdMap<ContextId>,
    last_context: Option<ContextId>,
    streams: IdMap<StreamId>,
    streams_of: FxHashMap<ContextId, Vec<StreamId>>,
    stacks: StackLoader<'a>,
    pub lacks_a_stream: bool,
}

impl<'a> Definitions<'a> {
    pub fn new(process: ProcessId, symbols: &'a Symbols) -> Self {
        Self {
            process,
            names: IdMap::default(),
            threads: IdMap::default(),
            thread_calls: Vec::new(),
            devices: FxHashMap::default(),
            contexts: IdMap::default(),
            last_context: None,
            streams: IdMap::default(),
            streams_of: FxHashMap::default(),
            stacks: StackLoader::new(symbols),
            lacks_a_stream: false,
        }
    }

    pub fn add(&mut self, trace: &mut Builder, record: Record) {
        match record {
            Record::String { id, text } => self.names.insert(id, trace.names.intern(text.into())),
            Record::Thread { id, os_id, name } => {
                let thread = self.thread(trace, id).id;
                let thread = &mut trace.threads[thread];
                (thread.os_id, thread.name) = (os_id, name);
            }
            Record::Module { id, path, build_id } => {
                self.stacks.add_module(trace, id, &path, build_id);
            }
            Record::Stack { id, caller, frame } => match frame {
                streamscope_format::Frame::Native { module, address } => {
                    self.stacks.add_native(trace, id, caller, module, address);
                }
                streamscope_format::Frame::Python {
                    function,
                    file,
                    line,
                } => {
                    let (function, file) = (self.name(trace, function), self.known_name(file));
                    self.stacks
                        .add_python(trace, id, caller, function, file, line);
                }
            },
            Record::Device {
                ordinal,
                name,
                uuid,
            } => {
                let device = self.device(trace, ordinal, uuid);
                trace.devices[device].name = name;
            }
            Record::Multiprocessors { ordinal, each } => {
                let device = self.device(trace, ordinal, None);
                trace.devices[device].multiprocessors = Some(each);
            }
            Record::KernelNeeds { name, block } => {
                let mangled = self.name(trace, name);
                let full_name = names::KernelName::new(trace.name(mangled)).full;
                let needs = KernelNeeds {
                    process: self.process,
                    full_name: trace.names.intern(full_name.into()),
                    block,
                };
                trace.kernel_needs.push(needs);
            }
            Record::Context { id, device, parent } => {
                let parent = self.contexts.get(parent).copied();
                self.add_context(trace, id, device, parent);
            }
            Record::Stream(stream) => {
                let context = self.context(trace, stream.context);
                self.add_stream(trace, context, stream);
            }
            Record::StreamName { stream, name } => {
                if let (Some(&stream), Some(name)) =
                    (self.streams.get(stream), self.known_name(name))
                {
                    trace.streams[stream].name = Some(trace.name(name).into());
                }
            }
            _ => {}
        }
    }

    #[inline]
    pub fn known_name(&self, id: u32) -> Option<NameId> {
        self.names.get(id).copied()
    }

    #[inline]
    pub fn name(&self, trace: &mut Builder, id: u32) -> NameId {
        self.known_name(id)
            .unwrap_or_else(|| trace.names.intern_ref(UNKNOWN_NAME))
    }

    #[inline]
    pub fn stack(&self, id: u32) -> Option<StackId> {
        self.stacks.get(id)
    }

    #[inline]
    pub fn thread(&mut self, trace: &mut Builder, id: u32) -> &mut ThreadCalls {
        let known = self.threads.get(id).copied();
        let index = known.unwrap_or_else(|| self.add_thread(trace, id));
        &mut self.thread_calls[index]
    }

    #[cold]
    fn add_thread(&mut self, trace: &mut Builder, id: u32) -> usize {
        let index = self.thread_calls.len();
        self.threads.insert(id, index);
        self.thread_calls.push(ThreadCalls {
            id: trace.add_thread(self.process, 0, ""),
            open_until_ns: Vec::new(),
            outermost: 0.into(),
            stack: None,
        });
        index
    }

    fn device(&mut self, trace: &mut Builder, ordinal: u32, uuid: Option<[u8; 16]>) -> DeviceId {
        *self
            .devices
            .entry(ordinal)
            .or_insert_with(|| trace.add_device(self.process, ordinal, uuid))
    }

    fn add_context(
        &mut self,
        trace: &mut Builder,
        id: u32,
        ordinal: u32,
        parent: Option<ContextId>,
    ) -> ContextId {
        let device = self.device(trace, ordinal, None);
        let context = trace.add_context(device, parent);
        self.contexts.insert(id, context);
        *self.last_context.insert(context)
    }

    /// With no ordinal, that of the latest context.
    pub fn known_device(&self, trace: &Trace, ordinal: Option<u32>) -> Option<DeviceId> {
        match ordinal {
            Some(ordinal) => self.devices.get(&ordinal).copied(),
            None => Some(trace.contexts[self.last_context?].device),
        }
    }

    pub fn known_context(&self, id: u32) -> Option<ContextId> {
        self.contexts.get(id).copied()
    }

    pub fn context(&mut self, trace: &mut Builder, id: u32) -> ContextId {
        self.known_context(id)
            .unwrap_or_else(|| self.add_context(trace, id, 0, None))
    }

    fn add_stream(
        &mut self,
        trace: &mut Builder,
        context: ContextId,
        stream: streamscope_format::Stream,
    ) -> StreamId {
        let id = trace.add_stream(context, stream.kind, stream.number);
        trace.streams[id].priority = stream.priority;
        self.streams.insert(stream.id, id);
        self.streams_of.entry(context).or_default().push(id);
        id
    }

    #[inline]
    pub fn stream(&mut self, trace: &mut Builder, id: u32) -> StreamId {
        let known = self.streams.get(id).copied();
        known.unwrap_or_else(|| self.add_unknown_stream(trace, id))
    }

    #[cold]
    fn add_unknown_stream(&mut self, trace: &mut Builder, id: u32) -> StreamId {
        self.lacks_a_stream = true;
        let context = self.last_context.unwrap_or_else(|| self.context(trace, 1));
        let stand_in = streamscope_format::Stream {
            id,
            context: 0,
            kind: StreamKind::Blocking,
            priority: 0,
            number: id,
        };
        let stream = self.add_stream(trace, context, stand_in);
        trace.streams[stream].name = Some("definition lost".into());
        stream
    }

    pub fn take_streams_of(&mut self, context: ContextId) -> Vec<StreamId> {
        self.streams_of.remove(&context).unwrap_or_default()
    }
}

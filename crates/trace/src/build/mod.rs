//! The one way to make a [`Trace`], for the loader, importers, merging and scenarios.

mod merge;
mod retime;
mod sort;

pub(crate) use merge::worst_ending;

use crate::model::renumber::{Renumber, Renumbering};
use crate::*;
use std::ops::{Deref, DerefMut, Range};

/// A trace whose rows may be in any order, and may be changed through the [`Trace`] that it derefs
/// to. The `add_` methods give a row the defaults of one of which nothing more is known.
#[derive(Debug, Clone, Default)]
pub struct Builder(Trace);

impl Deref for Builder {
    type Target = Trace;

    #[inline]
    fn deref(&self) -> &Trace {
        &self.0
    }
}

impl DerefMut for Builder {
    #[inline]
    fn deref_mut(&mut self) -> &mut Trace {
        &mut self.0
    }
}

impl Builder {
    pub fn new(run: Run) -> Self {
        Self(Trace {
            run,
            ..Trace::default()
        })
    }

    pub fn add_host(&mut self, name: &str) -> HostId {
        self.hosts.push_and_get_key(Host {
            name: name.into(),
            alignment: None,
        })
    }

    pub fn add_process(&mut self, host: HostId, pid: u32, capabilities: Capabilities) -> ProcessId {
        self.processes.push_and_get_key(Process {
            pid,
            host,
            command: Vec::new(),
            rank: None,
            ranks: None,
            ending: None,
            ended_ns: None,
            reused_footprints: 0,
            capabilities,
        })
    }

    pub fn add_thread(&mut self, process: ProcessId, os_id: u32, name: &str) -> ThreadId {
        self.threads.push_and_get_key(Thread {
            process,
            os_id,
            name: name.into(),
        })
    }

    pub fn add_device(
        &mut self,
        process: ProcessId,
        ordinal: u32,
        uuid: Option<[u8; 16]>,
    ) -> DeviceId {
        let by_ordinal = Gpu::Ordinal(self.processes[process].host, ordinal);
        let gpu = self.gpus.intern(uuid.map_or(by_ordinal, Gpu::Uuid));
        self.devices.push_and_get_key(Device {
            process,
            gpu,
            ordinal,
            name: "GPU".into(),
            multiprocessors: None,
        })
    }

    pub fn add_context(&mut self, device: DeviceId, parent: Option<ContextId>) -> ContextId {
        let process = self.devices[device].process;
        self.contexts.push_and_get_key(Context {
            process,
            device,
            parent,
        })
    }

    pub fn add_stream(&mut self, context: ContextId, kind: StreamKind, number: u32) -> StreamId {
        self.streams.push_and_get_key(Stream {
            context,
            kind,
            priority: 0,
            number,
            name: None,
            created_by: None,
            destroyed_by: None,
            first_called: None,
        })
    }

    pub fn add_event(&mut self, process: ProcessId) -> EventId {
        self.events.push_and_get_key(Event {
            process,
            shared: false,
            created_by: None,
        })
    }

    /// Work that has no name of its own gets that of its kind.
    pub fn add_work(&mut self, name: Option<NameId>, kind: WorkKind) -> WorkId {
        let name = name.unwrap_or_else(|| self.names.intern_ref(kind.label()));
        self.works.intern(Work { name, kind })
    }

    pub fn add_accesses(&mut self, accesses: &[Access]) -> Option<AccessesId> {
        (!accesses.is_empty()).then(|| self.accesses.intern_ref(accesses))
    }

    /// It is untimed, and has its call's times and stack.
    #[inline]
    pub fn add_op(&mut self, call: CallId, stream: StreamId, work: WorkId) -> OpId {
        let submitter = self.calls[call];
        self.ops.push_and_get_key(Op {
            start_ns: submitter.start_ns,
            end_ns: submitter.end_ns,
            stream,
            call: Some(call),
            stack: submitter.stack,
            work,
            accesses: None,
            timing: Timing::Untimed,
            measured: false,
            is_system_scoped: false,
            joins_batch: false,
        })
    }

    /// What a call did, other than submit work.
    pub fn add_host_event(&mut self, call: CallId, kind: HostEventKind) {
        let cause = self.calls[call];
        self.host_events.push(HostEvent {
            time_ns: cause.start_ns,
            thread: cause.thread,
            call: Some(call),
            stack: cause.stack,
            kind,
        });
    }

    pub fn add_slice(
        &mut self,
        thread: ThreadId,
        kind: SliceKind,
        name: NameId,
        span: Range<i64>,
    ) -> SliceId {
        self.slices.push_and_get_key(Slice {
            start_ns: span.start,
            end_ns: span.end,
            name,
            domain: None,
            thread,
            parent: None,
            arguments: None,
            stack: None,
            forward: None,
            kind,
        })
    }

    pub fn add_arguments(&mut self, arguments: &[Argument]) -> Option<ArgumentsId> {
        (!arguments.is_empty()).then(|| self.arguments.intern_ref(arguments))
    }

    pub fn add_notice(&mut self, kind: NoticeKind, text: impl Into<String>) {
        let text = text.into();
        self.run.notices.push(Notice { kind, text });
    }

    /// Moves every time in the trace.
    pub fn shift(&mut self, shift_ns: i64) {
        let known = self
            .excerpt
            .iter_mut()
            .flat_map(|excerpt| &mut excerpt.steps);
        for time_ns in known.flat_map(|steps| &mut steps.host_ns) {
            *time_ns = time_ns.saturating_add(shift_ns);
        }
        self.renumber(&Renumbering {
            shift_ns,
            ..Renumbering::default()
        });
    }

    /// Sorts, and so gives a trace that keeps what its tables promise.
    pub fn finish(mut self) -> Trace {
        self.sort();
        let mut trace = self.0;
        // Every process of a run tends to say the same.
        let mut seen = rustc_hash::FxHashSet::default();
        (trace.run.notices).retain(|notice| seen.insert(notice.clone()));
        if trace.run.command.is_empty()
            && let Some(process) = trace.processes.first()
        {
            trace.run.command = process.command.clone();
        }
        trace.calls.shrink_to_fit();
        trace.ops.shrink_to_fit();
        trace.slices.shrink_to_fit();
        trace
    }
}

//! Builds a trace by describing a program, for tests and benchmarks.
//!
//! Each call takes a microsecond, on the next line of `scenario.cu`. Work starts when its call has
//! returned and its stream is free, and a sync lasts until its work is done. Nothing else of CUDA
//! is simulated: a test that needs other times sets them in [`Scenario::trace`].

mod job;

pub use job::Job;

use crate::*;
use rustc_hash::FxHashMap;

const CALL_NS: i64 = 1_000;

/// A program, described call by call.
pub struct Scenario {
    pub trace: Builder,
    /// The process of the next thread, context, event or allocation.
    pub process: ProcessId,
    /// The thread that makes the next call.
    pub thread: ThreadId,
    /// The context of the next stream or device-wide sync.
    pub context: ContextId,
    /// The legacy stream of the process's first context.
    pub legacy: StreamId,
    pub now_ns: i64,
    /// How long the next kernels, copies and host functions run.
    pub work_ns: i64,
    next_line: u32,
    next_address: u64,
    stream_free_ns: Table<StreamId, i64>,
    event_done_ns: FxHashMap<EventId, i64>,
}

pub fn access(mode: Mode, evidence: Evidence, address: u64, bytes: u64) -> Access {
    Access {
        region: Region::contiguous(address, bytes),
        mode,
        evidence,
    }
}

pub fn reads(address: u64, bytes: u64) -> Access {
    access(Mode::Read, Evidence::Known, address, bytes)
}

pub fn writes(address: u64, bytes: u64) -> Access {
    access(Mode::Write, Evidence::Known, address, bytes)
}

impl Default for Scenario {
    fn default() -> Self {
        let mut trace = Builder::default();
        trace.run.ending = Some(Ending::Exit(Some(0)));
        trace.add_host("");
        let mut scenario = Self {
            trace,
            process: 0.into(),
            thread: 0.into(),
            context: 0.into(),
            legacy: 0.into(),
            now_ns: 0,
            work_ns: 10 * CALL_NS,
            next_line: 1,
            next_address: 0x7f00_0000_0000,
            stream_free_ns: Table::new(),
            event_done_ns: FxHashMap::default(),
        };
        scenario.new_process();
        scenario
    }
}

impl Scenario {
    /// Goes on in a new process of the same host, with a thread, and a context on the first GPU.
    pub fn new_process(&mut self) -> ProcessId {
        let pid = 100 + self.trace.processes.len() as u32;
        self.process = self
            .trace
            .add_process(0.into(), pid, Capabilities::RECORDED);
        self.trace.processes[self.process].command = vec!["scenario".into()];
        (self.thread, self.context) = (self.new_thread("main"), self.new_context());
        self.legacy = self.stream(StreamKind::Legacy);
        self.process
    }

    /// Says what was observed in the current process.
    pub fn set_capabilities(&mut self, capabilities: Capabilities) {
        self.trace.processes[self.process].capabilities = capabilities;
    }

    pub fn new_thread(&mut self, name: &str) -> ThreadId {
        let os_id = 100 + self.trace.threads.len() as u32;
        self.trace.add_thread(self.process, os_id, name)
    }

    /// A context on a device of its own.
    pub fn new_context(&mut self) -> ContextId {
        let devices = self.trace.devices.iter();
        let ordinal = devices.filter(|d| d.process == self.process).count() as u32;
        let device = self.trace.add_device(self.process, ordinal, None);
        self.trace.add_context(device, None)
    }

    pub fn stream(&mut self, kind: StreamKind) -> StreamId {
        self.stream_free_ns.push(0);
        let number = 7 + self.trace.streams.len() as u32;
        self.trace.add_stream(self.context, kind, number)
    }

    pub fn event(&mut self) -> EventId {
        self.trace.add_event(self.process)
    }

    /// A slice on the current thread.
    pub fn slice(&mut self, kind: SliceKind, name: &str, span: std::ops::Range<i64>) -> SliceId {
        let name = self.trace.names.intern_ref(name);
        self.trace.add_slice(self.thread, kind, name, span)
    }

    /// Puts the next call on `line`, as in a loop.
    pub fn at_line(&mut self, line: u32) -> &mut Self {
        self.next_line = line;
        self
    }

    pub fn next_site(&mut self) -> Option<StackId> {
        let frame = Frame {
            function: self.trace.names.intern_ref("main"),
            file: Some(self.trace.names.intern_ref("scenario.cu")),
            line: self.next_line,
            module: None,
            is_python: false,
            is_user: true,
        };
        self.next_line += 1;
        Some(self.trace.stacks.push(None, frame))
    }

    pub fn call(&mut self, name: &str) -> CallId {
        let call = Call {
            start_ns: self.now_ns,
            end_ns: self.now_ns + CALL_NS,
            name: self.trace.names.intern_ref(name),
            thread: self.thread,
            stack: self.next_site(),
            outcome: Outcome::SUCCESS,
            api: Api::Runtime,
            depth: 0,
        };
        self.now_ns = call.end_ns + 1;
        self.trace.calls.push_and_get_key(call)
    }

    /// Makes the latest call last until `end_ns`, if that is later.
    pub fn block_until(&mut self, end_ns: i64) {
        if let Some(call) = self.trace.calls.last_mut() {
            call.end_ns = call.end_ns.max(end_ns);
            self.now_ns = call.end_ns + 1;
        }
    }

    pub fn host_call(&mut self, name: &str, kind: HostEventKind) -> CallId {
        let call = self.call(name);
        self.trace.add_host_event(call, kind);
        call
    }

    /// A host event that is no CUDA call.
    pub fn host_event(&mut self, kind: HostEventKind) {
        let (time_ns, thread, stack) = (self.now_ns, self.thread, self.next_site());
        self.trace.host_events.push(HostEvent {
            time_ns,
            thread,
            call: None,
            stack,
            kind,
        });
        self.now_ns += 1;
    }

    /// Adds an operation to a call that has been made.
    pub fn submit(
        &mut self,
        call: CallId,
        stream: StreamId,
        name: &str,
        kind: WorkKind,
        accesses: &[Access],
    ) -> OpId {
        use WorkKind::{Copy, HostFunction, Kernel, Memset};
        let runs = matches!(kind, Kernel(_) | Copy(_) | Memset { .. } | HostFunction);
        let measured =
            matches!(kind, Kernel(_)) && accesses.iter().any(|a| a.evidence != Evidence::Inferred);
        let name = self.trace.names.intern_ref(name);
        let work = self.trace.add_work(Some(name), kind);
        let accesses = self.trace.add_accesses(accesses);
        let id = self.trace.add_op(call, stream, work);
        let op = &mut self.trace.ops[id];
        (op.accesses, op.measured) = (accesses, measured);
        if runs {
            op.start_ns = op.end_ns.max(self.stream_free_ns[stream]);
            (op.end_ns, op.timing) = (op.start_ns + self.work_ns, Timing::Timed);
            self.stream_free_ns[stream] = op.end_ns;
        }
        id
    }

    pub fn kernel_work(&mut self, name: &str) -> Kernel {
        Kernel {
            full_name: self.trace.names.intern_ref(name),
            grid: [64, 1, 1],
            block: [256, 1, 1],
            dynamic_shared_bytes: 0,
            programmatic: false,
            early_event: None,
        }
    }

    pub fn kernel(&mut self, stream: StreamId, name: &str, accesses: &[Access]) -> OpId {
        let (call, kernel) = (self.call("cudaLaunchKernel"), self.kernel_work(name));
        self.submit(call, stream, name, WorkKind::Kernel(kernel), accesses)
    }

    /// The copy that `cudaMemcpyAsync` would make between these addresses.
    pub fn transfer(&self, to: u64, from: u64, bytes: u64) -> Transfer {
        let memory_at = |address| {
            let holder = self
                .trace
                .allocations
                .iter()
                .rfind(|a| (a.address..a.end()).contains(&address));
            holder.map_or(Memory::Pageable, |allocation| allocation.memory)
        };
        Transfer {
            bytes,
            source: memory_at(from),
            destination: memory_at(to),
            synchronous: false,
            sync_memops: false,
            peers: None,
            source_order: SourceOrder::Stream,
        }
    }

    pub fn copy_as(&mut self, stream: StreamId, to: u64, from: u64, transfer: Transfer) -> OpId {
        let call = self.call(if transfer.synchronous {
            "cudaMemcpy"
        } else {
            "cudaMemcpyAsync"
        });
        let accesses = [reads(from, transfer.bytes), writes(to, transfer.bytes)];
        self.submit(
            call,
            stream,
            transfer.label(),
            WorkKind::Copy(transfer),
            &accesses,
        )
    }

    pub fn copy_async(&mut self, stream: StreamId, to: u64, from: u64, bytes: u64) -> OpId {
        self.copy_as(stream, to, from, self.transfer(to, from, bytes))
    }

    /// `cudaMemcpy`, on the legacy stream.
    pub fn copy(&mut self, to: u64, from: u64, bytes: u64) -> OpId {
        let transfer = Transfer {
            synchronous: true,
            ..self.transfer(to, from, bytes)
        };
        self.copy_as(self.legacy, to, from, transfer)
    }

    pub fn record(&mut self, stream: StreamId, event: EventId) -> OpId {
        self.event_done_ns
            .insert(event, self.stream_free_ns[stream]);
        let call = self.call("cudaEventRecord");
        self.submit(
            call,
            stream,
            "record event",
            WorkKind::RecordEvent(event),
            &[],
        )
    }

    pub fn wait(&mut self, stream: StreamId, event: EventId) -> OpId {
        let done_ns = self.event_done_ns.get(&event).copied().unwrap_or(0);
        self.stream_free_ns[stream] = self.stream_free_ns[stream].max(done_ns);
        let call = self.call("cudaStreamWaitEvent");
        self.submit(
            call,
            stream,
            "wait for event",
            WorkKind::WaitEvent(event),
            &[],
        )
    }

    pub fn sync_stream(&mut self, stream: StreamId) -> CallId {
        let call = self.host_call(
            "cudaStreamSynchronize",
            HostEventKind::SyncStream {
                stream,
                polled: false,
            },
        );
        self.block_until(self.stream_free_ns[stream]);
        call
    }

    pub fn sync_event(&mut self, event: EventId) -> CallId {
        let call = self.host_call(
            "cudaEventSynchronize",
            HostEventKind::SyncEvent {
                event,
                polled: false,
            },
        );
        self.block_until(self.event_done_ns.get(&event).copied().unwrap_or(0));
        call
    }

    pub fn sync_device(&mut self) -> CallId {
        let call = self.host_call(
            "cudaDeviceSynchronize",
            HostEventKind::SyncContext(self.context),
        );
        self.block_until(self.stream_free_ns.iter().copied().max().unwrap_or(0));
        call
    }

    /// An address range that nothing else has, and that is pageable until it is allocated.
    pub fn fresh_address(&mut self, bytes: u64) -> u64 {
        let address = self.next_address;
        self.next_address += bytes.next_multiple_of(1 << 21);
        address
    }

    /// Adds a row for the allocation that the next call or host event makes.
    pub fn allocation(
        &mut self,
        address: u64,
        bytes: u64,
        memory: Memory,
        allocator: Allocator,
    ) -> AllocationId {
        let allocated = Moment {
            time_ns: self.now_ns,
            stack: self.next_site(),
        };
        self.next_line -= 1;
        let process = self.process;
        let allocation = Allocation {
            process,
            address,
            bytes,
            memory,
            allocator,
            allocated,
            freed: None,
            device: (!memory.is_host()).then_some(self.trace.contexts[self.context].device),
            holds_blocks: false,
        };
        self.trace.allocations.push_and_get_key(allocation)
    }

    /// `cudaMalloc` or `cudaMallocHost`.
    pub fn malloc(&mut self, memory: Memory, bytes: u64) -> u64 {
        let address = self.fresh_address(bytes);
        let allocation = self.allocation(address, bytes, memory, Allocator::Driver);
        let name = if memory.is_host() {
            "cudaMallocHost"
        } else {
            "cudaMalloc"
        };
        self.host_call(name, HostEventKind::Alloc(allocation));
        address
    }

    /// Launches a graph of kernels, each given as name, accesses and the positions it depends on.
    pub fn launch_graph(
        &mut self,
        stream: StreamId,
        executable: ExecutableId,
        nodes: &[(&str, &[Access], &[u32])],
    ) -> OpId {
        let (call, first_op) = (self.call("cudaGraphLaunch"), self.trace.ops.next_key());
        for (name, accesses, _) in nodes {
            let kernel = self.kernel_work(name);
            let op = self.submit(call, stream, name, WorkKind::Kernel(kernel), accesses);
            self.trace.ops[op].stack = self.next_site();
        }
        let edges = nodes.iter().map(|(_, _, after)| NodeEdges {
            after: after.to_vec(),
            ..NodeEdges::default()
        });
        self.trace.graph_launches.push(GraphLaunch {
            call,
            stream,
            executable,
            first_op,
            nodes: edges.collect(),
        });
        first_op
    }

    /// The ids that the scenario gave out still hold, unless its calls went back in time.
    pub fn finish(self) -> Trace {
        self.trace.finish()
    }
}

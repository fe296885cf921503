//! Shorthand for the programs of these tests, and of the report's.

use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::{Scenario, access, reads, writes};
use streamscope_trace::*;

pub const SIZE: u64 = 64 << 10;

/// A scenario with two non-blocking streams and a buffer on the device.
pub struct Program {
    pub scenario: Scenario,
    pub a: StreamId,
    pub b: StreamId,
    pub buffer: u64,
}

impl std::ops::Deref for Program {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

impl std::ops::DerefMut for Program {
    fn deref_mut(&mut self) -> &mut Scenario {
        &mut self.scenario
    }
}

pub fn program() -> (Program, StreamId, StreamId) {
    let mut scenario = Scenario::default();
    let program = Program {
        a: scenario.stream(NonBlocking),
        b: scenario.stream(NonBlocking),
        buffer: scenario.malloc(Memory::Device, SIZE),
        scenario,
    };
    let (a, b) = (program.a, program.b);
    (program, a, b)
}

impl Program {
    pub fn produce(&mut self, stream: StreamId) -> OpId {
        self.scenario
            .kernel(stream, "produce", &[writes(self.buffer, SIZE)])
    }

    pub fn consume(&mut self, stream: StreamId) -> OpId {
        self.scenario
            .kernel(stream, "consume", &[reads(self.buffer, SIZE)])
    }

    pub fn link(&mut self, from: StreamId, to: StreamId) {
        let event = self.event();
        self.record(from, event);
        self.wait(to, event);
    }

    pub fn enqueue(
        &mut self,
        call: &str,
        stream: StreamId,
        name: &str,
        kind: WorkKind,
        accesses: &[Access],
    ) -> OpId {
        let call = self.call(call);
        self.submit(call, stream, name, kind, accesses)
    }

    pub fn memset(&mut self, call: &str, stream: StreamId, address: u64, memory: Memory) -> OpId {
        let kind = WorkKind::Memset {
            bytes: SIZE,
            memory,
            completes: memory == Memory::Pinned && !call.contains("Async"),
        };
        self.enqueue(call, stream, "memset", kind, &[writes(address, SIZE)])
    }

    pub fn host_function(&mut self, stream: StreamId, name: &str, user_data: Option<u64>) -> OpId {
        let data = user_data.map(|address| access(Mode::Write, Evidence::Inferred, address, 1));
        self.enqueue(
            "cudaLaunchHostFunc",
            stream,
            name,
            WorkKind::HostFunction,
            data.as_slice(),
        )
    }

    /// Runs `body` on a thread of its own, as the host function `op`.
    pub fn run(&mut self, op: OpId, body: impl FnOnce(&mut Self)) {
        let worker = self.new_thread("callbacks");
        let caller = std::mem::replace(&mut self.thread, worker);
        self.host_event(HostEventKind::HostFunctionBegin(op));
        body(self);
        self.host_event(HostEventKind::HostFunctionEnd(op));
        self.thread = caller;
    }

    /// Turns a graph's kernel node into another kind of node.
    pub fn change_work(&mut self, node: OpId, kind: WorkKind) {
        let name = self.trace.work(node).name;
        self.trace.ops[node].work = self.trace.works.intern(Work { name, kind });
    }

    pub fn cpu(&mut self, mode: Mode, address: u64) {
        self.host_event(HostEventKind::CpuAccess {
            address,
            bytes: 1,
            mode,
            window_ns: 0,
        });
    }

    pub fn malloc_async(&mut self, stream: StreamId, address: u64) -> AllocationId {
        let id = self.allocation(address, SIZE, Memory::Device, Allocator::StreamOrdered);
        self.enqueue(
            "cudaMallocAsync",
            stream,
            "allocate",
            WorkKind::Alloc(id),
            &[],
        );
        id
    }

    pub fn mark_freed(&mut self, id: AllocationId) {
        let time_ns = self.now_ns;
        self.trace.allocations[id].freed = Some(Moment {
            time_ns,
            stack: None,
        });
    }

    pub fn free_async(&mut self, stream: StreamId, id: AllocationId) -> OpId {
        self.mark_freed(id);
        self.enqueue("cudaFreeAsync", stream, "free", WorkKind::Free(id), &[])
    }

    pub fn free(&mut self, id: AllocationId) {
        self.mark_freed(id);
        self.host_call("cudaFree", HostEventKind::Free(id));
    }

    pub fn block(&mut self, framework: Framework) -> AllocationId {
        let id = self.scenario.allocation(
            self.buffer,
            SIZE,
            Memory::Device,
            Allocator::Framework(framework),
        );
        self.host_event(HostEventKind::Alloc(id));
        id
    }

    pub fn drop_block(&mut self, id: AllocationId) {
        self.mark_freed(id);
        self.host_event(HostEventKind::Free(id));
    }

    /// A moment in which calls may have been lost.
    pub fn gap(&mut self, cause: GapCause) {
        let start_ns = self.now_ns;
        self.now_ns += 10;
        self.trace.losses.gaps.push(Gap {
            process: 0.into(),
            cause,
            start_ns,
            end_ns: start_ns + 5,
        });
    }
}

/// `waiter` runs until the run is stopped, and `setter` never begins.
pub fn hang(same_stream: bool, stopped_ns: i64) -> Program {
    let (mut p, a, b) = program();
    let waiter = p.host_function(a, "waiter", None);
    let setter = p.host_function(if same_stream { a } else { b }, "setter", None);
    let sync = p.sync_device();
    p.trace.calls[sync].outcome = Outcome::UNFINISHED;
    p.trace.calls[sync].end_ns = stopped_ns;
    (p.trace.ops[waiter].timing, p.trace.ops[waiter].end_ns) = (Timing::Running, stopped_ns);
    p.trace.ops[setter].timing = Timing::Untimed;
    p
}

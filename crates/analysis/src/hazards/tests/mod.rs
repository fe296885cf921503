//! Programs described as scenarios, and the verdicts they must get.

mod calls;
mod evidence;
mod memory;
mod order_rules;
mod random;
mod wording;

use super::{Finding, Hazards, RULES};
use crate::order::{Graph, Relation, around};
use streamscope_trace::StreamKind::{Blocking, NonBlocking};
use streamscope_trace::scenario::{Scenario, access, reads, writes};
use streamscope_trace::*;

const SIZE: u64 = 64 << 10;

const NONE: [&str; 0] = [];
const RACE: [&str; 1] = ["error race unordered-access"];
const MAYBE_RACE: [&str; 1] = ["warning race unordered-access"];
const HOST_RACE: [&str; 1] = ["error host-race unordered-host-access"];
const BY_DRIVER: [&str; 1] = ["note race driver-dependent-order"];

fn find(trace: &Trace) -> Hazards {
    super::find(trace, &Graph::of(trace))
}

/// A scenario with two non-blocking streams and a buffer on the device.
struct Program {
    scenario: Scenario,
    a: StreamId,
    b: StreamId,
    buffer: u64,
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

fn program() -> (Program, StreamId, StreamId) {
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
    fn produce(&mut self, stream: StreamId) -> OpId {
        self.scenario
            .kernel(stream, "produce", &[writes(self.buffer, SIZE)])
    }

    fn consume(&mut self, stream: StreamId) -> OpId {
        self.scenario
            .kernel(stream, "consume", &[reads(self.buffer, SIZE)])
    }

    fn link(&mut self, from: StreamId, to: StreamId) {
        let event = self.event();
        self.record(from, event);
        self.wait(to, event);
    }

    fn enqueue(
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

    fn memset(&mut self, call: &str, stream: StreamId, address: u64, memory: Memory) -> OpId {
        let kind = WorkKind::Memset {
            bytes: SIZE,
            memory,
            completes: memory == Memory::Pinned && !call.contains("Async"),
        };
        self.enqueue(call, stream, "memset", kind, &[writes(address, SIZE)])
    }

    fn host_function(&mut self, stream: StreamId, name: &str, user_data: Option<u64>) -> OpId {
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
    fn run(&mut self, op: OpId, body: impl FnOnce(&mut Self)) {
        let worker = self.new_thread("callbacks");
        let caller = std::mem::replace(&mut self.thread, worker);
        self.host_event(HostEventKind::HostFunctionBegin(op));
        body(self);
        self.host_event(HostEventKind::HostFunctionEnd(op));
        self.thread = caller;
    }

    /// Turns a graph's kernel node into another kind of node.
    fn change_work(&mut self, node: OpId, kind: WorkKind) {
        let name = self.trace.work(node).name;
        self.trace.ops[node].work = self.trace.works.intern(Work { name, kind });
    }

    fn cpu(&mut self, mode: Mode, address: u64) {
        self.host_event(HostEventKind::CpuAccess { address, mode });
    }

    fn malloc_async(&mut self, stream: StreamId, address: u64) -> AllocationId {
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

    fn mark_freed(&mut self, id: AllocationId) {
        let time_ns = self.now_ns;
        self.trace.allocations[id].freed = Some(Moment {
            time_ns,
            stack: None,
        });
    }

    fn free_async(&mut self, stream: StreamId, id: AllocationId) -> OpId {
        self.mark_freed(id);
        self.enqueue("cudaFreeAsync", stream, "free", WorkKind::Free(id), &[])
    }

    fn free(&mut self, id: AllocationId) {
        self.mark_freed(id);
        self.host_call("cudaFree", HostEventKind::Free(id));
    }

    fn block(&mut self, framework: Framework) -> AllocationId {
        let id = self.scenario.allocation(
            self.buffer,
            SIZE,
            Memory::Device,
            Allocator::Framework(framework),
        );
        self.host_event(HostEventKind::Alloc(id));
        id
    }

    fn drop_block(&mut self, id: AllocationId) {
        self.mark_freed(id);
        self.host_event(HostEventKind::Free(id));
    }

    /// A moment in which calls may have been lost.
    fn gap(&mut self, cause: GapCause) {
        let start_ns = self.now_ns;
        self.now_ns += 10;
        self.trace.losses.gaps.push(Gap {
            process: 0.into(),
            cause,
            start_ns,
            end_ns: start_ns + 5,
        });
    }

    fn findings(&self) -> Vec<Finding> {
        find(&self.trace).findings
    }

    fn verdicts(&self) -> Vec<String> {
        let verdict = |f: &Finding| format!("{} {} {}", f.severity.name(), f.kind.name(), f.rule);
        self.findings().iter().map(verdict).collect()
    }

    fn precedes(&self, earlier: OpId, later: OpId) -> bool {
        let forward = around(&self.trace, earlier).relation(later) == Relation::After;
        assert_eq!(
            forward,
            around(&self.trace, later).relation(earlier) == Relation::Before
        );
        forward
    }

    fn has_limit(&self, words: &str) -> bool {
        find(&self.trace)
            .coverage
            .limits
            .iter()
            .any(|limit| limit.contains(words))
    }
}

/// The verdicts when `between` comes between a producer on one stream and a consumer on another.
fn across(between: impl FnOnce(&mut Program, StreamId, StreamId)) -> Vec<String> {
    let (mut p, a, b) = program();
    p.produce(a);
    between(&mut p, a, b);
    p.consume(b);
    p.verdicts()
}

#[test]
fn every_rule_has_its_section_in_the_manual() {
    let manual = include_str!("../../../../../docs/rules.md");
    let headings = manual.lines().filter_map(|line| line.strip_prefix("## "));
    let ids: Vec<&str> = headings
        .filter(|heading| !heading.contains(char::is_uppercase))
        .collect();
    assert_eq!(ids, RULES.iter().map(|rule| rule.id).collect::<Vec<_>>());
}

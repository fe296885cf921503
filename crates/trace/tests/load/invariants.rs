//! What the model promises of any trace. Following each id also shows that it is in range.

use streamscope_trace::*;

pub fn check(trace: &Trace) {
    check_calls(trace);
    check_ops(trace);
    check_host_events(trace);
    for launch in &trace.graph_launches {
        assert!(!launch.nodes.is_empty());
        for (position, op) in launch.ops().enumerate() {
            let op = &trace.ops.raw[op];
            assert_eq!((op.call, op.stream), (Some(launch.call), launch.stream));
            assert!(
                launch.nodes[position]
                    .after
                    .iter()
                    .all(|&p| (p as usize) < position)
            );
        }
    }
    assert!(
        trace
            .graph_launches
            .is_sorted_by(|a, b| a.ops().end <= b.ops().start)
    );
    assert!(trace.slices.raw.is_sorted_by_key(|slice| slice.start_ns));
    assert!(
        trace
            .slices
            .iter()
            .all(|slice| slice.start_ns <= slice.end_ns)
    );
    assert!(trace.counters.is_sorted_by_key(|reading| reading.time_ns));
    assert!(trace.samples.is_sorted_by_key(|sample| sample.time_ns));
    for device in &trace.devices {
        if let Gpu::Ordinal(host, ordinal) = trace.gpus[device.gpu] {
            let process = &trace.processes[device.process];
            assert_eq!((host, ordinal), (process.host, device.ordinal));
            assert!(host.index() < trace.hosts.len());
        }
    }
    assert!(trace.losses.gaps.is_sorted_by_key(|gap| gap.start_ns));
    assert!(
        trace
            .losses
            .gaps
            .iter()
            .all(|gap| gap.start_ns <= gap.end_ns)
    );
    for allocation in &trace.allocations {
        assert!(
            allocation
                .freed
                .is_none_or(|freed| freed.time_ns >= allocation.allocated.time_ns)
        );
    }
    for (id, context) in trace.contexts.iter_enumerated() {
        assert_eq!(trace.devices[context.device].process, context.process);
        assert!(context.parent < Some(id));
    }
}

fn check_calls(trace: &Trace) {
    assert!(trace.calls.raw.is_sorted_by_key(|call| call.start_ns));
    for (id, call) in trace.calls.iter_enumerated() {
        assert!(0 <= call.start_ns && call.start_ns <= call.end_ns);
        let outer = &trace.calls[trace.outermost(id)];
        assert_eq!((outer.depth, outer.stack), (0, call.stack));
        assert!(call.end_ns <= outer.end_ns);
        assert!(call.name.index() < trace.names.len());
        assert!(trace.stacks.frames(call.stack).count() <= trace.stacks.len());
    }
}

fn check_ops(trace: &Trace) {
    assert!(trace.ops.raw.is_sorted_by_key(|op| op.call));
    for (id, op) in trace.ops.iter_enumerated() {
        let call = &trace.calls[op.call.unwrap()];
        let process = trace.process_of(op.stream);
        assert_eq!(trace.threads[call.thread].process, process);
        assert!(0 <= op.start_ns && op.start_ns <= op.end_ns);
        if op.timing == Timing::Untimed {
            assert_eq!((op.start_ns, op.end_ns), (call.start_ns, call.end_ns));
        }
        assert!(!op.joins_batch || trace.ops.raw[id.index() - 1].call == op.call);
        match trace.work(id).kind {
            WorkKind::RecordEvent(event) | WorkKind::WaitEvent(event) => {
                assert_eq!(trace.events[event].process, process);
            }
            WorkKind::Alloc(allocation) | WorkKind::Free(allocation) => {
                assert_eq!(trace.allocations[allocation].process, process);
            }
            WorkKind::Kernel(_) => {}
            _ => assert!(!op.measured),
        }
        for Access {
            region, evidence, ..
        } in trace.accesses_of(id)
        {
            assert!(region.bytes() > 0 && (region.rows == 1 || region.pitch > region.width));
            assert!(*evidence != Evidence::Inferred || (region.bytes() == 1 && !op.measured));
        }
    }
}

fn check_host_events(trace: &Trace) {
    assert!(trace.host_events.is_sorted_by_key(|event| event.time_ns));
    for event in &trace.host_events {
        if let Some(call) = event.call.map(|call| &trace.calls[call]) {
            assert_eq!((call.start_ns, call.thread), (event.time_ns, event.thread));
        }
        let process = match event.kind {
            HostEventKind::SyncStream { stream, .. } => trace.process_of(stream),
            HostEventKind::SyncEvent { event, .. } => trace.events[event].process,
            HostEventKind::SyncContext(context) => trace.contexts[context].process,
            HostEventKind::Alloc(id) | HostEventKind::Free(id) => trace.allocations[id].process,
            HostEventKind::HostFunctionBegin(op) | HostEventKind::HostFunctionEnd(op) => {
                assert_eq!(trace.work(op).kind, WorkKind::HostFunction);
                trace.process_of(trace.ops[op].stream)
            }
            _ => continue,
        };
        assert_eq!(process, trace.threads[event.thread].process);
    }
}

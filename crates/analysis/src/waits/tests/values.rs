//! Streams that wait for a word in memory.

use super::*;
use streamscope_trace::Condition;
use streamscope_trace::StreamKind::NonBlocking;

const FLAG: u64 = 0x1000;

fn write(s: &mut Scenario, stream: StreamId) {
    let (call, address) = (s.call("cuStreamWriteValue32"), FLAG);
    let (value, bytes) = (1, 4);
    let kind = WorkKind::WriteValue {
        address,
        value,
        bytes,
    };
    s.submit(call, stream, "write value", kind, &[]);
}

fn wait(s: &mut Scenario, stream: StreamId) {
    let call = s.at_line(20).call("cuStreamWaitValue32");
    let kind = WorkKind::WaitValue {
        address: FLAG,
        value: 1,
        bytes: 4,
        condition: Condition::AtLeast,
    };
    s.submit(call, stream, "wait for value", kind, &[]);
}

fn largest_category(s: &Scenario) -> (Category, i64) {
    let (category, ns) = find(&s.trace).critical_path.categories[0];
    (category, (ns + MS / 2) / MS)
}

#[test]
fn the_stall_and_the_path_lead_to_the_work_before_the_write_whichever_is_submitted_first() {
    for waits_first in [false, true] {
        let mut s = Scenario::default();
        let (a, b) = (s.stream(NonBlocking), s.stream(NonBlocking));
        let consume = |s: &mut Scenario| {
            wait(s, b);
            kernel(s, b, "consume", MS)
        };
        let early = waits_first.then(|| consume(&mut s));
        let produce = kernel(&mut s, a, "produce", 40 * MS);
        write(&mut s, a);
        let consume = early.unwrap_or_else(|| consume(&mut s));
        delay(&mut s, consume, produce);
        assert_eq!(largest_category(&s), (Category::Kernels, 41));
        assert_eq!(
            stalls(s),
            ["20: cuStreamWaitValue32 value-wait 40.0 ms for produce"]
        );
    }
}

#[test]
fn a_value_that_no_stream_writes_is_an_unseen_wait_and_no_launch_delay() {
    let mut s = Scenario::default();
    let stream = s.stream(NonBlocking);
    wait(&mut s, stream);
    let consume = kernel(&mut s, stream, "consume", MS);
    let op = &mut s.trace.ops[consume];
    (op.start_ns, op.end_ns) = (30 * MS, 31 * MS);
    assert_eq!(largest_category(&s), (Category::UnseenWait, 30));
    assert_eq!(
        stalls(s),
        ["20: cuStreamWaitValue32 value-wait 30.0 ms for Unseen"]
    );
}

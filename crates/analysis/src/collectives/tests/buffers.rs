use super::*;
use crate::hazards::Severity::{Error, Warning};
use crate::hazards::{self, Severity};
use crate::order::Graph;
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::{access, reads, writes};
use streamscope_trace::{Access, Evidence, Memory, Mode, WorkKind};

const SHARE: u64 = 1024;

fn pointer(address: u64) -> Access {
    access(Mode::Unknown, Evidence::Inferred, address, 1)
}

/// Rank 1 of 4 makes a call whose kernel has `accesses` to NCCL's memory and to a buffer. Then
/// another stream has the access `later` to that buffer.
fn verdict(
    name: &str,
    root: i64,
    accesses: impl Fn(u64, u64) -> Vec<Access>,
    later: impl Fn(u64, u64) -> Access,
) -> Option<Severity> {
    let (mut job, _) = job(4);
    let own = job.range(1, "ncclCommRegister", &[], |s| {
        s.malloc(Memory::Device, SHARE)
    });
    let buffer = job.rank(1).malloc(Memory::Device, 8 * SHARE);
    let values = [
        ("NCCL communicator ID", WORLD),
        ("Message size [bytes]", SHARE as i64),
        ("Root", root),
    ];
    job.range(1, name, &values, |s| {
        let kernel =
            WorkKind::Kernel(s.kernel_work("ncclDevKernel_Any(ncclDevKernelArgsStorage<4096>)"));
        let call = s.call("cuLaunchKernelEx");
        s.submit(
            call,
            s.legacy,
            "ncclDevKernel_Any",
            kernel,
            &accesses(own, buffer),
        );
    });
    let s = job.rank(1);
    let side = s.stream(NonBlocking);
    s.kernel(side, "use", &[later(own, buffer)]);
    let mut trace = job.finish();
    complete(&mut trace);
    let findings = hazards::find(&trace, &Graph::of(&trace)).findings;
    findings.iter().map(|finding| finding.severity).max()
}

/// For each share of the buffer: `w` if the call writes it, `r` if it only reads it.
fn shares(name: &str, root: i64, pointers: &[u64]) -> String {
    let arguments = |own, buffer| {
        let buffers = pointers.iter().map(|share| buffer + share * SHARE);
        [own].into_iter().chain(buffers).map(pointer).collect()
    };
    let uses = (0..6).map(|share| {
        let conflicts = |touch: fn(u64, u64) -> Access| {
            verdict(name, root, arguments, |_, buffer| {
                touch(buffer + share * SHARE + 8, 4)
            }) == Some(Error)
        };
        match (conflicts(reads), conflicts(writes)) {
            (true, _) => 'w',
            (_, true) => 'r',
            _ => '-',
        }
    });
    uses.collect()
}

#[test]
fn a_lone_call_touches_what_its_size_and_pointers_say() {
    assert_eq!(shares("ncclAllReduce", 0, &[0]), "w-----");
    assert_eq!(shares("ncclAllReduce", 0, &[2, 0]), "r-w---");
    assert_eq!(shares("ncclAllGather", 0, &[0, 5]), "wwww-r");
    assert_eq!(shares("ncclAllGather", 0, &[0, 1]), "wrww--");
    assert_eq!(shares("ncclReduceScatter", 0, &[5, 0]), "rrrr-w");
    assert_eq!(
        [0, 1].map(|root| shares("ncclBroadcast", root, &[0])),
        ["w-----", "r-----"]
    );
    assert_eq!(
        [0, 1].map(|root| shares("ncclReduce", root, &[1, 0])),
        ["r-----", "rw----"]
    );
    assert_eq!(
        ["ncclSend", "ncclRecv"].map(|name| shares(name, 0, &[0])),
        ["r-----", "w-----"]
    );
    // It would reach past the allocation, so these are not the pointers that they seem.
    assert_eq!(shares("ncclAllGather", 0, &[5, 0]), "------");
}

#[test]
fn a_mere_pointer_to_the_result_is_a_warning() {
    let arguments = |own, buffer| vec![pointer(own), pointer(buffer)];
    let found = verdict("ncclAllReduce", 0, arguments, |_, buffer| {
        pointer(buffer + 16)
    });
    assert_eq!(found, Some(Warning));
}

#[test]
fn of_a_footprint_only_the_programs_memory_counts() {
    let footprint = |own, buffer| vec![writes(own, 64), writes(buffer, 64)];
    assert_eq!(
        verdict("ncclAllReduce", 0, footprint, |own, _| reads(own, 4)),
        None
    );
    assert_eq!(
        verdict("ncclAllReduce", 0, footprint, |_, buffer| reads(buffer, 4)),
        Some(Error)
    );
}

use super::*;
use crate::hazards;
use crate::order::Graph;
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::{reads, writes};
use streamscope_trace::{HostEventKind, Memory, Sharing};

/// Whether there is a finding when two ranks share a buffer and run these scripts: `w`rite or `r`ead
/// it, `a`ll-reduce, `s`end, `g`et, go on in a`n`other stream, or sync the `d`evice.
fn races(scripts: [&str; 2]) -> bool {
    let verdicts = [[0, 9 * MS], [9 * MS, 0]].map(|delays_ns| {
        let (mut job, _) = job(2);
        for (rank, role) in [(0, Sharing::Export), (1, Sharing::Import)] {
            let s = job.rank(rank);
            let (allocation, buffer) =
                (s.trace.allocations.next_key(), s.malloc(Memory::Device, 64));
            s.host_event(HostEventKind::ShareMemory {
                allocation,
                key: 1,
                role,
            });
            s.now_ns += MS + delays_ns[rank];
            let mut stream = s.legacy;
            for letter in scripts[rank].chars() {
                let peer = [("Peer rank", 1 - rank as i64)];
                match letter {
                    'w' => {
                        _ = job
                            .rank(rank)
                            .kernel(stream, "write", &[writes(buffer, 64)])
                    }
                    'r' => _ = job.rank(rank).kernel(stream, "read", &[reads(buffer, 64)]),
                    'a' => _ = job.call(rank, "AllReduce", WORLD, 8, &[]),
                    's' => _ = job.call(rank, "Send", WORLD, 8, &peer),
                    'g' => _ = job.call(rank, "Recv", WORLD, 8, &peer),
                    'n' => stream = job.rank(rank).stream(NonBlocking),
                    _ => _ = job.rank(rank).sync_device(),
                }
            }
        }
        let trace = job.finish();
        !hazards::find(&trace, &Graph::of(&trace))
            .findings
            .is_empty()
    });
    verdicts.contains(&true)
}

#[test]
fn a_collective_orders_shared_memory_whichever_rank_submits_first() {
    for ordered in [
        ["wa", "ar"],
        ["waaw", "ara"],
        ["nwda", "adnr"],
        ["ws", "gr"],
    ] {
        assert!(!races(ordered), "{ordered:?}");
    }
    for racing in [
        ["aw", "ar"],
        ["wa", "ra"],
        ["nwa", "ar"],
        ["wa", "anr"],
        ["wg", "sr"],
        ["waw", "ar"],
    ] {
        assert!(races(racing), "{racing:?}");
    }
}

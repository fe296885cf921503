use crate::recording::*;
use streamscope_trace::load::LoadError;
use streamscope_trace::{GapCause, Timing, Trace};

/// Four chunks of a second and a launch each, and one with the end.
fn four_seconds() -> Recording {
    let mut r = Recording::new();
    for second in 1..=4 {
        r.launch("k", &[]);
        r.checkpoint(second * SECOND);
    }
    r.exit()
}

fn gaps(trace: &Trace) -> Vec<(GapCause, i64, i64)> {
    trace
        .losses
        .gaps
        .iter()
        .map(|gap| (gap.cause, gap.start_ns, gap.end_ns))
        .collect()
}

#[test]
fn a_whole_trace_has_no_losses_whatever_unknown_or_repeated_chunks_it_holds() {
    let mut writer = ChunkWriter::new(1).unwrap();
    let mut chunks = Vec::new();
    for records in &four_seconds().chunks {
        chunks.push(writer.frame(ChunkKind(77), b"from the future").unwrap());
        chunks.extend(vec![
            writer
                .frame(ChunkKind::RECORDS, &payload(records))
                .unwrap();
            2
        ]);
    }
    let trace = load(&file(chunks));
    assert_eq!(
        (trace.ops.len(), gaps(&trace), trace.losses.truncated),
        (4, vec![], false)
    );
}

#[test]
fn a_damaged_chunk_leaves_a_gap_between_the_checkpoints_around_it() {
    let mut chunks = four_seconds().framed(1);
    chunks[1][40] ^= 1;
    let damaged_bytes = chunks[1].len() as u64;
    let trace = load(&file(chunks));
    assert_eq!(gaps(&trace), [(GapCause::Damage, SECOND, 3 * SECOND)]);
    assert_eq!(
        (trace.ops.len(), trace.losses.damaged_bytes),
        (3, damaged_bytes)
    );
    assert!(!trace.losses.truncated);
}

#[test]
fn without_the_definition_of_a_stream_the_order_stays_in_doubt() {
    let trace = load(&file(four_seconds().framed(1).into_iter().skip(1)));
    assert_eq!(
        (trace.ops.len(), gaps(&trace)),
        (3, vec![(GapCause::Damage, 0, i64::MAX)])
    );
}

#[test]
fn a_graph_whose_updates_may_have_been_lost_stays_in_doubt() {
    let mut r = Recording::new();
    r.call(Action::InstantiateGraph {
        executable: 1,
        nodes: Vec::new(),
        auto_free: false,
    });
    (1..=3).for_each(|second| r.checkpoint(second * SECOND));
    r.call(Action::LaunchGraph {
        executable: 1,
        stream: 1,
    });
    let mut chunks = r.exit().framed(1);
    chunks.remove(1);
    assert_eq!(
        gaps(&load(&file(chunks))),
        [(GapCause::Damage, SECOND, i64::MAX)]
    );
}

#[test]
fn nothing_that_a_lost_chunk_may_have_changed_is_relied_on() {
    let mut r = Recording::new();
    r.enqueue(Work::Alloc {
        address: BUFFER,
        bytes: 64,
        on_host: false,
    });
    r.enqueue(Work::Free { address: BUFFER });
    r.enqueue(Work::HostFunction {
        token: 1,
        function: 0,
        user_data: 0,
    });
    let time_ns = r.tick();
    r.push(Record::HostFunctionBegin { token: 1, time_ns });
    (1..=3).for_each(|second| r.checkpoint(second * SECOND));
    r.launch("_Z1kPf", &[BUFFER]);
    let mut chunks = r.exit().framed(1);
    chunks.remove(1);
    let trace = load(&file(chunks));
    assert_eq!(trace.ops.raw[2].timing, Timing::Untimed);
    assert_eq!(trace.accesses_of(3.into()), []);
}

#[test]
fn a_killed_process_truncates_the_trace_only_if_the_launcher_died_too() {
    let chunks = &four_seconds().framed(1)[..2];
    let end = launcher([Record::RunEnd {
        ending: Ending::Signal(9),
        time_ns: 0,
    }]);
    for (chunks, truncated) in [(chunks.to_vec(), true), ([chunks, &end].concat(), false)] {
        let trace = load(&file(chunks));
        assert_eq!(gaps(&trace), [(GapCause::Cut, 2 * SECOND, i64::MAX)]);
        assert_eq!(trace.losses.truncated, truncated);
    }
}

#[test]
fn a_later_gap_record_ends_an_earlier_one_and_the_size_limit_truncates() {
    let mut r = Recording::new();
    for (reason, start_ns, end_ns) in [
        (GapReason::Window, BOOT_NS, i64::MAX),
        (GapReason::Window, BOOT_NS, BOOT_NS + 50),
        (GapReason::SizeLimit, BOOT_NS + 90, i64::MAX),
    ] {
        r.push(Record::Gap {
            reason,
            start_ns,
            end_ns,
        });
        r.push(Record::Dropped {
            device_spans: 1,
            other: 2,
        });
    }
    let trace = load(&r.bytes());
    assert_eq!(
        gaps(&trace),
        [
            (GapCause::Window, 0, 50),
            (GapCause::SizeLimit, 90, i64::MAX)
        ]
    );
    assert_eq!(
        (trace.losses.truncated, trace.losses.dropped_records),
        (true, 9)
    );
}

#[test]
fn every_prefix_gives_its_whole_chunks_and_says_that_it_is_cut() {
    let chunks = four_seconds().framed(1);
    let bytes = file(chunks.clone());
    for cut in FileHeader::BYTES..bytes.len() {
        let whole = (1..=4)
            .filter(|&n| file(chunks[..n].to_vec()).len() <= cut)
            .count();
        let trace = load(&bytes[..cut]);
        assert_eq!((trace.ops.len(), trace.losses.truncated), (whole, true));
    }
}

#[test]
fn a_newer_version_and_a_decompression_bomb_are_refused() {
    let refusal = |bytes: &[u8]| streamscope_trace::load::load(bytes).unwrap_err();
    let newer = refusal(&FileHeader { version: 900 }.to_bytes());
    assert!(newer.to_string().contains("version 900"));

    let (mut writer, zeros) = (ChunkWriter::new(1).unwrap(), vec![0; MAX_CHUNK_BYTES]);
    let bomb = file((0..3).map(|_| writer.frame(ChunkKind::RECORDS, &zeros).unwrap()));
    assert!(matches!(refusal(&bomb), LoadError::Inflated { .. }));
}

#[test]
fn a_record_of_a_later_release_is_skipped_and_is_no_loss() {
    let mut writer = ChunkWriter::new(1).unwrap();
    let section_with_tag_120 = [0, 0, 0, 0, 4, 0, 0, 0, 120, 2, 0xff, 0xff];
    let chunks = four_seconds().chunks.into_iter().map(|records| {
        let payload = [&section_with_tag_120, &payload(&records)[..]].concat();
        writer.frame(ChunkKind::RECORDS, &payload).unwrap()
    });
    let trace = load(&file(chunks));
    assert_eq!(
        (trace.ops.len(), gaps(&trace), trace.losses.damaged_bytes),
        (4, vec![], 0)
    );
    let [notice] = &trace.run.notices[..] else {
        panic!("{:?}", trace.run.notices)
    };
    assert!(notice.text.contains("newer streamscope"));
}

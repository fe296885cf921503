//! How the kind of evidence, and what the trace lacks, set the severity.

use super::*;
use Evidence::{Bound, Inferred, Known, TensorMap};
use Mode::{Atomic, Read, Unknown, Write};

const BOUND: [&str; 1] = ["note race possible-overlap"];

fn unordered(first: &[Access], second: &[Access]) -> Program {
    let (mut p, a, b) = program();
    p.kernel(a, "first", first);
    p.kernel(b, "second", second);
    p
}

#[test]
fn a_conflict_needs_a_writer_and_two_atomics_have_none() {
    for first in [Read, Write, Atomic] {
        for second in [Read, Write, Atomic] {
            let p = unordered(
                &[access(first, Known, 64, 4)],
                &[access(second, Known, 64, 4)],
            );
            let conflicts = first != second || first == Write;
            assert_eq!(p.verdicts(), &RACE[..usize::from(conflicts)]);
        }
    }
}

#[test]
fn an_argument_is_evidence_for_its_own_address_only() {
    let pointer = |mode, address| [access(mode, Inferred, address, 1)];
    assert_eq!(
        unordered(&pointer(Write, 64), &pointer(Read, 64)).verdicts(),
        MAYBE_RACE
    );
    assert_eq!(
        unordered(&pointer(Write, 64), &pointer(Write, 68)).verdicts(),
        NONE
    );
    assert_eq!(
        unordered(&[writes(0, 128)], &pointer(Unknown, 64)).verdicts(),
        MAYBE_RACE
    );
    let no_writer = unordered(&pointer(Unknown, 64), &pointer(Unknown, 64));
    assert_eq!(no_writer.verdicts(), NONE);
    assert_eq!(find(&no_writer.trace).coverage.pairs_not_judged, 1);
}

#[test]
fn a_stale_word_that_points_into_a_freed_block_is_no_access() {
    let (mut p, a, b) = program();
    let (block, buffer) = (p.block(Framework::PyTorch), p.buffer);
    p.drop_block(block);
    p.kernel(a, "padded", &[access(Unknown, Inferred, buffer, 1)]);
    p.block(Framework::PyTorch);
    p.produce(b);
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn columns_and_alternate_elements_are_apart() {
    let strided = |first, width, pitch| {
        [Access {
            region: Region::strided(first, width, 1000, pitch),
            ..writes(0, 0)
        }]
    };
    assert_eq!(
        unordered(&strided(0, 4, 8), &strided(4, 4, 8)).verdicts(),
        NONE
    );
    assert_eq!(
        unordered(&strided(0, 256, 512), &strided(256, 256, 512)).verdicts(),
        NONE
    );
    assert_eq!(
        unordered(&strided(0, 4, 8), &strided(4, 4, 12)).verdicts(),
        RACE
    );
}

#[test]
fn a_bound_is_a_note_and_a_tensor_map_is_known_against_the_whole_tensor() {
    let (bound, map) = (
        [access(Write, Bound, 0, 128)],
        [access(Write, TensorMap, 0, 128)],
    );
    assert_eq!(unordered(&bound, &[reads(0, 128)]).verdicts(), BOUND);
    assert_eq!(unordered(&map, &[reads(0, 128)]).verdicts(), RACE);
    assert_eq!(unordered(&map, &[reads(0, 64)]).verdicts(), BOUND);
    assert_eq!(unordered(&map, &map).verdicts(), BOUND);
    let coverage = find(&unordered(&bound, &[reads(0, 128)]).trace).coverage;
    assert_eq!((coverage.kernels, coverage.kernels_exact), (2, 1));
}

#[test]
fn a_texture_is_known_against_a_whole_write_or_a_filled_surface() {
    use streamscope_trace::Evidence::{Texture, WholeSurface};
    let [sampled, painted, filled] = [(Read, Texture), (Write, Texture), (Write, WholeSurface)]
        .map(|(mode, evidence)| [access(mode, evidence, 0, 128)]);
    for (first, second, expected) in [
        ([writes(0, 128)], sampled, RACE),
        ([writes(0, 64)], sampled, BOUND),
        (filled, sampled, RACE),
        (painted, sampled, BOUND),
        (painted, [reads(0, 128)], RACE),
        (filled, painted, BOUND),
        (filled, [reads(0, 64)], BOUND),
    ] {
        assert_eq!(unordered(&first, &second).verdicts(), expected);
        assert_eq!(unordered(&second, &first).verdicts(), expected);
    }
}

#[test]
fn a_later_bound_does_not_hide_an_earlier_known_write() {
    let verdicts = across(|p, a, _| {
        let buffer = p.buffer;
        p.kernel(a, "scatter", &[access(Write, Bound, buffer, SIZE)]);
    });
    assert_eq!(verdicts, [RACE[0], BOUND[0]]);
}

#[test]
fn kernels_that_meet_on_an_atomic_word_may_be_ordered_by_it() {
    let flag = access(Atomic, Known, 1024, 4);
    assert_eq!(
        unordered(&[writes(0, 128), flag], &[reads(0, 128), flag]).verdicts(),
        MAYBE_RACE
    );
    assert_eq!(unordered(&[flag], &[reads(1024, 4)]).verdicts(), RACE);
}

#[test]
fn an_unmodelled_call_lowers_only_the_findings_that_span_it() {
    let (mut p, a, b) = program();
    p.host_call("cuFutureSync", HostEventKind::Unmodelled);
    p.produce(a);
    p.consume(b);
    assert_eq!(p.verdicts(), RACE);
    assert!(p.has_limit(Limit::UnmodelledCalls(p.named("cuFutureSync"))));
    assert_eq!(
        across(|p, _, _| _ = p.host_call("cuFutureSync", HostEventKind::Unmodelled)),
        MAYBE_RACE
    );
}

#[test]
fn nothing_is_judged_across_a_gap_and_all_is_after_it() {
    for cause in [GapCause::Window, GapCause::Damage, GapCause::Overflow] {
        let (mut p, a, b) = program();
        let event = p.event();
        p.produce(a);
        p.gap(cause);
        p.wait(b, event);
        p.consume(b);
        assert_eq!(p.verdicts(), NONE);
        assert!(p.has_limit(Limit::PairsAcrossGaps(1)));
        assert_eq!(
            find(&p.trace).coverage.is_whole(),
            cause == GapCause::Window
        );
        p.produce(a);
        assert_eq!(p.verdicts(), RACE);
    }
}

#[test]
fn an_imported_trace_says_that_it_was_not_searched() {
    let mut p = unordered(&[writes(0, 4)], &[writes(0, 4)]);
    p.set_capabilities(Capabilities::IMPORTED);
    assert_eq!(p.verdicts(), NONE);
    assert_eq!(find(&p.trace).coverage.checked, Checked::NoProcess);

    p.new_process();
    let [a, b] = [NonBlocking; 2].map(|kind| p.stream(kind));
    p.produce(a);
    p.consume(b);
    assert_eq!(p.verdicts(), RACE);
    assert_eq!(find(&p.trace).coverage.checked, Checked::AllBut(1));
}

#[test]
fn a_loop_gives_one_finding_for_both_directions() {
    let (mut p, a, b) = program();
    for _ in 0..50 {
        p.at_line(10);
        p.produce(a);
        p.consume(b);
    }
    let findings = p.findings();
    assert_eq!(
        findings
            .iter()
            .map(|finding| finding.count)
            .collect::<Vec<_>>(),
        [99]
    );
    assert!(explanation(&findings[0]).also_reversed);
}

//! The CPU's accesses that were only noticed, and those that flags or polling may have ordered.

use super::*;
use Memory::Pinned;

const PAGE: u32 = 4096;

/// A program with a pinned buffer, and a download into its first `bytes`.
fn downloading(bytes: u64) -> (Program, u64) {
    let (mut p, a, _) = program();
    let (pinned, buffer) = (p.malloc(Pinned, SIZE), p.buffer);
    p.copy_async(a, pinned, buffer, bytes);
    (p, pinned)
}

impl Program {
    fn noticed(&mut self, mode: Mode, address: u64, bytes: u32, since_ns: i64) {
        self.now_ns += 10;
        let window_ns = self.now_ns - since_ns;
        self.host_event(HostEventKind::CpuAccess {
            address,
            bytes,
            mode,
            window_ns,
        });
    }

    fn page_used(&mut self, address: u64) {
        self.noticed(Mode::Read, address, PAGE, self.now_ns);
    }

    /// A measured kernel that uses a word of pinned memory.
    fn flag_kernel(&mut self, stream: StreamId, mode: Mode, is_volatile: bool) -> u64 {
        let flag = self.malloc(Pinned, 4);
        let op = self.kernel(stream, "flag", &[access(mode, Evidence::Known, flag, 4)]);
        (
            self.trace.ops[op].measured,
            self.trace.ops[op].is_system_scoped,
        ) = (true, is_volatile);
        flag
    }
}

#[test]
fn a_used_page_is_a_race_only_if_the_work_writes_all_of_it() {
    for (bytes, expected) in [(SIZE, &HOST_RACE[..]), (100, &NONE)] {
        let (mut p, pinned) = downloading(bytes);
        p.page_used(pinned);
        assert_eq!(p.verdicts(), expected);
        assert_eq!(p.has_limit(Limit::GrazedOperations(1)), expected.is_empty());
    }
}

#[test]
fn what_may_have_happened_before_the_work_was_submitted_is_no_race() {
    let (mut p, pinned) = downloading(SIZE);
    p.noticed(Mode::Read, pinned, PAGE, 0);
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn a_change_is_the_cpus_unless_a_kernel_may_have_made_it() {
    for (is_written, is_known_before, expected) in [
        (false, false, &HOST_RACE[..]),
        (true, true, &HOST_RACE),
        (true, false, &NONE),
    ] {
        let (mut p, a, b) = program();
        let (pinned, buffer) = (p.malloc(Pinned, SIZE), p.buffer);
        let kernel = p.kernel(
            b,
            "fill",
            &[writes(if is_written { pinned } else { buffer }, SIZE)],
        );
        p.trace.ops[kernel].measured = true;
        if is_known_before {
            p.sync_stream(b);
        }
        p.link(b, a);
        p.copy_async(a, buffer, pinned, SIZE);
        let since_ns = p.now_ns;
        p.sync_stream(b);
        p.noticed(Mode::Write, pinned + 5, 1, since_ns);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn coming_back_to_the_first_address_is_polling_and_going_on_is_not() {
    for (offsets, expected) in [(&[8, 8, 0, 4][..], &NONE[..]), (&[0, 4, 8, 8], &HOST_RACE)] {
        let (mut p, pinned) = downloading(SIZE);
        for offset in offsets {
            p.at_line(50).now_ns += 10;
            p.cpu(Mode::Read, pinned + offset);
        }
        assert_eq!(p.verdicts(), expected);
        assert_eq!(p.has_limit(Limit::PolledOperations(1)), expected.is_empty());
    }
}

#[test]
fn reading_each_new_download_once_is_no_polling() {
    let (mut p, pinned) = downloading(SIZE);
    let (a, buffer) = (p.a, p.buffer);
    p.page_used(pinned);
    p.copy_async(a, pinned, buffer, SIZE);
    p.page_used(pinned);
    assert!(p.verdicts().contains(&HOST_RACE[0].into()));
}

#[test]
fn a_flag_behind_the_work_may_order_the_cpu() {
    for (is_volatile, polls, expected) in [
        (true, 0, &NONE[..]),
        (false, 2, &NONE),
        (false, 0, &HOST_RACE),
    ] {
        let (mut p, pinned) = downloading(SIZE);
        let flag = p.flag_kernel(
            p.a,
            if is_volatile {
                Mode::Atomic
            } else {
                Mode::Write
            },
            is_volatile,
        );
        (0..polls).for_each(|_| p.noticed(Mode::Read, flag, 4, p.now_ns));
        p.page_used(pinned);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn a_kernel_that_polls_holds_back_only_the_work_behind_it() {
    for (is_same_stream, expected) in [(true, &NONE[..]), (false, &HOST_RACE)] {
        let (mut p, a, b) = program();
        let (pinned, buffer) = (p.malloc(Pinned, SIZE), p.buffer);
        p.flag_kernel(if is_same_stream { a } else { b }, Mode::Read, true);
        p.copy_async(a, buffer, pinned, SIZE);
        p.cpu(Mode::Write, pinned);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn a_host_function_that_has_returned_holds_nothing_back() {
    let (mut p, a, _) = program();
    let (pinned, buffer) = (p.malloc(Pinned, SIZE), p.buffer);
    let function = p.host_function(a, "log", None);
    p.copy_async(a, pinned, buffer, SIZE);
    p.run(function, |_| {});
    p.page_used(pinned);
    assert_eq!(p.verdicts(), HOST_RACE);
}

#[test]
fn a_race_that_was_trapped_is_not_reported_again_without_its_line() {
    let (mut p, a, _) = program();
    let (pinned, buffer) = (p.malloc(Pinned, SIZE), p.buffer);
    p.copy_async(a, buffer, pinned, SIZE);
    let since_ns = p.now_ns;
    p.cpu(Mode::Write, pinned);
    p.noticed(Mode::Write, pinned, 1, since_ns);
    assert_eq!(
        Vec::from_iter(p.findings().iter().map(|finding| finding.count)),
        [1]
    );
}

//! Whether the process is in a state in which protecting pages cannot change what it does.

use super::span::Span;
use super::system::{Disposition, Signals, only};
use crate::check::watch::unseen::Obstacle;
use std::ffi::c_int;
use std::fs;

/// The signals that an instruction can cause. They are all ours while the trap is armed.
pub const FAULTS: [c_int; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
];
/// Room for a frame of the program's handler with one of ours on top.
const ROOMY_STACK_BYTES: usize = 16 << 10;

pub fn faults() -> Signals {
    FAULTS.into_iter().map(only).sum()
}

/// `mask` is the main thread's own. No handler may run between this and arming.
pub fn check(mask: Signals, spans: &[Span]) -> Result<(), Obstacle> {
    check_signals(mask).ok_or(Obstacle::Signals)?;
    // A thread that slept at both looks, and has not run between them, was asleep together with all others.
    let sleepers = sleepers().ok_or(Obstacle::Threads)?;
    if self::sleepers() != Some(sleepers) {
        return Err(Obstacle::Threads);
    }
    let read = |path| {
        fs::read(path)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .map_err(|_| Obstacle::System)
    };
    if !read("/proc/self/status")?.contains("\nTracerPid:\t0\n") {
        return Err(Obstacle::Debugger);
    }
    let stack = &raw const mask as u64;
    are_plain(&read("/proc/self/maps")?, spans, stack)
        .then_some(())
        .ok_or(Obstacle::Mappings)
}

fn check_signals(mask: Signals) -> Option<()> {
    // SAFETY: the struct is a local, of which all zeroes is a valid value.
    let stack = unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack);
        stack
    };
    let is_cramped = stack.ss_flags & libc::SS_DISABLE == 0 && stack.ss_size < ROOMY_STACK_BYTES;
    let is_harmless = |signal| {
        let disposition = Disposition::of(signal);
        match signal {
            // The program may dispatch system calls itself.
            libc::SIGSYS => !disposition.is_caught(),
            _ if FAULTS.contains(&signal) || !disposition.is_caught() => true,
            // The handler must run on this thread, with our signals open, and be known by its mask.
            _ => {
                mask & only(signal) == 0
                    && disposition.mask & faults() == 0
                    && disposition.flags & libc::SA_NODEFER as u64 == 0
                    && !(is_cramped && disposition.flags & libc::SA_ONSTACK as u64 != 0)
            }
        }
    };
    (mask & faults() == 0 && (1..=Signals::BITS as c_int).all(is_harmless)).then_some(())
}

/// The program's other threads with their time on a CPU, if each sleeps until this process wakes it.
fn sleepers() -> Option<Vec<(i32, i64)>> {
    let mut sleepers = Vec::new();
    for entry in fs::read_dir("/proc/self/task").ok()? {
        let entry = entry.ok()?;
        let thread: i32 = entry.file_name().to_str()?.parse().ok()?;
        let read = |file| fs::read_to_string(entry.path().join(file)).ok();
        // A thread that has ended has no name.
        let is_programs = read("comm").is_some_and(|name| !is_tools(name.trim_end()));
        if is_programs && thread as u32 != std::process::id() {
            let before_ns = cpu_time_ns(thread);
            if !waits_for_wake(&read("syscall")?) || cpu_time_ns(thread) != before_ns {
                return None;
            }
            sleepers.push((thread, before_ns));
        }
    }
    Some(sleepers)
}

fn cpu_time_ns(thread: i32) -> i64 {
    const THREAD_SCHEDULER_CLOCK: i32 = 6;
    crate::clock::read(!thread << 3 | THREAD_SCHEDULER_CLOCK)
}

/// Our threads and the driver's run none of the program's code but host functions.
fn is_tools(name: &str) -> bool {
    let is_number =
        |digits: &str| digits.len() == 11 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    name.starts_with("sscope-")
        || name == "cuda-EvtHandlr"
        || name.strip_prefix("cuda").is_some_and(is_number)
}

/// Whether a thread's `syscall` file shows it on a futex of this process alone, with no timeout.
fn waits_for_wake(call: &str) -> bool {
    let mut words = call.split(' ');
    let is_futex = words.next().and_then(|number| number.parse().ok()) == Some(libc::SYS_futex);
    let mut arguments = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (Some(Some(operation)), Some(Some(0))) = (arguments.nth(1), arguments.nth(1)) else {
        return false;
    };
    let waits =
        [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].map(|wait| wait | libc::FUTEX_PRIVATE_FLAG);
    is_futex && waits.contains(&(operation as c_int & !libc::FUTEX_CLOCK_REALTIME))
}

/// Whether the spans may be read and written as yet, and nothing uses memory without a system call of the moment.
fn are_plain(maps: &str, spans: &[Span], stack: u64) -> bool {
    let is_plain = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        let mapping = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let is_watched = spans
            .iter()
            .any(|span| span.pages.start < mapping.end && mapping.start < span.pages.end);
        let is_queue = rest.ends_with("[io_uring]") || rest.ends_with("[aio] (deleted)");
        Some(!is_queue && (!is_watched || rest.starts_with("rw-") && !mapping.contains(&stack)))
    };
    maps.lines().all(|line| is_plain(line) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;
    use streamscope_format::Region;

    #[test]
    fn only_an_endless_private_wait_is_sleep() {
        let calls = [
            "202 0x5555 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x7f00",
            "202 0x5555 0x189 0x0 0x0 0x0 0xffffffff 0x7ffc 0x7f00",
            "202 0x5555 0x189 0x0 0x7ffd 0x0 0xffffffff 0x7ffc 0x7f00",
            "202 0x5555 0x109 0x0 0x0 0x0 0xffffffff 0x7ffc 0x7f00",
            "0 0x3 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x7f00",
            "running",
        ];
        assert_eq!(
            calls.map(waits_for_wake),
            [true, true, false, false, false, false]
        );
    }

    #[test]
    fn a_programs_thread_is_not_taken_for_the_drivers() {
        assert_eq!(
            ["cuda00001400006", "cuda_worker", "cudafeed"].map(is_tools),
            [true, false, false]
        );
    }

    #[test]
    fn own_protection_stacks_and_queues_forbid_the_trap() {
        let spans = [Span {
            pages: 0x2000..0x3000,
            region: Region::contiguous(0x2000, 4),
            forbids_reading: true,
            is_exact: true,
            has_tripwire: false,
        }];
        let plain = "1000-2000 r--p 0 00:00 0\n2000-4000 rw-s 0 00:01 5 /dev/zero (deleted)\n";
        assert!(are_plain(plain, &spans, 0x9000));
        assert!(!are_plain(plain, &spans, 0x3800));
        assert!(!are_plain(&plain.replace("rw-s", "r--s"), &spans, 0x9000));
        assert!(!are_plain(
            &format!("{plain}5000-6000 rw-s 0 00:0e 9 anon_inode:[io_uring]\n"),
            &spans,
            0x9000
        ));
    }
}

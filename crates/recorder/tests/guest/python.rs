//! Python's stacks and the frameworks' hooks, in each interpreter that `TEST_PYTHONS` lists.
//!
//! The programs print what the trace should hold, by the interpreter's own account of its frames.

use crate::interpreters::{pythons, record};
use crate::recording::Recording;
use streamscope_format::{Record, settings};

/// As the programs print them, in the order of their addresses.
fn blocks(recording: &Recording) -> Vec<String> {
    let stack = |id| recording.python_stack(id).join(" < ");
    let mut blocks: Vec<String> = (recording.records.iter())
        .filter_map(|record| match *record {
            Record::BlockAlloc {
                framework,
                address,
                bytes,
                stack: id,
                ..
            } => Some(format!(
                "{address:06} {framework:?} {bytes} at {}",
                stack(id)
            )),
            Record::BlockFree {
                address, stack: id, ..
            } => Some(format!("{address:06} freed at {}", stack(id))),
            _ => None,
        })
        .collect();
    blocks.sort();
    blocks
}

fn check(program: &str, variables: &[(&str, &str)]) {
    for python in pythons() {
        let recording = record(&python, program, variables);
        let mut expected: Vec<&str> = recording.stdout.lines().collect();
        expected.sort();
        let found = blocks(&recording);
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(found, expected, "{python:?}");
        }
        assert!(
            !found.is_empty() && found.len() == expected.len(),
            "{python:?}: {found:#?}, not {expected:#?}"
        );
        assert_eq!(recording.limitations(), [""; 0], "{python:?}");
    }
}

#[test]
fn stacks_are_the_interpreters_own() {
    check("stacks.py", &[]);
}

#[test]
fn autograd_threads_get_the_site_of_their_backward_pass() {
    check("backward.py", &[]);
    check("backward.py", &[("RELEASE", ".later")]);
}

#[test]
fn cupy_pools_are_heard_on_every_thread() {
    check("cupy_pool.py", &[]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn rmm_pools_are_heard_in_the_libraries_that_make_them() {
    check("rmm_pool.py", &[]);
}

#[test]
fn threads_that_share_a_function_get_its_lines() {
    check("parallel.py", &[]);
}

#[test]
fn only_blocks_that_live_to_see_the_window_are_written() {
    check("window.py", &[(settings::NVTX_RANGE, "window")]);
}

#[test]
fn a_forked_child_loses_nothing_at_its_hard_exit() {
    check("forked_child.py", &[]);
}

#[test]
fn daemon_threads_may_outlive_the_interpreter() {
    for python in pythons() {
        let mut recording = record(&python, "shutdown.py", &[]);
        recording
            .records
            .retain(|record| matches!(record, Record::BlockAlloc { address: 1, .. }));
        assert_eq!(blocks(&recording), [recording.stdout.trim()], "{python:?}");
    }
}

#[test]
#[ignore = "needs the interpreters that TEST_UNREADABLE_PYTHONS lists"]
fn other_interpreters_get_native_frames_and_a_notice() {
    for python in std::env::split_paths(&std::env::var_os("TEST_UNREADABLE_PYTHONS").unwrap()) {
        let recording = record(&python, "stacks.py", &[]);
        let blocks = blocks(&recording);
        assert!(
            !blocks.is_empty() && blocks.iter().all(|block| block.ends_with(" at ")),
            "{python:?}"
        );
        let notices = recording.limitations();
        assert!(
            matches!(notices[..], [only] if only.starts_with("call sites are native frames")),
            "{notices:?}"
        );
    }
}

//! The thread that turns busy threads' notes into records. The writer sees to the rest.

use super::shared::shared;
use super::thread_log::{FULL_BYTES, WAKE_BYTES};
use super::writer;
use crate::worker::Worker;
use std::time::Duration;

static ENCODER: Worker = Worker::new();

/// Without it, each thread encodes for itself.
pub(super) fn start() {
    let _ = ENCODER.start("sscope-encode", Duration::MAX, encode);
}

pub(super) fn wake() {
    ENCODER.wake();
}

fn encode() {
    let logs = shared().logs.clone();
    for mut backlog in logs.iter().filter_map(|log| log.try_lock()) {
        // A full log is left to its thread, which then waits for the writer.
        if backlog.log.records.len() < FULL_BYTES {
            backlog.catch_up();
        }
        if backlog.log.records.len() >= WAKE_BYTES {
            writer::wake();
        }
    }
}

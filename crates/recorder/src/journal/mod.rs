//! Collects records from every thread and appends them to the trace file.
//!
//! Each thread encodes into a log of its own. Ten times a second the writer gathers all logs into
//! one chunk, so that any prefix of the file is a consistent cut through the threads.

mod output;
mod shared;
mod thread_log;
mod worker;
mod writer;

pub use output::{APPEND_BY_PRELOAD, share_output_with_children};
pub use shared::{define, intern, intern_module, intern_stack, notice, watch_forks};
pub use thread_log::{OpenCall, emit, outermost_call, thread_id, with_log};
pub use worker::Worker;
pub use writer::{is_started, start, write_now};

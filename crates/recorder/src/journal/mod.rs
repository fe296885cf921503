//! Collects records from every thread and appends them to the trace file.
//!
//! Each thread jots notes, which are encoded into a log of its own. Ten times a second the writer
//! gathers all logs into one chunk, so that any prefix of the file is a consistent cut through the
//! threads.

mod encoder;
mod notebook;
mod notes;
mod output;
mod ring;
mod shared;
mod thread_log;
mod worker;
mod writer;

pub use notebook::{
    Notebook, act, emit, emit_later, outermost_call, thread_id, with_log, with_notebook,
};
pub use notes::{Note, Origin};
pub use output::{APPEND_BY_PRELOAD, share_output_with_children};
pub use shared::{define, intern, intern_module, intern_stack, notice, watch_forks};
pub use worker::Worker;
pub use writer::{is_started, start, write_now};

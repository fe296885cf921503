//! Collects records from every thread and appends them to the trace file.
//!
//! Each thread jots notes, which are encoded into a log of its own. Ten times a second the writer
//! gathers all logs into one chunk, so that any prefix of the file is a consistent cut through the
//! threads.

mod encoder;
mod forks;
mod notebook;
mod notes;
mod output;
mod ring;
mod shared;
mod thread_log;
mod writer;

pub use forks::watch_forks;
pub use notebook::{
    Notebook, act, emit, emit_later, is_in_call, outermost_call, thread_id, with_log, with_notebook,
};
pub use notes::{Note, Origin};
pub use output::share_output_with_children;
pub use shared::{Place, split_stack};
pub use shared::{define, intern, intern_module, intern_stack, is_started, notice};
pub use writer::{has_call_in_progress, write_now};

/// Opens the file and starts our threads. `each_period` runs before each gathering of the logs.
pub fn start(each_period: fn()) -> Result<(), String> {
    writer::start(each_period)?;
    encoder::start();
    Ok(())
}

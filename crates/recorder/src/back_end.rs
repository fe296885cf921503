//! What the recorder needs from CUPTI or the Sanitizer API, and the thread that collects from it.
//!
//! Collecting has a thread apart from the writer's, because it can hang: a crashed thread may hold
//! one of NVIDIA's locks. The calls recorded so far still reach the file then.

use crate::worker::Worker;
use cupti_sys::{CUgraphNode, LoadError};
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

/// The source of calls and device records.
pub trait BackEnd: Sync {
    /// How often [`BackEnd::collect`] should run.
    fn period(&self) -> Duration;

    /// Moves what the device has finished into the journal. After `is_last`, it is not called again.
    fn collect(&self, is_last: bool);

    /// Names a node of the graph that this thread has just instantiated, as device records will.
    fn span_key(&self, node: CUgraphNode) -> u64;

    /// The program is about to destroy a context, or may be.
    fn before_context_ends(&self);

    /// The exit handlers are about to run in a forked child, or from within a CUDA call.
    fn exits_oddly(&self) {}

    /// Waits for the kernels whose accesses are being measured, without ordering anything.
    fn await_kernels(&self, _limit: Duration) {}

    /// What another profiler may call in place of CUPTI's functions, by their names, given the
    /// `cuptiSubscribe` that it is bound to. None if it must be turned away.
    fn stand_ins(&self, _subscribe: usize) -> Vec<(&'static CStr, usize)> {
        Vec::new()
    }
}

static ATTACHED: OnceLock<&'static dyn BackEnd> = OnceLock::new();
static COLLECTOR: Worker = Worker::new();

/// The first of `candidates` that is the library called `name`. For another, `load` gives None.
pub fn first_usable<Library>(
    name: &str,
    candidates: impl IntoIterator<Item = PathBuf>,
    load: impl Fn(&Path) -> Result<Option<Library>, LoadError>,
    remedy: &str,
) -> Result<(Library, PathBuf), String> {
    let mut cause = format!("{name} was not found");
    for path in candidates {
        match load(&path) {
            Ok(Some(library)) => return Ok((library, path)),
            Ok(None) => cause = format!("{} is not {name}", path.display()),
            Err(error) => cause = format!("{name} could not be loaded: {error}"),
        }
    }
    Err(format!("{cause}: {remedy}"))
}

pub fn get() -> Option<&'static dyn BackEnd> {
    ATTACHED.get().copied()
}

pub fn run(back_end: &'static dyn BackEnd) {
    ATTACHED.get_or_init(|| back_end);
    let mut has_ended = false;
    let started = COLLECTOR.start("sscope-collect", back_end.period(), move || {
        // NVIDIA's libraries tear themselves down after our exit handler.
        if !has_ended {
            has_ended = crate::phase::is_ending();
            back_end.collect(has_ended);
        }
    });
    if let Err(error) = started {
        let text =
            format!("device work is missing, as no thread could be started to collect it: {error}");
        crate::journal::notice(streamscope_format::NoticeKind::Limitation, text);
    }
}

pub fn is_collecting() -> bool {
    COLLECTOR.is_started()
}

/// Whether a collection that began after this call finished in time. Safe in a signal handler.
pub fn collect_now(limit: Duration) -> bool {
    COLLECTOR.run_now(limit)
}

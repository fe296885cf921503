//! The pieces that sentences are built from.

use std::borrow::Cow;
use streamscope_analysis::waits::Category;
use streamscope_trace::units::{bytes, shortened};
use streamscope_trace::{Api, Call, NameId, OpId, StreamId, ThreadId, Trace, WorkKind};

/// A name from the traced program, at a length that fits in a sentence.
pub(crate) fn name(trace: &Trace, id: NameId) -> Cow<'_, str> {
    shortened(trace.name(id))
}

/// `kernel produce`, `host function fill`, `upload of 4 MiB`.
pub(crate) fn describe(trace: &Trace, op: OpId) -> String {
    let work = trace.work(op);
    let name = name(trace, work.name);
    match &work.kind {
        WorkKind::Kernel(_) => format!("kernel {name}"),
        WorkKind::HostFunction if name.starts_with("host function") => name.into(),
        WorkKind::HostFunction => format!("host function {name}"),
        WorkKind::Copy(copy) => format!("{} of {}", copy.label(), bytes(copy.bytes)),
        WorkKind::Memset { bytes: count, .. } => format!("memset of {}", bytes(*count)),
        _ => name.into(),
    }
}

/// `stream 13`, `the legacy stream`.
pub(crate) fn stream(trace: &Trace, id: StreamId) -> String {
    shortened(&trace.stream_label(id)).into()
}

/// `the main thread`, `thread 4012 (worker)`.
pub(crate) fn thread(trace: &Trace, id: ThreadId) -> String {
    let thread = &trace.threads[id];
    match thread.name.as_str() {
        _ if thread.os_id == trace.processes[thread.process].pid => "the main thread".into(),
        "" => format!("thread {}", thread.os_id),
        name => format!("thread {} ({})", thread.os_id, shortened(name)),
    }
}

/// The name of what a failed call returned: in its own API if it has one there.
///
/// The table is generated, since a crate of bindings would bring CUDA's whole API to the reading
/// side, and turn a number into one of its enums only by `transmute`.
pub fn error_name(call: &Call) -> String {
    let code = call.outcome.0.to_string();
    let table = include_str!("error_names.txt").lines();
    let mut names = table.filter_map(|line| line.strip_prefix(&code)?.strip_prefix(' '));
    let name = names.find(|name| call.api == Api::Runtime || name.starts_with("CUDA_"));
    name.map_or_else(|| format!("error {code}"), String::from)
}

/// The name of a part of the critical path.
pub fn category(category: Category) -> &'static str {
    match category {
        Category::StartUp => "start-up",
        Category::HostCode => "host code",
        Category::CudaCalls => "CUDA calls",
        Category::LaunchDelay => "launch delay",
        Category::UnseenWait => "unseen waits",
        Category::Kernels => "kernels",
        Category::Copies => "copies and memsets",
        Category::HostFunctions => "host functions",
    }
}

/// `1 error`, `2 errors`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// `1 wait is`, `2 waits are`.
pub(crate) fn with_verb(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// `83%`, `0.4%`, `<0.1%`.
pub fn percent(part: i64, whole: i64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        0.0 => "0%".into(),
        ..0.1 => "<0.1%".into(),
        share @ ..9.95 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}

//! The pieces that sentences are built from.

use std::borrow::Cow;
use streamscope_analysis::waits::Category;
use streamscope_trace::units::{bytes, shortened};
use streamscope_trace::{NameId, OpId, Trace, WorkKind};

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

/// `83%`, `0.4%`, `<0.1%`.
pub(crate) fn percent(part: i64, whole: i64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        0.0 => "0%".into(),
        ..0.1 => "<0.1%".into(),
        share @ ..9.95 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}

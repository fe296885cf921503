//! What the report says of a stall.

use streamscope_trace::units::bytes;
use streamscope_trace::{OpId, Trace, WorkKind};

/// `kernel produce`, `host function fill`, `upload of 4 MiB`.
pub fn describe(trace: &Trace, op: OpId) -> String {
    let work = trace.work(op);
    let name = trace.name(work.name);
    match &work.kind {
        WorkKind::Kernel(_) => format!("kernel {name}"),
        WorkKind::HostFunction if name.starts_with("host function") => name.into(),
        WorkKind::HostFunction => format!("host function {name}"),
        WorkKind::Copy(copy) => format!("{} of {}", copy.label(), bytes(copy.bytes)),
        WorkKind::Memset { bytes: count, .. } => format!("memset of {}", bytes(*count)),
        _ => name.into(),
    }
}

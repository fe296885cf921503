//! What each category of event stands for.

use super::event::{Event, word};
use crate::dialect::category;
use streamscope_trace::{Api, SliceKind};

/// What an event's category makes of it.
pub enum Class {
    Call(Api),
    Work(WorkClass),
    Sync,
    Slice(SliceKind),
    /// The profiler's own bookkeeping, and what we work out again.
    Ignored,
}

/// The sorts of work that have a category of their own.
pub enum WorkClass {
    Kernel,
    Copy,
    Memset,
    HostFunction,
    Other,
}

/// The capitalised categories are those of older profilers.
pub fn classify(event: &Event) -> Class {
    match event.category() {
        category::RUNTIME | "Runtime" => Class::Call(Api::Runtime),
        category::DRIVER => Class::Call(Api::Driver),
        category::KERNEL | "Kernel" => Class::Work(WorkClass::Kernel),
        category::COPY | "Memcpy" => Class::Work(WorkClass::Copy),
        category::MEMSET | "Memset" => Class::Work(WorkClass::Memset),
        category::HOST_FUNCTION => Class::Work(WorkClass::HostFunction),
        category::OTHER_WORK => Class::Work(WorkClass::Other),
        category::SYNC => Class::Sync,
        category::FINDING | category::SAMPLE | category::STALL => Class::Ignored,
        "Trace"
        | "overhead"
        | "gpu_user_annotation"
        | "cuda_event"
        | "cuda_profiler_range"
        | "cpu_instant_event" => Class::Ignored,
        _ if matches!(word(&event.s), Some("g" | "p")) => Class::Ignored,
        category::ANNOTATION => Class::Slice(SliceKind::Range),
        category::OPERATOR | "Operator" => Class::Slice(SliceKind::Operator),
        category::FUNCTION => Class::Slice(SliceKind::Function),
        category::COLLECTION => Class::Slice(SliceKind::GarbageCollection),
        category::COMPILATION => Class::Slice(SliceKind::Compilation),
        _ => Class::Slice(SliceKind::Other),
    }
}

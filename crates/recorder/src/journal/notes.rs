//! What a thread jots down while the program waits, to become records later.
//!
//! Between two calls, a program's own work evicts ours from the caches and the branch predictor,
//! so a record costs several times as much to build there as in a batch on another thread.

use streamscope_format::{Action, Api, Framework, Record, SliceKind, Work};

/// A record takes several, of which the one with its time comes last.
pub enum Note {
    /// For the next `Enter`. A call without one shares that of the outermost, less the stack.
    Origin {
        correlation: i64,
        stack: u32,
        is_kept: bool,
    },
    /// What the next `Enter` attempts, or what the next `Return` has done.
    Action(Box<Action>),
    /// As `Action`, for a launch. The next four kinds fill it in.
    Kernel {
        stream: u32,
        name: u32,
        dynamic_shared_bytes: u32,
        programmatic: bool,
    },
    Grid([u32; 3]),
    Block([u32; 3]),
    EarlyEvent(u64),
    Pointer {
        parameter: u16,
        embedded: bool,
        address: u64,
    },
    Enter {
        api: Api,
        name: u32,
        time_ns: i64,
    },
    /// Ends the open call at `depth`, and any in it that never returned.
    Return {
        depth: u16,
        was_captured: bool,
        result: u32,
        time_ns: i64,
    },
    /// Of the block in the next `BlockAlloc` or `BlockFree`.
    Address(u64),
    Bytes(u64),
    BlockAlloc {
        framework: Framework,
        stack: u32,
        time_ns: i64,
    },
    BlockFree {
        stack: u32,
        time_ns: i64,
    },
    /// Of the next `SliceBegin`.
    Sequence {
        is_backward: bool,
        thread: u32,
        number: u64,
    },
    SliceDetails {
        /// Of the argument that holds `shapes`, which is JSON, or 0 for none.
        name: u32,
        shapes: u32,
        stack: u32,
    },
    /// Of a slice that nests in those of its thread with a lower depth.
    SliceBegin {
        depth: u8,
        kind: SliceKind,
        name: u32,
        time_ns: i64,
    },
    SliceEnd {
        depth: u8,
        time_ns: i64,
    },
    Record(Box<Record>),
}

const _: () = assert!(size_of::<Note>() == 16);

/// Where a call comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub correlation: i64,
    pub stack: u32,
    pub is_kept: bool,
}

/// Whether later calls cannot be understood without this one, which is then kept in any case.
pub(super) fn outlasts(action: &Action) -> bool {
    use Action::*;
    matches!(
        action,
        CreateEvent { .. }
            | DestroyEvent { .. }
            | CreateStream { .. }
            | DestroyStream { .. }
            | DestroyContext { .. }
            | Alloc { .. }
            | Free { .. }
            | Map { .. }
            | Unmap { .. }
            | Enqueue {
                work: Work::Alloc { .. } | Work::Free { .. },
                ..
            }
            | InstantiateGraph { .. }
            | UpdateGraph { .. }
            | DestroyGraph { .. }
    )
}

//! What the generic records hold: slices, counters and samples.

use crate::wire::Wire;

/// What a slice of a thread's time stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Wire)]
pub enum SliceKind {
    /// The program named it, through NVTX or its framework's like of it.
    #[default]
    Range,
    #[wire(unknown)]
    Other,
    /// One of a framework's operators, such as `aten::add`.
    Operator,
    /// A call of a Python function.
    Function,
    /// A call of a `torch.nn.Module`.
    Module,
    GarbageCollection,
    /// A data loader starts, or gets its next batch.
    DataLoading,
    OptimizerStep,
    /// A framework traces, compiles or tunes code.
    Compilation,
}

impl SliceKind {
    /// PyTorch marks its loaders and optimizers with `record_function` ranges of its own.
    pub fn of_pytorch_range(name: &str) -> Self {
        if name.starts_with("enumerate(DataLoader)#") || name == LOADER_START {
            Self::DataLoading
        } else if name.starts_with("Optimizer.step#") {
            Self::OptimizerStep
        } else if name.ends_with(" (dynamo_timed)") {
            Self::Compilation
        } else {
            Self::Range
        }
    }
}

/// The name of the [`Argument`] that holds an operator's shapes, as PyTorch's profiler calls it.
pub const INPUT_SHAPES: &str = "Input Dims";

/// The name of the slice in which a data loader starts an epoch.
pub const LOADER_START: &str = "iter(DataLoader)";

/// A refused request for device memory is a slice of no length, of the kind [`SliceKind::Other`].
/// These are its name and those of its arguments, each of which may be missing.
pub mod out_of_memory {
    pub const NAME: &str = "out of memory";
    pub const BYTES: &str = "bytes";
    /// The device's ordinal.
    pub const DEVICE: &str = "device";
    pub const FREE: &str = "free bytes";
    pub const TOTAL: &str = "total bytes";
    /// The framework that gave up. Without it, the driver refused.
    pub const ALLOCATOR: &str = "allocator";
}

/// The name of the counter of what a device's stream-ordered pools hold, in use or not.
pub fn pooled_bytes_counter(ordinal: u32) -> String {
    format!("GPU {ordinal} memory in stream-ordered pools (bytes)")
}

/// An operator's place among the nodes that autograd numbers on each thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub struct Sequence {
    /// The forward thread, as the framework numbers them.
    pub thread: u64,
    /// Of the first node that a forward operator may make, or of the one that a backward one runs.
    pub number: u64,
    pub is_backward: bool,
}

/// A named value on a slice.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Argument {
    /// A string id.
    pub name: u32,
    pub value: Value,
}

/// The value of an [`Argument`].
#[derive(Debug, Clone, PartialEq, Wire)]
pub enum Value {
    /// Nothing is known of it.
    #[wire(unknown)]
    Null,
    Integer(i64),
    Real(f64),
    /// A string id.
    Text(u32),
    /// A string id of a list or an object, such as an operator's shapes, in JSON.
    Json(u32),
}

/// What a sampled thread was doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum ThreadState {
    #[wire(unknown)]
    Unknown,
    /// On a core, or ready for one.
    Running,
    /// In a system call or a page fault, or stopped. Its innermost frames say in what.
    Asleep,
    WaitingForGil,
    /// It has ended, or is not looked at from here on, as outside the window.
    Ended,
}

//! The environment variables through which the recorder is told what to do.
//!
//! Users who inject the recorder without the launcher set them by hand, so the names are stable.

/// The trace file. The recorder creates it unless [`APPEND`] is set.
pub const OUTPUT: &str = "STREAMSCOPE_OUTPUT";
/// When set, the file has its header already and every process appends to it.
pub const APPEND: &str = "STREAMSCOPE_APPEND";
/// `record` (the default) or `check`.
pub const MODE: &str = "STREAMSCOPE_MODE";
/// The CUPTI library to use when the program has none loaded.
pub const CUPTI: &str = "STREAMSCOPE_CUPTI";
/// The Sanitizer API library to use.
pub const SANITIZER: &str = "STREAMSCOPE_SANITIZER";
/// More folders to look for either library in, separated as in `PATH`.
pub const SEARCH_PATH: &str = "STREAMSCOPE_SEARCH_PATH";
/// From the launcher: what the libraries said of themselves, as `13.5=PATH`, separated as in `PATH`.
pub const LIBRARY_VERSIONS: &str = "STREAMSCOPE_LIBRARY_VERSIONS";
/// When set, `record` takes calls, spans and their sites only.
pub const LIGHT: &str = "STREAMSCOPE_LIGHT";
/// Recording stops when the file has this many bytes.
pub const MAX_BYTES: &str = "STREAMSCOPE_MAX_BYTES";
/// The window opens at this `CLOCK_MONOTONIC` time.
pub const START_AT_NS: &str = "STREAMSCOPE_START_AT_NS";
/// The window closes this long after it opens.
pub const DURATION_NS: &str = "STREAMSCOPE_DURATION_NS";
/// When set, the window is open between `cudaProfilerStart` and `cudaProfilerStop`.
pub const PROFILER_API: &str = "STREAMSCOPE_PROFILER_API";
/// The window is open inside NVTX ranges of this name.
pub const NVTX_RANGE: &str = "STREAMSCOPE_NVTX_RANGE";
/// Not a variable, but the symbol by which the recorder shows its window to the sampler: two words,
/// with its process id and the time until which the window is open.
pub const WINDOW_SIGN: &str = "STREAMSCOPE_WINDOW";
/// `check` measures only kernels whose mangled name contains this text.
pub const KERNEL_FILTER: &str = "STREAMSCOPE_KERNEL_FILTER";
/// `check` leaves this many matching launches unmeasured before it starts.
pub const LAUNCH_SKIP: &str = "STREAMSCOPE_LAUNCH_SKIP";
/// `check` measures at most this many launches.
pub const LAUNCH_COUNT: &str = "STREAMSCOPE_LAUNCH_COUNT";
/// When set, `check` does not watch what the CPU does to pinned memory.
pub const NO_CPU_WATCH: &str = "STREAMSCOPE_NO_CPU_WATCH";
/// When set, `check` does not hook the program's locks.
pub const NO_LOCK_WATCH: &str = "STREAMSCOPE_NO_LOCK_WATCH";
/// When set, `check` reuses the footprints that cannot have changed.
pub const FAST: &str = "STREAMSCOPE_FAST";
/// `nodes` (the default) or `whole`: what `record` times of a graph's launch.
pub const GRAPHS: &str = "STREAMSCOPE_GRAPHS";
/// From the launcher: the file through which it starts and stops recording. See [`crate::switch`].
pub const SWITCH: &str = "STREAMSCOPE_SWITCH";

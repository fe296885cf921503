//! What a GPU has, what a kernel takes of it, and the state that it is in.

use crate::wire::Wire;

/// A GPU's multiprocessors, and what each of them can hold at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub struct Multiprocessors {
    pub count: u32,
    /// Major and minor.
    pub compute_capability: [u32; 2],
    pub threads: u32,
    pub registers: u32,
    pub shared_bytes: u32,
    /// 0 when unknown.
    pub blocks: u32,
}

/// What one block of a kernel takes of a multiprocessor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub struct BlockNeeds {
    pub threads: u32,
    pub dynamic_shared_bytes: u32,
    pub static_shared_bytes: u32,
    pub registers_per_thread: u32,
}

/// What NVML said of one GPU. It stands until the next, and lacks what the GPU does not tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Wire)]
pub struct GpuState {
    pub uuid: [u8; 16],
    pub time_ns: i64,
    pub sm_mhz: Option<u32>,
    pub memory_mhz: Option<u32>,
    pub watts: Option<u32>,
    pub watts_limit: Option<u32>,
    pub celsius: Option<u32>,
    /// Of the time in which a kernel of any process ran.
    pub busy_percent: Option<u32>,
    /// NVML's `nvmlClocksEventReason` bits.
    pub clock_reasons: Option<u64>,
    /// How many have a context on it, the recorded ones included. Their ids would be those of
    /// another namespace in a container.
    pub processes: Option<u32>,
}

//! Where things run.

use super::{
    CallId, Capabilities, ContextId, DeviceId, Ending, GpuId, HostId, ProcessId, StreamKind,
};

/// One boot of one machine. Its processes share a clock, so their times compare exactly. Those
/// of two hosts agree only as well as their wall clocks did, or as [`Alignment`] says.
#[derive(Debug, Clone, Default)]
pub struct Host {
    /// Empty when unknown.
    pub name: String,
    pub alignment: Option<Alignment>,
}

/// How a host's clock compares with another's, going by the collectives that both took part in.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Alignment {
    /// How many collectives it rests on. The host that the others are compared with has none.
    pub collectives: usize,
    /// What was added to its times, in the middle of the run. It is 0 if the clocks agreed.
    pub shift_ns: i64,
    /// By how many millionths its clock was made faster.
    pub drift_ppm: f64,
    /// How far apart the ends of a collective still lie on the two hosts, in 19 cases of 20.
    pub error_ns: i64,
}

/// A GPU, once for all the processes that use it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Gpu {
    Uuid([u8; 16]),
    /// All that older traces and imports say. `CUDA_VISIBLE_DEVICES` can make it mislead.
    Ordinal(HostId, u32),
}

renumber!(Gpu {
    Self::Ordinal(host, _) => [host],
    Self::Uuid(_) => [],
});

/// One process image: an `exec` begins another.
#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    pub host: HostId,
    pub command: Vec<String>,
    pub rank: Option<u32>,
    /// How many ranks its job has, where the file says so.
    pub ranks: Option<u32>,
    pub ending: Option<Ending>,
    /// When it said so.
    pub ended_ns: Option<i64>,
    /// How many of its measured kernels have the footprint of an earlier launch.
    pub reused_footprints: u64,
    pub capabilities: Capabilities,
}

renumber!(Process: host, ended_ns);

/// A thread of the host.
#[derive(Debug, Clone)]
pub struct Thread {
    pub process: ProcessId,
    pub os_id: u32,
    pub name: String,
}

renumber!(Thread: process);

/// A GPU as one process sees it.
#[derive(Debug, Clone)]
pub struct Device {
    pub process: ProcessId,
    pub gpu: GpuId,
    pub ordinal: u32,
    pub name: String,
    pub multiprocessors: Option<super::Multiprocessors>,
}

renumber!(Device: process, gpu);

/// One life of a CUDA context.
#[derive(Debug, Clone)]
pub struct Context {
    pub process: ProcessId,
    pub device: DeviceId,
    /// The primary context of a green one.
    pub parent: Option<ContextId>,
}

renumber!(Context: process, device, parent);

/// One life of a stream.
#[derive(Debug, Clone)]
pub struct Stream {
    pub context: ContextId,
    pub kind: StreamKind,
    pub priority: i32,
    /// The number that users and other tools see.
    pub number: u32,
    pub name: Option<String>,
    pub created_by: Option<CallId>,
    pub destroyed_by: Option<CallId>,
    /// In a trace that lacks some calls: the first operation to run that has its own. What ran
    /// before it was submitted before it, however late it ran.
    pub first_called: Option<super::OpId>,
}

renumber!(Stream: context, created_by, destroyed_by, first_called);

/// One life of a CUDA event.
#[derive(Debug, Clone)]
pub struct Event {
    pub process: ProcessId,
    /// Another process may record it.
    pub shared: bool,
    pub created_by: Option<CallId>,
}

renumber!(Event: process, created_by);

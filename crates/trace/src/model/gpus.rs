//! What kernels take of a GPU, and the counters that hold its state.

use super::{DeviceId, NameId, ProcessId, Reading, Trace};
pub use streamscope_format::{BlockNeeds, Multiprocessors};

/// The needs of a kernel's launches that have this many threads and dynamic shared bytes. Tuned
/// variants of a kernel share a name; where those agree too, the later row is the one that ran last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelNeeds {
    pub process: ProcessId,
    pub full_name: NameId,
    pub block: BlockNeeds,
}

renumber!(KernelNeeds: process, full_name);

/// One of the counters that each process has for each GPU that it uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum GpuCounter {
    SmClock,
    MemoryClock,
    Power,
    PowerLimit,
    Temperature,
    Utilization,
    /// 1 while that holds the clocks down.
    Throttled(Throttle),
    /// Those with a context on the GPU that are not in the trace.
    OtherProcesses,
}

/// Why a GPU runs below its clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Throttle {
    Power,
    Heat,
    /// The board's own brake, for a power supply or a temperature out of bounds.
    Hardware,
}

impl Throttle {
    pub const ALL: [Self; 3] = [Self::Hardware, Self::Heat, Self::Power];

    pub fn id(self) -> &'static str {
        match self {
            Self::Power => "power",
            Self::Heat => "heat",
            Self::Hardware => "hardware",
        }
    }
}

impl GpuCounter {
    /// `GPU 0 power (W)`.
    pub fn name(self, ordinal: u32) -> String {
        let what = match self {
            Self::SmClock => "SM clock (MHz)",
            Self::MemoryClock => "memory clock (MHz)",
            Self::Power => "power (W)",
            Self::PowerLimit => "power limit (W)",
            Self::Temperature => "temperature (°C)",
            Self::Utilization => "utilization (%)",
            Self::Throttled(why) => &format!("throttled by {}", why.id()),
            Self::OtherProcesses => "other processes",
        };
        format!("GPU {ordinal} {what}")
    }
}

impl Trace {
    /// By time.
    pub fn readings(&self, device: DeviceId, counter: GpuCounter) -> Vec<Reading> {
        let device = &self.devices[device];
        let name = counter.name(device.ordinal);
        let Some((name, _)) = self.names.iter().find(|(_, own)| ***own == name) else {
            return Vec::new();
        };
        let is_it = |own: &&Reading| (own.process, own.name) == (device.process, name);
        self.counters.iter().filter(is_it).copied().collect()
    }
}

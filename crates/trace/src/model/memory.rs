//! Memory, and what touches it. Addresses belong to their process.

use super::{DeviceId, Framework, Memory, NameId, ProcessId, Region, StackId};

/// Bytes that an operation touches, and how we know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access {
    pub region: Region,
    pub mode: Mode,
    pub evidence: Evidence,
}

/// How memory is touched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mode {
    Read,
    Write,
    Atomic,
    /// A pointer inside a struct, or of a kernel whose name has no signature.
    Unknown,
}

/// How well an access is known, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Evidence {
    /// A copy's range, a measured footprint or a trapped access: every byte was touched.
    Known,
    /// The whole tensor of a tensor map that the kernel used.
    TensorMap,
    /// All that a texture or surface object reaches, which the kernel used.
    Texture,
    /// As `Texture`, for a write by a kernel that has a thread for each element.
    WholeSurface,
    /// An argument holds this address. The region is that one byte.
    Inferred,
    /// The touched bytes lie somewhere in the region.
    Bound,
}

/// One life of an address range. A framework's blocks lie inside the driver's allocations.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub process: ProcessId,
    pub address: u64,
    pub bytes: u64,
    pub memory: Memory,
    pub allocator: Allocator,
    pub allocated: Moment,
    pub freed: Option<Moment>,
    /// Whose memory it takes up. None for the host's, and for another process's.
    pub device: Option<DeviceId>,
    /// A framework has handed out blocks of it, so it is reserved rather than in use.
    pub holds_blocks: bool,
}

renumber!(Allocation: process, allocator, allocated, freed, device);

impl Allocation {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes)
    }
}

/// Who handed out an allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Allocator {
    Driver,
    /// `cuMemMap`. Unmapping waits for nothing.
    Mapping,
    /// `cudaMallocAsync`, or one launch's run of an allocation node.
    StreamOrdered,
    Framework(Framework),
    /// A `__device__` or `__constant__` variable of this name.
    Variable(NameId),
}

renumber!(Allocator {
    Self::Variable(name) => [name],
    Self::Driver | Self::Mapping | Self::StreamOrdered | Self::Framework(_) => [],
});

/// When and where the host asked for something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub time_ns: i64,
    pub stack: Option<StackId>,
}

renumber!(Moment: time_ns, stack);

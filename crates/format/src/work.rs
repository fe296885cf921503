//! What a stream or a graph node is asked to do.

use crate::wire::Wire;
use smallvec::SmallVec;

/// What one stream operation or graph node does.
#[derive(Debug, Clone, PartialEq, Wire)]
pub enum Work {
    Kernel(Kernel),
    Copy(Box<Copy>),
    /// `completes` is set when the call is documented to return only once the memset is done.
    Memset {
        target: Region,
        memory: Memory,
        completes: bool,
    },
    /// `token` pairs it with each [`crate::Record::HostFunctionBegin`]. `function` is a stack of
    /// one frame, at the function's entry.
    HostFunction {
        token: u64,
        function: u32,
        user_data: u64,
    },
    RecordEvent {
        event: u64,
    },
    WaitEvent {
        event: u64,
    },
    WriteValue {
        address: u64,
        value: u64,
        bytes: u8,
    },
    WaitValue {
        address: u64,
        value: u64,
        bytes: u8,
        condition: Condition,
    },
    Alloc {
        address: u64,
        bytes: u64,
        /// Its pool is of pinned host memory.
        #[wire(added)]
        on_host: bool,
    },
    Free {
        address: u64,
    },
    /// It keeps its place in the order and touches nothing.
    Empty,
    /// It may order or touch things in ways that cannot be seen. `name` is a string id.
    #[wire(unknown)]
    Opaque {
        name: u32,
    },
    /// The contents become undefined, which is a write.
    Discard {
        target: Region,
    },
}

/// A kernel's launch.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Kernel {
    /// A string id of the mangled name.
    pub name: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// It may start before the kernel that it follows has finished.
    pub programmatic: bool,
    /// An event that fires during the launch, or 0. It does not mean that the kernel finished.
    pub early_event: u64,
    /// The argument words that lie near memory known to CUDA. Some are no pointers.
    pub pointers: SmallVec<[Pointer; 4]>,
}

/// A word of a kernel's arguments that may be an address.
#[derive(Debug, Clone, Copy, PartialEq, Wire)]
pub struct Pointer {
    /// The parameter's position in the signature.
    pub parameter: u16,
    /// The word is one part of a larger parameter, such as a struct.
    pub embedded: bool,
    pub address: u64,
}

/// A copy between any two kinds of memory.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Copy {
    pub bytes: u64,
    pub source: Side,
    pub destination: Side,
    /// The entry point has no `Async` in its name.
    pub synchronous: bool,
    /// A pointer or the context has the `SYNC_MEMOPS` attribute.
    pub sync_memops: bool,
    /// The source and destination contexts of a peer copy.
    pub peers: Option<[u32; 2]>,
    pub source_order: SourceOrder,
}

/// The source or the destination of a copy.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Side {
    pub memory: Memory,
    /// One per slice of a 3D copy, and none for a CUDA array that is not followed. One that
    /// is has addresses from 2^60 up, as if its elements lay row by row.
    pub regions: SmallVec<[Region; 1]>,
}

/// When a copy reads its source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum SourceOrder {
    /// In its stream's order, but for the exceptions that plain copies make for host memory.
    Stream,
    DuringCall,
    Any,
    /// In its stream's order whatever the memory, as a batch can ask.
    StrictStream,
}

/// What kind of memory an address lies in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum Memory {
    Device,
    Pinned,
    Pageable,
    Managed,
    Array,
}

impl Memory {
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Pageable)
    }
}

/// What a wait for a value compares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum Condition {
    /// Cyclic: the signed difference is not negative.
    AtLeast,
    Equal,
    And,
    Nor,
}

/// `rows` runs of `width` bytes that start `pitch` bytes apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Wire)]
pub struct Region {
    pub address: u64,
    pub width: u64,
    pub rows: u64,
    pub pitch: u64,
}

impl Region {
    pub fn contiguous(address: u64, bytes: u64) -> Self {
        Self {
            address,
            width: bytes,
            rows: 1,
            pitch: bytes,
        }
    }

    /// Rows that leave no gap become one, so that afterwards `rows == 1 || pitch > width`.
    pub fn strided(address: u64, width: u64, rows: u64, pitch: u64) -> Self {
        let region = Self {
            address,
            width,
            rows,
            pitch,
        };
        if rows > 1 && pitch > width && width > 0 {
            region
        } else {
            Self::contiguous(address, region.end() - address)
        }
    }

    pub fn bytes(&self) -> u64 {
        self.width.saturating_mul(self.rows)
    }

    /// One past the last byte.
    pub fn end(&self) -> u64 {
        if self.bytes() == 0 {
            return self.address;
        }
        let last_row = (self.rows - 1).saturating_mul(self.pitch);
        self.address
            .saturating_add(last_row)
            .saturating_add(self.width)
    }
}

/// How memory is touched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Wire)]
pub enum Mode {
    Read,
    Write,
    Atomic,
}

/// One part of a kernel's footprint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub struct Access {
    pub region: Region,
    pub mode: Mode,
    pub precision: Precision,
}

/// How closely a measured region fits what was touched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum Precision {
    /// Every byte of the region was touched.
    Exact,
    /// The touched bytes lie somewhere in the region.
    Bound,
    /// The region is the whole tensor of a tensor map that the kernel used.
    TensorMap,
    /// The region is all that a texture or surface object reaches, and the kernel used the object.
    Texture,
    /// As `Texture`, for a write by a kernel that has a thread for each element.
    WholeSurface,
}

/// A node of an executable graph.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Node {
    pub work: Work,
    /// Positions of the nodes that it depends on.
    pub after: Vec<u32>,
    /// One of those edges is programmatic, so it does not promise completion.
    pub programmatic: bool,
    /// Where the node was added or captured.
    pub stack: u32,
    /// Names the node in device spans and footprints, or 0 when unknown.
    pub span_key: u64,
    /// It lies in the body of a conditional node, so a launch may not run it.
    #[wire(added)]
    pub conditional: bool,
}

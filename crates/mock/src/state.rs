//! The driver's objects. A call's effect changes them, and so does a line of a capture.

use cupti_sys::*;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard};

/// Any of the driver's opaque pointers, as a number.
pub type Handle = u64;
/// What a kernel does, given its packed arguments.
pub type KernelBody = unsafe extern "C" fn(*const u64);

pub const DEVICES: u64 = 2;

/// The objects of one kind.
pub struct Table<T>(pub BTreeMap<Handle, T>);

/// All objects of the mock driver.
#[derive(Default)]
pub struct State {
    pub contexts: Table<Context>,
    /// The context that stands for each green one.
    pub greens: Table<Handle>,
    pub streams: Table<Stream>,
    /// By stream.
    pub captures: Table<Capture>,
    /// By start address.
    pub memory: Table<Allocation>,
    pub arrays: Table<CUDA_ARRAY3D_DESCRIPTOR>,
    pub kernels: Table<Kernel>,
    pub graphs: Table<Graph>,
    pub nodes: Table<CUgraphNodeParams>,
    /// The node that each clone was made from.
    pub originals: Table<Handle>,
    /// What CUPTI calls a node, where that is not its handle.
    pub node_ids: Table<u64>,
    pub executables: Table<Vec<(Handle, CUgraphNodeParams)>>,
}

unsafe impl Send for State {}

/// A `CUcontext`.
#[derive(Clone, Copy)]
pub struct Context {
    pub device: i32,
    pub flags: u32,
}

/// A `CUstream`.
#[derive(Clone, Copy, Default)]
pub struct Stream {
    pub context: Handle,
    pub flags: u32,
    pub priority: i32,
    pub id: u64,
}

/// The graph that a stream's work goes into while it is captured.
#[derive(Clone)]
pub struct Capture {
    pub graph: Handle,
    /// The nodes that the stream's next work will depend on.
    pub frontier: Vec<Handle>,
}

/// Memory that the driver knows of.
#[derive(Clone, Copy)]
pub struct Allocation {
    /// Those of its first byte, by `CUpointer_attribute`.
    pub attributes: [u64; 32],
    /// Where the device reaches its bytes, whatever the CPU's mapping allows. 0 if it has no such place.
    pub backing: u64,
}

/// A `CUfunction` or a `CUkernel`.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub name: &'static CStr,
    /// Otherwise its handle is a `CUkernel`.
    pub is_function: bool,
    /// The offset and size of each parameter.
    pub layout: &'static [[usize; 2]],
    pub body: Option<KernelBody>,
    /// The recorder loaded it, so no tool hears of it.
    pub is_recorders: bool,
}

/// A `CUgraph`.
#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Vec<Handle>,
    pub edges: Vec<(Handle, Handle, CUgraphEdgeData)>,
}

/// It must not be held over a callback, or while work is submitted.
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        let mut state = State::default();
        for device in 0..DEVICES as i32 {
            state
                .contexts
                .set(primary_context(device), Context { device, flags: 0 });
        }
        Mutex::new(state)
    });
    STATE.lock().unwrap()
}

pub fn new_handle() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 40);
    NEXT.fetch_add(0x100, Relaxed)
}

pub fn primary_context(device: i32) -> Handle {
    0x1000 * (device as u64 + 1)
}

thread_local! {
    // Never dropped, since exit handlers make calls too.
    pub static CONTEXT_STACK: &'static RefCell<Vec<Handle>> = Box::leak(Box::default());
}

/// As under the runtime, a thread starts in the first device's primary context.
pub fn current_context() -> Handle {
    CONTEXT_STACK
        .with(|stack| stack.borrow().last().copied())
        .unwrap_or(primary_context(0))
}

/// Callbacks name the primary context while a green one is current.
pub fn named_context() -> Handle {
    let (current, state) = (current_context(), state());
    let is_green = state.greens.0.values().any(|&green| green == current);
    let green = state.contexts.0.get(&current).filter(|_| is_green);
    green.map_or(current, |green| primary_context(green.device))
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub fn get(&mut self, handle: Handle) -> Result<&mut T, CUresult> {
        self.0.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    pub fn set(&mut self, handle: Handle, object: T) -> Handle {
        self.0.insert(handle, object);
        handle
    }

    pub fn add(&mut self, object: T) -> Handle {
        self.set(new_handle(), object)
    }

    /// As `remove`, for an object that may be unknown.
    pub fn forget(&mut self, handle: Handle) -> Handle {
        self.0.remove(&handle);
        handle
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T, CUresult> {
        self.0.remove(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }
}

impl Allocation {
    pub fn attribute(&self, attribute: CUpointer_attribute) -> u64 {
        self.attributes[attribute as usize]
    }
}

impl State {
    /// The allocation that holds an address, and how far into it that is.
    pub fn allocation_at(&self, address: u64) -> Option<(Allocation, u64)> {
        let (start, allocation) = self.memory.0.range(..=address).next_back()?;
        let offset = address - start;
        (offset < allocation.attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE))
            .then_some((*allocation, offset))
    }

    /// Also the default streams, whose handles are 0, 1 and 2.
    pub fn stream(&mut self, handle: Handle) -> Result<Stream, CUresult> {
        match handle {
            0..=2 => Ok(Stream {
                context: current_context(),
                id: 7,
                ..Stream::default()
            }),
            _ => self.streams.get(handle).copied(),
        }
    }
}

//! Listens in on three calls between PyTorch's libraries. None of them needs the GIL.

use super::blocks;
use super::imports::Library;
use crate::python::{self, Pass};
use crate::{back_end, guard, journal};
use cupti_sys::{CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, CUptiResult};
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Acquire, Ordering::Relaxed};
use streamscope_format::{Framework, NoticeKind};

struct Hook {
    library: &'static str,
    function: &'static CStr,
    /// What the user lacks if this PyTorch makes no such call.
    loss: Option<&'static str>,
    is_tried: AtomicBool,
    original: AtomicUsize,
}

impl Hook {
    const fn new(
        library: &'static str,
        function: &'static CStr,
        loss: Option<&'static str>,
    ) -> Self {
        Self {
            library,
            function,
            loss,
            is_tried: AtomicBool::new(false),
            original: AtomicUsize::new(0),
        }
    }

    /// # Safety
    /// `replacement` has the signature of the hook's function.
    unsafe fn install(&self, replacement: *const ()) {
        if !self.is_tried.load(Relaxed)
            && let Some(library) = Library::named(self.library)
            && !self.is_tried.swap(true, Relaxed)
            // SAFETY: the caller's promise.
            && unsafe { library.redirect(self.function, replacement as usize, &self.original) }.is_none()
            && let Some(loss) = self.loss
        {
            journal::notice(
                NoticeKind::Limitation,
                format!("this build of PyTorch is not understood: {loss}"),
            );
        }
    }

    fn original(&self) -> usize {
        self.original.load(Acquire)
    }
}

/// `c10::reportMemoryUsageToProfiler`, by which the caching allocator tells PyTorch's own profiler
/// of every block, whether or not that is running.
static REPORT_MEMORY: Hook = Hook::new(
    "/libc10_cuda.so",
    c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
    Some("its allocator's blocks are not seen, so a block reused too early shows as a race"),
);
/// `torch::autograd::Engine::execute`, which returns when a backward pass is over.
static EXECUTE: Hook = Hook::new(
    "/libtorch_python.so",
    c"_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_",
    Some("the work of backward passes has no Python line"),
);
/// The first thing that `torch.profiler` asks of CUPTI.
static SUBSCRIBE: Hook = Hook::new("/libtorch_cpu.so", c"cuptiSubscribe", None);

pub fn attach() {
    // SAFETY: each has the signature that its hook's name spells out, or that CUPTI declares.
    unsafe {
        REPORT_MEMORY.install(report_memory as *const ());
        EXECUTE.install(execute as *const ());
        SUBSCRIBE.install(subscribe as *const ());
    }
}

#[repr(C)]
struct Device {
    kind: i8,
    index: i8,
}

/// A free is told when the tensor is dropped. If `record_stream` holds the block back, the
/// allocator later queries an event, and that call orders the next owner as any other would.
unsafe extern "C-unwind" fn report_memory(
    address: usize,
    change: i64,
    allocated: usize,
    reserved: usize,
    device: Device,
) {
    guard::shield(|| match change {
        1.. => blocks::allocated(Framework::PyTorch, address as u64, change as u64),
        ..0 => blocks::freed(address as u64),
        0 => {}
    });
    type Original = unsafe extern "C-unwind" fn(usize, i64, usize, usize, Device);
    // SAFETY: it is the call that the library meant to make.
    unsafe {
        transmute::<usize, Original>(REPORT_MEMORY.original())(
            address, change, allocated, reserved, device,
        )
    }
}

/// A `std::vector`, which is returned through memory in both languages and may be moved bytewise.
#[repr(C)]
struct Vector([*mut c_void; 3]);

/// A failing pass throws through this function.
unsafe extern "C-unwind" fn execute(
    engine: *mut c_void,
    roots: *const Vector,
    inputs: *const Vector,
    keep_graph: bool,
    create_graph: bool,
    accumulate: bool,
    outputs: *const Vector,
) -> Vector {
    let _pass = guard::shield(|| Pass::begin(python::capture));
    type Original = unsafe extern "C-unwind" fn(
        *mut c_void,
        *const Vector,
        *const Vector,
        bool,
        bool,
        bool,
        *const Vector,
    ) -> Vector;
    // SAFETY: it is the call that the library meant to make.
    unsafe {
        transmute::<usize, Original>(EXECUTE.original())(
            engine,
            roots,
            inputs,
            keep_graph,
            create_graph,
            accumulate,
            outputs,
        )
    }
}

/// Refuses as CUPTI itself does under `record`. Under `check` it might accept and then fail silently.
unsafe extern "C" fn subscribe(
    subscriber: *mut c_void,
    callback: *mut c_void,
    data: *mut c_void,
) -> CUptiResult {
    if back_end::get().is_some() {
        let text = "torch.profiler was turned away from CUPTI, which serves one tool at a time: this \
            trace is whole, and the profiler's has no GPU events";
        guard::shield(|| journal::notice(NoticeKind::Limitation, text));
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }
    type Original = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> CUptiResult;
    // SAFETY: it is the call that the library meant to make.
    unsafe { transmute::<usize, Original>(SUBSCRIBE.original())(subscriber, callback, data) }
}

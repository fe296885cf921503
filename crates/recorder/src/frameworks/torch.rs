//! Listens in on a few calls between PyTorch's libraries. None of them needs the GIL.

use super::imports::Library;
use super::{blocks, shortage};
use crate::python::{self, Pass};
use crate::{back_end, guard, journal, stacks};
use cupti_sys::{CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, CUptiResult};
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Acquire, Ordering::Relaxed};
use streamscope_format::{Framework, NoticeKind};

struct Hook {
    library: &'static str,
    /// What the user lacks if this PyTorch makes no such call.
    loss: Option<&'static str>,
    is_tried: AtomicBool,
    original: AtomicUsize,
}

impl Hook {
    const fn new(library: &'static str, loss: Option<&'static str>) -> Self {
        Self {
            library,
            loss,
            is_tried: AtomicBool::new(false),
            original: AtomicUsize::new(0),
        }
    }

    /// Its library, the first time that it is found.
    fn claim(&self) -> Option<Library> {
        let library = (!self.is_tried.load(Relaxed)).then(|| Library::named(self.library))??;
        (!self.is_tried.swap(true, Relaxed)).then_some(library)
    }

    /// `forms` has the function's name in different releases, each with its replacement.
    ///
    /// # Safety
    /// Each replacement has the signature that goes with its name.
    unsafe fn install(&self, forms: &[(&CStr, *const ())]) -> Option<()> {
        let library = self.claim()?;
        let is_redirected = |&(name, replacement): &(&CStr, *const ())| {
            // SAFETY: the caller's promise.
            unsafe { library.redirect(name, replacement as usize, &self.original) }.is_some()
        };
        if !forms.iter().any(is_redirected) {
            let text = format!("this build of PyTorch is not understood: {}", self.loss?);
            journal::notice(NoticeKind::Limitation, text);
        }
        Some(())
    }

    fn original(&self) -> usize {
        self.original.load(Acquire)
    }
}

/// `c10::reportMemoryUsageToProfiler`, by which the caching allocator tells PyTorch's own profiler
/// of every block, whether or not that is running.
static REPORT_MEMORY: Hook = Hook::new(
    "/libc10_cuda.so",
    Some("its allocator's blocks are not seen, so a block reused too early shows as a race"),
);
/// `c10::reportOutOfMemoryToProfiler`. Without it, the driver's refusal is still seen.
static REPORT_SHORTAGE: Hook = Hook::new("/libc10_cuda.so", None);
/// `torch::autograd::Engine::execute`, which returns when a backward pass is over.
static EXECUTE: Hook = Hook::new(
    "/libtorch_python.so",
    Some("the work of backward passes has no Python line"),
);
/// The first thing that `torch.profiler` asks of CUPTI.
static SUBSCRIBE: Hook = Hook::new("/libtorch_cpu.so", None);

pub fn attach() {
    // SAFETY: each has the signature that its name spells out.
    unsafe {
        REPORT_MEMORY.install(&[(
            c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
            report_memory as *const (),
        )]);
        REPORT_SHORTAGE.install(&[(
            c"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
            report_shortage as *const (),
        )]);
        EXECUTE.install(&[
            (
                c"_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_",
                execute::<()> as *const (),
            ),
            (
                c"_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_b",
                execute::<bool> as *const (),
            ),
        ]);
    }
    stand_before_cupti();
}

/// The back end serves `torch.profiler` if it can, and otherwise that is turned away.
fn stand_before_cupti() -> Option<()> {
    const NAME: &CStr = c"cuptiSubscribe";
    let (back_end, library) = back_end::get().zip(SUBSCRIBE.claim())?;
    let mut stand_ins = back_end.stand_ins(library.symbol(NAME)?);
    if stand_ins.is_empty() {
        stand_ins.push((NAME, turn_away as *const () as usize));
    }
    for (name, function) in stand_ins {
        // SAFETY: each reads its arguments, if any, as CUPTI declares them.
        unsafe { library.redirect(name, function, &SUBSCRIBE.original) };
    }
    Some(())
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

/// The allocator has emptied its cache and tried again, or has met the program's own limit.
unsafe extern "C-unwind" fn report_shortage(
    bytes: i64,
    allocated: usize,
    reserved: usize,
    device: Device,
) {
    guard::shield(|| shortage::record(Some(Framework::PyTorch), bytes as u64, stacks::capture()));
    type Original = unsafe extern "C-unwind" fn(i64, usize, usize, Device);
    // SAFETY: it is the call that the library meant to make.
    unsafe {
        transmute::<usize, Original>(REPORT_SHORTAGE.original())(bytes, allocated, reserved, device)
    }
}

/// A `std::vector`, which is returned through memory in both languages and may be moved bytewise.
#[repr(C)]
struct Vector([*mut c_void; 3]);

/// A failing pass throws through this function. `Last` is the parameter that later releases add.
unsafe extern "C-unwind" fn execute<Last>(
    engine: *mut c_void,
    roots: *const Vector,
    inputs: *const Vector,
    keep_graph: bool,
    create_graph: bool,
    accumulate: bool,
    outputs: *const Vector,
    last: Last,
) -> Vector {
    let _pass = guard::shield(|| Pass::begin(python::capture));
    type Original<Last> = unsafe extern "C-unwind" fn(
        *mut c_void,
        *const Vector,
        *const Vector,
        bool,
        bool,
        bool,
        *const Vector,
        Last,
    ) -> Vector;
    // SAFETY: it is the call that the library meant to make.
    unsafe {
        transmute::<usize, Original<Last>>(EXECUTE.original())(
            engine,
            roots,
            inputs,
            keep_graph,
            create_graph,
            accumulate,
            outputs,
            last,
        )
    }
}

/// The Sanitizer API might let CUPTI start, and then fail silently.
extern "C" fn turn_away() -> CUptiResult {
    let text = "torch.profiler was turned away, as it can run only beside `record` with the CUPTI \
        that PyTorch loads: this trace is whole, and the profiler's has no GPU events";
    guard::shield(|| journal::notice(NoticeKind::Limitation, text));
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
}

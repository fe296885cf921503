//! The call decoder that both back ends feed.
//!
//! Runtime calls give names, durations and sites. The driver calls nested in them give the facts,
//! so that programs on either API are decoded by the same code.

mod arrays;
mod copies;
pub mod delays;
pub mod graphs;
mod harmless;
mod host_functions;
mod invocation;
mod launches;
mod memory;
pub mod observer;
mod order;
mod sharing;
mod streams;
mod table;

pub use table::{is_heard, is_only_for_windows};

use crate::cuda::{captures, handles, kernels};
use crate::journal::{self, Origin};
use crate::{clock, frameworks, nvtx, stacks, window};
use cupti_sys::CUcontext;
use invocation::{Decoder, Invocation};
use std::cell::Cell;
use std::ffi::{c_char, c_void};
use streamscope_format::{Action, Api};
use table::EntryPoint;

/// A call as a back end's callback presents it.
pub struct Callback {
    entry_point: &'static EntryPoint,
    parameters: *mut c_void,
    context: CUcontext,
}

impl Callback {
    /// None for a call that is not listened to.
    ///
    /// # Safety
    /// As for [`EntryPoint::find`].
    #[inline]
    pub unsafe fn of(
        api: Api,
        id: u32,
        name: *const c_char,
        parameters: *const c_void,
        context: CUcontext,
    ) -> Option<Self> {
        Some(Self {
            // SAFETY: the caller's promise.
            entry_point: unsafe { EntryPoint::find(api, id, name) }?,
            parameters: parameters.cast_mut(),
            context,
        })
    }

    fn for_delays(&self) -> delays::Callback {
        delays::Callback {
            entry_point: self.entry_point,
            parameters: self.parameters,
            context: self.context,
        }
    }

    /// It goes to [`query`], and not to [`enter`] and [`exit`].
    #[inline]
    pub fn is_query(&self) -> bool {
        self.entry_point.is_query
    }
}

/// Records a query once it has failed, unless it is part of another call, which then tells.
///
/// # Safety
/// As for [`exit`].
#[inline(never)]
pub unsafe fn query(callback: &Callback, is_entry: bool, returned: *const c_void) {
    thread_local! {
        static DEPTH: Cell<u32> = const { Cell::new(0) };
    }
    DEPTH.set(
        DEPTH
            .get()
            .saturating_add_signed(if is_entry { 1 } else { -1 }),
    );
    // SAFETY: the caller's promise.
    unsafe {
        if !is_entry
            && status(returned) != 0
            && DEPTH.get() == 0
            && journal::outermost_call().is_none()
        {
            enter(callback, |_| 0);
            exit(callback, returned);
        }
    }
}

/// # Safety
/// As for [`exit`].
#[inline(always)]
unsafe fn status(returned: *const c_void) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { returned.cast::<u32>().as_ref() }.map_or(0, |&status| status)
}

/// Opens a call. `correlation` gives its id, from that of the call around it if there is one.
///
/// # Safety
/// The callback's parameters are those of its entry point.
#[inline]
pub unsafe fn enter(callback: &Callback, correlation: impl FnOnce(Option<i64>) -> i64) {
    let entry_point = callback.entry_point;
    let outer = journal::outermost_call();
    let correlation = correlation(outer.map(|outer| outer.correlation));
    let (is_kept, stack) = match outer {
        Some(outer) => (outer.is_kept, 0),
        None => begin_outermost(entry_point),
    };
    if is_kept {
        // On entry, since a long call returns after other threads have made later ones.
        window::keep_spans_of(correlation);
    }
    let start_ns = clock::now_ns();
    if let Some(decoder) = entry_point.on_entry {
        // SAFETY: the caller's promise.
        unsafe { decode(decoder, callback) };
    }
    let origin = Origin {
        correlation,
        stack,
        is_kept,
    };
    journal::with_notebook(|notebook| {
        notebook.enter(entry_point.api, entry_point.name, origin, start_ns)
    });
    if let Some(delays) = delays::get() {
        // SAFETY: the caller's promise.
        unsafe { delays.enter(&callback.for_delays()) };
    }
}

/// Whether the call is kept, and its stack. The parts that listen outside CUDA's calls catch up here.
#[inline(always)]
fn begin_outermost(entry_point: &EntryPoint) -> (bool, u32) {
    let is_kept = window::is_open();
    if entry_point.may_define {
        frameworks::attach();
    }
    if is_kept {
        frameworks::catch_up();
        nvtx::catch_up();
    }
    let needs_stack = is_kept || entry_point.may_define || captures::is_any_under_way();
    (is_kept, if needs_stack { stacks::capture() } else { 0 })
}

/// Closes the innermost call.
///
/// # Safety
/// The callback's parameters are those of its entry point, and `returned` is null or points to
/// what it returns, which is a status for every recorded call.
#[inline(always)]
pub unsafe fn exit(callback: &Callback, returned: *const c_void) {
    let (entry_point, end_ns) = (callback.entry_point, clock::now_ns());
    // SAFETY: the caller's promise.
    let result = unsafe { status(returned) };
    let delays = delays::get().inspect(|delays| delays.leave(&callback.for_delays()));
    if let Some(decoder) = entry_point.on_success.filter(|_| result == 0) {
        // SAFETY: the caller's promise.
        unsafe { decode(decoder, callback) };
    }
    if result == cupti_sys::CUDA_ERROR_OUT_OF_MEMORY
        && let Some(decoder) = entry_point.on_shortage
    {
        // SAFETY: the caller's promise.
        unsafe { decode(decoder, callback) };
    }
    let is_decoded = entry_point.on_entry.is_some() || entry_point.on_success.is_some();
    let was_captured = is_decoded && graphs::sites::claim_node(result == 0);
    journal::with_notebook(|notebook| {
        notebook.leave(entry_point.name, result, was_captured, end_ns)
    });
    delays.inspect(|delays| delays.left(&callback.for_delays()));
}

/// # Safety
/// The decoder is listed for the callback's entry point.
#[inline(always)]
unsafe fn decode(decoder: Decoder, callback: &Callback) {
    let invocation = Invocation {
        parameters: callback.parameters,
        context: callback.context,
        is_per_thread: callback.entry_point.is_per_thread,
    };
    // SAFETY: the caller's promise.
    if let Some(action) = unsafe { decoder(&invocation) } {
        journal::act(action);
    }
}

/// The driver says that a context ends, which the call that causes it does not always show.
pub fn context_ends(context: CUcontext) {
    let Some(context) = handles::forget_context(context) else {
        return;
    };
    kernels::forget_all();
    crate::cuda::arrays::forget_context(context);
    crate::cuda::textures::forget_context(context);
    journal::with_log(|log| {
        if let Some(open) = log.open_calls.last_mut() {
            open.call.action = Action::DestroyContext { context };
        }
    });
}

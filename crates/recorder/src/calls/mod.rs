//! The call decoder that both back ends feed.
//!
//! Runtime calls give names, durations and sites. The driver calls nested in them give the facts,
//! so that programs on either API are decoded by the same code.

/// Declares decoders for [`table`]: `fn name(call, parameters: Layout) { … }`, giving the call's
/// action if it has one.
///
/// A body is an unsafe context. It is sound because the table lists a decoder only for entry
/// points whose parameters begin as `Layout` does, and because it follows only pointers that the
/// driver follows too: outputs after success, and inputs after the same check for null.
macro_rules! decoders {
    ($($(#[$meta:meta])* fn $name:ident $(<$(const $constant:ident: $kind:ty),+>)? ($call:ident, $parameters:ident: $layout:ty) $body:block)*) => {$(
        $(#[$meta])*
        #[allow(unsafe_op_in_unsafe_fn)]
        pub(in crate::calls) unsafe fn $name $(<$(const $constant: $kind),+>)? ($call: &$crate::calls::Invocation) -> Option<streamscope_format::Action> {
            let $parameters = &mut *$call.parameters.cast::<$layout>();
            $body
        }
    )*};
}

mod copies;
pub mod graphs;
pub mod handles;
mod host_functions;
pub mod kernels;
pub mod memory;
mod order;
mod table;
pub mod zones;

pub use table::is_recorded;

use crate::journal::{self, Origin};
use crate::{clock, stacks, window};
use cupti_sys::{CUcontext, CUstream};
use handles::StreamHandle;
use std::ffi::{c_char, c_void};
use streamscope_format::{Action, Api, Work};
use table::{Decoder, EntryPoint};

/// A call as a back end's callback presents it.
pub struct Invocation {
    entry_point: &'static EntryPoint,
    /// The entry point's `_params` struct. Changing it on entry changes the call.
    parameters: *mut c_void,
    context: CUcontext,
}

impl Invocation {
    /// None for a call that is not recorded.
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

    /// Resolves the null stream as this entry point means it.
    fn stream(&self, stream: CUstream) -> StreamHandle {
        StreamHandle::new(stream, self.context, self.entry_point.is_per_thread)
    }

    fn enqueue(&self, stream: CUstream, work: Work) -> Option<Action> {
        Some(
            self.stream(stream)
                .submit(|stream| Action::Enqueue { stream, work }),
        )
    }

    fn enqueue_batch(&self, stream: CUstream, works: Vec<Work>, in_order: bool) -> Option<Action> {
        Some(self.stream(stream).submit(|stream| Action::EnqueueBatch {
            stream,
            works,
            in_order,
        }))
    }

    /// The stream of a call whose asynchronous variant has one more parameter, which is that stream.
    ///
    /// # Safety
    /// The parameters are a `Synchronous`, followed by a stream if `is_async`.
    unsafe fn trailing_stream<Synchronous>(&self, is_async: bool) -> CUstream {
        if !is_async {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise. All these structs end on a whole word.
        unsafe { *self.parameters.cast::<Synchronous>().add(1).cast() }
    }
}

/// Opens a call. `correlation` gives its id, from that of the call around it if there is one.
///
/// # Safety
/// The invocation's parameters are those of its entry point.
#[inline]
pub unsafe fn enter(invocation: &Invocation, correlation: impl FnOnce(Option<i64>) -> i64) {
    let entry_point = invocation.entry_point;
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
        unsafe { decode(decoder, invocation) };
    }
    let origin = Origin {
        correlation,
        stack,
        is_kept,
    };
    journal::with_notebook(|notebook| {
        notebook.enter(entry_point.api, entry_point.name, origin, start_ns)
    });
}

/// Whether the call is kept, and its stack. The parts that listen outside CUDA's calls catch up here.
#[inline(always)]
fn begin_outermost(entry_point: &EntryPoint) -> (bool, u32) {
    let is_kept = window::is_open();
    if entry_point.may_define {
        crate::python::attach();
    }
    if is_kept {
        crate::python::catch_up();
        crate::nvtx::catch_up();
    }
    let needs_stack = is_kept || entry_point.may_define || graphs::capture::is_any_under_way();
    (is_kept, if needs_stack { stacks::capture() } else { 0 })
}

/// Closes the innermost call.
///
/// # Safety
/// The invocation's parameters are those of its entry point, and `returned` is null or points to
/// what it returns, which is a status for every recorded call.
#[inline(always)]
pub unsafe fn exit(invocation: &Invocation, returned: *const c_void) {
    let (entry_point, end_ns) = (invocation.entry_point, clock::now_ns());
    // SAFETY: the caller's promise.
    let result = unsafe { returned.cast::<u32>().as_ref() }.map_or(0, |&status| status);
    if let Some(decoder) = entry_point.on_success.filter(|_| result == 0) {
        // SAFETY: the caller's promise.
        unsafe { decode(decoder, invocation) };
    }
    let is_decoded = entry_point.on_entry.is_some() || entry_point.on_success.is_some();
    let was_captured = is_decoded && graphs::capture::claim_node(result == 0);
    journal::with_notebook(|notebook| {
        notebook.leave(entry_point.name, result, was_captured, end_ns)
    });
}

/// # Safety
/// The decoder is listed for the invocation's entry point.
#[inline(always)]
unsafe fn decode(decoder: Decoder, invocation: &Invocation) {
    // SAFETY: the caller's promise.
    if let Some(action) = unsafe { decoder(invocation) } {
        journal::act(action);
    }
}

/// The stack of the call that the program is making on this thread.
fn current_stack() -> u32 {
    journal::outermost_call().map_or(0, |call| call.stack)
}

/// The driver says that a context ends, which the call that causes it does not always show.
pub fn context_ends(context: CUcontext) {
    let Some(context) = handles::forget_context(context) else {
        return;
    };
    kernels::forget_all();
    journal::with_log(|log| {
        if let Some(open) = log.open_calls.last_mut() {
            open.call.action = Action::DestroyContext { context };
        }
    });
}

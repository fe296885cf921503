//! What a decoder is, and what it is given.

use crate::cuda::captures;
use crate::cuda::handles::{self, StreamHandle};
use crate::journal;
use cupti_sys::{CUcontext, CUstream};
use std::ffi::c_void;
use streamscope_format::{Action, Work};

/// Declares decoders for the table: `fn name(call, parameters: Layout) { … }`, giving the call's
/// action if it has one.
///
/// A body is an unsafe context. It is sound because the table lists a decoder only for entry
/// points whose parameters begin as `Layout` does, and because it follows only pointers that the
/// driver follows too: outputs after success, and inputs after the same check for null.
macro_rules! decoders {
    ($($(#[$meta:meta])* fn $name:ident $(<$(const $constant:ident: $kind:ty),+>)? ($call:ident, $parameters:ident: $layout:ty) $body:block)*) => {$(
        $(#[$meta])*
        #[allow(unsafe_op_in_unsafe_fn)]
        pub(in crate::calls) unsafe fn $name $(<$(const $constant: $kind),+>)? ($call: &$crate::calls::invocation::Invocation) -> Option<streamscope_format::Action> {
            let $parameters = &mut *$call.parameters.cast::<$layout>();
            $body
        }
    )*};
}

pub(super) use decoders;

/// Reads the parameters of the entry points that it is listed for, which is what makes it sound.
pub(super) type Decoder = unsafe fn(&Invocation) -> Option<Action>;

/// The arguments of a call, and what else it takes to understand them.
pub(super) struct Invocation {
    /// The entry point's `_params` struct. Changing it on entry changes the call.
    pub parameters: *mut c_void,
    pub context: CUcontext,
    /// The null stream is the per-thread one (rule S4).
    pub is_per_thread: bool,
}

impl Invocation {
    /// Resolves the null stream as this entry point means it.
    pub fn stream(&self, stream: CUstream) -> StreamHandle {
        StreamHandle::new(stream, self.context, self.is_per_thread).in_current_context()
    }

    /// What a sync that names no context waits for. The runtime's covers the whole device.
    pub fn synchronised_context(&self) -> CUcontext {
        match journal::outermost_call() {
            Some(_) => self.context,
            None => handles::current(self.context),
        }
    }

    /// The action of a call that puts work into this stream.
    #[inline]
    pub fn submit(&self, stream: CUstream, action: impl FnOnce(u32) -> Action) -> Action {
        id_for_work(self.stream(stream)).map_or(Action::Unmodelled, action)
    }

    pub fn enqueue(&self, stream: CUstream, work: Work) -> Option<Action> {
        Some(self.submit(stream, |stream| Action::Enqueue { stream, work }))
    }

    pub fn enqueue_batch(
        &self,
        stream: CUstream,
        works: Vec<Work>,
        in_order: bool,
    ) -> Option<Action> {
        Some(self.submit(stream, |stream| Action::EnqueueBatch {
            stream,
            works,
            in_order,
        }))
    }

    /// The stream of a call whose asynchronous variant has one more parameter, which is that stream.
    ///
    /// # Safety
    /// The parameters are a `Synchronous`, followed by a stream if `is_async`.
    pub unsafe fn trailing_stream<Synchronous>(&self, is_async: bool) -> CUstream {
        if !is_async {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise. All these structs end on a whole word.
        unsafe { *self.parameters.cast::<Synchronous>().add(1).cast() }
    }
}

/// The stream's id, for a call that is putting work into it.
#[inline]
pub(super) fn id_for_work(stream: StreamHandle) -> Option<u32> {
    captures::note_submission(stream);
    Some(stream.resolve()?.id)
}

/// The stack of the call that the program is making on this thread.
pub(super) fn current_stack() -> u32 {
    journal::outermost_call().map_or(0, |call| call.stack)
}

//! The call that a thread is in, as far as a delay needs to know it.

use crate::calls::table::EntryPoint;
use crate::cuda::captures;
use crate::cuda::handles::{self, StreamHandle};
use crate::journal;
use cupti_sys::CUcontext;
use std::ffi::c_void;
use streamscope_format::Action;

/// A call as the back end presents it.
pub struct Callback {
    pub entry_point: &'static EntryPoint,
    /// Changing them on entry changes the call.
    pub parameters: *mut c_void,
    pub context: CUcontext,
}

/// What the call that this thread is entering will do.
pub fn attempted_action() -> Action {
    let action = journal::with_log(|log| Some(log.open_calls.last()?.call.action.clone()));
    action.unwrap_or_default()
}

/// The stream that runs what `action` submits, if anything is to run.
pub fn stream_of(action: &Action) -> Option<StreamHandle> {
    let (Action::Enqueue { stream, .. }
    | Action::EnqueueBatch { stream, .. }
    | Action::LaunchGraph { stream, .. }) = *action
    else {
        return None;
    };
    let (handle, _) = handles::with_id(stream)?;
    (!captures::is_capturing(handle)).then_some(handle)
}

//! The making and ending of streams and contexts.

use super::invocation::decoders;
use crate::cuda::handles;
use cupti_sys::*;
use streamscope_format::Action;

decoders! {
    fn create(call, p: cuStreamCreate_params) {
        Some(Action::CreateStream { stream: handles::add_stream(*p.phStream, handles::context_id(handles::current(call.context))?) })
    }

    fn create_green(_call, p: cuGreenCtxStreamCreate_params) {
        Some(Action::CreateStream { stream: handles::add_stream(*p.phStream, handles::green_context_id(p.greenCtx)?) })
    }

    /// On entry, because another thread may be given the same handle before this call returns.
    fn destroy(_call, p: cuStreamQuery_params) {
        Some(Action::DestroyStream { stream: handles::remove_stream(p.hStream)? })
    }

    /// Its `CUcontext` can reach later calls in many ways, none of which says that it is green.
    fn create_green_context(_call, green: *mut CUgreenCtx) {
        handles::green_context_id(**green);
        None
    }
}

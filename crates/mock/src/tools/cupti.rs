//! CUPTI's callbacks.

use super::{Callback, Library, NAMES, RUNTIME_API, enable_callback, enable_domain, subscribe};
use crate::state::{Handle, state};
use cupti_sys::*;
use std::ffi::c_char;

exports! {
    fn cuptiGetVersion(version: *mut u32) { *version = super::release().map_or(130_000, |(major, minor)| if major < 13 { 18 + minor } else { major * 10_000 + minor * 100 }) }
    fn cuptiSubscribe(_subscriber: *mut Handle, callback: Callback, user_data: usize) {
        subscribe(Library::Cupti, callback, user_data).then_some(()).ok_or(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)?
    }
    fn cuptiEnableDomain(is_on: u32, _subscriber: Handle, domain: u32) { enable_domain(is_on != 0, domain) }
    fn cuptiEnableCallback(is_on: u32, _subscriber: Handle, domain: u32, id: u32) { enable_callback(is_on != 0, domain, id) }
    fn cuptiGetCallbackName(domain: u32, id: u32, name: *mut *const c_char) {
        let known = NAMES.lock().unwrap().get((id as usize).wrapping_sub(1)).copied();
        let known = known.filter(|known| known.to_bytes().starts_with(b"cuda") == (domain == RUNTIME_API));
        *name = known.ok_or(CUPTI_ERROR_INVALID_PARAMETER)?.as_ptr()
    }
    fn cuptiGetGraphNodeId(node: Handle, id: *mut u64) { *id = state().node_ids.get(node).map_or(node, |id| *id) }
}

//! NVTX's payload extension, through which NCCL describes its calls and ends some of its ranges.

use super::message::{Label, Payload};
use super::payloads::{self, Contents};
use super::ranges;
use super::schemas::{Enumeration, Schema};
use crate::ffi::c_array;
use crate::guard::shield;
use crate::journal;
use std::ffi::c_int;
use streamscope_format::{Argument, NoticeKind};

const PAYLOAD_MODULE: u16 = 2;
/// Each change to the extension's types or slots gets a new one.
const KNOWN_VERSIONS: [u16; 2] = [0x103, 0x104];

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Segment {
    _id: usize,
    count: usize,
    slots: *mut *const (),
}

/// The beginning of `nvtxExtModuleInfo_t`.
#[repr(C)]
pub struct Module {
    _nvtx_version_and_size: [u16; 2],
    id: u16,
    version: u16,
    count: usize,
    segments: *const Segment,
}

impl Module {
    /// Slots that stay empty do nothing.
    ///
    /// # Safety
    /// It is NVTX's, which is waiting for us to fill it in.
    pub unsafe fn fill(&self) {
        if self.id != PAYLOAD_MODULE {
            return;
        }
        if !KNOWN_VERSIONS.contains(&self.version) {
            let text = "a library uses an unknown version of NVTX's payload extension, so its ranges lack their values and some may not end";
            shield(|| journal::notice(NoticeKind::Limitation, text));
            return;
        }
        let functions = [
            register_schema as *const (),
            register_enumeration as _,
            mark as _,
            push as _,
            pop as _,
            start as _,
            end as _,
            is_enabled as _,
        ];
        // SAFETY: the caller's promise; the functions are in the order of the header's numbers.
        unsafe {
            if let Some(segment) = c_array(self.segments, self.count).first() {
                segment
                    .slots
                    .copy_from(functions.as_ptr(), functions.len().min(segment.count));
            }
        }
    }
}

extern "C" fn register_schema(domain: usize, schema: Option<&Schema>) -> u64 {
    shield(|| Some(schema?.register(domain as u32)))
        .flatten()
        .unwrap_or(0)
}

extern "C" fn register_enumeration(domain: usize, enumeration: Option<&Enumeration>) -> u64 {
    shield(|| Some(enumeration?.register(domain as u32)))
        .flatten()
        .unwrap_or(0)
}

/// The arguments of a call that is given nothing but payloads.
struct Given(usize, *const Payload, usize);

impl Given {
    fn with_contents<R>(self, body: impl FnOnce(u32, Label, Vec<Argument>) -> R) -> Option<R> {
        let Self(domain, first, count) = self;
        shield(|| {
            // SAFETY: they are the arguments of NVTX's call.
            let Contents { message, arguments } =
                payloads::read(domain as u32, unsafe { c_array(first, count) });
            body(
                domain as u32,
                message.unwrap_or_else(|| Label::new("")),
                arguments,
            )
        })
    }
}

extern "C" fn mark(domain: usize, first: *const Payload, count: usize) {
    Given(domain, first, count).with_contents(ranges::mark);
}

extern "C" fn push(domain: usize, first: *const Payload, count: usize) -> c_int {
    Given(domain, first, count)
        .with_contents(ranges::push)
        .unwrap_or(ranges::NO_LEVEL)
}

extern "C" fn pop(domain: usize, first: *const Payload, count: usize) -> c_int {
    Given(domain, first, count)
        .with_contents(|domain, _, arguments| ranges::pop(domain, arguments))
        .unwrap_or(ranges::NO_LEVEL)
}

extern "C" fn start(domain: usize, first: *const Payload, count: usize) -> u64 {
    Given(domain, first, count)
        .with_contents(ranges::start)
        .unwrap_or(0)
}

extern "C" fn end(domain: usize, key: u64, first: *const Payload, count: usize) {
    Given(domain, first, count).with_contents(|_, _, arguments| ranges::end(key, arguments));
}

extern "C" fn is_enabled(_domain: usize) -> u8 {
    1
}

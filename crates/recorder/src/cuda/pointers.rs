//! What kind of memory an address is.

use crate::driver::{ask, cu};
use cupti_sys::*;
use streamscope_format::{Memory, Region};

/// What the driver knows of an address.
pub struct Attributes {
    pub memory: Memory,
    pub sync_memops: bool,
    /// The allocation that holds the address.
    pub range: Region,
    /// How devices reach it, or 0 if they cannot.
    pub device_address: u64,
}

pub fn attributes(address: u64) -> Attributes {
    let mut wanted = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
    ];
    let mut values = [0u64; 6];
    let mut outputs = values
        .each_mut()
        .map(|value| std::ptr::from_mut(value).cast());
    // SAFETY: no attribute is wider than its zeroed output. An unknown address leaves the defaults.
    let _ = unsafe {
        cu!(cuPointerGetAttributes(
            wanted.len() as u32,
            wanted.as_mut_ptr(),
            outputs.as_mut_ptr(),
            address
        ))
    };
    let [kind, is_managed, sync_memops, start, bytes, device_address] = values;
    let memory = match kind as u32 {
        _ if is_managed != 0 => Memory::Managed,
        CU_MEMORYTYPE_DEVICE => Memory::Device,
        CU_MEMORYTYPE_HOST => Memory::Pinned,
        _ => Memory::Pageable,
    };
    Attributes {
        memory,
        sync_memops: sync_memops != 0,
        range: Region::contiguous(start, bytes),
        device_address,
    }
}

/// 0 for an address that the driver does not know.
pub fn attribute(mut wanted: CUpointer_attribute, address: u64) -> Option<u64> {
    let mut value = 0u64;
    let mut output = (&raw mut value).cast();
    // SAFETY: no attribute that we ask for is wider than the zeroed output.
    unsafe { cu!(cuPointerGetAttributes(1, &mut wanted, &mut output, address)).ok()? };
    Some(value)
}

/// The ordinal of the device whose memory it is.
pub fn device_of(address: u64) -> Option<u32> {
    let ordinal = attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)?;
    (ordinal as i32).try_into().ok()
}

pub fn context_syncs_memops() -> bool {
    // SAFETY: it only writes the flags.
    unsafe { ask!(|out| cuCtxGetFlags(out)) }.is_some_and(|flags| flags & CU_CTX_SYNC_MEMOPS != 0)
}

//! What a GPU's multiprocessors hold, from which a kernel's occupancy follows.

use crate::driver::ask;
use cupti_sys::*;
use streamscope_format::Multiprocessors;

pub fn of(device: CUdevice) -> Option<Multiprocessors> {
    let get = |attribute| {
        // SAFETY: it only writes the output.
        let value = unsafe { ask!(|out| cuDeviceGetAttribute(out, attribute, device))? };
        u32::try_from(value).ok()
    };
    Some(Multiprocessors {
        count: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        compute_capability: [
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ],
        threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        registers: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
        shared_bytes: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        blocks: get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
    })
}

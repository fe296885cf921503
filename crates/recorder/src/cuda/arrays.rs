//! CUDA arrays. They have no addresses, so each is given a range that no real memory has, as if
//! its elements lay there row by row. Everything after the recorder then treats it as a buffer.

use crate::driver::ask;
use crate::guard;
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard};
use streamscope_format::Region;

/// Above every processor's address space.
const FIRST_ADDRESS: u64 = 1 << 60;

/// Where an array's elements are taken to lie.
#[derive(Clone, Copy)]
pub struct Array {
    pub address: u64,
    pub element_bytes: u64,
    pub pitch: u64,
    pub slice_pitch: u64,
    /// Of a mipmapped array, each level takes as many bytes as the first.
    pub level_bytes: u64,
    pub levels: u64,
    context: u32,
}

impl Array {
    pub fn whole(&self) -> Region {
        Region::contiguous(self.address, self.level_bytes * self.levels)
    }

    /// Not yet placed. None for a format with no plain elements.
    fn described(shape: &CUDA_ARRAY3D_DESCRIPTOR, levels: u64, context: u32) -> Option<Self> {
        let element_bytes = element_bytes(shape.Format, shape.NumChannels)?;
        let pitch = element_bytes * shape.Width as u64;
        let slice_pitch = pitch * shape.Height.max(1) as u64;
        let level_bytes = slice_pitch * shape.Depth.max(1) as u64;
        Some(Self {
            address: 0,
            element_bytes,
            pitch,
            slice_pitch,
            level_bytes,
            levels,
            context,
        })
    }
}

fn arrays() -> MutexGuard<'static, FxHashMap<usize, Array>> {
    static ARRAYS: LazyLock<Mutex<FxHashMap<usize, Array>>> = LazyLock::new(Mutex::default);
    guard::lock(&ARRAYS)
}

/// None for the block-compressed and YUV formats, and for any newer than this list.
pub fn element_bytes(format: CUarray_format, channels: u32) -> Option<u64> {
    let channels = u64::from(channels);
    Some(match format {
        CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => channels,
        CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => 2 * channels,
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => {
            4 * channels
        }
        CU_AD_FORMAT_UNORM_INT8X1 | CU_AD_FORMAT_SNORM_INT8X1 => 1,
        CU_AD_FORMAT_UNORM_INT8X2
        | CU_AD_FORMAT_SNORM_INT8X2
        | CU_AD_FORMAT_UNORM_INT16X1
        | CU_AD_FORMAT_SNORM_INT16X1 => 2,
        CU_AD_FORMAT_UNORM_INT8X4
        | CU_AD_FORMAT_SNORM_INT8X4
        | CU_AD_FORMAT_UNORM_INT16X2
        | CU_AD_FORMAT_SNORM_INT16X2
        | CU_AD_FORMAT_UNORM_INT_101010_2 => 4,
        CU_AD_FORMAT_UNORM_INT16X4 | CU_AD_FORMAT_SNORM_INT16X4 => 8,
        _ => return None,
    })
}

pub fn shape_of(array: CUarray) -> Option<CUDA_ARRAY3D_DESCRIPTOR> {
    // SAFETY: the driver checks the handle, as it would for the program's own call.
    unsafe { ask!(|out| cuArray3DGetDescriptor_v2(out, array)) }
}

/// `handle` is that of a plain or a mipmapped array.
pub fn add(
    handle: usize,
    shape: &CUDA_ARRAY3D_DESCRIPTOR,
    levels: u32,
    context: u32,
) -> Option<Region> {
    static NEXT: AtomicU64 = AtomicU64::new(FIRST_ADDRESS);
    let mut array = Array::described(shape, levels.clamp(1, u32::BITS).into(), context)?;
    array.address = NEXT.fetch_add(array.whole().bytes().next_multiple_of(1 << 16), Relaxed);
    arrays().insert(handle, array);
    Some(array.whole())
}

pub fn add_level(handle: CUarray, mipmapped: CUmipmappedArray, level: u32) -> Option<()> {
    let all = get(mipmapped as usize)?;
    let mut array = Array::described(&shape_of(handle)?, 1, all.context)?;
    array.address = all.address + all.level_bytes * u64::from(level);
    arrays().insert(handle as usize, array);
    Some(())
}

/// None for an array that is not followed: a plane of another, or one from a graphics API.
pub fn get(handle: usize) -> Option<Array> {
    arrays().get(&handle).copied()
}

/// Its levels go with it.
pub fn remove(handle: usize) -> Option<Region> {
    let mut arrays = arrays();
    let whole = arrays.remove(&handle)?.whole();
    arrays.retain(|_, array| !(whole.address..whole.end()).contains(&array.address));
    Some(whole)
}

pub fn forget_context(context: u32) {
    arrays().retain(|_, array| array.context != context);
}

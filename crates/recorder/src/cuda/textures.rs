//! Texture and surface objects, and the memory behind each.

use super::arrays::{self, Array};
use super::handles;
use crate::driver::ask;
use crate::guard;
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};
use streamscope_format::Region;

/// An object as a kernel is given it. Its handle is a small number, which each context counts anew.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle {
    pub context: u32,
    pub number: u64,
    pub is_surface: bool,
}

/// The memory that an object lets a kernel reach.
#[derive(Debug, Clone, Copy)]
pub struct Resource {
    pub region: Region,
    pub element_bytes: u64,
    /// It has several mipmap levels, of which a kernel may never sample some.
    pub has_levels: bool,
}

impl Resource {
    fn of(description: &CUDA_RESOURCE_DESC) -> Option<Self> {
        let of_array = |array: Array| Self {
            region: array.whole(),
            element_bytes: array.element_bytes,
            has_levels: array.levels > 1,
        };
        // SAFETY: the type tells which member is live.
        unsafe {
            let (region, element_bytes) = match description.resType {
                CU_RESOURCE_TYPE_ARRAY => {
                    return arrays::get(description.res.array.hArray as usize).map(of_array);
                }
                CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => {
                    return arrays::get(description.res.mipmap.hMipmappedArray as usize)
                        .map(of_array);
                }
                CU_RESOURCE_TYPE_LINEAR => {
                    let line = description.res.linear;
                    (
                        Region::contiguous(line.devPtr, line.sizeInBytes as u64),
                        arrays::element_bytes(line.format, line.numChannels)?,
                    )
                }
                CU_RESOURCE_TYPE_PITCH2D => {
                    let plane = description.res.pitch2D;
                    let element_bytes = arrays::element_bytes(plane.format, plane.numChannels)?;
                    let width = element_bytes * plane.width as u64;
                    (
                        Region::strided(
                            plane.devPtr,
                            width,
                            plane.height as u64,
                            plane.pitchInBytes as u64,
                        ),
                        element_bytes,
                    )
                }
                _ => return None,
            };
            Some(Self {
                region,
                element_bytes,
                has_levels: false,
            })
        }
    }
}

fn objects() -> MutexGuard<'static, FxHashMap<Handle, Resource>> {
    static OBJECTS: LazyLock<Mutex<FxHashMap<Handle, Resource>>> = LazyLock::new(Mutex::default);
    guard::lock(&OBJECTS)
}

pub fn add(handle: Handle, description: &CUDA_RESOURCE_DESC) {
    if let Some(resource) = Resource::of(description) {
        objects().insert(handle, resource);
    }
}

pub fn remove(handle: Handle) {
    objects().remove(&handle);
}

pub fn get(handle: Handle) -> Option<Resource> {
    objects().get(&handle).copied()
}

/// The context whose objects this thread's kernels use. None while the program has no objects.
pub fn current_context() -> Option<u32> {
    if objects().is_empty() {
        return None;
    }
    // SAFETY: it only writes the handle.
    unsafe { ask!(|out| cuCtxGetCurrent(out)) }.map(handles::owner_id)
}

pub fn forget_context(context: u32) {
    objects().retain(|handle, _| handle.context != context);
}

//! The making and ending of CUDA arrays, and of texture and surface objects.

use super::invocation::{Invocation, decoders};
use super::observer;
use crate::cuda::textures::{self, Handle};
use crate::cuda::{arrays, handles};
use crate::journal;
use cupti_sys::*;
use streamscope_format::{Action, Memory, NoticeKind};

fn created(
    call: &Invocation,
    handle: usize,
    shape: &CUDA_ARRAY3D_DESCRIPTOR,
    levels: u32,
) -> Option<Action> {
    let context = handles::owner_id(call.context);
    let whole = arrays::add(handle, shape, levels, context)?;
    Some(Action::Alloc {
        context,
        address: whole.address,
        bytes: whole.bytes(),
        memory: Memory::Array,
        device_address: 0,
    })
}

fn object(call: &Invocation, number: u64, is_surface: bool) -> Handle {
    Handle {
        context: handles::owner_id(call.context),
        number,
        is_surface,
    }
}

decoders! {
    fn create(call, array: *mut CUarray) {
        created(call, **array as usize, &arrays::shape_of(**array)?, 1)
    }

    fn create_mipmapped(call, p: cuMipmappedArrayCreate_params) {
        created(call, *p.pHandle as usize, &*p.pMipmappedArrayDesc, p.numMipmapLevels)
    }

    fn level(_call, p: cuMipmappedArrayGetLevel_params) {
        arrays::add_level(*p.pLevelArray, p.hMipmappedArray, p.level);
        None
    }

    fn destroy(call, array: CUarray) {
        Some(Action::Free { context: handles::owner_id(call.context), address: arrays::remove(*array as usize)?.address })
    }

    fn create_object<const IS_SURFACE: bool>(call, p: cuSurfObjectCreate_params) {
        textures::add(object(call, *p.pSurfObject, IS_SURFACE), &*p.pResDesc);
        if observer::get().is_none() {
            let text = "what kernels touch through textures and surfaces is not seen; `streamscope check` follows it";
            journal::notice(NoticeKind::Limitation, text);
        }
        None
    }

    fn destroy_object<const IS_SURFACE: bool>(call, number: CUsurfObject) {
        textures::remove(object(call, *number, IS_SURFACE));
        None
    }
}

//! Kernel launches.

use super::invocation::{Invocation, decoders, id_for_work};
use super::observer;
use crate::cuda::kernels::{self, Launch, Signature, UNKNOWN_NAME};
use crate::ffi::c_array;
use crate::journal::{self, Note, Notebook};
use cupti_sys::*;
use streamscope_format::{Action, Kernel, Pointer, Work};

pub(super) fn unload(_: &Invocation) -> Option<Action> {
    kernels::forget_all();
    None
}

/// The commonest action by far is jotted in parts, and not returned.
///
/// # Safety
/// The launch's pointers are live.
#[inline]
unsafe fn enqueue(
    launch: &Launch,
    function: &mut CUfunction,
    call: &Invocation,
    stream: CUstream,
    attributes: &[CUlaunchAttribute],
) -> Option<Action> {
    let stream = call.stream(stream);
    if let Some(observer) = observer::get() {
        std::hint::cold_path();
        // SAFETY: the caller's promise.
        let chosen = unsafe { observer.before_kernel(call.context, stream, launch, attributes) };
        *function = chosen;
    }
    let Some(stream) = id_for_work(stream) else {
        return Some(Action::Unmodelled);
    };
    let overlaps = Overlaps::of(attributes);
    if overlaps.start_event != 0 {
        // SAFETY: the caller's promise.
        return Some(overlaps.with_start_event(stream, unsafe { launch.decode() }));
    }
    let Overlaps {
        programmatic,
        early_event,
        ..
    } = overlaps;
    let jot_shape = |notebook: &mut Notebook, name| {
        let dynamic_shared_bytes = launch.dynamic_shared_bytes;
        notebook.jot(Note::Kernel {
            stream,
            name,
            dynamic_shared_bytes,
            programmatic,
        });
        notebook.jot(Note::Grid(launch.grid));
        notebook.jot(Note::Block(launch.block));
        if early_event != 0 {
            notebook.jot(Note::EarlyEvent(early_event));
        }
    };
    let jot_all = |signature: &Signature| {
        journal::with_notebook(|notebook| {
            jot_shape(notebook, signature.name_id);
            let jot = |Pointer {
                           parameter,
                           embedded,
                           address,
                       }| {
                notebook.jot(Note::Pointer {
                    parameter,
                    embedded,
                    address,
                })
            };
            // SAFETY: the caller's promise.
            unsafe { launch.for_each_pointer(signature, jot) };
        })
    };
    if launch.with_signature(jot_all).is_none() {
        std::hint::cold_path();
        let name = journal::intern(UNKNOWN_NAME);
        journal::with_notebook(|notebook| jot_shape(notebook, name));
    }
    None
}

/// What a launch's attributes say about order.
#[derive(Default)]
struct Overlaps {
    programmatic: bool,
    early_event: u64,
    /// It fires once the blocks have begun, and no kernel can use it to wait for more.
    start_event: u64,
}

impl Overlaps {
    #[inline]
    fn of(attributes: &[CUlaunchAttribute]) -> Self {
        let mut overlaps = Self::default();
        for CUlaunchAttribute { id, value, .. } in attributes {
            // SAFETY: an attribute's id tells which member is live.
            unsafe {
                match *id {
                    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => {
                        overlaps.programmatic = value.programmaticStreamSerializationAllowed != 0
                    }
                    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT => {
                        overlaps.early_event = value.programmaticEvent.event as u64
                    }
                    CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT => {
                        overlaps.start_event = value.launchCompletionEvent.event as u64
                    }
                    _ => {}
                }
            }
        }
        overlaps
    }

    /// The event orders what the kernel follows and nothing else, as a record just before it would.
    #[cold]
    #[inline(never)]
    fn with_start_event(&self, stream: u32, kernel: Kernel) -> Action {
        let kernel = Kernel {
            programmatic: self.programmatic,
            early_event: self.early_event,
            ..kernel
        };
        Action::EnqueueBatch {
            stream,
            works: vec![
                Work::RecordEvent {
                    event: self.start_event,
                },
                Work::Kernel(kernel),
            ],
            in_order: true,
        }
    }
}

decoders! {
    fn launch(call, p: cuLaunchKernel_params) {
        enqueue(&kernels::launch!(p, p.f, p.kernelParams, p.extra), &mut p.f, call, p.hStream, &[])
    }

    fn launch_cooperative(call, p: cuLaunchCooperativeKernel_params) {
        enqueue(&kernels::launch!(p, p.f, p.kernelParams, std::ptr::null_mut()), &mut p.f, call, p.hStream, &[])
    }

    fn launch_with_attributes(call, p: cuLaunchKernelEx_params) {
        let config = p.config.as_ref()?;
        enqueue(&kernels::launch!(config, p.f, p.kernelParams, p.extra), &mut p.f, call, config.hStream, c_array(config.attrs, config.numAttrs as usize))
    }
}

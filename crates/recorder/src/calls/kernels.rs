//! Kernel launches, and the pointers among their arguments.

use super::{Invocation, zones};
use crate::driver::{ask, c_array, c_text, cu};
use crate::per_thread::per_thread;
use crate::{check, journal};
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use streamscope_format::{Action, Kernel, Pointer, Work};

/// The keys of a launch's `extra` list.
const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const EXTRA_BUFFER_SIZE: usize = 2;
const WORD: usize = size_of::<u64>();

pub struct Signature {
    name_id: u32,
    pub name: Box<str>,
    /// Where each parameter lies in the packed block of arguments.
    parameters: Box<[Range<usize>]>,
}

/// Counts unloaded modules, whose function handles may be reused.
static UNLOADED: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
struct Signatures {
    unloaded: u64,
    by_handle: FxHashMap<usize, Signature>,
}

per_thread! { fn with_signatures: Signatures = Signatures::default(); }

impl Signatures {
    #[cold]
    #[inline(never)]
    fn learn(&mut self, function: CUfunction) -> Option<&Signature> {
        let unloaded = UNLOADED.load(SeqCst);
        if std::mem::replace(&mut self.unloaded, unloaded) != unloaded {
            self.by_handle.clear();
        }
        let signature = Signature::ask(function)?;
        Some(self.by_handle.entry(function as usize).or_insert(signature))
    }
}

pub(super) fn forget_all() {
    UNLOADED.fetch_add(1, SeqCst);
}

pub(super) fn unload(_: &Invocation) -> Option<Action> {
    forget_all();
    None
}

impl Signature {
    /// The CUDA 13 runtime passes a `CUkernel` where a `CUfunction` is declared.
    #[cold]
    #[inline(never)]
    fn ask(function: CUfunction) -> Option<Self> {
        // SAFETY: the driver checks the handle's kind, and all outputs are locals.
        unsafe {
            let function_name = ask!(|out| cuFuncGetName(out, function));
            let name = c_text(
                function_name.or_else(|| ask!(|out| cuKernelGetName(out, function.cast())))?,
            );
            let parameter = |index| {
                let (mut offset, mut size) = (0, 0);
                match function_name {
                    Some(_) => {
                        cu!(cuFuncGetParamInfo(function, index, &mut offset, &mut size)).ok()?
                    }
                    None => cu!(cuKernelGetParamInfo(
                        function.cast(),
                        index,
                        &mut offset,
                        &mut size
                    ))
                    .ok()?,
                }
                Some(offset..offset + size)
            };
            Some(Self {
                name_id: journal::intern(&name),
                name: name.into(),
                parameters: (0..).map_while(parameter).collect(),
            })
        }
    }
}

type Pointers = smallvec::SmallVec<[Pointer; 4]>;

per_thread! {
    /// Room for a long list, kept between launches. Growing one anew costs the program more than
    /// the calls themselves, since glibc empties its fast bins for a large request.
    fn with_spare: Pointers = Pointers::new();
}

#[inline(never)]
fn move_to_spare(pointers: &mut Pointers) {
    let mut spare = with_spare(std::mem::take);
    spare.clear();
    spare.extend_from_slice(pointers);
    *pointers = spare;
}

/// The action has been written.
#[inline]
pub(super) fn salvage_pointers(action: &mut Action) {
    if let Action::Enqueue {
        work: Work::Kernel(kernel),
        ..
    } = action
        && kernel.pointers.spilled()
    {
        with_spare(|spare| std::mem::swap(spare, &mut kernel.pointers));
    }
}

/// A launch or a kernel node, as the driver is given it.
pub struct Launch {
    function: CUfunction,
    pub grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    values: *mut *mut c_void,
    extra: *mut *mut c_void,
}

/// NVIDIA's launch structs share the names of these fields, but not a layout.
macro_rules! launch {
    ($shape:expr, $function:expr, $values:expr, $extra:expr) => {
        Launch {
            function: $function,
            grid: [$shape.gridDimX, $shape.gridDimY, $shape.gridDimZ],
            block: [$shape.blockDimX, $shape.blockDimY, $shape.blockDimZ],
            dynamic_shared_bytes: $shape.sharedMemBytes,
            values: $values,
            extra: $extra,
        }
    };
}

impl Launch {
    pub(super) fn of_old_node(node: &CUDA_KERNEL_NODE_PARAMS_v1) -> Self {
        launch!(node, node.func, node.kernelParams, node.extra)
    }

    pub fn of_node(node: &CUDA_KERNEL_NODE_PARAMS) -> Self {
        launch!(
            node,
            if node.func.is_null() {
                node.kern.cast()
            } else {
                node.func
            },
            node.kernelParams,
            node.extra
        )
    }

    /// Calls `visit` with each argument's position, offset in the packed block, and bytes.
    ///
    /// # Safety
    /// The launch's pointers are live, and `signature` is its function's.
    #[inline]
    pub unsafe fn for_each_argument(
        &self,
        signature: &Signature,
        mut visit: impl FnMut(usize, usize, &[u8]),
    ) {
        // SAFETY: the driver reads just these bytes.
        unsafe {
            let (values, packed) = (
                c_array(self.values, signature.parameters.len()),
                self.packed_arguments(),
            );
            for (index, place) in signature.parameters.iter().enumerate() {
                let bytes = match values.get(index) {
                    Some(value) => c_array(value.cast::<u8>(), place.len()),
                    None => packed
                        .get(place.start..place.end.min(packed.len()))
                        .unwrap_or_default(),
                };
                visit(index, place.start, bytes);
            }
        }
    }

    /// # Safety
    /// `extra` is null, or keys and values up to an end key.
    unsafe fn packed_arguments(&self) -> &[u8] {
        let (mut entry, mut buffer, mut size) = (self.extra, std::ptr::null(), 0);
        // SAFETY: the caller's promise.
        unsafe {
            while !entry.is_null() && *entry as usize != EXTRA_END {
                let value = *entry.add(1);
                match *entry as usize {
                    EXTRA_BUFFER => buffer = value.cast::<u8>(),
                    EXTRA_BUFFER_SIZE => {
                        size = value.cast::<usize>().as_ref().copied().unwrap_or(0)
                    }
                    _ => break,
                }
                entry = entry.add(2);
            }
            c_array(buffer, size)
        }
    }

    /// Calls `body` with the function's signature, unless the driver does not know the function.
    #[inline]
    pub fn with_signature<R>(&self, body: impl FnOnce(&Signature) -> R) -> Option<R> {
        with_signatures(|cache| {
            let known = cache.by_handle.get(&(self.function as usize));
            let signature = match known.filter(|_| cache.unloaded == UNLOADED.load(SeqCst)) {
                Some(signature) => signature,
                None => cache.learn(self.function)?,
            };
            Some(body(signature))
        })
    }

    /// # Safety
    /// The launch's pointers are live.
    #[inline(always)]
    pub(super) unsafe fn decode(&self) -> Kernel {
        let Self {
            grid,
            block,
            dynamic_shared_bytes,
            ..
        } = *self;
        let (mut pointers, may_be_pointer) = (Pointers::new(), zones::pointer_test());
        let mut scan = |index: usize, offset: usize, bytes: &[u8]| {
            let aligned = bytes
                .get(offset.next_multiple_of(WORD) - offset..)
                .unwrap_or_default();
            let words = aligned
                .as_chunks()
                .0
                .iter()
                .map(|&word| u64::from_ne_bytes(word));
            for address in words.filter(|&word| may_be_pointer(word)) {
                if pointers.len() == pointers.inline_size() {
                    move_to_spare(&mut pointers);
                }
                pointers.push(Pointer {
                    parameter: index as u16,
                    embedded: bytes.len() > WORD,
                    address,
                });
            }
        };
        let name = self.with_signature(|signature| {
            // SAFETY: the caller's promise.
            unsafe { self.for_each_argument(signature, &mut scan) };
            signature.name_id
        });
        let name = name.unwrap_or_else(|| journal::intern("kernel"));
        Kernel {
            name,
            grid,
            block,
            dynamic_shared_bytes,
            programmatic: false,
            early_event: 0,
            pointers,
        }
    }

    /// # Safety
    /// The launch's pointers are live.
    #[inline]
    unsafe fn enqueue(
        &self,
        call: &Invocation,
        stream: CUstream,
        attributes: &[CUlaunchAttribute],
    ) -> Option<Action> {
        // SAFETY: the caller's promise; an attribute's id tells which member is live.
        unsafe {
            let mut kernel = self.decode();
            for CUlaunchAttribute { id, value, .. } in attributes {
                match *id {
                    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => {
                        kernel.programmatic = value.programmaticStreamSerializationAllowed != 0;
                    }
                    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT => {
                        kernel.early_event = value.programmaticEvent.event as u64
                    }
                    CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT => {
                        kernel.early_event = value.launchCompletionEvent.event as u64
                    }
                    _ => {}
                }
            }
            if check::is_active() {
                check::launches::prepare(
                    call.context,
                    call.stream(stream),
                    vec![check::plans::plan(self)],
                    None,
                );
            }
            // Not `call.enqueue`, which would move the kernel twice more.
            let work = |stream| Action::Enqueue {
                stream,
                work: Work::Kernel(kernel),
            };
            Some(call.stream(stream).submit(work))
        }
    }
}

decoders! {
    fn launch(call, p: cuLaunchKernel_params) {
        launch!(p, p.f, p.kernelParams, p.extra).enqueue(call, p.hStream, &[])
    }

    fn launch_cooperative(call, p: cuLaunchCooperativeKernel_params) {
        launch!(p, p.f, p.kernelParams, std::ptr::null_mut()).enqueue(call, p.hStream, &[])
    }

    fn launch_with_attributes(call, p: cuLaunchKernelEx_params) {
        let config = p.config.as_ref()?;
        launch!(config, p.f, p.kernelParams, p.extra).enqueue(call, config.hStream, c_array(config.attrs, config.numAttrs as usize))
    }
}

//! Kernels' signatures, and the pointers among a launch's arguments.

use super::zones::Zones;
use crate::driver::{ask, cu};
use crate::ffi::{c_array, c_text};
use crate::journal;
use crate::per_thread::per_thread;
use cupti_sys::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use streamscope_format::{Kernel, Pointer};

/// The keys of a launch's `extra` list.
const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const EXTRA_BUFFER_SIZE: usize = 2;
pub const UNKNOWN_NAME: &str = "kernel";
const WORD: usize = size_of::<u64>();

/// A kernel's name and the layout of its arguments.
pub struct Signature {
    pub name_id: u32,
    pub name: Box<str>,
    /// Those that are large enough to hold a pointer.
    parameters: SmallVec<[Parameter; 8]>,
    small_parameters: Box<[Parameter]>,
}

/// A kernel has at most 32,764 bytes of parameters.
struct Parameter {
    index: u16,
    /// In the packed block of arguments.
    offset: u16,
    bytes: u16,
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

pub fn forget_all() {
    UNLOADED.fetch_add(1, SeqCst);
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
                Some(Parameter {
                    index: index.try_into().ok()?,
                    offset: offset.try_into().ok()?,
                    bytes: size.try_into().ok()?,
                })
            };
            let (large, small): (Vec<_>, Vec<_>) = (0..)
                .map_while(parameter)
                .partition(|parameter| usize::from(parameter.bytes) >= WORD);
            Some(Self {
                name_id: journal::intern(&name),
                name: name.into(),
                parameters: large.into(),
                small_parameters: small.into(),
            })
        }
    }
}

/// A launch or a kernel node, as the driver is given it.
pub struct Launch {
    pub function: CUfunction,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub values: *mut *mut c_void,
    pub extra: *mut *mut c_void,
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

pub(crate) use launch;

impl Launch {
    pub fn of_old_node(node: &CUDA_KERNEL_NODE_PARAMS_v1) -> Self {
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

    /// Calls `visit` with the position, offset in the packed block, and bytes of each argument of a
    /// word or more.
    ///
    /// # Safety
    /// The launch's pointers are live, and `signature` is its function's.
    #[inline]
    pub unsafe fn for_each_argument(
        &self,
        signature: &Signature,
        visit: impl FnMut(usize, usize, &[u8]),
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.visit(&signature.parameters, visit) }
    }

    /// The same for arguments of any size.
    ///
    /// # Safety
    /// As for [`Self::for_each_argument`].
    pub unsafe fn for_all_arguments(
        &self,
        signature: &Signature,
        mut visit: impl FnMut(usize, usize, &[u8]),
    ) {
        for parameters in [&signature.parameters[..], &signature.small_parameters] {
            // SAFETY: the caller's promise.
            unsafe { self.visit(parameters, &mut visit) }
        }
    }

    #[inline]
    unsafe fn visit(&self, parameters: &[Parameter], mut visit: impl FnMut(usize, usize, &[u8])) {
        // SAFETY: the driver reads just these bytes.
        unsafe {
            let packed = self.packed_arguments();
            for &Parameter {
                index,
                offset,
                bytes,
            } in parameters
            {
                let [index, offset, length] = [index, offset, bytes].map(usize::from);
                let bytes = if self.values.is_null() {
                    let end = packed.len().min(offset + length);
                    packed.get(offset..end).unwrap_or_default()
                } else {
                    c_array((*self.values.add(index)).cast::<u8>(), length)
                };
                visit(index, offset, bytes);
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
    /// As for [`Self::for_each_argument`].
    #[inline(always)]
    pub unsafe fn for_each_pointer(&self, signature: &Signature, mut visit: impl FnMut(Pointer)) {
        let zones = Zones::now();
        let scan = |index: usize, offset: usize, bytes: &[u8]| {
            let aligned = bytes
                .get(offset.next_multiple_of(WORD) - offset..)
                .unwrap_or_default();
            zones.for_each_pointer(aligned.as_chunks().0, |address| {
                visit(Pointer {
                    parameter: index as u16,
                    embedded: bytes.len() > WORD,
                    address,
                })
            });
        };
        // SAFETY: the caller's promise.
        unsafe { self.for_each_argument(signature, scan) };
    }

    /// # Safety
    /// The launch's pointers are live.
    pub unsafe fn decode(&self) -> Kernel {
        let mut pointers = SmallVec::new();
        let name = self.with_signature(|signature| {
            // SAFETY: the caller's promise.
            unsafe { self.for_each_pointer(signature, |pointer| pointers.push(pointer)) };
            signature.name_id
        });
        Kernel {
            name: name.unwrap_or_else(|| journal::intern(UNKNOWN_NAME)),
            grid: self.grid,
            block: self.block,
            dynamic_shared_bytes: self.dynamic_shared_bytes,
            programmatic: false,
            early_event: 0,
            pointers,
        }
    }
}

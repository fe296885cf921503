//! PyTorch's `RecordFunction` interface, which is C++ and changes between releases.
//!
//! No offset is assumed. One operator with known inputs is run on a thread of ours, and the fields
//! are looked for where they turn up. A build in which any does not is left alone.

use crate::ffi::c_array;
use crate::frameworks::imports::Library;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute_copy;
use std::ops::Range;
use std::ptr::null_mut;

/// The address of an `at::RecordFunction`.
pub type Call = usize;

/// Values of `at::RecordScope`.
pub mod scope {
    pub const OPERATOR: usize = 0;
    pub const BACKWARD: usize = 1;
    pub const USER: usize = 7;
}

/// More than any tensor has.
const MAX_DIMENSIONS: usize = 64;
/// A tensor with more keeps a pointer to its sizes in their place.
const INLINE_DIMENSIONS: usize = 5;
const WORD: usize = size_of::<usize>();

/// Hears the beginning and the end of each call in one scope.
pub trait Listener {
    const SCOPE: usize;

    /// # Safety
    /// PyTorch is beginning `call`.
    unsafe fn begin(call: Call);

    fn end(call: Call);
}

/// `at::RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    begin: *const (),
    end: unsafe extern "C" fn(Call, *mut c_void),
    sampling_probability: f64,
    scopes: [bool; 10],
    needs_inputs: bool,
    needs_nothing_else: [bool; 5],
}

impl Callback {
    fn to<L: Listener>() -> Self {
        /// It returns an empty `std::unique_ptr`, which goes through memory.
        unsafe extern "C" fn begin<L: Listener>(context: *mut usize, call: Call) -> *mut usize {
            // SAFETY: PyTorch passes room for the result, and a call that begins.
            unsafe {
                L::begin(call);
                *context = 0;
            }
            context
        }
        /// The place for a result comes in a register of its own here.
        #[cfg(target_arch = "aarch64")]
        #[unsafe(naked)]
        unsafe extern "C" fn begin_on_arm<L: Listener>() {
            std::arch::naked_asm!("mov x1, x0", "mov x0, x8", "b {}", sym begin::<L>)
        }
        unsafe extern "C" fn end<L: Listener>(call: Call, _: *mut c_void) {
            L::end(call);
        }
        Self {
            #[cfg(target_arch = "aarch64")]
            begin: begin_on_arm::<L> as *const (),
            #[cfg(not(target_arch = "aarch64"))]
            begin: begin::<L> as *const (),
            end: end::<L>,
            sampling_probability: 1.0,
            scopes: std::array::from_fn(|scope| scope == L::SCOPE),
            needs_inputs: L::SCOPE == scope::OPERATOR,
            needs_nothing_else: [false; 5],
        }
    }
}

/// `c10::IValue`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Input {
    payload: usize,
    tag: u32,
}

/// Where a call keeps what we read, and what marks an input as a tensor.
#[derive(Clone, Copy)]
struct CallLayout {
    /// The inputs' address and count follow it.
    sequence_number: usize,
    forward_thread: usize,
    tensor_tag: u32,
}

/// A build of PyTorch whose calls can be read.
pub struct Torch {
    add_callback: unsafe extern "C" fn(Callback) -> u64,
    /// Turn a callback off, and on again.
    switches: Option<[unsafe extern "C" fn(u64); 2]>,
    name: unsafe extern "C" fn(Call) -> *const c_char,
    this_thread: unsafe extern "C" fn() -> u64,
    call: CallLayout,
    /// Of a tensor's sizes, which follow their count. Asking the tensor could run Python code.
    sizes_offset: usize,
    /// What stands for an optional tensor that is left out, or 0.
    undefined_tensor: usize,
}

/// # Safety
/// The word is readable. It may be padding.
#[inline(always)]
unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (address as *const usize).read_volatile() }
}

/// # Safety
/// `F` is the type of the function.
unsafe fn function<F>(library: &Library, name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    Some(unsafe { transmute_copy(&library.symbol(name)?) })
}

impl Torch {
    /// To be called on a thread that has never run PyTorch, and that ends afterwards.
    pub fn examine(library: &Library) -> Option<Self> {
        let (most_inline, larger) = (
            Tensor::new(library, INLINE_DIMENSIONS)?,
            Tensor::new(library, INLINE_DIMENSIONS + 1)?,
        );
        let sizes_offset = most_inline.sizes.wrapping_sub(most_inline.object);
        // SAFETY: the offset lies inside a tensor's object. The names spell out the functions' types.
        unsafe {
            let sizes_fit = (WORD..32 * WORD).contains(&sizes_offset)
                && word(most_inline.sizes - WORD) == INLINE_DIMENSIONS
                && word(larger.object + sizes_offset) == larger.sizes;
            let undefined_tensor = library.symbol(c"_ZN3c1019UndefinedTensorImpl10_singletonE");
            Some(Self {
                sizes_offset: sizes_fit.then_some(sizes_offset)?,
                add_callback: function(
                    library,
                    c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
                )?,
                switches: function(library, c"_ZN2at15disableCallbackEm")
                    .zip(function(library, c"_ZN2at16reenableCallbackEm"))
                    .map(Into::into),
                name: function(library, c"_ZNK2at14RecordFunction4nameEv")?,
                this_thread: function(library, c"_ZN2at14RecordFunction15currentThreadIdEv")?,
                call: Probe::run(library, &larger)?,
                undefined_tensor: undefined_tensor.unwrap_or(0),
            })
        }
    }

    /// Returns the callback's handle.
    pub fn listen<L: Listener>(&self) -> u64 {
        // SAFETY: the probe's callback was understood. Other threads may be running operators.
        unsafe { (self.add_callback)(Callback::to::<L>()) }
    }

    /// A call that has begun is heard to its end either way.
    pub fn switch(&self, handle: u64, is_on: bool) {
        if let Some(switches) = self.switches {
            // SAFETY: the handle is PyTorch's, which holds no lock while it calls us.
            unsafe { switches[usize::from(is_on)](handle) };
        }
    }

    /// As PyTorch numbers threads.
    pub fn this_thread(&self) -> u64 {
        // SAFETY: it reads a thread-local.
        unsafe { (self.this_thread)() }
    }

    /// # Safety
    /// `call` is beginning, for as long as the result is used.
    #[inline]
    pub unsafe fn name<'a>(&self, call: Call) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr((self.name)(call)) }.to_bytes()
    }

    /// None where autograd does not look on.
    ///
    /// # Safety
    /// `call` is beginning.
    #[inline]
    pub unsafe fn sequence_number(&self, call: Call) -> Option<u64> {
        // SAFETY: the caller's promise.
        u64::try_from(unsafe { word(call + self.call.sequence_number) } as i64).ok()
    }

    /// # Safety
    /// `call` is beginning.
    pub unsafe fn forward_thread(&self, call: Call) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { word(call + self.call.forward_thread) as u64 }
    }

    /// # Safety
    /// `call` is beginning.
    #[inline]
    pub unsafe fn for_each_shape(&self, call: Call, mut visit: impl FnMut(&[i64])) {
        // SAFETY: the caller's promise. The call keeps its inputs alive.
        unsafe {
            for input in inputs_after(call + self.call.sequence_number) {
                if input.tag != self.call.tensor_tag || input.payload == self.undefined_tensor {
                    visit(&[]);
                    continue;
                }
                let place = input.payload + self.sizes_offset;
                let count = word(place - WORD).min(MAX_DIMENSIONS);
                let first = if count > INLINE_DIMENSIONS {
                    word(place)
                } else {
                    place
                };
                visit(c_array(first as *const i64, count));
            }
        }
    }
}

/// # Safety
/// `sequence_number` is the address of that of a call which is beginning.
#[inline(always)]
unsafe fn inputs_after<'a>(sequence_number: usize) -> &'a [Input] {
    // SAFETY: the caller's promise.
    unsafe {
        let first = word(sequence_number + WORD) as *const Input;
        c_array(first, word(sequence_number + 2 * WORD))
    }
}

/// An empty tensor on the CPU, made through PyTorch's stable C interface.
struct Tensor {
    handle: usize,
    /// The address of its `TensorImpl`.
    object: usize,
    sizes: usize,
    delete: unsafe extern "C" fn(usize) -> i32,
}

impl Tensor {
    fn new(library: &Library, dimensions: usize) -> Option<Self> {
        const FLOAT: i32 = 6;
        const CPU: i32 = 0;
        type Make =
            unsafe extern "C" fn(i64, *const i64, *const i64, i32, i32, i32, *mut usize) -> i32;
        type GetSizes = unsafe extern "C" fn(usize, *mut usize) -> i32;
        let (zeros, ones) = (vec![0; dimensions], vec![1; dimensions]);
        let (mut handle, mut sizes) = (0, 0);
        // SAFETY: they are declared so in `aoti_torch/c/shim.h`. A handle points to an `at::Tensor`.
        unsafe {
            let make: Make = function(library, c"aoti_torch_empty_strided")?;
            let get_sizes: GetSizes = function(library, c"aoti_torch_get_sizes")?;
            let delete = function(library, c"aoti_torch_delete_tensor_object")?;
            let is_made = make(
                dimensions as i64,
                zeros.as_ptr(),
                ones.as_ptr(),
                FLOAT,
                CPU,
                0,
                &mut handle,
            ) == 0;
            (is_made && get_sizes(handle, &mut sizes) == 0).then(|| Self {
                handle,
                object: word(handle),
                sizes,
                delete,
            })
        }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { (self.delete)(self.handle) };
    }
}

/// Hears `aten::copy_(tensor, tensor, false)`, which returns at once.
#[derive(Clone, Copy)]
struct Probe {
    tensor: usize,
    /// The call and its inputs lie on the stack, below this.
    stack_top: usize,
    found: Option<CallLayout>,
}

thread_local! {
    static PROBE: Cell<*mut Probe> = const { Cell::new(null_mut()) };
}

impl Probe {
    const SEQUENCE_NUMBER: usize = 77;
    const INPUTS: usize = 3;
    /// A call is smaller than this.
    const CALL_BYTES: usize = 64 * WORD;

    fn run(library: &Library, tensor: &Tensor) -> Option<CallLayout> {
        let mut probe = Self {
            tensor: tensor.object,
            stack_top: 0,
            found: None,
        };
        probe.stack_top = (&raw const probe) as usize;
        // SAFETY: the names spell out the functions' types, or `shim.h` does. `probe` outlives its use.
        unsafe {
            let listen: unsafe extern "C" fn(Callback) -> u64 = function(
                library,
                c"_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE",
            )?;
            let take_number: unsafe extern "C" fn() -> u64 =
                function(library, c"_ZN2at15sequence_number17get_and_incrementEv")?;
            let copy: unsafe extern "C" fn(usize, usize, i32) -> i32 =
                function(library, c"aoti_torch_copy_")?;
            (0..Self::SEQUENCE_NUMBER).for_each(|_| _ = take_number());
            listen(Callback::to::<Self>());
            PROBE.set(&raw mut probe);
            copy(tensor.handle, tensor.handle, 0);
            PROBE.set(null_mut());
        }
        probe.found
    }

    /// # Safety
    /// `stack` is readable.
    unsafe fn search(&self, call: Call, stack: Range<usize>) -> Option<CallLayout> {
        let holds = |start: usize, bytes| stack.contains(&start) && start + bytes <= stack.end;
        let words = (call..call + Self::CALL_BYTES).step_by(WORD);
        let mut words = words.take_while(|&at| holds(at, 3 * WORD));
        // SAFETY: all that is read lies in `stack`.
        unsafe {
            let number = words.find(|&at| {
                word(at) == Self::SEQUENCE_NUMBER
                    && word(at + 2 * WORD) == Self::INPUTS
                    && holds(word(at + WORD), Self::INPUTS * size_of::<Input>())
            })?;
            let &[to, from, flag] = inputs_after(number) else {
                return None;
            };
            // The forward thread, a handle and a flag come before the next field that is -1.
            let forward_thread = words.find(|&at| word(at) == usize::MAX)? - 3 * WORD;
            let fits = [to.payload, from.payload] == [self.tensor; 2]
                && to.tag == from.tag
                && to.tag != flag.tag
                && word(forward_thread) == 0;
            fits.then(|| CallLayout {
                sequence_number: number - call,
                forward_thread: forward_thread - call,
                tensor_tag: to.tag,
            })
        }
    }
}

impl Listener for Probe {
    const SCOPE: usize = scope::OPERATOR;

    unsafe fn begin(call: Call) {
        let local = 0u8;
        let stack_bottom = std::hint::black_box(&raw const local) as usize;
        // SAFETY: `run` waits for us, on the same stack.
        unsafe {
            if let Some(probe) = PROBE.replace(null_mut()).as_mut() {
                probe.found = probe.search(call, stack_bottom..probe.stack_top);
            }
        }
    }

    fn end(_: Call) {}
}

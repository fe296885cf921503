//! Host memory through which streams and our thread signal to each other.

use crate::cuda::captures;
use crate::cuda::handles::{self, StreamHandle};
use crate::driver::{ask, cu};
use cupti_sys::{CU_STREAM_WAIT_VALUE_GEQ, CUcontext};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

const DEVICEMAP_AND_PORTABLE: u32 = 3;

/// It is our own and only lent to CUDA, so it outlives every context that the program destroys.
pub struct Words {
    words: &'static [AtomicU32],
    /// The id of the context that it was last lent to.
    context: AtomicU32,
}

/// The same memory, as streams address it.
#[derive(Clone, Copy)]
pub struct OnDevice(u64);

impl Words {
    pub fn new(count: usize) -> std::io::Result<Self> {
        // SAFETY: the mapping is new, zeroed and never unmapped.
        let words = unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                count * size_of::<u32>(),
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            if start == libc::MAP_FAILED {
                return Err(std::io::Error::last_os_error());
            }
            // A copy on write after a fork would part our pages from the device's.
            libc::madvise(start, count * size_of::<u32>(), libc::MADV_DONTFORK);
            std::slice::from_raw_parts(start.cast(), count)
        };
        let context = AtomicU32::new(0);
        Ok(Self { words, context })
    }

    pub fn get(&self, index: usize) -> u32 {
        self.words[index].load(SeqCst)
    }

    pub fn set(&self, index: usize, value: u32) {
        self.words[index].store(value, SeqCst);
    }

    /// `context` is the current one.
    pub fn on_device(&self, context: CUcontext) -> Option<OnDevice> {
        let (start, bytes) = (self.words.as_ptr().cast_mut(), size_of_val(self.words));
        let id = handles::context_id(context)?;
        // SAFETY: the memory is mapped for ever, and the output is a local.
        captures::ignoring_them(|| unsafe {
            if self.context.load(SeqCst) != id {
                // It fails if another context has the memory, which then serves this one too.
                let _ = cu!(cuMemHostRegister_v2(
                    start.cast(),
                    bytes,
                    DEVICEMAP_AND_PORTABLE
                ));
                self.context.store(id, SeqCst);
            }
            ask!(|out| cuMemHostGetDevicePointer_v2(out, start.cast(), 0)).map(OnDevice)
        })
    }
}

impl OnDevice {
    pub fn address(self, index: usize) -> u64 {
        self.0 + (index * size_of::<u32>()) as u64
    }

    /// The stream's next work waits until the word has reached `value`.
    pub fn wait(self, stream: StreamHandle, index: usize, value: u32) -> Option<()> {
        let (stream, word) = (stream.raw(), self.address(index));
        // SAFETY: the program is submitting to the stream.
        unsafe {
            cu!(cuStreamWaitValue32_v2(
                stream,
                word,
                value,
                CU_STREAM_WAIT_VALUE_GEQ
            ))
        }
        .ok()
    }

    /// The word is set once the stream's work so far has finished.
    pub fn write(self, stream: StreamHandle, index: usize, value: u32) -> Option<()> {
        // SAFETY: the program is submitting to the stream.
        unsafe {
            cu!(cuStreamWriteValue32_v2(
                stream.raw(),
                self.address(index),
                value,
                0
            ))
        }
        .ok()
    }
}

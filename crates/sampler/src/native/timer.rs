//! The registers and stack of a running thread, which the kernel copies at a timer's interrupt.
//!
//! It is a software event of `perf_event_open`, and needs no privilege where the system allows
//! those at all. Stopping the thread with `ptrace` would work in more places, but now and then it
//! would cut one of its system calls short.

use super::unwind::Registers;
use crate::clock::PERIOD_NS;
use crate::memory::word_at;
use libc::pid_t;
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{Ordering, fence};

/// x86-64's `bp`, `sp` and `ip`.
const REGISTERS: u64 = 1 << 6 | 1 << 7 | 1 << 8;
const STACK_BYTES: usize = 30 << 10;
/// A record is `header, ABI, bp, sp, ip, STACK_BYTES, stack, bytes copied`, in words.
const STACK_AT: usize = 48;
const RECORD_BYTES: usize = STACK_AT + STACK_BYTES + 8;
/// The kernel writes one record while we read the one before.
const RING_BYTES: usize = 64 << 10;
const PAGE: usize = 4096;

/// Ticks once for each period that its thread spends on a core.
pub struct Timer {
    event: OwnedFd,
    /// A page of control, then the ring. It is read-only, so the kernel overwrites old records.
    mapping: *const u8,
    taken_at: u64,
    is_running: bool,
}

impl Timer {
    pub fn open(tid: pid_t) -> io::Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // Ticks inside the kernel show which system call keeps it busy, but need a privilege.
        let event = open_event(tid, true).or_else(|_| open_event(tid, false))?;
        let (length, fd) = (PAGE + RING_BYTES, event.as_raw_fd());
        // SAFETY: a new mapping, where the kernel chooses.
        let mapping = unsafe {
            libc::mmap(
                ptr::null_mut(),
                length,
                libc::PROT_READ,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            event,
            mapping: mapping.cast(),
            taken_at: 0,
            is_running: true,
        })
    }

    pub fn set_running(&mut self, is_running: bool) {
        if std::mem::replace(&mut self.is_running, is_running) != is_running {
            let switch = if is_running {
                ioctls::ENABLE
            } else {
                ioctls::DISABLE
            };
            // SAFETY: the descriptor is the event's.
            unsafe { switch(self.event.as_raw_fd(), 0) };
        }
    }

    /// How many bytes the kernel has written so far.
    fn head(&self) -> u64 {
        let control = self.mapping.cast::<perf::perf_event_mmap_page>();
        fence(Ordering::Acquire);
        // SAFETY: the control page is mapped.
        let head = unsafe { (&raw const (*control).data_head).read_volatile() };
        fence(Ordering::Acquire);
        head
    }

    pub fn discard(&mut self) {
        self.taken_at = self.head();
    }

    /// The latest tick's registers and the stack above them, if there has been one since the last.
    pub fn take<'a>(&mut self, copy: &'a mut Vec<u8>) -> Option<(Registers, &'a [u8])> {
        let head = self.head();
        if std::mem::replace(&mut self.taken_at, head) == head {
            return None;
        }
        let start = (head as usize).checked_sub(RECORD_BYTES)? % RING_BYTES;
        let first = RECORD_BYTES.min(RING_BYTES - start);
        copy.resize(RECORD_BYTES, 0);
        // SAFETY: both pieces lie in the ring, and together fill `copy`.
        unsafe {
            let (ring, into) = (self.mapping.add(PAGE), copy.as_mut_ptr());
            ptr::copy_nonoverlapping(ring.add(start), into, first);
            ptr::copy_nonoverlapping(ring, into.add(first), RECORD_BYTES - first);
        }
        let word = |index: usize| word_at(copy, 8 * index);
        let (kind, length) = (word(0)? as u32, word(0)? >> 48);
        if self.head() != head || (kind, length) != (perf::PERF_RECORD_SAMPLE, RECORD_BYTES) {
            return None;
        }
        let registers = Registers {
            fp: word(2),
            sp: word(3)?,
            pc: word(4)?,
        };
        let copied = word_at(copy, RECORD_BYTES - 8)?;
        Some((registers, copy[STACK_AT..].get(..copied)?))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: it is our mapping, and nothing borrows from it.
        unsafe { libc::munmap(self.mapping.cast_mut().cast(), PAGE + RING_BYTES) };
    }
}

fn open_event(tid: pid_t, in_kernel_too: bool) -> io::Result<OwnedFd> {
    let mut wanted = perf::perf_event_attr {
        type_: perf::PERF_TYPE_SOFTWARE,
        size: size_of::<perf::perf_event_attr>() as u32,
        config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
        sample_type: (perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER).into(),
        sample_regs_user: REGISTERS,
        sample_stack_user: STACK_BYTES as u32,
        ..Default::default()
    };
    wanted.__bindgen_anon_1.sample_period = PERIOD_NS as u64;
    wanted.set_exclude_kernel((!in_kernel_too).into());
    wanted.set_exclude_hv(1);
    // SAFETY: the description is initialised, and a descriptor that comes back is ours alone.
    unsafe {
        match perf_event_open(&mut wanted, tid, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into()) {
            fd @ 0.. => Ok(OwnedFd::from_raw_fd(fd)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

//! System calls that pass while the program's are being sent to us, and the kernel's own structs.

use std::ffi::{c_int, c_long, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

// The kernel exempts one range of code from dispatch. Unwinders know a return from a signal by its
// exact bytes, where no frame description covers the byte before them.
std::arch::global_asm!(
    ".pushsection .text.streamscope_exempt, \"ax\", @progbits",
    ".globl streamscope_system_call, streamscope_signal_return, streamscope_exempt_end",
    ".hidden streamscope_system_call, streamscope_signal_return, streamscope_exempt_end",
    "streamscope_system_call:",
    ".cfi_startproc",
    "mov rax, rdi",
    "mov r11, rsi",
    "mov rdi, [r11]",
    "mov rsi, [r11 + 8]",
    "mov rdx, [r11 + 16]",
    "mov r10, [r11 + 24]",
    "mov r8, [r11 + 32]",
    "mov r9, [r11 + 40]",
    "syscall",
    "ret",
    ".cfi_endproc",
    "nop",
    "streamscope_signal_return:",
    ".byte 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0", // mov rax, SYS_rt_sigreturn
    "syscall",
    "ud2",
    "streamscope_exempt_end:",
    ".popsection",
);

unsafe extern "C" {
    fn streamscope_system_call(number: c_long, arguments: &[u64; 6]) -> i64;
    fn streamscope_signal_return();
    fn streamscope_exempt_end();
}

/// Gives the kernel's answer, and leaves `errno` alone.
///
/// # Safety
/// As for the call itself.
pub unsafe fn call<const N: usize>(number: c_long, arguments: [u64; N]) -> i64 {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: the caller's promise.
    unsafe { streamscope_system_call(number, &all) }
}

/// A set of signals, with bit 0 for signal 1.
pub type Signals = u64;
const SET_BYTES: u64 = size_of::<Signals>() as u64;

pub const fn only(signal: c_int) -> Signals {
    1 << (signal - 1)
}

/// Blocks just these signals on this thread, and gives those that were.
pub fn swap_mask(mask: Signals) -> Signals {
    let mut before = 0;
    // SAFETY: both sets are locals.
    unsafe {
        call(
            libc::SYS_rt_sigprocmask,
            [
                libc::SIG_SETMASK as u64,
                &raw const mask as u64,
                &raw mut before as u64,
                SET_BYTES,
            ],
        )
    };
    before
}

/// The kernel's `sigaction`, which can be put back exactly as it was.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Disposition {
    pub handler: usize,
    pub flags: u64,
    restorer: usize,
    pub mask: Signals,
}

impl Disposition {
    /// The handler runs with every signal blocked.
    pub fn calling(
        handler: unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void),
        flags: u64,
    ) -> Self {
        const HAS_RESTORER: u64 = 0x0400_0000;
        Self {
            handler: handler as usize,
            flags: flags | HAS_RESTORER | (libc::SA_SIGINFO | libc::SA_RESTART) as u64,
            restorer: streamscope_signal_return as *const () as usize,
            mask: Signals::MAX,
        }
    }

    pub fn of(signal: c_int) -> Self {
        let mut current = Self::default();
        // SAFETY: the struct is a local.
        unsafe {
            call(
                libc::SYS_rt_sigaction,
                [signal as u64, 0, &raw mut current as u64, SET_BYTES],
            )
        };
        current
    }

    pub fn install(&self, signal: c_int) {
        // SAFETY: it is either ours, or what the program had installed.
        unsafe {
            call(
                libc::SYS_rt_sigaction,
                [signal as u64, &raw const *self as u64, 0, SET_BYTES],
            )
        };
    }

    pub fn is_caught(&self) -> bool {
        self.handler > libc::SIG_IGN
    }
}

/// The process's id, and whether this is its main thread.
pub fn identity() -> (u64, bool) {
    // SAFETY: neither has preconditions.
    let [process, thread] =
        [libc::SYS_getpid, libc::SYS_gettid].map(|number| unsafe { call(number, []) });
    (process as u64, process == thread)
}

/// The kernel reads it at each of the main thread's system calls.
static SELECTOR: AtomicU8 = AtomicU8::new(0);

/// Whether the main thread's system calls become `SIGSYS`, once dispatch is enabled.
pub fn divert(is_on: bool) {
    SELECTOR.store(is_on.into(), SeqCst);
}

pub fn enable_dispatch(is_on: bool) -> bool {
    const SET_SYSCALL_USER_DISPATCH: u64 = 59;
    let [start, end] = [
        streamscope_system_call as *const (),
        streamscope_exempt_end as *const (),
    ]
    .map(|code| code as u64);
    let arguments = match is_on {
        true => [
            SET_SYSCALL_USER_DISPATCH,
            1,
            start,
            end - start,
            SELECTOR.as_ptr() as u64,
        ],
        false => [SET_SYSCALL_USER_DISPATCH, 0, 0, 0, 0],
    };
    // SAFETY: the selector is static.
    unsafe { call(libc::SYS_prctl, arguments) == 0 }
}

/// # Safety
/// Our handler is there for any access that this forbids.
pub unsafe fn protect(pages: &Range<u64>, access: c_int) {
    // SAFETY: the caller's promise.
    unsafe {
        call(
            libc::SYS_mprotect,
            [pages.start, pages.end - pages.start, access as u64],
        )
    };
}

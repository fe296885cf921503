//! The signal handler that lets each access and each harmless system call through, and steps aside for all else.
//!
//! An access takes up to three signals: the fault, which opens its page; one that we send, to record
//! it on the ordinary stack; and the processor's trap after the instruction, which closes the page.

use super::armed::{Access, Armed, OPEN};
use super::conditions::{self, faults};
use super::span::{ACTIVITY, Span};
use super::system::{self, Disposition, Signals};
use crate::check::watch::budget::TRAPPING;
use crate::check::watch::pages;
use crate::check::watch::unseen::Obstacle;
use crate::{clock, guard, journal, stacks};
use libc::{REG_EFL, REG_ERR, REG_RAX, REG_RIP, siginfo_t, ucontext_t};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, Mutex, MutexGuard};
use streamscope_format::{Mode, Record};

/// After so many accesses and system calls, the trap gives up until the next CUDA call.
const MAX_STEPS: u32 = 4096;
/// About what one costs, most of it in the kernel.
const STEP_NS: i64 = 20_000;
const SINGLE_STEP: i64 = 0x100;
const BAD_PERMISSION: c_int = 2;
const DISPATCHED: c_int = 2;
const NATIVE_CALL: u32 = 0xc000_003e;
const SYSTEM_CALL_BYTES: i64 = 2;

#[derive(Default)]
struct Trap {
    armed: Armed,
    steps: u32,
    /// Around the pages that are open for the instruction being stepped.
    opened: Option<Range<u64>>,
    unrecorded: Option<Access>,
    /// We are making a system call for the program.
    is_calling: bool,
}

/// The main thread takes it only with every signal blocked and its system calls let through.
fn trap() -> MutexGuard<'static, Trap> {
    static TRAP: LazyLock<Mutex<Trap>> = LazyLock::new(Mutex::default);
    guard::lock(&TRAP)
}

/// To be called last in a CUDA call: any system call after it is taken for the program's.
pub fn arm(spans: Vec<Span>) -> Result<(), Obstacle> {
    if !system::identity().1 {
        return Err(Obstacle::Threads);
    }
    let mask = system::swap_mask(Signals::MAX);
    let outcome = guard::uncancellable(|| conditions::check(mask, &spans)).and_then(|()| {
        system::enable_dispatch(true)
            .then_some(())
            .ok_or(Obstacle::System)?;
        let mut trap = trap();
        (trap.steps, trap.is_calling) = (0, false);
        trap.armed
            .arm(spans, mask, |flags| Disposition::calling(on_signal, flags));
        Ok(())
    });
    system::divert(outcome.is_ok());
    system::swap_mask(mask);
    outcome
}

pub fn disarm() {
    if ACTIVITY.is_engaged.load(SeqCst) && system::identity().1 {
        let mask = system::swap_mask(Signals::MAX);
        system::divert(false);
        trap().armed.disarm();
        system::swap_mask(mask);
    }
}

fn mask_of(context: &mut ucontext_t) -> &mut Signals {
    // SAFETY: libc's larger set begins with the kernel's.
    unsafe { &mut *(&raw mut context.uc_sigmask).cast() }
}

fn register(context: &mut ucontext_t, index: c_int) -> &mut i64 {
    &mut context.uc_mcontext.gregs[index as usize]
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structs. No other code ever sees this handler installed.
    let (info, context) = unsafe { (&*info, &mut *context.cast::<ucontext_t>()) };
    // SAFETY: a fault has an address.
    let denied = (signal == libc::SIGSEGV && info.si_code == BAD_PERMISSION)
        .then(|| unsafe { info.si_addr() } as u64);
    let is_main = system::identity().1;
    if is_main {
        system::divert(false);
    }
    let mut trap = trap();
    let denied = denied.filter(|&address| trap.armed.claim(address));
    if !is_main {
        // It is one of the driver's threads or ours, and most likely crashing.
        return match denied {
            Some(_) => trap.armed.open(),
            None => {
                trap.armed.give_back(signal);
                send_again(signal, info);
            }
        };
    }
    let is_dispatched = signal == libc::SIGSYS && info.si_code == DISPATCHED;
    let is_in_own_handler =
        trap.is_calling || trap.opened.is_none() && *mask_of(context) != trap.armed.mask;
    match denied {
        Some(address) if !is_in_own_handler => trap.begin_step(address, context),
        Some(_) => trap.step_aside(context),
        None if signal == libc::SIGTRAP && trap.unrecorded.is_some() => trap.record(),
        None if signal == libc::SIGTRAP
            && info.si_code == libc::TRAP_TRACE
            && trap.opened.is_some() =>
        {
            trap.end_step(context)
        }
        None if is_dispatched && !is_in_own_handler && is_harmless(info, context) => {
            trap = call_for_program(trap, context)
        }
        None if is_dispatched => {
            trap.step_aside(context);
            *register(context, REG_RIP) -= SYSTEM_CALL_BYTES;
        }
        None => {
            trap.step_aside(context);
            send_again(signal, info);
        }
    }
    let is_armed = trap.armed.is_armed;
    drop(trap);
    system::divert(is_armed);
}

/// Has a signal that is not for us delivered once more. A fault recurs by itself.
fn send_again(signal: c_int, info: &siginfo_t) {
    if info.si_code <= 0 || matches!(signal, libc::SIGTRAP | libc::SIGSYS) {
        // SAFETY: a thread may send itself any signal.
        unsafe {
            let [process, thread] =
                [libc::SYS_getpid, libc::SYS_gettid].map(|number| system::call(number, []) as u64);
            system::call(
                libc::SYS_rt_tgsigqueueinfo,
                [process, thread, signal as u64, &raw const *info as u64],
            );
        }
    }
}

/// Whether the system call can neither wake a sleeping thread nor change what arming has checked.
fn is_harmless(info: &siginfo_t, context: &mut ucontext_t) -> bool {
    use libc::*;
    const ARCHITECTURE_AT: usize = 7;
    // SAFETY: the struct has 128 bytes, and this is the word in which `SIGSYS` names the calling convention.
    let is_native =
        unsafe { (&raw const *info).cast::<u32>().add(ARCHITECTURE_AT).read() } == NATIVE_CALL;
    let harmless: [c_long; 17] = [
        SYS_read,
        SYS_write,
        SYS_pread64,
        SYS_pwrite64,
        SYS_readv,
        SYS_writev,
        SYS_openat,
        SYS_close,
        SYS_lseek,
        SYS_fstat,
        SYS_newfstatat,
        SYS_brk,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_clock_gettime,
        SYS_sched_yield,
        SYS_getpid,
    ];
    let number = *register(context, REG_RAX);
    let maps_afresh = number == SYS_mmap
        && *register(context, REG_RDI) == 0
        && *register(context, REG_R10) & i64::from(MAP_ANONYMOUS) != 0;
    is_native && (harmless.contains(&number) || maps_afresh)
}

/// Makes the call with the pages open, and with signals as the program has them.
fn call_for_program(
    mut trap: MutexGuard<'static, Trap>,
    context: &mut ucontext_t,
) -> MutexGuard<'static, Trap> {
    use libc::{REG_R8, REG_R9, REG_R10, REG_RDI, REG_RDX, REG_RSI};
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9]
        .map(|index| *register(context, index) as u64);
    let start_ns = clock::now_ns();
    trap.armed.open();
    TRAPPING.charge(2 * (clock::now_ns() - start_ns));
    trap.is_calling = true;
    drop(trap);
    // A handler that interrupts the call disarms the trap by its own first one, which may be its return.
    system::divert(true);
    system::swap_mask(*mask_of(context));
    // SAFETY: it is the program's own call.
    *register(context, REG_RAX) = unsafe { system::call(*register(context, REG_RAX), arguments) };
    system::swap_mask(Signals::MAX);
    system::divert(false);
    let mut trap = self::trap();
    if std::mem::take(&mut trap.is_calling) && trap.armed.is_armed {
        trap.armed.is_lax = true;
        trap.close(0..0);
    }
    trap
}

impl Trap {
    fn begin_step(&mut self, address: u64, context: &mut ucontext_t) {
        const CAUSED_BY_WRITE: i64 = 2;
        let page = pages::around(address..address + 1);
        // SAFETY: it forbids nothing.
        unsafe { system::protect(&page, OPEN) };
        self.opened = Some(self.opened.take().map_or(page.clone(), |other| {
            other.start.min(page.start)..other.end.max(page.end)
        }));
        *register(context, REG_EFL) |= SINGLE_STEP;
        // A handler that ran now could disarm the trap with the step still to come.
        *mask_of(context) = !faults();
        let access = Access {
            address,
            mode: if *register(context, REG_ERR) & CAUSED_BY_WRITE != 0 {
                Mode::Write
            } else {
                Mode::Read
            },
            instruction: *register(context, REG_RIP) as u64,
        };
        if self.armed.suspects(access) {
            self.unrecorded = Some(access);
            let (process, _) = system::identity();
            // SAFETY: the signal is ours, and arrives as this handler returns.
            unsafe { system::call(libc::SYS_tgkill, [process, process, libc::SIGTRAP as u64]) };
        }
    }

    /// It takes locks and allocates, which is safe because the thread is at the program's own load or
    /// store in its own buffer: in neither the allocator nor the recorder nor a handler.
    fn record(&mut self) {
        let Some(access) = self.unrecorded.take() else {
            return;
        };
        guard::shield(|| {
            if self.armed.is_news(access) {
                let (Access { address, mode, .. }, start_ns) = (access, clock::now_ns());
                journal::emit(Record::CpuAccess {
                    address,
                    mode,
                    stack: stacks::capture(),
                    time_ns: start_ns,
                    bytes: 1,
                    window_ns: 0,
                });
                ACTIVITY.recorded_ns.store(start_ns, SeqCst);
                TRAPPING.charge(clock::now_ns() - start_ns);
            }
        });
    }

    fn stop_stepping(&mut self, context: &mut ucontext_t) -> Option<Range<u64>> {
        let opened = self.opened.take()?;
        *register(context, REG_EFL) &= !SINGLE_STEP;
        *mask_of(context) = self.armed.mask;
        Some(opened)
    }

    fn end_step(&mut self, context: &mut ucontext_t) {
        if let Some(opened) = self.stop_stepping(context) {
            self.close(opened);
        }
    }

    fn close(&mut self, opened: Range<u64>) {
        self.steps += 1;
        TRAPPING.charge(STEP_NS);
        if self.steps >= MAX_STEPS || !TRAPPING.allows() {
            ACTIVITY.was_exhausted.store(true, SeqCst);
            self.armed.disarm();
        } else if std::mem::take(&mut self.armed.is_lax) {
            self.armed.protect(&(0..u64::MAX));
        } else {
            self.armed.protect(&opened);
        }
    }

    fn step_aside(&mut self, context: &mut ucontext_t) {
        self.stop_stepping(context);
        self.is_calling = false;
        ACTIVITY.was_interrupted.store(true, SeqCst);
        self.armed.disarm();
    }
}

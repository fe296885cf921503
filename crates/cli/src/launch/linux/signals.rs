//! Takes signals one by one while the program runs, and leaves the program the mask and the
//! dispositions that it would have had without us.

use libc::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{mem, ptr};

/// What terminals, users and job schedulers send to a job.
const RELAYED: [c_int; 6] = [
    libc::SIGINT,
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor sees what we inherited.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_SIGPIPE: extern "C" fn() = {
    extern "C" fn remember() {
        SIGPIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    remember
};

/// A signal that was sent to the launcher.
pub struct Received {
    pub signal: c_int,
    /// A key was pressed, and the terminal has signalled the program as well.
    pub is_from_keyboard: bool,
}

/// Holds the signals back from this thread until it is dropped.
pub struct Signals {
    held: libc::sigset_t,
    original_mask: libc::sigset_t,
}

impl Signals {
    pub fn hold(program: &mut Command) -> Self {
        let relayed = RELAYED.into_iter().filter(|&signal| !is_ignored(signal));
        let held = set_of(relayed.chain([libc::SIGCHLD]));
        let mut original_mask = set_of([]);
        let ignored = [
            (libc::SIGCHLD, is_ignored(libc::SIGCHLD)),
            (libc::SIGPIPE, SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed)),
        ];
        // SAFETY: the sets are initialised, and the closure makes only async-signal-safe calls.
        unsafe {
            // Were it ignored, the kernel would discard the program's exit status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut original_mask);
            program.pre_exec(move || {
                for (signal, _) in ignored.into_iter().filter(|&(_, ignored)| ignored) {
                    libc::signal(signal, libc::SIG_IGN);
                }
                libc::sigprocmask(libc::SIG_SETMASK, &original_mask, ptr::null_mut());
                Ok(())
            });
        }
        Self {
            held,
            original_mask,
        }
    }

    pub fn next(&self, limit: Duration) -> Option<Received> {
        let timeout = libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos().into(),
        };
        // SAFETY: the pointers are to initialised values, and all zeroes is a valid `siginfo_t`.
        let (signal, info) = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            (libc::sigtimedwait(&self.held, &mut info, &timeout), info)
        };
        (signal > 0).then_some(Received {
            signal,
            is_from_keyboard: info.si_code == libc::SI_KERNEL
                && matches!(signal, libc::SIGINT | libc::SIGQUIT),
        })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // What is pending was meant for the program, and must not cost the trace its ending.
        while self.next(Duration::ZERO).is_some() {}
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.original_mask, ptr::null_mut()) };
    }
}

/// A process that is gone already is no error.
pub fn send(pid: libc::pid_t, signal: c_int) {
    // SAFETY: it has no preconditions.
    unsafe { libc::kill(pid, signal) };
}

/// Ends us as the program ended: a shell leaves a loop only if its child died of Ctrl-C.
pub fn die_of(signal: c_int) -> ! {
    // SAFETY: the set is initialised, and nothing of ours runs afterwards.
    unsafe {
        // Our core dump would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), ptr::null_mut());
        libc::raise(signal);
    }
    // The first process of a container cannot signal itself.
    std::process::exit(128 + signal)
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: this only reads the disposition, and all zeroes is a valid `sigaction`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

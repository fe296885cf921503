//! Waits for the program, passes signals on to it, and stops it when asked.

use super::descendants::Descendants;
use super::signals::{self, Signals};
use crate::console;
use libc::{c_int, pid_t};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use streamscope_format::Ending;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A process that is stuck in the driver may outlive SIGKILL. Its trace is still worth reading.
const KILL_LIMIT: Duration = Duration::from_secs(10);
/// A second Ctrl-C this soon after the first stops a program that does not end by itself.
const DOUBLE_PRESS: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(50);
/// As `timeout` has it.
const TIMED_OUT: i32 = 124;

/// How the program ended.
pub struct Outcome {
    pub ending: Ending,
    status: ExitStatus,
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        self.ending == Ending::Exit(Some(0))
    }

    pub fn exit_unless_success(&self) {
        match (self.ending, self.status.signal(), self.status.code()) {
            (Ending::Timeout, ..) => std::process::exit(TIMED_OUT),
            (_, Some(signal), _) => signals::die_of(signal),
            (_, _, Some(code @ 1..)) => std::process::exit(code),
            _ => {}
        }
    }
}

/// A program that is running.
pub struct Supervisor {
    program: pid_t,
    status: Option<ExitStatus>,
    signals: Signals,
    pub descendants: Descendants,
}

impl Supervisor {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let descendants = Descendants::adopt();
        let signals = Signals::hold(&mut command);
        Ok(Self {
            program: command.spawn()?.id() as pid_t,
            status: None,
            signals,
            descendants,
        })
    }

    pub fn program_id(&self) -> u32 {
        self.program as u32
    }

    pub fn wait(mut self, timeout: Option<Duration>) -> Outcome {
        let started = Instant::now();
        let mut relayed = Vec::new();
        let mut last_press: Option<Instant> = None;
        loop {
            if let Some(status) = self.reap() {
                // Ctrl-C may have ended it before we got to read our own signal.
                let pending = std::iter::from_fn(|| self.signals.next(Duration::ZERO));
                relayed.extend(pending.map(|received| received.signal));
                let ending = match status.signal() {
                    Some(libc::SIGINT) if relayed.contains(&libc::SIGINT) => Ending::Interrupted,
                    Some(signal) => Ending::Signal(signal),
                    None => Ending::Exit(status.code()),
                };
                return Outcome { ending, status };
            }
            if let Some(timeout) = timeout.filter(|&limit| started.elapsed() >= limit) {
                let timeout = humantime::format_duration(timeout);
                console::status(format_args!("stopping the program after {timeout}"));
                return self.stop(Ending::Timeout);
            }
            if last_press
                .take_if(|at| at.elapsed() > DOUBLE_PRESS)
                .is_some()
            {
                console::status("the program is still running; press Ctrl-C twice to stop it");
            }
            let Some(received) = self.signals.next(TICK) else {
                continue;
            };
            if received.signal == libc::SIGCHLD {
                continue;
            }
            if received.signal == libc::SIGINT
                && received.is_from_keyboard
                && last_press.replace(Instant::now()).is_some()
            {
                return self.stop(Ending::Interrupted);
            }
            if !relayed.contains(&received.signal) {
                relayed.push(received.signal);
            }
            if !received.is_from_keyboard {
                signals::send(self.program, received.signal);
            }
        }
    }

    /// Collects every child that has ended, adopted ones too.
    fn reap(&mut self) -> Option<ExitStatus> {
        let mut status = 0;
        // SAFETY: `status` is writable.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            if pid == self.program {
                self.status = Some(ExitStatus::from_raw(status));
            }
        }
        self.status
    }

    fn stop(mut self, ending: Ending) -> Outcome {
        self.signal_all(libc::SIGTERM);
        // A stopped process would not see it.
        self.signal_all(libc::SIGCONT);
        let asked = Instant::now();
        loop {
            if self.reap().is_some() && self.descendants.list().is_empty() {
                break;
            }
            if asked.elapsed() > GRACE + KILL_LIMIT {
                console::warning("a process outlived SIGKILL; it may be stuck in the GPU driver");
                break;
            }
            if asked.elapsed() > GRACE {
                self.signal_all(libc::SIGKILL);
            }
            self.signals.next(TICK);
        }
        let status = self.status.unwrap_or(ExitStatus::from_raw(libc::SIGKILL));
        Outcome { ending, status }
    }

    fn signal_all(&self, signal: c_int) {
        for pid in self.descendants.list() {
            signals::send(pid, signal);
        }
    }
}

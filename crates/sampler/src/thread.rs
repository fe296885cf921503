//! One thread: when to look at it, and what to make of what is seen.

use crate::clock::{self, MILLISECOND, PERIOD_NS};
use crate::image::Shared;
use crate::memory::Snapshot;
use crate::native::{self, AddressSpace, Registers, Timer, Unwinder};
use crate::output::{Output, Sighting};
use crate::probe::{self, Activity, Probe, Turns};
use crate::python::{Interpreter, PythonStack, ThreadLink, Torn};
use libc::pid_t;
use streamscope_format::ThreadState;

/// A thread that does not run is looked at again after this part of the time that it has slept.
const SLEEP_PER_WAIT: i64 = 64;
const MAX_WAIT_NS: i64 = 32 * MILLISECOND;
/// Threads name themselves once they run, and few do so again.
const NAME_PERIOD_NS: i64 = 1000 * MILLISECOND;
/// The timer is stopped after this many samples that had no use for it.
const TIMER_PATIENCE: u32 = 16;
const RECORDERS_THREADS: &str = "sscope-";

/// What a thread shares with the others of its process.
pub struct Surroundings<'a> {
    pub space: &'a mut AddressSpace,
    pub python: Option<&'a mut Interpreter>,
    pub output: &'a mut Output,
    pub shared: &'a mut Shared,
}

enum TimerState {
    Unopened,
    Open { timer: Timer, unused: u32 },
    Refused,
}

/// A thread that is being sampled.
pub struct Thread {
    tid: pid_t,
    is_main: bool,
    probe: Probe,
    /// In the trace, or 0 before its first sample.
    id: u32,
    name: Option<String>,
    name_due_ns: i64,
    found_ns: i64,
    moved_ns: i64,
    due_ns: i64,
    /// The counts under which it was last seen asleep.
    slept_at: Option<Turns>,
    shown: Sighting,
    link: ThreadLink,
    python_place: Option<u64>,
    timer: TimerState,
}

impl Thread {
    pub fn open(pid: pid_t, tid: pid_t, now_ns: i64) -> Option<Self> {
        Some(Self {
            tid,
            is_main: tid == pid,
            probe: Probe::open(pid, tid).ok()?,
            id: 0,
            name: None,
            name_due_ns: now_ns,
            found_ns: now_ns,
            moved_ns: now_ns,
            due_ns: now_ns,
            slept_at: None,
            shown: Sighting::ENDED,
            link: ThreadLink::new(tid),
            python_place: None,
            timer: TimerState::Unopened,
        })
    }

    pub fn is_due(&self, now_ns: i64) -> bool {
        now_ns >= self.due_ns
    }

    pub fn is_shown(&self) -> bool {
        self.shown != Sighting::ENDED
    }

    pub fn exists(&self) -> bool {
        self.probe.turns().is_some() || self.probe.activity().is_some()
    }

    /// Ends its last sample, until it is next sampled.
    pub fn look_away(&mut self, now_ns: i64, output: &mut Output) {
        self.show(now_ns, Sighting::ENDED, output);
        (self.slept_at, self.python_place) = (None, None);
        (self.moved_ns, self.timer) = (now_ns, TimerState::Unopened);
    }

    /// False once it has ended.
    pub fn sample(&mut self, round_ns: i64, around: &mut Surroundings) -> bool {
        let turns = self.probe.turns();
        if turns.is_none() || turns != self.slept_at {
            self.follow_name(round_ns, around.output);
            let is_recorders = |name: &String| name.starts_with(RECORDERS_THREADS);
            if self.name.as_ref().is_none_or(is_recorders) {
                self.look_away(round_ns, around.output);
                self.due_ns = round_ns + NAME_PERIOD_NS;
                return self.exists();
            }
            let now_ns = clock::now_ns();
            let seen = match self.probe.activity() {
                Some(activity) => self.see(activity, turns, around),
                None => Ok(Sighting::ENDED),
            };
            if turns.is_some() || seen != Ok(self.shown) || self.shown.state == ThreadState::Running
            {
                self.moved_ns = round_ns;
            }
            if let Ok(seen) = seen {
                self.show(now_ns, seen, around.output);
            }
            if seen == Ok(Sighting::ENDED) {
                return false;
            }
        }
        self.due_ns = round_ns + ((round_ns - self.moved_ns) / SLEEP_PER_WAIT).min(MAX_WAIT_NS);
        true
    }

    fn follow_name(&mut self, now_ns: i64, output: &mut Output) {
        if now_ns < self.name_due_ns {
            return;
        }
        self.name_due_ns = now_ns + (now_ns - self.found_ns).clamp(PERIOD_NS, NAME_PERIOD_NS);
        if let Some(status) = self.probe.status()
            && let Some(os_id) = status.own_id()
            && self.name.as_deref() != Some(status.name())
        {
            let name = self.name.insert(status.name().into());
            if !name.starts_with(RECORDERS_THREADS) {
                if self.id == 0 {
                    self.id = output.new_thread();
                }
                output.name_thread(self.id, os_id, name.clone());
            }
        }
    }

    fn show(&mut self, now_ns: i64, seen: Sighting, output: &mut Output) {
        if std::mem::replace(&mut self.shown, seen) != seen {
            output.sample(self.id, now_ns, seen);
        }
    }

    fn see(
        &mut self,
        activity: Activity,
        turns: Option<Turns>,
        around: &mut Surroundings,
    ) -> Result<Sighting, Torn> {
        self.slept_at = None;
        let (python, holds_gil) = match &mut around.python {
            Some(python) => {
                python.read(&mut self.link, around.output, &mut around.shared.limits)?
            }
            None => (None, false),
        };
        let place = python.map(|python| python.place);
        let has_stayed = std::mem::replace(&mut self.python_place, place) == place;
        let (stack, state) = match activity {
            Activity::Running => {
                let stack = self.running_stack(python, has_stayed, around);
                (stack, ThreadState::Running)
            }
            Activity::Asleep { registers, futex } => {
                let is_gil = |futex| (around.python.as_ref()).is_some_and(|p| p.is_gil(futex));
                let state = match futex.is_some_and(is_gil) && !holds_gil {
                    true => ThreadState::WaitingForGil,
                    false => ThreadState::Asleep,
                };
                let snapshot = Snapshot::new(around.space.memory);
                let stack = match registers {
                    Some(registers) => unwound(registers, snapshot, python, around),
                    None => self.guessed(python, "`/proc` does not show system calls", around),
                };
                // What was read holds only if it has slept all the while.
                if self.probe.turns() != turns {
                    return Err(Torn);
                }
                self.slept_at = turns;
                (stack, state)
            }
        };
        Ok(Sighting {
            stack,
            state,
            holds_gil,
        })
    }

    /// The timer's registers are up to a period older than the Python frames. So they are joined
    /// only if Python has stayed at one instruction since the last look.
    fn running_stack(
        &mut self,
        python: Option<PythonStack>,
        has_stayed: bool,
        around: &mut Surroundings,
    ) -> u32 {
        if let Some(python) = python.filter(|_| !has_stayed) {
            if let TimerState::Open { timer, unused } = &mut self.timer {
                *unused = unused.saturating_add(1);
                timer.set_running(*unused < TIMER_PATIENCE);
                timer.discard();
            }
            return python.stack;
        }
        if let TimerState::Unopened = self.timer {
            self.timer = match Timer::open(self.tid) {
                Ok(timer) => TimerState::Open { timer, unused: 0 },
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => TimerState::Unopened,
                Err(_) => TimerState::Refused,
            };
        }
        let (timer, unused) = match &mut self.timer {
            TimerState::Open { timer, unused } => (timer, unused),
            TimerState::Unopened => return self.shown.stack,
            TimerState::Refused => {
                return self.guessed(python, "the system refuses `perf_event_open`", around);
            }
        };
        *unused = 0;
        timer.set_running(true);
        let mut copy = std::mem::take(&mut around.shared.stack_copy);
        let stack = timer.take(&mut copy).map(|(registers, stack)| {
            let snapshot = Snapshot::with_copy(around.space.memory, registers.sp, stack);
            unwound(registers, snapshot, python, around)
        });
        around.shared.stack_copy = copy;
        let has_woken = self.shown.state != ThreadState::Running;
        let bare = python.filter(|_| has_woken).map(|python| python.stack);
        stack.or(bare).unwrap_or(self.shown.stack)
    }

    /// The stack of a thread whose registers we do not have.
    fn guessed(&self, python: Option<PythonStack>, why: &str, around: &mut Surroundings) -> u32 {
        around.shared.limits.add(format!(
            "native frames of samples are approximate, since {why}: a thread may be shown in a \
             call that had just returned, and Python threads without them"
        ));
        if let Some(python) = python {
            return python.stack;
        }
        let top = match self.is_main {
            true => around.space.main_stack_top(),
            // The C library keeps a thread's descriptor above its stack.
            false => probe::descriptor_of(self.tid).ok(),
        };
        let frames = top.map(|top| native::guess(around.space, &mut around.shared.files, top));
        (around.space).add_frames(0, &frames.unwrap_or_default(), around.output)
    }
}

/// Python's frames, and under them the native ones that are not the interpreter's.
fn unwound(
    registers: Registers,
    snapshot: Snapshot,
    python: Option<PythonStack>,
    around: &mut Surroundings,
) -> u32 {
    if !cfg!(target_arch = "x86_64") {
        (around.shared.limits).add("samples have native frames only on x86-64");
        return python.map_or(0, |python| python.stack);
    }
    let unwinder = Unwinder {
        space: around.space,
        files: &mut around.shared.files,
        snapshot,
    };
    let mut frames = unwinder.unwind(registers, python.map_or(usize::MAX, |p| p.c_frame));
    if let Some(interpreter) = around.python.as_ref().filter(|_| python.is_some()) {
        frames.retain(|frame| !interpreter.owns(frame));
    }
    let caller = python.map_or(0, |python| python.stack);
    around.space.add_frames(caller, &frames, around.output)
}

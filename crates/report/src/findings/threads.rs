//! Hand-offs and deadlocks in words.

use super::Sentences;
use super::conflict::Case;
use super::names::{self, call_name, op_phrase, stream_of};
use crate::dialect::Dialect::{Cpp, CuPy, Jax, PyTorch, Python, Rust, Triton};
use crate::phrases;
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::{Deadlock, Link, Luck, Party};
use streamscope_trace::units::duration;
use streamscope_trace::{HostEventKind, Primitive, StackId, ThreadId, Trace, WaitEnd, WorkKind};

/// How many of the user's frames are named for each thread of a deadlock.
const SHOWN_FRAMES: usize = 6;

pub fn noun(by: Primitive) -> &'static str {
    match by {
        Primitive::Lock | Primitive::Incidental => "lock",
        Primitive::ReadWriteLock => "read-write lock",
        Primitive::Condition => "condition",
        Primitive::Semaphore => "semaphore",
        Primitive::Barrier => "barrier",
        Primitive::Queue => "queue",
        Primitive::Join => "join",
        Primitive::Start => "thread start",
        Primitive::Futex => "futex",
        Primitive::Pipe => "pipe",
        Primitive::Socket => "socket",
        Primitive::Handle | Primitive::Assumed | Primitive::Polling => "hand-off",
    }
}

fn thread_of(trace: &Trace, subject: Subject) -> Option<ThreadId> {
    Some(match subject {
        Subject::Op(op) => trace.calls[trace.ops[op].call?].thread,
        Subject::Call(call) => trace.calls[call].thread,
        Subject::HostEvent(index) => trace.host_events[index].thread,
    })
}

impl Case<'_> {
    pub fn is_across_processes(&self) -> bool {
        let process = |party: &Party| {
            thread_of(self.trace, party.subject).map(|thread| self.trace.threads[thread].process)
        };
        let [first, second] = [&self.conflict.earlier, &self.conflict.later].map(process);
        first.zip(second).is_some_and(|(a, b)| a != b)
    }

    /// `thread 4012`, or `process 4010` if that is what tells the parties apart.
    pub fn actor(&self, subject: Subject) -> String {
        let trace = self.trace;
        match thread_of(trace, subject) {
            Some(thread) if self.is_across_processes() => {
                format!(
                    "process {}",
                    trace.processes[trace.threads[thread].process].pid
                )
            }
            Some(thread) => phrases::thread(trace, thread),
            None => "its thread".into(),
        }
    }

    /// A hand-off or a wait often lies in a helper. The line to move is then the one that calls the
    /// helper, in the function that submitted the earlier party.
    fn place_of(&self, subject: Subject) -> String {
        let (trace, stack) = (self.trace, subject.stack(self.trace));
        let submitter = trace.stacks.site(self.conflict.earlier.stack(trace));
        let beside = trace.stacks.callers(stack).find(|(_, frame)| {
            submitter.is_some_and(|it| (it.function, it.file) == (frame.function, frame.file))
        });
        let stack = beside.map(|(stack, _)| stack).or(stack);
        names::at_place(trace, stack, self.conflict.later.stack(trace))
    }

    pub fn hands_over(&self, release: Subject) -> String {
        let (second, first) = (
            self.actor(self.conflict.later.subject),
            self.phrase(&self.conflict.earlier),
        );
        match self
            .conflict
            .caveat
            .and_then(|caveat| caveat.luck()?.record)
        {
            Some(_) => format!("lets {second} go on before the event is recorded"),
            None if release.stack(self.trace).is_none() => {
                format!(
                    "{} lets {second} go on while {first} may still run",
                    self.actor(release)
                )
            }
            None => format!("lets {second} go on while {first} may still run"),
        }
    }

    pub fn covers_late(&self, cover: Subject) -> String {
        let (who, first) = (self.actor(cover), self.phrase(&self.conflict.earlier));
        match cover {
            Subject::Op(_) => format!("{who} records the event only here"),
            _ => format!("{who} waits for {first} only here"),
        }
    }

    pub fn luck(&self, luck: Luck) -> String {
        let second = self.actor(self.conflict.later.subject);
        let what = if luck.record.is_some() {
            "record"
        } else {
            "wait"
        };
        match luck.hand_off {
            Some(_) => format!(
                "not this time: {second} happened to come after that {what}, which the hand-off does not promise"
            ),
            None => format!(
                "{second} came after that {what}, but by no hand-off that was seen; it is safe if atomics or the like see to that"
            ),
        }
    }

    /// `the sync at line 40`.
    fn cover(&self, cover: Subject) -> String {
        let what = match cover {
            Subject::Op(_) => "record",
            _ => "wait",
        };
        format!("the {what}{}", self.place_of(cover))
    }

    fn new_sync(&self) -> String {
        let call = match self.dialect {
            Cpp => "`cudaStreamSynchronize`",
            Jax => "`block_until_ready()`",
            Rust | PyTorch | Triton | CuPy | Python => "`stream.synchronize()`",
        };
        format!("wait for {} ({call})", self.stream(&self.conflict.earlier))
    }

    pub fn hand_over_later(&self, release: usize, cover: Option<Subject>) -> String {
        let release = Subject::HostEvent(release);
        let hand_off = match self.place_of(release).as_str() {
            "" => format!("letting {} go on", self.actor(self.conflict.later.subject)),
            at => format!("the hand-off{at}"),
        };
        let event = match self.is_across_processes() {
            true => "an interprocess event",
            false => "an event",
        };
        let or_event = format!(
            "or pass {event} along for {} to wait for",
            self.stream(&self.conflict.later)
        );
        match cover {
            Some(record @ Subject::Op(_)) => {
                format!("move {} before {hand_off}", self.cover(record))
            }
            Some(sync) => format!("move {} before {hand_off}; {or_event}", self.cover(sync)),
            None => format!("{} before {hand_off}; {or_event}", self.new_sync()),
        }
    }

    pub fn order_threads(&self, cover: Option<Subject>) -> String {
        let (earlier, later) = (&self.conflict.earlier, &self.conflict.later);
        let (first, second) = (self.actor(earlier.subject), self.actor(later.subject));
        let is_hidden = self.conflict.caveat.is_some_and(|it| it.luck().is_some());
        let unless = if is_hidden {
            ", unless it does already"
        } else {
            ""
        };
        match cover {
            Some(cover) => {
                let (who, cover) = (self.actor(cover), self.cover(cover));
                format!("make {second} wait until {who} is past {cover}{unless}")
            }
            None => format!(
                "have {first} {} before it lets {second} go on{unless}",
                self.new_sync()
            ),
        }
    }
}

/// `retire (queue.cu:16) ← main (queue.cu:40)`.
fn user_frames(trace: &Trace, stack: Option<StackId>) -> Option<String> {
    let own = trace
        .stacks
        .callers(stack)
        .filter(|(_, frame)| frame.is_user);
    let frames = Vec::from_iter(own.take(SHOWN_FRAMES).map(|(stack, frame)| {
        let function = phrases::name(trace, frame.function);
        match names::file_and_line(trace, Some(stack)) {
            Some(place) => format!("{function} ({place})"),
            None => function.into(),
        }
    }));
    (!frames.is_empty()).then(|| frames.join(" ← "))
}

/// What is said of one link of a deadlock.
struct Step {
    subject: Subject,
    /// `waits for a lock that the main thread holds`.
    waits: String,
    label: String,
    fix: String,
}

fn step(trace: &Trace, link: Link, name: &impl Fn(ThreadId) -> String) -> Option<Step> {
    Some(match link {
        Link::Lock(index) => {
            let event = &trace.host_events[index];
            let HostEventKind::LockWait {
                by,
                end,
                lasted_ns,
                holder,
                holder_stack,
            } = event.kind
            else {
                return None;
            };
            let (holder, what) = (name(holder?), noun(by));
            let at = names::at_place(trace, holder_stack, event.stack);
            let (waits, source, fix) = match by {
                Primitive::Join => (
                    format!("waits for {holder} to end"),
                    String::new(),
                    "join the thread",
                ),
                Primitive::Lock | Primitive::ReadWriteLock => (
                    format!("waits for a {what} that {holder} holds"),
                    if at.is_empty() {
                        at
                    } else {
                        format!(", taken{at}")
                    },
                    "release the lock",
                ),
                _ => (
                    format!("waits for a signal from {holder}"),
                    if at.is_empty() {
                        at
                    } else {
                        format!(", given only{at}")
                    },
                    "give the signal",
                ),
            };
            let outcome = match end {
                WaitEnd::Pending => "still waiting after",
                WaitEnd::GaveUp => "gave up after",
                WaitEnd::Satisfied => "got it after",
            };
            Step {
                subject: Subject::HostEvent(index),
                label: format!("{waits}{source}; {outcome} {}", duration(lasted_ns)),
                waits,
                fix: fix.into(),
            }
        }
        Link::Cuda { call, op } => {
            let waits = format!(
                "waits in `{}` for {}",
                call_name(trace, call),
                op_phrase(trace, op)
            );
            Step {
                subject: Subject::Call(call),
                label: format!(
                    "{} waits here for {}",
                    name(trace.calls[call].thread),
                    op_phrase(trace, op)
                ),
                waits,
                fix: String::new(),
            }
        }
    })
}

pub fn deadlock(trace: &Trace, deadlock: &Deadlock) -> Sentences {
    let awaited = Vec::from_iter(deadlock.links.iter().filter_map(|&link| match link {
        Link::Cuda { op, .. } => Some(op),
        Link::Lock(_) => None,
    }));
    let name = |thread: ThreadId| {
        let function = deadlock
            .functions
            .iter()
            .find(|running| running.0 == thread);
        function.map_or_else(
            || phrases::thread(trace, thread),
            |it| op_phrase(trace, it.1),
        )
    };
    let steps = Vec::from_iter(
        deadlock
            .links
            .iter()
            .filter_map(|&link| step(trace, link, &name)),
    );
    let actor = |step: &Step| thread_of(trace, step.subject).map(name).unwrap_or_default();
    let clauses = Vec::from_iter(
        steps
            .iter()
            .map(|step| format!("{} {}", actor(step), step.waits)),
    );
    let of_ops = awaited.iter().map(|&op| match trace.work(op).kind {
        WorkKind::HostFunction => format!("has its place on {}", stream_of(trace, op)),
        _ => format!(
            "is submitted to {} only after the wait for the lock",
            stream_of(trace, op)
        ),
    });
    let is_call = |step: &&Step| matches!(step.subject, Subject::Call(_));
    let (calls, locks): (Vec<_>, Vec<_>) = steps.iter().partition(is_call);
    let stacks = steps.iter().filter_map(|step| {
        let frames = user_frames(trace, step.subject.stack(trace))?;
        Some(("stack", format!("{}: {frames}", actor(step))))
    });
    // What the thread in CUDA keeps from the one before it in the circle.
    let fix = match steps.iter().position(|step| is_call(&step)) {
        Some(position @ 1..) => {
            let (call, before) = (steps[position].subject, &steps[position - 1]);
            let at = names::at_place(trace, call.stack(trace), call.stack(trace));
            match before.fix.as_str() {
                "join the thread" | "" => "do not wait for that thread in a host function".into(),
                fix => format!("{fix} before the wait{at}"),
            }
        }
        _ => "take these locks in the same order in every thread".into(),
    };
    Sentences {
        message: clauses.join(if clauses.len() > 2 { "; " } else { ", and " }),
        labels: of_ops
            .chain(locks.iter().chain(&calls).map(|step| step.label.clone()))
            .collect(),
        related: Vec::new(),
        details: stacks.collect(),
        fix,
    }
}

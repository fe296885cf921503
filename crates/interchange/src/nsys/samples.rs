//! Makes one series of samples for each thread of what the file has in five: samples of the CPU and
//! of Python, the scheduler's switches, blocking calls of the system's libraries, and the GIL.

use super::{Importer, Result};
use streamscope_trace::{Frame, Sample, StackId, ThreadId, ThreadState};

/// Without the scheduler's switches, a thread that misses this many samples has left its core.
const MISSED_SAMPLES: i64 = 4;
/// A call shorter than this is too short to matter, and no sampler would have seen it.
const SHORTEST_SLEEP_NS: i64 = 50_000;
/// A busy machine keeps a thread that is ready off its cores for up to about this long.
const LONGEST_PREEMPTION_NS: i64 = 30_000_000;
/// How the profiler's own threads are named.
const PROFILERS: [&str; 3] = ["[NSys", "CUPTI worker", "*2CommsProcess"];

/// What is true of a thread from some moment on.
#[derive(Clone, Copy)]
pub enum Change {
    /// It runs there.
    Native(Option<StackId>),
    Python {
        stack: StackId,
        is_asleep: bool,
    },
    OnCore(bool),
    /// The stack of the call that it is blocked in.
    Blocked(Option<StackId>),
    WaitsForGil(bool),
    HoldsGil(bool),
}

/// A change, with its thread and its time.
pub type Sighting = (ThreadId, i64, Change);

#[derive(Default)]
struct State {
    native: Option<StackId>,
    python: Option<(StackId, bool)>,
    is_off_core: bool,
    blocked: Option<StackId>,
    waits_for_gil: bool,
    holds_gil: bool,
}

impl State {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Native(stack) => (self.native, self.is_off_core) = (stack, false),
            Change::Python { stack, is_asleep } => self.python = Some((stack, is_asleep)),
            Change::OnCore(is_on) => {
                (self.native, self.is_off_core) = (None, !is_on);
                self.python = self.python.map(|(stack, _)| (stack, false));
            }
            Change::Blocked(stack) => (self.native, self.blocked) = (None, stack),
            Change::WaitsForGil(waits) => self.waits_for_gil = waits,
            Change::HoldsGil(holds) => self.holds_gil = holds,
        }
    }

    /// Python's frames have lines, so they are worth more than native ones.
    fn sample(&self, thread: ThreadId, time_ns: i64) -> Sample {
        let sleeps_in_python = self.python.is_some_and(|(_, is_asleep)| is_asleep);
        let is_asleep = self.is_off_core || self.blocked.is_some() || sleeps_in_python;
        let python = self.python.map(|(stack, _)| stack);
        Sample {
            time_ns,
            thread,
            stack: python.or(self.blocked).or(self.native),
            state: match (self.waits_for_gil, is_asleep) {
                (true, _) => ThreadState::WaitingForGil,
                (false, true) => ThreadState::Asleep,
                (false, false) => ThreadState::Running,
            },
            holds_gil: self.holds_gil,
        }
    }
}

/// The samples of one thread, whose sightings are in order.
fn series(sightings: &[Sighting], end_ns: i64) -> Vec<Sample> {
    let mut state = State::default();
    let moments = sightings.chunk_by(|a, b| a.1 == b.1);
    let mut samples = Vec::from_iter(moments.map(|same| {
        same.iter().for_each(|own| state.apply(own.2));
        state.sample(same[0].0, same[0].1)
    }));
    // A thread that has just woken is where its next sample finds it.
    for at in (1..samples.len()).rev() {
        let (own, next) = (samples[at - 1], samples[at]);
        if own.stack.is_none() && [own.state, next.state] == [ThreadState::Running; 2] {
            samples[at - 1].stack = next.stack;
        }
    }
    let ending = samples.last().map(|last| Sample {
        time_ns: match last.state {
            ThreadState::Running => last.time_ns,
            _ => end_ns.max(last.time_ns),
        },
        stack: None,
        state: ThreadState::Ended,
        holds_gil: false,
        ..*last
    });
    samples.dedup_by_key(|sample| (sample.stack, sample.state, sample.holds_gil));
    samples.extend(ending);
    samples
}

/// Takes each thread off its core where its samples pause.
fn pauses(mut samples: Vec<Sighting>) -> Vec<Sighting> {
    samples.sort_by_key(|own| (own.0, own.1));
    let pairs = samples.windows(2).filter(|pair| pair[0].0 == pair[1].0);
    let mut gaps = Vec::from_iter(pairs.clone().map(|pair| pair[1].1 - pair[0].1));
    let middle = gaps.len() / 2;
    let period_ns = match gaps.is_empty() {
        true => 0,
        false => *gaps.select_nth_unstable(middle).1,
    };
    let long = pairs.filter(|pair| (pair[1].1 - pair[0].1) / MISSED_SAMPLES > period_ns);
    let pauses = long.map(|pair| (pair[0].0, pair[0].1 + period_ns, Change::OnCore(false)));
    pauses.collect()
}

impl Importer<'_> {
    /// A process with no CUDA call, range or sample is some helper of the command's.
    fn sampled_thread(&mut self, global: Option<i64>, may_add_process: bool) -> Option<ThreadId> {
        let name = self.places.thread_name(global?);
        let is_profilers = PROFILERS.iter().any(|start| name.starts_with(start));
        let is_wanted = !is_profilers && (may_add_process || self.places.has_process(global?));
        is_wanted.then(|| self.places.thread(&mut self.trace, global))
    }

    pub(super) fn read_samples(&mut self, mut sightings: Vec<Sighting>) -> Result<()> {
        let (file, mut native) = (self.file, Vec::new());
        let stacks = self.read_stacks("SAMPLING_CALLCHAINS")?;
        file.each("COMPOSITE_EVENTS", "start globalTid id cpuCycles", |row| {
            // One that counts no cycles is the backtrace of a switch, and no sample.
            if let Some(time_ns) = row.time(0).filter(|_| row.get(3) != Some(0))
                && let Some(thread) = self.sampled_thread(row.get(1), true)
            {
                let stack = row.get(2).and_then(|id| stacks.get(&id).copied());
                native.push((thread, time_ns, Change::Native(stack)));
            }
        })?;
        let switches = self.read_switches()?;
        if switches.is_empty() {
            sightings.extend(pauses(native.clone()));
        }
        sightings.extend(switches);
        sightings.append(&mut native);
        self.read_blocking_calls(&mut sightings)?;

        sightings.sort_by_key(|own| (own.0, own.1));
        let end_ns = self.trace.end_ns();
        for own in sightings.chunk_by(|a, b| a.0 == b.0) {
            let process = self.trace.threads[own[0].0].process;
            self.trace.processes[process].capabilities.samples = true;
            self.trace.samples.extend(series(own, end_ns));
        }
        Ok(())
    }

    /// A switch seldom says whether the thread slept or was only made to give up its core. Where the
    /// blocking calls are known, a short absence is the latter.
    fn read_switches(&mut self) -> Result<Vec<Sighting>> {
        const UNKNOWN: i64 = 0;
        const READY: i64 = 1;
        let (file, mut switches) = (self.file, Vec::new());
        let columns = "start globalTid isSchedIn threadState";
        file.each("SCHED_EVENTS", columns, |row| {
            let thread = self.sampled_thread(row.get(1), false);
            if let Some((thread, time_ns)) = thread.zip(row.time(0)) {
                let state = row.get(3).unwrap_or(UNKNOWN);
                switches.push((thread, time_ns, row.get(2) != Some(0), state));
            }
        })?;
        switches.sort_by_key(|own| (own.0, own.1));
        let (knows_sleeps, mut sightings) = (file.has("OSRT_API"), Vec::new());
        for own in switches.chunk_by(|a, b| a.0 == b.0) {
            let mut is_asleep = true;
            for (at, &(thread, time_ns, is_in, state)) in own.iter().enumerate() {
                let back_ns = own.get(at + 1).map_or(i64::MAX, |next| next.1);
                let is_brief = knows_sleeps && back_ns < time_ns + LONGEST_PREEMPTION_NS;
                let sleeps = !is_in && state != READY && !(state == UNKNOWN && is_brief);
                if std::mem::replace(&mut is_asleep, sleeps) != sleeps || at == 0 {
                    sightings.push((thread, time_ns, Change::OnCore(!sleeps)));
                }
            }
        }
        Ok(sightings)
    }

    fn read_blocking_calls(&mut self, sightings: &mut Vec<Sighting>) -> Result<()> {
        let (file, stacks) = (self.file, self.read_stacks("OSRT_CALLCHAINS")?);
        let columns = "start end globalTid nameId nestingLevel callchainId";
        file.each("OSRT_API", columns, |row| {
            if let Some((start_ns, end_ns)) = row.time(0).zip(row.time(1))
                && end_ns - start_ns >= SHORTEST_SLEEP_NS
                && row.get(4).unwrap_or(0) == 0
                && let Some(thread) = self.sampled_thread(row.get(2), false)
            {
                let trace = &mut *self.trace;
                let stack = row.get(5).and_then(|id| stacks.get(&id).copied());
                let stack = stack.unwrap_or_else(|| {
                    let name = file.string(row.get(3)).unwrap_or("(unknown)");
                    let frame = Frame {
                        function: trace.names.intern_ref(name),
                        file: None,
                        line: 0,
                        module: None,
                        is_python: false,
                        is_user: false,
                    };
                    trace.stacks.push(None, frame)
                });
                sightings.push((thread, start_ns, Change::Blocked(Some(stack))));
                sightings.push((thread, end_ns, Change::Blocked(None)));
            }
        })
    }
}

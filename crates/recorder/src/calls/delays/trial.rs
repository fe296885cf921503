//! One hazard's delay, from the earlier side's call until its work has run.

use super::call::{Callback, attempted_action, stream_of};
use super::points::Part;
use super::staging;
use super::words::{OnDevice, Words};
use crate::cuda::handles::StreamHandle;
use crate::driver::cu;
use crate::{clock, guard, journal, phase};
use cupti_sys::{cuMemAllocAsync_params, cuMemAllocFromPoolAsync_params};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use streamscope_format::schedule::{self, Delay, Moment, SAMPLE_BYTES, Sign, Trial};
use streamscope_format::{Action, Record, SliceKind, Work};

/// The hold outlasts the later side by this much, for what follows from it: a freed block is reused.
const LINGER_NS: i64 = 100_000_000;

/// Held work waits for this word.
pub const GATE: usize = 0;
/// A stream sets it when the later side has finished.
pub const PASSED: usize = 1;
/// Within a graph, [`PASSED`] means nothing until the launch in question has begun.
const ARMED: usize = 2;
const FINISHED: usize = 3;
const SAMPLED: usize = 4;
const SAMPLE: usize = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Awaited,
    Held,
    Overtaken,
    Released,
}

#[derive(Default)]
struct State {
    stage: Stage,
    /// Until the hold ends.
    left_ns: i64,
    /// When the later side's call began.
    later_ns: Option<i64>,
    /// The names of the ranges that have begun and not ended.
    ranges: Vec<&'static str>,
    allocation: Option<u64>,
    /// Those of the side that came first.
    addresses: Option<Vec<u64>>,
    /// Set while a sample is on its way.
    layout: Option<u64>,
}

/// A trial, and how far it has come.
pub struct Running {
    index: usize,
    pub trial: Trial,
    folder: PathBuf,
    pub words: Words,
    /// Never held over a call of the driver, which may wait for the gate.
    state: Mutex<State>,
}

impl Running {
    pub fn new(index: usize, trial: Trial, folder: PathBuf) -> std::io::Result<Self> {
        let words = Words::new(SAMPLE + SAMPLE_BYTES as usize / size_of::<u32>())?;
        words.set(GATE, 1);
        Ok(Self {
            index,
            trial,
            folder,
            words,
            state: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        guard::lock(&self.state)
    }

    fn tell(&self, sign: Sign, bytes: &[u8]) {
        // The launcher takes a missing sign for something that did not happen.
        let _ = guard::uncancellable(|| std::fs::write(sign.path(&self.folder, self.index), bytes));
    }

    /// The positions of the two sides and the number of nodes, if they are nodes of one launch.
    pub fn nodes(&self) -> Option<[u32; 3]> {
        let ([earlier, count], [later, _]) =
            (self.trial.earlier.node?, self.trial.later.as_ref()?.node?);
        (self.trial.delay == Delay::Earlier).then_some([earlier, later, count])
    }

    fn moment(&self) -> Moment {
        (self.trial.later.as_ref()).map_or(Moment::Begins, |later| later.moment)
    }

    fn is_later_elsewhere(&self) -> bool {
        (self.trial.later.as_ref()).is_some_and(|later| later.is_elsewhere)
    }

    /// The graph itself tells when its node is past, and another process tells of its own call.
    fn ignores_later_call(&self) -> bool {
        self.nodes().is_some() || self.is_later_elsewhere() && self.state().stage != Stage::Awaited
    }

    /// # Safety
    /// The callback's parameters are those of its entry point.
    pub unsafe fn enter(&self, part: Part, callback: &Callback) {
        let action = attempted_action();
        match part {
            Part::Allocation => return,
            Part::Pause => return self.wait_while(|stage| stage == Stage::Held),
            Part::Earlier => {
                self.tell(Sign::Reached, &[]);
                if self.trial.delay == Delay::Earlier {
                    // SAFETY: the caller's promise.
                    unsafe { self.hold(&action, callback) };
                }
            }
            Part::Later if self.ignores_later_call() => return,
            Part::Later => {
                let mut state = self.state();
                state.later_ns = Some(clock::now_ns());
                if state.stage == Stage::Held {
                    state.left_ns = self.trial.patience_ns;
                }
                if self.moment() == Moment::Begins {
                    self.pass(&mut state);
                }
            }
        }
        self.sample(part, &action, callback);
        self.compare_addresses(addresses_in(&action));
    }

    /// A correct program may give the later side other memory while the earlier one has its own.
    fn compare_addresses(&self, own: Vec<u64>) {
        let others = self.state().addresses.replace(own.clone());
        if let Some(others) = others {
            let shared = own.iter().filter(|address| others.contains(address));
            self.tell(Sign::Shared, &vec![0; shared.count()]);
        }
    }

    pub fn leave(&self, part: Part, callback: &Callback) {
        let action = journal::with_log(|log| Some(log.last_returned.as_ref()?.action.clone()));
        let action = action.unwrap_or_default();
        let set_after_work = |word| {
            let stream = stream_of(&action)?;
            self.words
                .on_device(callback.context)?
                .write(stream, word, 1)
        };
        match (part, self.trial.delay) {
            (Part::Allocation, _) => {
                if let Action::Alloc { address, .. }
                | Action::Map { address, .. }
                | Action::Enqueue {
                    work: Work::Alloc { address, .. },
                    ..
                } = action
                {
                    self.state().allocation = Some(address);
                }
            }
            (Part::Pause, _) | (_, Delay::None) | (Part::Later, Delay::Later) => {}
            (Part::Earlier, Delay::Earlier) => _ = set_after_work(FINISHED),
            (Part::Earlier, Delay::Later) => {
                let patience = Duration::from_nanos(self.trial.patience_ns as u64);
                if set_after_work(FINISHED).is_some()
                    && clock::wait_until(patience, || self.words.get(FINISHED) != 0)
                {
                    self.tell(Sign::Held, &[]);
                }
            }
            (Part::Later, Delay::Earlier) if self.ignores_later_call() => {}
            (Part::Later, Delay::Earlier) => match (self.moment(), stream_of(&action)) {
                (Moment::Finishes, Some(_)) => _ = set_after_work(PASSED),
                _ => self.pass(&mut self.state()),
            },
        }
    }

    /// # Safety
    /// The callback's parameters are those of its entry point.
    unsafe fn hold(&self, action: &Action, callback: &Callback) -> Option<()> {
        // SAFETY: the caller's promise.
        let stream = stream_of(action).or_else(|| unsafe { self.stream_of_allocation(callback) });
        let Some(stream) = stream else {
            self.begin_holding()?;
            self.tell(Sign::Held, &[]);
            self.wait_while(|stage| stage != Stage::Released);
            return Some(());
        };
        let words = self.words.on_device(callback.context)?;
        // SAFETY: the caller's promise.
        let upload = unsafe { staging::stage(&self.trial.earlier.call, action, stream, callback) };
        self.begin_holding()?;
        let held = self.close_gate(words, stream);
        match held {
            Some(()) => self.tell(Sign::Held, &[]),
            None => self.release(&mut self.state()),
        }
        // SAFETY: the caller's promise.
        unsafe { upload?.take_over(stream, callback) };
        held
    }

    /// Our own thread ends every hold.
    fn wait_while(&self, holds: fn(Stage) -> bool) {
        while holds(self.state().stage) {
            clock::nap();
        }
    }

    fn close_gate(&self, words: OnDevice, stream: StreamHandle) -> Option<()> {
        if self.nodes().is_none() {
            return words.wait(stream, GATE, 1);
        }
        // Every launch of the graph has the gate in it, and those before this one go through.
        words.write(stream, GATE, 0)?;
        words.write(stream, PASSED, 0)?;
        words.write(stream, ARMED, 1)
    }

    /// None if the later side has come first by itself, as another thread's may.
    fn begin_holding(&self) -> Option<()> {
        let mut state = self.state();
        if state.later_ns.is_some() || self.has_passed_elsewhere() {
            return None;
        }
        (state.stage, state.left_ns) = (Stage::Held, self.trial.patience_ns);
        if self.nodes().is_none() {
            self.words.set(GATE, 0);
            self.words.set(ARMED, 1);
        }
        self.begin_range(&mut state, schedule::HOLD, clock::now_ns());
        Some(())
    }

    /// An allocation's action is known only once it has an address.
    ///
    /// # Safety
    /// The callback's parameters are those of its entry point.
    unsafe fn stream_of_allocation(&self, callback: &Callback) -> Option<StreamHandle> {
        let parameters = callback.parameters;
        // SAFETY: the caller's promise, for the entry point of that name.
        let stream = unsafe {
            match self.trial.earlier.call.as_str() {
                "cuMemAllocAsync" => (*parameters.cast::<cuMemAllocAsync_params>()).hStream,
                "cuMemAllocFromPoolAsync" => {
                    (*parameters.cast::<cuMemAllocFromPoolAsync_params>()).hStream
                }
                _ => return None,
            }
        };
        let is_per_thread = callback.entry_point.is_per_thread;
        Some(StreamHandle::new(stream, callback.context, is_per_thread))
    }

    /// Copies what `part` is about to read, if it is the trial's reader.
    fn sample(&self, part: Part, action: &Action, callback: &Callback) -> Option<()> {
        let sample = self.trial.sample.as_ref()?;
        let stream =
            stream_of(action).filter(|_| sample.is_read_by_later == (part == Part::Later))?;
        let allocation = self.state().allocation?;
        let (source, bytes) = (allocation + sample.offset, sample.bytes.min(SAMPLE_BYTES));
        let words = self.words.on_device(callback.context)?;
        // SAFETY: the target has room, and the driver refuses a source that is not allocated.
        unsafe {
            cu!(cuMemcpyAsync(
                words.address(SAMPLE),
                source,
                bytes as usize,
                stream.raw()
            ))
        }
        .ok()?;
        // A framework may lay its blocks out otherwise in another run. The bytes are then not the same ones.
        let nearest = addresses_in(action).into_iter();
        let nearest = nearest
            .filter(|address| (allocation..=source).contains(address))
            .max();
        self.state().layout = Some(nearest.map_or(u64::MAX, |address| source - address));
        words.write(stream, SAMPLED, 1)
    }

    fn has_passed_elsewhere(&self) -> bool {
        self.is_later_elsewhere() && Sign::Passed.path(&self.folder, self.index).exists()
    }

    fn pass(&self, state: &mut State) {
        match state.stage {
            Stage::Held => {
                (state.stage, state.left_ns) = (Stage::Overtaken, LINGER_NS);
                self.tell(Sign::Overtaken, &[]);
                let began_ns = state.later_ns.unwrap_or_else(clock::now_ns);
                self.begin_range(state, schedule::OVERLAP, began_ns);
            }
            Stage::Awaited if self.is_later_elsewhere() => {
                state.stage = Stage::Released;
                self.tell(Sign::Passed, &[]);
            }
            _ => {}
        }
    }

    fn release(&self, state: &mut State) {
        state.stage = Stage::Released;
        self.end_range(state, schedule::HOLD);
    }

    pub fn tick(&self, passed_ns: i64) {
        let (state, is_ending) = (&mut *self.state(), phase::is_ending());
        let is_armed = self.words.get(ARMED) != 0;
        let is_held = state.stage == Stage::Held;
        let has_finished = self.words.get(PASSED) != 0 && (is_armed || !is_held);
        // What the CPU was to do before its next call, it has done if it exits instead.
        let has_exited = is_held && is_ending && self.moment() == Moment::Begins;
        if has_finished || has_exited || is_held && self.has_passed_elsewhere() {
            self.pass(state);
        }
        if matches!(state.stage, Stage::Held | Stage::Overtaken) {
            state.left_ns -= passed_ns;
            if state.left_ns <= 0 || is_ending {
                self.release(state);
            }
        }
        if state.stage == Stage::Released {
            // Again and again, since a stream may close it late.
            self.words.set(GATE, 1);
            if self.words.get(FINISHED) != 0 || is_ending {
                self.end_range(state, schedule::OVERLAP);
            }
        }
        if let Some(layout) = state.layout.take_if(|_| self.words.get(SAMPLED) != 0)
            && let Some(sample) = &self.trial.sample
        {
            let bytes = (SAMPLE..).flat_map(|index| self.words.get(index).to_ne_bytes());
            let bytes = bytes.take(sample.bytes.min(SAMPLE_BYTES) as usize);
            self.tell(
                Sign::Sampled,
                &Vec::from_iter(layout.to_ne_bytes().into_iter().chain(bytes)),
            );
        }
    }

    fn range_key(&self, name: &str) -> u64 {
        u64::MAX - 2 * self.index as u64 - u64::from(name == schedule::HOLD)
    }

    fn begin_range(&self, state: &mut State, name: &'static str, time_ns: i64) {
        state.ranges.push(name);
        journal::emit(Record::RangeBegin {
            key: self.range_key(name),
            name: journal::intern(name),
            domain: journal::intern("streamscope"),
            time_ns,
            kind: SliceKind::Range,
            arguments: Vec::new(),
            stack: 0,
            sequence: None,
        });
    }

    fn end_range(&self, state: &mut State, name: &str) {
        if state.ranges.extract_if(.., |open| *open == name).count() > 0 {
            journal::emit(Record::RangeEnd {
                key: self.range_key(name),
                time_ns: clock::now_ns(),
                arguments: Vec::new(),
            });
        }
    }
}

/// Where a kernel's arguments, a copy or a memset point.
fn addresses_in(action: &Action) -> Vec<u64> {
    match action {
        Action::Enqueue {
            work: Work::Kernel(kernel),
            ..
        } => kernel
            .pointers
            .iter()
            .map(|pointer| pointer.address)
            .collect(),
        Action::Enqueue {
            work: Work::Copy(copy),
            ..
        } => {
            let regions = copy.source.regions.iter().chain(&copy.destination.regions);
            regions.map(|region| region.address).collect()
        }
        Action::Enqueue {
            work: Work::Memset { target, .. },
            ..
        } => vec![target.address],
        _ => Vec::new(),
    }
}

//! Whether each process that uses CUDA gets on, hangs or has failed.

use super::{Occasion, SECOND_NS};
use std::collections::BTreeMap;
use streamscope_format::*;
use streamscope_sampler::now_ns;

/// What a query returns for work that has not finished.
const NOT_READY: u32 = 600;
/// A longer pause in the work counts as no more than this towards the age of a chunk.
const LONGEST_PAUSE_NS: i64 = SECOND_NS / 2;
/// A failed process often takes the program with it, and the run is then saved anyway.
const CRASH_PATIENCE_NS: i64 = 2 * SECOND_NS;
/// A pause of so many steps is a hang, if it is long enough too.
const HANG_STEPS: i64 = 5;
/// Of each kind, so that a run cannot fill the disk.
const MOST_SAVES: u32 = 5;

/// A zombie is not.
pub fn is_running(pid: u32) -> bool {
    let link = std::fs::read_link(format!("/proc/{pid}/exe"));
    !link.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

#[derive(Default)]
struct Patient {
    pid: u32,
    wall_clock_lead_ns: i64,
    checkpoint_ns: i64,
    /// When it last gave the GPU work, or the GPU finished some, or its window opened.
    progress_ns: i64,
    has_worked: bool,
    /// When it was last seen in a call, or polling.
    waiting_ns: i64,
    is_outside_window: bool,
    is_hang_saved: bool,
    ending: Option<Ending>,
}

impl Patient {
    fn stalled_ns(&self) -> i64 {
        match self.is_outside_window || self.ending.is_some() || self.is_hang_saved {
            true => 0,
            false => self.checkpoint_ns - self.progress_ns,
        }
    }

    fn is_waiting(&self) -> bool {
        self.checkpoint_ns - self.waiting_ns < 2 * SECOND_NS
    }

    /// One that is killed has no time to say so.
    fn has_failed(&self) -> bool {
        !matches!(
            self.ending,
            Some(Ending::Exit(Some(0) | None) | Ending::Exec)
        )
    }
}

/// What one chunk shows.
struct Signs<'a> {
    patient: &'a mut Patient,
    has_progress: bool,
    is_waiting: bool,
    checkpoint_ns: Option<i64>,
}

impl<'a> Visitor<'a> for Signs<'_> {
    fn call(&mut self, call: Call<EncodedAction<'a>>) -> Result<(), DecodeError> {
        self.is_waiting |= call.result == NOT_READY;
        self.has_progress = self.has_progress
            || matches!(
                call.action.decode()?,
                Action::Enqueue {
                    work: Work::Kernel(_) | Work::Copy(_) | Work::Memset { .. },
                    ..
                } | Action::LaunchGraph { .. }
            );
        Ok(())
    }

    fn span(&mut self, _: DeviceSpan) {
        self.has_progress = true;
    }

    fn other(&mut self, record: Record) {
        let patient = &mut *self.patient;
        match record {
            Record::Process(process) => {
                (patient.pid, patient.progress_ns) = (process.pid, process.start_ns);
                patient.wall_clock_lead_ns = process.unix_ns - process.start_ns;
            }
            Record::CallInProgress(_) => self.is_waiting = true,
            Record::Checkpoint { time_ns } => self.checkpoint_ns = Some(time_ns),
            Record::ProcessEnd { ending, .. } => patient.ending = Some(ending),
            Record::Gap { end_ns, .. } => {
                patient.is_outside_window = end_ns == i64::MAX;
                if !patient.is_outside_window {
                    patient.progress_ns = patient.progress_ns.max(end_ns);
                }
            }
            _ => {}
        }
    }
}

/// The processes of a run, by source.
pub struct Health {
    patients: BTreeMap<u64, Patient>,
    hang_ns: i64,
    last_progress_ns: Option<i64>,
    worked_ns: i64,
    /// How many were saved of processes that waited for CUDA, of other hangs, and of crashes.
    saves: [u32; 3],
}

impl Health {
    pub fn new(hang_ns: i64) -> Self {
        Self {
            patients: BTreeMap::new(),
            hang_ns,
            last_progress_ns: None,
            worked_ns: 0,
            saves: [0; 3],
        }
    }

    pub fn last_progress_ns(&self) -> Option<i64> {
        self.last_progress_ns
    }

    /// How far the wall clock was ahead of the records' clock when this process began.
    pub fn wall_clock_lead_ns(&self, pid: u32) -> Option<i64> {
        let patient = self.patients.values().find(|patient| patient.pid == pid)?;
        Some(patient.wall_clock_lead_ns)
    }

    /// A clock that stands still while no process does any work.
    pub fn worked_ns(&self) -> i64 {
        self.worked_ns
    }

    /// Gives the time of the chunk's checkpoint, if it is a recorder's and has one.
    pub fn read(&mut self, chunk: &Chunk) -> Option<i64> {
        if chunk.kind != ChunkKind::RECORDS {
            return None;
        }
        let mut signs = Signs {
            patient: self.patients.entry(chunk.source).or_default(),
            has_progress: false,
            is_waiting: false,
            checkpoint_ns: None,
        };
        for section in Sections::new(chunk.kind, &chunk.decompress().ok()?).flatten() {
            section.visit(&mut signs).ok()?;
        }
        let (patient, time_ns) = (signs.patient, signs.checkpoint_ns?);
        patient.checkpoint_ns = time_ns;
        if signs.is_waiting {
            patient.waiting_ns = time_ns;
        }
        if signs.has_progress {
            (
                patient.progress_ns,
                patient.has_worked,
                patient.is_hang_saved,
            ) = (time_ns, true, false);
            let last_ns = self.last_progress_ns.unwrap_or(time_ns);
            self.worked_ns += (time_ns - last_ns).clamp(0, LONGEST_PAUSE_NS);
            self.last_progress_ns = Some(time_ns.max(last_ns));
        }
        Some(time_ns)
    }

    pub fn occasion(&mut self, usual_step_ns: Option<i64>) -> Option<Occasion> {
        self.crash().or_else(|| self.hang(usual_step_ns))
    }

    fn may_save(&mut self, kind: usize) -> bool {
        self.saves[kind] += 1;
        self.saves[kind] <= MOST_SAVES
    }

    /// A process that neither waits for CUDA nor had steps may just have nothing to do, and one
    /// that has not worked yet may be making its context.
    fn hang(&mut self, usual_step_ns: Option<i64>) -> Option<Occasion> {
        let limit_ns = self.hang_ns.max(HANG_STEPS * usual_step_ns.unwrap_or(0));
        let is_hung = |patient: &&Patient| {
            patient.stalled_ns() >= limit_ns
                && patient.has_worked
                && (patient.is_waiting() || usual_step_ns.is_some())
        };
        let hung = self.patients.values().find(is_hung)?;
        let (pid, stalled_ns, since_ns) = (hung.pid, hung.stalled_ns(), hung.progress_ns);
        let kind = usize::from(!hung.is_waiting());
        // The ranks of a job hang together.
        for patient in self.patients.values_mut() {
            patient.is_hang_saved |= patient.stalled_ns() >= limit_ns / 2;
        }
        self.may_save(kind).then_some(Occasion {
            trigger: Trigger::Hang { pid, stalled_ns },
            since_ns,
        })
    }

    fn crash(&mut self) -> Option<Occasion> {
        let silent_since_ns = now_ns() - CRASH_PATIENCE_NS;
        let is_gone = |_: &u64, patient: &mut Patient| {
            patient.pid != 0 && patient.checkpoint_ns < silent_since_ns && !is_running(patient.pid)
        };
        let gone = self.patients.extract_if(.., is_gone).map(|(_, it)| it);
        let first = (gone.filter(Patient::has_failed)).min_by_key(|it| it.checkpoint_ns)?;
        self.may_save(2).then_some(Occasion {
            trigger: Trigger::Crash { pid: first.pid },
            since_ns: first.checkpoint_ns,
        })
    }
}

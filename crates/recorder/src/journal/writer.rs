//! The thread that turns the logs into chunks.

use super::output::Output;
use super::shared::{HAS_WRITER, shared};
use super::thread_log::{Backlog, SharedLog, ThreadLog};
use crate::config::config;
use crate::worker::Worker;
use crate::{clock, guard, phase};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;
use streamscope_format::{Call, GapReason, NoticeKind, Process, Record, Section, SectionWriter};

const PERIOD: Duration = Duration::from_millis(100);
/// An idle process still shows that it is alive this often.
const IDLE_PERIOD_NS: i64 = 200_000_000;
/// Many busy threads are split over several chunks of about this size.
const CHUNK_BYTES: usize = 16 << 20;
/// A thread holds its log for a millisecond or so, unless a signal stopped it there.
const LOG_PATIENCE: Duration = Duration::from_millis(100);
const RANK_VARIABLES: [&str; 5] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];

static WRITER: Worker = Worker::new();
static HAS_CALL_IN_PROGRESS: AtomicBool = AtomicBool::new(false);

pub(super) fn start(each_period: fn()) -> Result<(), String> {
    let process = describe_process();
    let source = RandomState::new().hash_one((process.pid, process.unix_ns, &process.host));
    let mut writer = Writer {
        output: Output::open(source)?,
        payload: Vec::new(),
        sections: Vec::new(),
        written_until_ns: 0,
        stop: None,
        has_ended: false,
    };
    writer.add([Record::Process(process)]);
    WRITER
        .start("sscope-write", PERIOD, move || {
            each_period();
            writer.run();
        })
        .map_err(|error| format!("cannot start a thread: {error}"))?;
    HAS_WRITER.store(true, SeqCst);
    Ok(())
}

pub fn wake() {
    WRITER.wake();
}

/// Whether all that was recorded before this call reached the file in time. Safe in a signal handler.
pub fn write_now(limit: Duration) -> bool {
    WRITER.run_now(limit)
}

/// Whether some thread was in a recorded call when the logs were last gathered.
pub fn has_call_in_progress() -> bool {
    HAS_CALL_IN_PROGRESS.load(SeqCst)
}

fn describe_process() -> Process {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    Process {
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        host: host.trim().into(),
        command: std::env::args_os()
            .map(|argument| argument.to_string_lossy().into())
            .collect(),
        rank: RANK_VARIABLES
            .iter()
            .find_map(|variable| std::env::var(variable).ok()?.parse().ok()),
        start_ns: clock::now_ns(),
        unix_ns: clock::unix_ns(),
        back_end: config().back_end,
    }
}

struct Writer {
    output: Output,
    payload: Vec<u8>,
    /// Kept between runs, so that no thread waits for its log while fresh pages are mapped.
    sections: Vec<u8>,
    written_until_ns: i64,
    stop: Option<Stop>,
    has_ended: bool,
}

/// Why recording stopped, until the file has been told.
struct Stop {
    unwritten: Option<(GapReason, String)>,
}

impl Writer {
    fn run(&mut self) {
        let (ending, now_ns) = (phase::ending(), clock::now_ns());
        let logs = shared().logs.clone();
        let mut has_call_in_progress = false;
        for log in &logs {
            if let Some(mut backlog) = lock_briefly(log) {
                drain(backlog.catch_up(), now_ns, &mut self.sections);
                has_call_in_progress |= backlog.log.open_calls.iter().any(|open| open.is_kept);
            }
            if self.sections.len() >= CHUNK_BYTES {
                self.add_with_definitions();
                self.flush();
            }
        }
        drop(logs);
        HAS_CALL_IN_PROGRESS.store(has_call_in_progress, SeqCst);
        self.add_with_definitions();
        if let Some(ending) = ending.filter(|_| !self.has_ended) {
            self.add([Record::ProcessEnd {
                ending,
                time_ns: now_ns,
            }]);
            self.has_ended = true;
        }
        if !self.payload.is_empty() || now_ns - self.written_until_ns >= IDLE_PERIOD_NS {
            self.add([Record::Checkpoint { time_ns: now_ns }]);
            if self.flush() {
                self.written_until_ns = now_ns;
            }
        }
        self.explain_stop();
    }

    /// Definitions are taken after the sections that use them, and written before.
    fn add_with_definitions(&mut self) {
        let mut shared = shared();
        shared
            .definitions
            .drain_into(Section::NO_THREAD, &mut self.payload);
        shared
            .logs
            .retain(|log| Arc::strong_count(log) > 1 || !log.lock().is_empty());
        drop(shared);
        self.payload.append(&mut self.sections);
    }

    fn add(&mut self, records: impl IntoIterator<Item = Record>) {
        let mut section = SectionWriter::default();
        records.into_iter().for_each(|record| section.push(record));
        section.drain_into(Section::NO_THREAD, &mut self.payload);
    }

    fn flush(&mut self) -> bool {
        if self.stop.is_none()
            && let Err(cause) = self.output.append(&self.payload, config().max_bytes)
        {
            guard::tell_user(&format!(
                "{}; recording stops here and the program goes on",
                cause.1
            ));
            self.stop = Some(Stop {
                unwritten: Some(cause),
            });
        }
        self.payload.clear();
        self.stop.is_none()
    }

    /// Tried again each period, since a full disk may not take even this.
    fn explain_stop(&mut self) {
        let Some(Stop {
            unwritten: Some((reason, text)),
        }) = &self.stop
        else {
            return;
        };
        let gap = Record::Gap {
            reason: *reason,
            start_ns: self.written_until_ns,
            end_ns: i64::MAX,
        };
        let notice = Record::Notice {
            kind: NoticeKind::Limitation,
            text: format!("recording stopped early: {text}"),
        };
        if self.written_until_ns == 0 {
            self.add([Record::Process(describe_process()), gap, notice]);
        } else {
            self.add([gap, notice]);
        }
        if self.output.append(&self.payload, None).is_ok() {
            self.stop = Some(Stop { unwritten: None });
        }
        self.payload.clear();
    }
}

fn lock_briefly(log: &SharedLog) -> Option<MutexGuard<'_, Backlog>> {
    loop {
        let mut locked = None;
        let is_locked = clock::wait_until(LOG_PATIENCE, || {
            locked = log.try_lock();
            locked.is_some()
        });
        if is_locked || phase::is_ending() {
            return locked;
        }
    }
}

fn drain(log: &mut ThreadLog, now_ns: i64, sections: &mut Vec<u8>) {
    if let Some(overflow) = log.overflow.take() {
        log.push(Record::Gap {
            reason: GapReason::Overflow,
            start_ns: overflow.since_ns,
            end_ns: clock::now_ns(),
        });
        log.push(Record::Dropped {
            device_spans: 0,
            other: overflow.dropped,
        });
    }
    for open in log.open_calls.iter().filter(|open| open.is_kept) {
        let end_ns = now_ns.max(open.call.start_ns);
        log.records.push(Record::CallInProgress(Call {
            end_ns,
            ..open.call.clone()
        }));
    }
    log.records.drain_into(log.id, sections);
}

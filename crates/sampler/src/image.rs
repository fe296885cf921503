//! One process, from when it is found until it ends or calls `exec`.

use crate::clock::{self, MILLISECOND};
use crate::limits::Limits;
use crate::memory::{Memory, word_at};
use crate::native::{AddressSpace, Files};
use crate::output::{Output, TraceFile};
use crate::probe::{self, Status};
use crate::python::Search;
use crate::thread::{Surroundings, Thread};
use libc::pid_t;
use std::collections::BTreeMap;
use std::{fs, io};
use streamscope_format::{BackEnd, Process, settings};

/// Outside the window, how often a process is checked for being there.
const IDLE_CHECK_NS: i64 = 20 * MILLISECOND;

/// What all processes have in common.
pub struct Shared {
    pub files: Files,
    pub limits: Limits,
    pub stack_copy: Vec<u8>,
}

/// The random bytes that the kernel gives each program. Once they are gone, so is the program.
struct Identity {
    address: usize,
    bytes: [u8; 16],
}

impl Identity {
    fn of(memory: Memory) -> io::Result<Self> {
        let vector = fs::read(format!("/proc/{}/auxv", memory.0))?;
        let mut entries = vector.chunks(16);
        let entry = entries.find(|entry| word_at(entry, 0) == Some(libc::AT_RANDOM as usize));
        let address = (entry.and_then(|entry| word_at(entry, 8))).ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = [0; 16];
        memory.read(address, &mut bytes)?;
        Ok(Self { address, bytes })
    }
}

/// A process that is being sampled.
pub struct Image {
    memory: Memory,
    identity: Identity,
    /// When it was last known to be there.
    seen_ns: i64,
    own_pid: u32,
    threads: BTreeMap<pid_t, Thread>,
    space: AddressSpace,
    python: Search,
    /// Where its recorder tells of the window.
    window_sign: Option<usize>,
    output: Output,
}

impl Image {
    pub fn open(pid: pid_t, now_ns: i64, limits: &mut Limits) -> Option<Self> {
        let (memory, folder) = (Memory(pid), format!("/proc/{pid}"));
        let identity = Identity::of(memory);
        let status = Status::read(&folder)?;
        let is_refusal = |error: &io::Error| {
            use io::ErrorKind::{PermissionDenied, Unsupported};
            // One that is ending has no memory, and its files belong to root.
            matches!(error.kind(), PermissionDenied | Unsupported)
                && status.field("VmSize").is_some()
        };
        if let Some(error) = identity.as_ref().err().filter(|error| is_refusal(error)) {
            limits.add(format!(
                "`{}` was not sampled: the system does not let us read its memory ({})",
                status.name(),
                error.kind()
            ));
        }
        let (identity, own_pid) = (identity.ok()?, status.own_id()?);
        let command = fs::read(format!("{folder}/cmdline")).ok()?;
        let command = String::from_utf8_lossy(&command);
        let process = Process {
            pid: own_pid,
            parent_pid: status.field("PPid")?.parse().ok()?,
            host: gethostname::gethostname().to_string_lossy().into(),
            command: command.split_terminator('\0').map(Into::into).collect(),
            rank: None,
            start_ns: 0,
            unix_ns: 0,
            back_end: BackEnd::Cupti,
        };
        Some(Self {
            memory,
            identity,
            seen_ns: now_ns,
            own_pid,
            threads: BTreeMap::new(),
            space: AddressSpace::new(memory, now_ns),
            python: Search::NotFound,
            window_sign: None,
            output: Output::new(process).ok()?,
        })
    }

    pub fn threads(&self) -> usize {
        self.threads.len()
    }

    /// Takes on new threads while there is room.
    pub fn find_threads(&mut self, now_ns: i64, room: &mut usize, limits: &mut Limits) {
        let pid = self.memory.0;
        for tid in probe::ids_in(&format!("/proc/{pid}/task")) {
            if self.threads.contains_key(&tid) {
                continue;
            }
            if *room == 0 {
                return limits.add(
                    "some threads were not sampled: there are more than the limit on open files \
                     allows (`ulimit -Hn`)",
                );
            }
            if let Some(thread) = Thread::open(pid, tid, now_ns) {
                self.threads.insert(tid, thread);
                *room -= 1;
            }
        }
    }

    fn is_alive(&mut self, now_ns: i64) -> bool {
        let is_alive = self.memory.array(self.identity.address) == Some(self.identity.bytes);
        if is_alive {
            self.seen_ns = now_ns;
        }
        is_alive
    }

    fn follow_libraries(&mut self, now_ns: i64, shared: &mut Shared) {
        if self.space.refresh(now_ns) {
            self.python.look(&mut self.space, shared);
            let is_recorder = |name: &str| name.starts_with("libstreamscope_recorder");
            let files = &mut shared.files;
            self.window_sign = self.space.symbol(files, is_recorder, settings::WINDOW_SIGN);
        }
    }

    /// Samples the threads that are due. False once the process is gone.
    pub fn sample(&mut self, now_ns: i64, shared: &mut Shared) -> bool {
        let is_due = |thread: &Thread| thread.is_due(now_ns);
        if !self.threads.is_empty() && !self.threads.values().any(is_due) {
            return true;
        }
        if !self.is_alive(now_ns) {
            return false;
        }
        self.follow_libraries(now_ns, shared);
        let mut around = Surroundings {
            space: &mut self.space,
            python: self.python.begin_round(),
            output: &mut self.output,
            shared,
        };
        (self.threads).retain(|_, thread| !is_due(thread) || thread.sample(now_ns, &mut around));
        true
    }

    /// Like [`Self::sample`], outside the window.
    pub fn look_away(&mut self, now_ns: i64) -> bool {
        if now_ns - self.seen_ns < IDLE_CHECK_NS && !self.threads.values().any(Thread::is_shown) {
            return true;
        }
        self.threads.retain(|_, thread| {
            thread.look_away(clock::now_ns(), &mut self.output);
            thread.exists()
        });
        self.is_alive(now_ns)
    }

    pub fn has_open_window(&mut self, now_ns: i64, shared: &mut Shared) -> bool {
        if self.window_sign.is_none() {
            self.space.expect_more();
            self.follow_libraries(now_ns, shared);
        }
        let sign = self.window_sign.and_then(|at| self.memory.array::<16>(at));
        // A forked child has a copy of its parent's, which nothing updates.
        sign.is_some_and(|sign| {
            word_at(&sign, 0) == Some(self.own_pid as usize)
                && word_at(&sign, 8) > Some(now_ns as usize)
        })
    }

    pub fn is_due(&self, now_ns: i64) -> bool {
        self.output.is_due(now_ns)
    }

    pub fn write(&mut self, file: &mut TraceFile) -> io::Result<()> {
        self.output.write(file, self.seen_ns)
    }
}

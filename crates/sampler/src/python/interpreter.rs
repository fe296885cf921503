//! Finds a process's interpreter, and in it the state of each thread.

use super::code::Codes;
use super::frames::{self, PythonStack, Torn};
use crate::image::Shared;
use crate::limits::Limits;
use crate::memory::{Memory, int_at, word_at};
use crate::native::{AddressSpace, NativeFrame};
use crate::output::Output;
use crate::probe;
use libc::pid_t;
use streamscope_cpython::layout::{FREE_THREADED_HEADER, OBJECT_TYPE, READABLE, TYPE_BASIC_SIZE};
use streamscope_cpython::runtime::{GIL_HOLDER, GIL_LOCKED, GIL_SIZE, Gil, Runtime};

/// The part of a thread's state that has all we read.
const STATE_BYTES: usize = 256;
/// How far from a `pthread_t` its list of robust mutexes may lie.
const DESCRIPTOR_BYTES: usize = 4096;
/// A list that is being changed may seem to have no end.
const MAX_LIST: usize = 16 << 10;
const TRIES: usize = 4;

/// Whether a process has an interpreter. It may load one at any time.
pub enum Search {
    NotFound,
    Found(Box<Interpreter>),
    Unreadable,
}

impl Search {
    pub fn look(&mut self, space: &mut AddressSpace, shared: &mut Shared) {
        if let Self::NotFound = self {
            match Interpreter::find(space, shared) {
                Some(Ok(interpreter)) => *self = Self::Found(interpreter.into()),
                Some(Err(interpreter)) => {
                    shared.limits.add(format!(
                        "samples have native frames, not Python lines: this is {interpreter}, and \
                         only {READABLE} can be read"
                    ));
                    *self = Self::Unreadable;
                }
                None => {}
            }
        }
    }

    pub fn begin_round(&mut self) -> Option<&mut Interpreter> {
        let Self::Found(interpreter) = self else {
            return None;
        };
        interpreter.is_listed = false;
        Some(interpreter)
    }
}

/// Which thread state is a thread's.
pub struct ThreadLink {
    tid: pid_t,
    descriptor: usize,
    state: Option<usize>,
}

impl ThreadLink {
    pub fn new(tid: pid_t) -> Self {
        Self {
            tid,
            descriptor: 0,
            state: None,
        }
    }

    /// A state has the kernel's id for its thread only from 3.11 on, and not always after a fork.
    fn is(&self, pthread: usize) -> bool {
        pthread != 0 && self.descriptor.abs_diff(pthread) < DESCRIPTOR_BYTES
    }
}

/// The main interpreter of a process.
pub struct Interpreter {
    memory: Memory,
    address: usize,
    runtime: Runtime,
    /// That of the file with its code.
    bias: Option<usize>,
    codes: Codes,
    gil: Option<usize>,
    /// Each state and its `pthread_t`, newest first.
    states: Vec<(usize, usize)>,
    /// `states` is of this round.
    is_listed: bool,
}

impl Interpreter {
    /// The error names an interpreter that cannot be read.
    fn find(space: &mut AddressSpace, shared: &mut Shared) -> Option<Result<Self, String>> {
        let (memory, files) = (space.memory, &mut shared.files);
        let mut symbol = |name| space.symbol(files, |file| file.starts_with("libpython"), name);
        let (code_type, evaluator) = (symbol("PyCode_Type")?, symbol("PyEval_EvalCode")?);
        let is_free_threaded = symbol("_Py_MergeZeroLocalRefcount").is_some();
        let extra_header = usize::from(is_free_threaded) * FREE_THREADED_HEADER;
        // A library's pointers lead somewhere only once it has been wholly loaded.
        memory.word(memory.word(code_type, OBJECT_TYPE + extra_header)?, 0)?;
        let version = match (symbol("Py_Version"), symbol("Py_NewRef")) {
            (Some(version), _) => version_text(memory.array(version)?)?,
            (None, Some(_)) => "3.10.x".into(),
            (None, None) => return Some(Err("a Python older than 3.10".into())),
        };
        let address = symbol("_PyRuntime")?;
        let runtime = Runtime::of(&version, is_free_threaded, &memory.array(address)?);
        let code_size = memory.word(code_type, TYPE_BASIC_SIZE + extra_header)?;
        let fitting = runtime.and_then(|runtime| match runtime.layout.code_size == code_size {
            true => Ok(runtime),
            false => Err(format!("a modified Python {version}")),
        });
        Some(fitting.map(|runtime| Self {
            memory,
            address,
            runtime,
            bias: space.frame_at(files, evaluator).map(|frame| frame.bias),
            codes: Codes::new(memory, runtime.layout, code_type),
            gil: None,
            states: Vec::new(),
            is_listed: false,
        }))
    }

    pub fn owns(&self, frame: &NativeFrame) -> bool {
        Some(frame.bias) == self.bias
    }

    pub fn is_gil(&self, address: usize) -> bool {
        (self.gil).is_some_and(|gil| address.wrapping_sub(gil) < GIL_SIZE)
    }

    /// The thread's Python frames if it has any, and whether it holds the GIL.
    pub fn read(
        &mut self,
        link: &mut ThreadLink,
        output: &mut Output,
        limits: &mut Limits,
    ) -> Result<(Option<PythonStack>, bool), Torn> {
        if link.descriptor == 0 {
            match probe::descriptor_of(link.tid) {
                Ok(descriptor) => link.descriptor = descriptor,
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Err(Torn),
                Err(_) => limits.add(
                    "samples have native frames, not Python lines: the system refuses \
                     `get_robust_list`",
                ),
            }
        }
        // A state that has been freed has no frames, so one with frames need not be looked up.
        if let Ok(found @ (Some(_), _)) = self.read_state(link, output) {
            return Ok(found);
        }
        if !std::mem::replace(&mut self.is_listed, true) {
            self.list_states();
        }
        // Before 3.12, a new thread's state has the id of its parent until it runs.
        let oldest = self.states.iter().rfind(|&&(_, pthread)| link.is(pthread));
        link.state = oldest.map(|&(state, _)| state);
        self.read_state(link, output)
    }

    fn read_state(
        &mut self,
        link: &ThreadLink,
        output: &mut Output,
    ) -> Result<(Option<PythonStack>, bool), Torn> {
        let Some(address) = link.state else {
            return Ok((None, false));
        };
        let attempt = |_| {
            let state = self.memory.array::<STATE_BYTES>(address)?;
            word_at(&state, self.runtime.thread_id).filter(|&pthread| link.is(pthread))?;
            let holds_gil = self.gil_holder() == Some(address);
            let stack = frames::read(address, &state, &self.runtime, &mut self.codes, output);
            Some((stack.ok()?, holds_gil))
        };
        (0..TRIES).find_map(attempt).ok_or(Torn)
    }

    fn gil_holder(&self) -> Option<usize> {
        let gil = self.memory.array::<{ GIL_LOCKED + 4 }>(self.gil?)?;
        word_at(&gil, GIL_HOLDER).filter(|_| int_at(&gil, GIL_LOCKED) == Some(1))
    }

    fn list_states(&mut self) -> Option<()> {
        let (memory, runtime) = (self.memory, &self.runtime);
        self.states.clear();
        let follow = |object, offset| memory.word(object, offset).filter(|&next| next != 0);
        let newest = follow(self.address, runtime.first_interpreter);
        let all = std::iter::successors(newest, |&at| follow(at, runtime.interpreter_next));
        let main = all.take(MAX_LIST).last()?;
        self.gil = match runtime.gil {
            Gil::InRuntime(offset) => Some(self.address + offset),
            Gil::PointedToFromInterpreter(offset) => {
                follow(main, offset).map(|gil| gil + runtime.gil_prefix)
            }
        };
        let mut address = follow(main, runtime.interpreter_first_thread)?;
        while address != 0 && self.states.len() < MAX_LIST {
            let state = memory.array::<STATE_BYTES>(address)?;
            (self.states).push((address, word_at(&state, runtime.thread_id)?));
            address = word_at(&state, runtime.thread_next)?;
        }
        Some(())
    }
}

/// From the bytes of `PY_VERSION_HEX`.
fn version_text([release, micro, minor, major]: [u8; 4]) -> Option<String> {
    let stage = match release >> 4 {
        0xa => format!("a{}", release & 15),
        0xb => format!("b{}", release & 15),
        0xc | 0xf => String::new(),
        _ => return None,
    };
    Some(format!("{major}.{minor}.{micro}{stage}"))
}

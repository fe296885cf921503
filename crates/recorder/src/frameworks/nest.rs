//! The slices that a thread is in: operators, modules, compilations and collections.
//!
//! Operators outnumber launches several times over, and most nested ones only make a view or
//! allocate. Those are held back, and written with their true start if a CUDA call comes inside
//! them. So is whatever begins outside the window.

use crate::journal::{self, Note};
use crate::per_thread::per_thread;
use crate::{clock, python, window};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::hash::Hash;
use std::sync::LazyLock;
use streamscope_format::{INPUT_SHAPES, Sequence, SliceKind};

/// Bounds the memory of a thread whose slices end elsewhere, or never.
const MAX_DEPTH: usize = 250;
const MAX_KNOWN: usize = 20_000;
/// Ends each input among [`Nest::sizes`].
const END_OF_INPUT: i64 = i64::MIN;
/// Autograd wraps each backward operator in one of these, with the sums of its gradients.
const BACKWARD_WRAPPER: &[u8] = b"autograd::engine::evaluate_function";
/// PyTorch counts all of a compiled function as one operator, with whatever it leaves to Python.
const COMPILED_REGION: &[u8] = b"Torch-Compiled Region";

#[derive(Clone, Copy)]
struct Open {
    /// What its end will be known by.
    token: usize,
    kind: SliceKind,
    name: u32,
    start_ns: i64,
    stack: u32,
    sequence: Option<Sequence>,
    /// Where its part of [`Nest::sizes`] begins.
    first_size: usize,
    is_backward_wrapper: bool,
    /// The operators directly inside it are PyTorch's own doing, not the program's.
    is_composite: bool,
    is_compiling: bool,
}

/// One thread's stack of open slices.
#[derive(Default)]
pub struct Nest {
    /// Outermost first.
    open: Vec<Open>,
    /// So many of them have been written.
    written: usize,
    /// Of the inputs of all open operators.
    sizes: Vec<i64>,
    known_names: FxHashMap<Vec<u8>, u32>,
    known_shapes: FxHashMap<Vec<i64>, u32>,
}

static SHAPES_NAME: LazyLock<u32> = LazyLock::new(|| journal::intern(INPUT_SHAPES));

per_thread! { pub fn with_nest: Nest = Nest::default(); }

thread_local! {
    static HOLDS_ANY: Cell<bool> = const { Cell::new(false) };
}

/// To be called before anything inside the window is recorded on this thread.
#[inline]
pub fn catch_up() {
    if HOLDS_ANY.get() {
        with_nest(Nest::write_held);
    }
}

/// Takes the shapes of an operator's inputs.
pub struct Shapes<'a>(&'a mut Vec<i64>);

impl Shapes<'_> {
    /// What is no tensor has no sizes.
    #[inline]
    pub fn add(&mut self, sizes: &[i64]) {
        self.0.extend_from_slice(sizes);
        self.0.push(END_OF_INPUT);
    }
}

impl Nest {
    /// What a compiler runs, mostly on fake tensors, is not the program's work.
    #[inline]
    pub fn is_listening(&self) -> bool {
        self.open.len() < MAX_DEPTH && !self.open.last().is_some_and(|open| open.is_compiling)
    }

    pub fn begin_module(&mut self, token: usize, name: u32) {
        self.push(token, SliceKind::Module, name);
        if window::is_open() {
            self.write_held();
        }
    }

    /// Begins a slice of a rarer kind, with its site. One directly inside its like is left out.
    pub fn begin(&mut self, token: usize, kind: SliceKind, name: &str) {
        let name = self.name(name.as_bytes());
        if self.open.len() < MAX_DEPTH && self.open.last().is_none_or(|open| open.name != name) {
            self.push(token, kind, name).stack = python::capture().unwrap_or(0);
            if window::is_open() {
                self.write_held();
            }
        }
    }

    #[inline]
    pub fn begin_operator(
        &mut self,
        token: usize,
        name: &[u8],
        sequence: impl FnOnce() -> Option<Sequence>,
        add_shapes: impl FnOnce(Shapes),
    ) {
        let is_outermost = (self.open.last()).is_none_or(|open| !open.is_composite);
        let id = self.name(name);
        let open = self.push(token, SliceKind::Operator, id);
        open.is_backward_wrapper = name.starts_with(BACKWARD_WRAPPER);
        open.is_composite = !name.starts_with(COMPILED_REGION);
        let is_due = is_outermost && !open.is_backward_wrapper && window::is_open();
        if is_due {
            open.sequence = sequence();
            open.stack = (open.sequence.and_then(|_| python::capture())).unwrap_or(0);
        }
        add_shapes(Shapes(&mut self.sizes));
        if is_due {
            self.write_held();
        }
    }

    /// It takes the place of its wrapper, if that is still held.
    pub fn begin_backward(&mut self, token: usize, name: &[u8], sequence: Option<Sequence>) {
        let name = self.name(name);
        let open = match self.open[self.written..].last_mut() {
            Some(wrapper) if wrapper.is_backward_wrapper => wrapper,
            _ => self.push(token, SliceKind::Operator, name),
        };
        (open.name, open.sequence, open.is_backward_wrapper) = (name, sequence, false);
        if window::is_open() {
            self.write_held();
        }
    }

    /// Also ends those inside it, whose own ends were missed. An unknown token ends nothing.
    #[inline]
    pub fn end(&mut self, token: usize) {
        let Some(depth) = self.open.iter().rposition(|open| open.token == token) else {
            return;
        };
        if depth < self.written {
            let time_ns = clock::now_ns();
            journal::with_notebook(|notebook| {
                for depth in (depth as u8..self.written as u8).rev() {
                    notebook.jot(Note::SliceEnd { depth, time_ns });
                }
            });
            self.written = depth;
        }
        self.sizes.truncate(self.open[depth].first_size);
        self.open.truncate(depth);
    }

    #[inline]
    fn name(&mut self, name: &[u8]) -> u32 {
        intern(&mut self.known_names, name, || {
            String::from_utf8_lossy(name).into()
        })
    }

    #[inline]
    fn push(&mut self, token: usize, kind: SliceKind, name: u32) -> &mut Open {
        HOLDS_ANY.set(true);
        let is_in_compiler = self.open.last().is_some_and(|open| open.is_compiling);
        self.open.push_mut(Open {
            token,
            kind,
            name,
            start_ns: clock::now_ns(),
            stack: 0,
            sequence: None,
            first_size: self.sizes.len(),
            is_backward_wrapper: false,
            is_composite: kind == SliceKind::Operator,
            is_compiling: is_in_compiler || kind == SliceKind::Compilation,
        })
    }

    fn write_held(&mut self) {
        HOLDS_ANY.set(false);
        for depth in self.written..self.open.len() {
            let open = self.open[depth];
            let next = self.open.get(depth + 1);
            let last_size = next.map_or(self.sizes.len(), |next| next.first_size);
            let shapes = match &self.sizes[open.first_size..last_size] {
                [] => 0,
                sizes => intern(&mut self.known_shapes, sizes, || as_json(sizes)),
            };
            journal::with_notebook(|notebook| {
                if let Some(sequence) = open.sequence {
                    notebook.jot(Note::Sequence {
                        is_backward: sequence.is_backward,
                        thread: sequence.thread as u32,
                        number: sequence.number,
                    });
                }
                notebook.jot(Note::SliceDetails {
                    name: *SHAPES_NAME,
                    shapes,
                    stack: open.stack,
                });
                notebook.jot(Note::SliceBegin {
                    depth: depth as u8,
                    kind: open.kind,
                    name: open.name,
                    time_ns: open.start_ns,
                });
            });
        }
        self.written = self.open.len();
    }
}

/// Takes no lock and allocates nothing for a key that the thread has met.
#[inline]
fn intern<Item: Hash + Eq + Clone>(
    known: &mut FxHashMap<Vec<Item>, u32>,
    key: &[Item],
    text: impl FnOnce() -> String,
) -> u32 {
    if let Some(&id) = known.get(key) {
        return id;
    }
    std::hint::cold_path();
    if known.len() >= MAX_KNOWN {
        known.clear();
    }
    let id = journal::intern(&text());
    known.insert(key.to_vec(), id);
    id
}

fn as_json(sizes: &[i64]) -> String {
    let inputs = sizes.split_inclusive(|&size| size == END_OF_INPUT);
    let shapes = Vec::from_iter(inputs.map(|input| &input[..input.len() - 1]));
    format!("{shapes:?}").replace(' ', "")
}

//! Python's frames and its GIL, read from the interpreter's memory while it runs.

mod code;
mod frames;
mod interpreter;

pub use frames::{PythonStack, Torn};
pub use interpreter::{Interpreter, Search, ThreadLink};

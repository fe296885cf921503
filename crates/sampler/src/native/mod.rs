//! Native frames: the files that a process has loaded, and the ways through its stacks.

mod file;
mod guess;
mod space;
mod timer;
mod unwind;

pub use file::Files;
pub use guess::guess;
pub use space::{AddressSpace, NativeFrame};
pub use timer::Timer;
pub use unwind::{Registers, Unwinder};

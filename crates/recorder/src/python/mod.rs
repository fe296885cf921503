//! Python's interpreter, and the stacks of its threads.

pub mod api;
mod backward;
mod frames;
mod layout;
pub mod objects;
mod shutdown;
mod stack;
mod text;

pub use backward::Pass;
pub use frames::{attach, is_understood};
pub use stack::{capture, search_frames};

//! Hooks into Python's frameworks, for what they do without calling CUDA.

mod blocks;
mod cupy;
mod hard_exit;
mod imports;
mod torch;

pub use blocks::catch_up;

use crate::{python, stacks};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Hooks the interpreter and the frameworks that are loaded by now.
///
/// A framework may be imported long after CUDA started. But it must allocate from CUDA before it
/// has a block to hand out, so calling this before each allocation is early enough.
pub fn attach() {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    let loads = stacks::loads();
    if LOADS_SEEN.load(Relaxed) != loads && LOADS_SEEN.swap(loads, Relaxed) != loads {
        python::attach();
        hard_exit::attach();
        torch::attach();
        cupy::attach();
    }
}

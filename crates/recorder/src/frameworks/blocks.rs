//! Records the blocks of the frameworks' caching allocators.
//!
//! Outside the window they are only remembered, so that a long wait for it does not fill the file.
//! Those that are still alive when it opens are written then.

use crate::journal::{self, Note};
use crate::{clock, guard, stacks, window};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use streamscope_format::Framework;

struct Block {
    framework: Framework,
    bytes: u64,
    stack: u32,
}

/// By address.
static UNWRITTEN: Mutex<FxHashMap<u64, Block>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
static HAS_UNWRITTEN: AtomicBool = AtomicBool::new(false);

/// A recorder that waits must cost nothing, so it takes the sites of the first blocks only. Those
/// are the ones that last.
fn is_worth_a_site() -> bool {
    static LEFT: AtomicU32 = AtomicU32::new(10_000);
    window::is_armed()
        || LEFT
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_ok()
}

pub fn allocated(framework: Framework, address: u64, bytes: u64) {
    let block = Block {
        framework,
        bytes,
        stack: if is_worth_a_site() {
            stacks::capture()
        } else {
            0
        },
    };
    if window::is_open() {
        catch_up();
        write(address, block);
    } else {
        let mut unwritten = guard::lock(&UNWRITTEN);
        unwritten.insert(address, block);
        HAS_UNWRITTEN.store(true, Relaxed);
    }
}

pub fn freed(address: u64) {
    if window::is_open() {
        catch_up();
    } else if guard::lock(&UNWRITTEN).remove(&address).is_some() {
        return;
    }
    let (stack, time_ns) = (stacks::capture(), clock::now_ns());
    journal::with_notebook(|notebook| {
        notebook.jot(Note::Address(address));
        notebook.jot(Note::BlockFree { stack, time_ns });
    });
}

/// To be called before anything inside the window is recorded.
#[inline]
pub fn catch_up() {
    if HAS_UNWRITTEN.load(Relaxed) {
        write_remembered();
    }
}

#[cold]
#[inline(never)]
fn write_remembered() {
    // The lock is kept, so that no other thread writes a block's free before the block.
    let mut unwritten = guard::lock(&UNWRITTEN);
    let mut blocks = Vec::from_iter(unwritten.drain());
    blocks.sort_unstable_by_key(|&(address, _)| address);
    for (address, block) in blocks {
        write(address, block);
    }
    HAS_UNWRITTEN.store(false, Relaxed);
}

#[inline]
fn write(
    address: u64,
    Block {
        framework,
        bytes,
        stack,
    }: Block,
) {
    let time_ns = clock::now_ns();
    journal::with_notebook(|notebook| {
        notebook.jot(Note::Address(address));
        notebook.jot(Note::Bytes(bytes));
        notebook.jot(Note::BlockAlloc {
            framework,
            stack,
            time_ns,
        });
    });
}

//! Records the blocks of the frameworks' caching allocators.
//!
//! Outside the window they are only remembered, so that a long wait for it does not fill the file.
//! Those that are still alive when it opens are written then.

use crate::journal::{self, Note};
use crate::{clock, guard, stacks, window};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use streamscope_format::Framework;

struct Block {
    framework: Framework,
    bytes: u64,
    stack: u32,
}

/// By address.
static UNWRITTEN: Mutex<BTreeMap<u64, Block>> = Mutex::new(BTreeMap::new());
static HAS_UNWRITTEN: AtomicBool = AtomicBool::new(false);

pub fn allocated(framework: Framework, address: u64, bytes: u64) {
    let block = Block {
        framework,
        bytes,
        stack: stacks::capture(),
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
    for (address, block) in std::mem::take(&mut *unwritten) {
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

//! Gives the work of autograd's threads the site of the `backward()` that waits for it.

use crate::guard;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The site of each pass under way, 0 if it has none.
static PASSES: Mutex<Vec<u32>> = Mutex::new(Vec::new());
/// The one on which they all agree, or 0: nothing says for which pass a thread is working.
static SITE: AtomicU32 = AtomicU32::new(0);

#[inline]
pub fn site_served_by_this_thread() -> u32 {
    match SITE.load(Relaxed) {
        site @ 1.. if is_autograd_thread() => site,
        _ => 0,
    }
}

/// Only a yes is remembered: a new thread takes locks before it has named itself.
fn is_autograd_thread() -> bool {
    thread_local! {
        static IS_KNOWN: Cell<bool> = const { Cell::new(false) };
    }
    if !IS_KNOWN.get() {
        let mut name = [0u8; 16];
        // SAFETY: the kernel writes at most 16 bytes of name.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        IS_KNOWN.set(name.starts_with(b"pt_autograd_"));
    }
    IS_KNOWN.get()
}

/// A backward pass, until it is dropped.
pub struct Pass {
    site: u32,
}

impl Pass {
    /// None for a pass inside another, as checkpointing makes: its own frames are on its thread.
    pub fn begin(site: impl FnOnce() -> Option<u32>) -> Option<Self> {
        if is_autograd_thread() {
            return None;
        }
        let site = site().unwrap_or(0);
        change_passes(|passes| passes.push(site));
        Some(Self { site })
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        guard::shield_nested(|| {
            change_passes(|passes| {
                if let Some(position) = passes.iter().position(|&site| site == self.site) {
                    passes.swap_remove(position);
                }
            });
        });
    }
}

fn change_passes(change: impl FnOnce(&mut Vec<u32>)) {
    let mut passes = guard::lock(&PASSES);
    change(&mut passes);
    let agreed = passes
        .first()
        .filter(|&first| passes.iter().all(|site| site == first));
    SITE.store(agreed.copied().unwrap_or(0), Relaxed);
}

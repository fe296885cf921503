//! The names that a program gives to its threads and streams.

use super::message::Label;
use crate::cuda::handles;
use crate::{guard, journal};
use cupti_sys::CUstream;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use streamscope_format::Record;

const MAX_UNCLAIMED: usize = 10_000;

/// A thread may be named by another, which does not know its id in the trace. So names wait here.
static UNCLAIMED: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());
static NAMINGS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static NAMINGS_SEEN: Cell<u64> = const { Cell::new(0) };
}

pub fn name_thread(os_id: u32, name: &str) {
    let mut unclaimed = guard::lock(&UNCLAIMED);
    if !name.is_empty() && unclaimed.len() < MAX_UNCLAIMED {
        unclaimed.insert(os_id, name.into());
        NAMINGS.fetch_add(1, Relaxed);
    }
    drop(unclaimed);
    if super::room::has_room() {
        catch_up();
    }
}

/// Takes the name that this thread has been given, if any.
pub fn catch_up() {
    let namings = NAMINGS.load(Relaxed);
    if namings == 0 || NAMINGS_SEEN.replace(namings) == namings {
        return;
    }
    // SAFETY: neither can fail. Programs name threads by both.
    let (os_id, posix_id) = unsafe { (libc::gettid() as u32, libc::pthread_self() as u32) };
    let name = {
        let mut unclaimed = guard::lock(&UNCLAIMED);
        unclaimed.remove(&os_id).or(unclaimed.remove(&posix_id))
    };
    if let Some(name) = name {
        journal::define(Record::Thread {
            id: journal::thread_id(),
            os_id,
            name,
        });
    }
}

pub fn name_stream(stream: CUstream, label: Label) {
    if let Some(stream) = handles::known_stream(stream) {
        journal::define(Record::StreamName {
            stream,
            name: label.name,
        });
    }
}

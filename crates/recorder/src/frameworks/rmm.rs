//! Hears of the blocks of RMM's `pool_memory_resource`.
//!
//! The pool is a template, compiled into each library that makes one. That calls `librmm.so` to
//! carve out a block and to take it back, holding the pool's lock. Releases in which the pool is
//! all headers make no such calls.

use super::blocks;
use super::imports::Library;
use crate::guard;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::mem::transmute;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};
use streamscope_format::Framework;

/// The ends of the functions' names, which begin with the release.
const CARVE: &[u8] = b"25pool_memory_resource_impl19allocate_from_blockERKNS2_5blockEm";
const TAKE_BACK: &[u8] = b"25pool_memory_resource_impl10free_blockEPvm";

static CARVE_ORIGINAL: AtomicUsize = AtomicUsize::new(0);
static TAKE_BACK_ORIGINAL: AtomicUsize = AtomicUsize::new(0);

pub fn attach() {
    static SEEN: Mutex<BTreeSet<Box<CStr>>> = Mutex::new(BTreeSet::new());
    // Elsewhere the place for a result is no ordinary argument.
    if !cfg!(target_arch = "x86_64") || Library::named("/librmm.so").is_none() {
        return;
    }
    let is_new_user = |library: &Library, path: &CStr| {
        let is_new = guard::lock(&SEEN).insert(path.into());
        is_new && library.import_ending(CARVE).is_some()
    };
    while let Some(library) = Library::find(&is_new_user) {
        let names = [TAKE_BACK, CARVE].map(|end| library.import_ending(end));
        let [Some(take_back_name), Some(carve_name)] = names else {
            continue;
        };
        // A second release in one process has functions of its own, and is left alone.
        let known = CARVE_ORIGINAL.load(Acquire);
        if known != 0 && library.symbol(carve_name) != Some(known) {
            continue;
        }
        // SAFETY: each passes on its four arguments and the result untouched.
        unsafe {
            let (take_back, carve) = (take_back as *const (), carve as *const ());
            library
                .redirect(take_back_name, take_back as usize, &TAKE_BACK_ORIGINAL)
                .and_then(|()| library.redirect(carve_name, carve as usize, &CARVE_ORIGINAL));
        }
    }
}

/// Both registers of a result. A name does not spell out the result's type, but if that goes
/// through memory as we expect, the first register has its place.
#[repr(C)]
struct Returned(usize, usize);

type Original = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> Returned;

unsafe extern "C-unwind" fn carve(
    result: usize,
    pool: usize,
    free_block: usize,
    bytes: usize,
) -> Returned {
    // SAFETY: it is the call that the library meant to make. A block begins with its address, and
    // the one that is handed out comes first.
    unsafe {
        let original = transmute::<usize, Original>(CARVE_ORIGINAL.load(Acquire));
        let returned = original(result, pool, free_block, bytes);
        if returned.0 == result {
            let address = *(result as *const u64);
            guard::shield(|| blocks::allocated(Framework::Rmm, address, bytes as u64));
        }
        returned
    }
}

unsafe extern "C-unwind" fn take_back(
    result: usize,
    pool: usize,
    address: usize,
    bytes: usize,
) -> Returned {
    // SAFETY: it is the call that the library meant to make.
    let returned = unsafe {
        transmute::<usize, Original>(TAKE_BACK_ORIGINAL.load(Acquire))(result, pool, address, bytes)
    };
    if returned.0 == result {
        guard::shield(|| blocks::freed(address as u64));
    }
    returned
}

//! Plays the device's side of `check`: the patch that marks accesses, and the kernels that send them.

use crate::{device, now_ns};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use streamscope_kernels::footprint::{Cell, PAGE_ELEMENTS, RING_CELLS, Ring, Slot, kind};

/// Added to a mode, it says that the access has system scope.
pub const SYSTEM_SCOPE: u32 = 8;
const IN_USE: u64 = 64;
const SLOT_BYTES: u64 = size_of::<Slot>() as u64;

/// A kernel's launch, as the patch knows it.
#[derive(Clone, Copy, Default)]
pub struct Grid {
    pub id: u64,
    /// What the recorder set for the launch, or 0.
    pub user_data: u64,
}

#[derive(Default)]
struct Marks {
    slot: Slot,
    accesses: Vec<(Range<u64>, u32)>,
}

/// By the address of their slot.
static MARKS: Mutex<BTreeMap<u64, Marks>> = Mutex::new(BTreeMap::new());

thread_local! {
    // Never dropped, since exit handlers launch kernels too.
    static RUNNING: &'static RefCell<Marks> = Box::leak(Box::default());
}

pub fn mark(bytes: Range<u64>, mode: u32) {
    RUNNING.with(|marks| {
        let marks = &mut *marks.borrow_mut();
        marks.slot.is_system_scoped |= u32::from(mode & SYSTEM_SCOPE != 0);
        marks.accesses.push((bytes, mode & !SYSTEM_SCOPE));
    });
}

/// Runs a kernel, and keeps what it marked until [`collect`] runs.
pub fn measure(grid: Grid, kernel: impl FnOnce()) {
    let start_ns = now_ns();
    kernel();
    let mut marks = RUNNING.with(|marks| marks.take());
    if grid.user_data != 0 {
        (marks.slot.start_ns, marks.slot.end_ns, marks.slot.grid_id) =
            (start_ns, now_ns(), grid.id);
        let first_slot = (grid.user_data << 16 >> 16) / SLOT_BYTES;
        let slot = first_slot + (grid.id & grid.user_data >> 48);
        MARKS.lock().unwrap().insert(slot * SLOT_BYTES, marks);
    }
}

unsafe fn ring_at(address: u64) -> *mut Ring {
    device::backing_of(address)
        .expect("the ring is pinned")
        .cast()
}

unsafe fn send(ring: *mut Ring, key: u64, contents: u64, payload: &[Cell]) {
    static RESERVED: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());
    let mut reserved = RESERVED.lock().unwrap();
    let next = reserved.entry(ring as usize).or_default();
    let end = *next + 1 + payload.len() as u64;
    while end
        > AtomicU64::from_ptr(&raw mut (*ring).cells_consumed).load(Ordering::Acquire)
            + RING_CELLS as u64
    {
        std::thread::yield_now();
    }
    let cell = |index: u64| &raw mut (*ring).cells[index as usize % RING_CELLS];
    (*next + 1..)
        .zip(payload)
        .for_each(|(index, &part)| cell(index).write(part));
    for (index, word) in [key, contents].into_iter().enumerate() {
        AtomicU64::from_ptr(cell(*next).cast::<u64>().add(index)).store(word, Ordering::Release);
    }
    *next = end;
}

/// The kernel of that name. Every access is sent as runs of single bytes.
pub unsafe extern "C" fn collect(arguments: *const u64) {
    let [base, ring, first_and_count] = arguments.cast::<[u64; 3]>().read();
    let (ring, first, page) = (
        ring_at(ring),
        first_and_count as u32 as u64,
        PAGE_ELEMENTS as u64,
    );
    for offset in (first..first + (first_and_count >> 32)).map(|slot| slot * SLOT_BYTES) {
        let marks = MARKS
            .lock()
            .unwrap()
            .remove(&(base + offset))
            .unwrap_or_default();
        for (bytes, mode) in marks.accesses {
            for number in bytes.start / page..bytes.end.div_ceil(page) {
                let [start, end] =
                    [bytes.start, bytes.end].map(|at| at.saturating_sub(number * page).min(page));
                let key = number << 24 | offset | IN_USE | u64::from(mode);
                send(ring, key, end << 32 | start << 16 | kind::RUN as u64, &[]);
            }
        }
        let slot: [Cell; size_of::<Slot>() / size_of::<Cell>()] = std::mem::transmute(marks.slot);
        send(ring, offset | IN_USE, kind::DONE as u64, &slot);
    }
}

/// The kernel of that name.
pub unsafe extern "C" fn read_clock(arguments: *const u64) {
    (*ring_at(*arguments)).clock_ns = now_ns();
}

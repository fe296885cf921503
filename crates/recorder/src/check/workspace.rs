//! One context's device memory for the patch, and the ring through which results come back.

use super::fast::Lesson;
use super::footprint::{DeviceHeap, Footprint};
use super::slots::Slots;
use super::{regions, watch};
use crate::driver::{ask, cu};
use crate::{clock, guard, journal, window};
use cupti_sys::*;
use std::ffi::{CStr, c_void};
use std::ops::{Range, RangeInclusive};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use streamscope_format::{DeviceSpan, Record, Region, SpanKind};
use streamscope_kernels::footprint::{self as device, Cell, RING_CELLS, Ring, SLOTS, Slot, kind};

/// The marks take a 64th of the device's memory, between 64 MiB and 1 GiB, at a byte for each
/// element touched by the kernels in flight. What finds no room becomes a bound.
const MEMORY_SHARE: usize = 64;
const ENTRY_BITS: RangeInclusive<u32> = 13..=17;
const COLLECT_BLOCK: u32 = 256;
const SLOT_PATIENCE: Duration = Duration::from_secs(2);
const DEVICEMAP_AND_PORTABLE: u32 = 3;

/// A kernel in flight.
pub struct Ticket {
    pub correlation: i64,
    pub node: u64,
    /// What the kernel of a graph node must report as its own.
    pub grid_id: Option<u64>,
    pub launched_ns: i64,
    pub footprint: Footprint,
    pub lesson: Option<Arc<Lesson>>,
}

/// One context's slots, table and ring.
pub struct Workspace {
    base: u64,
    entry_bits: u32,
    collect: CUfunction,
    ring: *mut Ring,
    /// Added to the device's clock, it gives the host's.
    clock_offset_ns: i64,
    slots: Mutex<Slots<Ticket>>,
    heap: Mutex<DeviceHeap>,
    /// How many cells have been read, or None once the ring's memory is gone.
    reader: Mutex<Option<u64>>,
}

// SAFETY: the handles belong to no thread, and the ring is read under `reader` only.
unsafe impl Send for Workspace {}
// SAFETY: as above.
unsafe impl Sync for Workspace {}

/// # Safety
/// `arguments` are those of `function`.
unsafe fn launch(
    function: CUfunction,
    blocks: u32,
    threads: u32,
    stream: CUstream,
    arguments: &mut [*mut c_void],
) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        cu!(cuLaunchKernel(
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            stream,
            arguments.as_mut_ptr(),
            null_mut()
        ))
        .ok()
    }
}

impl Workspace {
    /// For the current context. It may wait for that context's work.
    pub fn create() -> Option<Self> {
        // SAFETY: each call gets live handles and outputs, and memory of the size that we allocated.
        unsafe {
            let device = ask!(|out| cuCtxGetDevice(out))?;
            let device_bytes = ask!(|out| cuDeviceTotalMem_v2(out, device))?;
            let entry_bits = (device_bytes / MEMORY_SHARE / device::PAGE_ELEMENTS)
                .max(1)
                .ilog2()
                .clamp(*ENTRY_BITS.start(), *ENTRY_BITS.end());
            let bytes = device::MARKS_OFFSET as usize + (device::PAGE_ELEMENTS << entry_bits);
            let base =
                ask!(|out| cuMemAlloc_v2(out, bytes + device::WORKSPACE_ALIGNMENT as usize))?
                    .next_multiple_of(device::WORKSPACE_ALIGNMENT);
            let mut ring =
                ask!(|out| cuMemHostAlloc(out, size_of::<Ring>(), DEVICEMAP_AND_PORTABLE))?
                    .cast::<Ring>();
            ring.write_bytes(0, 1);

            let module = ask!(|out| cuModuleLoadData(out, device::COLLECT.as_ptr().cast()))?;
            let function =
                |name: &CStr| ask!(|out| cuModuleGetFunction(out, module, name.as_ptr()));
            let (collect, read_clock) = (function(c"collect")?, function(c"read_clock")?);
            let stream = ask!(|out| cuStreamCreate(out, CU_STREAM_NON_BLOCKING))?;
            cu!(cuMemsetD8Async(base, 0, bytes, stream)).ok()?;
            let mut clock_offset_ns = i64::MAX;
            // Each reading is late by the time that it takes to reach us, so the least is the best.
            for _ in 0..3 {
                launch(read_clock, 1, 1, stream, &mut [(&raw mut ring).cast()])?;
                cu!(cuStreamSynchronize(stream)).ok()?;
                clock_offset_ns = clock_offset_ns
                    .min(clock::now_ns() - (&raw const (*ring).clock_ns).read_volatile() as i64);
            }
            cu!(cuStreamDestroy_v2(stream)).ok()?;

            Some(Self {
                base,
                entry_bits,
                collect,
                ring,
                clock_offset_ns,
                slots: Mutex::new(Slots::new(SLOTS)),
                heap: Mutex::default(),
                reader: Mutex::new(Some(0)),
            })
        }
    }

    /// Takes as many of `counts` consecutive slots as it can, waiting a while for earlier kernels.
    pub fn reserve(&self, counts: RangeInclusive<usize>) -> Option<Range<usize>> {
        let mut reserved = None;
        let is_settled = clock::wait_until(SLOT_PATIENCE, || {
            let mut slots = guard::lock(&self.slots);
            reserved = slots.reserve(&counts);
            reserved.is_some() || !slots.may_free(*counts.start())
        });
        if !is_settled {
            guard::lock(&self.slots).note_vain_wait();
        }
        reserved
    }

    pub fn assign(&self, slot: usize, ticket: Ticket) {
        guard::lock(&self.slots).assign(slot, ticket);
    }

    pub fn release(&self, unused: Range<usize>) {
        let mut slots = guard::lock(&self.slots);
        unused.for_each(|slot| _ = slots.release(slot));
    }

    /// What the patch is given for the kernels that share `slots`, whose count is a power of two.
    pub fn user_data(&self, slots: &Range<usize>) -> u64 {
        let first = self.base + (slots.start * size_of::<Slot>()) as u64;
        (slots.len() as u64 - 1) << device::USER_DATA_SLOTS_SHIFT
            | first
            | u64::from(32 - self.entry_bits)
    }

    /// Has the slots' results sent to us once the stream's work so far is done.
    pub fn collect_after(&self, stream: CUstream, slots: Range<usize>) -> Option<()> {
        let (mut base, mut ring, mut first, mut count) =
            (self.base, self.ring, slots.start as u32, slots.len() as u32);
        let mut arguments = [
            (&raw mut base).cast(),
            (&raw mut ring).cast(),
            (&raw mut first).cast(),
            (&raw mut count).cast(),
        ];
        // SAFETY: these are the kernel's parameters.
        unsafe {
            launch(
                self.collect,
                (1 << self.entry_bits) / COLLECT_BLOCK,
                COLLECT_BLOCK,
                stream,
                &mut arguments,
            )
        }
    }

    pub fn is_idle(&self) -> bool {
        guard::lock(&self.slots).is_idle()
    }

    /// The context is about to free the ring.
    pub fn close(&self) {
        self.drain();
        *guard::lock(&self.reader) = None;
    }

    /// Reads the messages that have arrived. It calls nothing of CUDA, as the device may be waiting for it.
    pub fn drain(&self) {
        let mut reader = guard::lock(&self.reader);
        let Some(consumed) = reader.as_mut() else {
            return;
        };
        let mut payload = Vec::new();
        // Bounded, so that a busy device cannot keep a request to collect waiting.
        let end = *consumed + RING_CELLS as u64;
        while *consumed < end {
            // SAFETY: the ring is live, and the device leaves a published message alone until we count it.
            let Some(head) = (unsafe { self.take_message(consumed, &mut payload) }) else {
                break;
            };
            self.handle(head, &payload);
        }
    }

    /// # Safety
    /// The ring is live, and `consumed` counts the cells that have been read.
    unsafe fn take_message(&self, consumed: &mut u64, payload: &mut Vec<u64>) -> Option<Cell> {
        // SAFETY: the caller's promise; the index is within the ring.
        unsafe {
            let cell = |index: u64| {
                (&raw mut (*self.ring).cells)
                    .cast::<Cell>()
                    .add(index as usize % RING_CELLS)
            };
            let load = |word| AtomicU64::from_ptr(word).load(Ordering::Acquire);
            let head = Cell {
                key: load(&raw mut (*cell(*consumed)).key),
                contents: load(&raw mut (*cell(*consumed)).contents),
            };
            if head.key == 0 || head.contents == 0 {
                return None;
            }
            let payload_bytes = match head.kind() {
                kind::BITMAP => device::PAGE_ELEMENTS / 8,
                kind::DONE => size_of::<Slot>(),
                _ => 0,
            };
            // Cells are zeroed, so that an old payload cannot pass for a head on the next lap.
            let take = |offset| cell(*consumed + offset).replace(Cell::default());
            take(0);
            let cells = (payload_bytes / size_of::<Cell>()) as u64;
            payload.clear();
            payload.extend(
                (1..=cells)
                    .map(take)
                    .flat_map(|cell| [cell.key, cell.contents]),
            );
            *consumed += 1 + cells;
            AtomicU64::from_ptr(&raw mut (*self.ring).cells_consumed)
                .store(*consumed, Ordering::Release);
            Some(head)
        }
    }

    fn handle(&self, head: Cell, payload: &[u64]) {
        let mut slots = guard::lock(&self.slots);
        if head.kind() == kind::DONE {
            let ticket = slots.release(head.slot());
            drop(slots);
            // SAFETY: this kind's payload is a slot, which has only integers.
            let slot = unsafe { payload.as_ptr().cast::<Slot>().read() };
            if let Some(ticket) = ticket {
                self.finish(ticket, &slot);
            }
            return;
        }
        let Some(ticket) = slots.ticket(head.slot()) else {
            return;
        };
        let (footprint, touched) = (&mut ticket.footprint, head.touched());
        let hull = Region::contiguous(touched.start, touched.end - touched.start);
        match head.kind() {
            kind::RUN => footprint.add_run(head.mode(), hull),
            _ => footprint.add_scattered(head.mode(), hull, |most| {
                regions::of_bitmap(head.page_start(), head.element_bytes(), payload, most)
            }),
        }
    }

    fn finish(
        &self,
        Ticket {
            correlation,
            node,
            grid_id,
            launched_ns,
            footprint,
            lesson,
        }: Ticket,
        slot: &Slot,
    ) {
        // A slot that the patch never stamped tells nothing: the kernel did not run, or ran unpatched.
        if slot.start_ns == 0
            || grid_id.is_some_and(|id| id != slot.grid_id)
            || !window::wants_span(correlation)
        {
            return;
        }
        let start_ns = (slot.start_ns as i64 + self.clock_offset_ns).max(launched_ns);
        let end_ns = start_ns + slot.end_ns.saturating_sub(slot.start_ns) as i64;
        let mut accesses = footprint.finish(slot, super::patches::sees_tensor_loads());
        guard::lock(&self.heap).soften(slot, &mut accesses);
        watch::kernel_used(&accesses);
        if let Some(lesson) = lesson.filter(|_| slot.is_system_scoped == 0) {
            lesson.teach(&accesses);
        }
        journal::emit(Record::DeviceSpan(DeviceSpan {
            kind: SpanKind::Kernel,
            node,
            correlation,
            start_ns,
            end_ns,
        }));
        journal::emit(Record::Footprint(streamscope_format::Footprint {
            node,
            correlation,
            accesses,
            is_system_scoped: slot.is_system_scoped != 0,
            is_reused: false,
        }));
    }
}

//! CUPTI's activity records. Like the real one, it withholds a buffer that holds an unfinished record.

use super::CORRELATION;
use crate::now_ns;
use cupti_sys::*;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

const MAX_BUFFERS: usize = 32;

/// The words at which a record has its start and its end.
fn times_of(kind: CUpti_ActivityKind) -> [usize; 2] {
    match kind {
        CUPTI_ACTIVITY_KIND_GRAPH_TRACE => [1, 2],
        _ => [2, 3],
    }
}

type Request = unsafe extern "C" fn(*mut usize, *mut usize, *mut usize);
type Complete = unsafe extern "C" fn(CUcontext, u32, usize, usize, usize);

#[derive(Default)]
struct Buffer {
    start: usize,
    bytes: usize,
    used: usize,
    unfinished: usize,
}

struct Activity {
    callbacks: Option<(Request, Complete)>,
    /// One bit for each kind.
    enabled: u128,
    buffers: Vec<Buffer>,
    dropped: usize,
}

static ACTIVITY: Mutex<Activity> = Mutex::new(Activity {
    callbacks: None,
    enabled: 0,
    buffers: Vec::new(),
    dropped: 0,
});
/// By kind. It has no lock, since records are read while a buffer is handed over.
static RECORD_BYTES: [AtomicUsize; 128] = [const { AtomicUsize::new(0) }; 128];

impl Activity {
    unsafe fn hand_over(&mut self, is_forced: bool) {
        let Some((_, complete)) = self.callbacks else {
            return;
        };
        self.buffers.retain(|buffer| {
            let is_withheld = buffer.unfinished > 0 && !is_forced;
            if !is_withheld {
                complete(null_mut(), 0, buffer.start, buffer.bytes, buffer.used);
            }
            is_withheld
        });
    }

    unsafe fn buffer_with_room(&mut self, bytes: usize) -> Option<&mut Buffer> {
        let has_room = |buffer: &Buffer| buffer.used + bytes <= buffer.bytes;
        if !self.buffers.last().is_some_and(has_room) {
            if self.buffers.len() >= MAX_BUFFERS {
                self.hand_over(false);
            }
            let mut fresh = Buffer::default();
            self.callbacks?.0(&mut fresh.start, &mut fresh.bytes, &mut 0);
            self.buffers.push(Some(fresh).filter(has_room)?);
        }
        self.buffers.last_mut()
    }
}

pub fn disable() {
    ACTIVITY.lock().unwrap().enabled = 0;
}

fn is_timed_with_graph(node: u64) -> bool {
    node != 0 && ACTIVITY.lock().unwrap().enabled >> CUPTI_ACTIVITY_KIND_GRAPH_TRACE & 1 == 1
}

/// The address of a record whose work has not finished, unless its kind is off.
pub struct Span(Option<usize>);

impl Span {
    /// For a copy or memset that this thread's call is submitting. `node` is 0 outside a graph.
    pub unsafe fn open(kind: CUpti_ActivityKind, node: u64) -> Self {
        macro_rules! of {
            ($layout:ident) => {{
                let record = $layout {
                    kind,
                    correlationId: CORRELATION.get(),
                    graphNodeId: node,
                    ..std::mem::zeroed()
                };
                Self::of_record((&raw const record).cast(), size_of::<$layout>())
            }};
        }
        if is_timed_with_graph(node) {
            return Self(None);
        }
        match kind {
            CUPTI_ACTIVITY_KIND_MEMCPY => of!(CUpti_ActivityMemcpy5),
            _ => of!(CUpti_ActivityMemset4),
        }
    }

    /// Like [`Self::open`]. Every kernel takes 40 registers.
    pub unsafe fn of_kernel(
        name: &'static CStr,
        launch: &CUDA_KERNEL_NODE_PARAMS_v3,
        node: u64,
    ) -> Self {
        let record = CUpti_ActivityKernel9 {
            kind: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            correlationId: CORRELATION.get(),
            graphNodeId: node,
            name: name.as_ptr(),
            registersPerThread: 40,
            blockX: launch.blockDimX as i32,
            blockY: launch.blockDimY as i32,
            blockZ: launch.blockDimZ as i32,
            dynamicSharedMemory: launch.sharedMemBytes as i32,
            ..std::mem::zeroed()
        };
        if is_timed_with_graph(node) {
            return Self(None);
        }
        Self::of_record((&raw const record).cast(), size_of_val(&record))
    }

    /// For a whole graph that this thread's call is launching.
    pub unsafe fn of_graph() -> Self {
        let record = CUpti_ActivityGraphTrace {
            kind: CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
            correlationId: CORRELATION.get(),
            ..std::mem::zeroed()
        };
        Self::of_record((&raw const record).cast(), size_of_val(&record))
    }

    /// The record's own times are dropped.
    pub unsafe fn of_record(record: *const u32, bytes: usize) -> Self {
        let (mut activity, kind) = (ACTIVITY.lock().unwrap(), *record);
        if activity.enabled >> kind & 1 == 0 {
            return Self(None);
        }
        RECORD_BYTES[kind as usize].store(bytes, Ordering::Relaxed);
        let Some(buffer) = activity.buffer_with_room(bytes) else {
            activity.dropped += 1;
            return Self(None);
        };
        let place = (buffer.start + buffer.used) as *mut u32;
        (buffer.used, buffer.unfinished) = (buffer.used + bytes, buffer.unfinished + 1);
        place
            .add(1)
            .copy_from(record.add(1), bytes / size_of::<u32>() - 1);
        times_of(kind)
            .into_iter()
            .for_each(|word| place.cast::<u64>().add(word).write(0));
        AtomicU32::from_ptr(place).store(kind, Ordering::Release);
        Self(Some(place as usize))
    }

    pub unsafe fn time(self, work: impl FnOnce()) {
        let start_ns = now_ns();
        work();
        self.finish([start_ns, now_ns()]);
    }

    pub unsafe fn finish(self, times_ns: [u64; 2]) {
        let Some(place) = self.0 else { return };
        let mut activity = ACTIVITY.lock().unwrap();
        // A forced flush may have given the buffer up.
        let holds_it =
            |buffer: &&mut Buffer| (buffer.start..buffer.start + buffer.used).contains(&place);
        if let Some(buffer) = activity.buffers.iter_mut().find(holds_it) {
            times_of(*(place as *const u32))
                .into_iter()
                .zip(times_ns)
                .for_each(|(word, time)| (place as *mut u64).add(word).write_volatile(time));
            buffer.unfinished = buffer.unfinished.saturating_sub(1);
        }
    }
}

exports! {
    /// The recorder's clock is the mock's too, and its buffers are zeroed.
    fn cuptiActivityRegisterTimestampCallback | cuptiActivitySetAttribute() {}
    fn cuptiActivityRegisterCallbacks(request: Request, complete: Complete) { ACTIVITY.lock().unwrap().callbacks = Some((request, complete)) }
    fn cuptiActivityEnable(kind: CUpti_ActivityKind) { ACTIVITY.lock().unwrap().enabled |= 1 << kind }
    fn cuptiActivityDisable(kind: CUpti_ActivityKind) { ACTIVITY.lock().unwrap().enabled &= !(1 << kind) }
    fn cuptiActivityFlushAll(flags: u32) { ACTIVITY.lock().unwrap().hand_over(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED != 0) }
    fn cuptiActivityGetNumDroppedRecords(_context: CUcontext, _stream: u32, count: *mut usize) {
        *count = std::mem::take(&mut ACTIVITY.lock().unwrap().dropped)
    }
    fn cuptiActivityGetNextRecord(buffer: *const u32, used: usize, record: *mut *const u32) {
        let after = |record: *const u32| record.byte_add(RECORD_BYTES[*record as usize].load(Ordering::Relaxed));
        let next = if (*record).is_null() { buffer } else { after(*record) };
        *record = (next < buffer.byte_add(used)).then_some(next).ok_or(CUPTI_ERROR_MAX_LIMIT_REACHED)?
    }
}

//! Lets `torch.profiler` run beside us, by answering its calls of CUPTI.
//!
//! CUPTI's own mode for several subscribers needs driver 610, and new calls on all sides, which
//! PyTorch 2.16 does not make. So we stay the one subscriber. The kinds of records that the profiler
//! asks for are switched on, copied out of our buffers, and put into its own when it flushes.

use super::library::LIBRARY;
use crate::{back_end, clock, guard, journal};
use cupti_sys::*;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use streamscope_format::NoticeKind;

/// Four times what the profiler takes by default. Records past it are dropped and counted.
const MAX_KEPT_BYTES: usize = 512 << 20;
const COLLECTOR_PATIENCE: Duration = Duration::from_secs(2);

static PROFILER: Mutex<Profiler> = Mutex::new(Profiler::new());
static IS_LISTENING: AtomicBool = AtomicBool::new(false);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

pub fn is_listening() -> bool {
    IS_LISTENING.load(Relaxed)
}

struct Profiler {
    request: CUpti_BuffersCallbackRequestFunc,
    complete: CUpti_BuffersCallbackCompleteFunc,
    timestamp: CUpti_TimestampCallbackFunc,
    enabled: BTreeSet<CUpti_ActivityKind>,
    /// Those enabled at any time since its last flush.
    wanted: BTreeSet<CUpti_ActivityKind>,
    /// When it began to listen, or last flushed.
    since: Instant,
    records: Vec<Box<[u8]>>,
    kept_bytes: usize,
    /// The address and size of one of its buffers. It flushes only while one is out.
    borrowed: Option<(usize, usize)>,
}

/// One moment on both clocks. The profiler's may count the processor's cycles.
#[derive(Clone, Copy)]
struct Instant {
    ours_ns: i64,
    theirs: i64,
}

impl Instant {
    fn interpolate(self, end: Self, time_ns: i64) -> i64 {
        let scaled = i128::from(time_ns - self.ours_ns) * i128::from(end.theirs - self.theirs);
        self.theirs + (scaled / i128::from((end.ours_ns - self.ours_ns).max(1))) as i64
    }
}

/// Where a record has its start, which its end follows, and whether we need its kind ourselves.
fn times_of(kind: CUpti_ActivityKind) -> Option<(usize, bool)> {
    Some(match kind {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => (offset_of!(CUpti_ActivityKernel9, start), true),
        CUPTI_ACTIVITY_KIND_MEMCPY => (offset_of!(CUpti_ActivityMemcpy5, start), true),
        CUPTI_ACTIVITY_KIND_MEMCPY2 => (offset_of!(CUpti_ActivityMemcpyPtoP4, start), true),
        CUPTI_ACTIVITY_KIND_MEMSET => (offset_of!(CUpti_ActivityMemset4, start), true),
        // As in every version of `CUpti_ActivityAPI`, `Synchronization` and `Overhead`.
        CUPTI_ACTIVITY_KIND_RUNTIME
        | CUPTI_ACTIVITY_KIND_DRIVER
        | CUPTI_ACTIVITY_KIND_SYNCHRONIZATION => (8, false),
        CUPTI_ACTIVITY_KIND_OVERHEAD => (24, false),
        _ => return None,
    })
}

/// Puts a record's times on the profiler's clock. 0 stands for a time that is unknown.
fn retime(record: &mut [u8], from: Instant, to: Instant) -> Option<()> {
    let (start, _) = times_of(CUpti_ActivityKind::from_ne_bytes(*record.first_chunk()?))?;
    for time in record.get_mut(start..start + 16)?.as_chunks_mut::<8>().0 {
        if let time_ns @ 1.. = i64::from_ne_bytes(*time) {
            *time = from.interpolate(to, time_ns).to_ne_bytes();
        }
    }
    Some(())
}

impl Profiler {
    const fn new() -> Self {
        Self {
            request: None,
            complete: None,
            timestamp: None,
            enabled: BTreeSet::new(),
            wanted: BTreeSet::new(),
            since: Instant {
                ours_ns: 0,
                theirs: 0,
            },
            records: Vec::new(),
            kept_bytes: 0,
            borrowed: None,
        }
    }

    /// The best of a few tries, since the thread may be preempted between two clocks.
    fn now(&self) -> Instant {
        let attempt = |_| {
            let before_ns = clock::now_ns();
            // SAFETY: the profiler gave it to be called so. CUPTI's default is the wall clock.
            let theirs =
                (self.timestamp).map_or_else(clock::unix_ns, |read| unsafe { read() } as i64);
            let doubt_ns = clock::now_ns() - before_ns;
            (doubt_ns, before_ns + doubt_ns / 2, theirs)
        };
        let (_, ours_ns, theirs) = (0..4).map(attempt).min().unwrap_or_default();
        Instant { ours_ns, theirs }
    }

    fn borrow(&mut self) -> Option<(usize, usize)> {
        if self.borrowed.is_none() {
            let (mut start, mut size, mut max_records) = (null_mut(), 0, 0);
            // SAFETY: the profiler gave it to be called so, and the outputs are locals.
            unsafe { self.request?(&mut start, &mut size, &mut max_records) };
            self.borrowed = (!start.is_null()).then_some((start as usize, size));
        }
        self.borrowed
    }

    fn hand_over(&mut self) {
        let (from, to) = (self.since, self.now());
        let mut records = std::mem::take(&mut self.records).into_iter().peekable();
        while let Some(((start, size), complete)) = self.borrow().zip(self.complete) {
            let (start, mut used) = (start as *mut u8, 0);
            while let Some(mut record) = records.next_if(|record| used + record.len() <= size) {
                retime(&mut record, from, to);
                // SAFETY: the buffer is ours until it is completed, and has room.
                unsafe { start.add(used).copy_from(record.as_ptr(), record.len()) };
                used += record.len();
            }
            self.borrowed = None;
            // SAFETY: the profiler gave it to be called so.
            unsafe { complete(null_mut(), 0, start, size, used) };
            if used == 0 || records.peek().is_none() {
                break;
            }
        }
        DROPPED.fetch_add(records.len(), Relaxed);
        (self.wanted, self.since, self.kept_bytes) = (self.enabled.clone(), to, 0);
        IS_LISTENING.store(!self.wanted.is_empty(), Relaxed);
        if !self.wanted.is_empty() {
            self.borrow();
        }
    }
}

/// Keeps the records that the profiler wants.
///
/// # Safety
/// CUPTI has just handed back `buffer`, with `used` bytes of records.
pub unsafe fn keep(cupti: &Cupti, buffer: *mut u8, used: usize) {
    if !IS_LISTENING.load(Relaxed) {
        return;
    }
    let (mut offsets, mut record) = (Vec::new(), null_mut());
    // SAFETY: the caller's promise. A record reaches to the start of the next.
    unsafe {
        while call!(cupti, cuptiActivityGetNextRecord(buffer, used, &mut record)).is_ok()
            && (*record).kind != CUPTI_ACTIVITY_KIND_INVALID
        {
            offsets.push((record as usize - buffer as usize, (*record).kind));
        }
        let ends = offsets.iter().skip(1).map(|&(offset, _)| offset);
        let mut profiler = guard::lock(&PROFILER);
        for (&(start, kind), end) in offsets.iter().zip(ends.chain([used])) {
            if !profiler.wanted.contains(&kind) {
                continue;
            }
            if profiler.kept_bytes >= MAX_KEPT_BYTES {
                DROPPED.fetch_add(1, Relaxed);
                continue;
            }
            profiler.kept_bytes += end - start;
            let bytes = std::slice::from_raw_parts(buffer.add(start), end - start);
            profiler.records.push(bytes.into());
        }
    }
}

/// Our functions for those of CUPTI that would disturb us, if `subscribe` is that of our library.
pub fn stand_ins(subscribe: usize) -> Vec<(&'static CStr, usize)> {
    let own = LIBRARY
        .get()
        .and_then(|cupti| cupti.cuptiSubscribe.as_ref().ok());
    if own.is_none_or(|&own| own as usize != subscribe) {
        return Vec::new();
    }
    let functions = [
        (
            c"cuptiActivityRegisterCallbacks",
            set_callbacks as *const (),
        ),
        (c"cuptiActivityRegisterTimestampCallback", set_clock as _),
        (c"cuptiActivityEnable", enable as _),
        (c"cuptiActivityDisable", disable as _),
        (c"cuptiActivityFlushAll", flush as _),
        (c"cuptiActivityGetNumDroppedRecords", count_dropped as _),
        (c"cuptiActivitySetAttribute", agree as _),
        (c"cuptiEnableCallback", agree as _),
        (c"cuptiEnableDomain", refuse as _),
        (c"cuptiFinalize", agree as _),
        (c"cuptiUnsubscribe", agree as _),
        (c"cuptiSubscribe", agree as _),
    ];
    Vec::from_iter(functions.map(|(name, function)| (name, function as usize)))
}

/// The profiler subscribes only to hear of new contexts for its daemon, and to tear CUPTI down.
extern "C" fn agree() -> CUptiResult {
    CUPTI_SUCCESS
}

/// It skips the teardown if it cannot have a whole domain.
extern "C" fn refuse() -> CUptiResult {
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
}

fn answer(body: impl FnOnce(&Cupti) -> Result<(), CUptiResult>) -> CUptiResult {
    let outcome = guard::shield(|| LIBRARY.get().map(body)).flatten();
    let outcome = outcome.unwrap_or(Err(CUPTI_ERROR_NOT_INITIALIZED));
    outcome.err().unwrap_or(CUPTI_SUCCESS)
}

extern "C" fn set_callbacks(
    request: CUpti_BuffersCallbackRequestFunc,
    complete: CUpti_BuffersCallbackCompleteFunc,
) -> CUptiResult {
    answer(|_| {
        let mut profiler = guard::lock(&PROFILER);
        (profiler.request, profiler.complete) = (request, complete);
        Ok(())
    })
}

extern "C" fn set_clock(timestamp: CUpti_TimestampCallbackFunc) -> CUptiResult {
    answer(|_| {
        let mut profiler = guard::lock(&PROFILER);
        profiler.timestamp = timestamp;
        profiler.since = profiler.now();
        Ok(())
    })
}

extern "C" fn enable(kind: CUpti_ActivityKind) -> CUptiResult {
    answer(|cupti| {
        let text = "torch.profiler ran beside the recorder, so its cost is in these timings";
        journal::notice(NoticeKind::Limitation, text);
        if !IS_LISTENING.load(Relaxed) {
            // What ran before is not the profiler's.
            back_end::collect_now(COLLECTOR_PATIENCE);
        }
        // SAFETY: it is the call that the profiler meant to make.
        unsafe { call!(cupti, cuptiActivityEnable(kind))? };
        let mut profiler = guard::lock(&PROFILER);
        if !IS_LISTENING.swap(true, Relaxed) {
            profiler.since = profiler.now();
        }
        profiler.enabled.insert(kind);
        profiler.wanted.insert(kind);
        profiler.borrow();
        Ok(())
    })
}

extern "C" fn disable(kind: CUpti_ActivityKind) -> CUptiResult {
    answer(|cupti| {
        guard::lock(&PROFILER).enabled.remove(&kind);
        match times_of(kind) {
            Some((_, true)) => Ok(()),
            // SAFETY: it is the call that the profiler meant to make.
            _ => unsafe { call!(cupti, cuptiActivityDisable(kind)) },
        }
    })
}

extern "C" fn flush(flags: u32) -> CUptiResult {
    answer(|cupti| {
        // SAFETY: it is the call that the profiler meant to make.
        let outcome = unsafe { call!(cupti, cuptiActivityFlushAll(flags)) };
        // The collector may be in the midst of a buffer.
        back_end::collect_now(COLLECTOR_PATIENCE);
        guard::lock(&PROFILER).hand_over();
        outcome
    })
}

extern "C" fn count_dropped(_: CUcontext, _: u32, dropped: Option<&mut usize>) -> CUptiResult {
    if let Some(dropped) = dropped {
        *dropped = DROPPED.swap(0, Relaxed);
    }
    CUPTI_SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    const BUFFER_WORDS: usize = 7;

    thread_local! {
        static RECEIVED: RefCell<Vec<Vec<i64>>> = const { RefCell::new(Vec::new()) };
    }

    unsafe extern "C" fn request(start: *mut *mut u8, size: *mut usize, _: *mut usize) {
        let buffer = Box::leak(Box::new([0i64; BUFFER_WORDS]));
        // SAFETY: the outputs are the caller's.
        unsafe { (*start, *size) = (buffer.as_mut_ptr().cast(), 8 * BUFFER_WORDS) };
    }

    unsafe extern "C" fn complete(_: CUcontext, _: u32, start: *mut u8, _: usize, used: usize) {
        // SAFETY: it is a buffer of `request`.
        let words = unsafe { std::slice::from_raw_parts(start.cast::<i64>(), used / 8) };
        RECEIVED.with_borrow_mut(|received| received.push(words.to_vec()));
    }

    fn record(kind: CUpti_ActivityKind, start: i64, end: i64) -> Box<[u8]> {
        [kind.into(), start, end]
            .map(i64::to_ne_bytes)
            .concat()
            .into()
    }

    #[test]
    fn times_move_to_a_clock_of_another_pace() {
        let [from, to] =
            [(1000, 50), (2000, 3050)].map(|(ours_ns, theirs)| Instant { ours_ns, theirs });
        let mut unfinished = record(CUPTI_ACTIVITY_KIND_RUNTIME, 1100, 0);
        retime(&mut unfinished, from, to);
        assert_eq!(unfinished, record(CUPTI_ACTIVITY_KIND_RUNTIME, 350, 0));
    }

    #[test]
    fn whole_records_fill_as_many_buffers_as_they_need() {
        const KIND: CUpti_ActivityKind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION;
        let mut profiler = Profiler {
            request: Some(request),
            complete: Some(complete),
            records: Vec::from_iter((1..=3).map(|id| record(KIND, id, 9))),
            ..Profiler::new()
        };
        profiler.hand_over();
        let kind = KIND.into();
        assert_eq!(
            RECEIVED.take(),
            [&[kind, 1, 9, kind, 2, 9][..], &[kind, 3, 9]]
        );
        assert_eq!(profiler.borrowed, None);
    }
}

//! Turns CUPTI's activity records into device spans.
//!
//! A plain flush withholds any buffer that holds one unfinished record, and a forced flush gives
//! up on those records for good. A busy program always has one. But the buffers are ours, and a
//! plain flush does fill in the times of finished work, so we also read the withheld ones in place.

use super::buffers::{Lent, Pool};
use super::library::LIBRARY;
use crate::config::config;
use crate::{clock, guard, journal, window};
use cupti_sys::*;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use streamscope_format::{DeviceSpan, Record, SpanKind};

/// No document promises what a buffer holds while CUPTI has it, so a newer release is not trusted.
pub const READABLE_IN_PLACE: RangeInclusive<Version> = Version::new(12, 0)..=Version::new(13, 4);

static POOL: Mutex<Pool> = Mutex::new(Pool::new());

/// # Safety
/// `cupti` stays loaded.
pub unsafe fn prepare(cupti: &Cupti) -> Result<(), CUptiResult> {
    extern "C" fn timestamp() -> u64 {
        clock::now_ns() as u64
    }
    // SAFETY: the callbacks are static functions of a library that is never unloaded.
    unsafe {
        // Or CUPTI would clear each buffer again, on the thread that launches.
        let (mut size, mut yes) = (1, 1u8);
        let _ = call!(
            cupti,
            cuptiActivitySetAttribute(
                CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER,
                &mut size,
                (&raw mut yes).cast()
            )
        );
        call!(
            cupti,
            cuptiActivityRegisterTimestampCallback(Some(timestamp))
        )?;
        call!(
            cupti,
            cuptiActivityRegisterCallbacks(Some(on_buffer_wanted), Some(on_buffer_done))
        )?;
        // It takes the place of the nodes' records, and stays on: with CUPTI 13.0, a graph
        // that was instantiated without it crashes the program when it is launched with it.
        if config().times_whole_graphs {
            journal::define(Record::TimesWholeGraphs);
            call!(cupti, cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE))?;
        }
        Ok(())
    }
}

/// Has CUPTI begin or cease to time the device's work.
pub fn set_timing(cupti: &Cupti, is_on: bool) -> Result<(), CUptiResult> {
    // The plain kind for kernels would serialise them.
    let kinds = [
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_MEMSET,
    ];
    // SAFETY: neither call takes a pointer.
    kinds.into_iter().try_for_each(|kind| unsafe {
        match is_on {
            true => call!(cupti, cuptiActivityEnable(kind)),
            false => call!(cupti, cuptiActivityDisable(kind)),
        }
    })
}

/// Has CUPTI hand back the buffers that it is done with, or all of them if `is_last`.
pub fn flush(cupti: &Cupti, is_last: bool) {
    let mut dropped = 0;
    // SAFETY: the output is a local, and this is no buffer or resource callback.
    unsafe {
        let _ = call!(
            cupti,
            cuptiActivityFlushAll(if is_last {
                CUPTI_ACTIVITY_FLAG_FLUSH_FORCED
            } else {
                0
            })
        );
        let _ = call!(
            cupti,
            cuptiActivityGetNumDroppedRecords(std::ptr::null_mut(), 0, &mut dropped)
        );
    }
    if dropped > 0 {
        journal::emit(Record::Dropped {
            device_spans: dropped as u64,
            other: 0,
        });
    }
}

/// For a CUPTI that is [`READABLE_IN_PLACE`]. Says whether all the work that is wanted has finished.
pub fn read_withheld(cupti: &Cupti) -> bool {
    let (mut spans, mut earliest) = (Vec::new(), None);
    for lent in &mut guard::lock(&POOL).lent {
        read_finished(cupti, lent, None, &mut spans);
        // SAFETY: the offset is that of a record within the buffer.
        let span_at =
            |&offset| unsafe { span_of(lent.bytes.cast::<u8>().add(offset).as_ptr().cast()) };
        let first = lent.unfinished.first().and_then(span_at);
        earliest = first
            .map(|span| span.correlation)
            .into_iter()
            .chain(earliest)
            .min();
    }
    write(spans);
    !earliest.is_some_and(window::wants_span)
}

unsafe extern "C" fn on_buffer_wanted(
    buffer: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
) {
    let lent = guard::shield_nested(|| guard::lock(&POOL).lend()).flatten();
    // SAFETY: CUPTI passes its three outputs.
    unsafe {
        (*buffer, *size, *max_records) = lent.map_or((std::ptr::null_mut(), 0, 0), |bytes| {
            (bytes.as_ptr().cast(), bytes.len(), 0)
        })
    };
}

unsafe extern "C" fn on_buffer_done(_: CUcontext, _: u32, buffer: *mut u8, _: usize, used: usize) {
    guard::shield_nested(|| {
        let mut lent = guard::lock(&POOL).take_back(buffer)?;
        let mut spans = Vec::new();
        read_finished(LIBRARY.get()?, &mut lent, Some(used), &mut spans);
        // SAFETY: CUPTI has just handed it back.
        unsafe { super::sharing::keep(LIBRARY.get()?, buffer, used) };
        guard::lock(&POOL).recycle(lent, used);
        write(spans);
        Some(())
    });
}

fn write(spans: Vec<DeviceSpan>) {
    let wanted: Vec<_> = spans
        .into_iter()
        .filter(|span| window::wants_span(span.correlation))
        .collect();
    for batch in wanted.chunks(1024) {
        journal::with_log(|log| {
            batch
                .iter()
                .for_each(|&span| log.push(Record::DeviceSpan(span)))
        });
    }
}

/// Reads the records that have finished since the last look. `used` is known once CUPTI is done.
fn read_finished(cupti: &Cupti, lent: &mut Lent, used: Option<usize>, spans: &mut Vec<DeviceSpan>) {
    let start = lent.bytes.as_ptr().cast::<u8>();
    // SAFETY: offsets and pointers are those of records within the buffer.
    unsafe {
        let mut take = |offset: usize| {
            let span = span_of(start.add(offset).cast());
            if let Some(span) = span.filter(is_finished) {
                spans.push(span);
                super::needs::note(start.add(offset).cast());
            }
            span.is_some_and(|span| !is_finished(&span))
        };
        lent.unfinished.retain(|&offset| take(offset));
        let mut record = lent
            .last_seen
            .map_or(std::ptr::null_mut(), |offset| start.add(offset).cast());
        // The margin keeps a record that is being written from reaching past the end.
        let length = used.unwrap_or(lent.bytes.len() - 2 * size_of::<CUpti_ActivityKernel9>());
        while call!(
            cupti,
            cuptiActivityGetNextRecord(start, length, &mut record)
        )
        .is_ok()
            && (*record).kind != CUPTI_ACTIVITY_KIND_INVALID
        {
            let offset = record as usize - start as usize;
            lent.last_seen = Some(offset);
            if take(offset) {
                lent.unfinished.push(offset);
            }
        }
    }
}

fn is_finished(span: &DeviceSpan) -> bool {
    span.start_ns > 0 && span.end_ns >= span.start_ns
}

/// Reads only fields that have kept their place from CUDA 12.0 to 13.4.
///
/// # Safety
/// `record` points to a whole activity record.
unsafe fn span_of(record: *const CUpti_Activity) -> Option<DeviceSpan> {
    macro_rules! read {
        ($layout:ty, $kind:expr) => {{
            let record = record.cast::<$layout>().read_volatile();
            let (start_ns, end_ns) = (record.start as i64, record.end as i64);
            DeviceSpan {
                kind: $kind,
                node: record.graphNodeId,
                correlation: record.correlationId.into(),
                start_ns,
                end_ns,
            }
        }};
    }
    // SAFETY: the kind tells the layout.
    unsafe {
        Some(match (*record).kind {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => read!(CUpti_ActivityKernel9, SpanKind::Kernel),
            CUPTI_ACTIVITY_KIND_MEMCPY => read!(CUpti_ActivityMemcpy5, SpanKind::Copy),
            CUPTI_ACTIVITY_KIND_MEMCPY2 => read!(CUpti_ActivityMemcpyPtoP4, SpanKind::Copy),
            CUPTI_ACTIVITY_KIND_MEMSET => read!(CUpti_ActivityMemset4, SpanKind::Memset),
            CUPTI_ACTIVITY_KIND_GRAPH_TRACE => {
                let record = record.cast::<CUpti_ActivityGraphTrace>().read_volatile();
                DeviceSpan {
                    kind: SpanKind::Graph,
                    node: 0,
                    correlation: record.correlationId.into(),
                    start_ns: record.start as i64,
                    end_ns: record.end as i64,
                }
            }
            _ => return None,
        })
    }
}

//! Records a request for device memory that was refused.

use super::blocks;
use crate::cuda::captures;
use crate::driver::ask;
use crate::{clock, journal};
use streamscope_format::{Argument, Framework, Record, SliceKind, Value, out_of_memory};

/// `allocator` is the framework that gave up, or none for the driver. `bytes` is 0 if unknown.
#[cold]
pub fn record(allocator: Option<Framework>, bytes: u64, stack: u32) {
    // What is alive now is wanted even outside the window.
    blocks::catch_up();
    let mut total = 0;
    // SAFETY: the outputs are locals.
    let (device, free) = captures::ignoring_them(|| unsafe {
        (
            ask!(|out| cuCtxGetDevice(out)),
            ask!(|out| cuMemGetInfo_v2(out, &mut total)),
        )
    });
    let number = |number: u64| Value::Integer(number.try_into().unwrap_or(i64::MAX));
    let name_of = |framework: Framework| Value::Text(journal::intern(framework.name()));
    let values = [
        (out_of_memory::BYTES, (bytes > 0).then(|| number(bytes))),
        (out_of_memory::DEVICE, device.map(|n| number(n as u64))),
        (out_of_memory::FREE, free.map(|n| number(n as u64))),
        (out_of_memory::TOTAL, free.map(|_| number(total as u64))),
        (out_of_memory::ALLOCATOR, allocator.map(name_of)),
    ];
    let arguments = values.into_iter().filter_map(|(name, value)| {
        Some(Argument {
            value: value?,
            name: journal::intern(name),
        })
    });
    // It ends as it begins, so one key serves all.
    let (key, time_ns) = (u64::MAX - 1, clock::now_ns());
    journal::emit(Record::RangeBegin {
        key,
        name: journal::intern(out_of_memory::NAME),
        domain: 0,
        time_ns,
        kind: SliceKind::Other,
        arguments: arguments.collect(),
        stack,
        sequence: None,
    });
    journal::emit(Record::RangeEnd {
        key,
        time_ns,
        arguments: Vec::new(),
    });
}

//! One process whose 8 threads each drive 4 streams, which makes 40 lanes.
//!
//! Each thread repeats a step of 600 calls, as a training loop does: mostly launches, with copies,
//! memsets, events and a final sync.

use crate::program::*;
use std::io;
use std::path::Path;
use streamscope_format::*;

const THREADS: u32 = 8;
const STREAMS_PER_THREAD: usize = 4;
const STREAMS: u32 = THREADS * STREAMS_PER_THREAD as u32;
const CALLS_PER_STEP: u32 = 600;
const CHUNK_PERIOD_NS: i64 = 100_000_000;

/// `spans` counts calls and operations.
pub fn write(path: &Path, spans: u64, has_index: bool) -> io::Result<()> {
    let shape = Shape {
        host: "host".into(),
        rank: None,
        skew_ns: 0,
        threads: THREADS,
        streams: STREAMS,
    };
    let mut program = Program::new(path, &shape)?;
    let mut threads = Vec::from_iter((1..=THREADS).map(Thread::new));
    let mut free_ns = [[0; STREAMS_PER_THREAD]; THREADS as usize];
    program.allocate(&mut threads[0], STREAMS);
    let mut written_ns = threads[0].now_ns;
    (threads.iter_mut()).for_each(|thread| thread.now_ns = written_ns);
    while let Some(thread) = threads.iter_mut().min_by_key(|thread| thread.now_ns) {
        let time_ns = thread.now_ns;
        if program.calls + program.ops >= spans {
            return program.exit(&mut threads, time_ns, has_index);
        } else if time_ns >= written_ns + CHUNK_PERIOD_NS {
            program.write_chunk(&mut threads, time_ns)?;
            written_ns = time_ns;
        } else {
            let free_ns = &mut free_ns[thread.id as usize - 1];
            next_call(&mut program, thread, free_ns);
        }
    }
    Ok(())
}

/// `free_ns` is when each of the thread's streams has done its work.
fn next_call(program: &mut Program, thread: &mut Thread, free_ns: &mut [i64]) {
    let (position, key) = (thread.line, thread.id.into());
    if position == 0 {
        thread.begin(key, "step", &[]);
    }
    if position + 1 < CALLS_PER_STEP {
        let lane = position as usize / 10 % STREAMS_PER_THREAD;
        let stream = (thread.id - 1) * STREAMS_PER_THREAD as u32 + lane as u32 + 1;
        let (api, work, kind) = work_at(position, stream, thread.id.into());
        program.call(thread, api, Action::Enqueue { stream, work }, 0);
        if let Some(kind) = kind {
            let start_ns = thread.now_ns.max(free_ns[lane]) + program.jitter(1000);
            free_ns[lane] = start_ns + program.jitter(2000 + i64::from(position * 7919 % 30_000));
            program.span(kind, program.correlation, start_ns, free_ns[lane]);
        }
    } else {
        let done_ns = free_ns.iter().copied().max().unwrap_or(0);
        let sync = Action::SyncContext { context: 1 };
        program.call(thread, "cudaDeviceSynchronize", sync, done_ns);
        thread.end(key);
    }
    thread.line = (position + 1) % CALLS_PER_STEP;
}

fn work_at(position: u32, stream: u32, event: u64) -> (&'static str, Work, Option<SpanKind>) {
    let region = |address| Region::contiguous(address, BUFFER_BYTES);
    let side = |memory, address| Side {
        memory,
        regions: [region(address)].into(),
    };
    match position % 50 {
        0 => ("cudaStreamWaitEvent", Work::WaitEvent { event }, None),
        49 => ("cudaEventRecord", Work::RecordEvent { event }, None),
        1 => {
            let copy = Copy {
                bytes: BUFFER_BYTES,
                source: side(Memory::Pinned, buffer(0, position)),
                destination: side(Memory::Device, buffer(stream, position)),
                synchronous: false,
                sync_memops: false,
                peers: None,
                source_order: SourceOrder::Stream,
            };
            (
                "cudaMemcpyAsync",
                Work::Copy(copy.into()),
                Some(SpanKind::Copy),
            )
        }
        25 => {
            let memset = Work::Memset {
                target: region(buffer(stream, position)),
                memory: Memory::Device,
                completes: false,
            };
            ("cudaMemsetAsync", memset, Some(SpanKind::Memset))
        }
        _ => {
            let work = kernel(FIRST_KERNEL + position % KERNELS, stream, position);
            ("cudaLaunchKernel", work, Some(SpanKind::Kernel))
        }
    }
}

//! Writes a large trace for benchmarks: 8 threads that each drive 4 streams, which makes 40 lanes.
//!
//!     cargo run --release -p streamscope-trace --example generate -- big.sscope 50000000
//!
//! The number counts calls and operations. Each thread repeats a step of 600 calls, as a training
//! loop does: mostly launches, with copies, memsets, events and a final sync. The program is free
//! of hazards.

use std::fs::File;
use std::io::{self, Write};
use streamscope_format::*;

const THREADS: u32 = 8;
const STREAMS_PER_THREAD: u32 = 4;
const CALLS_PER_STEP: u32 = 600;
const KERNELS: u32 = 150;
const BUFFERS_PER_STREAM: u64 = 64;
const BUFFER_BYTES: u64 = 1 << 20;
const CHUNK_PERIOD_NS: i64 = 100_000_000;
const START_NS: i64 = 1_000_000_000;
const MODULE: &str = "/home/user/train";

/// Their ids are their positions from 1. Each runtime call is followed by its driver call.
const NAMES: [&str; 15] = [
    "cudaLaunchKernel",
    "cuLaunchKernel",
    "cudaMemcpyAsync",
    "cuMemcpyHtoDAsync_v2",
    "cudaMemsetAsync",
    "cuMemsetD8Async",
    "cudaEventRecord",
    "cuEventRecord",
    "cudaStreamWaitEvent",
    "cuStreamWaitEvent",
    "cudaDeviceSynchronize",
    "cuCtxSynchronize",
    "cudaMalloc",
    "cuMemAlloc_v2",
    "step",
];
const FIRST_KERNEL: u32 = NAMES.len() as u32 + 1;

fn name(text: &str) -> u32 {
    NAMES
        .iter()
        .position(|name| *name == text)
        .map_or(0, |at| at as u32 + 1)
}

fn buffer(stream: u32, index: u32) -> u64 {
    let slot = u64::from(stream) * BUFFERS_PER_STREAM + u64::from(index) % BUFFERS_PER_STREAM;
    0x7f00_0000_0000 + slot * BUFFER_BYTES
}

#[derive(Default)]
struct Thread {
    id: u32,
    now_ns: i64,
    position: u32,
    streams_free_ns: [i64; STREAMS_PER_THREAD as usize],
    records: SectionWriter,
}

#[derive(Default)]
struct Program {
    device_records: SectionWriter,
    random: u64,
    correlation: i64,
    spans: u64,
}

impl Program {
    fn jitter(&mut self, typical_ns: i64) -> i64 {
        self.random = self
            .random
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1);
        typical_ns + (self.random >> 33) as i64 % (typical_ns / 4 + 1)
    }

    fn call(&mut self, thread: &mut Thread, api: &str, action: Action, until_ns: i64) {
        self.correlation += 1;
        self.spans += 2 + u64::from(matches!(action, Action::Enqueue { .. }));
        let start_ns = thread.now_ns + self.jitter(1500);
        let inner_ns = start_ns + self.jitter(400);
        let end_ns = until_ns.max(inner_ns) + self.jitter(3000);
        thread.now_ns = end_ns + self.jitter(200);
        let outer = Call {
            api: Api::Runtime,
            depth: 0,
            name: name(api),
            stack: thread.position + 2,
            result: 0,
            action: Action::None,
            correlation: self.correlation,
            start_ns,
            end_ns: thread.now_ns,
        };
        thread.records.push(Record::Call(Call {
            api: Api::Driver,
            depth: 1,
            name: outer.name + 1,
            stack: 0,
            action,
            start_ns: inner_ns,
            end_ns,
            ..outer
        }));
        thread.records.push(Record::Call(outer));
    }

    fn step(&mut self, thread: &mut Thread) {
        let position = thread.position;
        let (key, time_ns) = (thread.id.into(), thread.now_ns);
        if position == 0 {
            let (name, domain) = (name("step"), 0);
            thread.records.push(Record::RangeBegin {
                key,
                name,
                domain,
                time_ns,
                kind: SliceKind::Range,
                stack: 0,
                sequence: None,
                arguments: Vec::new(),
            });
        }
        if position + 1 < CALLS_PER_STEP {
            self.enqueue(thread);
        } else {
            let done_ns = thread.streams_free_ns.into_iter().max().unwrap_or(0);
            let sync = Action::SyncContext { context: 1 };
            self.call(thread, "cudaDeviceSynchronize", sync, done_ns);
            let time_ns = thread.now_ns;
            thread.records.push(Record::RangeEnd {
                key,
                time_ns,
                arguments: Vec::new(),
            });
        }
        thread.position = (position + 1) % CALLS_PER_STEP;
    }

    fn enqueue(&mut self, thread: &mut Thread) {
        let position = thread.position;
        let lane = position / 10 % STREAMS_PER_THREAD;
        let stream = (thread.id - 1) * STREAMS_PER_THREAD + lane + 1;
        let (api, work, kind) = work_at(position, stream, thread.id.into());
        self.call(thread, api, Action::Enqueue { stream, work }, 0);
        if let Some(kind) = kind {
            let free_ns = &mut thread.streams_free_ns[lane as usize];
            let start_ns = thread.now_ns.max(*free_ns) + self.jitter(1000);
            *free_ns = start_ns + self.jitter(2000 + i64::from(position * 7919 % 30_000));
            self.device_records.push(Record::DeviceSpan(DeviceSpan {
                kind,
                node: 0,
                correlation: self.correlation,
                start_ns,
                end_ns: *free_ns,
            }));
        }
    }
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
            let pointer = |parameter| Pointer {
                parameter,
                embedded: false,
                address: buffer(stream, position + u32::from(parameter)),
            };
            let kernel = Kernel {
                name: FIRST_KERNEL + position % KERNELS,
                grid: [64 + position, 1, 1],
                block: [256, 1, 1],
                dynamic_shared_bytes: 0,
                programmatic: false,
                early_event: 0,
                pointers: (0..3).map(pointer).collect(),
            };
            (
                "cudaLaunchKernel",
                Work::Kernel(kernel),
                Some(SpanKind::Kernel),
            )
        }
    }
}

fn definitions() -> Vec<Record> {
    let mut records = vec![
        Record::Process(Process {
            pid: 100,
            parent_pid: 1,
            host: "host".into(),
            command: vec![MODULE.into()],
            rank: None,
            start_ns: START_NS,
            unix_ns: 0,
            back_end: BackEnd::Cupti,
        }),
        Record::Device {
            ordinal: 0,
            name: "GPU".into(),
            uuid: None,
        },
        Record::Context {
            id: 1,
            device: 0,
            parent: 0,
        },
        Record::Module {
            id: 1,
            path: MODULE.into(),
            build_id: Vec::new(),
        },
    ];
    let kernels = (0..KERNELS).map(|n| format!("_Z9layer_{n:03}PKfS0_Pfi"));
    let texts = NAMES.into_iter().map(String::from).chain(kernels);
    records.extend(
        (1..)
            .zip(texts)
            .map(|(id, text)| Record::String { id, text }),
    );
    records.extend((1..=THREADS).map(|id| Record::Thread {
        id,
        os_id: 99 + id,
        name: format!("worker {id}"),
    }));
    records.extend((1..=THREADS * STREAMS_PER_THREAD).map(|id| {
        let (kind, number) = (StreamKind::NonBlocking, 12 + id);
        Record::Stream(Stream {
            id,
            context: 1,
            kind,
            priority: 0,
            number,
        })
    }));
    records.extend((1..=CALLS_PER_STEP + 1).map(|id| Record::Stack {
        id,
        caller: u32::from(id > 1),
        frame: Frame::Native {
            module: 1,
            address: id.into(),
        },
    }));
    records
}

fn launcher_records(time_ns: i64) -> [Record; 3] {
    let symbols = (1..=CALLS_PER_STEP + 1).map(|line| AddressSymbols {
        address: line.into(),
        frames: vec![Symbol {
            function: if line == 1 { "main" } else { "step()" }.into(),
            file: "train.cu".into(),
            line,
        }],
    });
    [
        Record::Run {
            command: vec![MODULE.into()],
            back_end: BackEnd::Cupti,
        },
        Record::RunEnd {
            ending: Ending::Exit(Some(0)),
            time_ns,
        },
        Record::Symbols {
            path: MODULE.into(),
            build_id: Vec::new(),
            addresses: symbols.collect(),
        },
    ]
}

fn section(records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let (mut section, mut payload) = (SectionWriter::default(), Vec::new());
    records.into_iter().for_each(|record| section.push(record));
    section.drain_into(Section::NO_THREAD, &mut payload);
    payload
}

fn main() -> io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (Some(path), Some(Ok(spans))) = (arguments.next(), arguments.next().map(|n| n.parse()))
    else {
        return Err(io::Error::other("usage: generate FILE SPANS"));
    };
    let mut file = File::create(path)?;
    file.write_all(&FileHeader::CURRENT.to_bytes())?;
    let (mut chunks, mut program) = (ChunkWriter::new(1)?, Program::default());
    let thread = |id| Thread {
        id,
        now_ns: START_NS,
        ..Thread::default()
    };
    let mut threads: Vec<_> = (1..=THREADS).map(thread).collect();

    for owner in 0..=THREADS * STREAMS_PER_THREAD {
        let alloc = Action::Alloc {
            context: 1,
            address: buffer(owner, 0),
            device_address: 0,
            bytes: BUFFERS_PER_STREAM * BUFFER_BYTES,
            memory: if owner == 0 {
                Memory::Pinned
            } else {
                Memory::Device
            },
        };
        program.call(&mut threads[0], "cudaMalloc", alloc, 0);
    }
    let mut time_ns = threads[0].now_ns;
    threads
        .iter_mut()
        .for_each(|thread| thread.now_ns = time_ns);

    let mut payload = section(definitions());
    while program.spans < spans {
        let until_ns = time_ns + CHUNK_PERIOD_NS;
        while let Some(thread) = threads.iter_mut().min_by_key(|thread| thread.now_ns) {
            time_ns = thread.now_ns;
            if time_ns >= until_ns || program.spans >= spans {
                break;
            }
            program.step(thread);
        }
        for thread in &mut threads {
            thread.records.drain_into(thread.id, &mut payload);
        }
        program
            .device_records
            .drain_into(Section::NO_THREAD, &mut payload);
        if program.spans >= spans {
            let ending = Ending::Exit(None);
            payload.extend(section([Record::ProcessEnd { ending, time_ns }]));
        }
        payload.extend(section([Record::Checkpoint { time_ns }]));
        file.write_all(&chunks.frame(ChunkKind::RECORDS, &std::mem::take(&mut payload))?)?;
    }
    let payload = section(launcher_records(time_ns));
    file.write_all(&ChunkWriter::new(2)?.frame(ChunkKind::RECORDS, &payload)?)
}

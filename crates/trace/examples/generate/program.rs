//! What both generated programs are made of.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use streamscope_format::*;
use streamscope_trace::load::{Recording, Storage};

pub const KERNELS: u32 = 150;
pub const BUFFERS_PER_STREAM: u64 = 64;
pub const BUFFER_BYTES: u64 = 1 << 20;
pub const START_NS: i64 = 1_000_000_000;
const MODULE: &str = "/home/user/train";

/// Their ids are their positions from 1. Each runtime call is followed by its driver call.
const NAMES: [&str; 22] = [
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
    "ncclAllReduce",
    "ncclCommInitRankConfig",
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
    "NCCL communicator ID",
    "Message size [bytes]",
    "No. of ranks",
    "Rank",
];
pub const FIRST_KERNEL: u32 = NAMES.len() as u32 + 1;

pub fn name(text: &str) -> u32 {
    NAMES
        .iter()
        .position(|name| *name == text)
        .map_or(0, |at| at as u32 + 1)
}

pub fn buffer(stream: u32, index: u32) -> u64 {
    let slot = u64::from(stream) * BUFFERS_PER_STREAM + u64::from(index) % BUFFERS_PER_STREAM;
    0x7f00_0000_0000 + slot * BUFFER_BYTES
}

/// One thread of a program. `line` is where it is in the source.
#[derive(Default)]
pub struct Thread {
    pub id: u32,
    pub now_ns: i64,
    pub line: u32,
    records: SectionWriter,
}

impl Thread {
    pub fn new(id: u32) -> Self {
        Self {
            id,
            now_ns: START_NS,
            ..Self::default()
        }
    }

    pub fn begin(&mut self, key: u64, text: &str, arguments: &[(&str, i64)]) {
        let argument = |&(text, number)| Argument {
            name: name(text),
            value: Value::Integer(number),
        };
        self.records.push(Record::RangeBegin {
            key,
            name: name(text),
            domain: 0,
            time_ns: self.now_ns,
            kind: SliceKind::Range,
            stack: 0,
            sequence: None,
            arguments: arguments.iter().map(argument).collect(),
        });
    }

    pub fn end(&mut self, key: u64) {
        let (time_ns, arguments) = (self.now_ns, Vec::new());
        self.records.push(Record::RangeEnd {
            key,
            time_ns,
            arguments,
        });
        self.now_ns += 100;
    }
}

/// One process, and its file.
pub struct Program {
    path: PathBuf,
    file: File,
    chunks: ChunkWriter,
    payload: Vec<u8>,
    device_records: SectionWriter,
    random: u64,
    pub correlation: i64,
    pub calls: u64,
    pub ops: u64,
}

/// What sets one process apart.
pub struct Shape {
    pub host: String,
    pub rank: Option<u32>,
    /// By how much its host's wall clock is off.
    pub skew_ns: i64,
    pub threads: u32,
    pub streams: u32,
}

/// Each has a stack.
pub const LINES: u32 = 1000;

impl Program {
    pub fn new(path: &Path, shape: &Shape) -> io::Result<Self> {
        let mut file = File::create(path)?;
        file.write_all(&FileHeader::CURRENT.to_bytes())?;
        Ok(Self {
            path: path.into(),
            file,
            chunks: ChunkWriter::new(1)?,
            payload: section(definitions(shape)),
            device_records: SectionWriter::default(),
            random: shape.rank.unwrap_or(0).into(),
            correlation: 0,
            calls: 0,
            ops: 0,
        })
    }

    pub fn jitter(&mut self, typical_ns: i64) -> i64 {
        self.random = self
            .random
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1);
        typical_ns + (self.random >> 33) as i64 % (typical_ns / 4 + 1)
    }

    /// It returns no sooner than `until_ns`.
    pub fn call(&mut self, thread: &mut Thread, api: &str, action: Action, until_ns: i64) {
        self.correlation += 1;
        self.calls += 2;
        self.ops += u64::from(matches!(action, Action::Enqueue { .. }));
        let start_ns = thread.now_ns + self.jitter(1500);
        let inner_ns = start_ns + self.jitter(400);
        let end_ns = until_ns.max(inner_ns) + self.jitter(3000);
        thread.now_ns = end_ns + self.jitter(200);
        let outer = Call {
            api: Api::Runtime,
            depth: 0,
            name: name(api),
            stack: thread.line + 2,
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

    /// Gives each stream its buffers, and stream 0, which is none, pinned ones.
    pub fn allocate(&mut self, thread: &mut Thread, streams: u32) {
        for owner in 0..=streams {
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
            self.call(thread, "cudaMalloc", alloc, 0);
        }
    }

    pub fn span(&mut self, kind: SpanKind, correlation: i64, start_ns: i64, end_ns: i64) {
        self.device_records.push(Record::DeviceSpan(DeviceSpan {
            kind,
            node: 0,
            correlation,
            start_ns,
            end_ns,
        }));
    }

    pub fn write_chunk(&mut self, threads: &mut [Thread], time_ns: i64) -> io::Result<()> {
        let mut payload = std::mem::take(&mut self.payload);
        for thread in threads {
            thread.records.drain_into(thread.id, &mut payload);
        }
        (self.device_records).drain_into(Section::NO_THREAD, &mut payload);
        payload.extend(section([Record::Checkpoint { time_ns }]));
        (self.file).write_all(&self.chunks.frame(ChunkKind::RECORDS, &payload)?)
    }

    /// Ends the file as `record` does, with the symbols and the index.
    pub fn exit(mut self, threads: &mut [Thread], time_ns: i64, has_index: bool) -> io::Result<()> {
        let ending = Ending::Exit(None);
        (self.payload).extend(section([Record::ProcessEnd { ending, time_ns }]));
        self.write_chunk(threads, time_ns)?;
        let payload = section(launcher_records(time_ns));
        (self.file).write_all(&ChunkWriter::new(2)?.frame(ChunkKind::RECORDS, &payload)?)?;
        if !has_index {
            return Ok(());
        }
        let recording = Recording::open(vec![Storage::File(self.path)], &|_| {});
        recording?.append_index(&mut self.file)
    }
}

/// It reads two of its stream's buffers, and writes a third.
pub fn kernel(name: u32, stream: u32, position: u32) -> Work {
    let pointer = |parameter| Pointer {
        parameter,
        embedded: false,
        address: buffer(stream, position + u32::from(parameter)),
    };
    Work::Kernel(Kernel {
        name,
        grid: [64 + position, 1, 1],
        block: [256, 1, 1],
        dynamic_shared_bytes: 0,
        programmatic: false,
        early_event: 0,
        pointers: (0..3).map(pointer).collect(),
    })
}

fn definitions(shape: &Shape) -> Vec<Record> {
    let pid = 100 + 100 * shape.rank.unwrap_or(0);
    let ordinal = shape.rank.unwrap_or(0) % 8;
    let mut records = vec![
        Record::Process(Process {
            pid,
            parent_pid: 1,
            host: shape.host.clone(),
            command: vec![MODULE.into()],
            rank: shape.rank,
            start_ns: START_NS,
            unix_ns: shape.skew_ns,
            back_end: BackEnd::Cupti,
        }),
        Record::Device {
            ordinal,
            name: "GPU".into(),
            uuid: None,
        },
        Record::Context {
            id: 1,
            device: ordinal,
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
    records.extend((1..=shape.threads).map(|id| Record::Thread {
        id,
        os_id: pid - 1 + id,
        name: format!("worker {id}"),
    }));
    records.extend((1..=shape.streams).map(|id| {
        let (kind, number) = (StreamKind::NonBlocking, 12 + id);
        Record::Stream(Stream {
            id,
            context: 1,
            kind,
            priority: 0,
            number,
        })
    }));
    records.extend((1..=LINES + 1).map(|id| Record::Stack {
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
    let symbols = (1..=LINES + 1).map(|line| AddressSymbols {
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

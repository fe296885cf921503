//! Writes what the recorder would. Times are given from the start of the process.

use crate::invariants;
pub use streamscope_format::*;
use streamscope_trace::Trace;

pub const BOOT_NS: i64 = 5_000_000_000;
pub const SECOND: i64 = 1_000_000_000;
pub const BUFFER: u64 = 0x7000_0000;

/// Records, each with its thread.
pub type ChunkRecords = Vec<(u32, Record)>;

pub struct Recording {
    pub thread: u32,
    pub now_ns: i64,
    pub correlation: i64,
    pub stack: u32,
    pub chunks: Vec<ChunkRecords>,
    strings: Vec<String>,
}

pub fn process() -> Process {
    Process {
        pid: 100,
        parent_pid: 1,
        host: "alpha".into(),
        command: vec!["app".into()],
        rank: None,
        start_ns: BOOT_NS,
        unix_ns: 1000 * SECOND,
        back_end: BackEnd::Cupti,
    }
}

impl Recording {
    /// A process with the non-blocking streams 1 and 2 in context 1.
    pub fn new() -> Self {
        Self::of(process())
    }

    pub fn of(process: Process) -> Self {
        let mut recording = Self {
            thread: 1,
            now_ns: 0,
            correlation: 0,
            stack: 0,
            chunks: vec![vec![(0, Record::Process(process))]],
            strings: Vec::new(),
        };
        recording.push(Record::Context {
            id: 1,
            device: 0,
            parent: 0,
        });
        (1..=2).for_each(|id| recording.stream(id));
        recording
    }

    pub fn stream(&mut self, id: u32) {
        let (kind, number) = (StreamKind::NonBlocking, 12 + id);
        self.push(Record::Stream(Stream {
            id,
            context: 1,
            kind,
            priority: 0,
            number,
        }));
    }

    pub fn push(&mut self, record: Record) {
        self.chunks.last_mut().unwrap().push((self.thread, record));
    }

    /// The file's time for the next step.
    pub fn tick(&mut self) -> i64 {
        self.now_ns += 100;
        BOOT_NS + self.now_ns - 100
    }

    pub fn string(&mut self, text: &str) -> u32 {
        let known = self.strings.iter().position(|known| known == text);
        known.map(|index| index as u32 + 1).unwrap_or_else(|| {
            self.strings.push(text.into());
            let id = self.strings.len() as u32;
            self.push(Record::String {
                id,
                text: text.into(),
            });
            id
        })
    }

    pub fn raw_call(&mut self, depth: u8, action: Action, start_ns: i64, end_ns: i64) -> Call {
        Call {
            api: Api::Driver,
            depth,
            name: self.string("call"),
            stack: if depth == 0 { self.stack } else { 0 },
            result: 0,
            action,
            correlation: self.correlation,
            start_ns: BOOT_NS + start_ns,
            end_ns: BOOT_NS + end_ns,
        }
    }

    pub fn call_at(&mut self, depth: u8, action: Action, start_ns: i64, end_ns: i64) {
        let call = self.raw_call(depth, action, start_ns, end_ns);
        self.push(Record::Call(call));
    }

    /// A driver call of 90 ns. Gives its correlation id.
    pub fn call(&mut self, action: Action) -> i64 {
        self.correlation += 1;
        self.call_at(0, action, self.now_ns, self.now_ns + 90);
        self.tick();
        self.correlation
    }

    pub fn enqueue(&mut self, work: Work) -> i64 {
        self.call(Action::Enqueue { stream: 1, work })
    }

    pub fn malloc(&mut self, address: u64, bytes: u64) {
        self.call(malloc(address, bytes));
    }

    /// Its pointers are its parameters, in order.
    pub fn kernel(&mut self, name: &str, addresses: &[u64]) -> Work {
        let pointer = |(parameter, &address)| Pointer {
            parameter,
            embedded: false,
            address,
        };
        Work::Kernel(Kernel {
            name: self.string(name),
            grid: [1; 3],
            block: [1; 3],
            dynamic_shared_bytes: 0,
            programmatic: false,
            early_event: 0,
            pointers: (0..).zip(addresses).map(pointer).collect(),
        })
    }

    pub fn launch(&mut self, name: &str, addresses: &[u64]) -> i64 {
        let kernel = self.kernel(name, addresses);
        self.enqueue(kernel)
    }

    pub fn span(
        &mut self,
        kind: SpanKind,
        correlation: i64,
        node: u64,
        start_ns: i64,
        end_ns: i64,
    ) {
        let (start_ns, end_ns) = (BOOT_NS + start_ns, BOOT_NS + end_ns);
        self.push(Record::DeviceSpan(DeviceSpan {
            kind,
            node,
            correlation,
            start_ns,
            end_ns,
        }));
    }

    pub fn run_host_function(&mut self, token: u64) {
        let time_ns = self.tick();
        self.push(Record::HostFunctionBegin { token, time_ns });
        let time_ns = self.tick();
        self.push(Record::HostFunctionEnd { token, time_ns });
    }

    /// Ends the chunk.
    pub fn checkpoint(&mut self, at_ns: i64) {
        self.now_ns = at_ns;
        self.push(Record::Checkpoint {
            time_ns: BOOT_NS + at_ns,
        });
        self.chunks.push(Vec::new());
    }

    pub fn exit(mut self) -> Self {
        let (ending, time_ns) = (Ending::Exit(None), self.tick());
        self.push(Record::ProcessEnd { ending, time_ns });
        self.checkpoint(self.now_ns);
        self
    }

    pub fn framed(&self, source: u64) -> Vec<Vec<u8>> {
        frame(source, &self.chunks)
    }

    pub fn bytes(&self) -> Vec<u8> {
        file(self.framed(1))
    }

    pub fn load(self) -> Trace {
        load(&self.exit().bytes())
    }
}

pub fn malloc(address: u64, bytes: u64) -> Action {
    Action::Alloc {
        context: 1,
        address,
        bytes,
        memory: Memory::Device,
        device_address: 0,
    }
}

pub fn copy(from: Memory, to: Memory) -> Work {
    let side = |memory, address| Side {
        memory,
        regions: [Region::contiguous(address, 64)].into(),
    };
    Work::Copy(Box::new(Copy {
        bytes: 64,
        source: side(from, BUFFER),
        destination: side(to, BUFFER + 64),
        synchronous: false,
        sync_memops: false,
        peers: None,
        source_order: SourceOrder::Stream,
    }))
}

pub fn node(work: Work, after: &[u32], span_key: u64) -> Node {
    Node {
        work,
        after: after.into(),
        programmatic: false,
        stack: 0,
        span_key,
        conditional: false,
    }
}

pub fn payload(records: &[(u32, Record)]) -> Vec<u8> {
    let (mut section, mut payload) = (SectionWriter::default(), Vec::new());
    for run in records.chunk_by(|a, b| a.0 == b.0) {
        run.iter()
            .for_each(|(_, record)| section.push(record.clone()));
        section.drain_into(run[0].0, &mut payload);
    }
    payload
}

pub fn frame(source: u64, chunks: &[ChunkRecords]) -> Vec<Vec<u8>> {
    let mut writer = ChunkWriter::new(source).unwrap();
    let chunks = chunks.iter().filter(|records| !records.is_empty());
    chunks
        .map(|records| writer.frame(ChunkKind::RECORDS, &payload(records)).unwrap())
        .collect()
}

/// One chunk of the launcher's.
pub fn launcher(records: impl IntoIterator<Item = Record>) -> Vec<Vec<u8>> {
    frame(
        99,
        &[records.into_iter().map(|record| (0, record)).collect()],
    )
}

pub fn file(chunks: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let header = FileHeader::CURRENT.to_bytes().into_iter();
    header.chain(chunks.into_iter().flatten()).collect()
}

pub fn load(bytes: &[u8]) -> Trace {
    let trace = streamscope_trace::load::load(bytes).unwrap();
    invariants::check(&trace);
    trace
}

/// When each operation ran, if it is known to have finished.
pub fn times(trace: &Trace) -> Vec<Option<(i64, i64)>> {
    let is_timed = |op: &streamscope_trace::Op| op.timing == streamscope_trace::Timing::Timed;
    trace
        .ops
        .iter()
        .map(|op| is_timed(op).then_some((op.start_ns, op.end_ns)))
        .collect()
}

pub fn op_names(trace: &Trace) -> Vec<&str> {
    trace
        .ops
        .keys()
        .map(|op| trace.name(trace.work(op).name))
        .collect()
}

//! Mutates a trace and seals it with fresh checksums, so that the damage reaches the loader.
//!
//! `STREAMSCOPE_FUZZ_ROUNDS` makes it run longer, and `STREAMSCOPE_FUZZ_SEED` try other cases.

use crate::invariants;
use crate::recording::*;
use streamscope_trace::Trace;
use streamscope_trace::load::{TraceFile, load_all};

const QUICK_ROUNDS: u64 = 400;

pub fn launcher_records() -> Vec<Record> {
    let symbol = |function: &str, line| Symbol {
        function: function.into(),
        file: "a.cu".into(),
        line,
    };
    let frames = vec![
        symbol("__device_stub__Z1kPf(float*)", 1),
        symbol("k(float*)", 2),
        symbol("main", 9),
    ];
    let addresses = vec![AddressSymbols {
        address: 16,
        frames,
    }];
    vec![
        Record::Run {
            command: vec!["app".into()],
            back_end: BackEnd::Cupti,
        },
        Record::Symbols {
            path: "app".into(),
            build_id: vec![1],
            addresses,
        },
        Record::Source {
            path: "a.cu".into(),
            lines: vec![(9, "k<<<1, 1>>>(x);".into())],
        },
        Record::RunEnd {
            ending: Ending::Signal(6),
            time_ns: 0,
        },
    ]
}

pub fn bit_of_everything(process: Process) -> Recording {
    let mut r = Recording::of(process);
    let (name, address, event) = (r.string("name"), BUFFER, 7);
    r.push(Record::Module {
        id: 1,
        path: "app".into(),
        build_id: vec![1],
    });
    r.push(Record::Stack {
        id: 1,
        caller: 0,
        frame: Frame::Python {
            function: name,
            file: name,
            line: 1,
        },
    });
    r.push(Record::Stack {
        id: 2,
        caller: 1,
        frame: Frame::Native {
            module: 1,
            address: 16,
        },
    });
    r.push(Record::Context {
        id: 2,
        device: 0,
        parent: 1,
    });
    r.push(Record::StreamName { stream: 1, name });
    r.stack = 2;
    let works = vec![
        Work::Alloc {
            address: 2 * address,
            bytes: 64,
            on_host: false,
        },
        r.kernel(
            "_ZN2at6kernelILi4ENS_11FillFunctorIfEESt5arrayIPcLm1EEEEvPKfT0_T1_",
            &[address, 2 * address],
        ),
        copy(Memory::Pinned, Memory::Pageable),
        copy(Memory::Device, Memory::Device),
        Work::Memset {
            target: Region::strided(address, 4, 3, 8),
            memory: Memory::Device,
            completes: false,
        },
        Work::HostFunction {
            token: 1,
            function: 2,
            user_data: address,
        },
        Work::RecordEvent { event },
        Work::WaitEvent { event },
        Work::WriteValue {
            address,
            value: 1,
            bytes: 4,
        },
        Work::WaitValue {
            address,
            value: 1,
            bytes: 4,
            condition: Condition::Equal,
        },
        Work::Opaque { name },
        Work::Free {
            address: 2 * address,
        },
    ];
    let nodes = works
        .iter()
        .zip(1..)
        .map(|(work, key)| node(work.clone(), &[0], key))
        .collect();
    let update = NodeUpdate {
        position: 2,
        work: Work::Empty,
        stack: 1,
    };
    let mut actions = vec![
        malloc(address, 128),
        Action::CreateEvent {
            event,
            shared: false,
        },
        Action::InstantiateGraph {
            executable: 1,
            nodes,
            auto_free: true,
        },
        Action::LaunchGraph {
            executable: 1,
            stream: 2,
        },
        Action::UpdateGraph {
            executable: 1,
            nodes: vec![update],
        },
        Action::LaunchGraph {
            executable: 1,
            stream: 1,
        },
        Action::EnqueueBatch {
            stream: 1,
            works: works.clone(),
            in_order: false,
        },
        Action::ContextRecordEvent { context: 2, event },
        Action::SyncStream {
            stream: 1,
            polled: true,
        },
        Action::SyncEvent {
            event,
            polled: false,
        },
        Action::Free {
            context: 1,
            address,
        },
    ];
    actions.extend(
        works
            .into_iter()
            .map(|work| Action::Enqueue { stream: 1, work }),
    );
    actions.push(Action::DestroyContext { context: 1 });

    for (action, index) in actions.into_iter().zip(1..) {
        (r.thread, r.correlation) = (index % 2 + 1, index.into());
        let (start_ns, time_ns, correlation) = (r.now_ns, r.tick(), r.correlation);
        r.call_at(1, action, start_ns + 10, start_ns + 20);
        r.call_at(0, Action::None, start_ns, start_ns + 30);
        r.span(
            SpanKind::Kernel,
            correlation,
            2,
            start_ns + 40,
            start_ns + 50,
        );
        let region = Region::strided(address, 4, 3, 8);
        let accesses = vec![Access {
            region,
            mode: Mode::Write,
            precision: Precision::Exact,
        }];
        r.push(match index % 8 {
            0 => Record::RangeBegin {
                key: 1,
                name,
                domain: name,
                time_ns,
                kind: SliceKind::Operator,
                stack: 0,
                sequence: None,
                arguments: vec![Argument {
                    name,
                    value: Value::Json(name),
                }],
            },
            1 => Record::RangeEnd {
                key: 1,
                time_ns,
                arguments: Vec::new(),
            },
            2 => Record::BlockAlloc {
                framework: Framework::CuPy,
                address,
                bytes: 8,
                stack: 1,
                time_ns,
            },
            3 => Record::BlockFree {
                address,
                stack: 1,
                time_ns,
            },
            4 => Record::Footprint(Footprint {
                is_reused: false,
                is_system_scoped: false,
                node: 2,
                correlation,
                accesses,
            }),
            5 => Record::Variable {
                name,
                address: 3 * address,
                bytes: 4,
                time_ns,
            },
            6 => Record::CpuAccess {
                bytes: 1,
                window_ns: 0,
                address,
                mode: Mode::Read,
                stack: 2,
                time_ns,
            },
            _ => Record::Gap {
                reason: GapReason::Overflow,
                start_ns: time_ns,
                end_ns: time_ns + 1,
            },
        });
        if index % 6 == 0 {
            let (value, state) = (0.5, ThreadState::Running);
            r.push(Record::Counter {
                name,
                value,
                time_ns,
            });
            r.push(Record::Sample {
                thread: 2,
                stack: 2,
                state,
                time_ns,
                holds_gil: true,
            });
            r.run_host_function(1);
            let open = r.raw_call(0, Action::SyncContext { context: 1 }, r.now_ns, r.now_ns);
            r.push(Record::CallInProgress(open));
            r.checkpoint(r.now_ns + SECOND);
        }
    }
    r
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound.max(1)
    }

    /// Replaces a byte with another, or with the varint of an extreme value.
    fn garble(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len());
        let extreme = |length: usize, last: u8| [vec![0xff; length], vec![last]].concat();
        let replacement = match self.below(6) {
            0 => extreme(9, 0x01),
            1 => extreme(4, 0x0f),
            2 => vec![self.below(256) as u8],
            _ => vec![self.below(4) as u8],
        };
        // A whole varint goes, so that what follows still decodes.
        let length = bytes[at..].iter().position(|byte| byte & 0x80 == 0);
        bytes.splice(at..length.map_or(at, |length| at + length + 1), replacement);
    }

    /// Keeps trying until the result is a record again.
    fn mutate_record(&mut self, record: &Record) -> Record {
        let original = payload(&[(0, record.clone())]).split_off(8);
        loop {
            let mut bytes = original.clone();
            self.garble(&mut bytes);
            let section = [&[0; 4], &(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat();
            let mut records = Sections::new(ChunkKind::RECORDS, &section)
                .flatten()
                .flat_map(|s| s.records());
            if let Some(Ok(record)) = records.next() {
                return record;
            }
        }
    }

    fn mutate(&mut self, chunks: &mut [ChunkRecords]) {
        let (from, to) = (self.below(chunks.len()), self.below(chunks.len()));
        if chunks[from].is_empty() {
            return;
        }
        let at = self.below(chunks[from].len());
        let (thread, record) = chunks[from][at].clone();
        match self.below(8) {
            0 => drop(chunks[from].remove(at)),
            1 => chunks[to].push((thread, record)),
            2 => chunks[from][at].0 = self.below(4) as u32,
            3 => chunks.swap(from, to),
            _ => chunks[from][at].1 = self.mutate_record(&record),
        }
    }
}

fn mutated_file(seed: u64, sources: &[Vec<ChunkRecords>]) -> Vec<u8> {
    let (mut random, mut framed) = (Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)), Vec::new());
    for (mut chunks, source) in sources.iter().cloned().zip(1..) {
        (0..random.below(24)).for_each(|_| random.mutate(&mut chunks));
        let mut writer = ChunkWriter::new(source).unwrap();
        for mut payload in chunks.iter().map(|records| payload(records)) {
            if random.below(16) == 0 {
                random.garble(&mut payload);
            }
            let mut chunk = writer.frame(ChunkKind::RECORDS, &payload).unwrap();
            if random.below(16) == 0 {
                random.garble(&mut chunk);
            }
            framed.push(chunk);
        }
    }
    file(framed)
}

#[test]
fn a_mutated_trace_loads_and_keeps_every_invariant() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first_seed = setting("STREAMSCOPE_FUZZ_SEED", 0);
    let sources = [
        bit_of_everything(process()).chunks,
        bit_of_everything(process()).exit().chunks,
        vec![
            launcher_records()
                .into_iter()
                .map(|record| (0, record))
                .collect(),
        ],
    ];
    for seed in first_seed..first_seed + setting("STREAMSCOPE_FUZZ_ROUNDS", QUICK_ROUNDS) {
        let bytes = mutated_file(seed, &sources);
        let round = std::panic::catch_unwind(|| {
            let file = TraceFile::parse(&bytes).unwrap();
            assert!(
                file.survey()
                    .native
                    .values()
                    .all(|addresses| !addresses.is_empty())
            );
            let trace = load_all(&[file], &|share| assert!((0.0..=1.0).contains(&share))).unwrap();
            invariants::check(&trace);
            if seed % 4 == 0 {
                crate::windows::check_any(bytes.clone(), trace.end_ns() / (2 + seed as i64 % 5));
            }
            invariants::check(&Trace::merge(vec![trace.clone(), trace]));
        });
        assert!(round.is_ok(), "STREAMSCOPE_FUZZ_SEED={seed} repeats this");
    }
}

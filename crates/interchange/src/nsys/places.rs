//! Processes, threads, GPUs and streams. The file describes all of the machine's, so each gets its
//! row when it is first used.

use super::Result;
use super::database::{Database, Row};
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::*;

/// What launchers call a process's rank, the likeliest first.
const RANK_VARIABLES: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

/// A global id is 16 bits of machine, 24 of process and 24 of thread. An export has one machine.
pub fn pid_of(global: i64) -> u32 {
    (global >> 24 & 0xff_ffff) as u32
}

fn tid_of(global: i64) -> u32 {
    (global & 0xff_ffff) as u32
}

#[derive(Clone)]
struct Model {
    id: Option<i64>,
    /// Its ordinal for a process that sees every GPU.
    ordinal: Option<u32>,
    name: String,
    uuid: Option<[u8; 16]>,
    multiprocessors: Option<Multiprocessors>,
}

/// What the file says of each place, and the ids of those in use.
#[derive(Default)]
pub struct Places {
    command: Vec<String>,
    /// From the environment that the command was given.
    rank: Option<u32>,
    process_names: FxHashMap<u32, String>,
    ranks: FxHashMap<u32, u32>,
    thread_names: FxHashMap<(u32, u32), String>,
    models: Vec<Model>,
    /// By pid and ordinal.
    gpu_ids: FxHashMap<(u32, u32), i64>,
    /// By pid and number, like the next.
    stream_kinds: FxHashMap<(u32, u32), (StreamKind, i32)>,
    stream_names: FxHashMap<(u32, u32), String>,

    processes: FxHashMap<u32, ProcessId>,
    threads: FxHashMap<(u32, u32), ThreadId>,
    devices: FxHashMap<(ProcessId, u32), DeviceId>,
    contexts: FxHashMap<(DeviceId, u32, u32), ContextId>,
    streams: FxHashMap<(ContextId, u32), StreamId>,
}

/// The columns that [`Places::context`] and [`Places::stream`] read, from the position that they are given.
pub const STREAM_COLUMNS: &str = "globalPid deviceId contextId greenContextId streamId";

fn multiprocessors(row: &Row) -> Option<Multiprocessors> {
    let known = |column| row.get(column).unwrap_or(0u32);
    Some(Multiprocessors {
        count: row.get(4)?,
        compute_capability: [known(5), known(6)],
        threads: known(7).saturating_mul(32),
        registers: known(8),
        shared_bytes: known(9),
        blocks: known(10),
    })
}

impl Places {
    pub fn read(file: &Database, trace: &mut Builder) -> Result<Self> {
        let mut all = Self::default();
        let host = trace.add_host("");
        file.each("TARGET_INFO_SYSTEM_ENV", "name value", |row| {
            if row.bytes(0) == Some(b"Hostname") {
                trace.hosts[host].name = row.text(1).unwrap_or_default().into();
            }
        })?;
        file.each("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", |row| {
            trace.run.unix_ns = row.get(0).unwrap_or(0);
        })?;
        all.read_command(file)?;
        file.each("PROCESSES", "pid name", |row| {
            let name = row.text(1).map(String::from);
            all.process_names.extend(row.get::<u32>(0).zip(name));
        })?;
        file.each("MPI_RANKS", "globalTid rank", |row| {
            all.ranks
                .extend(row.get(0).map(pid_of).zip(row.get::<u32>(1)));
        })?;
        // A thread has a name from the system and perhaps a better one from NVTX.
        file.each_by("ThreadNames", "globalTid nameId priority", "3", |row| {
            if let Some((id, name)) = row.get(0).zip(file.string(row.get(1))) {
                (all.thread_names).insert((pid_of(id), tid_of(id)), name.into());
            }
        })?;
        all.read_gpus(file)?;
        all.read_streams(file)?;
        Ok(all)
    }

    fn read_command(&mut self, file: &Database) -> Result<()> {
        let mut words = std::collections::BTreeMap::new();
        let mut ranks = [None; RANK_VARIABLES.len()];
        file.each("META_DATA_CAPTURE", "name value", |row| {
            let [name, value] = [0, 1].map(|column| row.text(column).unwrap_or_default());
            match name.strip_prefix("PROCESS_0:") {
                Some("COMMAND") => _ = words.insert(None, value.into_owned()),
                Some("ENVIRONMENT_VARIABLE") if let Some((name, value)) = value.split_once('=') => {
                    if let Some(at) = RANK_VARIABLES.iter().position(|&own| own == name) {
                        ranks[at] = value.trim_matches('"').parse().ok();
                    }
                }
                Some(key)
                    if let Some(Ok(at)) = key.strip_prefix("ARGUMENT_").map(str::parse::<u32>) =>
                {
                    words.insert(Some(at), value.into_owned());
                }
                _ => {}
            }
        })?;
        self.command = words.into_values().collect();
        self.rank = ranks.into_iter().flatten().next();
        Ok(())
    }

    fn read_gpus(&mut self, file: &Database) -> Result<()> {
        let columns = "id|gpuId cuDevice|cudaId name uuid smCount|numMultiprocessors \
            computeMajor|computeCapabilityMajor computeMinor|computeCapabilityMinor \
            maxWarpsPerSm|maxWarpsPerMultiprocessor maxRegistersPerSm|maxRegistersPerMultiprocessor \
            maxShmemPerSm|maxSharedMemoryPerMultiprocessor maxBlocksPerSm|maxBlocksPerMultiprocessor";
        for table in ["TARGET_INFO_GPU", "TARGET_INFO_CUDA_GPU"] {
            file.each(table, columns, |row| {
                let digits = row
                    .text(3)
                    .unwrap_or_default()
                    .replace("GPU", "")
                    .replace('-', "");
                let uuid = u128::from_str_radix(&digits, 16).ok().filter(|&id| id != 0);
                self.models.push(Model {
                    id: row.get(0),
                    ordinal: row.get(1),
                    name: row.text(2).unwrap_or_default().into(),
                    uuid: uuid.map(u128::to_be_bytes),
                    multiprocessors: multiprocessors(row),
                });
            })?;
        }
        file.each("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", |row| {
            let key = row.get::<u32>(0).zip(row.get::<u32>(1));
            self.gpu_ids.extend(key.zip(row.get::<i64>(2)));
        })
    }

    fn read_streams(&mut self, file: &Database) -> Result<()> {
        const BLOCKING: i64 = 1;
        const DEFAULT: i64 = 3;
        let key = |row: &Row| row.get::<u32>(0).zip(row.get::<u32>(1));
        let mut legacy = FxHashSet::default();
        for (table, columns) in [
            ("TARGET_INFO_CUDA_CONTEXT_INFO", "processId nullStreamId"),
            ("TARGET_INFO_CUDA_NULL_STREAM", "processId streamId"),
        ] {
            file.each(table, columns, |row| legacy.extend(key(row)))?;
        }
        let columns = "processId streamId flag priority";
        file.each("TARGET_INFO_CUDA_STREAM", columns, |row| {
            let kind = match row.get(2) {
                Some(BLOCKING) => StreamKind::Blocking,
                Some(DEFAULT) if legacy.is_empty() => StreamKind::Legacy,
                Some(DEFAULT) => StreamKind::PerThread,
                _ => StreamKind::NonBlocking,
            };
            // A negative one is stored without its sign.
            let priority = row.get::<i64>(3).unwrap_or(0) as i32;
            (self.stream_kinds).extend(key(row).map(|key| (key, (kind, priority))));
        })?;
        (self.stream_kinds).extend(legacy.into_iter().map(|key| (key, (StreamKind::Legacy, 0))));
        let columns = "processId streamId name";
        file.each("TARGET_INFO_NVTX_CUDA_STREAM", columns, |row| {
            (self.stream_names).extend(key(row).zip(row.text(2).map(String::from)));
        })
    }

    /// A row that names none is of the first.
    pub fn process(&mut self, trace: &mut Builder, global: Option<i64>) -> ProcessId {
        let pid = global.map_or(0, pid_of);
        if pid == 0 && !trace.processes.is_empty() {
            return 0.into();
        }
        *self.processes.entry(pid).or_insert_with(|| {
            let capabilities = Capabilities {
                calls: false,
                ..Capabilities::IMPORTED
            };
            let id = trace.add_process(0.into(), pid, capabilities);
            let process = &mut trace.processes[id];
            process.command.extend(self.process_names.remove(&pid));
            process.rank = self.ranks.get(&pid).copied();
            id
        })
    }

    /// The same, for a process that used CUDA.
    pub fn cuda_process(&mut self, trace: &mut Builder, global: Option<i64>) -> ProcessId {
        let id = self.process(trace, global);
        trace.processes[id].capabilities.calls = true;
        id
    }

    pub fn has_process(&self, global: i64) -> bool {
        self.processes.contains_key(&pid_of(global))
    }

    pub fn is_cuda_process(&self, trace: &Trace, global: Option<i64>) -> bool {
        let id = global.and_then(|global| self.processes.get(&pid_of(global)));
        id.is_some_and(|&id| trace.capabilities(id).calls)
    }

    pub fn thread_name(&self, global: i64) -> &str {
        let name = self.thread_names.get(&(pid_of(global), tid_of(global)));
        name.map_or("", String::as_str)
    }

    pub fn thread(&mut self, trace: &mut Builder, global: Option<i64>) -> ThreadId {
        let global = global.unwrap_or(0);
        let key = (pid_of(global), tid_of(global));
        if let Some(&id) = self.threads.get(&key) {
            return id;
        }
        let process = self.process(trace, Some(global));
        let id = trace.add_thread(process, key.1, self.thread_name(global));
        self.threads.insert(key, id);
        id
    }

    /// Only the file's own table says for sure which GPU an ordinal is, so only that gives a UUID.
    fn model(&self, pid: u32, ordinal: u32) -> Option<Model> {
        let all = || self.models.iter();
        let stated = self.gpu_ids.get(&(pid, ordinal));
        let stated = stated.and_then(|&id| all().find(|model| model.id == Some(id)));
        let likely = (all().find(|model| model.ordinal == Some(ordinal)))
            .or_else(|| all().find(|model| model.id == Some(ordinal.into())));
        let likely = likely.map(|model| Model {
            uuid: None,
            ..model.clone()
        });
        stated.cloned().or(likely)
    }

    pub fn device(&mut self, trace: &mut Builder, row: &Row, at: usize) -> DeviceId {
        let key = (
            self.cuda_process(trace, row.get(at)),
            row.get(at + 1).unwrap_or(0),
        );
        if let Some(&id) = self.devices.get(&key) {
            return id;
        }
        let model = self.model(trace.processes[key.0].pid, key.1);
        let id = trace.add_device(key.0, key.1, model.as_ref().and_then(|model| model.uuid));
        let device = &mut trace.devices[id];
        (device.name, device.multiprocessors) = model.map_or_else(Default::default, |model| {
            (model.name, model.multiprocessors)
        });
        self.devices.insert(key, id);
        id
    }

    pub fn context(&mut self, trace: &mut Builder, row: &Row, at: usize) -> ContextId {
        let (device, number) = (self.device(trace, row, at), row.get(at + 2).unwrap_or(0));
        let mut find = |green, parent| {
            let entry = self.contexts.entry((device, number, green));
            *entry.or_insert_with(|| trace.add_context(device, parent))
        };
        match (find(0, None), row.get(at + 3)) {
            (primary, Some(green @ 1..)) => find(green, Some(primary)),
            (primary, _) => primary,
        }
    }

    pub fn stream(&mut self, trace: &mut Builder, row: &Row, at: usize) -> StreamId {
        let context = self.context(trace, row, at);
        self.numbered_stream(trace, context, row.get(at + 4).unwrap_or(0))
    }

    /// Rows of syncs leave out the green context, and a number is unique under its primary one.
    pub fn numbered_stream(
        &mut self,
        trace: &mut Builder,
        context: ContextId,
        number: u32,
    ) -> StreamId {
        let primary = trace.contexts[context].parent.unwrap_or(context);
        *self.streams.entry((primary, number)).or_insert_with(|| {
            let key = (trace.processes[trace.contexts[context].process].pid, number);
            // Where the file does not say, this kind implies no order with other streams.
            let stated = self.stream_kinds.get(&key).copied();
            let (kind, priority) = stated.unwrap_or((StreamKind::NonBlocking, 0));
            let id = trace.add_stream(context, kind, number);
            trace.streams[id].priority = priority;
            trace.streams[id].name = self.stream_names.remove(&key);
            id
        })
    }

    /// The environment is that of the command, so its rank is a process's only if that is alone.
    pub fn describe_run(self, trace: &mut Builder) {
        trace.run.command = self.command;
        let own = Vec::from_iter(trace.cuda_processes().map(|(id, _)| id));
        if let [only] = own[..] {
            let rank = &mut trace.processes[only].rank;
            *rank = rank.or(self.rank);
        }
    }
}

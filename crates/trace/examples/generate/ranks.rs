//! A data-parallel job, with a file for each rank and eight ranks on each host.
//!
//! A step is about 1,000 operations: kernels, with a bucket of gradients reduced on a second stream
//! after every so many, and a final sync. One rank spends longer on the host before each step.

use crate::program::*;
use std::io;
use std::path::Path;
use streamscope_format::*;

const RANKS_PER_HOST: u32 = 8;
const BUCKETS: usize = 8;
const KERNELS_PER_BUCKET: u32 = 118;
const STEPS_PER_CHUNK: u64 = 2;
const TRANSFER_NS: i64 = 1_500_000;
const STRAGGLER_NS: i64 = 9_000_000;
const COMMUNICATOR: (&str, i64) = ("NCCL communicator ID", 0x5eed);
const COMPUTE: u32 = 1;
const REDUCE: u32 = 2;

struct Rank {
    program: Program,
    thread: [Thread; 1],
    /// When the kernels so far have run.
    computed_ns: i64,
    /// For each bucket, the correlation id of its launch and when its gradients are there.
    buckets: [(i64, i64); BUCKETS],
}

/// `ops` counts the operations of all ranks together. The straggler is a third of the way up.
pub fn write(folder: &Path, ranks: u32, ops: u64, has_index: bool) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let all = (0..ranks).map(|rank| Rank::new(folder, rank, ranks));
    let mut all = all.collect::<io::Result<Vec<_>>>()?;
    for step in 1.. {
        all[ranks as usize / 3].thread[0].now_ns += STRAGGLER_NS;
        all.iter_mut().for_each(Rank::compute);
        let mut reduced_ns = 0;
        for bucket in 0..BUCKETS {
            let start_ns = |rank: &Rank| rank.buckets[bucket].1.max(reduced_ns) + 2000;
            let end_ns = all.iter().map(start_ns).max().unwrap_or(0) + TRANSFER_NS;
            for rank in &mut all {
                let (correlation, start_ns) = (rank.buckets[bucket].0, start_ns(rank));
                (rank.program).span(SpanKind::Kernel, correlation, start_ns, end_ns);
            }
            reduced_ns = end_ns;
        }
        all.iter_mut().for_each(|rank| rank.update(reduced_ns));
        if all[0].program.ops * u64::from(ranks) >= ops {
            break;
        }
        for rank in all.iter_mut().filter(|_| step % STEPS_PER_CHUNK == 0) {
            let time_ns = rank.thread[0].now_ns;
            rank.program.write_chunk(&mut rank.thread, time_ns)?;
        }
    }
    all.into_iter().try_for_each(|mut rank| {
        let time_ns = rank.thread[0].now_ns;
        rank.program.exit(&mut rank.thread, time_ns, has_index)
    })
}

impl Rank {
    fn new(folder: &Path, rank: u32, ranks: u32) -> io::Result<Self> {
        let host = rank / RANKS_PER_HOST;
        let shape = Shape {
            host: format!("node{host}"),
            rank: Some(rank),
            skew_ns: i64::from(host * 7919 % 400) * 1000,
            threads: 1,
            streams: 2,
        };
        let mut program = Program::new(&folder.join(format!("rank{rank}.sscope")), &shape)?;
        let (mut thread, size) = (Thread::new(1), ("No. of ranks", ranks.into()));
        thread.begin(
            2,
            "ncclCommInitRankConfig",
            &[COMMUNICATOR, size, ("Rank", rank.into())],
        );
        program.allocate(&mut thread, shape.streams);
        thread.end(2);
        Ok(Self {
            program,
            thread: [thread],
            computed_ns: 0,
            buckets: Default::default(),
        })
    }

    fn enqueue(&mut self, api: &str, stream: u32, work: Work) {
        let [thread] = &mut self.thread;
        (self.program).call(thread, api, Action::Enqueue { stream, work }, 0);
        thread.line += 1;
    }

    fn launch(&mut self) {
        let position = self.thread[0].line;
        let work = kernel(FIRST_KERNEL + position % KERNELS, COMPUTE, position);
        self.enqueue("cudaLaunchKernel", COMPUTE, work);
        let program = &mut self.program;
        let start_ns = self.computed_ns.max(self.thread[0].now_ns) + program.jitter(1000);
        self.computed_ns = start_ns + program.jitter(4000 + i64::from(position * 7919 % 60_000));
        program.span(
            SpanKind::Kernel,
            program.correlation,
            start_ns,
            self.computed_ns,
        );
    }

    fn hand_over(&mut self, from: u32, to: u32) {
        let event = from.into();
        self.enqueue("cudaEventRecord", from, Work::RecordEvent { event });
        self.enqueue("cudaStreamWaitEvent", to, Work::WaitEvent { event });
    }

    fn compute(&mut self) {
        self.thread[0].line = 0;
        self.thread[0].begin(1, "step", &[]);
        for bucket in 0..BUCKETS {
            (0..KERNELS_PER_BUCKET).for_each(|_| self.launch());
            self.hand_over(COMPUTE, REDUCE);
            let size = ("Message size [bytes]", 25 << 20);
            self.thread[0].begin(2, "ncclAllReduce", &[COMMUNICATOR, size]);
            let work = kernel(name("ncclDevKernel_AllReduce_Sum_f32_RING_LL"), REDUCE, 0);
            self.enqueue("cudaLaunchKernel", REDUCE, work);
            self.thread[0].end(2);
            let ready_ns = self.computed_ns.max(self.thread[0].now_ns);
            self.buckets[bucket] = (self.program.correlation, ready_ns);
        }
    }

    /// The optimizer's kernels, and the wait for them.
    fn update(&mut self, reduced_ns: i64) {
        self.hand_over(REDUCE, COMPUTE);
        self.computed_ns = self.computed_ns.max(reduced_ns);
        (0..24).for_each(|_| self.launch());
        let ([thread], sync) = (&mut self.thread, Action::SyncContext { context: 1 });
        (self.program).call(thread, "cudaDeviceSynchronize", sync, self.computed_ns);
        thread.end(1);
    }
}

//! A job of several ranks, which call NCCL as the recorder sees it done.

use super::Scenario;
use crate::*;

/// What a [`Scenario`] keeps of the rank that it is not describing.
#[derive(Clone, Copy)]
struct Rank {
    process: ProcessId,
    thread: ThreadId,
    context: ContextId,
    legacy: StreamId,
    now_ns: i64,
}

/// Ranks with a clock and a GPU each, on one host.
pub struct Job {
    scenario: Scenario,
    ranks: Vec<Rank>,
    current: usize,
}

impl Job {
    /// They have not made a communicator yet.
    pub fn new(ranks: usize) -> Self {
        let mut s = Scenario::default();
        let all = (0..ranks as u32).map(|rank| {
            if rank > 0 {
                s.new_process();
            }
            s.trace.processes[s.process].rank = Some(rank);
            s.trace.threads[s.thread].os_id = s.trace.processes[s.process].pid;
            Rank {
                process: s.process,
                thread: s.thread,
                context: s.context,
                legacy: s.legacy,
                now_ns: 0,
            }
        });
        Self {
            ranks: all.collect(),
            scenario: s,
            current: ranks - 1,
        }
    }

    /// Goes on in this rank, from where it was.
    pub fn rank(&mut self, rank: usize) -> &mut Scenario {
        let s = &mut self.scenario;
        self.ranks[std::mem::replace(&mut self.current, rank)].now_ns = s.now_ns;
        let own = self.ranks[rank];
        (s.process, s.thread, s.context) = (own.process, own.thread, own.context);
        (s.legacy, s.now_ns) = (own.legacy, own.now_ns);
        s
    }

    /// A range of NCCL's around whatever `body` does.
    pub fn range<T>(
        &mut self,
        rank: usize,
        name: &str,
        values: &[(&str, i64)],
        body: impl FnOnce(&mut Scenario) -> T,
    ) -> T {
        let s = self.rank(rank);
        let start_ns = s.now_ns;
        s.now_ns += 10;
        let result = body(s);
        let slice = s.slice(SliceKind::Range, name, start_ns..s.now_ns);
        s.now_ns += 10;
        let arguments = values.iter().map(|&(name, value)| Argument {
            name: s.trace.names.intern_ref(name),
            value: Value::Integer(value),
        });
        let arguments = Vec::from_iter(arguments);
        s.trace.slices[slice].arguments = s.trace.add_arguments(&arguments);
        result
    }

    pub fn communicator(&mut self, id: i64, ranks: &[usize]) {
        for (own, &rank) in (0..).zip(ranks) {
            let size = ("No. of ranks", ranks.len() as i64);
            let values = [("NCCL communicator ID", id), size, ("Rank", own)];
            self.range(rank, "ncclCommInitRankConfig", &values, |_| ());
        }
    }

    /// A call such as `AllReduce`, on the legacy stream. `more` is its root or peer. Its kernel has
    /// no end until [`Self::meet`] gives it one.
    pub fn call(
        &mut self,
        rank: usize,
        name: &str,
        communicator: i64,
        bytes: i64,
        more: &[(&str, i64)],
    ) -> OpId {
        let values = [
            ("NCCL communicator ID", communicator),
            ("Message size [bytes]", bytes),
        ];
        self.range(
            rank,
            &format!("nccl{name}"),
            &[&values, more].concat(),
            |s| {
                let op = s.kernel(s.legacy, &format!("ncclDevKernel_{name}"), &[]);
                s.trace.ops[op].timing = Timing::Untimed;
                op
            },
        )
    }

    /// Ends these kernels together, so long after the last has begun.
    pub fn meet(&mut self, kernels: &[OpId], transfer_ns: i64) {
        let s = &mut self.scenario;
        let last_ns = kernels.iter().map(|&op| s.trace.ops[op].start_ns).max();
        for &id in kernels {
            let op = &mut s.trace.ops[id];
            (op.end_ns, op.timing) = (last_ns.unwrap_or(0) + transfer_ns, Timing::Timed);
            s.stream_free_ns[op.stream] = op.end_ns;
        }
    }

    /// All of `ranks` make the call, on this line.
    pub fn all_reduce(&mut self, ranks: &[usize], communicator: i64, line: u32, transfer_ns: i64) {
        let kernels = ranks.iter().map(|&rank| {
            self.rank(rank).at_line(line);
            self.call(rank, "AllReduce", communicator, 1 << 20, &[])
        });
        let kernels = Vec::from_iter(kernels);
        self.meet(&kernels, transfer_ns);
    }

    /// From now on the rank's thread is seen on this line.
    pub fn sample(&mut self, rank: usize, line: u32, state: ThreadState) {
        let s = self.rank(rank);
        let sample = Sample {
            time_ns: s.now_ns,
            thread: s.thread,
            stack: s.at_line(line).next_site(),
            state,
            holds_gil: false,
        };
        s.trace.samples.push(sample);
    }

    /// The job is stopped at `end_ns`, with each of `blocked` in a sync.
    pub fn time_out(&mut self, blocked: &[usize], end_ns: i64) {
        self.scenario.trace.run.ending = Some(Ending::Timeout);
        for &rank in blocked {
            let s = self.rank(rank);
            let call = s.sync_stream(s.legacy);
            let call = &mut s.trace.calls[call];
            (call.end_ns, call.outcome) = (end_ns, Outcome::UNFINISHED);
        }
    }

    pub fn finish(self) -> Trace {
        self.scenario.finish()
    }
}

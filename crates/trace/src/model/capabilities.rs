//! What was observed in a process. Readers ask this, and never which tool made the trace.

use super::{Process, ProcessId, Trace};

/// What the rows of one process can be trusted to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Capabilities {
    /// Its CUDA calls were watched. A process without this has threads and samples only.
    pub calls: bool,
    /// Its threads were sampled.
    pub samples: bool,
    /// Allocations, copies' ranges and kernels' pointers are there, so hazards can be looked for.
    pub addresses: bool,
    /// What kernels and the CPU touched was measured, where an operation says so.
    pub measured_accesses: bool,
    /// Each call says what it did, and each stream its kind. Without this, a call may have
    /// ordered work that no row shows.
    pub complete_order: bool,
    /// The program ran at close to its own pace.
    pub true_timings: bool,
    /// Calls have whole stacks, where they could be unwound.
    pub stacks: bool,
    /// The file has the symbols that follow a finished run. Without them a frame may lack its
    /// line, however the program was built.
    pub symbols: bool,
    /// It would say how it ended, so if it does not, it was killed or is still running.
    pub ending: bool,
    /// The hand-offs between its threads were recorded, and its long waits for locks.
    pub host_locks: bool,
}

impl Capabilities {
    /// Under `record`.
    pub const RECORDED: Self = Self {
        calls: true,
        samples: false,
        addresses: true,
        measured_accesses: false,
        complete_order: true,
        true_timings: true,
        stacks: true,
        symbols: true,
        ending: true,
        host_locks: false,
    };
    /// Under `check`.
    pub const CHECKED: Self = Self {
        measured_accesses: true,
        true_timings: false,
        ..Self::RECORDED
    };
    /// In a profiler's timeline.
    pub const IMPORTED: Self = Self {
        calls: true,
        samples: false,
        addresses: false,
        measured_accesses: false,
        complete_order: false,
        true_timings: true,
        stacks: false,
        symbols: false,
        ending: false,
        host_locks: false,
    };
    /// Seen only from outside, as a data loader's worker is.
    pub const SAMPLED: Self = Self {
        calls: false,
        samples: true,
        ..Self::IMPORTED
    };
}

impl Default for Capabilities {
    fn default() -> Self {
        Self::RECORDED
    }
}

impl Trace {
    #[inline]
    pub fn capabilities(&self, process: ProcessId) -> Capabilities {
        self.processes[process].capabilities
    }

    /// The processes whose CUDA calls were watched.
    pub fn cuda_processes(&self) -> impl Iterator<Item = (ProcessId, &Process)> {
        let processes = self.processes.iter_enumerated();
        processes.filter(|(_, process)| process.capabilities.calls)
    }

    /// Whether one of [`Self::cuda_processes`] has a capability. With none, whether one would have
    /// had it.
    pub fn any(&self, has: impl Fn(Capabilities) -> bool) -> bool {
        let mut own = self.cuda_processes().map(|(_, p)| p.capabilities);
        has(own.next().unwrap_or(self.run.capabilities)) || own.any(has)
    }

    /// Like [`Self::any`], for every process.
    pub fn all(&self, has: impl Fn(Capabilities) -> bool) -> bool {
        !self.any(|capabilities| !has(capabilities))
    }

    /// `check`, `record` or `import`: the first of these that saw any process. It is only a label.
    pub fn made_by(&self) -> &'static str {
        if self.any(|c| c.measured_accesses) {
            "check"
        } else if self.any(|c| c.addresses) {
            "record"
        } else {
            "import"
        }
    }
}

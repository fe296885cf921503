//! What was observed in a process. Readers ask this, and never which tool made the trace.

use super::{ProcessId, Trace};

/// What the rows of one process can be trusted to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Capabilities {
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
}

impl Capabilities {
    /// Under `record`.
    pub const RECORDED: Self = Self {
        addresses: true,
        measured_accesses: false,
        complete_order: true,
        true_timings: true,
        stacks: true,
        symbols: true,
        ending: true,
    };
    /// Under `check`.
    pub const CHECKED: Self = Self {
        measured_accesses: true,
        true_timings: false,
        ..Self::RECORDED
    };
    /// In a profiler's timeline.
    pub const IMPORTED: Self = Self {
        addresses: false,
        measured_accesses: false,
        complete_order: false,
        true_timings: true,
        stacks: false,
        symbols: false,
        ending: false,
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

    /// Whether some process has a capability. With no process, whether one would have had it.
    pub fn any(&self, has: impl Fn(Capabilities) -> bool) -> bool {
        let of_run = self.processes.is_empty().then_some(self.run.capabilities);
        let own = self.processes.iter().map(|process| process.capabilities);
        own.chain(of_run).any(has)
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

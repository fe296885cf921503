//! The reasons for a wait.

/// Why a call blocked, or an operation could not start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    PageableCopy,
    HostToHostCopy,
    SynchronousCopy,
    HostFunction,
    MemoryFree,
    LegacyStream,
    EventWait,
    ValueWait,
    ExplicitSync,
    HiddenSync,
    LaunchQueue,
    ModuleLoading,
    UnfinishedCall,
}

impl Cause {
    /// Each has a section of that name in `docs/stalls.md`.
    pub fn id(self) -> &'static str {
        match self {
            Self::PageableCopy => "pageable-copy",
            Self::HostToHostCopy => "host-to-host-copy",
            Self::SynchronousCopy => "synchronous-copy",
            Self::HostFunction => "host-function",
            Self::MemoryFree => "memory-free",
            Self::LegacyStream => "legacy-stream",
            Self::EventWait => "event-wait",
            Self::ValueWait => "value-wait",
            Self::ExplicitSync => "explicit-sync",
            Self::HiddenSync => "hidden-sync",
            Self::LaunchQueue => "launch-queue",
            Self::ModuleLoading => "module-loading",
            Self::UnfinishedCall => "unfinished-call",
        }
    }
}

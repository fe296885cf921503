//! Where things run.

use super::{CallId, ContextId, DeviceId, Ending, ProcessId, StreamKind};

#[derive(Debug, Clone, Default)]
pub struct Process {
    pub pid: u32,
    pub host: String,
    pub command: Vec<String>,
    pub rank: Option<u32>,
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone)]
pub struct Thread {
    pub process: ProcessId,
    pub os_id: u32,
    pub name: String,
}

/// A GPU as one process sees it.
#[derive(Debug, Clone)]
pub struct Device {
    pub process: ProcessId,
    pub ordinal: u32,
    pub name: String,
}

#[derive(Debug, Clone)]
pub struct Context {
    pub process: ProcessId,
    pub device: DeviceId,
    /// The primary context of a green one.
    pub parent: Option<ContextId>,
}

#[derive(Debug, Clone)]
pub struct Stream {
    pub context: ContextId,
    pub kind: StreamKind,
    pub priority: i32,
    /// The number that users and other tools see.
    pub number: u32,
    pub name: Option<String>,
    pub created_by: Option<CallId>,
    pub destroyed_by: Option<CallId>,
}

#[derive(Debug, Clone)]
pub struct Event {
    pub process: ProcessId,
    /// Another process may record it, unseen.
    pub shared: bool,
    pub created_by: Option<CallId>,
}

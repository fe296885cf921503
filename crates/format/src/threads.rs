//! What links one thread or process to another, outside CUDA's own order.

use crate::wire::Wire;

/// Something that the section's thread did or learnt at `stack`.
#[derive(Debug, Clone, Copy, PartialEq, Wire)]
pub struct Contact {
    /// When the record was made, which may be after what it tells of.
    pub time_ns: i64,
    pub stack: u32,
    pub kind: ContactKind,
}

/// What a [`Contact`] says. A channel or key is the same number in every process of a host.
#[derive(Debug, Clone, Copy, PartialEq, Wire)]
pub enum ContactKind {
    /// From `acquired_ns` on, this thread follows all that `thread` did before `released_ns`.
    /// Threads between the two are left out. Thread 0 stands for every thread of the host.
    Follows {
        thread: u32,
        by: Primitive,
        released_ns: i64,
        release_stack: u32,
        acquired_ns: i64,
    },
    /// Whoever receives from the channel later follows this thread.
    Sends {
        channel: u64,
        by: Primitive,
    },
    Receives {
        channel: u64,
        by: Primitive,
        acquired_ns: i64,
    },
    /// A long wait of `thread`, as of `until_ns`. A later record with the same start replaces it.
    Waits {
        thread: u32,
        by: Primitive,
        since_ns: i64,
        until_ns: i64,
        end: WaitEnd,
        /// The thread that it needs, or 0, and where that one took the lock or gave the signal.
        holder: u32,
        holder_stack: u32,
    },
    /// The allocation at `address` holds the same bytes as every other with this key.
    SharesMemory {
        address: u64,
        key: u64,
        role: Sharing,
    },
    SharesEvent {
        event: u64,
        key: u64,
        role: Sharing,
    },
}

/// The means by which threads wait for each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum Primitive {
    /// One that a library uses for its own ends.
    #[wire(unknown)]
    Incidental,
    Lock,
    ReadWriteLock,
    Condition,
    Semaphore,
    Barrier,
    Queue,
    Join,
    /// The creation of a thread.
    Start,
    /// Also what is built on one, such as a future. Only those that blocked are seen.
    Futex,
    Pipe,
    /// Any descriptor whose other end cannot be told.
    Socket,
    /// An exported handle came to the importer somehow.
    Handle,
    /// The recorder could not follow so far back, and takes the order for granted.
    Assumed,
    /// The thread polled memory until then, and so may have learnt anything.
    Polling,
}

impl Primitive {
    /// Whether the program means it to say that something may now be used. The others order
    /// threads just as well, but are often there for other reasons.
    pub fn is_deliberate(self) -> bool {
        use Primitive::{Assumed, Condition, Handle, Incidental, Polling, Socket, Start};
        !matches!(
            self,
            Incidental | Condition | Start | Socket | Handle | Assumed | Polling
        )
    }
}

/// What became of a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum WaitEnd {
    Pending,
    /// Its time ran out.
    GaveUp,
    #[wire(unknown)]
    Satisfied,
}

/// How a process comes by something that is shared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum Sharing {
    Export,
    Import,
    /// It maps the same pages twice.
    #[wire(unknown)]
    Alias,
}

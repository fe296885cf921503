//! Changes the ids and times in rows, which merging, sorting and shifting all come to. Each row
//! type lists its own beside its definition.

use super::*;

/// What becomes of one kind of id.
pub enum IdChange<Id> {
    /// This many rows come before.
    Offset(usize),
    Table(Table<Id, Id>),
}

impl<Id> Default for IdChange<Id> {
    fn default() -> Self {
        Self::Offset(0)
    }
}

/// A row that holds ids or times.
pub trait Renumber {
    fn renumber(&mut self, change: &Renumbering);
}

macro_rules! renumbering {
    ($($table:ident: $id:ty,)*) => {
        /// The default changes nothing.
        #[derive(Default)]
        pub struct Renumbering {
            pub shift_ns: i64,
            $(pub $table: IdChange<$id>,)*
        }

        $(impl Renumber for $id {
            #[inline]
            fn renumber(&mut self, change: &Renumbering) {
                *self = match &change.$table {
                    IdChange::Offset(rows) => (rows + self.index()).into(),
                    IdChange::Table(ids) => ids[*self],
                };
            }
        })*
    };
}

renumbering! {
    accesses: AccessesId,
    allocations: AllocationId,
    arguments: ArgumentsId,
    calls: CallId,
    contexts: ContextId,
    devices: DeviceId,
    events: EventId,
    executables: ExecutableId,
    gpus: GpuId,
    hosts: HostId,
    names: NameId,
    ops: OpId,
    processes: ProcessId,
    slices: SliceId,
    stacks: StackId,
    streams: StreamId,
    threads: ThreadId,
    works: WorkId,
}

/// Every signed number that is listed is a time. The greatest means "never", and stays.
impl Renumber for i64 {
    #[inline]
    fn renumber(&mut self, change: &Renumbering) {
        if *self != i64::MAX {
            *self = self.saturating_add(change.shift_ns);
        }
    }
}

impl<T: Renumber> Renumber for Option<T> {
    #[inline]
    fn renumber(&mut self, change: &Renumbering) {
        self.as_mut_slice().renumber(change);
    }
}

impl<T: Renumber> Renumber for [T] {
    #[inline]
    fn renumber(&mut self, change: &Renumbering) {
        self.iter_mut().for_each(|item| item.renumber(change));
    }
}

impl<T: Renumber, const COUNT: usize> Renumber for [T; COUNT] {
    fn renumber(&mut self, change: &Renumbering) {
        self[..].renumber(change);
    }
}

impl<T: Renumber> Renumber for Box<[T]> {
    fn renumber(&mut self, change: &Renumbering) {
        self[..].renumber(change);
    }
}

impl<Id, Row: Renumber> Renumber for Table<Id, Row> {
    fn renumber(&mut self, change: &Renumbering) {
        self.raw.renumber(change);
    }
}

/// Lists the fields of a struct that hold ids or times, or those of each variant of an enum.
macro_rules! renumber {
    ($row:ty: $($field:ident),+) => {
        renumber!($row { Self { $($field,)+ .. } => [$($field),+], });
    };
    ($row:ty { $($pattern:pat => [$($field:expr),*],)+ }) => {
        impl $crate::model::renumber::Renumber for $row {
            #[inline]
            fn renumber(&mut self, change: &$crate::model::renumber::Renumbering) {
                match self {
                    $($pattern => { $($field.renumber(change);)* })+
                }
            }
        }
    };
}

//! Typed indexes into the tables of a trace.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use std::hash::Hash;
use std::marker::PhantomData;
use std::num::NonZeroU32;

/// Rows, indexed by their own type of id.
pub type Table<Id, Row> = typed_index_collections::TiVec<Id, Row>;

macro_rules! ids {
    ($($name:ident),* $(,)?) => {$(
        /// An index into one table. Stored off by one, so that an `Option` of it takes four bytes too.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(NonZeroU32);

        impl $name {
            #[inline]
            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl From<usize> for $name {
            #[inline]
            fn from(index: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(index as u32))
            }
        }

        impl From<$name> for usize {
            #[inline]
            fn from(id: $name) -> usize {
                id.index()
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({})", stringify!($name), self.index())
            }
        }
    )*};
}

ids!(
    AccessesId,
    AllocationId,
    ArgumentsId,
    CallId,
    ContextId,
    DeviceId,
    EventId,
    ExecutableId,
    GpuId,
    HostId,
    NameId,
    OpId,
    ProcessId,
    SliceId,
    StackId,
    StreamId,
    ThreadId,
    WorkId,
);

/// A table that stores equal rows once.
#[derive(Debug, Clone)]
pub struct Interned<Id, Row> {
    rows: IndexSet<Row, FxBuildHasher>,
    id: PhantomData<Id>,
}

impl<Id, Row> Default for Interned<Id, Row> {
    fn default() -> Self {
        Self {
            rows: IndexSet::default(),
            id: PhantomData,
        }
    }
}

impl<Id: From<usize>, Row: Hash + Eq> Interned<Id, Row> {
    pub fn intern(&mut self, row: Row) -> Id {
        self.rows.insert_full(row).0.into()
    }

    /// Allocates only when the row is new.
    pub fn intern_ref<'a, Key>(&mut self, key: &'a Key) -> Id
    where
        Key: Hash + indexmap::Equivalent<Row> + ?Sized,
        Row: From<&'a Key>,
    {
        match self.rows.get_index_of(key) {
            Some(index) => index.into(),
            None => self.intern(key.into()),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Id, &Row)> {
        self.rows
            .iter()
            .enumerate()
            .map(|(index, row)| (index.into(), row))
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl<Id: Into<usize>, Row> std::ops::Index<Id> for Interned<Id, Row> {
    type Output = Row;

    #[inline]
    fn index(&self, id: Id) -> &Row {
        &self.rows[id.into()]
    }
}

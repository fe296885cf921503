//! What a call is, going by its name. This is the only place that reads a call's name for that.
//!
//! What a recorded call *did* is in its operations and host events. The class is for what those
//! leave open: an import's calls, a failed call, or which of two entry points was used.

use super::{Interned, NameId, Table};

/// What the name of an entry point says of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallClass {
    pub kind: CallKind,
    /// The name promises that the call does not block.
    pub is_async: bool,
}

/// The families of entry points that some reader tells apart, in either API.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CallKind {
    SyncContext,
    SyncStream,
    SyncEvent,
    /// It asks whether a stream or an event is done.
    Poll,
    Copy,
    Memset,
    /// Unregistering and unmapping are not among these.
    Free,
    /// Its failure is an answer, so libraries use it as a question.
    Probe,
    /// It repeats the result of an earlier call.
    LastError,
    /// It only looks up a string.
    ErrorText,
    Other,
}

/// How names begin, after the `cu` or `cuda`.
const STEMS: &[(&str, CallKind)] = &[
    ("CtxSynchronize", CallKind::SyncContext),
    ("DeviceSynchronize", CallKind::SyncContext),
    ("ExecutionCtxSynchronize", CallKind::SyncContext),
    ("ThreadSynchronize", CallKind::SyncContext),
    ("StreamSynchronize", CallKind::SyncStream),
    ("EventSynchronize", CallKind::SyncEvent),
    ("EventQuery", CallKind::Poll),
    ("StreamQuery", CallKind::Poll),
    ("Memcpy", CallKind::Copy),
    ("Memset", CallKind::Memset),
    ("Free", CallKind::Free),
    ("MemFree", CallKind::Free),
    ("ArrayDestroy", CallKind::Free),
    ("MipmappedArrayDestroy", CallKind::Free),
    ("CtxGetDevice", CallKind::Probe),
    // Libraries ask this of each kernel, to learn which were built for the device.
    ("FuncGetAttribute", CallKind::Probe),
    ("GetDriverEntryPoint", CallKind::Probe),
    ("GetExportTable", CallKind::Probe),
    ("GetProcAddress", CallKind::Probe),
    ("LibraryGet", CallKind::Probe),
    ("MemGetAddressRange", CallKind::Probe),
    ("ModuleGet", CallKind::Probe),
    ("PointerGetAttribute", CallKind::Probe),
    ("GetLastError", CallKind::LastError),
    ("PeekAtLastError", CallKind::LastError),
    ("GetErrorName", CallKind::ErrorText),
    ("GetErrorString", CallKind::ErrorText),
];

impl CallClass {
    pub fn of(name: &str) -> Self {
        let stem = name.trim_start_matches(|c: char| c.is_ascii_lowercase());
        let known = STEMS.iter().find(|(start, _)| stem.starts_with(start));
        Self {
            kind: known.map_or(CallKind::Other, |&(_, kind)| kind),
            is_async: stem.contains("Async"),
        }
    }

    /// Whether waiting is what the call is for.
    pub fn is_sync(self) -> bool {
        use CallKind::{SyncContext, SyncEvent, SyncStream};
        matches!(self.kind, SyncContext | SyncStream | SyncEvent)
    }
}

/// Every text of a trace, stored once and classified once.
#[derive(Debug, Clone, Default)]
pub struct Names {
    texts: Interned<NameId, Box<str>>,
    classes: Table<NameId, CallClass>,
}

impl Names {
    pub fn intern(&mut self, text: Box<str>) -> NameId {
        let id = self.texts.intern(text);
        self.classify(id)
    }

    /// Allocates only when the text is new.
    pub fn intern_ref(&mut self, text: &str) -> NameId {
        let id = self.texts.intern_ref(text);
        self.classify(id)
    }

    fn classify(&mut self, id: NameId) -> NameId {
        if id == self.classes.next_key() {
            self.classes.push(CallClass::of(&self.texts[id]));
        }
        id
    }

    /// The class of the calls that have this name.
    #[inline]
    pub fn class(&self, id: NameId) -> CallClass {
        self.classes[id]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (NameId, &Box<str>)> {
        self.texts.iter()
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }
}

impl std::ops::Index<NameId> for Names {
    type Output = str;

    #[inline]
    fn index(&self, id: NameId) -> &str {
        &self.texts[id]
    }
}

#[cfg(test)]
mod tests {
    use super::{CallClass, CallKind::*, Names};

    #[test]
    fn versions_suffixes_and_either_api_give_one_class_and_graph_nodes_none() {
        let mut names = Names::default();
        for (name, kind, is_async) in [
            ("cudaDeviceSynchronize", SyncContext, false),
            ("cuCtxSynchronize_v2", SyncContext, false),
            ("cudaStreamSynchronize_ptsz_v7000", SyncStream, false),
            ("cudaEventQuery", Poll, false),
            ("cuMemcpyHtoD_v2", Copy, false),
            ("cudaMemcpy2DAsync", Copy, true),
            ("cuMemsetD32Async", Memset, true),
            ("cuMemFreeHost", Free, false),
            ("cudaFreeAsync", Free, true),
            ("cudaPointerGetAttributes", Probe, false),
            ("cudaPeekAtLastError", LastError, false),
            ("cuMemUnmap", Other, false),
            ("cudaGraphAddMemcpyNode", Other, false),
            ("cuGraphAddMemFreeNode", Other, false),
            ("cudaDeviceSynchronize", SyncContext, false),
        ] {
            let id = names.intern_ref(name);
            assert_eq!(names.class(id), CallClass { kind, is_async }, "{name}");
        }
    }
}

//! The fix, in the words of CUDA or of the framework.

use super::{EventUse, Scene};
use crate::hazards::words::{Dialect, stream_of};
use streamscope_trace::{Framework, Memory, OpId, SourceOrder, StreamKind, WorkKind};

impl Scene<'_> {
    pub(super) fn stream_fix(&self, record: Option<EventUse>) -> String {
        let (after, before) = (self.anchor(self.earlier), self.anchor(self.later));
        let from = stream_of(self.trace, self.first);
        let to = stream_of(self.trace, self.later.op.unwrap_or(self.first));
        let wait = match (self.case.dialect(), record) {
            (Dialect::Cuda, Some(record)) => {
                let at = self.at(record.op);
                return format!(
                    "before {before}, make {to} wait for the event recorded{at} (`cudaStreamWaitEvent`)"
                );
            }
            (Dialect::Cuda, None) => {
                return format!(
                    "record an event on {from} after {after} (`cudaEventRecord`), and make {to} wait for it before {before} (`cudaStreamWaitEvent`)"
                );
            }
            (Dialect::Framework(framework), _) => self.python_wait(framework),
        };
        format!("before {before}, call {wait}")
    }

    /// `side.wait_stream(main)`, and which stream each name stands for.
    fn python_wait(&self, framework: Framework) -> String {
        let second = self.later.op.unwrap_or(self.first);
        let [from, to] = self.python_streams();
        let call = match framework {
            Framework::PyTorch => format!("{to}.wait_stream({from})"),
            Framework::CuPy => format!("{to}.wait_event({from}.record())"),
        };
        let (waiter, awaited) = (
            stream_of(self.trace, second),
            stream_of(self.trace, self.first),
        );
        format!("`{call}`, where `{to}` is {waiter} and `{from}` is {awaited}")
    }

    fn python_streams(&self) -> [&'static str; 2] {
        let is_default =
            |op: OpId| self.trace.streams[self.trace.ops[op].stream].kind == StreamKind::Legacy;
        match (
            is_default(self.first),
            self.later.op.is_some_and(is_default),
        ) {
            (true, false) => ["main", "side"],
            (false, true) => ["side", "main"],
            _ => ["first", "second"],
        }
    }

    pub(super) fn recycling_fix(&self) -> String {
        let Dialect::Framework(framework) = self.case.dialect() else {
            return self.stream_fix(None);
        };
        let (name, wait) = (
            self.case.buffer_name().unwrap_or("x"),
            self.python_wait(framework),
        );
        let (after, before) = (self.anchor(self.earlier), self.anchor(self.later));
        match framework {
            Framework::PyTorch => {
                let [user, _] = self.python_streams();
                format!(
                    "call `{name}.record_stream({user})` after {after}; or, before {before}, call {wait}"
                )
            }
            Framework::CuPy => format!("before `{name}` is dropped, call {wait}"),
        }
    }

    pub(super) fn host_fix(&self, record: Option<EventUse>) -> String {
        let (after, before) = (self.anchor(self.earlier), self.anchor(self.later));
        let call = match self.case.dialect() {
            Dialect::Cuda => "`cudaEventSynchronize`",
            Dialect::Framework(_) => "`event.synchronize()`",
        };
        match record {
            Some(record) => format!(
                "before {before}, wait for the event recorded{} ({call})",
                self.at(record.op)
            ),
            None => {
                let stream = stream_of(self.trace, self.first);
                format!(
                    "record an event on {stream} after {after}, and wait for it before {before} ({call})"
                )
            }
        }
    }

    pub(super) fn early_copy_fix(&self) -> String {
        let copy = self.later.op.map(|op| &self.trace.work(op).kind);
        match copy {
            Some(WorkKind::Copy(copy)) if copy.source_order != SourceOrder::Stream => {
                "give this copy `cudaMemcpySrcAccessOrderStream`".into()
            }
            Some(WorkKind::Copy(copy))
                if copy.source == Memory::Pageable && !copy.destination.is_host() =>
            {
                let pin = match self.case.dialect() {
                    Dialect::Cuda => "`cudaMallocHost` or `cudaHostRegister`",
                    Dialect::Framework(Framework::PyTorch) => "`pin_memory()`",
                    Dialect::Framework(Framework::CuPy) => "`cupyx.empty_pinned`",
                };
                format!("pin the source ({pin}), so that the copy reads it in stream order")
            }
            _ => self.host_fix(self.proven_record()),
        }
    }
}

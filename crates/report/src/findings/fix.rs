//! The fix for a conflict, in the words of the user's language or framework.

use super::conflict::Case;
use super::names;
use crate::dialect::Dialect::{Cpp, CuPy, Jax, PyTorch, Python, Rust, Triton};
use streamscope_analysis::hazards::{Conflict, Fix, Party};
use streamscope_trace::{OpId, StreamKind};

impl Case<'_> {
    pub fn fix(&self, fix: Fix, also_reversed: bool) -> String {
        let (trace, Conflict { earlier, later, .. }) = (self.trace, self.conflict);
        let (first, second) = (self.phrase(earlier), self.phrase(later));
        let text = match fix {
            Fix::StreamWait(record) => self.stream_wait(record),
            Fix::HostWait(record) => self.host_wait(record),
            Fix::MoveWaitAfter(record) => {
                format!("move the wait after the record{}", self.at(record))
            }
            Fix::HoldBlock => self.hold_block(),
            Fix::PinSource => {
                let pin = match self.dialect {
                    Cpp => "`cudaMallocHost` or `cudaHostRegister`",
                    Rust => "`alloc_pinned`",
                    PyTorch | Triton => "`pin_memory()`",
                    CuPy => "`cupyx.empty_pinned`",
                    Jax | Python => "a page-locked host array",
                };
                format!("pin the source ({pin}), so that the copy reads it in stream order")
            }
            Fix::ReadInStreamOrder => match self.dialect {
                Rust => "give this copy `CU_MEMCPY_SRC_ACCESS_ORDER_STREAM`".into(),
                _ => "give this copy `cudaMemcpySrcAccessOrderStream`".into(),
            },
            Fix::FreeLater => {
                let free = names::at_place(trace, earlier.stack(trace), later.stack(trace));
                format!("free the memory only after this use; the free{free} comes too soon")
            }
            Fix::HandOverLater { release, cover } => self.hand_over_later(release, cover),
            Fix::OrderThreads(cover) => self.order_threads(cover),
            Fix::SplitBatch => "submit the two in separate batches".into(),
            Fix::AddGraphEdge => {
                let how = match self.dialect {
                    Cpp => {
                        "`cudaGraphAddDependencies`, or in a capture an event between their streams"
                    }
                    PyTorch | Triton => "in the capture, `wait_stream` between their streams",
                    CuPy => "in the capture, `wait_event` between their streams",
                    Rust | Jax | Python => "in the capture, an event between their streams",
                };
                format!("make the node of {second} depend on that of {first}: {how}")
            }
        };
        match also_reversed {
            true => {
                format!("{text}; in the next round {first} must wait for {second} in the same way")
            }
            false => text,
        }
    }

    /// The line before or after which a call can be added. For a node it is the graph's launch.
    fn anchor(&self, party: &Party) -> String {
        let trace = self.trace;
        let launch = party.op.and_then(|op| trace.graph_launch_of(op));
        let (stack, fallback) = match (launch, party.op) {
            (Some(launch), _) => (trace.calls[launch.call].stack, "the graph's launch".into()),
            (None, Some(op)) => (trace.ops[op].stack, self.phrase(party)),
            (None, None) if party.on_host => (party.stack(trace), "the CPU's access".into()),
            (None, None) => (party.stack(trace), self.phrase(party)),
        };
        names::place(trace, stack, self.conflict.later.stack(trace)).unwrap_or(fallback)
    }

    fn anchors(&self) -> [String; 2] {
        [&self.conflict.earlier, &self.conflict.later].map(|party| self.anchor(party))
    }

    fn streams(&self) -> [String; 2] {
        [&self.conflict.earlier, &self.conflict.later].map(|party| self.stream(party))
    }

    fn stream_wait(&self, record: Option<OpId>) -> String {
        let ([after, before], [from, to]) = (self.anchors(), self.streams());
        let [records, waits] = match self.dialect {
            PyTorch | Triton | CuPy if self.is_across_processes() => ["", " (`wait_event`)"],
            PyTorch | Triton | CuPy => {
                return format!("before {before}, call {}", self.one_call_wait());
            }
            Cpp => [" (`cudaEventRecord`)", " (`cudaStreamWaitEvent`)"],
            Rust => [" (`record_event`)", " (`stream.wait(&event)`)"],
            Jax | Python => ["", ""],
        };
        match record.map(|record| self.at(record)) {
            Some(at) => {
                format!("before {before}, make {to} wait for the event recorded{at}{waits}")
            }
            None => format!(
                "record an event on {from} after {after}{records}, and make {to} wait for it \
                 before {before}{waits}"
            ),
        }
    }

    /// `side.wait_stream(main)`, and which stream each name stands for.
    fn one_call_wait(&self) -> String {
        let ([from, to], [awaited, waiter]) = (self.stream_variables(), self.streams());
        let call = match self.dialect {
            CuPy => format!("{to}.wait_event({from}.record())"),
            _ => format!("{to}.wait_stream({from})"),
        };
        format!("`{call}`, where `{to}` is {waiter} and `{from}` is {awaited}")
    }

    fn stream_variables(&self) -> [&'static str; 2] {
        let (trace, parties) = (self.trace, [self.conflict.earlier, self.conflict.later]);
        let is_default = |op: OpId| trace.streams[trace.ops[op].stream].kind == StreamKind::Legacy;
        match parties.map(|party| party.op.is_some_and(is_default)) {
            [true, false] => ["main", "side"],
            [false, true] => ["side", "main"],
            _ => ["first", "second"],
        }
    }

    fn hold_block(&self) -> String {
        let name = self.buffer_name().unwrap_or("x".into());
        let ([after, before], [user, _]) = (self.anchors(), self.stream_variables());
        let wait = self.one_call_wait();
        match self.dialect {
            PyTorch | Triton => format!(
                "call `{name}.record_stream({user})` after {after}; or, before {before}, call {wait}"
            ),
            CuPy => format!("before `{name}` is dropped, call {wait}"),
            Cpp | Rust | Jax | Python => self.stream_wait(None),
        }
    }

    fn host_wait(&self, record: Option<OpId>) -> String {
        let ([after, before], [stream, _]) = (self.anchors(), self.streams());
        let call = match self.dialect {
            Cpp => "`cudaEventSynchronize`",
            Jax => {
                return format!(
                    "before {before}, call `block_until_ready()` on the result of {after}"
                );
            }
            Rust | PyTorch | Triton | CuPy | Python => "`event.synchronize()`",
        };
        match record.map(|record| self.at(record)) {
            Some(at) => format!("before {before}, wait for the event recorded{at} ({call})"),
            None => format!(
                "record an event on {stream} after {after}, and wait for it before {before} ({call})"
            ),
        }
    }
}

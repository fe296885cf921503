//! Rows that stand for spans too many to load, so that an outline is drawn like any other trace.

use super::ProcessLoader;
use super::works::Accesses;
use crate::*;
use rustc_hash::FxHashMap;
use streamscope_format::index::{Label, Lane};
use streamscope_format::{self as wire};

/// It is as long as its spans were together, and is named after the longest.
#[derive(Debug, Clone, Copy)]
pub struct StandIn {
    pub lane: Lane,
    pub label: Label,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl ProcessLoader<'_> {
    pub(super) fn add_stand_ins(&mut self, trace: &mut Builder) {
        let (source, mut works) = (self.source, FxHashMap::default());
        for stand_in in &source.stand_ins {
            let start_ns = self.clock.at(stand_in.start_ns);
            let end_ns = self.clock.at(stand_in.end_ns);
            match (stand_in.lane, stand_in.label) {
                (Lane::Calls(thread), Label::Call(name)) => {
                    let call = Call {
                        start_ns,
                        end_ns,
                        name: self.definitions.name(trace, name),
                        thread: self.definitions.thread(trace, thread).id,
                        stack: None,
                        outcome: Outcome::SUCCESS,
                        api: Api::Runtime,
                        depth: 0,
                    };
                    trace.calls.push(call);
                }
                (Lane::Slices(thread), Label::Slice { name, kind }) => {
                    let name = self.definitions.name(trace, name);
                    let thread = self.definitions.thread(trace, thread).id;
                    trace.add_slice(thread, kind, name, start_ns..end_ns);
                }
                (Lane::Work(stream), label) => {
                    let op = Op {
                        start_ns,
                        end_ns,
                        stream: self.definitions.stream(trace, stream),
                        call: None,
                        stack: None,
                        work: *(works.entry(label)).or_insert_with(|| self.work_of(trace, label)),
                        accesses: None,
                        timing: Timing::Timed,
                        measured: false,
                        is_system_scoped: false,
                        joins_batch: false,
                    };
                    trace.ops.push(op);
                }
                _ => {}
            }
        }
    }

    fn work_of(&mut self, trace: &mut Builder, label: Label) -> WorkId {
        let kind = match label {
            Label::Kernel(name) => {
                let kernel = wire::Kernel {
                    name,
                    grid: [0; 3],
                    block: [0; 3],
                    dynamic_shared_bytes: 0,
                    programmatic: false,
                    early_event: 0,
                    pointers: Default::default(),
                };
                let work = self.kernel(trace, &kernel, &mut Accesses::new());
                return trace.works.intern(work);
            }
            Label::Copy {
                source,
                destination,
            } => WorkKind::Copy(Transfer {
                bytes: 0,
                source,
                destination,
                synchronous: false,
                sync_memops: false,
                peers: None,
                source_order: SourceOrder::Stream,
            }),
            Label::Memset => WorkKind::Memset {
                bytes: 0,
                memory: Memory::Device,
                completes: false,
            },
            _ => WorkKind::Opaque,
        };
        trace.add_work(None, kind)
    }
}

//! Keeps each event that matters as one small row, on the file's clock.

use super::class::{Class, WorkClass, classify};
use super::event::{self, Args, CallArgs, DeviceArgs, Event, known, word};
use super::places::{Label, Places};
use super::slices::{self, Details};
use super::text::{Fault, cause_of, first_value};
use crate::dialect::{self, sync};
use crate::imported::{Correlation, Sequence};
use rustc_hash::FxHashMap;
use std::num::NonZeroU64;
use streamscope_trace::names::KernelName;
use streamscope_trace::*;

/// The events of a file, before they are joined.
#[derive(Default)]
pub struct Rows {
    /// It has the slices and the interned tables so far.
    pub trace: Builder,
    pub places: Places,
    pub calls: Vec<(Call, Correlation)>,
    pub ops: Vec<(Op, Correlation)>,
    pub syncs: Vec<Sync>,
    /// Of kernels, where the file says.
    pub needs: FxHashMap<WorkId, BlockNeeds>,
    /// One for each slice.
    pub sequences: Vec<Option<Sequence>>,
    /// The first start and the last end, of the events whose `ts` is not 0.
    pub extent_ns: Option<(i64, i64)>,
    /// The last end of the others.
    pub end_from_zero_ns: Option<i64>,
    /// Ends without a begin, and complete events whose duration is missing or negative.
    pub flawed_events: u64,
}

impl Rows {
    /// The profiler writes a `ts` of 0 where it has none, on a clock that began days or decades ago.
    pub fn zero_is_no_time(&self) -> bool {
        const HOUR_NS: i64 = 3_600_000_000_000;
        (self.extent_ns).is_some_and(|(first_ns, _)| first_ns > HOUR_NS)
    }
}

/// A `cuda_sync` event, which says what a call waited for.
pub struct Sync {
    pub correlation: Correlation,
    pub polled: bool,
    pub kind: SyncKind,
}

/// What was waited for. For `StreamWait` it is a stream that waits, and otherwise the host.
pub enum SyncKind {
    Stream(StreamId),
    Context(ContextId),
    Event(Option<Recording>),
    StreamWait(StreamId, Option<Recording>),
}

/// The record that a wait is for.
#[derive(Clone, Copy)]
pub struct Recording {
    pub stream_number: u32,
    pub correlation: NonZeroU64,
}

/// Its position among the begins, and its text.
type Begin = (u64, Box<str>);

/// Takes events in the file's order, and pairs begins with ends.
#[derive(Default)]
pub struct Collector {
    rows: Rows,
    /// By track, the begins that have not ended.
    open: FxHashMap<[Label; 2], Vec<Begin>>,
    begins: u64,
    /// Short and full, by the name in the file.
    kernel_names: FxHashMap<NameId, [NameId; 2]>,
}

#[derive(Clone, Copy)]
struct Span {
    start_ns: i64,
    end_ns: i64,
    finished: bool,
}

fn correlation(value: Option<event::Integer>) -> Correlation {
    known(value).and_then(NonZeroU64::new)
}

impl Collector {
    /// Takes the event that `text` starts with, and returns its length.
    pub fn add(&mut self, text: &str) -> Result<usize, Fault> {
        let (event, length) = first_value(text)?;
        (self.add_event(&event, &text[..length])).map_err(Fault::Meaning)?;
        Ok(length)
    }

    /// Ends what is still open where the trace ends.
    pub fn finish(mut self) -> Result<Rows, String> {
        let mut open: Vec<_> = std::mem::take(&mut self.open)
            .into_values()
            .flatten()
            .collect();
        open.sort_unstable_by_key(|&(position, _)| position);
        let end_ns = self.rows.extent_ns.map(|(_, end_ns)| end_ns);
        let from_zero_ns = self
            .rows
            .end_from_zero_ns
            .filter(|_| !self.rows.zero_is_no_time());
        let end_ns = end_ns.max(from_zero_ns).unwrap_or(0);
        for (_, begin) in open {
            self.close(&begin, end_ns, false)?;
        }
        Ok(self.rows)
    }

    fn add_event(&mut self, event: &Event, text: &str) -> Result<(), String> {
        match &*event.ph {
            "M" => self.rows.places.add_metadata(event),
            phase @ ("X" | "i" | "I") => {
                let start_ns = event.time_ns()?;
                let duration_ns = event.duration_ns(start_ns)?.filter(|&ns| ns >= 0);
                self.rows.flawed_events += u64::from(phase == "X" && duration_ns.is_none());
                let end_ns = start_ns + duration_ns.unwrap_or(0);
                self.add_span(
                    event,
                    Span {
                        start_ns,
                        end_ns,
                        finished: true,
                    },
                )
            }
            "B" => {
                let start_ns = event.time_ns()?;
                if !matches!(classify(event), Class::Ignored) {
                    self.cover(start_ns, start_ns);
                }
                self.begins += 1;
                let open = self.open.entry(self.rows.places.track(event)).or_default();
                open.push((self.begins, text.into()));
                Ok(())
            }
            "E" => {
                let end_ns = event.time_ns()?;
                match self
                    .open
                    .get_mut(&self.rows.places.track(event))
                    .and_then(Vec::pop)
                {
                    Some((_, begin)) if event.has_args() => {
                        let whole =
                            event::joined(&begin, text).map_err(|error| cause_of(&error))?;
                        self.close(&whole, end_ns, true)?;
                    }
                    Some((_, begin)) => self.close(&begin, end_ns, true)?,
                    None => self.rows.flawed_events += 1,
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, begin: &str, end_ns: i64, finished: bool) -> Result<(), String> {
        let event: Event = serde_json::from_str(begin).map_err(|error| cause_of(&error))?;
        let start_ns = event.time_ns()?;
        self.rows.flawed_events += u64::from(finished && end_ns < start_ns);
        self.add_span(
            &event,
            Span {
                start_ns,
                end_ns: end_ns.max(start_ns),
                finished,
            },
        )
    }

    fn cover(&mut self, start_ns: i64, end_ns: i64) {
        if start_ns == 0 {
            self.rows.end_from_zero_ns = self.rows.end_from_zero_ns.max(Some(end_ns));
            return;
        }
        let extent = self.rows.extent_ns.get_or_insert((start_ns, end_ns));
        *extent = (extent.0.min(start_ns), extent.1.max(end_ns));
    }

    fn add_span(&mut self, event: &Event, span: Span) -> Result<(), String> {
        match (classify(event), &event.args) {
            (Class::Call(api), Args::Call(args)) => self.add_call(event, span, api, args),
            (Class::Call(api), _) => self.add_call(event, span, api, &event.args()?),
            (Class::Work(class), Args::Device(args)) => self.add_work(event, span, class, args),
            (Class::Work(class), _) => self.add_work(event, span, class, &event.args()?),
            (Class::Slice(kind), _) => self.add_slice(event, span, kind),
            (Class::Sync, _) => {
                self.add_sync(event, &event.args()?);
                return Ok(());
            }
            (Class::Ignored, _) => return Ok(()),
        }
        self.cover(span.start_ns, span.end_ns);
        Ok(())
    }

    fn add_call(&mut self, event: &Event, span: Span, api: Api, args: &CallArgs) {
        let Rows {
            trace,
            places,
            calls,
            ..
        } = &mut self.rows;
        let stack = word(&args.function).map(|function| {
            let frame = Frame {
                function: trace.names.intern_ref(function),
                file: word(&args.file).map(|file| trace.names.intern_ref(file)),
                line: known(args.line).unwrap_or(0),
                module: None,
                is_python: word(&args.file).is_some_and(|file| file.ends_with(".py")),
                is_user: true,
            };
            trace.stacks.push(None, frame)
        });
        let outcome = if span.finished && !args.unfinished {
            known(args.result).map_or(Outcome::SUCCESS, Outcome)
        } else {
            Outcome::UNFINISHED
        };
        let call = Call {
            start_ns: span.start_ns,
            end_ns: span.end_ns,
            name: trace.names.intern_ref(event.name()),
            thread: places.thread(event),
            stack,
            outcome,
            api,
            depth: 0,
        };
        calls.push((call, correlation(args.correlation)));
    }

    fn add_work(&mut self, event: &Event, span: Span, class: WorkClass, args: &DeviceArgs) {
        let work = self.work(event.name(), class, args);
        let Rows {
            trace,
            places,
            ops,
            needs,
            ..
        } = &mut self.rows;
        if let WorkKind::Kernel(kernel) = &trace.works[work].kind
            && let Some(registers_per_thread) = known(args.registers)
            && let Some(shared_bytes) = known::<u32>(args.shared_bytes)
        {
            let block = BlockNeeds {
                threads: kernel.threads(),
                dynamic_shared_bytes: kernel.dynamic_shared_bytes,
                static_shared_bytes: shared_bytes.saturating_sub(kernel.dynamic_shared_bytes),
                registers_per_thread,
            };
            needs.insert(work, block);
        }
        let op = Op {
            start_ns: span.start_ns,
            end_ns: span.end_ns,
            stream: places.stream(event, args),
            call: None,
            stack: None,
            work,
            accesses: None,
            timing: if span.finished && !args.unfinished {
                Timing::Timed
            } else {
                Timing::Running
            },
            measured: false,
            is_system_scoped: false,
            joins_batch: false,
        };
        ops.push((op, correlation(args.correlation)));
    }

    fn work(&mut self, name: &str, class: WorkClass, args: &DeviceArgs) -> WorkId {
        let names = &mut self.rows.trace.names;
        let bytes = known(args.bytes).unwrap_or(0);
        let (name, kind) = match class {
            WorkClass::Kernel => {
                let spelled = self.kernel_names.entry(names.intern_ref(name));
                let [name, full_name] = *spelled.or_insert_with(|| {
                    let KernelName { short, full } = KernelName::new(name);
                    [short, full].map(|name| names.intern(name.into()))
                });
                let extent = |axes: Option<[_; 3]>| {
                    axes.map_or([0; 3], |axes| {
                        axes.map(|axis| known(Some(axis)).unwrap_or(0))
                    })
                };
                let kind = WorkKind::Kernel(Kernel {
                    full_name,
                    grid: extent(args.grid),
                    block: extent(args.block),
                    dynamic_shared_bytes: known(args.dynamic_shared_bytes).unwrap_or(0),
                    programmatic: args.programmatic,
                    early_event: None,
                });
                (Some(name), kind)
            }
            WorkClass::Copy => {
                let [source, destination] = dialect::copy_ends(name);
                let transfer = Transfer {
                    bytes,
                    source,
                    destination,
                    synchronous: false,
                    sync_memops: false,
                    peers: self.rows.places.peers(args),
                    source_order: SourceOrder::Stream,
                };
                (None, WorkKind::Copy(transfer))
            }
            WorkClass::Memset => {
                let memory = dialect::memset_target(name);
                (
                    None,
                    WorkKind::Memset {
                        bytes,
                        memory,
                        completes: false,
                    },
                )
            }
            WorkClass::HostFunction => (Some(names.intern_ref(name)), WorkKind::HostFunction),
            WorkClass::Other => (Some(names.intern_ref(name)), WorkKind::Opaque),
        };
        self.rows.trace.add_work(name, kind)
    }

    fn add_slice(&mut self, event: &Event, span: Span, kind: SliceKind) {
        let Rows {
            trace,
            places,
            sequences,
            ..
        } = &mut self.rows;
        let details = Details::of(event, trace);
        sequences.push(details.sequence());
        let Details {
            domain, arguments, ..
        } = details;
        let (kind, name) = slices::refine(kind, event.name());
        let name = trace.names.intern_ref(name);
        let slice = trace.add_slice(places.thread(event), kind, name, span.start_ns..span.end_ns);
        trace.slices[slice].domain = domain;
        trace.slices[slice].arguments = trace.add_arguments(&arguments);
    }

    fn add_sync(&mut self, event: &Event, args: &DeviceArgs) {
        let Rows { places, syncs, .. } = &mut self.rows;
        let recording = known(args.wait_on_stream)
            .zip(correlation(args.record_correlation))
            .map(|(stream_number, correlation)| Recording {
                stream_number,
                correlation,
            });
        let kind = match event.name() {
            sync::STREAM => SyncKind::Stream(places.stream(event, args)),
            sync::CONTEXT => SyncKind::Context(places.context(event, args)),
            sync::EVENT => SyncKind::Event(recording),
            sync::STREAM_WAIT => SyncKind::StreamWait(places.stream(event, args), recording),
            _ => return,
        };
        syncs.push(Sync {
            correlation: correlation(args.correlation),
            polled: args.polled,
            kind,
        });
    }
}

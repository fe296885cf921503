//! What decides a span's colour.

use super::span::share_of_call;
use super::{Extent, Role};
use std::collections::HashMap;
use streamscope_analysis::collectives::is_nccl_kernel;
use streamscope_analysis::idle::{Idle, Use};
use streamscope_trace::{
    Api, Call, NameId, Op, OpId, Outcome, SliceId, SliceKind, Table, ThreadState, Timing, Trace,
    Value, WorkId, WorkKind,
};

/// A family of colours, and its entry in the legend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Kernel,
    Communication,
    Upload,
    Download,
    DeviceCopy,
    HostCopy,
    Memset,
    HostFunction,
    Opaque,
    RuntimeCall,
    DriverCall,
    SyncCall,
    FailedCall,
    Range,
    /// A range whose tone is an index into the colours that the program chose.
    Coloured,
    Operator,
    Module,
    UserFunction,
    LibraryFunction,
    /// The tone is the cause.
    Idle,
    /// The tone is the state.
    State,
    /// The tone tells neighbours, slow steps and warm-up apart.
    Step,
    Record,
    Wait,
    Mark,
}

impl Kind {
    pub const COUNT: usize = Self::Mark as usize + 1;

    fn is_mark(self) -> bool {
        matches!(self, Self::Record | Self::Wait | Self::Mark)
    }
}

/// A kind, and one of its colours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ink {
    pub kind: Kind,
    pub tone: u8,
}

impl Ink {
    pub const TONES: usize = 12;
    pub const SLOW_STEP: Self = Self::new(Kind::Step, 2);
    pub const WARM_UP_STEP: Self = Self::new(Kind::Step, 3);

    pub const fn new(kind: Kind, tone: u8) -> Self {
        Self { kind, tone }
    }

    pub fn named(kind: Kind, name: &str) -> Self {
        Self::new(kind, tone_of(name))
    }

    pub fn of_state(state: ThreadState) -> Self {
        let tone = match state {
            ThreadState::Running => 0,
            ThreadState::WaitingForGil => 2,
            _ => 1,
        };
        Self::new(Kind::State, tone)
    }

    pub fn of_use(used: Use) -> Self {
        let tone = match used {
            Use::Compute => return Kind::Kernel.into(),
            Use::Communication => return Kind::Communication.into(),
            Use::Copies => return Kind::Upload.into(),
            Use::Idle(Idle::DataLoading) => 0,
            Use::Idle(Idle::HostCode) => 1,
            Use::Idle(Idle::GarbageCollection) => 2,
            Use::Idle(Idle::Gil) => 3,
            Use::Idle(Idle::HostWait) => 4,
            Use::Idle(Idle::Compilation) => 5,
            Use::Idle(Idle::LaunchBound) => 6,
            Use::Idle(Idle::Stall(_)) => 7,
            Use::Idle(Idle::Straggler) => 8,
            Use::OtherProcess => 9,
            Use::Unexplained => 10,
        };
        Self::new(Kind::Idle, tone)
    }
}

impl From<Kind> for Ink {
    fn from(kind: Kind) -> Self {
        Self::new(kind, 0)
    }
}

/// FNV-1a, which unlike a hasher of the standard library is the same in every run and release.
fn tone_of(name: &str) -> u8 {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    ((name.bytes().fold(0x811c_9dc5, step) >> 8) % Ink::TONES as u32) as u8
}

/// What is worked out once per name or work, so that no frame looks at a string to pick a colour.
#[derive(Debug)]
pub struct Inks {
    works: Table<WorkId, Ink>,
    name_is_sync: Vec<bool>,
    name_tones: Vec<u8>,
    /// For each list of arguments, the place in `colours` of the one that it names.
    argument_colours: Vec<Option<u8>>,
    /// Those that the program gave its ranges, as `0xrrggbb`. Past 256, ranges get ours.
    pub colours: Vec<u32>,
}

impl Inks {
    pub fn new(trace: &Trace) -> Self {
        let works = trace.works.iter().map(|(_, work)| match &work.kind {
            WorkKind::Kernel(_) => match trace.name(work.name) {
                name if is_nccl_kernel(trace, work) => Ink::named(Kind::Communication, name),
                name => Ink::named(Kind::Kernel, name),
            },
            WorkKind::Graph => Ink::named(Kind::Kernel, trace.name(work.name)),
            WorkKind::Copy(copy) => match (copy.source.is_host(), copy.destination.is_host()) {
                (true, true) => Kind::HostCopy.into(),
                (true, false) => Kind::Upload.into(),
                (false, true) => Kind::Download.into(),
                (false, false) => Kind::DeviceCopy.into(),
            },
            WorkKind::Memset { .. } => Kind::Memset.into(),
            WorkKind::HostFunction => Kind::HostFunction.into(),
            WorkKind::Opaque => Kind::Opaque.into(),
            WorkKind::RecordEvent(_) | WorkKind::WriteValue { .. } => Kind::Record.into(),
            WorkKind::WaitEvent(_) | WorkKind::WaitValue { .. } => Kind::Wait.into(),
            WorkKind::Alloc(_) | WorkKind::Free(_) | WorkKind::Empty => Kind::Mark.into(),
        });
        let (mut colours, mut places) = (Vec::new(), HashMap::new());
        let argument_colours = trace.arguments.iter().map(|(_, arguments)| {
            let colour = arguments.iter().find(|a| trace.name(a.name) == "color")?;
            let Value::Text(text) = colour.value else {
                return None;
            };
            let rgb = u32::from_str_radix(trace.name(text).strip_prefix('#')?, 16).ok()?;
            let place = *places.entry(rgb).or_insert_with(|| {
                colours.push(rgb);
                colours.len() - 1
            });
            u8::try_from(place).ok()
        });
        let names = || trace.names.iter();
        Self {
            works: works.collect(),
            name_is_sync: Vec::from_iter(names().map(|(id, _)| trace.names.class(id).is_sync())),
            name_tones: names().map(|(_, name)| tone_of(name)).collect(),
            argument_colours: argument_colours.collect(),
            colours,
        }
    }

    pub fn work(&self, work: WorkId) -> Ink {
        self.works[work]
    }

    pub fn named(&self, kind: Kind, name: NameId) -> Ink {
        Ink::new(kind, self.name_tones[name.index()])
    }

    #[inline]
    pub fn call(&self, call: &Call) -> Extent {
        let kind = match call.outcome {
            Outcome::SUCCESS | Outcome::NOT_READY | Outcome::UNFINISHED => {
                if call.depth > 0 && call.api == Api::Driver {
                    Kind::DriverCall
                } else if self.name_is_sync[call.name.index()] {
                    Kind::SyncCall
                } else {
                    Kind::RuntimeCall
                }
            }
            _ => Kind::FailedCall,
        };
        Extent::new(call.start_ns, call.end_ns, kind)
    }

    pub fn role_of(&self, op: &Op) -> Role {
        match op.timing {
            Timing::Timed | Timing::Running => Role::Work,
            Timing::Untimed if self.works[op.work].kind.is_mark() => Role::Marks,
            Timing::Untimed => Role::Untimed,
        }
    }

    #[inline]
    pub fn op(&self, trace: &Trace, id: OpId) -> Extent {
        let op = &trace.ops[id];
        let ink = self.works[op.work];
        if op.timing != Timing::Untimed {
            return Extent::new(op.start_ns, op.end_ns, ink);
        }
        let (start_ns, end_ns) = share_of_call(&trace.ops.raw, id.index());
        let end_ns = if ink.kind.is_mark() { start_ns } else { end_ns };
        Extent::new(start_ns, end_ns, ink)
    }

    /// A slice that keeps the GPU idle has the colour of that cause.
    #[inline]
    pub fn slice(&self, trace: &Trace, id: SliceId) -> Extent {
        let slice = &trace.slices[id];
        let cause = |cause| Ink::of_use(Use::Idle(cause));
        let ink = match slice.kind {
            SliceKind::Operator => self.named(Kind::Operator, slice.name),
            SliceKind::Function => self.named(Kind::LibraryFunction, slice.name),
            SliceKind::Module => self.named(Kind::Module, slice.name),
            SliceKind::GarbageCollection => cause(Idle::GarbageCollection),
            SliceKind::DataLoading => cause(Idle::DataLoading),
            SliceKind::Compilation => cause(Idle::Compilation),
            _ => match slice
                .arguments
                .and_then(|id| self.argument_colours[id.index()])
            {
                Some(place) => Ink::new(Kind::Coloured, place),
                None => self.named(Kind::Range, slice.name),
            },
        };
        Extent::new(slice.start_ns, slice.end_ns, ink)
    }
}

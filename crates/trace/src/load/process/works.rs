//! Turns what a stream was asked to do into an operation.

use super::{Caller, Deferred, ProcessLoader};
use crate::names::{Declaration, KernelName, Parameter, parameters};
use crate::*;
use smallvec::SmallVec;
use streamscope_format as wire;

/// A kernel's arguments take at most 32,764 bytes.
const MAX_POINTERS: usize = 4096;

pub(super) type Accesses = SmallVec<[Access; 8]>;

/// What a work came to. It holds while the address space stays at this version.
#[derive(Debug, Clone, Copy)]
pub struct Resolved {
    stream: StreamId,
    work: WorkId,
    accesses: Option<AccessesId>,
    version: u64,
}

impl Resolved {
    #[inline]
    pub(super) fn add_op(
        self,
        trace: &mut Builder,
        caller: &Caller,
        stack: Option<StackId>,
    ) -> OpId {
        let id = trace.add_op(caller.id, self.stream, self.work);
        let op = &mut trace.ops[id];
        (op.stack, op.accesses) = (stack, self.accesses);
        id
    }
}

/// What a kernel's symbol says, worked out once for all its launches.
pub struct KernelInfo {
    name: NameId,
    full_name: NameId,
    parameters: Vec<Parameter>,
}

fn inferred(address: u64, mode: Mode) -> Access {
    Access {
        region: Region::contiguous(address, 1),
        mode,
        evidence: Evidence::Inferred,
    }
}

impl ProcessLoader<'_> {
    /// `earlier` is what the same work came to last time, and is brought up to date.
    pub(super) fn submit(
        &mut self,
        trace: &mut Builder,
        caller: &Caller,
        stream: StreamId,
        stack: Option<StackId>,
        work: &wire::Work,
        earlier: &mut Option<Resolved>,
    ) -> OpId {
        let resolved = self.still_valid(earlier).unwrap_or_else(|| {
            let fresh = self.resolve(trace, caller, stream, stack, work);
            *earlier = is_repeatable(work).then_some(fresh);
            fresh
        });
        Resolved { stream, ..resolved }.add_op(trace, caller, stack)
    }

    #[inline]
    pub(super) fn still_valid(&self, earlier: &Option<Resolved>) -> Option<Resolved> {
        earlier.filter(|earlier| earlier.version == self.memory.version)
    }

    fn resolve(
        &mut self,
        trace: &mut Builder,
        caller: &Caller,
        stream: StreamId,
        stack: Option<StackId>,
        work: &wire::Work,
    ) -> Resolved {
        let moment = Moment {
            stack,
            ..caller.moment()
        };
        let mut accesses = Accesses::new();
        let (name, kind) = match *work {
            wire::Work::Kernel(ref kernel) => {
                let Work { name, kind } = self.kernel(trace, kernel, &mut accesses);
                (Some(name), kind)
            }
            wire::Work::HostFunction {
                token,
                function,
                user_data,
            } => {
                self.host_functions.expect(token, trace.ops.next_key());
                accesses.extend((user_data != 0).then(|| inferred(user_data, Mode::Write)));
                let name = host_function_name(trace, self.definitions.stack(function));
                (name, WorkKind::HostFunction)
            }
            wire::Work::Opaque { name } => (self.definitions.known_name(name), WorkKind::Opaque),
            wire::Work::Copy(ref copy) => (
                None,
                WorkKind::Copy(self.transfer(trace, copy, &mut accesses)),
            ),
            wire::Work::Memset {
                target,
                memory,
                completes,
            } => {
                accesses.extend(self.known(target, Mode::Write));
                let bytes = target.bytes();
                (
                    None,
                    WorkKind::Memset {
                        bytes,
                        memory,
                        completes,
                    },
                )
            }
            wire::Work::RecordEvent { event } => {
                (None, WorkKind::RecordEvent(self.event(trace, event)))
            }
            wire::Work::WaitEvent { event } => {
                (None, WorkKind::WaitEvent(self.event(trace, event)))
            }
            wire::Work::WriteValue {
                address,
                value,
                bytes,
            } => {
                let target = Region::contiguous(address, bytes.into());
                accesses.extend(self.known(target, Mode::Write));
                (
                    None,
                    WorkKind::WriteValue {
                        address: self.memory.canonical(address),
                        value,
                        bytes,
                    },
                )
            }
            wire::Work::WaitValue {
                address,
                value,
                bytes,
                condition,
            } => (
                None,
                WorkKind::WaitValue {
                    address: self.memory.canonical(address),
                    value,
                    bytes,
                    condition,
                },
            ),
            wire::Work::Alloc {
                address,
                bytes,
                on_host,
            } if address != 0 => {
                let memory = if on_host {
                    Memory::Pinned
                } else {
                    Memory::Device
                };
                let (region, allocator) =
                    (Region::contiguous(address, bytes), Allocator::StreamOrdered);
                let id = self.add_allocation(trace, region, memory, allocator, moment);
                let device = trace.contexts[trace.streams[stream].context].device;
                super::memory::place(trace, id, Some(device));
                self.defer(caller.call.end_ns, Deferred::Allocation(id));
                (None, WorkKind::Alloc(id))
            }
            wire::Work::Alloc { .. } => (Some(trace.names.intern_ref("allocate")), WorkKind::Empty),
            wire::Work::Free { address } => match self.memory.free(trace, address, moment) {
                Some(freed) => (None, WorkKind::Free(freed)),
                None => (Some(trace.names.intern_ref("free")), WorkKind::Empty),
            },
            wire::Work::Discard { target } => {
                accesses.extend(self.known(target, Mode::Write));
                let kind = WorkKind::Memset {
                    bytes: target.bytes(),
                    memory: Memory::Managed,
                    completes: false,
                };
                (Some(trace.names.intern_ref("discard")), kind)
            }
            wire::Work::Empty => (None, WorkKind::Empty),
        };
        Resolved {
            stream,
            work: trace.add_work(name, kind),
            accesses: trace.add_accesses(&accesses),
            version: self.memory.version,
        }
    }

    fn known(&self, region: Region, mode: Mode) -> Option<Access> {
        let region = self.memory.tidy(region);
        (region.bytes() > 0).then_some(Access {
            region,
            mode,
            evidence: Evidence::Known,
        })
    }

    pub(super) fn kernel(
        &mut self,
        trace: &mut Builder,
        kernel: &wire::Kernel,
        accesses: &mut Accesses,
    ) -> Work {
        let early_event = (kernel.early_event != 0).then(|| self.event(trace, kernel.early_event));
        let info = self.kernels.entry(kernel.name).or_insert_with(|| {
            let mangled = self.definitions.name(trace, kernel.name);
            let KernelName { short, full } = KernelName::new(trace.name(mangled));
            KernelInfo {
                parameters: parameters(trace.name(mangled), &full),
                name: trace.names.intern(short.into()),
                full_name: trace.names.intern(full.into()),
            }
        });
        for pointer in kernel.pointers.iter().take(MAX_POINTERS) {
            let mode = match info.parameters.get(usize::from(pointer.parameter)) {
                _ if pointer.embedded => Mode::Unknown,
                Some(Parameter::Number) => continue,
                Some(Parameter::Address(mode)) => *mode,
                None => Mode::Unknown,
            };
            let address = self.memory.canonical(pointer.address);
            if self.memory.holds(address) {
                accesses.push(inferred(address, mode));
            }
        }
        accesses.dedup();
        Work {
            name: info.name,
            kind: WorkKind::Kernel(Kernel {
                full_name: info.full_name,
                grid: kernel.grid,
                block: kernel.block,
                dynamic_shared_bytes: kernel.dynamic_shared_bytes,
                programmatic: kernel.programmatic,
                early_event,
            }),
        }
    }

    fn transfer(
        &mut self,
        trace: &mut Builder,
        copy: &wire::Copy,
        accesses: &mut Accesses,
    ) -> Transfer {
        for (side, mode) in [(&copy.source, Mode::Read), (&copy.destination, Mode::Write)] {
            accesses.extend(
                side.regions
                    .iter()
                    .filter_map(|&region| self.known(region, mode)),
            );
        }
        let context = |id| self.definitions.context(trace, id);
        Transfer {
            bytes: copy.bytes,
            source: copy.source.memory,
            destination: copy.destination.memory,
            synchronous: copy.synchronous,
            sync_memops: copy.sync_memops,
            peers: copy.peers.map(|peers| peers.map(context)),
            source_order: copy.source_order,
        }
    }
}

/// Whether the work changes no state of ours, and depends on none but the address space.
fn is_repeatable(work: &wire::Work) -> bool {
    use wire::Work::*;
    match work {
        Kernel(kernel) => kernel.early_event == 0,
        Copy(_)
        | Memset { .. }
        | Discard { .. }
        | WriteValue { .. }
        | WaitValue { .. }
        | Empty
        | Opaque { .. } => true,
        HostFunction { .. }
        | RecordEvent { .. }
        | WaitEvent { .. }
        | Alloc { .. }
        | Free { .. } => false,
    }
}

/// The outermost frame at a function's entry is the function itself; the others are inlined in it.
fn host_function_name(trace: &mut Builder, entry: Option<StackId>) -> Option<NameId> {
    let function = trace.name(trace.stacks.frames(entry).last()?.function);
    // The runtime's own trampoline says nothing of the function behind it.
    if function.starts_with("libcudart") {
        return None;
    }
    let Declaration {
        name, qualified, ..
    } = Declaration::parse(function);
    // Lambdas and closures are known only by where they are.
    let is_anonymous = name.starts_with(['{', '_']) || name.starts_with("operator");
    let name = if is_anonymous { qualified } else { name }.into();
    Some(trace.names.intern(name))
}

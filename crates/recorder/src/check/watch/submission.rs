//! What a call's work means for pinned memory.

use super::buffer::Role;
use crate::calls::graphs::executables;
use streamscope_format::{Action, Memory, Region, SourceOrder, Work};

/// The works of one call, summed up.
#[derive(Default)]
pub struct Submission {
    pub stream: u32,
    /// The bytes that copies and memsets use. A call may name pinned memory as the device's.
    pub regions: Vec<(Region, Role)>,
    pub has_kernel: bool,
    /// The words among the kernels' arguments that may be pointers.
    pub pointers: Vec<u64>,
    pub host_functions: i64,
    /// The call may wait for the device.
    pub may_block: bool,
    /// The driver may do the work on pinned memory with the CPU.
    pub uses_cpu: bool,
}

/// Visits the works that `action` submits, and gives their stream.
pub fn for_each_work(action: &Action, mut visit: impl FnMut(&Work)) -> Option<u32> {
    match action {
        Action::Enqueue { stream, work } => {
            visit(work);
            Some(*stream)
        }
        Action::EnqueueBatch { stream, works, .. } => {
            works.iter().for_each(visit);
            Some(*stream)
        }
        Action::LaunchGraph { executable, stream } => {
            executables::for_each_work(*executable, visit);
            Some(*stream)
        }
        _ => None,
    }
}

impl Submission {
    pub fn of(action: &Action) -> Option<Self> {
        let mut submission = Self::default();
        submission.stream = for_each_work(action, |work| submission.add(work))?;
        // What the work writes must be known before any bytes are compared.
        submission
            .regions
            .sort_by_key(|&(_, role)| role != Role::Writes);
        Some(submission)
    }

    fn add(&mut self, work: &Work) {
        match work {
            Work::Kernel(kernel) => {
                self.has_kernel = true;
                self.pointers
                    .extend(kernel.pointers.iter().map(|pointer| pointer.address));
            }
            Work::Copy(copy) => {
                let sides = [copy.source.memory, copy.destination.memory];
                let is_on_host = sides.iter().all(|memory| memory.is_host());
                let is_prompt = copy.synchronous
                    || is_on_host
                    || matches!(
                        copy.source_order,
                        SourceOrder::DuringCall | SourceOrder::Any
                    );
                self.may_block |= is_prompt || sides.contains(&Memory::Pageable);
                self.uses_cpu |= is_prompt && sides.contains(&Memory::Pinned);
                for (side, role) in [
                    (&copy.source, Role::Reads),
                    (&copy.destination, Role::Writes),
                ] {
                    if matches!(side.memory, Memory::Pinned | Memory::Device)
                        && !copy.synchronous
                        && !(is_prompt && role == Role::Reads)
                    {
                        self.regions
                            .extend(side.regions.iter().map(|&region| (region, role)));
                    }
                }
            }
            &Work::Memset {
                target,
                memory,
                completes,
            } => {
                self.may_block |= completes;
                self.uses_cpu |= completes && memory == Memory::Pinned;
                self.regions.extend(
                    (memory == Memory::Pinned && !completes).then_some((target, Role::Writes)),
                );
            }
            Work::HostFunction { .. } => self.host_functions += 1,
            _ => {}
        }
    }
}

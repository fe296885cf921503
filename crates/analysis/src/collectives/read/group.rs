//! Which kernel served which call of a group. NCCL launches one for each communicator and GPU.

use super::Description;
use crate::stats::device_of;
use rustc_hash::FxHashSet;
use streamscope_trace::{OpId, Trace};

/// Gives the kernel of each call. What is then in doubt of a call is taken from it.
pub fn share_out(
    trace: &Trace,
    calls: &mut [Description],
    mut kernels: Vec<OpId>,
) -> Vec<Option<OpId>> {
    let count = calls.len();
    let has_own_communicator =
        || FxHashSet::from_iter(calls.iter().map(|call| call.communicator)).len() == count;
    if kernels.len() > 1 && (kernels.len() != count || !has_own_communicator()) {
        // A large group takes several kernels on a GPU, and is done when the last is.
        let device = |op: &OpId| device_of(trace, trace.ops[*op].stream);
        let mut last: Vec<OpId> = Vec::new();
        for op in kernels {
            match last.iter_mut().find(|other| device(other) == device(&op)) {
                Some(other) => *other = op,
                None => last.push(op),
            }
        }
        kernels = last;
    }
    let gpus = kernels.len();
    if gpus <= 1 || gpus == count {
        return (0..count)
            .map(|at| kernels.get(at.min(gpus.saturating_sub(1))).copied())
            .collect();
    }
    // No call says which GPU it is for. A program goes GPU by GPU, or tensor by tensor.
    let is_alike =
        |a: usize, b: usize| (calls[a].kind, calls[a].bytes) == (calls[b].kind, calls[b].bytes);
    let is_even = count.is_multiple_of(gpus);
    let is_by_tensor = is_even && (0..count).all(|at| is_alike(at, at - at % gpus));
    let is_by_gpu = is_even && (0..count).all(|at| is_alike(at, at % (count / gpus)));
    for call in calls {
        if call.kind.is_made_of_sends() && is_by_tensor == is_by_gpu {
            call.peer = None;
        }
        if !is_by_tensor && !is_by_gpu {
            (call.communicator, call.is_exact) = (None, false);
        }
    }
    let position = |at: usize| {
        if is_by_tensor {
            at % gpus
        } else {
            at * gpus / count
        }
    };
    (0..count).map(|at| Some(kernels[position(at)])).collect()
}

//! What every importer does to the rows of another profiler.

mod autograd;
mod calls;
mod syncs;

pub use autograd::{Sequence, tie_to_forward};
pub use calls::{Correlation, Correlations, add_calls, attach};
pub use syncs::add_unstated_syncs;

use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::{BlockNeeds, KernelNeeds, Trace, WorkId, WorkKind};

/// Gives each process the needs of the kernels that it ran.
pub fn add_needs(trace: &mut Trace, needs: &FxHashMap<WorkId, BlockNeeds>) {
    let mut seen = FxHashSet::default();
    let mut rows = Vec::from_iter(trace.ops.iter().rev().filter_map(|op| {
        let (process, &block) = (trace.process_of(op.stream), needs.get(&op.work)?);
        let WorkKind::Kernel(kernel) = &trace.works[op.work].kind else {
            return None;
        };
        let full_name = kernel.full_name;
        seen.insert((process, full_name, block))
            .then_some(KernelNeeds {
                process,
                full_name,
                block,
            })
    }));
    rows.reverse();
    trace.kernel_needs = rows;
}

//! Ties PyTorch's backward operators to their forward ones.

use rustc_hash::FxHashMap;
use streamscope_trace::{SliceId, Trace};

/// The number that autograd gave an operator.
#[derive(Clone, Copy)]
pub struct Sequence {
    pub number: u32,
    pub is_backward: bool,
}

/// Gives each backward operator the forward one that last began with its number, which is the
/// innermost. No file says which of its threads a backward operator's forward one ran on.
pub fn tie_to_forward(trace: &mut Trace, sequences: Vec<Option<Sequence>>) {
    let numbered = trace.slices.keys().zip(sequences);
    let mut numbered = Vec::from_iter(numbered.filter_map(|(id, sequence)| Some((id, sequence?))));
    numbered.sort_by_key(|&(id, _)| (trace.slices[id].start_ns, -trace.slices[id].end_ns));
    let mut latest = FxHashMap::<_, SliceId>::default();
    for (id, sequence) in numbered {
        let key = (
            trace.threads[trace.slices[id].thread].process,
            sequence.number,
        );
        if sequence.is_backward {
            trace.slices[id].forward = latest.get(&key).copied();
        } else {
            latest.insert(key, id);
        }
    }
}

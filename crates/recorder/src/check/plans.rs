//! What is known of a kernel before it starts, and which started kernel is which.
//!
//! For a graph, the Sanitizer API shows only the driver's clones of the nodes, chain by chain. A
//! clone's arguments must not be read: they dangle once the program destroys the graph. But grid
//! ids rise in the order in which the nodes were made.

use super::fast::Lesson;
use super::tensor_maps::{self, Tensor};
use super::textures;
use crate::config::config;
use crate::cuda::kernels::Launch;
use crate::cuda::pointers;
use crate::cuda::zones::Zones;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::Arc;
use streamscope_format::Memory;

/// A kernel as its arguments show it.
#[derive(Clone, Default)]
pub struct Planned {
    /// Its [`streamscope_format::Node::span_key`], or 0 outside a graph.
    pub node: u64,
    /// The driver's clone of the node, once a launch has shown it.
    pub clone: Option<usize>,
    shape: u64,
    /// It passes the user's filters.
    pub(super) is_wanted: bool,
    pub(super) tensors: Vec<Tensor>,
    pub(super) textures: Vec<textures::Candidate>,
    pub(super) lesson: Option<Arc<Lesson>>,
}

/// A kernel as the library shows it.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub clone: usize,
    pub grid_id: u64,
    pub shape: u64,
}

pub(super) fn shape_of(name: &str, grid: [u32; 3]) -> u64 {
    FxBuildHasher.hash_one((name, grid))
}

/// # Safety
/// The launch's pointers are live.
pub unsafe fn plan(launch: &Launch) -> Planned {
    let allocation_at = |address| {
        let attributes = Zones::now()
            .may_hold(address)
            .then(|| pointers::attributes(address))?;
        (attributes.memory != Memory::Pageable).then_some(attributes.range)
    };
    let planned = launch.with_signature(|signature| {
        let is_wanted = config()
            .kernel_filter
            .as_ref()
            .is_none_or(|part| signature.name.contains(part));
        let mut planned = Planned {
            shape: shape_of(&signature.name, launch.grid),
            is_wanted,
            // SAFETY: the caller's promise.
            textures: unsafe { textures::candidates(launch, signature) },
            ..Planned::default()
        };
        let inspect = |_, offset, bytes: &[u8]| {
            planned
                .tensors
                .extend(tensor_maps::find(offset, bytes, allocation_at))
        };
        // SAFETY: the caller's promise.
        unsafe { launch.for_each_argument(signature, inspect) };
        planned
    });
    planned.unwrap_or_default()
}

/// The plan of each kernel that was seen. `planned` is in the order in which the nodes were made.
pub(super) fn pair(seen: &[Seen], planned: Vec<Planned>) -> Vec<Option<Planned>> {
    if let ([_], [_]) = (seen, &planned[..]) {
        return planned.into_iter().map(Some).collect();
    }
    let (mut by_clone, mut by_shape) = (
        FxHashMap::default(),
        FxHashMap::<u64, Vec<Planned>>::default(),
    );
    for plan in planned.into_iter().rev() {
        match plan.clone {
            Some(clone) => drop(by_clone.insert(clone, plan)),
            None => by_shape.entry(plan.shape).or_default().push(plan),
        }
    }
    let mut order: Vec<usize> = (0..seen.len()).collect();
    order.sort_by_key(|&index| seen[index].grid_id);
    let mut paired = vec![None; seen.len()];
    for index in order {
        let Seen { clone, shape, .. } = seen[index];
        paired[index] = by_clone
            .remove(&clone)
            .or_else(|| by_shape.get_mut(&shape)?.pop());
    }
    paired
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(seen: &[(usize, u64, u64)], planned: &[(Option<usize>, u64)]) -> Vec<Option<u64>> {
        let seen: Vec<_> = seen
            .iter()
            .map(|&(clone, grid_id, shape)| Seen {
                clone,
                grid_id,
                shape,
            })
            .collect();
        let planned = (1..).zip(planned).map(|(node, &(clone, shape))| Planned {
            node,
            clone,
            shape,
            ..Planned::default()
        });
        pair(&seen, planned.collect())
            .into_iter()
            .map(|plan| Some(plan?.node))
            .collect()
    }

    #[test]
    fn chains_of_one_kernel_are_told_apart_by_grid_id() {
        let seen = [
            (100, 1, 7),
            (101, 3, 7),
            (102, 2, 7),
            (103, 4, 7),
            (104, 5, 9),
        ];
        assert_eq!(
            nodes(&seen, &[(None, 7); 4]),
            [Some(1), Some(3), Some(2), Some(4), None]
        );
    }

    #[test]
    fn a_clone_that_is_known_keeps_its_node_whatever_its_grid_id() {
        assert_eq!(
            nodes(
                &[(100, 9, 7), (101, 2, 7)],
                &[(Some(100), 7), (Some(101), 7)]
            ),
            [Some(1), Some(2)]
        );
    }
}

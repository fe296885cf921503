//! Asks the driver for a graph's nodes and edges.

use crate::driver::{ask, cu};
use crate::guard;
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex, MutexGuard};

/// # Safety
/// The graph is live.
pub unsafe fn nodes_of(graph: CUgraph) -> Vec<CUgraphNode> {
    // SAFETY: the array is as long as the count that we pass.
    unsafe {
        let mut count = ask!(|out| cuGraphGetNodes(graph, null_mut(), out)).unwrap_or(0);
        let mut nodes = vec![null_mut(); count];
        if count == 0 || cu!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count)).is_err() {
            count = 0;
        }
        nodes.truncate(count);
        nodes
    }
}

/// # Safety
/// The node is live.
pub unsafe fn child_of(node: CUgraphNode) -> Option<CUgraph> {
    // SAFETY: the caller's promise.
    unsafe {
        ask!(|out| cuGraphNodeGetType(node, out))
            .filter(|&kind| kind == CU_GRAPH_NODE_TYPE_GRAPH)?;
        ask!(|out| cuGraphChildGraphNodeGetGraph(node, out))
    }
}

/// The bodies of each conditional node. Before CUDA 13.2 the driver tells them only as it is added.
pub(super) fn bodies() -> MutexGuard<'static, FxHashMap<usize, Vec<usize>>> {
    static BODIES: LazyLock<Mutex<FxHashMap<usize, Vec<usize>>>> = LazyLock::new(Mutex::default);
    guard::lock(&BODIES)
}

/// A dependency, by the positions of its nodes.
#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub is_programmatic: bool,
    /// It waits only until the blocks of the kernel `from` have begun.
    pub is_on_start: bool,
}

/// # Safety
/// The graph is live, and `nodes` are its nodes.
pub unsafe fn edges_of(graph: CUgraph, nodes: &[CUgraphNode]) -> Option<Vec<Edge>> {
    let positions: FxHashMap<_, _> = nodes.iter().zip(0..).collect();
    // SAFETY: the arrays are as long as the count that we pass.
    unsafe {
        let mut count =
            ask!(|out| cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut(), out))?;
        let (mut from, mut to) = (vec![null_mut(); count], vec![null_mut(); count]);
        let mut data = vec![std::mem::zeroed::<CUgraphEdgeData>(); count];
        if count > 0 {
            cu!(cuGraphGetEdges_v2(
                graph,
                from.as_mut_ptr(),
                to.as_mut_ptr(),
                data.as_mut_ptr(),
                &mut count
            ))
            .ok()?;
        }
        let edge = |((from, to), data): ((_, _), &CUgraphEdgeData)| {
            let is_on_start = u32::from(data.from_port) == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER;
            let is_programmatic =
                !is_on_start && (data.from_port, data.to_port, data.type_) != (0, 0, 0);
            Some(Edge {
                from: *positions.get(from)?,
                to: *positions.get(to)?,
                is_programmatic,
                is_on_start,
            })
        };
        from.iter()
            .zip(&to)
            .zip(&data)
            .take(count)
            .map(edge)
            .collect()
    }
}

/// As near to the order of creation as the edges allow, so that like graphs come out alike.
pub(super) fn topological_order(nodes: usize, edges: &[Edge]) -> Vec<usize> {
    let (mut waiting, mut successors) = (vec![0usize; nodes], vec![Vec::new(); nodes]);
    for edge in edges {
        waiting[edge.to] += 1;
        successors[edge.from].push(edge.to);
    }
    let mut ready: BinaryHeap<_> = (0..nodes)
        .filter(|&node| waiting[node] == 0)
        .map(Reverse)
        .collect();
    let next = || {
        let Reverse(node) = ready.pop()?;
        for &successor in &successors[node] {
            waiting[successor] -= 1;
            if waiting[successor] == 0 {
                ready.push(Reverse(successor));
            }
        }
        Some(node)
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_keep_their_order_unless_an_edge_forbids_it() {
        let edges = [(3, 1), (0, 4), (1, 4)].map(|(from, to)| Edge {
            from,
            to,
            is_programmatic: false,
            is_on_start: false,
        });
        assert_eq!(topological_order(5, &edges), [0, 2, 3, 1, 4]);
    }
}

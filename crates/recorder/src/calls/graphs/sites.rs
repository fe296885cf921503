//! Remembers where each node was added or captured.

use super::topology::{bodies, child_of, nodes_of};
use crate::calls::invocation::{current_stack, decoders};
use crate::cuda::captures;
use crate::cuda::handles::StreamHandle;
use crate::driver::ask;
use crate::ffi::c_array;
use crate::guard;
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};

fn sites() -> MutexGuard<'static, FxHashMap<usize, u32>> {
    static SITES: LazyLock<Mutex<FxHashMap<usize, u32>>> = LazyLock::new(Mutex::default);
    guard::lock(&SITES)
}

pub(super) fn site_of(node: CUgraphNode) -> Option<u32> {
    sites().get(&(node as usize)).copied()
}

/// Whether the returning call was captured, in which case the node that it made gets its site.
/// It is asked on return, since waiting for a captured event makes a stream join the capture.
#[inline]
pub(in crate::calls) fn claim_node(succeeded: bool) -> bool {
    captures::take_submission().is_some_and(|stream| succeeded && claim_frontier(stream))
}

#[cold]
#[inline(never)]
fn claim_frontier(stream: StreamHandle) -> bool {
    let Some(nodes) = captures::frontier(stream) else {
        return false;
    };
    let stack = current_stack();
    let mut sites = sites();
    for node in nodes {
        sites.entry(node as usize).or_insert(stack);
    }
    true
}

/// # Safety
/// Both graphs are live.
unsafe fn copy_sites(original: CUgraph, clone: CUgraph) {
    // SAFETY: the caller's promise.
    unsafe {
        for node in nodes_of(original) {
            if let (Some(site), Some(copy)) = (
                site_of(node),
                ask!(|out| cuGraphNodeFindInClone(out, node, clone)),
            ) {
                sites().insert(copy as usize, site);
            }
        }
    }
}

/// # Safety
/// The node is live.
unsafe fn forget(node: CUgraphNode) {
    sites().remove(&(node as usize));
    let bodies = bodies().remove(&(node as usize)).unwrap_or_default();
    // SAFETY: the caller's promise; a node's graphs live as long as it does.
    unsafe {
        for graph in bodies
            .into_iter()
            .map(|body| body as CUgraph)
            .chain(child_of(node))
        {
            nodes_of(graph).into_iter().for_each(|inner| forget(inner));
        }
    }
}

/// # Safety
/// The driver has just made the node from `parameters`.
unsafe fn remember_bodies(node: CUgraphNode, parameters: &CUgraphNodeParams) {
    if parameters.type_ == CU_GRAPH_NODE_TYPE_CONDITIONAL {
        // SAFETY: the type tells which member is live, and the driver has filled in its array.
        let graphs = unsafe {
            let conditional = &parameters.__bindgen_anon_1.conditional;
            c_array(conditional.phGraph_out, conditional.size as usize)
        };
        bodies().insert(
            node as usize,
            graphs.iter().map(|&graph| graph as usize).collect(),
        );
    }
}

decoders! {
    fn prepare_capture(call, p: cuStreamQuery_params) {
        call.stream(p.hStream).resolve();
        None
    }

    fn begin_capture(_call, _p: cuStreamQuery_params) {
        captures::begin();
        None
    }

    fn end_capture(_call, _p: cuStreamQuery_params) {
        captures::end();
        None
    }

    fn node_added(_call, node: *mut CUgraphNode) {
        let stack = current_stack();
        sites().insert(**node as usize, stack);
        None
    }

    fn any_node_added(call, p: cuGraphAddNode_params) {
        remember_bodies(*p.phGraphNode, &*p.nodeParams);
        node_added(call)
    }

    fn any_node_with_edges_added(call, p: cuGraphAddNode_v2_params) {
        remember_bodies(*p.phGraphNode, &*p.nodeParams);
        node_added(call)
    }

    fn child_added(call, p: cuGraphAddChildGraphNode_params) {
        node_added(call);
        copy_sites(p.childGraph, child_of(*p.phGraphNode)?);
        None
    }

    fn cloned(_call, p: cuGraphClone_params) {
        copy_sites(p.originalGraph, *p.phGraphClone);
        None
    }

    fn destroy_graph(_call, p: cuGraphDestroy_params) {
        nodes_of(p.hGraph).into_iter().for_each(|node| forget(node));
        None
    }

    fn destroy_node(_call, p: cuGraphDestroyNode_params) {
        forget(p.hNode);
        None
    }
}

//! Holds one node of a graph back until another has run.
//!
//! For as long as the driver instantiates the graph, it has two more nodes: a wait for the gate
//! before the earlier side, and a write after the later one. A graph that updates it gets them too.

use super::call::Callback;
use super::trial::{GATE, PASSED, Running};
use crate::calls::graphs::snapshot::{FlatNode, Snapshot};
use crate::calls::graphs::topology::{child_of, edges_of, nodes_of};
use crate::driver::{ask, cu};
use crate::per_thread::per_thread;
use cupti_sys::*;

// The nodes that were added for the call that this thread is in.
per_thread! { fn with_added: Vec<CUgraphNode> = Vec::new(); }

/// # Safety
/// The callback's parameters are those of its entry point.
pub unsafe fn splice(trials: &[Running], callback: &Callback) {
    if !callback.entry_point.reads_graph || trials.iter().all(|trial| trial.nodes().is_none()) {
        return;
    }
    // SAFETY: the caller's promise. Each of these calls has the graph as its second parameter.
    unsafe {
        let graph = (*callback.parameters.cast::<cuGraphExecUpdate_v2_params>()).hGraph;
        let nodes = Snapshot::of(graph).nodes;
        for trial in trials {
            add_to(graph, &nodes, trial, callback.context);
        }
    }
}

/// # Safety
/// The graph is live, and has these nodes.
unsafe fn add_to(
    graph: CUgraph,
    nodes: &[FlatNode],
    trial: &Running,
    context: CUcontext,
) -> Option<()> {
    let [earlier, later, _] = trial
        .nodes()
        .filter(|&[.., count]| count as usize == nodes.len())?;
    let words = trial.words.on_device(context)?;
    // SAFETY: the caller's promise.
    unsafe {
        let (around_earlier, earlier) = locate(graph, nodes.get(earlier as usize)?)?;
        let (around_later, later) = locate(graph, nodes.get(later as usize)?)?;
        let siblings = nodes_of(around_earlier);
        let edges = edges_of(around_earlier, &siblings)?.into_iter();
        let before = Vec::from_iter(
            edges
                .filter(|edge| siblings[edge.to] == earlier)
                .map(|edge| siblings[edge.from]),
        );
        let wait = (CU_STREAM_MEM_OP_WAIT_VALUE_32, words.address(GATE));
        let gate = add_node(around_earlier, &before, wait, context)?;
        cu!(cuGraphAddDependencies_v2(
            around_earlier,
            &gate,
            &earlier,
            std::ptr::null(),
            1
        ))
        .ok()?;
        let write = (CU_STREAM_MEM_OP_WRITE_VALUE_32, words.address(PASSED));
        add_node(around_later, &[later], write, context).map(drop)
    }
}

/// The driver's node, and the graph or child graph that it is in. One in a conditional node's body
/// is stood for by that node.
///
/// # Safety
/// The graph is live.
unsafe fn locate(mut graph: CUgraph, flat: &FlatNode) -> Option<(CUgraph, CUgraphNode)> {
    let mut path = flat.birth.iter().peekable();
    // SAFETY: the caller's promise.
    unsafe {
        loop {
            let node = *nodes_of(graph).get(*path.next()?)?;
            match path.peek().and_then(|_| child_of(node)) {
                Some(child) => graph = child,
                None => return Some((graph, node)),
            }
        }
    }
}

/// A node that waits for the word to be 1, or makes it so.
///
/// # Safety
/// The graph is live, and has the nodes `after`.
unsafe fn add_node(
    graph: CUgraph,
    after: &[CUgraphNode],
    (kind, word): (CUstreamBatchMemOpType, u64),
    context: CUcontext,
) -> Option<CUgraphNode> {
    // SAFETY: the caller's promise. Waits and writes are laid out alike, and 0 is the default of each flag.
    let node = unsafe {
        let mut operation: CUstreamBatchMemOpParams = std::mem::zeroed();
        operation.waitValue.operation = kind;
        operation.waitValue.address = word;
        operation.waitValue.__bindgen_anon_1.value = 1;
        let batch = CUDA_BATCH_MEM_OP_NODE_PARAMS {
            ctx: context,
            count: 1,
            paramArray: &mut operation,
            flags: 0,
        };
        ask!(|out| cuGraphAddBatchMemOpNode(out, graph, after.as_ptr(), after.len(), &batch))?
    };
    with_added(|added| added.push(node));
    Some(node)
}

/// A graph with allocations lets no node go. It keeps them, with the gate open.
pub fn restore(callback: &Callback) {
    if callback.entry_point.reads_graph {
        for node in with_added(std::mem::take) {
            // SAFETY: the program's graph is live until its call has returned.
            let _ = unsafe { cu!(cuGraphDestroyNode(node)) };
        }
    }
}

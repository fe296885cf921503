//! Graphs: building, capturing, reading back and launching.
//!
//! A launch runs the nodes one after another, in the order of their making where edges allow, and a conditional
//! node's first body once. Changes to an executable graph have no effect on what runs.

use crate::device::Lane;
use crate::state::{Capture, Graph, Handle, State, state};
use crate::tools::activity::Span;
use crate::work::{self, InGraph, Work, arguments_of, descriptor_of, work};
use crate::{items, now_ns};
use cupti_sys::*;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// A copy that no longer points into its caller's memory. What it points to is never freed.
unsafe fn kept(mut work: Work) -> Result<Work, CUresult> {
    let members = &mut work.__bindgen_anon_1;
    match work.type_ {
        CU_GRAPH_NODE_TYPE_KERNEL => {
            let (kernel, packed) = arguments_of(&members.kernel)?;
            let packed = packed.leak().as_mut_ptr();
            let values: Vec<_> = kernel
                .layout
                .iter()
                .map(|[offset, _]| packed.byte_add(*offset).cast())
                .collect();
            (members.kernel.kernelParams, members.kernel.extra) =
                (values.leak().as_mut_ptr(), std::ptr::null_mut());
        }
        CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => {
            let operations = items(members.memOp.paramArray, members.memOp.count as usize);
            members.memOp.paramArray = operations.to_vec().leak().as_mut_ptr();
        }
        CU_GRAPH_NODE_TYPE_GRAPH => {
            members.graph.graph = clone(members.graph.graph as Handle)? as _
        }
        _ => {}
    }
    Ok(work)
}

unsafe fn clone(original: Handle) -> Result<Handle, CUresult> {
    let mut graph = state().graphs.get(original)?.clone();
    let mut clones = BTreeMap::new();
    for node in &mut graph.nodes {
        let work = *state().nodes.get(*node)?;
        let work = kept(work)?;
        let clone = state().nodes.add(work);
        state().originals.set(clone, *node);
        clones.insert(std::mem::replace(node, clone), clone);
    }
    graph
        .edges
        .iter_mut()
        .for_each(|(from, to, _)| (*from, *to) = (clones[from], clones[to]));
    Ok(state().graphs.add(graph))
}

unsafe fn add(
    graph: Handle,
    after: &[Handle],
    data: *const CUgraphEdgeData,
    work: Work,
) -> Result<Handle, CUresult> {
    let work = kept(work)?;
    let mut state = state();
    let node = state.nodes.add(work);
    let graph = state.graphs.get(graph)?;
    graph.nodes.push(node);
    let data_of = |index| {
        items(data, after.len())
            .get(index)
            .copied()
            .unwrap_or(std::mem::zeroed())
    };
    graph.edges.extend(
        after
            .iter()
            .enumerate()
            .map(|(index, &from)| (from, node, data_of(index))),
    );
    Ok(node)
}

unsafe fn add_plain<Descriptor>(
    graph: Handle,
    after: *const Handle,
    count: usize,
    kind: CUgraphNodeType,
    descriptor: Descriptor,
) -> Result<Handle, CUresult> {
    add(
        graph,
        items(after, count),
        std::ptr::null(),
        work(kind, descriptor),
    )
}

unsafe fn read<Descriptor>(node: Handle, kind: CUgraphNodeType) -> Result<Descriptor, CUresult> {
    let mut work = *state().nodes.get(node)?;
    (work.type_ == kind)
        .then(|| descriptor_of::<Descriptor>(&mut work).read())
        .ok_or(CUDA_ERROR_INVALID_VALUE)
}

unsafe fn change(node: Handle, work: Work) -> Result<(), CUresult> {
    let work = kept(work)?;
    *state().nodes.get(node)? = work;
    Ok(())
}

/// Whether the stream's capture took the work. Waiting for a captured event joins its capture.
pub unsafe fn capture(stream: Handle, work: Work) -> Result<bool, CUresult> {
    static CAPTURED_EVENTS: Mutex<BTreeMap<Handle, Capture>> = Mutex::new(BTreeMap::new());
    let own = state().captures.get(stream).ok().cloned();
    let (mut events, event) = (
        CAPTURED_EVENTS.lock().unwrap(),
        work.__bindgen_anon_1.eventWait.event as Handle,
    );
    let capture = match (work.type_, own, events.get(&event).cloned()) {
        (CU_GRAPH_NODE_TYPE_WAIT_EVENT, own, Some(mut joined)) => {
            joined
                .frontier
                .extend(own.into_iter().flat_map(|own| own.frontier));
            joined.frontier.sort_unstable();
            joined.frontier.dedup();
            joined
        }
        (CU_GRAPH_NODE_TYPE_EVENT_RECORD, None, Some(_)) => {
            events.remove(&event);
            return Ok(false);
        }
        (_, None, _) => return Ok(false),
        (CU_GRAPH_NODE_TYPE_EVENT_RECORD, Some(own), _) => {
            events.insert(event, own.clone());
            own
        }
        (_, Some(Capture { graph, frontier }), _) => Capture {
            graph,
            frontier: vec![add(graph, &frontier, std::ptr::null(), work)?],
        },
    };
    state().captures.set(stream, capture);
    Ok(true)
}

/// As they were made, but each after those that it depends on, and a wait for a value as late as can be.
unsafe fn running_order(state: &mut State, graph: Handle) -> Result<Vec<Handle>, CUresult> {
    let Graph {
        nodes: mut left,
        edges,
    } = state.graphs.get(graph)?.clone();
    let mut is_wait = |node| {
        let work = state
            .nodes
            .get(node)
            .ok()
            .filter(|work| work.type_ == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
        let first = work.and_then(|work| work.__bindgen_anon_1.memOp.paramArray.as_ref());
        first.is_some_and(|first| first.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32)
    };
    left.sort_by_key(|&node| is_wait(node));
    let next = || {
        let is_ready =
            |node: &Handle| !(edges.iter()).any(|(from, to, _)| to == node && left.contains(from));
        let position = left.iter().position(is_ready)?;
        Some(left.remove(position))
    };
    Ok(std::iter::from_fn(next).collect())
}

unsafe fn flatten(
    state: &mut State,
    graph: Handle,
    into: &mut Vec<(Handle, Work)>,
) -> Result<(), CUresult> {
    for node in running_order(state, graph)? {
        let work = *state.nodes.get(node)?;
        match work.type_ {
            CU_GRAPH_NODE_TYPE_GRAPH => {
                flatten(state, work.__bindgen_anon_1.graph.graph as Handle, into)?
            }
            CU_GRAPH_NODE_TYPE_CONDITIONAL => flatten(
                state,
                *work.__bindgen_anon_1.conditional.phGraph_out as Handle,
                into,
            )?,
            _ => into.push((node, work)),
        }
    }
    Ok(())
}

/// Null arrays ask for the count alone.
unsafe fn hand_over<Item>(all: impl Iterator<Item = Item>, into: *mut Item, room: usize) {
    if !into.is_null() {
        all.take(room)
            .enumerate()
            .for_each(|(index, item)| into.add(index).write(item));
    }
}

unsafe fn set_if_wanted<Value>(output: *mut Value, value: Value) {
    hand_over([value].into_iter(), output, 1);
}

entry_points! {
    fn cuGraphCreate(graph: *mut Handle) { *graph = state().graphs.add(Graph::default()) }
    fn cuGraphClone(graph: *mut Handle, original: Handle) { *graph = clone(original)? }
    fn cuGraphAddKernelNode_v2(node: *mut Handle, graph: Handle, after: *const Handle, count: usize, kernel: *const CUDA_KERNEL_NODE_PARAMS) {
        *node = add_plain(graph, after, count, CU_GRAPH_NODE_TYPE_KERNEL, *kernel)?
    }
    fn cuGraphAddMemcpyNode(node: *mut Handle, graph: Handle, after: *const Handle, count: usize, copy: *const CUDA_MEMCPY3D) {
        *node = add_plain(graph, after, count, CU_GRAPH_NODE_TYPE_MEMCPY, *copy)?
    }
    fn cuGraphAddHostNode(node: *mut Handle, graph: Handle, after: *const Handle, count: usize, host: *const CUDA_HOST_NODE_PARAMS) {
        *node = add_plain(graph, after, count, CU_GRAPH_NODE_TYPE_HOST, *host)?
    }
    fn cuGraphAddChildGraphNode(node: *mut Handle, graph: Handle, after: *const Handle, count: usize, child: Handle) {
        *node = add_plain(graph, after, count, CU_GRAPH_NODE_TYPE_GRAPH, child)?
    }
    fn cuGraphAddNode(node: *mut Handle, graph: Handle, after: *const Handle, count: usize, work: *mut Work) {
        *node = add(graph, items(after, count), std::ptr::null(), *work)?
    }
    fn cuGraphAddNode_v2(node: *mut Handle, graph: Handle, after: *const Handle, data: *const CUgraphEdgeData, count: usize, work: *mut Work) {
        if (*work).type_ == CU_GRAPH_NODE_TYPE_CONDITIONAL {
            let conditional = &mut (*work).__bindgen_anon_1.conditional;
            let bodies: Vec<_> = (0..conditional.size).map(|_| state().graphs.add(Graph::default()) as CUgraph).collect();
            conditional.phGraph_out = bodies.leak().as_mut_ptr();
        }
        *node = add(graph, items(after, count), data, *work)?
    }
    fn cuGraphAddBatchMemOpNode(node: *mut Handle, graph: Handle, after: *const Handle, count: usize, batch: *const CUDA_BATCH_MEM_OP_NODE_PARAMS) {
        *node = add_plain(graph, after, count, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, *batch)?
    }
    fn cuGraphAddDependencies_v2(graph: Handle, from: *const Handle, to: *const Handle, _data: usize, count: usize) {
        let pairs = items(from, count).iter().zip(items(to, count));
        state().graphs.get(graph)?.edges.extend(pairs.map(|(&from, &to)| (from, to, std::mem::zeroed())))
    }
    fn cuGraphDestroyNode(node: Handle) {
        for graph in state().graphs.0.values_mut() {
            graph.nodes.retain(|&other| other != node);
            graph.edges.retain(|&(from, to, _)| from != node && to != node);
        }
    }
    fn cuGraphHostNodeSetParams(node: Handle, host: *const CUDA_HOST_NODE_PARAMS) { change(node, work(CU_GRAPH_NODE_TYPE_HOST, *host))? }
    fn cuGraphNodeSetParams(node: Handle, work: *const Work) { change(node, *work)? }

    fn cuThreadExchangeStreamCaptureMode() {}
    fn cuStreamBeginCapture_v2(stream: Handle) {
        let graph = state().graphs.add(Graph::default());
        state().captures.set(stream, Capture { graph, frontier: vec![] })
    }
    fn cuStreamEndCapture(stream: Handle, graph: *mut Handle) {
        *graph = state().captures.get(stream)?.graph;
        state().captures.0.retain(|_, capture| capture.graph != *graph)
    }
    fn cuStreamGetCaptureInfo_v3(
        stream: Handle, status: *mut CUstreamCaptureStatus, _id: *mut u64, graph: *mut Handle, nodes: *mut *const Handle,
        _edges: *mut *const CUgraphEdgeData, count: *mut usize,
    ) {
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
        if let Ok(capture) = state().captures.get(stream) {
            *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
            set_if_wanted(graph, capture.graph);
            set_if_wanted(nodes, capture.frontier.as_ptr());
            set_if_wanted(count, capture.frontier.len());
        }
    }

    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: *mut usize) {
        let mut state = state();
        let all = &state.graphs.get(graph)?.nodes;
        hand_over(all.iter().copied(), nodes, *count);
        *count = all.len()
    }
    fn cuGraphGetEdges_v2(graph: Handle, from: *mut Handle, to: *mut Handle, data: *mut CUgraphEdgeData, count: *mut usize) {
        let mut state = state();
        let all = &state.graphs.get(graph)?.edges;
        hand_over(all.iter().map(|edge| edge.0), from, *count);
        hand_over(all.iter().map(|edge| edge.1), to, *count);
        hand_over(all.iter().map(|edge| edge.2), data, *count);
        *count = all.len()
    }
    fn cuGraphNodeFindInClone(clone: *mut Handle, original: Handle, graph: Handle) {
        let State { graphs, originals, .. } = &mut *state();
        let is_clone = |node: &&Handle| originals.0.get(node) == Some(&original);
        *clone = *graphs.get(graph)?.nodes.iter().find(is_clone).ok_or(CUDA_ERROR_INVALID_VALUE)?
    }
    fn cuGraphNodeGetType(node: Handle, kind: *mut CUgraphNodeType) { *kind = state().nodes.get(node)?.type_ }
    fn cuGraphNodeGetParams(node: Handle, out: *mut Work) { *out = *state().nodes.get(node)? }
    fn cuGraphKernelNodeGetParams_v2(node: Handle, out: *mut CUDA_KERNEL_NODE_PARAMS) { *out = read(node, CU_GRAPH_NODE_TYPE_KERNEL)? }
    fn cuGraphMemcpyNodeGetParams(node: Handle, out: *mut CUDA_MEMCPY3D) { *out = read(node, CU_GRAPH_NODE_TYPE_MEMCPY)? }
    fn cuGraphMemsetNodeGetParams(node: Handle, out: *mut CUDA_MEMSET_NODE_PARAMS) { *out = read(node, CU_GRAPH_NODE_TYPE_MEMSET)? }
    fn cuGraphHostNodeGetParams(node: Handle, out: *mut CUDA_HOST_NODE_PARAMS) { *out = read(node, CU_GRAPH_NODE_TYPE_HOST)? }
    fn cuGraphChildGraphNodeGetGraph(node: Handle, out: *mut Handle) { *out = read(node, CU_GRAPH_NODE_TYPE_GRAPH)? }
    fn cuGraphEventWaitNodeGetEvent(node: Handle, out: *mut Handle) { *out = read(node, CU_GRAPH_NODE_TYPE_WAIT_EVENT)? }
    fn cuGraphEventRecordNodeGetEvent(node: Handle, out: *mut Handle) { *out = read(node, CU_GRAPH_NODE_TYPE_EVENT_RECORD)? }
    fn cuGraphMemAllocNodeGetParams(node: Handle, out: *mut CUDA_MEM_ALLOC_NODE_PARAMS) { *out = read(node, CU_GRAPH_NODE_TYPE_MEM_ALLOC)? }
    fn cuGraphMemFreeNodeGetParams(node: Handle, out: *mut u64) { *out = read(node, CU_GRAPH_NODE_TYPE_MEM_FREE)? }
    fn cuGraphBatchMemOpNodeGetParams(node: Handle, out: *mut CUDA_BATCH_MEM_OP_NODE_PARAMS) { *out = read(node, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)? }

    fn cuGraphInstantiate | cuGraphInstantiate_v2 | cuGraphInstantiateWithFlags | cuGraphInstantiateWithParams(executable: *mut Handle, graph: Handle) {
        let (mut state, mut nodes) = (state(), Vec::new());
        flatten(&mut state, graph, &mut nodes)?;
        *executable = state.executables.add(nodes)
    }
    fn cuGraphLaunch(executable: Handle, stream: Handle) {
        let nodes = state().executables.get(executable)?.clone();
        let (span, (began, start)) = (Span::of_graph(), std::sync::mpsc::channel());
        Lane::of(stream).submit(vec![], false, move || began.send(now_ns()).unwrap_or_default());
        for (node, work) in nodes {
            work::run(stream, work, Some(InGraph { executable, node }))?;
        }
        Lane::of(stream).submit(vec![], false, move || span.finish([start.recv().unwrap(), now_ns()]));
    }
}

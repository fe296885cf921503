//! Reads a graph out of the driver, as a flat list in which each node follows its dependencies.

use super::sites;
use super::topology::{bodies, child_of, edges_of, nodes_of, topological_order};
use crate::calls::invocation::current_stack;
use crate::calls::observer::{self, Plan};
use crate::calls::{copies, host_functions, memory, order};
use crate::cuda::kernels::Launch;
use crate::driver::ask;
use cupti_sys::*;
use rustc_hash::FxHashSet;
use streamscope_format::{Node, Region, Work};

/// A node of the trace, with what ties it to the driver's.
#[derive(Clone)]
pub struct FlatNode {
    pub node: Node,
    /// The driver's node. One of those may become several: a child graph, a batch of values.
    pub(super) handle: usize,
    /// Its place in the order of making, within each graph from the outermost on.
    pub birth: Vec<usize>,
    pub is_enabled: bool,
    /// For a kernel under `check`.
    pub(super) plan: Option<Plan>,
}

/// What a driver node does, in the order in which it does it.
pub(super) enum Content {
    Works(Vec<Work>),
    Kernel(Launch),
    Child(CUgraph),
    /// Graphs of which one runs, or none, or one over and over.
    Bodies(Vec<usize>),
}

impl From<Work> for Content {
    fn from(work: Work) -> Self {
        Self::Works(vec![work])
    }
}

impl Content {
    pub(super) fn kernel(node: &CUDA_KERNEL_NODE_PARAMS) -> Self {
        Self::Kernel(Launch::of_node(node))
    }

    pub(super) fn memset(node: &CUDA_MEMSET_NODE_PARAMS) -> Self {
        let width = (node.width as u64).saturating_mul(node.elementSize.into());
        memory::memset(
            Region::strided(node.dst, width, node.height as u64, node.pitch as u64),
            true,
        )
        .into()
    }

    /// # Safety
    /// The node is live.
    unsafe fn ask(node: CUgraphNode) -> Option<Self> {
        // SAFETY: the caller's promise; what the descriptors point to is the node's own.
        unsafe {
            Some(match ask!(|out| cuGraphNodeGetType(node, out))? {
                CU_GRAPH_NODE_TYPE_KERNEL => {
                    Self::kernel(&ask!(|out| cuGraphKernelNodeGetParams_v2(node, out))?)
                }
                CU_GRAPH_NODE_TYPE_MEMCPY => {
                    copies::of_node(&ask!(|out| cuGraphMemcpyNodeGetParams(node, out))?).into()
                }
                CU_GRAPH_NODE_TYPE_MEMSET => {
                    Self::memset(&ask!(|out| cuGraphMemsetNodeGetParams(node, out))?)
                }
                CU_GRAPH_NODE_TYPE_HOST => {
                    let host = ask!(|out| cuGraphHostNodeGetParams(node, out))?;
                    host_functions::of_node(host.fn_, host.userData).into()
                }
                CU_GRAPH_NODE_TYPE_GRAPH => Self::Child(child_of(node)?),
                CU_GRAPH_NODE_TYPE_EMPTY => Work::Empty.into(),
                CU_GRAPH_NODE_TYPE_WAIT_EVENT => Work::WaitEvent {
                    event: ask!(|out| cuGraphEventWaitNodeGetEvent(node, out))? as u64,
                }
                .into(),
                CU_GRAPH_NODE_TYPE_EVENT_RECORD => Work::RecordEvent {
                    event: ask!(|out| cuGraphEventRecordNodeGetEvent(node, out))? as u64,
                }
                .into(),
                CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                    let allocation = ask!(|out| cuGraphMemAllocNodeGetParams(node, out))?;
                    let place = allocation.poolProps.location.type_;
                    let on_host = (CU_MEM_LOCATION_TYPE_HOST
                        ..=CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT)
                        .contains(&place);
                    memory::allocated_in_order(allocation.dptr, allocation.bytesize, on_host).into()
                }
                CU_GRAPH_NODE_TYPE_MEM_FREE => Work::Free {
                    address: ask!(|out| cuGraphMemFreeNodeGetParams(node, out))?,
                }
                .into(),
                CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => {
                    let batch = ask!(|out| cuGraphBatchMemOpNodeGetParams(node, out))?;
                    Self::Works(order::value_works(batch.paramArray, batch.count))
                }
                CU_GRAPH_NODE_TYPE_CONDITIONAL => {
                    let known = bodies().get(&(node as usize)).cloned();
                    known.map_or_else(|| order::opaque("conditional node").into(), Self::Bodies)
                }
                CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL | CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT => {
                    order::opaque("external semaphore").into()
                }
                _ => return None,
            })
        }
    }
}

/// A graph's nodes, with those of its children.
#[derive(Default)]
pub struct Snapshot {
    pub nodes: Vec<FlatNode>,
}

/// Where a driver node goes in the snapshot.
#[derive(Default)]
pub(super) struct Place {
    pub handle: usize,
    pub birth: Vec<usize>,
    pub after: Vec<u32>,
    pub programmatic: bool,
    pub conditional: bool,
    pub stack: u32,
}

impl Snapshot {
    /// # Safety
    /// The graph is live.
    pub unsafe fn of(graph: CUgraph) -> Self {
        let (mut snapshot, stack) = (Self::default(), current_stack());
        // SAFETY: the caller's promise.
        if unsafe {
            snapshot.add_graph(
                graph,
                None,
                &Place {
                    stack,
                    ..Place::default()
                },
            )
        }
        .is_none()
        {
            snapshot.nodes.clear();
            snapshot.push(
                &mut Place {
                    stack,
                    ..Place::default()
                },
                order::opaque("graph"),
            );
        }
        snapshot
    }

    /// Gives the position at which each of the graph's nodes is done.
    ///
    /// # Safety
    /// The graph is live.
    unsafe fn add_graph(
        &mut self,
        graph: CUgraph,
        entry: Option<u32>,
        outer: &Place,
    ) -> Option<Vec<u32>> {
        // SAFETY: the caller's promise.
        unsafe {
            let handles = nodes_of(graph);
            let edges = edges_of(graph, &handles)?;
            let mut incoming = vec![Vec::new(); handles.len()];
            edges.iter().for_each(|edge| incoming[edge.to].push(*edge));
            let mut done_at = vec![0; handles.len()];
            for index in topological_order(handles.len(), &edges) {
                let (handle, edges) = (handles[index], &incoming[index]);
                let mut after: Vec<u32> = entry.filter(|_| edges.is_empty()).into_iter().collect();
                for edge in edges {
                    let source = done_at[edge.from];
                    // A kernel that has begun says only that what it follows is done.
                    match edge.is_on_start {
                        true => after.extend(&self.nodes[source as usize].node.after),
                        false => after.push(source),
                    }
                }
                // Such edges can name one node twice, and a chain of them ever more often.
                let mut seen = FxHashSet::default();
                after.retain(|&position| seen.insert(position));
                let place = Place {
                    handle: handle as usize,
                    birth: [&outer.birth[..], &[index]].concat(),
                    after,
                    programmatic: edges.iter().any(|edge| edge.is_programmatic),
                    conditional: outer.conditional,
                    stack: sites::site_of(handle).unwrap_or(outer.stack),
                };
                let content =
                    Content::ask(handle).unwrap_or_else(|| order::opaque("graph node").into());
                done_at[index] = self.add(place, content)?;
            }
            Some(done_at)
        }
    }

    /// Gives the position at which the content is done.
    ///
    /// # Safety
    /// What the content points to is live.
    pub(super) unsafe fn add(&mut self, mut place: Place, content: Content) -> Option<u32> {
        // SAFETY: the caller's promise.
        unsafe {
            Some(match content {
                Content::Kernel(launch) => {
                    let position = self.push(&mut place, Work::Kernel(launch.decode()));
                    self.nodes[position as usize].plan =
                        observer::get().map(|observer| observer.plan(&launch));
                    position
                }
                Content::Works(works) => {
                    let last = works
                        .into_iter()
                        .map(|work| self.push(&mut place, work))
                        .last();
                    last.unwrap_or_else(|| self.push(&mut place, Work::Empty))
                }
                Content::Child(graph) => {
                    let entry = self.push(&mut place, Work::Empty);
                    let inner = self.add_graph(graph, Some(entry), &place)?;
                    place.after.extend(inner);
                    self.push(&mut place, Work::Empty)
                }
                // They are put in a row, since two of them never run side by side.
                Content::Bodies(graphs) => {
                    let mut done = self.push(&mut place, Work::Empty);
                    for (index, &graph) in graphs.iter().enumerate() {
                        let body = Place {
                            handle: place.handle,
                            // The driver numbers the kernels of the last body first.
                            birth: [&place.birth[..], &[graphs.len() - index]].concat(),
                            after: vec![done],
                            programmatic: false,
                            conditional: true,
                            stack: place.stack,
                        };
                        done = self.add(body, Content::Child(graph as CUgraph))?;
                    }
                    done
                }
            })
        }
    }

    /// Leaves `place` ready for work that follows this one.
    fn push(&mut self, place: &mut Place, work: Work) -> u32 {
        let position = self.nodes.len() as u32;
        let after = std::mem::replace(&mut place.after, vec![position]);
        let node = Node {
            work,
            after,
            programmatic: std::mem::take(&mut place.programmatic),
            stack: place.stack,
            span_key: 0,
            conditional: place.conditional,
        };
        self.nodes.push(FlatNode {
            node,
            handle: place.handle,
            birth: place.birth.clone(),
            is_enabled: true,
            plan: None,
        });
        position
    }
}

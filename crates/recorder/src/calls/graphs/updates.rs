//! Changes to an executable graph, which affect later launches only (rule G6).

use super::executables::{Executable, executables};
use super::snapshot::{Content, FlatNode, Place, Snapshot};
use crate::calls::invocation::{current_stack, decoders};
use crate::calls::{copies, host_functions, order};
use crate::cuda::kernels::Launch;
use cupti_sys::*;
use streamscope_format::{Action, NodeUpdate, Work};

impl FlatNode {
    fn update(&self, position: usize) -> NodeUpdate {
        let work = if self.is_enabled {
            self.node.work.clone()
        } else {
            Work::Empty
        };
        NodeUpdate {
            position: position as u32,
            work,
            stack: self.node.stack,
        }
    }
}

impl Executable {
    /// Gives the nodes from `first` on new work. They keep their handles, edges and enabled state.
    fn overwrite(&mut self, first: usize, fresh: Vec<FlatNode>, keeps_sites: bool) -> Action {
        let mut nodes = Vec::new();
        for ((position, old), new) in self.nodes.iter_mut().enumerate().skip(first).zip(fresh) {
            old.plan = new.plan;
            let stack = if keeps_sites {
                old.node.stack
            } else {
                new.node.stack
            };
            if (&old.node.work, old.node.stack) != (&new.node.work, stack) {
                (old.node.work, old.node.stack) = (new.node.work, stack);
                nodes.push(old.update(position));
            }
        }
        Action::UpdateGraph {
            executable: self.id,
            nodes,
        }
    }
}

/// # Safety
/// What the content points to is live.
unsafe fn replace(executable: CUgraphExec, node: CUgraphNode, content: Content) -> Option<Action> {
    let mut fresh = Snapshot::default();
    // SAFETY: the caller's promise.
    unsafe {
        fresh.add(
            Place {
                stack: current_stack(),
                ..Place::default()
            },
            content,
        )
    };
    let mut executables = executables();
    let executable = executables.get_mut(&(executable as usize))?;
    Some(match executable.positions.get(&(node as usize)) {
        Some(&first) => executable.overwrite(first, fresh.nodes, true),
        None => Action::Unmodelled,
    })
}

decoders! {
    fn whole_graph(_call, p: cuGraphExecUpdate_v2_params) {
        let fresh = Snapshot::of(p.hGraph).nodes;
        let mut executables = executables();
        let executable = executables.get_mut(&(p.hGraphExec as usize))?;
        let edges = |flat: &FlatNode| flat.node.after.clone();
        if fresh.iter().map(edges).eq(executable.nodes.iter().map(edges)) {
            return Some(executable.overwrite(0, fresh, false));
        }
        // The same topology was built in another order, so we cannot tell which node became which.
        // The new graph still gives the true order, though its nodes go untimed.
        *executable = Executable::new(fresh, executable.auto_free);
        Some(executable.instantiation())
    }

    fn enabled(_call, p: cuGraphNodeSetEnabled_params) {
        let mut executables = executables();
        let executable = executables.get_mut(&(p.hGraphExec as usize))?;
        let position = *executable.positions.get(&(p.hNode as usize))?;
        executable.nodes[position].is_enabled = p.isEnabled != 0;
        Some(Action::UpdateGraph { executable: executable.id, nodes: vec![executable.nodes[position].update(position)] })
    }

    fn kernel_v1(_call, p: cuGraphExecKernelNodeSetParams_params) {
        replace(p.hGraphExec, p.hNode, Content::Kernel(Launch::of_old_node(&*p.nodeParams)))
    }

    fn kernel(_call, p: cuGraphExecKernelNodeSetParams_v2_params) {
        replace(p.hGraphExec, p.hNode, Content::kernel(&*p.nodeParams))
    }

    fn copy(_call, p: cuGraphExecMemcpyNodeSetParams_params) {
        replace(p.hGraphExec, p.hNode, copies::of_node(&*p.copyParams).into())
    }

    fn memset(_call, p: cuGraphExecMemsetNodeSetParams_params) {
        replace(p.hGraphExec, p.hNode, Content::memset(&*p.memsetParams))
    }

    fn host(_call, p: cuGraphExecHostNodeSetParams_params) {
        replace(p.hGraphExec, p.hNode, host_functions::of_node((*p.nodeParams).fn_, (*p.nodeParams).userData).into())
    }

    fn child(_call, p: cuGraphExecChildGraphNodeSetParams_params) {
        replace(p.hGraphExec, p.hNode, Content::Child(p.childGraph))
    }

    fn values(_call, p: cuGraphExecBatchMemOpNodeSetParams_params) {
        replace(p.hGraphExec, p.hNode, Content::Works(order::value_works((*p.nodeParams).paramArray, (*p.nodeParams).count)))
    }

    fn event<const IS_RECORD: bool>(_call, p: cuGraphExecEventRecordNodeSetEvent_params) {
        let event = p.event as u64;
        replace(p.hGraphExec, p.hNode, if IS_RECORD { Work::RecordEvent { event } } else { Work::WaitEvent { event } }.into())
    }

    /// The newer descriptors in this union begin as the older ones do.
    fn any(_call, p: cuGraphExecNodeSetParams_params) {
        let members = &(*p.nodeParams).__bindgen_anon_1;
        let content = match (*p.nodeParams).type_ {
            CU_GRAPH_NODE_TYPE_KERNEL => Content::kernel(&*(&raw const members.kernel).cast()),
            CU_GRAPH_NODE_TYPE_MEMCPY => copies::of_node(&members.memcpy.copyParams).into(),
            CU_GRAPH_NODE_TYPE_MEMSET => Content::memset(&*(&raw const members.memset).cast()),
            CU_GRAPH_NODE_TYPE_HOST => host_functions::of_node(members.host.fn_, members.host.userData).into(),
            CU_GRAPH_NODE_TYPE_GRAPH => Content::Child(members.graph.graph),
            CU_GRAPH_NODE_TYPE_WAIT_EVENT => Work::WaitEvent { event: members.eventWait.event as u64 }.into(),
            CU_GRAPH_NODE_TYPE_EVENT_RECORD => Work::RecordEvent { event: members.eventRecord.event as u64 }.into(),
            CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => Content::Works(order::value_works(members.memOp.paramArray, members.memOp.count)),
            _ => return None,
        };
        replace(p.hGraphExec, p.hNode, content)
    }
}

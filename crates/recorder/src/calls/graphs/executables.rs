//! Executable graphs, from instantiation to destruction.

use super::snapshot::{FlatNode, Snapshot};
use crate::calls::invocation::decoders;
use crate::calls::observer::{self, KernelNode};
use crate::{back_end, guard, journal};
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard};
use streamscope_format::{Action, NoticeKind, Work};

/// An instantiated graph, as its next launch will run it.
pub struct Executable {
    pub(super) id: u32,
    pub(super) auto_free: bool,
    pub nodes: Vec<FlatNode>,
    /// The first position of each driver node. Updates name nodes by these handles.
    pub(super) positions: FxHashMap<usize, usize>,
    /// By span key, the driver's clones of the nodes that `check` has seen run.
    clones: FxHashMap<u64, usize>,
}

pub(super) fn executables() -> MutexGuard<'static, FxHashMap<usize, Executable>> {
    static EXECUTABLES: LazyLock<Mutex<FxHashMap<usize, Executable>>> =
        LazyLock::new(Mutex::default);
    guard::lock(&EXECUTABLES)
}

impl Executable {
    pub(super) fn new(nodes: Vec<FlatNode>, auto_free: bool) -> Self {
        static LAST_ID: AtomicU32 = AtomicU32::new(0);
        let positions = nodes
            .iter()
            .enumerate()
            .rev()
            .map(|(position, flat)| (flat.handle, position))
            .collect();
        Self {
            id: LAST_ID.fetch_add(1, Relaxed) + 1,
            auto_free,
            nodes,
            positions,
            clones: FxHashMap::default(),
        }
    }

    /// In the order in which their nodes were made.
    fn kernels(&self) -> Vec<KernelNode> {
        let mut nodes: Vec<_> = self.nodes.iter().filter(|flat| flat.is_enabled).collect();
        nodes.sort_by_key(|flat| &flat.birth);
        let kernel = |flat: &FlatNode| {
            let span_key = Some(flat.node.span_key).filter(|&key| key != 0)?;
            Some(KernelNode {
                span_key,
                clone: self.clones.get(&span_key).copied(),
                plan: flat.plan.clone()?,
            })
        };
        nodes.into_iter().filter_map(kernel).collect()
    }

    pub(super) fn instantiation(&self) -> Action {
        let nodes = self.nodes.iter().map(|flat| flat.node.clone()).collect();
        Action::InstantiateGraph {
            executable: self.id,
            nodes,
            auto_free: self.auto_free,
        }
    }
}

pub fn remember_clones(handle: CUgraphExec, clones: FxHashMap<u64, usize>) {
    if let Some(executable) = executables().get_mut(&(handle as usize)) {
        executable.clones.extend(clones);
    }
}

/// Visits what a launch of the executable with this id does.
pub fn for_each_work(id: u32, mut visit: impl FnMut(&Work)) {
    let executables = executables();
    let nodes = executables
        .values()
        .filter(|executable| executable.id == id)
        .flat_map(|executable| &executable.nodes);
    nodes
        .filter(|flat| flat.is_enabled)
        .for_each(|flat| visit(&flat.node.work));
}

/// # Safety
/// The graph is live.
unsafe fn instantiated(handle: CUgraphExec, graph: CUgraph, flags: u64) -> Option<Action> {
    // SAFETY: the caller's promise.
    let mut nodes = unsafe { Snapshot::of(graph) }.nodes;
    for FlatNode { node, handle, .. } in &mut nodes {
        if matches!(
            node.work,
            Work::Kernel(_) | Work::Copy(_) | Work::Memset { .. }
        ) {
            node.span_key =
                back_end::get().map_or(0, |back_end| back_end.span_key(*handle as CUgraphNode));
        }
    }
    if flags & u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0 {
        let text =
            "a graph can be launched from the device; only the host's launches of it are seen";
        journal::notice(NoticeKind::Limitation, text);
    }
    let executable = Executable::new(
        nodes,
        flags & u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0,
    );
    let action = executable.instantiation();
    executables().insert(handle as usize, executable);
    Some(action)
}

decoders! {
    /// Reads only the two parameters that all variants begin with.
    fn instantiate(_call, p: cuGraphInstantiateWithFlags_params) {
        instantiated(*p.phGraphExec, p.hGraph, 0)
    }

    fn instantiate_with_flags(_call, p: cuGraphInstantiateWithFlags_params) {
        instantiated(*p.phGraphExec, p.hGraph, p.flags)
    }

    fn instantiate_with_parameters(_call, p: cuGraphInstantiateWithParams_params) {
        instantiated(*p.phGraphExec, p.hGraph, (*p.instantiateParams).flags)
    }

    fn launch(call, p: cuGraphLaunch_params) {
        if let Some(observer) = observer::get() {
            let plan = |executable: &Executable| (executable.kernels(), executable.nodes.len());
            let (kernels, nodes) = executables().get(&(p.hGraph as usize)).map(plan).unwrap_or_default();
            observer.before_graph(call.context, call.stream(p.hStream), p.hGraph, kernels, nodes);
        }
        let executable = executables().get(&(p.hGraph as usize)).map(|executable| executable.id);
        Some(call.submit(p.hStream, |stream| {
            executable.map_or(Action::Unmodelled, |executable| Action::LaunchGraph { executable, stream })
        }))
    }

    fn destroy(_call, p: cuGraphExecDestroy_params) {
        Some(Action::DestroyGraph { executable: executables().remove(&(p.hGraphExec as usize))?.id })
    }
}

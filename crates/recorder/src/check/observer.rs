//! What `check` does while the decoder reads a call.

use super::launches::{self, Graph};
use super::plans::{self, Planned};
use super::watch;
use crate::calls::observer::{KernelNode, Observer, Plan};
use crate::cuda::handles::StreamHandle;
use crate::cuda::kernels::Launch;
use cupti_sys::{CUcontext, CUfunction, CUgraphExec, CUlaunchAttribute};
use std::sync::Arc;

pub(super) struct Checker;

impl Observer for Checker {
    fn pinned_bytes(&self, asked: usize) -> usize {
        watch::padded(asked)
    }

    fn pinned(&self, address: u64, bytes: u64, is_padded: bool) {
        watch::pinned(address, bytes, is_padded);
    }

    fn host_function_runs(&self, begins: bool) {
        watch::host_function_runs(begins);
        crate::locks::host_function_runs(begins);
    }

    unsafe fn plan(&self, node: &Launch) -> Plan {
        // SAFETY: the caller's promise.
        Arc::new(unsafe { plans::plan(node) })
    }

    unsafe fn before_kernel(
        &self,
        context: CUcontext,
        stream: StreamHandle,
        launch: &Launch,
        attributes: &[CUlaunchAttribute],
    ) -> CUfunction {
        // SAFETY: the caller's promise.
        unsafe { launches::prepare_kernel(context, stream, launch, attributes) }
    }

    fn before_graph(
        &self,
        context: CUcontext,
        stream: StreamHandle,
        executable: CUgraphExec,
        kernels: Vec<KernelNode>,
        nodes: usize,
    ) {
        let planned = kernels.into_iter().filter_map(|kernel| {
            let mut planned = kernel.plan.downcast_ref::<Planned>()?.clone();
            (planned.node, planned.clone) = (kernel.span_key, kernel.clone);
            Some(planned)
        });
        launches::prepare_graph(
            context,
            stream,
            planned.collect(),
            Graph { executable, nodes },
        );
    }
}

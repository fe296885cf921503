//! What a back end may want to know, or to change, while a call is decoded.

use crate::cuda::handles::StreamHandle;
use crate::cuda::kernels::Launch;
use cupti_sys::{CUcontext, CUfunction, CUgraphExec, CUlaunchAttribute};
use std::any::Any;
use std::sync::{Arc, OnceLock};

/// What the observer learnt from a kernel node's arguments while they could be read.
pub type Plan = Arc<dyn Any + Send + Sync>;

/// An enabled kernel node of an executable graph.
pub struct KernelNode {
    pub span_key: u64,
    /// The driver's clone of the node, once a launch has shown it.
    pub clone: Option<usize>,
    pub plan: Plan,
}

/// `check` is one. Under `record` there is none, and a launch pays one load for that.
pub trait Observer: Sync {
    /// How many bytes of pinned memory to allocate in place of those `asked` for.
    fn pinned_bytes(&self, asked: usize) -> usize;

    /// Host memory was pinned. It `is_padded` if [`Self::pinned_bytes`] chose its size.
    fn pinned(&self, address: u64, bytes: u64, is_padded: bool);

    fn host_function_runs(&self, begins: bool);

    /// # Safety
    /// The launch's pointers are live.
    unsafe fn plan(&self, node: &Launch) -> Plan;

    /// Gives the function to launch, which may be a copy of the program's.
    ///
    /// # Safety
    /// The launch's pointers are live.
    unsafe fn before_kernel(
        &self,
        context: CUcontext,
        stream: StreamHandle,
        launch: &Launch,
        attributes: &[CUlaunchAttribute],
    ) -> CUfunction;

    /// `kernels` are in the order in which their nodes were made; `nodes` counts every kind.
    fn before_graph(
        &self,
        context: CUcontext,
        stream: StreamHandle,
        executable: CUgraphExec,
        kernels: Vec<KernelNode>,
        nodes: usize,
    );
}

static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();

pub fn set(observer: &'static dyn Observer) {
    OBSERVER.get_or_init(|| observer);
}

#[inline]
pub(super) fn get() -> Option<&'static dyn Observer> {
    OBSERVER.get().copied()
}

//! `check --fast`: runs a kernel unpatched once its footprint is known.
//!
//! The kernel's code must show that only its arguments decide what it touches ([`dependence`]).
//! Launches that agree in those, but for where their pointers point, share a [`template`]. Once
//! measurements have borne that out, the launch goes to the kernel's [`twins`] instead.

mod arguments;
mod dependence;
mod learner;
mod template;
pub mod twins;

pub use learner::{Choice, Lesson};

use super::tensor_maps::Tensor;
use crate::cuda::handles::{self, StreamHandle};
use crate::cuda::kernels::Launch;
use crate::guard;
use arguments::Arguments;
use cupti_sys::*;
use learner::Learner;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use streamscope_format::{Action, Work};

/// After so much work on one stream and none on any other, a program counts as using one.
const LONE_RUN: u32 = 256;

static LAST_STREAM: AtomicU32 = AtomicU32::new(0);
static RUN: AtomicU32 = AtomicU32::new(0);

/// With its module. None for a kernel that is always measured.
type Known = Option<(usize, Arc<Mutex<Learner>>)>;

/// By context and handle.
fn kernels() -> MutexGuard<'static, FxHashMap<[usize; 2], Known>> {
    static KERNELS: LazyLock<Mutex<FxHashMap<[usize; 2], Known>>> = LazyLock::new(Mutex::default);
    guard::lock(&KERNELS)
}

pub fn forget_context(context: CUcontext) {
    twins::forget_context(context);
    kernels().retain(|&[owner, _], _| owner != context as usize);
}

pub fn forget_module(module: CUmodule) {
    twins::forget(module);
    kernels().retain(|_, known| known.as_ref().is_some_and(|it| it.0 != module as usize));
}

pub fn note_action(action: &Action) {
    let stream = match *action {
        Action::Enqueue {
            work: Work::RecordEvent { .. } | Work::WaitEvent { .. },
            ..
        } => return,
        Action::Enqueue { stream, .. }
        | Action::EnqueueBatch { stream, .. }
        | Action::LaunchGraph { stream, .. } => stream,
        _ => return,
    };
    let is_same = LAST_STREAM.swap(stream, Relaxed) == stream;
    RUN.store(
        if is_same {
            RUN.load(Relaxed).saturating_add(1)
        } else {
            0
        },
        Relaxed,
    );
}

/// To be called before each launch, so that a module's twin is loaded before its kernels run.
pub fn learner_of(context: CUcontext, launch: &Launch) -> Option<Arc<Mutex<Learner>>> {
    let key = [context as usize, launch.function as usize];
    let known = kernels().get(&key).cloned();
    let known = known.unwrap_or_else(|| {
        let name = launch.with_signature(|signature| signature.name.clone());
        let twin = name.and_then(|name| twins::Twin::of(launch.function, &name));
        let known =
            twin.and_then(|twin| Some((twin.module(), Arc::new(Mutex::new(Learner::new(twin)?)))));
        kernels().insert(key, known.clone());
        known
    });
    Some(known?.1)
}

/// # Safety
/// The launch's pointers are live.
pub unsafe fn choose(
    learner: &Mutex<Learner>,
    context: CUcontext,
    stream: StreamHandle,
    launch: &Launch,
    attributes: &[CUlaunchAttribute],
    tensors: &[Tensor],
) -> Choice {
    let choose = || {
        // A twin belongs to one context, and a `CUkernel` runs in that of its stream.
        let stream = stream
            .resolve()
            .filter(|it| Some(it.context) == handles::context_id(context))?;
        // SAFETY: the caller's promise.
        let arguments = unsafe { Arguments::of(launch, cluster_of(attributes)?) }?;
        let is_alone = LAST_STREAM.load(Relaxed) == stream.id && RUN.load(Relaxed) >= LONE_RUN;
        guard::lock(learner).choose(&arguments, tensors, is_alone)
    };
    choose().unwrap_or(Choice::Measure(None))
}

/// None if the driver is to choose.
fn cluster_of(attributes: &[CUlaunchAttribute]) -> Option<[u32; 3]> {
    attributes
        .iter()
        .try_fold([0; 3], |cluster, attribute| match attribute.id {
            CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
                // SAFETY: an attribute's id tells which member is live.
                let size = unsafe { &attribute.value.clusterDim };
                Some([size.x, size.y, size.z])
            }
            CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION => None,
            _ => Some(cluster),
        })
}

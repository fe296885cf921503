//! Follows a launch: slots are reserved when its call begins, handed to its kernels as the driver
//! starts them, and collected when the call returns.

use super::fast::{self, Choice};
use super::footprint::Footprint;
use super::library::{as_own_work, library};
use super::machine_code::{ConstantRead, Facts};
use super::patches;
use super::plans::{self, Planned, Seen};
use super::watch;
use super::workspace::{Ticket, Workspace};
use crate::calls::graphs::executables;
use crate::config::config;
use crate::cuda::captures;
use crate::cuda::handles::StreamHandle;
use crate::cuda::kernels::Launch;
use crate::driver::ask;
use crate::ffi::c_text;
use crate::per_thread::per_thread;
use crate::{clock, guard, journal, phase, window};
use cupti_sys::{
    CUcontext, CUfunction, CUgraphExec, CUgraphNode, CUlaunchAttribute, CUmodule, call,
};
use rustc_hash::FxHashMap;
use sanitizer_sys::Sanitizer_LaunchData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use streamscope_format::{Access, Action, Mode, NoticeKind, Precision, Record, Region, Work};
use streamscope_kernels::footprint::SLOTS;

/// The grid ids of a graph's nodes are not consecutive, so its launch takes slots to spare.
const SLOTS_PER_NODE: usize = 4;
const MIN_GRAPH_SLOTS: usize = 256;

/// The executable graph that a call launches.
#[derive(Clone, Copy)]
pub struct Graph {
    pub executable: CUgraphExec,
    pub nodes: usize,
}

/// The launch call that this thread is in.
struct Pending {
    workspace: Arc<Workspace>,
    stream: StreamHandle,
    slots: Range<usize>,
    planned: Vec<Planned>,
    graph: Option<Graph>,
    started: Vec<Started>,
    began_ns: i64,
}

struct Started {
    seen: Seen,
    module: CUmodule,
    facts: Facts,
}

per_thread! { fn with_pending: Option<Pending> = None; }
// The footprint of the launch that this thread is in, if that runs unpatched.
per_thread! { fn with_reused: Option<Vec<Access>> = None; }

/// None for a context in which the workspace could not be made.
pub(super) fn workspaces() -> MutexGuard<'static, FxHashMap<usize, Option<Arc<Workspace>>>> {
    static WORKSPACES: LazyLock<Mutex<FxHashMap<usize, Option<Arc<Workspace>>>>> =
        LazyLock::new(Mutex::default);
    guard::lock(&WORKSPACES)
}

fn workspace_of(context: CUcontext) -> Option<Arc<Workspace>> {
    static CREATING: Mutex<()> = Mutex::new(());
    let known = || workspaces().get(&(context as usize)).cloned();
    known().unwrap_or_else(|| {
        let _one_at_a_time = guard::lock(&CREATING);
        known().unwrap_or_else(|| {
            let workspace = as_own_work(|| captures::ignoring_them(Workspace::create)).map(Arc::new);
            if workspace.is_none() {
                let text = "kernels are not measured, as `check` could not set up its tables, which need a 64th of the device's memory";
                journal::notice(NoticeKind::Limitation, text);
            }
            workspaces().insert(context as usize, workspace.clone());
            workspace
        })
    })
}

/// Making the workspace loads a module, which waits for the device. So that must come before any
/// work that may wait for the program, whether or not a kernel is measured yet.
pub fn before_work(action: &Action, context: CUcontext) {
    if context.is_null() || workspaces().contains_key(&(context as usize)) {
        return;
    }
    let mut may_wait = false;
    watch::for_each_work(action, |work| {
        may_wait |= matches!(
            work,
            Work::Kernel(_)
                | Work::HostFunction { .. }
                | Work::WaitValue { .. }
                | Work::Opaque { .. }
        );
    });
    if may_wait && !phase::is_ending() && !captures::is_any_under_way() {
        workspace_of(context);
    }
}

/// Gives the function to launch.
///
/// # Safety
/// The launch's pointers are live.
pub unsafe fn prepare_kernel(
    context: CUcontext,
    stream: StreamHandle,
    launch: &Launch,
    attributes: &[CUlaunchAttribute],
) -> CUfunction {
    // SAFETY: the caller's promise.
    let mut kernel = unsafe { plans::plan(launch) };
    let learner = (config().reuses_footprints).then(|| fast::learner_of(context, launch));
    kernel.is_wanted = is_measuring(stream) && kernel.is_wanted && is_in_launch_range();
    let mut reused = None;
    if let Some(learner) = learner.flatten().filter(|_| kernel.is_wanted) {
        // SAFETY: the caller's promise.
        match unsafe {
            fast::choose(
                &learner,
                context,
                stream,
                launch,
                attributes,
                &kernel.tensors,
            )
        } {
            Choice::Measure(lesson) => kernel.lesson = lesson,
            Choice::Reuse(twin, accesses) => {
                (kernel.is_wanted, reused) = (false, Some((twin, accesses)))
            }
        }
    }
    let (twin, accesses) = reused.unzip();
    with_reused(|current| *current = accesses);
    prepare(context, stream, vec![kernel], None);
    twin.unwrap_or(launch.function)
}

/// Its kernels come in the order in which their nodes were made.
pub fn prepare_graph(
    context: CUcontext,
    stream: StreamHandle,
    mut planned: Vec<Planned>,
    graph: Graph,
) {
    let is_measuring = is_measuring(stream);
    for kernel in &mut planned {
        kernel.is_wanted = is_measuring && kernel.is_wanted && is_in_launch_range();
    }
    prepare(context, stream, planned, Some(graph));
}

fn is_measuring(stream: StreamHandle) -> bool {
    // Once the process is ending, nobody reads the ring, and a full one would hold the stream.
    !phase::is_ending() && window::is_open() && !captures::is_capturing(stream)
}

fn prepare(context: CUcontext, stream: StreamHandle, planned: Vec<Planned>, graph: Option<Graph>) {
    let reserve = || {
        let workspace = planned
            .iter()
            .any(|kernel| kernel.is_wanted)
            .then(|| workspace_of(context))??;
        let counts = graph.map_or(1..=1, |graph| {
            let room_for = |slots: usize| slots.next_power_of_two().clamp(MIN_GRAPH_SLOTS, SLOTS);
            room_for(graph.nodes)..=room_for(graph.nodes * SLOTS_PER_NODE)
        });
        let slots = workspace.reserve(counts)?;
        Some(Pending {
            workspace,
            stream,
            slots,
            planned,
            graph,
            started: Vec::new(),
            began_ns: clock::now_ns(),
        })
    };
    let pending = reserve();
    with_pending(|current| *current = pending);
}

fn is_in_launch_range() -> bool {
    static LAUNCHES: AtomicU64 = AtomicU64::new(0);
    let number = LAUNCHES
        .fetch_add(1, Relaxed)
        .checked_sub(config().launch_skip);
    number.is_some_and(|number| config().launch_count.is_none_or(|count| number < count))
}

/// Every patched kernel needs its data set, if only to null, or it follows a wild pointer.
///
/// # Safety
/// `launch` is the Sanitizer API's, for a kernel that the driver is about to start.
pub unsafe fn on_kernel(launch: &Sanitizer_LaunchData, clone: CUgraphNode) {
    fast::twins::give_up();
    // SAFETY: the caller's promise.
    let name = unsafe { c_text(launch.functionName) };
    let Some(facts) = patches::facts_of(launch.module, &name) else {
        return;
    };
    let user_data = with_pending(|pending| {
        let Pending {
            workspace,
            slots,
            started,
            ..
        } = pending.as_mut()?;
        let grid = [launch.gridDim_x, launch.gridDim_y, launch.gridDim_z];
        let seen = Seen {
            clone: clone as usize,
            grid_id: launch.gridId,
            shape: plans::shape_of(&name, grid),
        };
        started.push(Started {
            seen,
            module: launch.module,
            facts,
        });
        Some(workspace.user_data(slots))
    });
    let Some(sanitizer) = library() else { return };
    // SAFETY: the caller's promise.
    let _ = unsafe {
        call!(
            sanitizer,
            sanitizerSetLaunchCallbackData(
                launch.hLaunch,
                launch.function,
                launch.hStream,
                user_data.unwrap_or(0) as _
            )
        )
    };
}

/// The launch call has returned.
pub fn finish(correlation: i64, has_succeeded: bool) {
    if let Some(accesses) =
        with_reused(Option::take).filter(|_| has_succeeded && window::wants_span(correlation))
    {
        watch::kernel_used(&accesses);
        journal::emit(Record::Footprint(streamscope_format::Footprint {
            node: 0,
            correlation,
            accesses,
            is_system_scoped: false,
            is_reused: true,
        }));
    }
    let Some(Pending {
        workspace,
        stream,
        slots,
        planned,
        graph,
        started,
        began_ns,
    }) = with_pending(Option::take)
    else {
        return;
    };
    if started.is_empty() {
        return workspace.release(slots);
    }
    let place_of = |grid_id: u64| grid_id as usize % slots.len();
    let mut tenants = vec![0u32; slots.len()];
    started
        .iter()
        .for_each(|kernel| tenants[place_of(kernel.seen.grid_id)] += 1);
    let seen: Vec<_> = started.iter().map(|kernel| kernel.seen).collect();
    let paired = plans::pair(&seen, planned);
    if let Some(graph) = graph {
        let clones = paired
            .iter()
            .zip(&seen)
            .filter_map(|(plan, seen)| Some((plan.as_ref()?.node, seen.clone)));
        executables::remember_clones(graph.executable, clones.collect());
    }
    for (
        plan,
        Started {
            seen: Seen { grid_id, .. },
            module,
            facts,
        },
    ) in paired.into_iter().zip(started)
    {
        // Kernels that share a slot cannot be told apart, and go unmeasured.
        let plan = plan.filter(|plan| plan.is_wanted && tenants[place_of(grid_id)] == 1);
        let Some(Planned {
            node,
            tensors,
            textures,
            lesson,
            ..
        }) = plan
        else {
            continue;
        };
        let mut footprint = Footprint::default();
        if facts.loads_tensors || facts.tensor_store.is_some() {
            (footprint.tensors, footprint.tensor_store) = (tensors, facts.tensor_store);
        }
        footprint.accesses = facts
            .constants
            .iter()
            .filter_map(|read| constant_access(module, read))
            .collect();
        footprint
            .accesses
            .extend(super::textures::accesses(&facts.textures, &textures));
        let ticket = Ticket {
            correlation,
            node,
            grid_id: graph.map(|_| grid_id),
            launched_ns: began_ns,
            footprint,
            lesson,
        };
        workspace.assign(slots.start + place_of(grid_id), ticket);
    }
    // If this fails the context has failed too, and the slots are better left taken than dirty.
    workspace.collect_after(stream.raw(), slots);
}

fn constant_access(module: CUmodule, read: &ConstantRead) -> Option<Access> {
    let mut bytes = 0;
    // SAFETY: the module has just launched a kernel, and the outputs are locals.
    let address = unsafe {
        ask!(|out| cuModuleGetGlobal_v2(out, &mut bytes, module, read.variable.as_ptr()))?
    };
    let precision = if read.is_certain {
        Precision::Exact
    } else {
        Precision::Bound
    };
    Some(Access {
        region: Region::contiguous(address, bytes as u64),
        mode: Mode::Read,
        precision,
    })
}

//! Follows a launch: slots are reserved when its call begins, handed to its kernels as the driver
//! starts them, and collected when the call returns.

use super::footprint::Footprint;
use super::machine_code::{ConstantRead, Facts};
use super::tensor_maps::{self, Tensor};
use super::workspace::{Outcome, Ticket, Workspace};
use super::{library, patches, watch};
use crate::calls::graphs::capture;
use crate::calls::handles::StreamHandle;
use crate::calls::kernels::Launch;
use crate::calls::memory;
use crate::config::config;
use crate::driver::{ask, c_text, cu};
use crate::per_thread::per_thread;
use crate::{clock, guard, journal, window};
use cupti_sys::{CU_STREAM_CAPTURE_MODE_RELAXED, CUcontext, CUgraphNode, CUmodule, call};
use rustc_hash::{FxBuildHasher, FxHashMap};
use sanitizer_sys::Sanitizer_LaunchData;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use streamscope_format::{Access, Memory, Mode, NoticeKind, Precision, Region};

/// A kernel that a call is about to launch.
#[derive(Clone)]
pub struct Planned {
    /// Its [`streamscope_format::Node::span_key`], or 0 outside a graph.
    pub node: u64,
    pub identity: Identity,
    pub tensors: Vec<Tensor>,
    /// A pointer to pinned memory is among its arguments.
    pub reaches_host: bool,
}

/// Hashes by which a graph's node is known again: the library shows us only the driver's clone of it.
#[derive(Clone, Copy, Default)]
pub struct Identity {
    name: u64,
    /// Of the name, the shape and the arguments.
    whole: u64,
}

/// The launch call that this thread is in.
struct Pending {
    workspace: Arc<Workspace>,
    stream: StreamHandle,
    slots: Range<usize>,
    planned: Vec<Planned>,
    started: Vec<Started>,
    began_ns: i64,
}

struct Started {
    /// Null outside a graph.
    clone: CUgraphNode,
    name: u64,
    module: CUmodule,
    facts: Facts,
}

per_thread! { fn with_pending: Option<Pending> = None; }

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
            let workspace = super::as_own_work(|| ignoring_captures(Workspace::create)).map(Arc::new);
            if workspace.is_none() {
                let text = "kernels are not measured, as `check` could not set up its tables, which need a 64th of the device's memory";
                journal::notice(NoticeKind::Limitation, text);
            }
            workspaces().insert(context as usize, workspace.clone());
            workspace
        })
    })
}

/// Another stream's capture would otherwise be broken by our allocating.
fn ignoring_captures<R>(body: impl FnOnce() -> R) -> R {
    let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a local.
    let mut exchange = || unsafe { cu!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
    let _ = exchange();
    let result = body();
    let _ = exchange();
    result
}

/// # Safety
/// The launch's pointers are live.
pub unsafe fn plan(launch: &Launch) -> Planned {
    let (mut tensors, mut reaches_host) = (Vec::new(), false);
    let allocation_at = |address| {
        let attributes = memory::may_be_pointer(address).then(|| memory::attributes(address))?;
        (attributes.memory != Memory::Pageable).then_some(attributes.range)
    };
    let mut inspect = |_, offset, bytes: &[u8]| match bytes.try_into() {
        Ok(word) => reaches_host |= watch::is_pinned(u64::from_ne_bytes(word)),
        Err(_) => tensors.extend(tensor_maps::find(offset, bytes, allocation_at)),
    };
    // SAFETY: the caller's promise.
    let identity = unsafe {
        launch.with_signature(|signature| launch.for_each_argument(signature, &mut inspect));
        identify(launch).unwrap_or_default()
    };
    Planned {
        node: 0,
        identity,
        tensors,
        reaches_host,
    }
}

/// # Safety
/// The launch's pointers are live.
unsafe fn identify(launch: &Launch) -> Option<Identity> {
    launch.with_signature(|signature| {
        let name = FxBuildHasher.hash_one(&*signature.name);
        let mut whole = DefaultHasher::new();
        (name, launch.grid, launch.block).hash(&mut whole);
        // SAFETY: the caller's promise.
        unsafe { launch.for_each_argument(signature, |_, _, bytes| whole.write(bytes)) };
        Identity {
            name,
            whole: whole.finish(),
        }
    })
}

/// The plan of each started kernel. Kernels that are alike in every way are paired in order.
fn pair(started: &[Started], planned: Vec<Planned>) -> Vec<Option<Planned>> {
    let whole = |kernel: &Started| {
        // SAFETY: the executable is live, as its launch has only just returned.
        unsafe {
            let node = (!kernel.clone.is_null())
                .then(|| ask!(|out| cuGraphKernelNodeGetParams_v2(kernel.clone, out)))??;
            Some(identify(&Launch::of_node(&node))?.whole)
        }
    };
    let mut paired = vec![None; started.len()];
    let rest = pair_by(
        planned,
        |identity| identity.whole,
        started.iter().map(whole),
        &mut paired,
    );
    pair_by(
        rest,
        |identity| identity.name,
        started.iter().map(|kernel| Some(kernel.name)),
        &mut paired,
    );
    paired
}

/// Fills the empty places whose key some plan has, and gives the plans that are left.
fn pair_by(
    planned: Vec<Planned>,
    key_of: fn(Identity) -> u64,
    keys: impl Iterator<Item = Option<u64>>,
    paired: &mut [Option<Planned>],
) -> Vec<Planned> {
    let mut by_key = FxHashMap::<u64, Vec<usize>>::default();
    for (position, plan) in planned.iter().enumerate().rev() {
        by_key
            .entry(key_of(plan.identity))
            .or_default()
            .push(position);
    }
    let mut planned: Vec<_> = planned.into_iter().map(Some).collect();
    for (place, key) in paired
        .iter_mut()
        .zip(keys)
        .filter(|(place, _)| place.is_none())
    {
        *place = key.and_then(|key| planned[by_key.get_mut(&key)?.pop()?].take());
    }
    planned.into_iter().flatten().collect()
}

pub fn prepare(context: CUcontext, stream: StreamHandle, planned: Vec<Planned>) {
    let is_wanted = !planned.is_empty() && window::is_open() && !capture::is_capturing(stream);
    let reserve = || {
        let workspace = workspace_of(context)?;
        let first = workspace.reserve(planned.len())?;
        Some(Pending {
            workspace,
            stream,
            slots: first..first + planned.len(),
            planned,
            started: Vec::new(),
            began_ns: clock::now_ns(),
        })
    };
    let pending = is_wanted.then(reserve).flatten();
    with_pending(|current| *current = pending);
}

fn is_selected(name: &str) -> bool {
    static MATCHES: AtomicU64 = AtomicU64::new(0);
    let config = config();
    config
        .kernel_filter
        .as_ref()
        .is_none_or(|part| name.contains(part))
        && (MATCHES
            .fetch_add(1, Relaxed)
            .checked_sub(config.launch_skip))
        .is_some_and(|number| config.launch_count.is_none_or(|count| number < count))
}

/// Every patched kernel needs its data set, if only to null, or it follows a wild pointer.
///
/// # Safety
/// `launch` is the Sanitizer API's, for a kernel that the driver is about to start.
pub unsafe fn on_kernel(launch: &Sanitizer_LaunchData, clone: CUgraphNode) {
    // SAFETY: the caller's promise.
    let name = unsafe { c_text(launch.functionName) };
    let Some(facts) = patches::facts_of(launch.module, &name) else {
        return;
    };
    let user_data = with_pending(|pending| {
        let pending = pending.as_mut()?;
        let slot = pending
            .slots
            .clone()
            .nth(pending.started.len())
            .filter(|_| is_selected(&name))?;
        pending.started.push(Started {
            clone,
            name: FxBuildHasher.hash_one(&*name),
            module: launch.module,
            facts,
        });
        Some(pending.workspace.user_data(slot))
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
pub fn finish(correlation: i64) {
    let Some(Pending {
        workspace,
        stream,
        slots,
        planned,
        started,
        began_ns,
    }) = with_pending(Option::take)
    else {
        return;
    };
    let used = slots.start..slots.start + started.len();
    workspace.release(used.end..slots.end);
    let mut awaited = Vec::new();
    for ((slot, plan), Started { module, facts, .. }) in
        used.clone().zip(pair(&started, planned)).zip(started)
    {
        let Some(Planned {
            node,
            tensors,
            reaches_host,
            ..
        }) = plan
        else {
            continue;
        };
        let outcome = reaches_host.then(Arc::<OnceLock<Outcome>>::default);
        awaited.extend(outcome.clone());
        let mut footprint = Footprint::default();
        if facts.loads_tensors || facts.tensor_store.is_some() {
            (footprint.tensors, footprint.tensor_store) = (tensors, facts.tensor_store);
        }
        footprint.accesses = facts
            .constants
            .iter()
            .filter_map(|read| constant_access(module, read))
            .collect();
        workspace.assign(
            slot,
            Ticket {
                correlation,
                node,
                launched_ns: began_ns,
                footprint,
                outcome,
                is_measured: true,
            },
        );
    }
    // If this fails the context has failed too, and the slots are better left taken than dirty.
    if !used.is_empty() && workspace.collect_after(stream.raw(), used).is_some() {
        watch::await_kernels(stream, &awaited);
    }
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

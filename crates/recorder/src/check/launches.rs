//! Follows a launch: slots are reserved when its call begins, handed to its kernels as the driver
//! starts them, and collected when the call returns.

use super::constants::ConstantRead;
use super::footprint::Footprint;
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
use cupti_sys::{CU_STREAM_CAPTURE_MODE_RELAXED, CUcontext, CUmodule, call};
use rustc_hash::FxHashMap;
use sanitizer_sys::Sanitizer_LaunchData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use streamscope_format::{Access, Memory, Mode, NoticeKind, Precision, Region};

/// A kernel that a call is about to launch.
#[derive(Clone)]
pub struct Planned {
    /// Its [`streamscope_format::Node::span_key`], or 0 outside a graph.
    pub node: u64,
    pub tensors: Vec<Tensor>,
    /// A pointer to pinned memory is among its arguments.
    pub reaches_host: bool,
}

/// The launch call that this thread is in.
struct Pending {
    workspace: Arc<Workspace>,
    stream: StreamHandle,
    slots: Range<usize>,
    planned: FxHashMap<u64, Planned>,
    started: Vec<Started>,
    began_ns: i64,
}

struct Started {
    node: u64,
    module: CUmodule,
    constants: Vec<ConstantRead>,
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
    let mut planned = Planned {
        node: 0,
        tensors: Vec::new(),
        reaches_host: false,
    };
    let allocation_at = |address| {
        Some(memory::attributes(address))
            .filter(|a| a.memory != Memory::Pageable)
            .map(|a| a.range)
    };
    let mut inspect = |_, offset, bytes: &[u8]| match bytes.try_into() {
        Ok(word) => planned.reaches_host |= watch::is_pinned(u64::from_ne_bytes(word)),
        Err(_) => planned
            .tensors
            .extend(tensor_maps::find(offset, bytes, allocation_at)),
    };
    // SAFETY: the caller's promise.
    launch.with_signature(|signature| unsafe { launch.for_each_argument(signature, &mut inspect) });
    planned
}

pub fn prepare(context: CUcontext, stream: StreamHandle, kernels: Vec<Planned>) {
    let reserve = || {
        let workspace = workspace_of(context)?;
        let first = workspace.reserve(kernels.len())?;
        let (slots, planned) = (
            first..first + kernels.len(),
            kernels
                .iter()
                .map(|kernel| (kernel.node, kernel.clone()))
                .collect(),
        );
        Some(Pending {
            workspace,
            stream,
            slots,
            planned,
            started: Vec::new(),
            began_ns: clock::now_ns(),
        })
    };
    let is_wanted = !kernels.is_empty() && window::is_open() && !capture::is_capturing(stream);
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
pub unsafe fn on_kernel(launch: &Sanitizer_LaunchData, node: u64) {
    // SAFETY: the caller's promise.
    let name = unsafe { c_text(launch.functionName) };
    let Some(constants) = patches::constants_of(launch.module, &name) else {
        return;
    };
    let user_data = with_pending(|pending| {
        let pending = pending.as_mut()?;
        let slot = pending
            .slots
            .clone()
            .nth(pending.started.len())
            .filter(|_| pending.planned.contains_key(&node) && is_selected(&name))?;
        pending.started.push(Started {
            node,
            module: launch.module,
            constants,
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
        mut planned,
        started,
        began_ns,
    }) = with_pending(Option::take)
    else {
        return;
    };
    let used = slots.start..slots.start + started.len();
    workspace.release(used.end..slots.end);
    let mut awaited = Vec::new();
    for (
        slot,
        Started {
            node,
            module,
            constants,
        },
    ) in used.clone().zip(started)
    {
        let planned = planned.remove(&node);
        let outcome = planned
            .as_ref()
            .filter(|kernel| kernel.reaches_host)
            .map(|_| Arc::<OnceLock<Outcome>>::default());
        awaited.extend(outcome.clone());
        let mut footprint = Footprint::default();
        footprint.tensors = planned.map(|kernel| kernel.tensors).unwrap_or_default();
        footprint.accesses = constants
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

//! Times host functions, by having the driver call a wrapper in their place.

use super::invocation::decoders;
use super::observer;
use crate::cuda::captures;
use crate::{clock, guard, journal, stacks, window};
use cupti_sys::*;
use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use streamscope_format::{Action, Record, Work};

#[derive(Clone, Copy)]
enum Target {
    Function(unsafe extern "C" fn(*mut c_void)),
    Callback(unsafe extern "C" fn(CUstream, CUresult, *mut c_void)),
}

/// The wrapper's user data.
#[derive(Clone, Copy)]
struct Wrapped {
    target: Target,
    user_data: *mut c_void,
    token: u64,
    /// A graph's may run any number of times, also through clones, and so is never freed.
    runs_once: bool,
}

impl Wrapped {
    fn new(target: Target, user_data: *mut c_void, runs_once: bool) -> *mut Self {
        static LAST_TOKEN: AtomicU64 = AtomicU64::new(0);
        Box::into_raw(Box::new(Self {
            target,
            user_data,
            token: LAST_TOKEN.fetch_add(1, Relaxed) + 1,
            runs_once,
        }))
    }

    fn work(&self) -> Work {
        let address = match self.target {
            Target::Function(function) => function as usize,
            Target::Callback(callback) => callback as usize,
        };
        Work::HostFunction {
            token: self.token,
            function: stacks::of_function(address),
            user_data: self.user_data as u64,
        }
    }
}

unsafe extern "C" fn run_function(wrapped: *mut c_void) {
    // SAFETY: the driver passes the user data that we gave with this function.
    unsafe { run_callback(std::ptr::null_mut(), CUDA_SUCCESS, wrapped) }
}

unsafe extern "C" fn run_callback(stream: CUstream, status: CUresult, wrapped: *mut c_void) {
    // SAFETY: the driver passes the user data that we gave with this function.
    let Wrapped {
        target,
        user_data,
        token,
        runs_once,
    } = unsafe { *wrapped.cast() };
    if runs_once {
        // SAFETY: it came from a box, and this is its only use.
        drop(unsafe { Box::from_raw(wrapped.cast::<Wrapped>()) });
    }
    let is_recorded = guard::shield(|| {
        if let Some(observer) = observer::get() {
            observer.host_function_runs(true);
        }
        let is_recorded = runs_once || window::is_open();
        if is_recorded {
            journal::emit(Record::HostFunctionBegin {
                token,
                time_ns: clock::now_ns(),
            });
        }
        is_recorded
    });
    // SAFETY: this is the call that the program asked the driver for.
    unsafe {
        match target {
            Target::Function(function) => function(user_data),
            Target::Callback(callback) => callback(stream, status, user_data),
        }
    }
    guard::shield(|| {
        if let Some(observer) = observer::get() {
            observer.host_function_runs(false);
        }
        if is_recorded == Some(true) {
            journal::emit(Record::HostFunctionEnd {
                token,
                time_ns: clock::now_ns(),
            });
        }
    });
}

/// # Safety
/// `user_data` belongs to `function`.
unsafe fn wrapper_of<'a>(function: CUhostFn, user_data: *mut c_void) -> Option<&'a Wrapped> {
    // SAFETY: our wrapper's user data is a `Wrapped`, and a graph's lives for ever.
    (function? as usize == run_function as *const () as usize)
        .then(|| unsafe { &*user_data.cast() })
}

/// # Safety
/// `user_data` belongs to `function`.
pub(super) unsafe fn of_node(function: CUhostFn, user_data: *mut c_void) -> Work {
    // SAFETY: the caller's promise.
    unsafe { wrapper_of(function, user_data) }
        .map_or_else(|| super::order::opaque("host function"), Wrapped::work)
}

/// # Safety
/// `user_data` belongs to `function`.
unsafe fn wrap(
    function: &mut CUhostFn,
    user_data: &mut *mut c_void,
    runs_once: bool,
) -> Option<Work> {
    // SAFETY: the caller's promise.
    unsafe {
        if wrapper_of(*function, *user_data).is_none() {
            *user_data = Wrapped::new(Target::Function((*function)?), *user_data, runs_once).cast();
            *function = Some(run_function);
        }
        Some(of_node(*function, *user_data))
    }
}

/// A program that reads a node back gets its own function and data, which it may change one by one.
///
/// # Safety
/// `user_data` belongs to `function`.
unsafe fn unwrap(function: &mut CUhostFn, user_data: &mut *mut c_void) -> Option<Action> {
    // SAFETY: the caller's promise.
    let wrapped = unsafe { wrapper_of(*function, *user_data) }?;
    if let Target::Function(own) = wrapped.target {
        (*function, *user_data) = (Some(own), wrapped.user_data);
    }
    None
}

thread_local! {
    static RUNTIME_CALLBACK: Cell<Option<(Target, *mut c_void)>> = const { Cell::new(None) };
    // The program's own descriptors are not ours to change, so the driver is given these copies.
    static HOST_NODE: Cell<MaybeUninit<CUDA_HOST_NODE_PARAMS>> = const { Cell::new(MaybeUninit::uninit()) };
    static ANY_NODE: Cell<MaybeUninit<CUgraphNodeParams>> = const { Cell::new(MaybeUninit::uninit()) };
}

/// # Safety
/// `node` is null or a live descriptor.
unsafe fn wrap_node(node: &mut *const CUDA_HOST_NODE_PARAMS) -> Option<Action> {
    // SAFETY: the caller's promise.
    let mut copy = *unsafe { node.as_ref() }?;
    // SAFETY: both fields are from one descriptor.
    unsafe { wrap(&mut copy.fn_, &mut copy.userData, false) }?;
    HOST_NODE.set(MaybeUninit::new(copy));
    *node = HOST_NODE.with(Cell::as_ptr).cast();
    None
}

/// # Safety
/// `node` is null or a live descriptor.
unsafe fn wrap_any_node(node: &mut *mut CUgraphNodeParams) -> Option<Action> {
    // SAFETY: the caller's promise; the type tells which member is live.
    unsafe {
        let mut copy = *node
            .as_ref()
            .filter(|node| node.type_ == CU_GRAPH_NODE_TYPE_HOST)?;
        let host = &mut copy.__bindgen_anon_1.host;
        wrap(&mut host.fn_, &mut host.userData, false)?;
        ANY_NODE.set(MaybeUninit::new(copy));
    }
    *node = ANY_NODE.with(Cell::as_ptr).cast();
    None
}

decoders! {
    fn launch(call, p: cuLaunchHostFunc_params) {
        let runs_once = !captures::is_capturing(call.stream(p.hStream));
        call.enqueue(p.hStream, wrap(&mut p.fn_, &mut p.userData, runs_once)?)
    }

    fn add_callback(call, p: cuStreamAddCallback_params) {
        let wrapped = Wrapped::new(Target::Callback(p.callback?), p.userData, true);
        p.callback = Some(run_callback);
        p.userData = wrapped.cast();
        let (callback, user_data) = RUNTIME_CALLBACK.take().unwrap_or(((*wrapped).target, (*wrapped).user_data));
        call.enqueue(p.hStream, Wrapped { target: callback, user_data, ..*wrapped }.work())
    }

    /// The runtime hands the driver a function and data of its own, which stand for these.
    fn add_runtime_callback(_call, p: cuStreamAddCallback_params) {
        RUNTIME_CALLBACK.set(Some((Target::Callback(p.callback?), p.userData)));
        None
    }

    fn reveal(_call, p: cuGraphHostNodeSetParams_params) {
        let node = p.nodeParams.cast_mut().as_mut()?;
        unwrap(&mut node.fn_, &mut node.userData)
    }

    fn reveal_any(_call, p: cuGraphNodeSetParams_params) {
        let node = p.nodeParams.as_mut().filter(|node| node.type_ == CU_GRAPH_NODE_TYPE_HOST)?;
        let host = &mut node.__bindgen_anon_1.host;
        unwrap(&mut host.fn_, &mut host.userData)
    }

    fn add_node(_call, p: cuGraphAddHostNode_params) {
        wrap_node(&mut p.nodeParams)
    }

    fn set_node(_call, p: cuGraphHostNodeSetParams_params) {
        wrap_node(&mut p.nodeParams)
    }

    fn set_executable_node(_call, p: cuGraphExecHostNodeSetParams_params) {
        wrap_node(&mut p.nodeParams)
    }

    fn add_any_node(_call, p: cuGraphAddNode_params) {
        wrap_any_node(&mut p.nodeParams)
    }

    fn add_any_node_with_edges(_call, p: cuGraphAddNode_v2_params) {
        wrap_any_node(&mut p.nodeParams)
    }

    fn set_any_node(_call, p: cuGraphNodeSetParams_params) {
        wrap_any_node(&mut p.nodeParams)
    }

    fn set_any_executable_node(_call, p: cuGraphExecNodeSetParams_params) {
        wrap_any_node(&mut p.nodeParams)
    }
}

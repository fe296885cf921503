//! The back end of `check`: calls from the Sanitizer API's callbacks, and the bytes that kernels
//! and the CPU touch from a patch in each kernel and from a watch on pinned memory.

mod exit_handlers;
mod fast;
mod footprint;
mod launches;
mod library;
mod machine_code;
mod observer;
mod patches;
mod plans;
mod regions;
mod slots;
mod tensor_maps;
mod textures;
mod watch;
mod workspace;

use crate::back_end::BackEnd;
use crate::calls::{self, Callback};
use crate::config::config;
use crate::{clock, endings, guard, journal, locks};
use cupti_sys::{CU_GRAPH_NODE_TYPE_KERNEL, CUcontext, CUgraphNode, call};
use library::status_text;
use sanitizer_sys::*;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use streamscope_format::Api;
use workspace::Workspace;

/// How long an ending waits for the footprints of kernels that are still running.
const LAST_KERNELS_PATIENCE: Duration = Duration::from_millis(500);
/// The same, if the CPU has used memory that one of them may use.
const SUSPECTS_PATIENCE: Duration = Duration::from_secs(4);

struct SanitizerBackEnd;

pub fn attach() -> Result<&'static dyn BackEnd, String> {
    let (sanitizer, path) = library::load()?;
    calls::observer::set(&observer::Checker);
    let mut subscriber = std::ptr::null_mut();
    let domains = [
        SANITIZER_CB_DOMAIN_DRIVER_API,
        SANITIZER_CB_DOMAIN_RUNTIME_API,
        SANITIZER_CB_DOMAIN_RESOURCE,
        SANITIZER_CB_DOMAIN_LAUNCH,
        SANITIZER_CB_DOMAIN_GRAPHS,
    ];
    // SAFETY: the callback is a static function of a library that is never unloaded.
    let subscribed = unsafe {
        call!(
            sanitizer,
            sanitizerSubscribe(&mut subscriber, Some(on_callback), std::ptr::null_mut())
        )
        .and_then(|()| {
            domains.into_iter().try_for_each(|domain| {
                call!(sanitizer, sanitizerEnableDomain(1, subscriber, domain))
            })
        })
    };
    subscribed.map_err(|status| {
        format!("the Sanitizer API did not start ({}): it cannot share a process with a profiler or debugger, so run without one", status_text(status))
    })?;
    // SAFETY: it has just subscribed.
    unsafe { library::introduce(sanitizer, subscriber, &path) };
    watch::prepare();
    if let Ok(function) = sanitizer.sanitizerSubscribe {
        exit_handlers::remember_library(function as usize);
    }
    Ok(&SanitizerBackEnd)
}

unsafe extern "C" fn on_callback(
    _: *mut c_void,
    domain: Sanitizer_CallbackDomain,
    id: Sanitizer_CallbackId,
    data: *const c_void,
) {
    // SAFETY: the domain and id tell what the data is, and it lives for the callback.
    unsafe {
        match (domain, id) {
            (SANITIZER_CB_DOMAIN_DRIVER_API, _) => {
                guard::shield(|| on_call(Api::Driver, id, &*data.cast()))
            }
            (SANITIZER_CB_DOMAIN_RUNTIME_API, _) => {
                guard::shield(|| on_call(Api::Runtime, id, &*data.cast()))
            }
            // Our own questions about a kernel can be what makes the driver load its module.
            (SANITIZER_CB_DOMAIN_RESOURCE, _) => guard::shield_nested(|| on_resource(id, data)),
            (SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_BEGIN) => {
                guard::shield(|| launches::on_kernel(&*data.cast(), std::ptr::null_mut()))
            }
            (SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN) => {
                guard::shield(|| {
                    let node = &*data.cast::<Sanitizer_GraphNodeLaunchData>();
                    if node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL {
                        launches::on_kernel(&node.__bindgen_anon_1.launchData, node.node);
                    }
                })
            }
            _ => None,
        };
    }
}

/// # Safety
/// `data` is the Sanitizer API's for the callback `id`.
unsafe fn on_call(api: Api, id: u32, data: &Sanitizer_CallbackData) {
    // This library gives no correlation ids.
    static LAST_CORRELATION: AtomicU32 = AtomicU32::new(0);
    let is_fast = config().reuses_footprints;
    if is_fast && data.callbackSite == SANITIZER_API_EXIT {
        fast::twins::load();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let Some(callback) = Callback::of(
            api,
            id,
            data.functionName,
            data.functionParams,
            data.context,
        ) else {
            return;
        };
        if callback.is_query() {
            calls::query(
                &callback,
                data.callbackSite == SANITIZER_API_ENTER,
                data.functionReturnValue,
            );
        } else if data.callbackSite == SANITIZER_API_ENTER {
            watch::call_begins();
            if !journal::is_in_call() {
                locks::call_begins();
            }
            calls::enter(&callback, |outer| {
                outer.unwrap_or_else(|| {
                    LAST_CORRELATION
                        .fetch_add(1, Relaxed)
                        .wrapping_add(1)
                        .into()
                })
            });
            let open = || journal::with_log(|log| Some(log.open_calls.last()?.call.clone()));
            if api == Api::Driver
                && let Some(call) = open()
            {
                if is_fast {
                    fast::note_action(&call.action);
                }
                launches::before_work(&call.action, data.context);
                watch::before(&call, data.context);
            }
        } else {
            calls::exit(&callback, data.functionReturnValue);
            if let Some(call) = journal::with_log(|log| log.last_returned.take()) {
                launches::finish(call.correlation, call.result == 0);
                watch::after(&call);
            }
            if !journal::is_in_call() {
                locks::call_ends();
            }
        }
    }
}

/// # Safety
/// `data` is the Sanitizer API's for the callback `id`.
unsafe fn on_resource(id: u32, data: *const c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        match id {
            SANITIZER_CBID_RESOURCE_MODULE_LOADED if !library::is_own_work() => {
                patches::patch(&*data.cast());
                if config().reuses_footprints {
                    fast::twins::note(&*data.cast());
                }
            }
            SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                let module = (*data.cast::<Sanitizer_ResourceModuleData>()).module;
                patches::forget_module(module);
                fast::forget_module(module);
            }
            SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED => endings::watch_exit(),
            SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                context_ends((*data.cast::<Sanitizer_ResourceContextData>()).context)
            }
            // A green context's handle is also that of the context which stands for it.
            SANITIZER_CBID_RESOURCE_GREEN_CONTEXT_DESTROY_STARTING => calls::context_ends(
                (*data.cast::<Sanitizer_ResourceContextData>())
                    .greenContext
                    .cast(),
            ),
            _ => {}
        }
    }
}

fn context_ends(context: CUcontext) {
    let workspace = launches::workspaces().remove(&(context as usize)).flatten();
    workspace
        .into_iter()
        .for_each(|workspace| workspace.close());
    patches::forget_context(context);
    fast::forget_context(context);
    watch::context_ends();
    calls::context_ends(context);
}

fn live_workspaces() -> Vec<Arc<Workspace>> {
    launches::workspaces().values().flatten().cloned().collect()
}

fn drain_last_kernels() {
    let patience = if watch::suspects_kernels() {
        SUSPECTS_PATIENCE
    } else {
        LAST_KERNELS_PATIENCE
    };
    drain_within(patience);
}

fn drain_within(patience: Duration) {
    let workspaces = live_workspaces();
    clock::wait_until(patience, || {
        workspaces.iter().for_each(|workspace| workspace.drain());
        workspaces.iter().all(|workspace| workspace.is_idle())
    });
}

impl BackEnd for SanitizerBackEnd {
    fn period(&self) -> Duration {
        Duration::from_millis(2)
    }

    fn collect(&self, is_last: bool) {
        if is_last {
            watch::stop_holding();
            drain_last_kernels();
        } else {
            watch::tick();
            locks::look_on();
        }
        live_workspaces()
            .iter()
            .for_each(|workspace| workspace.drain());
    }

    fn span_key(&self, node: CUgraphNode) -> u64 {
        node as u64
    }

    fn await_kernels(&self, limit: Duration) {
        drain_within(limit);
    }

    fn exits_oddly(&self) {
        exit_handlers::cancel();
        // The collector may be waiting for this thread. A forked child's holds are its parent's.
        if !guard::is_disabled() {
            watch::stop_holding();
        }
    }

    fn before_context_ends(&self) {
        drain_last_kernels();
    }
}

//! The back end of `record`: calls from CUPTI's callbacks, device spans from its activity records.

mod activity;
mod buffers;

use crate::back_end::{self, BackEnd};
use crate::calls::{self, Invocation};
use crate::driver::c_text;
use crate::per_thread::per_thread;
use crate::{endings, guard, journal, stacks};
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use streamscope_format::{Api, NoticeKind};

const MAX_CALLBACK_ID: u32 = 2048;
const REMEDY: &str = "install it with `pip install nvidia-cuda-cupti` (for CUDA 12: nvidia-cuda-cupti-cu12), or name it with --cupti";

static LIBRARY: OnceLock<Cupti> = OnceLock::new();

struct CuptiBackEnd;

pub fn attach() -> Result<&'static dyn BackEnd, String> {
    let (library, path) = choose_library()?;
    let (cupti, path) = (LIBRARY.get_or_init(|| library), path.display());
    let describe = |status| {
        match status {
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => "another tool holds CUPTI, which serves one at a time: run without \
            the other profiler or debugger (Nsight Systems, Nsight Compute, cuda-gdb, torch.profiler)".to_owned(),
        _ => format!("CUPTI ({path}) did not start: {}; it must not be newer than the driver", status_text(cupti, status)),
    }
    };
    // SAFETY: the callbacks are static functions of a library that is never unloaded.
    unsafe { subscribe(cupti).and_then(|()| activity::enable(cupti)) }.map_err(describe)?;
    journal::notice(
        NoticeKind::Library,
        format!("CUPTI {} ({path})", version_text(cupti)),
    );
    Ok(&CuptiBackEnd)
}

/// The user's choice, else the program's own, else the newest that the driver can serve.
fn choose_library() -> Result<(Cupti, PathBuf), String> {
    let is_chosen = std::env::var_os(streamscope_format::settings::CUPTI).is_some();
    let driver_major = crate::driver::get()
        .and_then(|driver| driver.version().ok())
        .map_or(i32::MAX, |version| version / 1000);
    let fits_driver = |path: &PathBuf| {
        path.extension()
            .and_then(|major| major.to_str()?.parse().ok())
            .is_none_or(|major: i32| major <= driver_major)
    };
    let candidates = match stacks::loaded_named("libcupti.so") {
        Some(loaded) if !is_chosen => vec![loaded],
        _ => discover::cupti_candidates()
            .into_iter()
            .filter(|path| is_chosen || fits_driver(path))
            .collect(),
    };
    let load = |path: &_| Ok(Some(Cupti::load(path)?).filter(|cupti| cupti.cuptiSubscribe.is_ok()));
    back_end::first_usable("CUPTI", candidates, load, REMEDY)
}

fn version_text(cupti: &Cupti) -> String {
    match cupti.version().unwrap_or(0) {
        version @ 130_000.. => format!("{}.{}", version / 10_000, version / 100 % 100),
        version => format!("12, API version {version}"),
    }
}

fn status_text(cupti: &Cupti, status: CUptiResult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: CUPTI writes a pointer to a static string.
    unsafe {
        call!(cupti, cuptiGetResultString(status, &mut text))
            .map_or_else(|_| format!("error {status}"), |()| c_text(text).into())
    }
}

/// # Safety
/// `cupti` stays loaded.
unsafe fn subscribe(cupti: &Cupti) -> Result<(), CUptiResult> {
    let mut subscriber = std::ptr::null_mut();
    // SAFETY: the outputs are locals, and names are static strings.
    unsafe {
        call!(
            cupti,
            cuptiSubscribe(&mut subscriber, Some(on_callback), std::ptr::null_mut())
        )?;
        for domain in [CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API] {
            call!(cupti, cuptiEnableDomain(1, subscriber, domain))?;
            for id in 1..MAX_CALLBACK_ID {
                let mut name = std::ptr::null();
                if call!(cupti, cuptiGetCallbackName(domain, id, &mut name)).is_ok()
                    && !calls::is_recorded(&c_text(name))
                {
                    let _ = call!(cupti, cuptiEnableCallback(0, subscriber, domain, id));
                }
            }
        }
        for id in [
            CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
            CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
            CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING,
        ] {
            call!(
                cupti,
                cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id)
            )?;
        }
    }
    Ok(())
}

unsafe extern "C" fn on_callback(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    id: CUpti_CallbackId,
    data: *const c_void,
) {
    // SAFETY: the domain tells what the data is, and it lives for the callback.
    guard::shield(|| unsafe {
        let api = match domain {
            CUPTI_CB_DOMAIN_DRIVER_API => Api::Driver,
            CUPTI_CB_DOMAIN_RUNTIME_API => Api::Runtime,
            CUPTI_CB_DOMAIN_RESOURCE => return on_resource(id, &*data.cast()),
            _ => return,
        };
        on_call(api, id, &*data.cast());
    });
}

/// # Safety
/// `data` is CUPTI's for the callback `id`.
#[inline]
unsafe fn on_call(api: Api, id: u32, data: &CUpti_CallbackData) {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(invocation) = Invocation::of(
            api,
            id,
            data.functionName,
            data.functionParams,
            data.context,
        ) else {
            return;
        };
        if data.callbackSite == CUPTI_API_ENTER {
            calls::enter(&invocation, |_| data.correlationId.into());
        } else {
            calls::exit(&invocation, data.functionReturnValue);
            if HAS_CLONES.get() {
                forget_clones();
            }
        }
    }
}

/// The nodes that the driver has cloned in this thread's current call.
///
/// Device records name the clones that instantiation makes, sometimes through other clones. A
/// child graph's clones get new ids afterwards, when they move into the parent.
#[derive(Default)]
struct Clones {
    original_of: FxHashMap<usize, usize>,
    latest_of: FxHashMap<usize, usize>,
}

per_thread! { fn with_clones: Clones = Clones::default(); }

thread_local! {
    static HAS_CLONES: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[cold]
#[inline(never)]
fn forget_clones() {
    HAS_CLONES.set(false);
    with_clones(|clones| *clones = Clones::default());
}

/// # Safety
/// `data` is CUPTI's for the callback `id`.
#[inline(never)]
unsafe fn on_resource(id: u32, data: &CUpti_ResourceData) {
    match id {
        CUPTI_CBID_RESOURCE_CONTEXT_CREATED => endings::watch_exit(),
        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => calls::context_ends(data.context),
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED | CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING => {
            with_clones(|clones| {
                // SAFETY: graph callbacks have this descriptor.
                let Some(graph) =
                    (unsafe { data.resourceDescriptor.cast::<CUpti_GraphData>().as_ref() })
                else {
                    return;
                };
                if id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING {
                    clones.original_of.remove(&(graph.node as usize));
                    return;
                }
                let source = graph.originalNode as usize;
                let original = clones.original_of.get(&source).copied().unwrap_or(source);
                clones.original_of.insert(graph.node as usize, original);
                clones.latest_of.insert(original, graph.node as usize);
                HAS_CLONES.set(true);
            })
        }
        _ => {}
    }
}

fn node_id(node: CUgraphNode) -> u64 {
    let mut id = 0;
    if let Some(cupti) = LIBRARY.get() {
        // SAFETY: the node is live, and the output a local.
        let _ = unsafe { call!(cupti, cuptiGetGraphNodeId(node, &mut id)) };
    }
    id
}

impl BackEnd for CuptiBackEnd {
    fn period(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn collect(&self, is_last: bool) {
        if let Some(cupti) = LIBRARY.get() {
            activity::collect(cupti, is_last);
        }
    }

    fn span_key(&self, node: CUgraphNode) -> u64 {
        let live_clone = |clones: &mut Clones| {
            let clone = *clones.latest_of.get(&(node as usize))?;
            clones
                .original_of
                .contains_key(&clone)
                .then_some(clone as CUgraphNode)
        };
        node_id(with_clones(live_clone).unwrap_or(node))
    }

    fn before_context_ends(&self) {
        self.collect(false);
    }
}

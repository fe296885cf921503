//! The back end of `record`: calls from CUPTI's callbacks, device spans from its activity records.

mod activity;
mod buffers;
mod library;
mod listening;
mod needs;
mod sharing;

use crate::back_end::BackEnd;
use crate::calls::{self, Callback};
use crate::per_thread::per_thread;
use crate::{endings, guard, journal, window};
use cupti_sys::*;
use library::{LIBRARY, choose_library, status_text};
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use streamscope_format::{Api, NoticeKind};

struct CuptiBackEnd {
    reads_in_place: bool,
}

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
    unsafe { subscribe(cupti).and_then(|()| activity::prepare(cupti)) }.map_err(describe)?;
    listening::begin(cupti);
    window::set_follower(listening::follow);
    let version = cupti.version().map_err(describe)?;
    journal::notice(
        NoticeKind::Library,
        format!("Recorded with CUPTI {version} ({path})."),
    );
    let reads_in_place = activity::READABLE_IN_PLACE.contains(&version);
    if !reads_in_place {
        let text = format!(
            "the buffers of CUPTI {version} are read only once it hands them back: device times reach \
             the file late, and a run that is killed may lack them"
        );
        journal::notice(NoticeKind::Limitation, text);
    }
    Ok(Box::leak(Box::new(CuptiBackEnd { reads_in_place })))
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
        }
        listening::SUBSCRIBER.store(subscriber, SeqCst);
        listening::set_callbacks(cupti, false, |name| !calls::is_heard(name));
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
                data.callbackSite == CUPTI_API_ENTER,
                data.functionReturnValue,
            );
        } else if data.callbackSite == CUPTI_API_ENTER {
            calls::enter(&callback, |_| data.correlationId.into());
        } else {
            calls::exit(&callback, data.functionReturnValue);
            if HAS_CLONES.get() {
                forget_clones();
            }
            listening::after_call();
        }
    }
}

/// The nodes that the driver has cloned in this thread's current call.
///
/// Device records name the clones that instantiation makes, sometimes through other clones. A
/// child graph's clones get new ids afterwards, when they move into the parent. The clone of a 2D
/// memset is destroyed, and the work that replaces it keeps its id.
#[derive(Default)]
struct Clones {
    original_of: FxHashMap<usize, usize>,
    /// With the id that the clone was made with.
    latest_of: FxHashMap<usize, (usize, u64)>,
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
                clones
                    .latest_of
                    .insert(original, (graph.node as usize, node_id(graph.node)));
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

impl CuptiBackEnd {
    /// Says whether all the work that is wanted has finished, as far as can be seen.
    fn gather(&self, is_last: bool) -> bool {
        LIBRARY.get().is_some_and(|cupti| {
            activity::flush(cupti, is_last);
            !self.reads_in_place || activity::read_withheld(cupti)
        })
    }
}

impl BackEnd for CuptiBackEnd {
    fn period(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn collect(&self, is_last: bool) {
        if self.gather(is_last) && !is_last {
            window::rest();
        }
    }

    fn span_key(&self, node: CUgraphNode) -> u64 {
        let of_clone = |clones: &mut Clones| {
            let (clone, first_id) = *clones.latest_of.get(&(node as usize))?;
            let is_live = clones.original_of.contains_key(&clone);
            Some(if is_live {
                node_id(clone as CUgraphNode)
            } else {
                first_id
            })
        };
        with_clones(of_clone).unwrap_or_else(|| node_id(node))
    }

    fn stand_ins(&self, subscribe: usize) -> Vec<(&'static std::ffi::CStr, usize)> {
        sharing::stand_ins(subscribe)
    }

    fn before_context_ends(&self) {
        self.gather(false);
    }
}

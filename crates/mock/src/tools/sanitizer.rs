//! The Sanitizer API. A context has one module, which holds all of a guest's kernels.

use super::{
    Callback, DRIVER_API, Library, RESOURCE, enable_callback, enable_domain, notify, subscribe,
    subscribed,
};
use crate::patch::Grid;
use crate::state::{Handle, current_context, new_handle};
use crate::work::InGraph;
use cupti_sys::*;
use sanitizer_sys::*;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::mem::{ManuallyDrop, zeroed};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// By context.
static MODULES: Mutex<BTreeMap<Handle, Handle>> = Mutex::new(BTreeMap::new());

pub static CUBIN: Mutex<&[u8]> = Mutex::new(&[]);

thread_local! {
    static USER_DATA: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn forget_module(context: Handle) {
    MODULES.lock().unwrap().remove(&context);
}

/// It is loaded at the context's first launch, as under lazy loading.
pub unsafe fn module_of(context: Handle) -> Handle {
    let mut modules = MODULES.lock().unwrap();
    *modules.entry(context).or_insert_with(|| {
        let cubin = *CUBIN.lock().unwrap();
        let data = Sanitizer_ResourceModuleData {
            pCubin: cubin.as_ptr().cast(),
            cubinSize: cubin.len(),
            context: context as _,
            module: new_handle() as _,
            ..zeroed()
        };
        notify(RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_LOADED, &data);
        data.module as Handle
    })
}

pub unsafe fn announce_launch(
    stream: Handle,
    name: &CStr,
    launch: &CUDA_KERNEL_NODE_PARAMS_v3,
    place: Option<InGraph>,
) -> Grid {
    static LAST_GRID: AtomicU64 = AtomicU64::new(0);
    if subscribed() != Some(Library::Sanitizer) {
        return Grid::default();
    }
    let data = Sanitizer_LaunchData {
        context: current_context() as _,
        stream: stream as _,
        module: module_of(current_context()) as _,
        function: launch.func,
        functionName: name.as_ptr(),
        gridDim_x: launch.gridDimX,
        gridDim_y: launch.gridDimY,
        gridDim_z: launch.gridDimZ,
        gridId: LAST_GRID.fetch_add(1, Relaxed) + 1,
        ..zeroed()
    };
    let grid = match place {
        None => forward(
            SANITIZER_CB_DOMAIN_LAUNCH,
            SANITIZER_CBID_LAUNCH_BEGIN,
            (&raw const data).cast(),
        ),
        Some(InGraph { executable, node }) => {
            // The real one too shows a clone of the node.
            let mut in_graph = Sanitizer_GraphNodeLaunchData {
                graphExec: executable as _,
                node: (node + 1) as _,
                ..zeroed()
            };
            in_graph.nodeType = CU_GRAPH_NODE_TYPE_KERNEL;
            in_graph.__bindgen_anon_1.launchData = ManuallyDrop::new(data);
            forward(
                SANITIZER_CB_DOMAIN_GRAPHS,
                SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN,
                (&raw const in_graph).cast(),
            )
        }
    };
    grid.unwrap_or_default()
}

/// Makes a callback. If it begins a kernel, this gives what the patch will know of that.
pub unsafe fn forward(domain: u32, id: u32, data: *const u64) -> Option<Grid> {
    notify(domain, id, data);
    let launch: &Sanitizer_LaunchData = match (domain, id) {
        (SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_BEGIN) => &*data.cast(),
        (SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN) => {
            let node = &*data.cast::<Sanitizer_GraphNodeLaunchData>();
            (node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL)
                .then(|| &*node.__bindgen_anon_1.launchData)?
        }
        _ => return None,
    };
    Some(Grid {
        id: launch.gridId,
        user_data: USER_DATA.take(),
    })
}

/// How many driver and runtime callbacks it has. The recorder tells releases apart by these.
fn ids_of_release() -> [u32; 2] {
    match super::release() {
        Some((12, _)) => [784, 487],
        Some((13, 0)) => [807, 523],
        Some((13, 1)) => [846, 550],
        _ => [873, 567],
    }
}

exports! {
    fn sanitizerSubscribe(_subscriber: *mut Handle, callback: Callback, user_data: usize) {
        subscribe(Library::Sanitizer, callback, user_data).then_some(()).ok_or(SANITIZER_ERROR_MAX_LIMIT_REACHED)?
    }
    fn sanitizerEnableDomain(is_on: u32, _subscriber: Handle, domain: u32) { enable_domain(is_on != 0, domain) }
    fn sanitizerEnableCallback(is_on: u32, _subscriber: Handle, domain: u32, id: u32) {
        (id < ids_of_release()[usize::from(domain != DRIVER_API)]).then_some(()).ok_or(SANITIZER_ERROR_INVALID_CALLBACK_ID)?;
        enable_callback(is_on != 0, domain, id)
    }
    fn sanitizerAddPatches | sanitizerPatchInstructions | sanitizerPatchModule() {}
    fn sanitizerSetLaunchCallbackData(_launch: Handle, _kernel: Handle, _stream: Handle, user_data: u64) { USER_DATA.set(user_data) }
}

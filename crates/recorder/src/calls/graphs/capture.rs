//! Tells captured calls from executed ones, and remembers where each node was added.

use super::snapshot;
use crate::calls::current_stack;
use crate::calls::handles::StreamHandle;
use crate::driver::{ask, c_array, cu};
use crate::guard;
use cupti_sys::*;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard};

/// While it is zero, as it nearly always is, no call needs to ask whether it was captured. A
/// capture that fails stays counted, which only costs that question.
static CAPTURES: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static SUBMITTED_TO: Cell<Option<StreamHandle>> = const { Cell::new(None) };
}

fn sites() -> MutexGuard<'static, FxHashMap<usize, u32>> {
    static SITES: LazyLock<Mutex<FxHashMap<usize, u32>>> = LazyLock::new(Mutex::default);
    guard::lock(&SITES)
}

pub(super) fn site_of(node: CUgraphNode) -> Option<u32> {
    sites().get(&(node as usize)).copied()
}

pub fn is_any_under_way() -> bool {
    CAPTURES.load(SeqCst) != 0
}

/// The nodes that the stream's next work will depend on, if the stream is capturing.
fn frontier(stream: StreamHandle) -> Option<Vec<CUgraphNode>> {
    if !is_any_under_way() || stream.is_legacy() {
        return None;
    }
    let (mut status, mut nodes, mut edges, mut count) = (0, std::ptr::null(), std::ptr::null(), 0);
    // SAFETY: the outputs are locals, and the array lasts until the stream's next call.
    unsafe {
        cu!(cuStreamGetCaptureInfo_v3(
            stream.raw(),
            &mut status,
            null_mut(),
            null_mut(),
            &mut nodes,
            &mut edges,
            &mut count
        ))
        .ok()?;
        (status != CU_STREAM_CAPTURE_STATUS_NONE).then(|| c_array(nodes, count).to_vec())
    }
}

pub fn is_capturing(stream: StreamHandle) -> bool {
    frontier(stream).is_some()
}

#[inline]
pub(in crate::calls) fn note_submission(stream: StreamHandle) {
    if is_any_under_way() {
        SUBMITTED_TO.set(Some(stream));
    }
}

/// Whether the returning call was captured, in which case the node that it made gets its site.
/// It is asked on return, since waiting for a captured event makes a stream join the capture.
#[inline]
pub(in crate::calls) fn claim_node(succeeded: bool) -> bool {
    SUBMITTED_TO
        .take()
        .is_some_and(|stream| succeeded && claim_frontier(stream))
}

#[cold]
#[inline(never)]
fn claim_frontier(stream: StreamHandle) -> bool {
    let Some(nodes) = frontier(stream) else {
        return false;
    };
    let stack = current_stack();
    let mut sites = sites();
    for node in nodes {
        sites.entry(node as usize).or_insert(stack);
    }
    true
}

/// # Safety
/// Both graphs are live.
unsafe fn copy_sites(original: CUgraph, clone: CUgraph) {
    // SAFETY: the caller's promise.
    unsafe {
        for node in snapshot::nodes_of(original) {
            if let (Some(site), Some(copy)) = (
                site_of(node),
                ask!(|out| cuGraphNodeFindInClone(out, node, clone)),
            ) {
                sites().insert(copy as usize, site);
            }
        }
    }
}

/// # Safety
/// The graph is live.
unsafe fn forget_sites(graph: CUgraph) {
    // SAFETY: the caller's promise.
    unsafe {
        for node in snapshot::nodes_of(graph) {
            sites().remove(&(node as usize));
            if let Some(child) = snapshot::child_of(node) {
                forget_sites(child);
            }
        }
    }
}

decoders! {
    fn prepare(call, p: cuStreamQuery_params) {
        call.stream(p.hStream).resolve();
        None
    }

    fn begin(_call, _p: cuStreamQuery_params) {
        CAPTURES.fetch_add(1, SeqCst);
        None
    }

    fn end(_call, _p: cuStreamQuery_params) {
        let _ = CAPTURES.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        None
    }

    fn node_added(_call, node: *mut CUgraphNode) {
        let stack = current_stack();
        sites().insert(**node as usize, stack);
        None
    }

    fn child_added(call, p: cuGraphAddChildGraphNode_params) {
        node_added(call);
        copy_sites(p.childGraph, snapshot::child_of(*p.phGraphNode)?);
        None
    }

    fn cloned(_call, p: cuGraphClone_params) {
        copy_sites(p.originalGraph, *p.phGraphClone);
        None
    }

    fn destroy_graph(_call, p: cuGraphDestroy_params) {
        forget_sites(p.hGraph);
        None
    }

    fn destroy_node(_call, p: cuGraphDestroyNode_params) {
        sites().remove(&(p.hNode as usize));
        None
    }
}

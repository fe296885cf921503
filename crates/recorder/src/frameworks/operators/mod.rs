//! Hears PyTorch's operators and `record_function` ranges, as its own profiler does.

mod abi;

use super::imports::Library;
use super::nest::{Shapes, with_nest};
use crate::{clock, guard, journal, nvtx, python, window};
use abi::{Call, Listener, Torch, scope};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use streamscope_format::{NoticeKind, Sequence, SliceKind};

/// Our caller may hold the loader's lock, which the examining thread then waits for.
const PATIENCE: Duration = Duration::from_secs(1);

static TORCH: OnceLock<Torch> = OnceLock::new();
/// Of the callbacks for operators, which are off while the recorder waits for a trigger.
static HANDLES: Mutex<Option<[u64; 2]>> = Mutex::new(None);
static IS_OFF: AtomicBool = AtomicBool::new(false);

pub fn attach() {
    static IS_TRIED: AtomicBool = AtomicBool::new(false);
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_TRIED.load(SeqCst)
        && let Some(library) = Library::named("/libtorch_cpu.so")
        && !IS_TRIED.swap(true, SeqCst)
        // This thread may be in a dispatch mode or a trace, which would see what we run.
        && guard::spawn("sscope-torch", move || {
            listen_to(&library);
            IS_DONE.store(true, SeqCst);
        })
        .is_ok()
    {
        clock::wait_until(PATIENCE, || IS_DONE.load(SeqCst));
    }
}

fn listen_to(library: &Library) {
    let Some(torch) = Torch::examine(library) else {
        let text = "this build of PyTorch is not understood: its operators, `record_function` \
            ranges, batches and optimizer steps are not recorded";
        return journal::notice(NoticeKind::Limitation, text);
    };
    let torch = TORCH.get_or_init(|| torch);
    let handles = [
        torch.listen::<Operators>(),
        torch.listen::<BackwardOperators>(),
    ];
    *guard::lock(&HANDLES) = Some(handles);
    torch.listen::<Ranges>();
}

/// To be called before anything inside the window is recorded on this thread.
#[inline]
pub fn catch_up() {
    if IS_OFF.load(Relaxed) {
        switch(true);
    }
}

/// PyTorch pays for each operator even if the callback does nothing. Only the program's threads
/// switch, since ours could do so while PyTorch is being destroyed.
#[cold]
fn switch(is_on: bool) {
    if let Ok(handles) = HANDLES.try_lock()
        && let Some((torch, handles)) = TORCH.get().zip(*handles)
        && IS_OFF.swap(!is_on, Relaxed) == is_on
    {
        handles.into_iter().for_each(|one| torch.switch(one, is_on));
    }
}

#[inline(always)]
fn with_torch(body: impl FnOnce(&Torch)) {
    guard::shield(|| TORCH.get().map(body));
}

struct Operators;

impl Listener for Operators {
    const SCOPE: usize = scope::OPERATOR;

    unsafe fn begin(call: Call) {
        // SAFETY: the caller's promise.
        with_torch(|torch| unsafe {
            if !window::is_armed() {
                return switch(false);
            }
            let sequence = || {
                Some(Sequence {
                    number: torch.sequence_number(call)?,
                    thread: torch.this_thread(),
                    is_backward: false,
                })
            };
            let add_shapes =
                |mut shapes: Shapes| torch.for_each_shape(call, |sizes| shapes.add(sizes));
            with_nest(|nest| {
                if nest.is_listening() {
                    nest.begin_operator(call, torch.name(call), sequence, add_shapes);
                }
            })
        });
    }

    fn end(call: Call) {
        guard::shield(|| with_nest(|nest| nest.end(call)));
    }
}

struct BackwardOperators;

impl Listener for BackwardOperators {
    const SCOPE: usize = scope::BACKWARD;

    unsafe fn begin(call: Call) {
        // SAFETY: the caller's promise.
        with_torch(|torch| unsafe {
            let sequence = torch.sequence_number(call).map(|number| Sequence {
                number,
                thread: torch.forward_thread(call),
                is_backward: true,
            });
            with_nest(|nest| {
                if nest.is_listening() {
                    nest.begin_backward(call, torch.name(call), sequence);
                }
            })
        });
    }

    fn end(call: Call) {
        Operators::end(call);
    }
}

/// Like NVTX's, they need not nest, and may end on another thread.
struct Ranges;

static RANGE_KEYS: Mutex<BTreeMap<Call, u64>> = Mutex::new(BTreeMap::new());

impl Listener for Ranges {
    const SCOPE: usize = scope::USER;

    unsafe fn begin(call: Call) {
        with_torch(|torch| {
            // SAFETY: the caller's promise.
            let name = String::from_utf8_lossy(unsafe { torch.name(call) });
            let stack = python::capture().unwrap_or(0);
            let key = nvtx::start_slice(SliceKind::of_pytorch_range(&name), &name, stack);
            guard::lock(&RANGE_KEYS).insert(call, key);
            if window::is_armed() {
                catch_up();
            }
        });
    }

    fn end(call: Call) {
        guard::shield(|| {
            let key = guard::lock(&RANGE_KEYS).remove(&call);
            key.map(nvtx::end_slice)
        });
    }
}

//! Hears PyTorch's operators and `record_function` ranges, as its own profiler does.

mod abi;

use super::imports::Library;
use super::nest::{Shapes, with_nest};
use crate::{clock, guard, journal, nvtx, python};
use abi::{Call, Listener, Torch, scope};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use streamscope_format::{NoticeKind, Sequence, SliceKind};

/// Our caller may hold the loader's lock, which the examining thread then waits for.
const PATIENCE: Duration = Duration::from_secs(1);

static TORCH: OnceLock<Torch> = OnceLock::new();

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
    torch.listen::<Operators>();
    torch.listen::<BackwardOperators>();
    torch.listen::<Ranges>();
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
        });
    }

    fn end(call: Call) {
        guard::shield(|| {
            let key = guard::lock(&RANGE_KEYS).remove(&call);
            key.map(nvtx::end_slice)
        });
    }
}

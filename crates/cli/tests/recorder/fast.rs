//! `check --fast`, on kernels that have real machine code and mock bodies.

use crate::guest::Guest;
use cupti_sys::CU_STREAM_NON_BLOCKING;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use streamscope_mock::script::{self, KernelBody};
use streamscope_mock::{cu, make};

const CUBIN: &[u8] = include_bytes!("../../../kernels/dependence/sm_90.cubin");
/// As `mock.h` numbers them.
const READ: usize = 0;
const WRITE: usize = 1;
const LAUNCHES: u64 = 20;
const N: u64 = 32;
/// Stands for a number in device memory.
static INDEX: AtomicU64 = AtomicU64::new(0);

fn has_argument(word: &str) -> bool {
    std::env::args().any(|argument| argument == word)
}

unsafe extern "C" fn scale(arguments: *const u64) {
    // SAFETY: the kernel's parameters are `out`, `in`, `index`, `n` and `scale`.
    let [out, input, _, n] = unsafe { arguments.cast::<[u64; 4]>().read() };
    script::mark(out, 4 * n as u32 as usize, WRITE);
    script::mark(input, 4 * n as u32 as usize, READ);
}

unsafe extern "C" fn gather(arguments: *const u64) {
    // SAFETY: as above.
    let input = unsafe { arguments.add(1).read() };
    script::mark(input + 4 * INDEX.load(Relaxed), 4, READ);
}

/// Launches on buffers that move. `last` gives the `n` of the last launch, and the offset in its
/// input at which another stream writes meanwhile.
fn repeat(name: &str, body: KernelBody, last: impl FnOnce() -> [u64; 2]) {
    script::set_cubin(CUBIN);
    let kernel = script::kernel(name, &[8, 8, 8, 4, 4], Some(body));
    let [first, second] = [0; 2].map(|_| make!("cuStreamCreate", CU_STREAM_NON_BLOCKING));
    let [out, input] = [0; 2].map(|_| make!("cuMemAlloc_v2", 1 << 20));
    let launch = |step: u64, n: u64| {
        let pointers = [out + step % 3 * 4096, input + step * 4096, out];
        script::launch(kernel, first, &[&pointers[..], &[n | step << 32]].concat());
        pointers[1]
    };
    for step in 1..LAUNCHES {
        launch(step, N);
        cu!("cuCtxSynchronize");
        // Footprints are learnt as the recorder collects them, which it does before this call.
        cu!("cuCtxDestroy_v2", make!("cuCtxCreate_v4", 0, 0));
    }
    let [n, offset] = last();
    cu!(
        "cuMemsetD8Async",
        launch(LAUNCHES, n) + offset,
        0,
        4,
        second
    );
    cu!("cuCtxSynchronize");
}

/// How many launches were not measured.
fn reused(guest: &Guest, variant: &str, hazards: &[&str]) -> u64 {
    guest.run("check --fast", variant, hazards.len() as i32);
    assert_eq!(guest.hazards(), hazards);
    let coverage = &guest.json("report")["coverage"];
    assert_eq!(coverage["kernels_exact"], LAUNCHES, "{coverage:#}");
    coverage["kernels_reused"].as_u64().unwrap()
}

#[test]
fn a_footprint_moves_with_its_pointers_and_is_measured_again_for_a_new_size() {
    let guest = Guest::script(|| {
        repeat("fixed_scale", scale, || {
            let n = if has_argument("smaller") { N - 1 } else { N };
            [n, 4 * (N - u64::from(!has_argument("beside")))]
        })
    });
    // The third launch is the first whose two pointers have moved apart.
    assert_eq!(reused(&guest, "", &["error race"]), LAUNCHES - 3);
    assert_eq!(reused(&guest, "beside", &[]), LAUNCHES - 3);
    assert_eq!(reused(&guest, "smaller", &[]), LAUNCHES - 4);
}

#[test]
fn a_kernel_that_loads_its_index_is_measured_however_often_it_has_done_the_same() {
    let guest = Guest::script(|| {
        repeat("varies_gather", gather, || {
            INDEX.store(9, Relaxed);
            [N, if has_argument("old") { 0 } else { 4 * 9 }]
        })
    });
    assert_eq!(reused(&guest, "new", &["error race"]), 0);
    assert_eq!(reused(&guest, "old", &[]), 0);
}

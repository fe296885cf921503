//! The frames here are those of programs built by nvcc 13.0, rustc and CPython.

use crate::recording::*;
use streamscope_trace::names::{is_user_native, is_user_python};

const STUBS: &str = "/tmp/tmpxft_000048b3_00000000-6_p.cudafe1.stub.c";

/// A launch whose stack has these functions, files and lines, outermost first.
fn site_line(frames: &[(&str, &str, u32)]) -> Option<u32> {
    let mut r = Recording::new();
    r.push(Record::Module {
        id: 1,
        path: "/home/u/app".into(),
        build_id: vec![1],
    });
    let mut addresses = Vec::new();
    for (&(function, file, line), id) in frames.iter().zip(1..) {
        let (address, symbol) = (
            id.into(),
            Symbol {
                function: function.into(),
                file: file.into(),
                line,
            },
        );
        r.push(Record::Stack {
            id,
            caller: id - 1,
            frame: Frame::Native { module: 1, address },
        });
        addresses.push(AddressSymbols {
            address,
            frames: vec![symbol],
        });
        r.stack = id;
    }
    r.launch("k", &[]);
    let symbols = Record::Symbols {
        path: "/home/u/app".into(),
        build_id: vec![1],
        addresses,
    };
    let trace = load(&file([r.framed(1), launcher([symbols])].concat()));
    trace
        .stacks
        .site(trace.ops.raw[0].stack)
        .map(|frame| frame.line)
}

#[test]
fn the_site_of_a_launch_is_its_line_and_not_the_kernels_definition() {
    let main = ("main", "p.cu", 8);
    let runtime = ("__cudaLaunchKernel", "", 0);
    let stub = (
        "__device_stub__Z7consumePKfPf(float const*, float*)",
        STUBS,
        16,
    );
    let template_stub = ("__device_stub__Z5scaleIfEvPT_i", STUBS, 1);
    let wrapper = (
        "void __wrapper__device_stub_scale<float>(float*&, int&)",
        STUBS,
        2,
    );
    let stacks: [&[_]; 6] = [
        &[
            main,
            ("consume(float const*, float*)", "p.cu", 2),
            stub,
            runtime,
        ],
        &[
            main,
            ("plain", "p.cu", 4),
            ("__device_stub__Z5plainPf(float*)", STUBS, 1),
        ],
        &[
            main,
            ("void scale<float>(float*, int)", "p.cu", 3),
            wrapper,
            template_stub,
        ],
        &[main, ("scale<float>", "p.cu", 3), template_stub],
        // The host stub has left by a tail call.
        &[main, stub],
        &[("gpu::consume(Tensor&)", "p.cu", 8), stub],
    ];
    assert_eq!(stacks.map(site_line), [Some(8); 6]);
}

#[test]
fn only_the_users_own_native_code_is_a_site() {
    let app = "/home/u/app";
    let users = [
        (app, "main", "/home/u/cuda/main.cu"),
        (app, "cull(std::vector<int>&)", ""),
        (app, "std::vector<int> load<int>()", ""),
        (app, "app::main", "/home/u/src/main.rs"),
        ("/usr/src/app/libphysics.so", "step", "step.cpp"),
    ];
    let others = [
        (app, "libcudart_static_cd7c91532a2584d2b4fe9ce1889e54f5", ""),
        (app, "cudaMemcpyAsync_ptsz", ""),
        (
            app,
            "cudaError cudaMalloc<float>(float**, unsigned long)",
            "",
        ),
        (app, "", ""),
        (
            app,
            "cudaMalloc<float>",
            "/home/u/cu13/bin/..//include/cuda_runtime.h",
        ),
        (
            app,
            "__cudaLaunchKernel_helper",
            "/home/u/cu13/include/crt/device_functions.h",
        ),
        (
            app,
            "std::thread::_State_impl::_M_run()",
            "/usr/include/c++/12/bits/std_thread.h",
        ),
        (
            app,
            "<cudarc::driver::CudaSlice<T> as core::ops::Drop>::drop",
            "",
        ),
        (
            app,
            "launch",
            "/home/u/.cargo/registry/src/index/cudarc-0.19.0/src/driver/result.rs",
        ),
        (
            app,
            "call_once",
            "/rustc/59807616/library/core/src/ops/function.rs",
        ),
        ("/usr/lib/x86_64-linux-gnu/libfoo.so", "foo", ""),
        ("/home/u/conda/lib/libcublas.so.13", "gemm", ""),
        (
            "/home/u/conda/bin/python3.12",
            "_PyEval_EvalFrameDefault",
            "Python/ceval.c",
        ),
        (
            "/home/u/venv/lib/python3.12/site-packages/jaxlib/xla.so",
            "Run",
            "",
        ),
    ];
    for (frames, expected) in [(&users[..], true), (&others, false)] {
        for &(module, function, file) in frames {
            assert_eq!(
                is_user_native(module, function, file),
                expected,
                "{module} {function} {file}"
            );
        }
    }
}

#[test]
fn only_the_users_own_python_is_a_site() {
    let users = [
        "train.py",
        "/home/u/lib/model.py",
        "<string>",
        "/tmp/ipykernel_7/12.py",
    ];
    assert_eq!(users.map(is_user_python), [true; 4]);
    let others = [
        "/home/u/venv/lib/python3.12/site-packages/torch/_tensor.py",
        "/usr/local/lib/python3.10/dist-packages/cupy/_core.py",
        "/opt/conda/lib/python3.11/threading.py",
        "<frozen runpy>",
        "<eval_with_key>.3",
        "/tmp/torchinductor_u/ab/cab3.py",
    ];
    assert_eq!(others.map(is_user_python), [false; 6]);
}

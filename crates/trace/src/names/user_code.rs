//! Tells the user's own code from that of CUDA, the system, libraries and frameworks.

use super::cpp::{Declaration, demangle};
use streamscope_format::ownership::{file_name, is_installed, is_user_module};

/// Headers and sources of libraries that get compiled into the user's binary.
const LIBRARY_FOLDERS: &[&str] = &[
    "/include/c++/",
    "/include/crt/",
    "/include/cccl/",
    "/include/cub/",
    "/include/cuda/",
    "/include/cutlass/",
    "/include/thrust/",
    "/include/nvtx3/",
    "/include/ATen/",
    "/include/c10/",
    "/include/torch/",
    "/include/pybind11/",
    "/cub/cub/",
    "/thrust/thrust/",
    "/libcudacxx/",
    "/sysdeps/",
    "/registry/src/",
    "/.cargo/git/checkouts/",
    "/rustlib/src/",
    "/vendor/cudarc",
];

const TOOLKIT_HEADERS: &[&str] = &["cuda_runtime.h", "cuda_runtime_api.h", "cuda.h"];

/// Namespaces and prefixes that give a library away when there is no file to go by.
const LIBRARY_FUNCTIONS: &[&str] = &[
    "__",
    "alloc::",
    "at::",
    "c10::",
    "core::",
    "cub::",
    "cuda::",
    "cudarc::",
    "cudart::",
    "cutlass::",
    "libcudart_static_",
    "std::",
    "thrust::",
    "torch::",
];

const API_PREFIXES: &[&str] = &["cuda", "cublas", "cudnn", "cufft", "nccl", "cu"];

/// `function` is demangled. It and `file` are empty when unknown.
pub fn is_user_native(module: &str, function: &str, file: &str) -> bool {
    is_user_module(module)
        && match file {
            "" => is_user_function(function),
            _ => is_user_source(file),
        }
}

fn is_user_source(file: &str) -> bool {
    !is_installed(file)
        && !file.ends_with(".stub.c")
        && !TOOLKIT_HEADERS.contains(&file_name(file))
        && !LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder))
}

fn is_user_function(function: &str) -> bool {
    // A Rust method may be called `<Type as Trait>::name`.
    let name = Declaration::parse(function)
        .qualified
        .trim_start_matches('<');
    let is_api = API_PREFIXES.iter().any(|prefix| {
        let rest = name.strip_prefix(prefix);
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    });
    !["", "_start"].contains(&function)
        && !is_api
        && !LIBRARY_FUNCTIONS.iter().any(|l| name.starts_with(l))
}

/// Whether `caller` is the host side of a `__global__` function, given what it calls.
///
/// nvcc gives that function the kernel's name and the line of its definition, and has it call a
/// generated stub. The name must be checked: a tail call leaves the launching function there.
pub fn is_host_stub(caller: &str, callee: &str) -> bool {
    if !callee.contains("__device_stub_") {
        return false;
    }
    let (caller, callee) = (Declaration::parse(caller), Declaration::parse(callee));
    if let Some(kernel) = callee.name.strip_prefix("__wrapper__device_stub_") {
        return kernel == caller.name;
    }
    let kernel = callee
        .name
        .strip_prefix("__device_stub_")
        .and_then(demangle);
    kernel.is_some_and(|kernel| {
        let kernel = Declaration::parse(&kernel);
        let takes_the_same = |list| Some(list) == kernel.parameters;
        kernel.name == caller.name && caller.parameters.is_none_or(takes_the_same)
    })
}

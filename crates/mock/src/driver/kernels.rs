//! Modules, kernels and launches.

use crate::patch;
use crate::state::{Handle, Kernel, KernelBody, current_context, new_handle, state};
use crate::tools::sanitizer;
use crate::work::{submit, work};
use cupti_sys::*;
use std::ffi::{CStr, c_char, c_void};

/// The recorder's own kernels, which the mock plays.
const RECORDERS: [(&CStr, &[[usize; 2]], KernelBody); 2] = [
    (
        c"collect",
        &[[0, 8], [8, 8], [16, 4], [20, 4]],
        patch::collect,
    ),
    (c"read_clock", &[[0, 8]], patch::read_clock),
];

/// The driver refuses a `CUkernel` for a `CUfunction`, and the reverse.
fn kernel(handle: Handle, is_function: bool) -> Result<Kernel, CUresult> {
    Some(*state().kernels.get(handle)?)
        .filter(|kernel| kernel.is_function == is_function)
        .ok_or(CUDA_ERROR_INVALID_HANDLE)
}

unsafe fn describe(
    kernel: Kernel,
    index: usize,
    offset: *mut usize,
    size: *mut usize,
) -> Result<(), CUresult> {
    [*offset, *size] = *kernel.layout.get(index).ok_or(CUDA_ERROR_INVALID_VALUE)?;
    Ok(())
}

unsafe fn launch(
    function: Handle,
    shape: [u32; 7],
    stream: Handle,
    values: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Result<(), CUresult> {
    let [
        gridDimX,
        gridDimY,
        gridDimZ,
        blockDimX,
        blockDimY,
        blockDimZ,
        sharedMemBytes,
    ] = shape;
    let launch = CUDA_KERNEL_NODE_PARAMS_v1 {
        func: function as _,
        gridDimX,
        gridDimY,
        gridDimZ,
        blockDimX,
        blockDimY,
        blockDimZ,
        sharedMemBytes,
        kernelParams: values,
        extra,
    };
    submit(stream, work(CU_GRAPH_NODE_TYPE_KERNEL, launch))
}

entry_points! {
    fn cuModuleLoadData(module: *mut Handle) { crate::device::wait_to_load(); *module = new_handle() }
    fn cuModuleGetFunction(function: *mut Handle, _module: Handle, name: *const c_char) {
        let (name, state) = (CStr::from_ptr(name), &mut state());
        let own = RECORDERS.map(|(name, layout, body)| Kernel { name, is_function: true, layout, body: Some(body), is_recorders: true });
        let kernel = *own.iter().chain(state.kernels.0.values()).find(|kernel| kernel.name == name).ok_or(CUDA_ERROR_NOT_FOUND)?;
        *function = state.kernels.add(Kernel { is_recorders: true, ..kernel })
    }
    fn cuFuncGetModule(module: *mut Handle, _function: Handle) { *module = sanitizer::module_of(current_context()) }
    fn cuFuncGetName(name: *mut *const c_char, function: Handle) { *name = kernel(function, true)?.name.as_ptr() }
    fn cuKernelGetName(name: *mut *const c_char, handle: Handle) { *name = kernel(handle, false)?.name.as_ptr() }
    fn cuFuncGetParamInfo(function: Handle, index: usize, offset: *mut usize, size: *mut usize) { describe(kernel(function, true)?, index, offset, size)? }
    fn cuKernelGetParamInfo(handle: Handle, index: usize, offset: *mut usize, size: *mut usize) { describe(kernel(handle, false)?, index, offset, size)? }

    fn cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32, shared: u32,
        stream: Handle, values: *mut *mut c_void, extra: *mut *mut c_void,
    ) {
        launch(function, [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared], stream, values, extra)?
    }
    fn cuLaunchKernelEx(config: *const CUlaunchConfig, function: Handle, values: *mut *mut c_void, extra: *mut *mut c_void) {
        launch(function, *config.cast(), (*config).hStream as Handle, values, extra)?
    }
}

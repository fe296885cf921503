//! What the names of kernels, functions and files tell.

mod cpp;
mod kernel;
mod user_code;

pub use kernel::KernelName;
pub use user_code::{is_user_module, is_user_native, is_user_python};

pub(crate) use cpp::Declaration;
pub(crate) use kernel::{Parameter, parameters};
pub(crate) use user_code::is_host_stub;

/// The last part of a path, whichever system wrote it.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

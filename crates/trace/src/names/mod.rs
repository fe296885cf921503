//! What the names of kernels, functions and files tell.

mod cpp;
mod kernel;
mod user_code;

pub use kernel::KernelName;
pub use streamscope_format::ownership::{file_name, is_user_module, is_user_python};
pub use user_code::{is_host_stub, is_user_native};

pub(crate) use cpp::Declaration;
pub(crate) use kernel::{Parameter, parameters};

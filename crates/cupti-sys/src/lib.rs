//! Declarations of CUPTI and the CUDA driver, loaded at run time.
//!
//! `regenerate.sh` writes the `generated` folder. A function that the loaded library lacks is an
//! error from [`call!`], never a panic, so one binary serves CUDA 12 and 13.

pub mod discover;
mod version;

#[allow(nonstandard_style, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    pub use cupti::*;
    pub use driver::*;

    mod cupti;
    mod driver;
}

pub use generated::*;
pub use version::Version;

use libloading::Library;
use std::ffi::CStr;
use std::path::Path;

/// The status that [`call!`] gives for a missing function: `CUDA_ERROR_NOT_FOUND`.
pub const MISSING_FUNCTION: u32 = CUDA_ERROR_NOT_FOUND;

/// Calls a function of a loaded library. All three of NVIDIA's status types have 0 for success.
#[macro_export]
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match &$library.$function {
            Ok(function) => match function($($argument),*) {
                0 => Ok(()),
                status => Err(status),
            },
            Err(_) => Err($crate::MISSING_FUNCTION),
        }
    };
}

/// Why a library could not be loaded, in the dynamic loader's words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

impl From<libloading::Error> for LoadError {
    fn from(error: libloading::Error) -> Self {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        Self(cause.unwrap_or_else(|| error.to_string()))
    }
}

impl Driver {
    pub fn load() -> Result<Self, LoadError> {
        // SAFETY: the declarations were generated from this library's header.
        Ok(unsafe { Self::from_library(Library::new("libcuda.so.1")?)? })
    }

    pub fn device_name(&self, device: CUdevice) -> Result<String, CUresult> {
        let mut name = [0u8; 256];
        // SAFETY: the buffer is as long as we say, with a byte to spare for the terminator.
        unsafe { call!(self, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))? };
        Ok(CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into())
    }

    pub fn version(&self) -> Result<Version, CUresult> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDriverGetVersion(&mut version))? };
        Ok(Version::new(
            version as u32 / 1000,
            version as u32 % 1000 / 10,
        ))
    }
}

impl Cupti {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: the declarations were generated from this library's header.
        Ok(unsafe { Self::from_library(Library::new(path)?)? })
    }

    pub fn version(&self) -> Result<Version, CUptiResult> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuptiGetVersion(&mut version))? };
        Ok(Version::of_cupti(version))
    }
}

/// The driver, and the names of its GPUs.
#[derive(Debug, Clone)]
pub struct DriverInfo {
    pub version: Version,
    pub devices: Vec<String>,
}

/// Why there is no GPU to record on.
#[derive(Debug, thiserror::Error)]
pub enum DriverError {
    #[error("the NVIDIA driver could not be loaded: {0}")]
    Missing(#[from] LoadError),
    #[error("the NVIDIA driver sees no GPU")]
    NoDevice,
    #[error("the NVIDIA driver did not start (CUDA error {0})")]
    Failed(CUresult),
}

/// Starts the driver in this process and lists its GPUs.
pub fn probe_driver() -> Result<DriverInfo, DriverError> {
    // The driver leaves threads running, so it must stay loaded.
    let driver = std::mem::ManuallyDrop::new(Driver::load()?);
    let describe = || {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe {
            call!(driver, cuInit(0))?;
            call!(driver, cuDeviceGetCount(&mut count))?;
        }
        let devices = (0..count)
            .map(|device| driver.device_name(device))
            .collect::<Result<_, _>>()?;
        Ok(DriverInfo {
            version: driver.version()?,
            devices,
        })
    };
    match describe() {
        Ok(info) if info.devices.is_empty() => Err(DriverError::NoDevice),
        Ok(info) => Ok(info),
        Err(CUDA_ERROR_NO_DEVICE) => Err(DriverError::NoDevice),
        Err(status) => Err(DriverError::Failed(status)),
    }
}

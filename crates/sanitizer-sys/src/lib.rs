//! Declarations of NVIDIA's Sanitizer API, loaded at run time.
//!
//! `cupti-sys/regenerate.sh` writes `generated.rs`. Call its functions through [`cupti_sys::call!`].

#[allow(nonstandard_style, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated;

pub use generated::*;

use cupti_sys::LoadError;
use std::path::Path;

impl Sanitizer {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: the declarations were generated from this library's header.
        Ok(unsafe { Self::from_library(libloading::Library::new(path)?)? })
    }
}

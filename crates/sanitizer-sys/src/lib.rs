//! Declarations of NVIDIA's Sanitizer API, loaded at run time.
//!
//! `cupti-sys/regenerate.sh` writes `generated.rs`. Call its functions through [`cupti_sys::call!`].

#[allow(nonstandard_style, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated;

pub use generated::*;

use cupti_sys::{LoadError, Version, call};
use std::path::Path;

/// The first callback that each release added, newest first. 13.6 stands for any after 13.5.
const FIRST_CALLBACKS: [(Version, Sanitizer_CallbackDomain, u32); 7] = [
    (Version::new(13, 6), SANITIZER_CB_DOMAIN_DRIVER_API, 873),
    (Version::new(13, 5), SANITIZER_CB_DOMAIN_DRIVER_API, 868),
    (Version::new(13, 4), SANITIZER_CB_DOMAIN_DRIVER_API, 860),
    (Version::new(13, 3), SANITIZER_CB_DOMAIN_DRIVER_API, 846),
    (Version::new(13, 2), SANITIZER_CB_DOMAIN_RUNTIME_API, 550),
    (Version::new(13, 1), SANITIZER_CB_DOMAIN_DRIVER_API, 807),
    (Version::new(13, 0), SANITIZER_CB_DOMAIN_DRIVER_API, 784),
];

impl Sanitizer {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: the declarations were generated from this library's header.
        Ok(unsafe { Self::from_library(libloading::Library::new(path)?)? })
    }

    /// The library has no function for this, but it refuses the id of a callback that is newer
    /// than itself. All releases before 13 give 12.0.
    ///
    /// # Safety
    /// The subscriber is live, and can take one more callback.
    pub unsafe fn version(&self, subscriber: Sanitizer_SubscriberHandle) -> Version {
        // SAFETY: the caller's promise.
        let is_known = |&(_, domain, id): &(_, _, _)| unsafe {
            call!(self, sanitizerEnableCallback(1, subscriber, domain, id)).is_ok()
        };
        FIRST_CALLBACKS
            .into_iter()
            .find(is_known)
            .map_or(Version::new(12, 0), |(version, ..)| version)
    }
}

//! The Sanitizer API's library.

use crate::ffi::c_text;
use crate::{back_end, stacks};
use cupti_sys::{call, discover};
use sanitizer_sys::{Sanitizer, SanitizerResult};
use std::cell::Cell;
use std::sync::OnceLock;

const REMEDY: &str =
    "install it with `pip install 'nvidia-cuda-sanitizer-api>=13.5'`, or name it with --sanitizer";

static LIBRARY: OnceLock<Sanitizer> = OnceLock::new();

thread_local! {
    static IS_OWN_WORK: Cell<bool> = const { Cell::new(false) };
}

pub fn library() -> Option<&'static Sanitizer> {
    LIBRARY.get()
}

pub fn is_own_work() -> bool {
    IS_OWN_WORK.get()
}

/// Modules that `body` loads are ours, and stay unpatched.
pub fn as_own_work<R>(body: impl FnOnce() -> R) -> R {
    let before = IS_OWN_WORK.replace(true);
    let result = body();
    IS_OWN_WORK.set(before);
    result
}

pub fn load() -> Result<&'static Sanitizer, String> {
    let chosen = choose_library()?;
    Ok(LIBRARY.get_or_init(|| chosen))
}

fn choose_library() -> Result<Sanitizer, String> {
    let loaded = stacks::loaded_named("libsanitizer-public.so");
    let candidates = loaded.into_iter().chain(discover::sanitizer_candidates());
    let load = |path: &_| {
        Ok(Some(Sanitizer::load(path)?).filter(|library| library.sanitizerSubscribe.is_ok()))
    };
    Ok(back_end::first_usable("NVIDIA's Sanitizer API", candidates, load, REMEDY)?.0)
}

pub fn status_text(status: SanitizerResult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the library writes a pointer to a static string.
    unsafe {
        let is_known = library().is_some_and(|sanitizer| {
            call!(sanitizer, sanitizerGetResultString(status, &mut text)).is_ok()
        });
        if is_known {
            c_text(text).into()
        } else {
            format!("error {status}")
        }
    }
}

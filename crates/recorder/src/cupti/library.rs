//! CUPTI's library.

use crate::ffi::c_text;
use crate::{back_end, stacks};
use cupti_sys::*;
use std::path::PathBuf;
use std::sync::OnceLock;

const REMEDY: &str = "install it with `pip install nvidia-cuda-cupti` (for CUDA 12: nvidia-cuda-cupti-cu12), or name it with --cupti";

pub static LIBRARY: OnceLock<Cupti> = OnceLock::new();

/// The user's choice, else the program's own, else the newest that the driver can serve.
pub fn choose_library() -> Result<(Cupti, PathBuf), String> {
    let is_chosen = std::env::var_os(streamscope_format::settings::CUPTI).is_some();
    let driver_major = crate::driver::get()
        .and_then(|driver| driver.version().ok())
        .map_or(i32::MAX, |version| version / 1000);
    let fits_driver = |path: &PathBuf| {
        path.extension()
            .and_then(|major| major.to_str()?.parse().ok())
            .is_none_or(|major: i32| major <= driver_major)
    };
    let candidates = match stacks::loaded_named("libcupti.so") {
        Some(loaded) if !is_chosen => vec![loaded],
        _ => discover::cupti_candidates()
            .into_iter()
            .filter(|path| is_chosen || fits_driver(path))
            .collect(),
    };
    let load = |path: &_| Ok(Some(Cupti::load(path)?).filter(|cupti| cupti.cuptiSubscribe.is_ok()));
    back_end::first_usable("CUPTI", candidates, load, REMEDY)
}

pub fn version_text(cupti: &Cupti) -> String {
    match cupti.version().unwrap_or(0) {
        version @ 130_000.. => format!("{}.{}", version / 10_000, version / 100 % 100),
        version => format!("12, API version {version}"),
    }
}

pub fn status_text(cupti: &Cupti, status: CUptiResult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: CUPTI writes a pointer to a static string.
    unsafe {
        call!(cupti, cuptiGetResultString(status, &mut text))
            .map_or_else(|_| format!("error {status}"), |()| c_text(text).into())
    }
}

//! CUPTI's library.

use crate::ffi::c_text;
use crate::{back_end, stacks};
use cupti_sys::discover::Candidate;
use cupti_sys::*;
use std::path::PathBuf;
use std::sync::OnceLock;

const REMEDY: &str = "install it with `pip install nvidia-cuda-cupti` (for CUDA 12: nvidia-cuda-cupti-cu12), or name it with --cupti";

pub static LIBRARY: OnceLock<Cupti> = OnceLock::new();

/// The user's choice, else the program's own, else the newest that the driver can serve.
pub fn choose_library() -> Result<(Cupti, PathBuf), String> {
    let is_chosen = std::env::var_os(streamscope_format::settings::CUPTI).is_some();
    let candidates = match stacks::loaded_named("libcupti.so") {
        Some(loaded) if !is_chosen => vec![loaded],
        _ => {
            let found = discover::CUPTI.rank(discover::CUPTI.find(&[]), discover::listed_version);
            let driver = crate::driver::get().and_then(|driver| driver.version().ok());
            served_by(driver.filter(|_| !is_chosen), found)
        }
    };
    let load = |path: &_| Ok(Some(Cupti::load(path)?).filter(|cupti| cupti.cuptiSubscribe.is_ok()));
    back_end::first_usable("CUPTI", candidates, load, REMEDY)
}

/// A later minor release than the driver's may work, and is tried last. A later major one cannot.
fn served_by(driver: Option<Version>, mut found: Vec<Candidate>) -> Vec<PathBuf> {
    if let Some(driver) = driver {
        let major = |path: &PathBuf| path.extension()?.to_str()?.parse().ok();
        found.retain(|candidate| major(&candidate.path) <= Some(driver.major));
        found.sort_by_key(|candidate| candidate.version > Some(driver));
    }
    found.into_iter().map(|candidate| candidate.path).collect()
}

pub fn status_text(cupti: &Cupti, status: CUptiResult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: CUPTI writes a pointer to a static string.
    unsafe {
        call!(cupti, cuptiGetResultString(status, &mut text))
            .map_or_else(|_| format!("error {status}"), |()| c_text(text).into())
    }
}

#[test]
fn a_library_that_is_newer_than_the_driver_comes_last_or_never() {
    let found = [(14, 0), (13, 4), (13, 0), (12, 9)].map(|(major, minor)| Candidate {
        path: format!("{minor}/libcupti.so.{major}").into(),
        version: Some(Version::new(major, minor)),
    });
    assert_eq!(
        served_by(Some(Version::new(13, 0)), found.into()),
        ["0/libcupti.so.13", "9/libcupti.so.12", "4/libcupti.so.13"].map(PathBuf::from)
    );
}

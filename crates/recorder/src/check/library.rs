//! The Sanitizer API's library.

use crate::ffi::c_text;
use crate::{back_end, journal, stacks};
use cupti_sys::{Version, call, discover};
use sanitizer_sys::{Sanitizer, Sanitizer_SubscriberHandle, SanitizerResult};
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use streamscope_format::NoticeKind;

const REMEDY: &str =
    "install it with `pip install 'nvidia-cuda-sanitizer-api>=13.5'`, or name it with --sanitizer";

static LIBRARY: OnceLock<Sanitizer> = OnceLock::new();
static VERSION: OnceLock<Version> = OnceLock::new();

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

/// Known once the library has started. Any release after 13.5 gives 13.6.
pub fn version() -> Version {
    VERSION.get().copied().unwrap_or(Version::new(0, 0))
}

/// Learns the version, and tells the user which library serves them.
///
/// # Safety
/// The subscriber is live, and has all calls' callbacks enabled.
pub unsafe fn introduce(
    sanitizer: &Sanitizer,
    subscriber: Sanitizer_SubscriberHandle,
    path: &Path,
) {
    // SAFETY: the caller's promise.
    let version = *VERSION.get_or_init(|| unsafe { sanitizer.version(subscriber) });
    let release = match (version.major, version.minor) {
        (..13, _) => "from before 13".into(),
        (13, ..6) => version.to_string(),
        _ => "from after 13.5".into(),
    };
    journal::notice(
        NoticeKind::Library,
        format!(
            "Checked with the Sanitizer API {release} ({}).",
            path.display()
        ),
    );
}

/// The program's own, else the user's choice, else the newest.
pub fn load() -> Result<(&'static Sanitizer, PathBuf), String> {
    let loaded = stacks::loaded_named("libsanitizer-public.so");
    let found = discover::SANITIZER.rank(discover::SANITIZER.find(&[]), discover::listed_version);
    let candidates = loaded
        .into_iter()
        .chain(found.into_iter().map(|found| found.path));
    let load = |path: &_| {
        Ok(Some(Sanitizer::load(path)?).filter(|library| library.sanitizerSubscribe.is_ok()))
    };
    let (chosen, path) =
        back_end::first_usable("NVIDIA's Sanitizer API", candidates, load, REMEDY)?;
    Ok((LIBRARY.get_or_init(|| chosen), path))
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

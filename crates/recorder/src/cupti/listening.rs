//! Leaves CUPTI's costly parts off until the recorder is armed, and stops its timing between windows.

use super::library::{LIBRARY, status_text};
use super::{activity, sharing};
use crate::cuda::captures;
use crate::ffi::c_text;
use crate::{calls, guard, journal, window};
use cupti_sys::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use streamscope_format::NoticeKind;

const MAX_CALLBACK_ID: u32 = 2048;

pub static SUBSCRIBER: AtomicPtr<CUpti_Subscriber_st> = AtomicPtr::new(std::ptr::null_mut());
/// Launches, copies, syncs and queries have their callbacks. It is set under [`TIMES_WORK`].
static HEARS_ALL: AtomicBool = AtomicBool::new(true);
static TIMES_WORK: Mutex<bool> = Mutex::new(false);

/// Turns the callbacks of the chosen entry points on or off.
pub fn set_callbacks(cupti: &Cupti, is_on: bool, is_chosen: fn(&str) -> bool) {
    let subscriber = SUBSCRIBER.load(SeqCst);
    for domain in [CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API] {
        for id in 1..MAX_CALLBACK_ID {
            let mut name = std::ptr::null();
            // SAFETY: the subscriber is live, and names are static strings.
            unsafe {
                if call!(cupti, cuptiGetCallbackName(domain, id, &mut name)).is_ok()
                    && is_chosen(&c_text(name))
                {
                    let _ = call!(
                        cupti,
                        cuptiEnableCallback(is_on.into(), subscriber, domain, id)
                    );
                }
            }
        }
    }
}

/// CUPTI allocates for it, which would break a capture.
fn set_timing(cupti: &Cupti, is_on: bool) -> Result<(), CUptiResult> {
    let set = || activity::set_timing(cupti, is_on);
    match captures::is_any_under_way() {
        true => captures::ignoring_them(set),
        false => set(),
    }
}

pub fn follow(is_armed: bool) {
    let Some(cupti) = LIBRARY.get() else { return };
    let mut times_work = guard::lock(&TIMES_WORK);
    let is_wanted = is_armed || sharing::is_listening();
    if std::mem::replace(&mut *times_work, is_wanted) != is_wanted
        && let Err(status) = set_timing(cupti, is_wanted)
        && is_armed
    {
        let cause = status_text(cupti, status);
        let text = format!("CUPTI would not time the device's work: {cause}");
        journal::notice(NoticeKind::Failure, text);
    }
    if is_armed {
        hear_all(cupti);
    }
}

/// Leaves the frequent calls unheard until they are needed. No thread may be in a heard call yet.
pub fn begin(cupti: &Cupti) {
    if !window::is_armed() && calls::delays::get().is_none() {
        HEARS_ALL.store(false, SeqCst);
        set_callbacks(cupti, false, calls::is_only_for_windows);
    }
}

/// It is for good. With CUPTI 13.0, a thread that is in a call while the call's callback is turned
/// off gives all its later calls and their work the same correlation id.
fn hear_all(cupti: &Cupti) {
    if !HEARS_ALL.swap(true, SeqCst) {
        set_callbacks(cupti, true, calls::is_only_for_windows);
    }
}

/// A graph that is captured now may be launched in a window, which needs its nodes' sites.
#[inline]
pub fn after_call() {
    if !HEARS_ALL.load(SeqCst) && captures::is_any_under_way() {
        std::hint::cold_path();
        let _one_at_a_time = guard::lock(&TIMES_WORK);
        LIBRARY.get().into_iter().for_each(hear_all);
    }
}

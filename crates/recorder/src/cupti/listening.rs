//! Turns CUPTI's costly parts on while the recorder is armed, and off while it waits.

use super::library::{LIBRARY, status_text};
use super::{activity, sharing};
use crate::cuda::captures;
use crate::ffi::c_text;
use crate::{calls, guard, journal};
use cupti_sys::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use streamscope_format::NoticeKind;

const MAX_CALLBACK_ID: u32 = 2048;

pub static SUBSCRIBER: AtomicPtr<CUpti_Subscriber_st> = AtomicPtr::new(std::ptr::null_mut());
/// Launches, copies, syncs and queries have their callbacks. It changes under [`TIMES_WORK`].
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

fn hear_all(cupti: &Cupti, is_on: bool) {
    set_callbacks(cupti, is_on, calls::is_only_for_windows);
    // A call that began under the other setting may never be heard to return.
    journal::forget_unkept_calls();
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
    // Cleared first, so that a capture which begins meanwhile is seen here or sees that.
    let heard_all = HEARS_ALL.swap(is_armed, SeqCst);
    let hears_all = is_armed || captures::is_any_under_way() || calls::delays::get().is_some();
    HEARS_ALL.store(hears_all, SeqCst);
    if hears_all != heard_all {
        hear_all(cupti, hears_all);
    }
}

/// A graph that is captured now may be launched in a window, which needs its nodes' sites.
#[inline]
pub fn after_call() {
    if !HEARS_ALL.load(SeqCst) && captures::is_any_under_way() {
        std::hint::cold_path();
        let _one_at_a_time = guard::lock(&TIMES_WORK);
        if let Some(cupti) = LIBRARY.get().filter(|_| !HEARS_ALL.swap(true, SeqCst)) {
            hear_all(cupti, true);
        }
    }
}

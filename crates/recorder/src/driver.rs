//! The CUDA driver that the program runs on, for the questions that we ask it ourselves.
//!
//! CUPTI's guide does not support driver calls from inside a callback. We make them only from API
//! callbacks, where the driver holds no lock, and never ones that wait for the program's work.

use cupti_sys::Driver;
use std::sync::OnceLock;
use streamscope_format::NoticeKind;

static DRIVER: OnceLock<Driver> = OnceLock::new();

pub fn load() -> Result<(), String> {
    let driver = Driver::load()
        .map_err(|error| format!("the NVIDIA driver could not be loaded: {error}"))?;
    if driver.cuFuncGetParamInfo.is_err() {
        let text = "this driver is older than 550 (CUDA 12.4), so kernel arguments and graphs cannot be read";
        crate::journal::notice(NoticeKind::Limitation, text);
    }
    DRIVER.get_or_init(|| driver);
    Ok(())
}

pub fn get() -> Option<&'static Driver> {
    DRIVER.get()
}

/// Calls a driver function, giving `Result<(), CUresult>`.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {
        match $crate::driver::get() {
            Some(driver) => cupti_sys::call!(driver, $function($($argument),*)),
            None => Err(cupti_sys::MISSING_FUNCTION),
        }
    };
}

/// Calls a driver function for the value that it writes through `$out`.
macro_rules! ask {
    (|$out:ident| $function:ident($($argument:expr),* $(,)?)) => {{
        let mut value = std::mem::MaybeUninit::zeroed();
        let $out = value.as_mut_ptr();
        $crate::driver::cu!($function($($argument),*)).ok().map(|()| value.assume_init())
    }};
}

pub(crate) use {ask, cu};

//! The library that is injected into a traced program.
//!
//! A back end ([`cupti`] or [`check`]) hears of each CUDA call and hands it to [`calls`], which
//! decodes it and writes records to the [`journal`]. The recorder is a guest: every way in from
//! the program goes through [`guard`], and no failure of ours may reach the program.
//!
//! Imports point one way. `tests/layers.rs` lists the layers, and holds each file to them.

#![cfg(target_os = "linux")]
// What serves only the traps of the CPU watch is unused elsewhere.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod back_end;
mod calls;
mod check;
mod client;
mod clock;
mod config;
mod cuda;
mod cupti;
mod driver;
mod endings;
mod ffi;
mod frameworks;
mod guard;
mod heap;
mod journal;
mod locks;
mod nvtx;
mod per_thread;
mod phase;
mod python;
mod stacks;
mod window;
mod worker;

use config::config;
use std::ffi::c_int;
use std::sync::Once;
use streamscope_format::{BackEnd, NoticeKind};

/// The driver calls this from `cuInit` when `CUDA_INJECTION64_PATH` names this library.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    static STARTED: Once = Once::new();
    guard::shield(|| STARTED.call_once(start));
    1
}

fn start() {
    if let Err(error) = journal::start(window::tick) {
        return guard::tell_user(&format!("not recording: {error}"));
    }
    calls::delays::start();
    let attached = driver::load().and_then(|()| match config().back_end {
        BackEnd::Cupti => cupti::attach(),
        BackEnd::Sanitizer => check::attach(),
    });
    match attached {
        Ok(attached) => back_end::run(attached),
        Err(cause) => {
            if !config().is_launched {
                guard::tell_user(&cause);
            }
            journal::notice(NoticeKind::Failure, cause);
        }
    }
    endings::watch();
    frameworks::attach();
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    guard::install(|text| journal::notice(NoticeKind::Limitation, text));
    journal::watch_forks();
    guard::shield(announce_if_preloaded);
}

/// Under `LD_PRELOAD` nobody has told the driver or NVTX about us yet.
fn announce_if_preloaded() {
    let Some(path) = stacks::own_library() else {
        return;
    };
    let preloaded = std::env::var("LD_PRELOAD").unwrap_or_default();
    if !path
        .file_name()
        .is_some_and(|name| preloaded.contains(&*name.to_string_lossy()))
    {
        return;
    }
    for variable in ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"] {
        if std::env::var_os(variable).is_none() {
            // SAFETY: a preloaded library is initialised before the program has a second thread.
            unsafe { std::env::set_var(variable, &path) };
        }
    }
    journal::share_output_with_children();
}

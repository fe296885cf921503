//! Tells the sampler which processes to look at, and when.

use super::environment::Environment;
use super::supervisor::Supervisor;
use crate::launch::args::RunArgs;
use std::fs::File;
use streamscope_sampler::{Options, Sampler, Window};

pub fn start(args: &RunArgs, environment: &Environment, file: File, run: &Supervisor) -> Sampler {
    let window = match (environment.start_at_ns, args.duration) {
        (Some(start_ns), Some(length)) => {
            Window::During(start_ns..start_ns + length.as_nanos() as i64)
        }
        (Some(start_ns), None) => Window::During(start_ns..i64::MAX),
        (None, None) if args.capture_range.is_none() => Window::During(0..i64::MAX),
        // It opens with a call that the program makes.
        (None, _) => Window::Recorders,
    };
    Sampler::start(Options {
        file,
        max_bytes: args.max_size,
        window,
        follows_recorders: environment.follows_requests.clone(),
        processes: Box::new(run.descendants.follower()),
        is_users: streamscope_trace::names::is_user_module,
    })
}

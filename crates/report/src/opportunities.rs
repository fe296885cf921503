//! What is said of an opportunity.

use crate::Words;
use crate::dialect::Dialect::{self, Cpp, CuPy, Jax, PyTorch, Rust, Triton};
use crate::dialect::Dialects;
use crate::phrases::{name, percent};
use streamscope_analysis::idle::{Hot, Idle, Opportunity, Pace};
use streamscope_analysis::steps::Source;
use streamscope_trace::units::duration;
use streamscope_trace::{Trace, names::file_name};

/// The sentences about one opportunity.
#[derive(Debug, Clone)]
pub struct OpportunityWords {
    /// `a step could take 12.4 ms (3.3 times as fast)`.
    pub title: String,
    /// What stands for a line that is unknown.
    pub place: Option<String>,
    /// What happens at its line.
    pub label: String,
    /// `decode (dataset.py:18), 91%`.
    pub mostly_in: Option<String>,
    pub fix: &'static str,
}

/// `a step could take 12.4 ms (3.3 times as fast)`.
pub fn prediction(pace: &Pace, verb: &str, step_ns: i64) -> String {
    let subject = match pace.steps.source {
        Source::Whole => "the run after start-up",
        _ => "a step",
    };
    let before_ns = pace.unrecorded_step_ns;
    let change = match before_ns as f64 / step_ns.max(1) as f64 {
        ratio @ 1.5.. => format!("{ratio:.1} times as fast"),
        1.005.. => format!("{} less", percent(before_ns - step_ns, before_ns)),
        0.995.. => "no change".into(),
        _ => format!("{} more", percent(step_ns - before_ns, before_ns)),
    };
    format!("{subject} {verb} take {} ({change})", duration(step_ns))
}

pub fn word(
    trace: &Trace,
    dialects: &Dialects,
    words: &Words,
    pace: &Pace,
    opportunity: &Opportunity,
) -> OpportunityWords {
    let stall = opportunity.stall.map(|stall| &words.stalls[stall as usize]);
    let time = match pace.steps.source {
        Source::Whole => duration(opportunity.thread_ns),
        _ => format!("{} a step", duration(opportunity.thread_ns)),
    };
    let time = match opportunity.at_line {
        share @ ..0.8 => format!("{time} ({:.0}% at this line)", share * 100.0),
        _ => time,
    };
    let time = match (opportunity.cause, stall) {
        (_, Some(stall)) => format!("`{}` waits for {time}", stall.call),
        (Idle::Stall(_), None) => format!("waits for the GPU, {time}"),
        (Idle::Gil, _) => {
            format!("holds the GIL while the thread that feeds the GPU waits, {time}")
        }
        (Idle::HostCode, _) if opportunity.line.is_some() && !opportunity.is_sampled => {
            format!("before this call: {time}")
        }
        (Idle::HostCode, _) if opportunity.line.or(opportunity.shared).is_none() => {
            match (opportunity.inside, opportunity.is_sampled) {
                (Some(_), _) => time,
                (None, true) => format!("on a library's own thread: {time}"),
                (None, false) => format!("outside any range or operator: {time}"),
            }
        }
        _ => time,
    };
    let is_stall = matches!(opportunity.cause, Idle::Stall(_));
    let label = match opportunity.idle_ns {
        idle_ns if idle_ns <= opportunity.thread_ns / 10 && is_stall => {
            format!("{time}, so what follows overlaps nothing")
        }
        idle_ns if idle_ns >= opportunity.thread_ns / 100 * 99 => {
            format!("{time}, with the GPU idle")
        }
        idle_ns => format!("{time}, with the GPU idle for {} of it", duration(idle_ns)),
    };
    let deepest = opportunity.hot.map(|hot| hot.stack).or(opportunity.shared);
    let dialect = dialects.at(deepest.or(opportunity.line), None);
    let period = if pace.steps.source == Source::Whole {
        ""
    } else {
        " a step"
    };
    let (label, fix) = match (&opportunity.late, stall) {
        (Some(late), _) => crate::ranks::straggler(trace, opportunity, late, period),
        (_, Some(stall)) => (label, stall.remedy),
        _ => (label, fix(opportunity, dialect)),
    };
    OpportunityWords {
        place: opportunity.inside.map(|id| name(trace, id).into()),
        title: prediction(pace, "could", opportunity.predicted_step_ns),
        label,
        mostly_in: opportunity.hot.and_then(|hot| mostly_in(trace, hot)),
        fix,
    }
}

fn mostly_in(trace: &Trace, hot: Hot) -> Option<String> {
    let frame = trace.stacks.frames(Some(hot.stack)).next()?;
    let place = match frame.file.filter(|_| frame.line > 0) {
        Some(file) => format!(" ({}:{})", file_name(&name(trace, file)), frame.line),
        None => String::new(),
    };
    Some(format!(
        "{}{place}, {:.0}%",
        name(trace, frame.function),
        100.0 * hot.share
    ))
}

fn fix(opportunity: &Opportunity, dialect: Dialect) -> &'static str {
    match (opportunity.cause, dialect) {
        (Idle::DataLoading, _) if !opportunity.is_sampled => {
            "have each batch ready sooner: give the loader workers, or more (`num_workers`)"
        }
        (Idle::DataLoading, _) if opportunity.is_waiting => {
            "the loader's workers cannot keep up; give it more (`num_workers`), or make a sample cheaper"
        }
        (Idle::DataLoading, _) => {
            "the loader runs on the training thread; give it workers (`num_workers=4`)"
        }
        (Idle::GarbageCollection, _) => {
            "call `gc.freeze()` after start-up, so that collections skip what lives for good, or collect less often"
        }
        (Idle::Gil, _) => "move this work to another process, or into code that releases the GIL",
        (Idle::HostWait, _) => {
            "do not wait here: hand the work to another thread, or start it a step ahead"
        }
        (Idle::Compilation, Jax) => {
            "it compiles again and again: keep shapes and static arguments the same, and call `jax.jit` once (`jax_explain_cache_misses` says why)"
        }
        (Idle::Compilation, PyTorch) => {
            "it compiles again and again: keep shapes the same, or pass `dynamic=True` (TORCH_LOGS=recompiles says why)"
        }
        (Idle::Compilation, Triton) => {
            "it compiles again and again: keep what changes out of `tl.constexpr` arguments and autotuning keys"
        }
        (Idle::Compilation, _) => {
            "it compiles again and again: build the kernel once, and pass what changes as an argument"
        }
        (Idle::LaunchBound, PyTorch | Triton) => {
            "launching takes longer than the kernels: capture them with `torch.cuda.graph` or `torch.compile(mode=\"reduce-overhead\")`, or use a larger batch"
        }
        (Idle::LaunchBound, CuPy) => {
            "launching takes longer than the kernels: capture them with `stream.begin_capture()`, or join them with `cupy.fuse`"
        }
        (Idle::LaunchBound, Jax) => {
            "launching takes longer than the kernels: put more under one `jax.jit`, and the loop in `lax.scan`"
        }
        (Idle::LaunchBound, Cpp | Rust) => {
            "launching takes longer than the kernels: capture them in a CUDA graph, or fuse them"
        }
        (Idle::LaunchBound, _) => {
            "launching takes longer than the kernels: launch fewer and larger ones"
        }
        (Idle::HostCode, _) if !opportunity.is_sampled => {
            "shorten what the host does there; `streamscope record` samples it, and names the line"
        }
        (Idle::Stall(_), Jax) => {
            "keep results on the device and read them a step later, or less often: `float(x)`, `print(x)` and `block_until_ready()` wait"
        }
        (Idle::Stall(_), _) => "wait for the result later, after the host's other work",
        (Idle::HostCode | Idle::Straggler, _) => {
            "make this code faster, run it less often, or move it off the thread that feeds the GPU"
        }
    }
}

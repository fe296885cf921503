//! What is said of the GPU's own state, and of how well a kernel fills it.

use crate::Report;
use crate::phrases::{counted, name, percent};
use streamscope_analysis::gpu_state::{GpuState, Level, Slowdown, Slowed};
use streamscope_analysis::idle::{Pace, Use};
use streamscope_analysis::occupancy::{self, Fit, Launches, Limit, Occupancy};
use streamscope_trace::names::file_name;
use streamscope_trace::units::{bytes, duration};
use streamscope_trace::{Throttle, Trace};

/// Without `--all`, this many kernels are described, each with at least this part of a step.
const MOST_KERNELS: usize = 3;
const LEAST_PERCENT: i64 = 5;
/// The GPU's state is the first thing to mend if it costs this much of the steps.
const NOTABLE_PERCENT: i64 = 10;

/// What is known of the busiest GPU in the steps.
#[derive(Default)]
pub(crate) struct Device {
    pub state: Option<GpuState>,
    /// The costliest first.
    pub kernels: Vec<Launches>,
}

impl Device {
    pub fn of(trace: &Trace, pace: &Pace) -> Self {
        let device = &trace.devices[pace.ledgers[0].device];
        let kernels = (device.multiprocessors).map(|_| occupancy::in_steps(trace, pace));
        let mut kernels = kernels.unwrap_or_default();
        // A collective takes few multiprocessors on purpose, and cannot be replayed alone.
        kernels.retain(|own| !occupancy::function_name(trace, own.op).starts_with("nccl"));
        Self {
            state: GpuState::of(trace, pace),
            kernels,
        }
    }
}

/// `registers (104 a thread)`.
pub fn limit(occupancy: &Occupancy) -> String {
    let needs = occupancy.needs;
    match occupancy.limit {
        Limit::Registers => format!("registers ({} a thread)", needs.registers_per_thread),
        Limit::SharedMemory => format!(
            "shared memory ({} a block)",
            bytes(occupancy.shared_bytes())
        ),
        Limit::Warps | Limit::Blocks => {
            format!("the block's size ({})", counted(needs.threads, "thread"))
        }
    }
}

/// `grid too small: 4 blocks for 132 multiprocessors; occupancy 25%, limited by …`.
pub fn fit(fit: &Fit) -> Option<String> {
    let grid = fit.multiprocessors.filter(|_| fit.is_grid_too_small());
    let grid = grid.map(|count| {
        let blocks = counted(fit.grid_blocks, "block");
        format!("grid too small: {blocks} for {count} multiprocessors")
    });
    let occupancy = fit.occupancy.map(|own| match own.share {
        1.0.. => "theoretical occupancy 100%".into(),
        share => format!(
            "theoretical occupancy {:.0}%, limited by {}",
            100.0 * share,
            limit(&own)
        ),
    });
    let parts = Vec::from_iter(grid.into_iter().chain(occupancy));
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// The command with which Nsight Compute profiles that one launch, quoted for a shell.
pub fn ncu_command(trace: &Trace, launches: &Launches) -> String {
    let function = occupancy::function_name(trace, launches.op);
    let skip = launches.earlier.filter(|&count| count > 0);
    let skip = skip.map(|count| count.to_string());
    let mut words = vec!["ncu", "--set", "full", "--target-processes", "all"];
    words.extend(["--kernel-name", function]);
    words.extend(skip.iter().flat_map(|count| ["--launch-skip", count]));
    words.extend(["--launch-count", "1"]);
    words.extend(trace.run.command.iter().map(String::as_str));
    // A profiler's file may name only the interpreter.
    match &trace.run.command[..] {
        [] => words.push("PROGRAM"),
        [program] if file_name(program).starts_with("python") => words.push("SCRIPT"),
        _ => {}
    }
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words).unwrap_or_default()
}

fn throttled_by(why: Throttle) -> &'static str {
    match why {
        Throttle::Power => "its power limit",
        Throttle::Heat => "heat",
        Throttle::Hardware => "the board's power brake",
    }
}

/// `1410 to 1980`, or one figure.
fn range(level: Level) -> String {
    match level.least == level.most {
        true => format!("{:.0}", level.most),
        false => format!("{:.0} to {:.0}", level.least, level.most),
    }
}

/// `1 other process`, `up to 3 other processes`.
pub(crate) fn others(level: Level) -> String {
    let up_to = if level.least < level.most && level.most > 1.0 {
        "up to "
    } else {
        ""
    };
    let ending = if level.most > 1.0 { "es" } else { "" };
    format!("{up_to}{:.0} other process{ending}", level.most)
}

fn slowed(slowed: &Slowed) -> String {
    let [step, usual] = [slowed.step_ns, slowed.usual_step_ns].map(duration);
    let because = match slowed.by {
        Slowdown::OtherProcess => "while another process was on the GPU".into(),
        Slowdown::Clock { sm_mhz, why } => {
            let why = why.map(|why| format!(", throttled by {}", throttled_by(why)));
            let [low, usual] = sm_mhz;
            let why = why.unwrap_or_default();
            format!("as the GPU ran at {low:.0} MHz instead of {usual:.0}{why}")
        }
    };
    let steps = counted(slowed.count, "step");
    format!("{steps} took {step} instead of {usual}, {because}")
}

impl Report<'_> {
    pub(crate) fn state_lines(&self) -> Vec<String> {
        let Some(state) = &self.device.state else {
            return Vec::new();
        };
        let power = state.watts.map(|watts| match state.watts_limit {
            Some(limit) => format!("{:.0} W of {:.0}", watts.mean, limit.most),
            None => format!("{:.0} W", watts.mean),
        });
        let figures = [
            state.sm_mhz.map(|mhz| format!("{} MHz", range(mhz))),
            power,
            state.celsius.map(|own| format!("{} °C", range(own))),
            state.throttled.map(|(why, share)| {
                let (why, share) = (throttled_by(why), 100.0 * share);
                format!("throttled by {why} for {share:.0}% of the time")
            }),
            (state.other_processes).map(|all| format!("shared with {}", others(all))),
        ];
        let figures = Vec::from_iter(figures.into_iter().flatten()).join(", ");
        let because = state.slowed.iter().map(|own| slowed(own) + ".");
        because.chain([format!("The GPU: {figures}.")]).collect()
    }

    pub(crate) fn advice_on_state(&self, pace: &Pace) -> Option<String> {
        let own = self.device.state.as_ref()?.slowed?;
        let lost_ns = own.count as i64 * (own.step_ns - own.usual_step_ns);
        let remedy = match own.by {
            Slowdown::OtherProcess => "give the program a GPU of its own",
            Slowdown::Clock { why: None, .. } => {
                "see what sets its clock (`nvidia-smi -q -d CLOCK`)"
            }
            Slowdown::Clock { .. } => {
                "see to its power and cooling (`nvidia-smi -q -d PERFORMANCE`)"
            }
        };
        let period = pace.steps.period();
        let is_notable = lost_ns >= (period.end - period.start) / 100 * NOTABLE_PERCENT;
        is_notable.then(|| format!("{}: {remedy}", slowed(&own)))
    }

    /// What follows the advice to speed up the kernels, if most of their time has too small a grid.
    pub(crate) fn small_grid_clause(&self) -> Option<String> {
        let own = self.device.kernels.first()?;
        let all_ns: i64 = self.device.kernels.iter().map(|own| own.total_ns).sum();
        let count = own.fit.multiprocessors?;
        (own.fit.is_grid_too_small() && 2 * own.small_grids_ns > all_ns).then(|| {
            let (kernel, blocks) = (self.trace.work(own.op).name, own.fit.grid_blocks);
            let (kernel, blocks) = (name(self.trace, kernel), counted(blocks, "block"));
            format!("; `{kernel}` has only {blocks} for {count} multiprocessors")
        })
    }

    /// Kernels matter only on a GPU that is busy.
    pub(crate) fn kernel_lines(&self, pace: &Pace, all: bool) -> Vec<String> {
        let ledger = &pace.ledgers[0];
        let total_ns = ledger.sum_ns(|_| true);
        if !all && ledger.sum_ns(|used| used == Use::Compute) < total_ns / 2 {
            return Vec::new();
        }
        let (most, least_percent) = match all {
            true => (usize::MAX, 1),
            false => (MOST_KERNELS, LEAST_PERCENT),
        };
        let (mut lines, mut commands) = (Vec::new(), Vec::new());
        for own in self.device.kernels.iter().take(most) {
            if own.total_ns < total_ns / 100 * least_percent && !lines.is_empty() {
                break;
            }
            let kernel = name(self.trace, self.trace.work(own.op).name);
            let time = duration(own.total_ns / pace.steps.count() as i64);
            let share = percent(own.total_ns, total_ns);
            let words = fit(&own.fit).map_or_else(String::new, |words| format!(": {words}"));
            lines.push(format!("{time:>8} {share:>6}  `{kernel}`{words}"));
            if all || commands.is_empty() {
                commands.push(format!("  {}", ncu_command(self.trace, own)));
            }
        }
        match commands.len() {
            0 => {}
            1 => lines.push("To profile the first alone:".into()),
            _ => lines.push("To profile each alone:".into()),
        }
        lines.extend(commands);
        lines
    }
}

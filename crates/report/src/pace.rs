//! What is said of the steps and of the GPU's time in them.

use crate::Report;
use crate::opportunities::prediction;
use crate::phrases::{counted, name, percent};
use streamscope_analysis::idle::{Answer, Ledger, Meaning, Pace, Use};
use streamscope_analysis::steps::Source;
use streamscope_trace::units::{duration, shortened};
use streamscope_trace::{GapCause, NameId};

/// A GPU that is busy for this many hundredths of a step sets the pace.
const BUSY_PERCENT: i64 = 85;
const DISTORTED_PERCENT: i64 = 3;
/// How many kernels or operators are named as filling it.
const MOST_NAMED: usize = 3;

impl Report<'_> {
    pub(crate) fn pace(&self) -> Option<&Pace> {
        self.analysis.pace.as_ref()
    }

    /// The pace of a run that has steps.
    pub(crate) fn stepped(&self) -> Option<&Pace> {
        self.pace()
            .filter(|pace| pace.steps.source != Source::Whole)
    }

    pub(crate) fn steps_sentence(&self, pace: &Pace) -> String {
        let (steps, ledger) = (&pace.steps, &pace.ledgers[0]);
        let mut text = format!(
            "{} of {}",
            counted(steps.count(), "step"),
            duration(steps.mean_ns())
        );
        let follows_gap = self.trace.losses.gaps.iter().any(|gap| {
            (gap.process, gap.cause) == (steps.process, GapCause::Window)
                && gap.start_ns <= steps.host_ns[0]
        });
        if pace.is_focused || follows_gap {
            text += &format!(
                ", from step {} at {}",
                steps.first_number,
                duration(steps.host_ns[0])
            );
        } else if steps.host_ns[0] > steps.mean_ns() / 100 {
            text += &format!(", after {} of start-up", duration(steps.host_ns[0]));
        }
        if !pace.is_focused && pace.start_up_compilation_ns > steps.host_ns[0] / 20 {
            text += &format!(" ({} compiling)", duration(pace.start_up_compilation_ns));
        }
        let busy = percent(ledger.sum_ns(Use::is_own_work), ledger.sum_ns(|_| true));
        format!("{text}. The GPU is busy for {busy} of a step.")
    }

    /// To follow what is said of the time, if timing each node of a graph has distorted that.
    pub(crate) fn distortion_sentence(&self) -> Option<String> {
        let pace = self.pace()?;
        let (cost_ns, step_ns) = (pace.node_timing_ns, pace.steps.mean_ns());
        let whole = if self.stepped().is_some() {
            "a step"
        } else {
            "the run"
        };
        (cost_ns > step_ns / 100 * DISTORTED_PERCENT).then(|| {
            format!(
                "Timing each node of the graphs added about {} ({}) to {whole}; `record --graphs whole` avoids that.",
                duration(cost_ns),
                percent(cost_ns, step_ns - cost_ns)
            )
        })
    }

    /// What to do about a GPU that is busy, or whose time the trace cannot explain.
    pub(crate) fn advice_on_device(&self, pace: &Pace) -> Option<String> {
        let ledger = &pace.ledgers[0];
        let total_ns = ledger.sum_ns(|_| true);
        let share = |used: Use| percent(ledger.sum_ns(|other| other == used), total_ns);
        let is_busy = ledger.sum_ns(Use::is_own_work) >= total_ns / 100 * BUSY_PERCENT;
        let mut lines = ledger.lines.iter().map(|line| line.0);
        let largest = lines.find(|used| used.is_own_work() == is_busy)?;
        let exposed_ns = ledger.sum_ns(|used| used == Use::Communication);
        Some(match largest {
            _ if exposed_ns > total_ns / 5 => format!(
                "communication that no compute overlaps takes {} of the time: overlap it, or send less",
                share(Use::Communication)
            ),
            _ if is_busy => {
                let (work, ns) = pace.operators.first().or(pace.works.first())?;
                let (work, share) = (name(self.trace, *work), percent(*ns, pace.steps.mean_ns()));
                let grid = self.small_grid_clause().unwrap_or_default();
                format!(
                    "the GPU sets the pace, so speed up what fills it: `{work}` takes {share} of the time{grid}"
                )
            }
            Use::OtherProcess => format!(
                "another process holds the GPU for {} of the time: give each its own",
                share(largest)
            ),
            Use::Unexplained => format!(
                "for {} of the time work was ready and did not start: {}",
                share(largest),
                self.why_unexplained(ledger)
            ),
            _ => return None,
        })
    }

    fn why_unexplained(&self, ledger: &Ledger) -> &'static str {
        let process = self.trace.devices[ledger.device].process;
        let state = self.device.state.as_ref();
        match self.trace.capabilities(process).complete_order {
            true if state.is_some_and(|state| state.other_processes.is_some()) => {
                "another process was on the GPU"
            }
            true => "a process that was not recorded may have held the GPU",
            false => "the file may lack a wait, or another process held the GPU",
        }
    }

    /// A line for each use of the GPU in a mean step, and what else there is to say of the steps.
    pub(crate) fn step_lines(&self, pace: &Pace, all: bool) -> Vec<String> {
        let (steps, ledger) = (&pace.steps, &pace.ledgers[0]);
        let total_ns = ledger.sum_ns(|_| true);
        let shown = ledger
            .lines
            .iter()
            .filter(|line| all || line.1 >= total_ns / 100);
        let rows = shown.map(|&(used, ns)| {
            let what = match used {
                Use::Compute | Use::Copies => used.id().into(),
                Use::Communication => "communication, with no compute beside it".into(),
                Use::OtherProcess => "another process's work".into(),
                Use::Idle(cause) => format!("idle: {}", cause.id()),
                Use::Unexplained => format!("idle: unexplained; {}", self.why_unexplained(ledger)),
            };
            let (time, share) = (duration(ns / steps.count() as i64), percent(ns, total_ns));
            format!("{time:>8} {share:>6}  {what}")
        });
        let mut lines: Vec<_> = rows.collect();
        if all || ledger.sum_ns(Use::is_own_work) > total_ns / 2 {
            lines.extend(self.largest("operators", &pace.operators, pace));
            lines.extend(self.largest("kernels and copies", &pace.works, pace));
        }
        if steps.count() > 1 {
            let [least, most] = [steps.lengths_ns().min(), steps.lengths_ns().max()]
                .map(|ns| duration(ns.unwrap_or_default()));
            let median = duration(steps.median_ns());
            let mut text = format!("Steps take {least} to {most}, with a median of {median}.");
            if let Some(slow) = pace.slow_steps {
                let (mean, more) = (duration(slow.mean_ns), duration(slow.because.1));
                let (count, what) = (counted(slow.count, "slow step"), slow.because.0.id());
                text += &format!(" {count} of {mean} had {more} more of {what}.");
            }
            lines.push(text);
        }
        if pace.unrecorded_step_ns < steps.mean_ns() / 100 * 97 {
            let plain = duration(pace.unrecorded_step_ns);
            lines.push(format!(
                "Without the recorder a step takes about {plain}; gains are measured from that."
            ));
        }
        lines
    }

    fn largest(&self, what: &str, times: &[(NameId, i64)], pace: &Pace) -> Option<String> {
        let named = times.iter().take(MOST_NAMED).map(|&(id, ns)| {
            format!(
                "`{}` {}",
                name(self.trace, id),
                percent(ns, pace.steps.mean_ns())
            )
        });
        (!times.is_empty())
            .then(|| format!("Largest {what}: {}.", Vec::from_iter(named).join(", ")))
    }

    /// `GPU 0`, and of which process if there are several.
    pub(crate) fn device_of(&self, pace: &Pace) -> String {
        let device = &self.trace.devices[pace.ledgers[0].device];
        let process = &self.trace.processes[device.process];
        let is_other =
            |ledger: &Ledger| self.trace.devices[ledger.device].process != device.process;
        let whose = match process.rank {
            _ if !pace.ledgers.iter().any(is_other) => String::new(),
            Some(rank) => format!(" in rank {rank}"),
            None => format!(" in process {}", process.pid),
        };
        format!("GPU {}{whose}", device.ordinal)
    }

    pub(crate) fn what_if(&self, pace: &Pace, answer: &Answer) -> String {
        let parts = answer.questions.iter().map(|(question, meaning)| {
            let what = match meaning {
                Meaning::Slice | Meaning::Code => " with all that it launches",
                Meaning::Work | Meaning::Nothing => "",
            };
            let how = match question.factor {
                0.0 => "gone".into(),
                factor => format!("{} times as fast", (100.0 / factor).round() / 100.0),
            };
            format!("`{}`{what} were {how}", shortened(&question.name))
        });
        let outcome = prediction(pace, "would", answer.predicted_step_ns);
        format!("if {}, {outcome}", Vec::from_iter(parts).join(" and "))
    }
}

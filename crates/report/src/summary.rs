//! The answers that open the report: is it correct, where did the time go, what comes first.

use crate::phrases::{self, counted, describe, percent};
use crate::{Report, coverage, run_facts};
use streamscope_analysis::Author;
use streamscope_analysis::hazards::{Checked, Severity};
use streamscope_analysis::idle::Idle;
use streamscope_analysis::waits::Category;
use streamscope_trace::units::duration;
use streamscope_trace::{Ending, Trigger};

/// A stall is worth doing first if it costs this share of the run, start-up aside.
const NOTABLE_PERCENT: i64 = 5;
const LARGE_GAIN_PERCENT: i64 = 10;
const NOTABLE_NS: i64 = 1_000_000;

impl Report<'_> {
    pub(crate) fn count(&self, severity: Severity) -> usize {
        let findings = self.findings().iter();
        findings
            .filter(|f| f.severity == severity && !f.in_library)
            .count()
    }

    pub(crate) fn verdict(&self) -> String {
        let severities = [Severity::Error, Severity::Warning, Severity::Note];
        let mut parts: Vec<_> = (severities.into_iter())
            .filter(|&severity| self.count(severity) > 0)
            .map(|severity| counted(self.count(severity), severity.id()))
            .collect();
        let checked = self.coverage().checked;
        let unchecked = coverage::unchecked(checked);
        let is_clean = self.highest_severity() < Some(Severity::Warning);
        if is_clean {
            let verdict = match (checked, &unchecked) {
                (Checked::AllBut(_), Some(why)) => format!("not all checked: {why}"),
                (_, Some(why)) => format!("not checked: {why}"),
                _ if !self.suppressed.findings.is_empty() => {
                    "no new hazards in what was seen".into()
                }
                _ => "no hazards in what was seen".into(),
            };
            parts.insert(0, verdict);
        }
        if !self.suppressed.findings.is_empty() {
            parts.push(format!("{} suppressed", self.suppressed.findings.len()));
        }
        let mut clauses = vec![parts.join(", ")];
        clauses.extend(match checked {
            Checked::AllBut(_) if is_clean => Some("none found in the rest".into()),
            _ => unchecked.filter(|_| !is_clean),
        });
        clauses.extend(run_facts::bad_ending(self.trace));
        if !self.coverage().losses.is_empty() {
            clauses.push("the trace is incomplete".into());
        }
        clauses.join("; ")
    }

    pub(crate) fn time_spent(&self) -> String {
        let time = self.time_as_recorded();
        match self
            .distortion_sentence()
            .filter(|_| self.has_true_timings())
        {
            Some(distortion) => format!("{}. {distortion}", time.trim_end_matches('.')),
            None => time,
        }
    }

    fn time_as_recorded(&self) -> String {
        let waits = &self.analysis.waits;
        let total_ns = waits.critical_path.total_ns();
        if !self.has_true_timings() {
            return "distorted by `check`, which slows kernels down: use `record` for timings"
                .into();
        }
        if let Some(pace) = self.stepped() {
            return self.steps_sentence(pace);
        }
        let largest = waits.critical_path.categories.iter().take(3);
        let shares: Vec<_> = largest
            .filter(|&&(_, ns)| ns >= total_ns / 100)
            .map(|&(category, ns)| {
                format!("{} {}", percent(ns, total_ns), phrases::category(category))
            })
            .collect();
        format!(
            "{}: {}; the GPU was busy for {} ({})",
            duration(total_ns),
            shares.join(", "),
            duration(waits.device_busy_ns),
            percent(waits.device_busy_ns, total_ns)
        )
    }

    pub(crate) fn first_step(&self) -> String {
        let hazard = self.findings().iter().find(|f| f.severity > Severity::Note);
        if let Some(finding) = hazard {
            let site = self.site(finding.operations.last().and_then(|op| op.stack));
            return format!("fix the {}{site}: {}", finding.severity.id(), finding.fix);
        }
        if let Some(&ops) = self.analysis.waits.stuck_host_functions.first() {
            let [stuck, running] = ops.map(|op| describe(self.trace, op));
            return format!("make {running} return: {stuck} cannot start until it does");
        }
        if let Some(advice) = self.advice_on_saving() {
            return advice;
        }
        if let Some(advice) = self.advice_on_memory() {
            return advice;
        }
        if run_facts::bad_ending(self.trace).is_some() && !self.has_true_timings() {
            return "find out why the program ended early: later work was not checked".into();
        }
        if !self.has_true_timings() && !self.coverage().is_whole() {
            return "check a whole run: part of this one was not seen".into();
        }
        if !self.has_true_timings() {
            return "nothing to fix; `streamscope record` shows where the time goes".into();
        }
        if let Some(advice) = self.advice_on_pace() {
            return advice;
        }
        let waits = &self.analysis.waits;
        let categories = waits.critical_path.categories.iter();
        let mut steady = categories.filter(|(name, _)| *name != Category::StartUp);
        let steady_ns: i64 = steady.clone().map(|&(_, ns)| ns).sum();
        let notable_ns = NOTABLE_NS.max(steady_ns / 100 * NOTABLE_PERCENT);
        let stall = self.stalls().find(|(stall, _)| {
            !stall.is_deliberate() && stall.author(self.trace) != Author::LibraryThread
        });
        if let Some((stall, words)) = stall.filter(|(stall, _)| stall.lost_ns >= notable_ns) {
            let (site, lost) = (self.site(stall.stack), duration(stall.lost_ns));
            return format!("{}{site} cost {lost}: {}", words.call, words.remedy);
        }
        match steady.next().filter(|_| steady_ns >= NOTABLE_NS) {
            Some(&(category, _)) => self.advice_on(category),
            None => "nothing stands out".into(),
        }
    }

    /// What made the flight recorder save this trace matters more than the usual step.
    fn advice_on_saving(&self) -> Option<String> {
        let Ending::Saved(trigger) = self.trace.run.ending? else {
            return None;
        };
        match trigger {
            Trigger::Hang { .. } => Some(match run_facts::unfinished_calls(self.trace).next() {
                Some(call) => {
                    let call = &self.trace.calls[call];
                    let name = phrases::name(self.trace, call.name);
                    format!(
                        "find out why `{name}`{} does not return",
                        self.site(call.stack)
                    )
                }
                None => {
                    "no thread waits for CUDA: `streamscope view` shows where each one is".into()
                }
            }),
            Trigger::SlowStep { step_ns, .. } => {
                let pace = self.stepped().filter(|pace| !pace.is_focused)?;
                let numbered = (pace.steps.first_number..).zip(pace.steps.lengths_ns());
                let (number, _) = numbered.min_by_key(|(_, ns)| ns.abs_diff(step_ns))?;
                Some(format!(
                    "see where the slow step's time went, with `--step {number}`"
                ))
            }
            Trigger::Request | Trigger::Crash { .. } => None,
        }
    }

    /// A small gain comes after what fills the GPU.
    fn advice_on_pace(&self) -> Option<String> {
        let pace = self.pace()?;
        if self.stepped().is_none() && pace.steps.mean_ns() < NOTABLE_NS {
            return None;
        }
        // Host code gains that much only if all of it goes, so a fix that keeps the work wins a tie.
        let tied_ns = (pace.opportunities.first()).map_or(0, |first| {
            first.predicted_step_ns + (pace.unrecorded_step_ns - first.predicted_step_ns) / 20
        });
        let tied = (self.opportunities()).take_while(|(one, _)| one.predicted_step_ns <= tied_ns);
        let best = tied.min_by_key(|(one, _)| one.cause == Idle::HostCode);
        let is_large = best.is_some_and(|(opportunity, _)| {
            let gain_ns = pace.unrecorded_step_ns - opportunity.predicted_step_ns;
            gain_ns >= pace.unrecorded_step_ns / 100 * LARGE_GAIN_PERCENT
        });
        // Without steps or samples, the stalls and the critical path say more.
        let best = best
            .filter(|(one, _)| self.stepped().is_some() || one.is_sampled || one.late.is_some());
        let advice = best.map(|(opportunity, words)| {
            let site = match &words.place {
                Some(place) => format!(" in `{place}`"),
                None => self.site(opportunity.line).to_string(),
            };
            let late = opportunity.late.as_ref();
            let who = late.map(|late| format!(" {}", crate::ranks::late_ranks(self.trace, late)));
            let site = who.unwrap_or_default() + &site;
            format!(
                "{}{site}: once that is fixed, {}",
                opportunity.cause.id(),
                words.title
            )
        });
        let on_device = (self.advice_on_state(pace)).or_else(|| self.advice_on_device(pace));
        let on_device = on_device.filter(|_| !is_large);
        (on_device.or(advice)).or(self.stepped().map(|_| "nothing stands out".into()))
    }

    fn advice_on(&self, category: Category) -> String {
        let path = &self.analysis.waits.critical_path;
        let (verb, costliest) = match category {
            Category::HostCode => {
                return "the GPU waits for the program's own code: profile the host side".into();
            }
            Category::LaunchDelay => {
                return "gaps between operations set the pace: fuse small kernels, or use a graph"
                    .into();
            }
            Category::UnseenWait => {
                return "a stream waits for something outside the trace: make that come sooner"
                    .into();
            }
            Category::CudaCalls => ("make fewer calls to", path.calls.first()),
            _ => ("speed up", path.works.first()),
        };
        let advice = costliest.map(|&(name, ns)| {
            let (name, share) = (
                phrases::name(self.trace, name),
                percent(ns, path.total_ns()),
            );
            format!("{verb} `{name}`, which is {share} of the critical path")
        });
        advice.unwrap_or_default()
    }
}

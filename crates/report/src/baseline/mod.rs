//! What is said of a run beside an earlier one.

mod json;
mod text;

pub(crate) use json::Fields;

use crate::device;
use crate::phrases::{counted, percent};
use crate::{FindingWords, Report, Words, is_incomplete, run_facts};
use std::ops::Range;
use streamscope_analysis::compare::{Changes, Incomparable, PaceChanges, Run, WorkChange, compare};
use streamscope_analysis::gpu_state::GpuState;
use streamscope_analysis::hazards::{Checked, Severity};
use streamscope_analysis::idle::{Pace, Use};
use streamscope_analysis::steps::Source;
use streamscope_trace::names::file_name;
use streamscope_trace::units::{duration, shortened};
use streamscope_trace::{StackId, Trace};

/// A clock that differs by less is the same.
const CLOCK_SHARE: f64 = 0.05;

/// A run beside its baseline, in words. It needs neither trace.
#[derive(Debug, Clone)]
pub struct Comparison {
    pub found: Changes,
    /// `slower: a step went from 77.0 to 124 ms (+61%)`.
    pub verdict: String,
    /// The lines of the ledger, then operators, then kernels and copies, each by the size of its change.
    pub changes: Vec<ChangeWords>,
    /// What else differs between the runs, and may be the cause.
    pub caveats: Vec<String>,
    /// The step of median length in the baseline, and in the run.
    pub typical_steps: [Option<Range<i64>>; 2],
    /// The models of the busiest GPU, where they are known.
    pub gpus: [Option<String>; 2],
    /// A line for each finding and opportunity that only the baseline has.
    pub gone: Vec<String>,
}

/// One thing that takes more or less of a step than it did.
#[derive(Debug, Clone)]
pub struct ChangeWords {
    /// `ledger`, `operator` or `work`, which is a kernel or a copy.
    pub kind: &'static str,
    pub name: String,
    pub old_ns: i64,
    pub new_ns: i64,
    /// How many operations a step has, old then new.
    pub counts: Option<[f64; 2]>,
    /// ``in `gemm`, 24 launches instead of 12``.
    pub text: String,
}

/// `from 77.0 to 124 ms`, `from 900 µs to 1.20 ms`.
fn from_to(old_ns: i64, new_ns: i64) -> String {
    let [old, new] = [old_ns, new_ns].map(duration);
    let unit = new.find(' ').map_or("", |at| &new[at..]);
    format!("from {} to {new}", old.strip_suffix(unit).unwrap_or(&old))
}

/// `+1.20 ms`, `-40.0 µs`.
fn signed(ns: i64) -> String {
    format!("{}{}", if ns > 0 { "+" } else { "" }, duration(ns))
}

fn gpu_model((trace, analysis): Run) -> Option<String> {
    let busiest = analysis.pace.as_ref().map(|pace| pace.ledgers[0].device);
    let device = busiest.map_or(trace.devices.first(), |id| trace.devices.get(id))?;
    (!["", "GPU"].contains(&&*device.name)).then(|| shortened(&device.name).into())
}

fn typical_step(pace: &Pace) -> Option<Range<i64>> {
    let (steps, median_ns) = (&pace.steps, pace.steps.median_ns());
    let at = steps.lengths_ns().position(|ns| ns == median_ns)?;
    Some(steps.done_ns[at]..steps.done_ns[at + 1])
}

impl Comparison {
    pub fn new(old: Run, new: Run) -> Self {
        let found = compare(old, new);
        let gpus = [old, new].map(gpu_model);
        let is_whole = (new.1.pace.as_ref()).is_some_and(|pace| pace.steps.source == Source::Whole);
        let mut verdict = match &found.pace {
            Ok(pace) => step_verdict(pace, is_whole),
            Err(why) => format!("times are not compared: {}", incomparable(*why)),
        };
        if let [Some(old), Some(new)] = &gpus
            && old != new
        {
            verdict += &format!(", on a different GPU: {new} instead of {old}");
        }
        Self {
            verdict,
            changes: found.pace.as_ref().map(changes).unwrap_or_default(),
            caveats: caveats(old, new, &found),
            typical_steps: [old, new].map(|run| run.1.pace.as_ref().and_then(typical_step)),
            gpus,
            gone: gone(old, &found),
            found,
        }
    }

    /// How a step differs, or else why that cannot be told.
    pub fn pace(&self) -> Result<&PaceChanges, String> {
        (self.found.pace.as_ref()).map_err(|&why| incomparable(why))
    }

    /// The largest changes that go the way of the step's.
    pub fn why(&self) -> Option<String> {
        let step = self.pace().ok()?.step;
        let is_cause = |kind, own: &&ChangeWords| {
            let part = (own.new_ns - own.old_ns) as f64 / step.change_ns() as f64;
            step.is_real() && own.kind == kind && part >= 0.2
        };
        let largest = |kind| self.changes.iter().filter(move |own| is_cause(kind, own));
        let clause =
            |own: &ChangeWords| format!("{} {}", signed(own.new_ns - own.old_ns), own.text);
        let mut clauses = Vec::from_iter(largest("ledger").take(2).map(clause));
        let work = largest("operator").next().or(largest("work").next());
        clauses.extend(work.map(clause));
        (!clauses.is_empty()).then(|| clauses.join("; "))
    }
}

fn incomparable(why: Incomparable) -> String {
    let which = |is_baseline| {
        if is_baseline {
            "the baseline"
        } else {
            "this run"
        }
    };
    match why {
        Incomparable::Untimed { is_baseline } => {
            format!("{} has no timings of `record`", which(is_baseline))
        }
        Incomparable::Stepless { is_baseline } => format!(
            "no steps were found in {}; mark them with a range, and name it with --range",
            which(is_baseline)
        ),
    }
}

fn step_verdict(pace: &PaceChanges, is_whole: bool) -> String {
    let step = pace.step;
    let subject = match (is_whole, step.is_of_medians) {
        (true, _) => "the run after start-up",
        (false, true) => "a typical step",
        (false, false) => "a step",
    };
    let went = format!("{subject} went {}", from_to(step.old_ns, step.new_ns));
    let share = percent(step.change_ns().abs(), step.old_ns);
    match step.change_ns() {
        _ if !step.is_real() => format!(
            "no change: {went}, within the noise of {}",
            duration(step.noise_ns)
        ),
        1.. => format!("slower: {went} (+{share})"),
        _ => format!("faster: {went} (-{share})"),
    }
}

fn changes(pace: &PaceChanges) -> Vec<ChangeWords> {
    let ledger = pace
        .ledger
        .iter()
        .map(|&(used, [old_ns, new_ns])| ChangeWords {
            kind: "ledger",
            name: used.id().into(),
            old_ns,
            new_ns,
            counts: None,
            text: match used {
                Use::Idle(cause) => format!("idle ({})", cause.id()),
                Use::Unexplained => "idle (unexplained)".into(),
                Use::OtherProcess => "another process's work".into(),
                _ => used.id().into(),
            },
        });
    let work = |kind, own: &WorkChange| {
        let [old, new] = own.counts.map(|count| match count {
            ..0.995 => format!("{count:.2}"),
            _ => format!("{}", (10.0 * count).round() / 10.0),
        });
        let each = |ns: i64, count: f64| (ns as f64 / count) as i64;
        let how = match own.counts {
            [0.0, _] => "which is new".into(),
            [_, 0.0] => "which is gone".into(),
            [a, b] if (a - b).abs() > 0.05 * a => {
                let noun = if new == "1" { "launch" } else { "launches" };
                format!("{new} {noun} instead of {old}")
            }
            [a, b] => {
                let times = from_to(each(own.time.old_ns, a), each(own.time.new_ns, b));
                format!("whose launches went {times}")
            }
        };
        let noun = if kind == "operator" { "operator " } else { "" };
        ChangeWords {
            kind,
            name: own.name.clone(),
            old_ns: own.time.old_ns,
            new_ns: own.time.new_ns,
            counts: Some(own.counts),
            text: format!("in {noun}`{}`, {how}", shortened(&own.name)),
        }
    };
    let operators = pace.operators.iter().map(|own| work("operator", own));
    let works = pace.works.iter().map(|own| work("work", own));
    ledger.chain(operators).chain(works).collect()
}

fn caveats(old: Run, new: Run, found: &Changes) -> Vec<String> {
    let mut all = Vec::new();
    for (which, (trace, _)) in [("The baseline", old), ("This run", new)] {
        all.extend(run_facts::bad_ending(trace).map(|how| format!("{which} ended badly: {how}.")));
        all.extend(is_incomplete(trace).then(|| format!("{which}'s trace is incomplete.")));
    }
    let [was, is] = [old.0, new.0].map(Trace::made_by);
    if old.1.hazards.coverage.checked != Checked::Everything && !found.new_findings.is_empty() {
        all.push("The baseline was not checked for hazards, so every finding is new.".into());
    } else if was != is && [was, is].contains(&"check") {
        all.push(format!(
            "The baseline comes from `{was}` and this run from `{is}`, which find different hazards."
        ));
    }
    let (Ok(changes), Some(before), Some(after)) = (&found.pace, &old.1.pace, &new.1.pace) else {
        return all;
    };
    if was != is || old.0.any(|c| c.samples) != new.0.any(|c| c.samples) {
        all.push("The runs were recorded in different ways, whose own cost differs.".into());
    }
    let [was, is] = [before, after].map(|pace| std::mem::discriminant(&pace.steps.source));
    if was != is {
        all.push(
            "The steps of the two runs were found in different ways; --range names them.".into(),
        );
    }
    let [was, is] = [before, after].map(|pace| pace.ledgers.len());
    if was != is {
        all.push(format!(
            "This run used {}, and the baseline {was}.",
            counted(is, "GPU")
        ));
    }
    if changes.is_noise_guessed {
        all.push("There are too few steps to measure the noise, so it is taken to be 10%.".into());
    }
    if let (Some(was), Some(is)) = (GpuState::of(old.0, before), GpuState::of(new.0, after)) {
        if let Some((was, is)) = was.sm_mhz.zip(is.sm_mhz).map(|(a, b)| (a.mean, b.mean))
            && (was - is).abs() > CLOCK_SHARE * was
        {
            all.push(format!(
                "The GPU ran at {is:.0} MHz, and at {was:.0} in the baseline."
            ));
        }
        for (which, state) in [("the baseline", was), ("this run", is)] {
            let others = state.other_processes.map(device::others);
            all.extend(
                others.map(|others| format!("In {which} the GPU was shared with {others}.")),
            );
        }
    }
    all
}

fn gone((trace, analysis): Run, found: &Changes) -> Vec<String> {
    let at = |stack: Option<StackId>| {
        let site = trace.stacks.site(stack).filter(|site| site.line > 0);
        let place = site.and_then(|site| Some((file_name(trace.name(site.file?)), site.line)));
        place.map_or_else(String::new, |(file, line)| format!(" at {file}:{line}"))
    };
    let words = Words::new(trace, analysis);
    let findings = found.gone_findings.iter().map(|&at| &words.findings[at]);
    let findings = findings.filter(|own| !own.in_library).map(|own| {
        let place = at(own.operations.last().and_then(|op| op.stack));
        format!("{}{place}: {}", own.tag(), own.message)
    });
    let gone = found.pace.iter().flat_map(|pace| &pace.gone_opportunities);
    let opportunities = gone.filter_map(|&index| {
        let own = &analysis.pace.as_ref()?.opportunities[index];
        let (cause, place, time) = (own.cause.id(), at(own.line), duration(own.thread_ns));
        Some(format!("opportunity[{cause}]{place}, which took {time}"))
    });
    findings.chain(opportunities).collect()
}

impl Report<'_> {
    /// Every format then says what is new since that run.
    pub fn compare_with(&mut self, baseline: Run) {
        self.comparison = Some(Comparison::new(baseline, (self.trace, &self.analysis)));
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        self.comparison.as_ref()
    }

    /// Without a baseline, all are.
    pub(crate) fn is_new(&self, finding: &FindingWords) -> bool {
        let is_listed = |own: &Comparison| own.found.new_findings.binary_search(&finding.index);
        self.comparison().is_none_or(|own| is_listed(own).is_ok())
    }

    /// Among the findings that are not suppressed, and not in the baseline.
    pub fn highest_new_severity(&self) -> Option<Severity> {
        let new = self.findings().iter().filter(|own| self.is_new(own));
        new.map(|finding| finding.severity).max()
    }
}

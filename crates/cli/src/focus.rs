//! The flags that narrow a report or statistics to a part of the run.

use anyhow::Context;
use std::ops::Range;
use streamscope_analysis::steps::Focus;

/// The part of the run that the user asked about.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Part of the run")]
pub struct FocusArgs {
    /// Only this step, or these: 12, 10..20, 10.. (from 0, warm-up included; the end is left out)
    #[arg(long, value_name = "N", value_parser = steps)]
    step: Option<Range<usize>>,
    /// Take the ranges of this name for the steps
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
    /// Only from this time after the start of the run, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    from: Option<i64>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    to: Option<i64>,
    /// Only this rank
    #[arg(long, value_name = "N")]
    rank: Option<u32>,
}

pub const NOTHING_IN_FOCUS: &str =
    "no timed work of the trace matches --step, --range, --from, --to and --rank";

impl FocusArgs {
    pub fn focus(&self) -> Focus {
        let period = self.from.unwrap_or(0)..self.to.unwrap_or(i64::MAX);
        Focus {
            rank: self.rank,
            range: self.range.clone(),
            steps: self.step.clone(),
            period: self.from.or(self.to).map(|_| period),
        }
    }
}

pub fn steps(text: &str) -> anyhow::Result<Range<usize>> {
    let number = |text: &str, default| match text {
        "" => Ok(default),
        _ => text
            .parse()
            .context("give a step's number, or a span such as 10..20"),
    };
    Ok(match text.split_once("..") {
        Some((first, end)) => number(first, 0)?..number(end, usize::MAX)?,
        None => number(text, 0).map(|step| step..step.saturating_add(1))?,
    })
}

pub fn nanoseconds(text: &str) -> anyhow::Result<i64> {
    let duration = humantime::parse_duration(text)?;
    duration
        .as_nanos()
        .try_into()
        .context("no run is that long")
}

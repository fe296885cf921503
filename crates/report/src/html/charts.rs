//! The ledger as a bar, and the steps' times as a plot. No text of the program's is in them.

use crate::phrases::percent;
use std::fmt::{self, Write};
use streamscope_analysis::idle::{Pace, Use};
use streamscope_trace::units::duration;

/// With more steps, a column stands for the longest of several.
const MOST_COLUMNS: usize = 300;
/// `style.css` has this many colours for causes of idle time.
const IDLE_COLOURS: usize = 4;

pub fn ledger(out: &mut String, pace: &Pace) -> fmt::Result {
    let ledger = &pace.ledgers[0];
    let total_ns = ledger.sum_ns(|_| true);
    let mut lines = Vec::from_iter(ledger.lines.iter().filter(|l| l.1 >= total_ns / 100));
    lines.sort_by_key(|line| !line.0.is_own_work());
    let (mut bar, mut legend, mut causes) = (String::new(), String::new(), 0..);
    for &(used, ns) in lines {
        let class = match used {
            Use::Idle(_) => format!("idle-{}", causes.next().unwrap_or(0) % IDLE_COLOURS),
            _ => used.id().into(),
        };
        let (idle, share) = (matches!(used, Use::Idle(_)), percent(ns, total_ns));
        let label = format!("{}{} {share}", if idle { "idle: " } else { "" }, used.id());
        let width = 100.0 * ns as f64 / total_ns.max(1) as f64;
        write!(
            bar,
            r#"<i class="{class}" style="width:{width:.2}%" title="{label}"></i>"#
        )?;
        write!(legend, r#"<li><i class="{class}"></i>{label}</li>"#)?;
    }
    writeln!(
        out,
        r#"<div class="bar">{bar}</div><ul class="legend">{legend}</ul>"#
    )
}

pub fn steps(out: &mut String, pace: &Pace) -> fmt::Result {
    let steps = &pace.steps;
    if steps.count() < 2 {
        return Ok(());
    }
    let lengths = Vec::from_iter(steps.lengths_ns());
    let longest_ns = lengths.iter().copied().max().unwrap_or(0).max(1);
    let (each, slow_ns) = (lengths.len().div_ceil(MOST_COLUMNS), steps.slow_from_ns());
    write!(out, r#"<div class="steps">"#)?;
    for (column, group) in lengths.chunks(each).enumerate() {
        let longest = group.iter().enumerate().max_by_key(|step| step.1);
        let (at, &ns) = longest.unwrap_or((0, &0));
        let class = if ns > slow_ns { "slow" } else { "usual" };
        let number = steps.first_number + column * each + at;
        let (height, time) = (100.0 * ns as f64 / longest_ns as f64, duration(ns));
        write!(
            out,
            r#"<i class="{class}" style="height:{height:.1}%" title="step {number}: {time}"></i>"#
        )?;
    }
    let (first, longest) = (steps.first_number, duration(longest_ns));
    let last = first + steps.count() - 1;
    writeln!(
        out,
        r#"</div><p class="caption">Steps {first} to {last}, of up to {longest}. Slow ones are dark.</p>"#
    )
}

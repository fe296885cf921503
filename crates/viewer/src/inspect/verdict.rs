//! Findings and stalls in words.

use super::Sheet;
use crate::index::{Item, Model};
use streamscope_trace::units::{duration, printable};

pub fn finding_sheet(model: Model, index: usize) -> Sheet {
    let finding = &model.annotations.words.findings[index];
    let mut sheet = Sheet::new(finding.tag(), &finding.message);
    sheet.fix = (!finding.fix.is_empty()).then(|| printable(&finding.fix).into());
    for participant in finding.operations.iter().chain(&finding.related) {
        let excerpts = sheet.excerpts.len();
        sheet.excerpt(model.trace, participant.stack, &participant.label, 1);
        if sheet.excerpts.len() == excerpts {
            sheet.fact(
                "operation",
                format!("{} {}", participant.name, participant.label),
            );
        }
    }
    for (name, value) in &finding.details {
        sheet.fact(name, value);
    }
    if finding.count > 1 {
        sheet.fact(
            "occurs",
            format!("{} times, of which one is shown", finding.count),
        );
    }
    if let Some(primary) = finding.operations.last() {
        sheet.set_stack(model.trace, primary.stack);
    }
    sheet
}

pub fn stall_sheet(model: Model, index: usize) -> Sheet {
    let stall = &model.analysis.waits.stalls[index];
    let words = &model.annotations.words.stalls[index];
    let mut sheet = Sheet::new(format!("stall[{}]", stall.cause.id()), &words.title);
    sheet.explanation = Some(printable(&words.explanation).into());
    sheet.fix = Some(words.remedy.into());
    if stall.count > 1 {
        let longest = duration(stall.longest.end_ns - stall.longest.start_ns);
        let times = format!("{} times; the longest, {longest}, is shown", stall.count);
        sheet.fact("occurs", times);
    }
    sheet.fact("device idle", duration(stall.device_idle_ns));
    sheet.excerpt(model.trace, stall.stack, "waits here", 1);
    if let Some(culprit) = stall.longest.culprit.map(Item::from) {
        sheet.excerpt(model.trace, model.stack(culprit), "for this", 1);
    }
    sheet.set_stack(model.trace, stall.stack);
    sheet
}

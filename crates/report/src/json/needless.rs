//! The JSON of syncs that could go or be weaker.

use super::{Operation, Site, operation, site};
use crate::Report;
use crate::findings::names;
use serde::Serialize;
use streamscope_analysis::needless::{Need, Waiter};

/// What to do with the syncs or waits of one line.
#[derive(Serialize)]
pub struct NeedlessSync<'a> {
    call: &'a str,
    count: u64,
    replacement: &'static str,
    message: String,
    fix: String,
    #[serde(flatten)]
    site: Site<'a>,
    needs: Vec<Order<'a>>,
}

#[derive(Serialize)]
struct Order<'a> {
    after: Operation<'a>,
    /// None for the host.
    before: Option<Operation<'a>>,
}

pub fn all<'a>(report: &'a Report) -> Vec<NeedlessSync<'a>> {
    let order = |&Need { producer, waiter }: &Need| Order {
        after: operation(report, producer),
        before: match waiter {
            Waiter::Stream(consumer) => Some(operation(report, consumer)),
            Waiter::Host { .. } => None,
        },
    };
    let all = report
        .suggestions()
        .map(|(suggestion, words)| NeedlessSync {
            call: names::of_subject(report.trace, suggestion.sync),
            count: suggestion.count,
            replacement: words.replacement,
            message: words.message,
            fix: words.fix,
            site: site(report, suggestion.sync.stack(report.trace)),
            needs: suggestion.needs.iter().map(order).collect(),
        });
    all.collect()
}

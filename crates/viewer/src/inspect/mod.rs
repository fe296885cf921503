//! Explains one span, finding or stall: in words, and as what to mark on the timeline.
//!
//! Some of this searches the whole trace, so the window does it in the background.

mod charts;
mod focus;
mod links;
mod order;
mod pace;
mod profile;
mod run;
mod sheet;
mod span;
mod verdict;

pub use charts::{Charts, Measure};
pub use focus::{Anchor, Arrow, ArrowKind, Focus};
pub use order::OrderView;
pub use profile::{Caller, Profile, Side};
pub use run::{run_heading, run_sheet};
pub use sheet::{Excerpt, Sheet, site};

use crate::index::{Model, Topic};

pub fn sheet(model: Model, topic: Topic) -> Sheet {
    match topic {
        Topic::Span(item) => span::sheet(model, item),
        Topic::Finding(index) => verdict::finding_sheet(model, index),
        Topic::Opportunity(index) => pace::opportunity_sheet(model, index),
        Topic::Stall(index) => verdict::stall_sheet(model, index),
    }
}

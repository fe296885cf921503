//! What makes two allocations those of one place in the program.

use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::{NameId, StackId, Trace};

/// Where memory was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub stack: Option<StackId>,
    /// The user's next frame, if the line lies in a helper that several lines call.
    pub caller: Option<StackId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Line {
    Known(NameId, u32),
    Unknown(Option<StackId>),
}

impl Line {
    fn of(trace: &Trace, stack: Option<StackId>) -> Self {
        match trace.stacks.site(stack).map(|site| (site.file, site.line)) {
            Some((Some(file), line @ 1..)) => Self::Known(file, line),
            _ => Self::Unknown(stack),
        }
    }
}

/// A line and the line that called it, since many programs allocate everything through one helper.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site(Line, Line);

fn caller_of(trace: &Trace, stack: Option<StackId>) -> Option<StackId> {
    let mut own = trace
        .stacks
        .callers(stack)
        .filter(|(_, frame)| frame.is_user);
    Some(own.nth(1)?.0)
}

impl Site {
    pub fn of(trace: &Trace, stack: Option<StackId>) -> Self {
        Self(
            Line::of(trace, stack),
            Line::of(trace, caller_of(trace, stack)),
        )
    }
}

/// The lines that allocate for several callers.
pub(super) struct Helpers(FxHashSet<Line>);

impl Helpers {
    pub fn among(trace: &Trace, stacks: impl Iterator<Item = Option<StackId>>) -> Self {
        let mut first_callers = FxHashMap::default();
        let sites = FxHashSet::from_iter(stacks)
            .into_iter()
            .map(|stack| Site::of(trace, stack));
        let shared = sites
            .filter(|&Site(line, caller)| *first_callers.entry(line).or_insert(caller) != caller);
        Self(shared.map(|Site(line, _)| line).collect())
    }

    pub fn origin(&self, trace: &Trace, stack: Option<StackId>) -> Origin {
        let is_helper = self.0.contains(&Line::of(trace, stack));
        let caller = caller_of(trace, stack).filter(|_| is_helper);
        Origin { stack, caller }
    }
}

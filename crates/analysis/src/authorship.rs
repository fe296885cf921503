//! Tells a call that the user wrote from one that a library made, by its stack.

use crate::Subject;
use crate::waits::{Cause, Stall};
use streamscope_trace::names::is_user_module;
use streamscope_trace::{StackId, Trace};

/// Who asked for a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    User,
    /// Inside a function that is named for something else.
    Library,
    /// On a thread that runs nothing but a native library, as those of XLA's compiler do.
    LibraryThread,
    /// There is no site, or it is a Python line that called native code, which has no frames.
    Unknown,
}

/// How functions that make a sync, an event wait or an event record tend to be named.
pub(crate) const SYNCING: &[&str] = &["sync", "block_until_ready"];
pub(crate) const WAITING: &[&str] = &["wait", "join"];
pub(crate) const RECORDING: &[&str] = &["record"];

/// A library's function whose name has one of `verbs` does what the user asked of it.
pub(crate) fn author(trace: &Trace, stack: Option<StackId>, verbs: &[&str]) -> Author {
    let Some(site) = trace.stacks.site(stack) else {
        let is_native = !trace.stacks.frames(stack).any(|frame| frame.is_python);
        return match is_native && is_wholly_foreign(trace, stack) {
            true => Author::LibraryThread,
            false => Author::Unknown,
        };
    };
    let Some(callee) = trace.stacks.frames(stack).take_while(|f| !f.is_user).last() else {
        return match site.is_python {
            true => Author::Unknown,
            false => Author::User,
        };
    };
    let name = trace.name(callee.function).to_lowercase();
    let name = name.replace("async", "");
    // A stripped or static CUDA runtime has frames of any name, so only a library with sources,
    // such as Thrust, or in a file of its own counts.
    let is_cuda = (callee.module).is_none_or(|module| trace.name(module).contains("libcuda"));
    let is_library =
        callee.is_python || !is_cuda && (callee.file.is_some() || callee.module != site.module);
    match is_library && !verbs.iter().any(|verb| name.contains(verb)) {
        true => Author::Library,
        false => Author::User,
    }
}

/// No frame can be the user's, as on a library's own thread. A stripped program has no site either,
/// but its executable is in the stack.
pub(crate) fn is_wholly_foreign(trace: &Trace, stack: Option<StackId>) -> bool {
    let mut modules = trace.stacks.frames(stack).filter_map(|frame| frame.module);
    stack.is_some()
        && trace.stacks.site(stack).is_none()
        && !modules.any(|module| is_user_module(trace.name(module)))
}

/// The user has no line between the two to put a fix on.
pub(crate) fn is_within_one_library_call(trace: &Trace, parties: [Subject; 2]) -> bool {
    let [first, second] = parties.map(|party| party.stack(trace));
    let is_library = |stack| author(trace, stack, &[]) == Author::Library;
    trace.stacks.site(first) == trace.stacks.site(second) && is_library(first) && is_library(second)
}

impl Stall {
    /// Who asked for the call that is charged.
    pub fn author(&self, trace: &Trace) -> Author {
        let verbs = match self.cause {
            Cause::EventWait => WAITING,
            Cause::ExplicitSync | Cause::HiddenSync => SYNCING,
            _ => &[],
        };
        author(trace, self.stack, verbs)
    }
}

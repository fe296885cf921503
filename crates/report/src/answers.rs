//! The report's opening answers and the ledger's words, for pages that lay them out themselves.

use crate::Report;
use streamscope_analysis::Analysis;
use streamscope_analysis::idle::{Idle, Pace, Use};

/// The sentences that open a report, each with its heading.
pub type Answers = Vec<(&'static str, String)>;

impl Report<'_> {
    pub fn answers(&self) -> Answers {
        let what_if = |pace: &Pace| Some(self.what_if(pace, pace.answer.as_ref()?));
        let answers = [
            ("Hang", self.hang_in_collective().map(String::from)),
            ("Hazards", Some(self.verdict())),
            ("Time", Some(self.time_spent())),
            ("Ranks", self.ranks_sentence()),
            ("Memory", self.memory_sentence()),
            ("Do first", Some(self.first_step())),
            ("What if", self.pace().and_then(what_if)),
        ];
        let given = answers.into_iter().map(|(key, text)| Some((key, text?)));
        given.flatten().collect()
    }

    pub fn into_analysis(self) -> Analysis {
        self.analysis
    }
}

/// What the GPU was doing, or why it was not: it follows "The GPU".
pub fn use_phrase(used: Use) -> &'static str {
    let Use::Idle(cause) = used else {
        return match used {
            Use::Compute => "ran kernels",
            Use::Communication => "communicated, with no compute beside it",
            Use::Copies => "ran copies or memsets, with no kernel beside them",
            Use::OtherProcess => "ran another process's work",
            _ => "was idle although work was ready, for a reason that the trace does not show",
        };
    };
    match cause {
        Idle::DataLoading => "was idle while the thread that feeds it got the next batch",
        Idle::HostCode => "was idle while the thread that feeds it ran the program's own code",
        Idle::GarbageCollection => "was idle while Python collected garbage",
        Idle::Gil => "was idle while the thread that feeds it waited for the GIL",
        Idle::HostWait => "was idle while the thread that feeds it slept or polled",
        Idle::Compilation => "was idle while the framework compiled or tuned code",
        Idle::LaunchBound => "was idle between kernels that take less time to run than to launch",
        Idle::Stall(_) => "was idle while its next work, or the call that submits it, was held up",
        Idle::Straggler => "waited in a collective that another rank had not reached",
    }
}

//! Whether a run recorded anything, and if not, why.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use streamscope_format::{
    BackEnd, ChunkKind, Chunks, Ending, FileHeader, NoticeKind, Record, Sections,
};

/// What came of a run's recording.
#[derive(Default)]
pub struct Verdict {
    /// There is something to report on.
    pub has_content: bool,
    /// Each has a cause and a remedy.
    pub complaints: Vec<String>,
    /// The recorder wrote the complaints itself.
    pub is_in_trace: bool,
    /// We could not do what was asked, as opposed to there being nothing to do.
    pub is_failure: bool,
}

impl Verdict {
    fn empty(cause: &str, is_failure: bool) -> Self {
        Self {
            complaints: vec![format!("nothing was recorded: {cause}")],
            is_failure,
            ..Self::default()
        }
    }
}

#[derive(Default)]
struct Survey {
    has_calls: bool,
    /// The sources that got as far as a CUDA context.
    working: HashSet<u64>,
    failures: BTreeSet<String>,
}

pub fn judge(path: &Path, back_end: BackEnd, ending: Ending) -> Verdict {
    let survey = match survey(path) {
        Ok(survey) => survey,
        Err(error) => {
            let cause = format!("cannot read {} back: {error}", path.display());
            return Verdict::empty(
                &format!("{cause}\nGive -o a path that the program leaves alone."),
                true,
            );
        }
    };
    if !survey.failures.is_empty() {
        return Verdict {
            has_content: !survey.working.is_empty(),
            complaints: survey.failures.into_iter().collect(),
            is_in_trace: true,
            is_failure: true,
        };
    }
    if survey.working.is_empty() {
        if let Err(cause) = crate::doctor::find_gpu() {
            return Verdict::empty(&cause, true);
        }
        if !survey.has_calls {
            return Verdict::empty(&why_no_calls(back_end, ending), false);
        }
    }
    Verdict {
        has_content: true,
        ..Verdict::default()
    }
}

fn why_no_calls(back_end: BackEnd, ending: Ending) -> String {
    // A shell exits with 128 and the signal that killed its child.
    if !matches!(ending, Ending::Exit(None | Some(..=128)) | Ending::Exec) {
        return format!(
            "the program {} before any CUDA call was written to the trace\n\
             It may have made some: calls are written ten times a second.",
            streamscope_report::ending_phrase(ending)
        );
    }
    let interface = match back_end {
        BackEnd::Cupti => "CUPTI",
        BackEnd::Sanitizer => "the Sanitizer API",
    };
    format!(
        "the program never called CUDA\n\
         If it did, another profiler held {interface}, or CUDA_INJECTION64_PATH did not reach it \
         (sudo, ssh and containers drop it): put streamscope right before the CUDA program."
    )
}

/// Reads each process only up to its first context, so the cost does not grow with the run.
fn survey(path: &Path) -> anyhow::Result<Survey> {
    let file = crate::input::map(&std::fs::File::open(path)?)?;
    FileHeader::parse(&file)?;
    let mut survey = Survey::default();
    for chunk in Chunks::new(&file[FileHeader::BYTES..]).flatten() {
        if chunk.kind == ChunkKind::SAMPLES || survey.working.contains(&chunk.source) {
            continue;
        }
        let payload = chunk.decompress().unwrap_or_default();
        let sections = Sections::new(chunk.kind, &payload).flatten();
        for record in sections.flat_map(|section| section.records()).flatten() {
            match record {
                Record::Call(_) | Record::CallInProgress(_) | Record::Gap { .. } => {
                    survey.has_calls = true;
                }
                Record::Context { .. } => {
                    survey.working.insert(chunk.source);
                }
                Record::Notice {
                    kind: NoticeKind::Failure,
                    text,
                } => {
                    survey.failures.insert(text);
                }
                _ => {}
            }
        }
    }
    Ok(survey)
}

#[test]
fn only_a_program_that_ran_to_its_end_is_said_never_to_have_called_cuda() {
    let never_called = |ending| why_no_calls(BackEnd::Sanitizer, ending).contains("never called");
    assert!(never_called(Ending::Exit(Some(0))) && never_called(Ending::Exit(Some(1))));
    let killed = [Ending::Signal(11), Ending::Timeout, Ending::Exit(Some(139))];
    assert!(!killed.into_iter().any(never_called));
}

//! An open trace, shared with the threads that work on it.

use crate::index::{Annotations, Model, Prediction, StepTable, Timeline, Topic, Usage};
use crate::inspect::Charts;
use crate::scene::Overview;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use streamscope_analysis::Analysis;
use streamscope_analysis::hazards::Severity;
use streamscope_report::{Answers, Report, Suppressions};
use streamscope_trace::Trace;

/// A trace with no more operations than this is studied with its analysis, so that its lanes
/// change once. A larger one shows its findings first.
const MOST_OPS_AT_ONCE: usize = 500_000;
/// In a run with no steps, a smaller gain is not listed.
const LEAST_GAIN_NS: i64 = 1_000_000;

/// How much has been worked out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Its rows only stand for the real ones, so nothing in it can be selected.
    Outline,
    Indexed,
    Analysed,
    /// It has each GPU's ledger over time too.
    Studied,
}

/// A loaded trace with its index and analysis. It is cheap to clone for a background task.
#[derive(Clone)]
pub struct Document {
    indexed: Arc<(Trace, Timeline)>,
    pub overview: Arc<Overview>,
    /// Each is empty before its stage.
    results: Arc<(Analysis, Annotations, Answers)>,
    study: Arc<(Usage, Charts)>,
    pub prediction: Option<Arc<Prediction>>,
    pub stage: Stage,
}

impl Document {
    /// Does only what the first picture needs.
    pub fn new(trace: Trace) -> Self {
        let timeline = Timeline::new(&trace);
        Self {
            overview: Arc::new(Overview::new(&trace, &timeline)),
            indexed: Arc::new((trace, timeline)),
            results: Arc::default(),
            study: Arc::default(),
            prediction: None,
            stage: Stage::Indexed,
        }
    }

    /// The same trace at its next stage.
    pub fn advanced(self) -> Self {
        match self.stage {
            Stage::Indexed => {
                let analysis = streamscope_analysis::analyse(&self.indexed.0);
                self.with_analysis(analysis)
            }
            _ => self.studied(None),
        }
    }

    pub fn completed(mut self) -> Self {
        while self.stage < Stage::Studied {
            self = self.advanced();
        }
        self
    }

    pub fn with_analysis(self, analysis: Analysis) -> Self {
        let (trace, timeline) = &*self.indexed;
        let annotations = Annotations::new(trace, timeline, &analysis);
        let folder = source_folder(trace, &analysis);
        let report = Report::new(trace, analysis, &Suppressions::default(), folder);
        let answers = report.answers();
        let is_small = trace.ops.len() <= MOST_OPS_AT_ONCE;
        let analysed = Self {
            results: Arc::new((report.into_analysis(), annotations, answers)),
            stage: Stage::Analysed,
            ..self
        };
        if is_small {
            analysed.studied(None)
        } else {
            analysed
        }
    }

    /// As a part of `run`, with that one's steps, flags and overview.
    pub fn into_part_of(self, run: &Self, analysis: Analysis) -> Self {
        let (trace, timeline) = &*self.indexed;
        let annotations = Annotations::of_part(trace, timeline, &analysis, run.model().annotations);
        Self {
            results: Arc::new((analysis, annotations, Answers::default())),
            overview: run.overview.clone(),
            ..self
        }
    }

    /// The ledgers reach as far as the steps of `table`, which by default is the document's own.
    pub fn studied(mut self, table: Option<&StepTable>) -> Self {
        let model = self.model();
        let usage = Usage::new(
            model.trace,
            model.analysis,
            table.unwrap_or(&model.annotations.steps),
        );
        let charts = table.map_or_else(
            || {
                Charts::new(Model {
                    usage: &usage,
                    ..model
                })
            },
            |_| Charts::default(),
        );
        (self.study, self.stage) = (Arc::new((usage, charts)), Stage::Studied);
        self
    }

    pub fn is_analysed(&self) -> bool {
        self.stage >= Stage::Analysed
    }

    pub fn has_trace_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.indexed, &other.indexed)
    }

    pub fn model(&self) -> Model<'_> {
        Model {
            trace: &self.indexed.0,
            timeline: &self.indexed.1,
            analysis: &self.results.0,
            annotations: &self.results.1,
            usage: &self.study.0,
            prediction: self.prediction.as_deref(),
        }
    }

    pub fn answers(&self) -> &Answers {
        &self.results.2
    }

    pub fn charts(&self) -> &Charts {
        &self.study.1
    }

    /// Errors and warnings, worst first.
    pub fn hazards(&self) -> usize {
        let findings = &self.model().analysis.hazards.findings;
        findings.partition_point(|finding| finding.severity > Severity::Note)
    }

    /// Those worth listing. With no steps the stalls say it better, unless samples name a line.
    pub fn opportunities(&self) -> Vec<usize> {
        let model = self.model();
        let Some(pace) = &model.analysis.pace else {
            return Vec::new();
        };
        let listed = pace.opportunities.iter().enumerate().filter(|(_, one)| {
            let gain_ns = pace.unrecorded_step_ns - one.predicted_step_ns;
            model.annotations.steady.is_some()
                || one.stall.is_none() && one.is_sampled && gain_ns >= LEAST_GAIN_NS
        });
        listed.map(|(index, _)| index).collect()
    }

    /// Hazards, opportunities, notes, stalls with those of start-up last, and the notes that lie
    /// inside libraries.
    pub fn verdicts(&self) -> impl DoubleEndedIterator<Item = Topic> + Clone + use<> {
        let analysis = self.model().analysis;
        let (findings, hazards) = (&analysis.hazards.findings, self.hazards());
        let own = hazards + findings[hazards..].partition_point(|finding| !finding.in_library);
        let mut stalls = Vec::from_iter(0..analysis.waits.stalls.len());
        stalls.sort_by_key(|&index| {
            let stall = &analysis.waits.stalls[index];
            stall.start_up_ns == stall.lost_ns && self.model().annotations.steady.is_some()
        });
        ((0..hazards).map(Topic::Finding))
            .chain(self.opportunities().into_iter().map(Topic::Opportunity))
            .chain((hazards..own).map(Topic::Finding))
            .chain(stalls.into_iter().map(Topic::Stall))
            .chain((own..findings.len()).map(Topic::Finding))
    }
}

/// The folder of the line that the answers will name, since the viewer may run on another machine.
fn source_folder(trace: &Trace, analysis: &Analysis) -> PathBuf {
    let hazards = analysis
        .hazards
        .findings
        .iter()
        .filter(|f| f.severity > Severity::Note);
    let stacks = hazards.filter_map(|finding| Some(finding.at_fault.last()?.stack(trace)));
    let opportunities = analysis.pace.iter().flat_map(|pace| &pace.opportunities);
    let stacks = (stacks.chain(opportunities.map(|one| one.line)))
        .chain(analysis.waits.stalls.iter().map(|stall| stall.stack));
    let mut files = stacks.filter_map(|stack| trace.stacks.site(stack)?.file);
    let folder = files
        .next()
        .and_then(|file| Path::new(trace.name(file)).parent());
    folder.map(Path::to_owned).unwrap_or_default()
}

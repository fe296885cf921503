//! An open trace, shared with the threads that work on it.

use crate::index::{Annotations, Model, Timeline};
use crate::inspect::{self, Sheet};
use crate::scene::Overview;
use std::sync::Arc;
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;

/// A loaded trace with its index and analysis. It is cheap to clone for a background task.
#[derive(Clone)]
pub struct Document {
    indexed: Arc<(Trace, Timeline, Overview)>,
    /// Empty until `is_analysed`.
    results: Arc<(Analysis, Annotations)>,
    pub is_analysed: bool,
    /// Only the start of the run, which is never analysed: a verdict on a part would mislead.
    pub is_partial: bool,
}

impl Document {
    pub fn new(trace: Trace) -> Self {
        Self::indexed(trace, false)
    }

    pub fn of_start(trace: Trace) -> Self {
        Self::indexed(trace, true)
    }

    /// Does only what the first picture needs.
    fn indexed(trace: Trace, is_partial: bool) -> Self {
        let timeline = Timeline::new(&trace);
        let results = Arc::<(Analysis, Annotations)>::default();
        let mut overview = Overview::new(Model {
            trace: &trace,
            timeline: &timeline,
            analysis: &results.0,
            annotations: &results.1,
        });
        if is_partial {
            overview.title = "Start of the run";
        }
        Self {
            indexed: Arc::new((trace, timeline, overview)),
            results,
            is_analysed: false,
            is_partial,
        }
    }

    /// What to show while nothing is selected.
    pub fn sheet(&self) -> Sheet {
        match self.is_partial {
            true => inspect::run_heading(self.model().trace),
            false => inspect::run_sheet(self.model()),
        }
    }

    pub fn analysed(self) -> Self {
        let (trace, timeline, _) = &*self.indexed;
        let analysis = streamscope_analysis::analyse_for_timeline(trace);
        let annotations = Annotations::new(trace, timeline, &analysis);
        Self {
            results: Arc::new((analysis, annotations)),
            is_analysed: true,
            ..self
        }
    }

    pub fn model(&self) -> Model<'_> {
        Model {
            trace: &self.indexed.0,
            timeline: &self.indexed.1,
            analysis: &self.results.0,
            annotations: &self.results.1,
        }
    }

    pub fn overview(&self) -> &Overview {
        &self.indexed.2
    }
}

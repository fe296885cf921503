//! An open trace, shared with the threads that work on it.

use crate::index::{Annotations, Model, Timeline};
use crate::scene::Overview;
use std::sync::Arc;
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;

#[derive(Clone)]
pub struct Document {
    indexed: Arc<(Trace, Timeline, Overview)>,
    /// Empty until `is_analysed`.
    results: Arc<(Analysis, Annotations)>,
    pub is_analysed: bool,
}

impl Document {
    /// Does only what the first picture needs.
    pub fn new(trace: Trace) -> Self {
        let timeline = Timeline::new(&trace);
        let results = Arc::<(Analysis, Annotations)>::default();
        let overview = Overview::new(Model {
            trace: &trace,
            timeline: &timeline,
            analysis: &results.0,
            annotations: &results.1,
        });
        Self {
            indexed: Arc::new((trace, timeline, overview)),
            results,
            is_analysed: false,
        }
    }

    pub fn analysed(self) -> Self {
        let (trace, timeline, _) = &*self.indexed;
        let analysis = streamscope_analysis::analyse(trace);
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

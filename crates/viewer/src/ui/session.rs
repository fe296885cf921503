//! What the user has done with an open trace: the view, the selection and the switches.

use super::camera::Camera;
use super::document::{Document, Stage};
use super::lanes::Lanes;
use super::parts::Parts;
use super::profile::ProfilePanel;
use super::search::Search;
use super::statistics::Statistics;
use super::task::Task;
use crate::index::{Item, Prediction, Topic, Twins};
use crate::inspect::{self, Focus, OrderView, Sheet};
use crate::scene::View;
use std::ops::Range;
use std::sync::Arc;
use streamscope_analysis::idle::Wish;

/// What fills the window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Summary,
    Timeline,
    Comparison,
}

/// What the panel of details shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Details,
    Statistics,
    FlameGraph,
    BottomUp,
}

/// One open trace, and all that the user has done with it.
pub struct Session {
    pub name: String,
    /// What the timeline draws, and what the selection is of.
    pub document: Document,
    /// Set for a run that is too big to load whole.
    pub parts: Option<Parts>,
    pub caveats: Vec<String>,
    pub page: Page,
    pub camera: Camera,
    pub lanes: Lanes,
    pub search: Search,
    pub statistics: Statistics,
    pub profile: ProfilePanel,
    /// Which of the heat map's measures is shown.
    pub measure: usize,
    pub tab: Tab,
    pub focus: Option<Focus>,
    /// Of the selection or, with none, of the run.
    pub sheet: Sheet,
    pub order: Option<OrderView>,
    pub measured: Option<Range<i64>>,
    pub shows_order: bool,
    pub shows_critical_path: bool,
    /// The findings panel has yet to scroll to the selection.
    pub selection_moved: bool,
    /// The last wish would change nothing in the steps.
    pub wish_failed: bool,
    analysis_task: Task<Document>,
    details_task: Task<(Focus, Sheet)>,
    order_task: Task<OrderView>,
    prediction_task: Task<Option<Prediction>>,
}

impl Session {
    pub fn new(
        context: &egui::Context,
        name: String,
        document: Document,
        parts: Option<Parts>,
    ) -> Self {
        let model = document.model();
        let mut session = Self {
            name,
            caveats: Vec::new(),
            page: Page::Summary,
            camera: Camera::new(document.overview.whole),
            lanes: Lanes::new(model),
            search: Search::new(context),
            statistics: Statistics::new(context),
            profile: ProfilePanel::new(context),
            measure: 0,
            tab: Tab::Details,
            focus: None,
            sheet: Sheet::default(),
            order: None,
            measured: None,
            shows_order: true,
            shows_critical_path: false,
            selection_moved: false,
            wish_failed: false,
            analysis_task: Task::new(context),
            details_task: Task::new(context),
            order_task: Task::new(context),
            prediction_task: Task::new(context),
            document,
            parts,
        };
        session.take_in_run();
        session
    }

    /// The document that the verdicts and the summary are of.
    pub fn run(&self) -> &Document {
        (self.parts.as_ref()).map_or(&self.document, |parts| &parts.run)
    }

    /// After the run has come to a new stage.
    pub(super) fn take_in_run(&mut self) {
        let run = self.run().clone();
        if run.stage != Stage::Outline {
            self.caveats = streamscope_report::caveats(run.model().trace);
        }
        if self.parts.is_none() && run.stage < Stage::Studied {
            self.analysis_task.start({
                let run = run.clone();
                move || run.advanced()
            });
        }
        let is_untouched = self.focus.is_none()
            && self.measured.is_none()
            && self.camera.destination() == run.overview.whole;
        if run.is_analysed() && is_untouched {
            self.open_on_the_answer();
        } else {
            let tab = self.tab;
            self.select(self.topic());
            self.tab = tab;
        }
    }

    /// Draws another load of the same run from now on, and keeps what it can of the user's place.
    pub fn show(&mut self, document: Document) {
        let earlier = std::mem::replace(&mut self.document, document);
        let (tab, sheet) = (self.tab, self.sheet.clone());
        let (was_selected, mut topic) = (self.focus.is_some(), self.topic());
        if earlier.has_trace_of(&self.document) {
            self.document.prediction = earlier.prediction.clone();
        } else {
            self.prediction_task.cancel();
            let twins = Twins::new(earlier.model(), self.document.model());
            self.lanes.carry_on(self.document.model(), &twins);
            topic = match topic.filter(|_| self.document.stage != Stage::Outline) {
                Some(Topic::Span(item)) => twins.item(item).map(Topic::Span),
                _ => None,
            };
            let shift = |ns: i64| ns.saturating_add(twins.shift_ns);
            self.measured =
                (self.measured.take()).map(|times| shift(times.start)..shift(times.end));
            self.camera
                .set_whole(self.document.overview.whole, twins.shift_ns);
            self.search.look_again(&self.document);
            self.order = None;
        }
        self.lanes.rearrange(self.document.model());
        self.statistics.forget();
        self.profile.forget();
        self.select(topic);
        self.tab = tab;
        // What was being read stays, although there is nothing left to mark.
        if was_selected && topic.is_none() {
            self.sheet = sheet;
        }
        // Freeing gigabytes takes several frames.
        std::thread::spawn(move || drop(earlier));
    }

    pub fn is_working(&self) -> bool {
        self.analysis_task.is_pending()
            || self.details_task.is_pending()
            || self.order_task.is_pending()
            || self.prediction_task.is_pending()
            || self.search.is_pending()
            || self.statistics.is_pending()
            || self.profile.is_pending()
            || self.parts.as_ref().is_some_and(Parts::is_working)
    }

    pub fn receive_results(&mut self) {
        if let Some(document) = self.analysis_task.poll() {
            self.show(document);
            self.take_in_run();
        }
        if let Some((focus, sheet)) = self.details_task.poll() {
            (self.focus, self.sheet) = (Some(focus), sheet);
        }
        if let Some(order) = self.order_task.poll() {
            self.order = Some(order);
        }
        if let Some(prediction) = self.prediction_task.poll() {
            self.set_prediction(prediction);
        }
        self.search.receive_results();
        self.statistics.receive_results();
        self.profile.receive_results();
        if let Some(item) = (self.search).take_step(self.document.model(), self.camera.view) {
            self.bring_into_view(item);
        }
    }

    pub fn topic(&self) -> Option<Topic> {
        self.focus.as_ref().map(|focus| focus.topic)
    }

    /// A span is of the document that is drawn, and any other topic of the run.
    pub fn select(&mut self, topic: Option<Topic>) {
        match topic {
            Some(Topic::Span(_)) if self.document.stage == Stage::Outline => return,
            Some(Topic::Span(_)) | None => {}
            Some(_) => self.show_run(),
        }
        let (model, document) = (self.document.model(), self.document.clone());
        self.focus = topic.map(|topic| Focus::new(model, topic));
        self.wish_failed = false;
        match topic {
            Some(topic) => {
                (self.tab, self.selection_moved) = (Tab::Details, true);
                self.details_task.start(move || {
                    let model = document.model();
                    (
                        Focus::with_links(model, topic),
                        inspect::sheet(model, topic),
                    )
                });
            }
            None => {
                self.details_task.cancel();
                let run = self.run();
                self.sheet = match run.stage {
                    Stage::Outline => inspect::run_heading(run.model().trace),
                    _ => inspect::run_sheet(run.model(), run.overview.length_ns),
                };
            }
        }
        self.update_order();
    }

    pub(super) fn show_run(&mut self) {
        if !self.document.has_trace_of(self.run()) {
            self.show(self.run().clone());
        }
    }

    pub fn update_order(&mut self) {
        let is_collective = self.focus.as_ref().is_some_and(|f| f.meeting.is_some());
        let anchor = match self.topic() {
            Some(Topic::Span(Item::Op(op))) if self.shows_order && !is_collective => Some(op),
            _ => None,
        };
        if anchor.is_some() && anchor == self.order.as_ref().map(|order| order.anchor) {
            return;
        }
        self.order = None;
        self.order_task.cancel();
        if let Some(anchor) = anchor {
            let document = self.document.clone();
            (self.order_task).start(move || OrderView::new(document.model(), anchor));
        }
    }

    /// Asks for the step that the selection would give, if it took `factor` times as long.
    pub fn wish_faster(&mut self, factor: f64) {
        let (model, document) = (self.document.model(), self.document.clone());
        if let Some(Topic::Span(item)) = self.topic()
            && let Some(target) = model.target_of(item)
        {
            let process = model.timeline.lanes[model.lane_of(item)].process;
            let (wish, near_ns) = (Wish::Faster(target, factor), Some(model.host_time_of(item)));
            (self.prediction_task)
                .start(move || Prediction::new(document.model(), wish, process, near_ns));
        }
    }

    pub(super) fn wish_fixed(&mut self, opportunity: usize) {
        let (wish, document) = (Wish::Opportunity(opportunity), self.document.clone());
        let example = self.focus.as_ref().and_then(|focus| focus.example.as_ref());
        let near_ns = example.map(|example| example.host.start);
        self.prediction_task.start(move || {
            let process = document.model().analysis.pace.as_ref()?.steps.process;
            Prediction::new(document.model(), wish, process, near_ns)
        });
    }

    fn set_prediction(&mut self, prediction: Option<Prediction>) {
        self.drop_prediction();
        self.wish_failed = prediction.is_none();
        let Some(prediction) = prediction else {
            return;
        };
        // The order view would take the colours that pair the two steps' spans.
        self.order = None;
        self.order_task.cancel();
        let end_ns = prediction.real.end.max(prediction.spans[0].extent.end_ns);
        self.camera
            .fly_to(View::of_step(prediction.real.start..end_ns));
        let timeline = self.document.model().timeline;
        let above = timeline.lanes[prediction.lane].group.checked_sub(1);
        let real = above.and_then(|group| timeline.groups[group].lanes.first());
        let lanes = real.copied().into_iter().chain([prediction.lane]);
        self.lanes.reveal(lanes.map(|lane| (lane, None)).collect());
        self.document.prediction = Some(Arc::new(prediction));
    }

    pub fn drop_prediction(&mut self) {
        self.prediction_task.cancel();
        if matches!(self.topic(), Some(Topic::Span(Item::Predicted(_)))) {
            self.select(None);
        }
        self.document.prediction = None;
    }

    pub fn measure(&mut self, times: Option<Range<i64>>) {
        self.measured = times.filter(|times| !times.is_empty());
        self.tab = match (&self.measured, self.tab) {
            (Some(_), Tab::Details) => Tab::Statistics,
            (Some(_), tab) => tab,
            (None, _) => Tab::Details,
        };
    }

    /// What the bottom panel shows, for the clipboard.
    pub fn text(&self) -> String {
        match self.tab {
            Tab::Details => self.sheet.to_string(),
            Tab::Statistics => self.statistics.text(),
            Tab::FlameGraph => self.profile.folded_stacks(),
            Tab::BottomUp => self.profile.table_text(),
        }
    }
}

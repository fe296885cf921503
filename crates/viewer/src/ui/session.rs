//! What the user has done with an open trace: the view, the selection and the switches.

use super::camera::Camera;
use super::document::Document;
use super::lanes::Lanes;
use super::search::Search;
use super::statistics::Statistics;
use super::task::Task;
use crate::index::{Item, Topic, Twins};
use crate::inspect::{self, Focus, OrderView, Sheet};
use crate::scene::View;
use std::ops::Range;

/// What the panel of details shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Details,
    Statistics,
}

/// One open trace, and all that the user has done with it.
pub struct Session {
    pub name: String,
    pub document: Document,
    pub caveats: Vec<String>,
    pub camera: Camera,
    pub lanes: Lanes,
    pub search: Search,
    pub statistics: Statistics,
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
    analysis_task: Task<Document>,
    details_task: Task<(Focus, Sheet)>,
    order_task: Task<OrderView>,
}

impl Session {
    pub fn new(context: &egui::Context, name: String, document: Document) -> Self {
        let (mut analysis_task, unanalysed) = (Task::new(context), document.clone());
        let (model, mut caveats) = (document.model(), Vec::new());
        if !document.is_partial {
            analysis_task.start(|| unanalysed.analysed());
            caveats = streamscope_report::caveats(model.trace);
        }
        Self {
            name,
            caveats,
            camera: Camera::new(document.overview().whole),
            lanes: Lanes::new(model.timeline),
            search: Search::new(context),
            statistics: Statistics::new(context),
            tab: Tab::Details,
            focus: None,
            sheet: document.sheet(),
            order: None,
            measured: None,
            shows_order: true,
            shows_critical_path: false,
            selection_moved: false,
            analysis_task,
            details_task: Task::new(context),
            order_task: Task::new(context),
            document,
        }
    }

    /// Takes the user's place over from the session that showed the start of this run.
    pub fn carry_on_from(&mut self, start: &Self) {
        let twins = Twins::new(start.document.model(), self.document.model());
        self.lanes.carry_on_from(&start.lanes, &twins);
        let selected = match start.topic() {
            Some(Topic::Span(item)) => twins.item(item).map(Topic::Span),
            _ => None,
        };
        let shift_ns = twins.shift_ns;
        self.measured = (start.measured.as_ref())
            .map(|times| times.start.saturating_add(shift_ns)..times.end.saturating_add(shift_ns));
        // Someone who has only waited gets the whole run.
        let view = start.camera.destination();
        if view != start.document.overview().whole || selected.is_some() || self.measured.is_some()
        {
            let start_ns = view.start_ns + shift_ns as f64;
            self.camera.jump_to(View { start_ns, ..view });
        }
        self.search.carry_on_from(&start.search, &self.document);
        (self.shows_order, self.shows_critical_path) =
            (start.shows_order, start.shows_critical_path);
        self.select(selected);
        self.tab = start.tab;
    }

    pub fn is_working(&self) -> bool {
        self.analysis_task.is_pending()
            || self.details_task.is_pending()
            || self.order_task.is_pending()
            || self.search.is_pending()
            || self.statistics.is_pending()
    }

    pub fn receive_results(&mut self) {
        if let Some(document) = self.analysis_task.poll() {
            self.document = document;
            // The worst finding explains itself at once, but the view is the user's to move.
            let findings = &self.document.model().analysis.hazards.findings;
            let is_users =
                |topic: &Topic| !matches!(*topic, Topic::Finding(i) if findings[i].in_library);
            let (tab, first) = (self.tab, self.verdicts().next().filter(is_users));
            self.select(self.topic().or(first));
            self.tab = tab;
        }
        if let Some((focus, sheet)) = self.details_task.poll() {
            (self.focus, self.sheet) = (Some(focus), sheet);
        }
        if let Some(order) = self.order_task.poll() {
            self.order = Some(order);
        }
        self.search.receive_results();
        self.statistics.receive_results();
        if let Some(item) = (self.search).take_step(self.document.model(), self.camera.view) {
            self.bring_into_view(item);
        }
    }

    pub fn topic(&self) -> Option<Topic> {
        self.focus.as_ref().map(|focus| focus.topic)
    }

    /// Findings, then stalls, then the notes that lie inside libraries.
    pub fn verdicts(&self) -> impl DoubleEndedIterator<Item = Topic> + Clone + use<> {
        let analysis = self.document.model().analysis;
        let findings = &analysis.hazards.findings;
        let own = findings.partition_point(|finding| !finding.in_library);
        ((0..own).map(Topic::Finding))
            .chain((0..analysis.waits.stalls.len()).map(Topic::Stall))
            .chain((own..findings.len()).map(Topic::Finding))
    }

    pub fn select(&mut self, topic: Option<Topic>) {
        let (model, document) = (self.document.model(), self.document.clone());
        self.focus = topic.map(|topic| Focus::new(model, topic));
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
                self.sheet = document.sheet();
            }
        }
        self.update_order();
    }

    pub fn update_order(&mut self) {
        let anchor = match self.topic() {
            Some(Topic::Span(Item::Op(op))) if self.shows_order => Some(op),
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

    /// Selects and frames.
    pub fn go_to(&mut self, topic: Topic) {
        self.select(Some(topic));
        self.frame_selection();
    }

    pub fn frame_selection(&mut self) {
        let model = self.document.model();
        let Some((focus, times)) = (self.focus.as_ref()).and_then(|f| Some((f, f.times(model)?)))
        else {
            return;
        };
        // An instant has no length to fit, so it gets some of its surroundings.
        let times = match times.is_empty() {
            true => times.start.saturating_sub(10_000)..times.end.saturating_add(10_000),
            false => times,
        };
        self.camera.fly_to(View::around(times, 0.2));
        let main = focus.marked.iter().filter(|marked| marked.is_main);
        self.lanes
            .reveal(main.map(|m| model.lane_of(m.item)).collect());
    }

    /// Selects `item`, and moves the view no more than it takes to see it.
    pub fn bring_into_view(&mut self, item: Item) {
        self.select(Some(Topic::Span(item)));
        let (model, view) = (self.document.model(), self.camera.view);
        let extent = model.extent(item);
        let (start_ns, length_ns) = (extent.start_ns as f64, extent.duration_ns() as f64);
        let is_sliver = length_ns > 0.0 && length_ns < view.span_ns / 400.0;
        if is_sliver || length_ns > view.span_ns {
            let margin = if is_sliver { 6.0 } else { 0.2 };
            (self.camera).fly_to(View::around(extent.start_ns..extent.end_ns, margin));
        } else if start_ns < view.start_ns || start_ns + length_ns > view.end_ns() {
            let start_ns = start_ns + (length_ns - view.span_ns) / 2.0;
            self.camera.fly_to(View { start_ns, ..view });
        }
        self.lanes.reveal(vec![model.lane_of(item)]);
    }

    pub fn step_verdict(&mut self, forward: bool) {
        let mut verdicts: Vec<_> = self.verdicts().collect();
        if !forward {
            verdicts.reverse();
        }
        let current = verdicts.iter().position(|&v| Some(v) == self.topic());
        let next = current.map_or(0, |position| (position + 1) % verdicts.len());
        if let Some(&topic) = verdicts.get(next) {
            self.go_to(topic);
        }
    }

    pub fn step_in_row(&mut self, forward: bool) {
        if let Some(Topic::Span(item)) = self.topic()
            && let Some(neighbour) = self.document.model().neighbour(item, forward)
        {
            self.bring_into_view(neighbour);
        }
    }

    pub fn measure(&mut self, times: Option<Range<i64>>) {
        self.measured = times.filter(|times| !times.is_empty());
        self.tab = match self.measured {
            Some(_) => Tab::Statistics,
            None => Tab::Details,
        };
    }

    /// What the bottom panel shows, for the clipboard.
    pub fn text(&self) -> String {
        match self.tab {
            Tab::Details => self.sheet.to_string(),
            Tab::Statistics => self.statistics.text(),
        }
    }
}

//! Taking the user to a verdict, a step or a span.

use super::session::{Page, Session};
use crate::index::{Item, Role, Topic, device_lane};
use crate::scene::View;
use streamscope_analysis::hazards::Severity;
use streamscope_analysis::idle::Use;
use streamscope_trace::{NameId, ProcessId};

/// The range in which `provoke` made two operations overlap.
const PROVOKED: &str = "provoked overlap";

/// Where a click on the summary leads.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Destination {
    Topic(Topic),
    /// By its number.
    Step(usize),
    StepOfRank(usize, ProcessId),
    /// A typical step that has this line of the ledger.
    Use(Use),
    /// The longest kernel, copy or operator of this name in a typical step.
    Work(NameId),
    /// The timeline, wherever it is.
    Timeline,
}

impl Session {
    /// The first error, or else a typical step. Never a note, and never start-up.
    pub(super) fn open_on_the_answer(&mut self) {
        self.show_run();
        let (page, run) = (self.page, self.document.clone());
        let (model, steps) = (run.model(), &run.model().annotations.steps);
        let worst = model.analysis.hazards.findings.first().map(|f| f.severity);
        let provoked = || {
            model
                .trace
                .slices
                .iter()
                .find(|s| model.trace.name(s.name) == PROVOKED)
        };
        match (worst, steps.leader(), &model.analysis.pace) {
            (Some(Severity::Error), ..) => {
                self.go_to(Topic::Finding(0));
                if let Some(overlap) = provoked() {
                    self.camera
                        .fly_to(View::around(overlap.start_ns..overlap.end_ns, 0.3));
                }
            }
            (_, Some(_), _) => self.go_to_step(steps.typical),
            (Some(Severity::Warning), ..) => self.go_to(Topic::Finding(0)),
            (.., Some(pace)) => {
                self.select(None);
                self.camera.fly_to(View::of_step(pace.steps.extent()));
            }
            _ => self.select(None),
        }
        self.camera.jump_to(self.camera.destination());
        self.page = page;
    }

    pub fn go(&mut self, destination: Destination) {
        let was_hidden = self.page != Page::Timeline;
        match destination {
            Destination::Topic(topic) => self.go_to(topic),
            Destination::Step(number) => self.go_to_step(number),
            Destination::StepOfRank(number, process) => {
                self.go_to_step(number);
                let trace = self.document.model().trace;
                let device = trace.devices.position(|device| device.process == process);
                let lanes = device.map(|device| (device_lane(trace, device), None));
                self.lanes.reveal(Vec::from_iter(lanes));
            }
            Destination::Use(used) => {
                self.show_run();
                if let Some(example) = self.document.model().example(used, None) {
                    self.select(
                        example
                            .stretch
                            .map(|index| Topic::Span(Item::Stretch(index))),
                    );
                    self.camera.fly_to(View::of_step(example.times));
                    self.lanes.scroll = 0.0;
                }
            }
            Destination::Work(name) => {
                self.show_run();
                self.go_to_step(self.document.model().annotations.steps.typical);
                if let Some(item) = self.longest_named(name) {
                    self.select(Some(Topic::Span(item)));
                    let model = self.document.model();
                    self.lanes
                        .reveal(vec![(model.lane_of(item), model.place_of(item))]);
                }
            }
            Destination::Timeline => {}
        }
        self.page = Page::Timeline;
        if was_hidden {
            self.camera.jump_to(self.camera.destination());
        }
    }

    /// Of the work, or the operators over it, that begin in view on the GPU that sets the pace.
    fn longest_named(&self, name: NameId) -> Option<Item> {
        let (model, times) = (self.document.model(), self.camera.destination().times());
        let device = device_lane(model.trace, model.analysis.pace.as_ref()?.ledgers[0].device);
        let lanes = &model.timeline.groups[model.timeline.lanes[device].group].lanes;
        let roles = [Role::Work, Role::ProjectedOperators];
        let tracks = lanes
            .iter()
            .flat_map(|&lane| roles.map(|role| model.track(lane, role)))
            .flatten();
        let rows = tracks.flat_map(|track| track.rows.iter().map(|row| (track.role, row)));
        let items = rows.flat_map(|(role, row)| {
            let later = row
                .starting_from(*times.start(), model.extents(role))
                .iter();
            (later.map(move |&id| role.item(id)))
                .take_while(|&item| times.contains(&model.extent(item).start_ns))
        });
        let named = items.filter(|&item| model.name(item) == model.trace.name(name));
        named.max_by_key(|&item| model.extent(item).duration_ns())
    }

    /// Selects and frames. An opportunity also gets its predicted step.
    pub fn go_to(&mut self, topic: Topic) {
        self.select(Some(topic));
        self.frame_selection();
        match topic {
            Topic::Opportunity(index) => self.wish_fixed(index),
            Topic::Finding(_) | Topic::Stall(_) => self.drop_prediction(),
            Topic::Span(_) => {}
        }
    }

    pub fn go_to_step(&mut self, number: usize) {
        let model = self.document.model();
        let steps = &model.annotations.steps;
        let Some(times) = steps.times(number) else {
            return;
        };
        let span = steps.span_of(model.trace, number);
        self.camera.fly_to(View::of_step(times));
        self.select(span.map(|index| Topic::Span(Item::Step(index))));
    }

    /// The number of the step in the middle of the view, or of the nearest.
    pub fn current_step(&self) -> Option<usize> {
        let (view, steps) = (
            self.camera.destination(),
            &self.document.model().annotations.steps,
        );
        steps.number_at((view.start_ns + view.span_ns / 2.0) as i64)
    }

    pub fn step_through_steps(&mut self, forward: bool) {
        let step = if forward { 1 } else { -1 };
        if let Some(number) = self.current_step().and_then(|n| n.checked_add_signed(step)) {
            self.go_to_step(number);
        }
    }

    pub fn frame_selection(&mut self) {
        let model = self.document.model();
        let Some((focus, times)) = (self.focus.as_ref()).and_then(|f| Some((f, f.times(model)?)))
        else {
            return;
        };
        self.camera.fly_to(match focus.topic {
            Topic::Opportunity(_) | Topic::Span(Item::Step(_)) => View::of_step(times),
            // An instant has no length to fit, so it gets some of its surroundings.
            _ if times.is_empty() => View::around(
                times.start.saturating_sub(10_000)..times.end.saturating_add(10_000),
                0.2,
            ),
            _ => View::around(times, 0.2),
        });
        let main = focus.marked.iter().filter(|marked| marked.is_main);
        let places = main.map(|marked| (model.lane_of(marked.item), model.place_of(marked.item)));
        self.lanes.reveal(places.collect());
    }

    /// Selects `item`, and moves the view no more than it takes to see it.
    pub fn bring_into_view(&mut self, item: Item) {
        self.select(Some(Topic::Span(item)));
        let (model, view) = (self.document.model(), self.camera.destination());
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
        let place = model.place_of(item).filter(|&(role, _)| role != Role::Use);
        self.lanes.reveal(vec![(model.lane_of(item), place)]);
    }

    pub fn step_verdict(&mut self, forward: bool) {
        let mut verdicts: Vec<_> = self.run().verdicts().collect();
        if !forward {
            verdicts.reverse();
        }
        let current = verdicts.iter().position(|&v| Some(v) == self.topic());
        let next = current.map_or(0, |position| (position + 1) % verdicts.len());
        if let Some(&topic) = verdicts.get(next) {
            self.go_to(topic);
        }
    }

    /// To the selection's neighbour in its row, or to the nearest span of its name.
    pub fn step_from_selection(&mut self, forward: bool, has_same_name: bool) {
        let (model, Some(Topic::Span(item))) = (self.document.model(), self.topic()) else {
            return;
        };
        let next = match has_same_name {
            true => model.namesake(item, forward),
            false => model.neighbour(item, forward),
        };
        if let Some(next) = next {
            self.bring_into_view(next);
        }
    }
}

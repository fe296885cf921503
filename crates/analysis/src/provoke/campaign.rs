//! Which run to make next, and what the runs so far have shown.
//!
//! Two undisturbed runs come first. Then each hazard has its earlier side held. If that shows
//! nothing, the intended order is forced, since the undisturbed runs may lose the race as well, and
//! then the last occurrence is tried. Hazards share runs, and part only to tell whose doing a change is.

use super::changes::{self, Behaviour, Change};
use super::obstacle::{self, Obstacle};
use super::plan::{self, Occurrence};
use super::{Fate, Outcome};
use crate::hazards::{Conflict, Finding, Pattern, Severity, Verdict};
use crate::order::Graph;
use std::collections::VecDeque;
use streamscope_format::schedule::{Delay, Trial};
use streamscope_trace::Trace;

/// What one run is to do.
#[derive(Debug, Clone)]
pub struct Run {
    pub trials: Vec<Trial>,
    /// Kernels are loaded at the start, since loading one later can wait for a held stream.
    pub loads_eagerly: bool,
}

/// What the recorder said of one trial.
#[derive(Debug, Clone, Default)]
pub struct Signs {
    pub is_held: bool,
    pub is_overtaken: bool,
    pub sample: Vec<u8>,
    /// How many addresses both calls were given, if both were made.
    pub shared_addresses: Option<u64>,
}

/// What came of a run.
pub struct Observed<'a> {
    pub behaviour: Behaviour,
    /// One for each trial.
    pub signs: Vec<Signs>,
    /// Loads the run's trace, which is needed only to tell why a hazard did not happen.
    pub trace: &'a dyn Fn() -> Option<Trace>,
}

#[derive(Clone, Copy)]
struct Attempt {
    /// An index into the campaign's.
    occurrence: usize,
    is_intended_order: bool,
    loads_eagerly: bool,
}

impl Attempt {
    fn at(occurrence: usize) -> Self {
        Self {
            occurrence,
            is_intended_order: false,
            loads_eagerly: false,
        }
    }
}

/// All the runs that it takes to provoke the findings of one trace.
pub struct Campaign {
    graph: Graph,
    outcomes: Vec<Outcome>,
    /// Each with the index of its outcome. Those of one outcome are neighbours.
    occurrences: Vec<(usize, Occurrence)>,
    undisturbed: Vec<(Behaviour, Vec<Signs>)>,
    batches: VecDeque<Vec<Attempt>>,
    /// They are put into batches once those before them are through.
    waiting: Vec<Attempt>,
    /// Occurrences that the loading of a kernel may have prevented. Loading all is slow, so it comes last.
    retries: Vec<usize>,
    runs: usize,
}

impl Run {
    pub fn is_undisturbed(&self) -> bool {
        self.trials.iter().all(|trial| trial.delay == Delay::None)
    }
}

impl Campaign {
    pub fn new<'a>(trace: &Trace, findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut campaign = Self {
            graph: Graph::of(trace),
            outcomes: Vec::new(),
            occurrences: Vec::new(),
            undisturbed: Vec::new(),
            batches: VecDeque::new(),
            waiting: Vec::new(),
            retries: Vec::new(),
            runs: 0,
        };
        for finding in findings {
            if let Verdict::Conflict(explanation) = &finding.verdict {
                let fate = campaign.add(trace, &explanation.conflict);
                campaign.outcomes.push(Outcome {
                    finding: finding.clone(),
                    fate,
                });
            }
        }
        campaign
    }

    fn add(&mut self, trace: &Trace, conflict: &Conflict) -> Fate {
        if conflict.pattern == Pattern::AfterFree {
            return Fate::Always;
        }
        let occurrences = plan::occurrences(trace, &self.graph, conflict);
        let obstacle = match occurrences.first().map(|first| &first.trial) {
            None => Obstacle::NotHeld,
            Some(Trial { earlier, later, .. }) if later.as_ref() == Some(earlier) => {
                Obstacle::OneCall
            }
            Some(_) => {
                self.waiting.push(Attempt::at(self.occurrences.len()));
                let outcome = self.outcomes.len();
                self.occurrences
                    .extend(occurrences.into_iter().map(|one| (outcome, one)));
                return Fate::Untried;
            }
        };
        Fate::Resisted {
            obstacle,
            changes: Vec::new(),
        }
    }

    /// Every trial that a run may be asked to make, as far as its calls go.
    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.occurrences
            .iter()
            .map(|(_, occurrence)| &occurrence.trial)
    }

    /// None once there is nothing left to learn. [`Self::learn`] must follow.
    pub fn next_run(&mut self) -> Option<Run> {
        if self.batches.is_empty() {
            self.batch_waiting();
        }
        let batch = self.batches.front()?;
        let trials = match self.undisturbed.len() {
            ..2 => (self.trials().map(|trial| Trial {
                delay: Delay::None,
                ..trial.clone()
            }))
            .collect(),
            _ => batch
                .iter()
                .map(|&attempt| self.trial_of(attempt))
                .collect(),
        };
        Some(Run {
            trials,
            loads_eagerly: batch[0].loads_eagerly,
        })
    }

    fn trial_of(&self, attempt: Attempt) -> Trial {
        let trial = &self.occurrences[attempt.occurrence].1.trial;
        match attempt.is_intended_order {
            true => plan::intended_order(trial),
            false => trial.clone(),
        }
    }

    /// Two holds interfere if each would keep the other's later side waiting.
    fn batch_waiting(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        let nodes = Vec::from_iter(
            waiting
                .iter()
                .map(|one| self.occurrences[one.occurrence].1.nodes),
        );
        let end = nodes.iter().flatten().max().map_or(0, |last| last + 1);
        let holds_up = Vec::from_iter(nodes.iter().map(|&[earlier, _]| {
            let held = self.graph.descendants(earlier, end, None);
            Vec::from_iter(nodes.iter().map(|&[_, later]| held.contains(later)))
        }));
        let mut batches: Vec<Vec<usize>> = Vec::new();
        for (index, attempt) in waiting.iter().enumerate() {
            let fits = |&other: &usize| {
                waiting[other].is_intended_order == attempt.is_intended_order
                    && waiting[other].loads_eagerly == attempt.loads_eagerly
                    && !(holds_up[index][other] && holds_up[other][index])
            };
            match batches.iter_mut().find(|batch| batch.iter().all(fits)) {
                Some(batch) => batch.push(index),
                None => batches.push(vec![index]),
            }
        }
        let attempts = |batch: Vec<usize>| batch.into_iter().map(|index| waiting[index]).collect();
        self.batches.extend(batches.into_iter().map(attempts));
    }

    /// Takes in the run that [`Self::next_run`] asked for. Runs are numbered from 0.
    pub fn learn(&mut self, observed: Observed) {
        let run = self.runs;
        self.runs += 1;
        let [(first, _), (second, _)] = &self.undisturbed[..] else {
            return self.undisturbed.push((observed.behaviour, observed.signs));
        };
        let of_run = changes::of_run([first, second], &observed.behaviour);
        let batch = self.batches.pop_front().unwrap_or_default();
        let is_alone = batch.len() == 1;
        let is_anyones = !is_alone && !of_run.is_empty();
        if is_anyones {
            let (first, second) = batch.split_at(batch.len() / 2);
            self.batches.push_front(second.into());
            self.batches.push_front(first.into());
        }
        for (&attempt, signs) in batch.iter().zip(&observed.signs) {
            let trial = self.trial_of(attempt);
            let mut has_worked = signs.is_overtaken || trial.delay == Delay::Later && signs.is_held;
            let mut changes = if is_alone { of_run.clone() } else { Vec::new() };
            if has_worked && of_run.is_empty() && self.has_parted(attempt, signs) {
                has_worked = false;
                self.note_failure(
                    attempt,
                    Fate::Resisted {
                        obstacle: Obstacle::OtherMemory,
                        changes,
                    },
                );
            } else if has_worked {
                changes.extend(self.change_in_bytes(attempt, signs));
                self.note_success(attempt, run, changes);
            } else if attempt.is_intended_order {
                let outcome = &mut self.outcomes[self.occurrences[attempt.occurrence].0];
                // The later side's coming first was then no accident.
                if is_alone && outcome.finding.severity < Severity::Error {
                    outcome.fate = Fate::Resisted {
                        obstacle: Obstacle::Reversed,
                        changes: Vec::new(),
                    };
                } else if !is_alone && !is_anyones {
                    self.batches.push_back(vec![attempt]);
                    continue;
                }
            } else if is_alone {
                let obstacle = (observed.trace)().map(|trace| obstacle::find_in(&trace, &trial));
                let obstacle = obstacle.unwrap_or(Obstacle::NotReached);
                let is_by_driver = matches!(obstacle, Obstacle::Device | Obstacle::Call { .. });
                if is_by_driver
                    && !attempt.loads_eagerly
                    && self.occurrences[attempt.occurrence].1.may_load
                {
                    self.retries.push(attempt.occurrence);
                }
                // A program may not fit into memory with every kernel loaded.
                if !(attempt.loads_eagerly && obstacle == Obstacle::NotReached) {
                    self.note_failure(attempt, Fate::Resisted { obstacle, changes });
                }
            } else if !is_anyones {
                self.batches.push_back(vec![attempt]);
                continue;
            }
            if !is_anyones {
                self.waiting.extend(self.attempt_after(attempt, has_worked));
            }
        }
    }

    /// The two calls have fewer addresses in common than in either undisturbed run.
    fn has_parted(&self, attempt: Attempt, signs: &Signs) -> bool {
        let usual = self
            .undisturbed
            .iter()
            .map(|(_, all)| all.get(attempt.occurrence)?.shared_addresses);
        let counts = signs.shared_addresses.zip(usual.min().flatten());
        counts.is_some_and(|(now, usually)| now < usually)
    }

    fn change_in_bytes(&self, attempt: Attempt, signs: &Signs) -> Option<Change> {
        let sample = self.occurrences[attempt.occurrence]
            .1
            .trial
            .sample
            .as_ref()?;
        let usual = |run: usize| Some(&self.undisturbed[run].1.get(attempt.occurrence)?.sample[..]);
        changes::of_samples(
            [usual(0)?, usual(1)?],
            &signs.sample,
            sample.is_read_by_later,
        )
    }

    fn note_success(&mut self, attempt: Attempt, run: usize, changes: Vec<Change>) {
        let (outcome, occurrence) = &self.occurrences[attempt.occurrence];
        let fate = &mut self.outcomes[*outcome].fate;
        let (run, is_news) = match fate {
            Fate::Happened {
                run: first,
                changes: known,
                ..
            } => (
                if attempt.is_intended_order {
                    *first
                } else {
                    run
                },
                changes::weight(&changes) > changes::weight(known),
            ),
            _ => (run, true),
        };
        if is_news {
            let (trial, is_usual) = (
                Box::new(occurrence.trial.clone()),
                attempt.is_intended_order,
            );
            *fate = Fate::Happened {
                trial,
                run,
                changes,
                is_usual,
            };
        }
    }

    fn note_failure(&mut self, attempt: Attempt, failure: Fate) {
        let fate = &mut self.outcomes[self.occurrences[attempt.occurrence].0].fate;
        if !matches!(fate, Fate::Happened { .. }) {
            *fate = failure;
        }
    }

    fn attempt_after(&self, attempt: Attempt, has_worked: bool) -> Option<Attempt> {
        let outcome = self.occurrences[attempt.occurrence].0;
        let is_own = |occurrence: &usize| {
            self.occurrences
                .get(*occurrence)
                .is_some_and(|(other, _)| *other == outcome)
        };
        let weight = match &self.outcomes[outcome].fate {
            Fate::Happened { changes, .. } => changes::weight(changes),
            _ => None,
        };
        if weight == Some(true) {
            None
        } else if has_worked && !attempt.is_intended_order && weight.is_none() {
            Some(Attempt {
                is_intended_order: true,
                ..attempt
            })
        } else if attempt.loads_eagerly {
            None
        } else if is_own(&(attempt.occurrence + 1)) {
            Some(Attempt::at(attempt.occurrence + 1))
        } else {
            let retry = self.retries.iter().copied().find(is_own)?;
            Some(Attempt {
                loads_eagerly: true,
                ..Attempt::at(retry)
            })
        }
    }

    /// In the order of the findings.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// Whether the output differs even between the undisturbed runs.
    pub fn output_varies(&self) -> bool {
        matches!(&self.undisturbed[..], [(first, _), (second, _)] if first.output != second.output)
    }
}

//! Counts the calls at each site that a schedule names.

use crate::guard;
use crate::journal::{self, Place};
use crate::per_thread::per_thread;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use streamscope_format::schedule::{Code, Line, Point, Schedule};

/// What a call is to its trial.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Allocation,
    /// It comes first, since one call may be past for one trial and held for another.
    Later,
    Earlier,
    Pause,
}

struct Wanted {
    trial: usize,
    part: Part,
    name: u32,
    line: Option<Line>,
    /// How many more such calls there are to come, itself included.
    left: u64,
}

struct State {
    wanted: Vec<Wanted>,
    /// For each stack so far, the schedule's lines that are in it.
    lines_in: FxHashMap<u32, Vec<Line>>,
}

/// Tells which calls are the schedule's.
pub struct Counter {
    names: Vec<u32>,
    lines: Vec<Line>,
    code: Vec<Code>,
    state: Mutex<State>,
}

// The schedule's calls that this thread is in, with their names.
per_thread! { fn with_open: Vec<(u32, usize, Part)> = Vec::new(); }

impl Counter {
    pub fn new(schedule: Schedule) -> Self {
        let mut wanted = Vec::new();
        for (index, trial) in schedule.trials.into_iter().enumerate() {
            let points = [
                (Part::Earlier, Some(trial.earlier)),
                (Part::Later, trial.later),
                (Part::Pause, trial.pause),
                (
                    Part::Allocation,
                    trial.sample.map(|sample| sample.allocation),
                ),
            ];
            wanted.extend(points.into_iter().filter_map(|(part, point)| {
                let Point {
                    call, line, count, ..
                } = point?;
                Some(Wanted {
                    trial: index,
                    part,
                    name: journal::intern(&call),
                    line,
                    left: count,
                })
            }));
        }
        wanted.sort_by_key(|one| one.part);
        Self {
            names: wanted.iter().map(|one| one.name).collect(),
            lines: wanted.iter().filter_map(|one| one.line.clone()).collect(),
            code: schedule.code,
            state: Mutex::new(State {
                wanted,
                lines_in: FxHashMap::default(),
            }),
        }
    }

    /// The trials that the call which this thread is entering has a part in.
    pub fn enter(&self, name: u32) -> Vec<(usize, Part)> {
        let mut found = Vec::new();
        if !self.names.contains(&name) {
            return found;
        }
        let stack = journal::outermost_call().map_or(0, |call| call.stack);
        let State { wanted, lines_in } = &mut *guard::lock(&self.state);
        for one in wanted
            .iter_mut()
            .filter(|one| one.name == name && one.left > 0)
        {
            let is_in_stack = |line| self.lines_in(stack, lines_in).contains(line);
            if one.line.as_ref().is_none_or(is_in_stack) {
                one.left -= 1;
                found.extend((one.left == 0).then_some((one.trial, one.part)));
            }
        }
        with_open(|open| open.extend(found.iter().map(|&(trial, part)| (name, trial, part))));
        found
    }

    /// The same, for the call that it is leaving.
    pub fn leave(&self, name: u32) -> Vec<(usize, Part)> {
        if !self.names.contains(&name) {
            return Vec::new();
        }
        with_open(|open| {
            let left = open.extract_if(.., |call| call.0 == name);
            left.map(|(_, trial, part)| (trial, part)).collect()
        })
    }

    fn lines_in<'a>(&self, stack: u32, known: &'a mut FxHashMap<u32, Vec<Line>>) -> &'a [Line] {
        let (mut unknown, mut outer) = (Vec::new(), stack);
        while !known.contains_key(&outer)
            && let Some((caller, place)) = journal::split_stack(outer)
        {
            unknown.push((std::mem::replace(&mut outer, caller), place));
        }
        if !known.contains_key(&stack) {
            let mut lines = known.entry(outer).or_default().clone();
            for (stack, place) in unknown.into_iter().rev() {
                lines.extend(
                    self.lines
                        .iter()
                        .filter(|line| self.is_at(line, &place))
                        .cloned(),
                );
                known.insert(stack, lines.clone());
            }
        }
        &known[&stack]
    }

    fn is_at(&self, line: &Line, place: &Place) -> bool {
        match place {
            Place::Python { file, number } => line.is(file, *number),
            Place::Native { module, address } => self.code.iter().any(|code| {
                code.line == *line
                    && module.rsplit('/').next() == Some(&code.module)
                    && (code.ranges.iter()).any(|&[start, end]| (start..end).contains(address))
            }),
        }
    }
}

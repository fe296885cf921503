//! The line that host time is charged to, and where it goes under that line.
//!
//! The lines that lead to launches are the skeleton of a step. Time is charged to the line at which
//! its stack leaves the skeleton: removing that line is a fix that a person could make.

use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use streamscope_trace::{Frame, NameId, StackId, Stacks, Trace};

/// A path of the user's own frames. Samples and calls differ in the frames between those.
pub type Path = u32;

/// The user's lines that stacks pass through, and which of them launch work.
pub struct Lines<'t> {
    stacks: &'t Stacks,
    paths: FxHashMap<(Option<Path>, Option<NameId>, NameId, u32), Path>,
    /// Those through which more of the user's code launches work.
    skeleton: FxHashSet<Path>,
    launching: FxHashSet<StackId>,
    charged: FxHashMap<StackId, Option<(Path, StackId)>>,
}

impl<'t> Lines<'t> {
    pub fn new(stacks: &'t Stacks) -> Self {
        Self {
            stacks,
            paths: FxHashMap::default(),
            skeleton: FxHashSet::default(),
            launching: FxHashSet::default(),
            charged: FxHashMap::default(),
        }
    }

    /// Each of the user's frames with the stack that ends in it, outermost first.
    pub fn steps(&mut self, stack: Option<StackId>) -> Vec<(Path, StackId)> {
        let own = self
            .stacks
            .callers(stack)
            .filter(|(_, frame)| frame.is_user);
        let mut path = None;
        let steps = Vec::from_iter(own).into_iter().rev().map(|(id, frame)| {
            let fresh = self.paths.len() as Path;
            let key = (path, frame.file, frame.function, frame.line);
            (*path.insert(*self.paths.entry(key).or_insert(fresh)), id)
        });
        steps.collect()
    }

    /// Comes before any [`Self::charged`].
    pub fn add_launch(&mut self, stack: Option<StackId>) {
        if stack.is_some_and(|stack| self.launching.insert(stack)) {
            let steps = self.steps(stack);
            let callers = steps.iter().rev().skip(1);
            self.skeleton.extend(callers.map(|&(path, _)| path));
        }
    }

    pub fn charged(&mut self, stack: Option<StackId>) -> Option<(Path, StackId)> {
        if let Some(&known) = self.charged.get(&stack?) {
            return known;
        }
        let steps = self.steps(stack);
        let outside = steps.iter().find(|(path, _)| !self.skeleton.contains(path));
        let line = outside.or(steps.last()).copied();
        self.charged.insert(stack?, line);
        line
    }

    /// The deepest line of the user's that has at least `percent` of the time in `weights`.
    pub fn shared(&mut self, weights: &[(StackId, i64)], percent: i64) -> Option<StackId> {
        let total_ns: i64 = weights.iter().map(|&(_, ns)| ns).sum();
        let mut sums: FxHashMap<Path, (usize, i64, StackId)> = FxHashMap::default();
        for &(stack, ns) in weights {
            for (depth, (path, id)) in self.steps(Some(stack)).into_iter().enumerate() {
                sums.entry(path).or_insert((depth, 0, id)).1 += ns;
            }
        }
        let is_enough = |ns: i64| ns >= total_ns / 100 * percent;
        let deepest = (sums.values().filter(|sum| is_enough(sum.1))).max();
        let heaviest = || {
            sums.values()
                .max_by_key(|&&(depth, ns, id)| (Reverse(depth), ns, id))
        };
        deepest.or_else(heaviest).map(|&(_, _, id)| id)
    }

    /// The costliest line of the function that `line` calls, if that is the user's.
    pub fn inside(&mut self, weights: &[(StackId, i64)], line: StackId) -> Option<StackId> {
        let outer = self.steps(Some(line));
        let mut sums: FxHashMap<Path, (i64, StackId)> = FxHashMap::default();
        for &(stack, ns) in weights {
            let steps = self.steps(Some(stack));
            if let Some(&(path, id)) = steps.get(outer.len()).filter(|_| passes(&steps, &outer)) {
                sums.entry(path).or_insert((0, id)).0 += ns;
            }
        }
        sums.into_values().max().map(|(_, id)| id)
    }

    /// How much of the time in `weights` is at `line` or under it.
    pub fn share(&mut self, weights: &[(StackId, i64)], line: StackId) -> f64 {
        let outer = self.steps(Some(line));
        let (mut own_ns, mut total_ns) = (0, 0);
        for &(stack, ns) in weights {
            own_ns += ns * i64::from(passes(&self.steps(Some(stack)), &outer));
            total_ns += ns;
        }
        own_ns as f64 / total_ns.max(1) as f64
    }
}

/// Whether `steps` lead through the last of `outer`.
fn passes(steps: &[(Path, StackId)], outer: &[(Path, StackId)]) -> bool {
    let last = outer.last().map(|step| step.0);
    steps.iter().any(|step| Some(step.0) == last)
}

/// A function that holds much of some time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hot {
    /// It ends in the function, at its costliest line.
    pub stack: StackId,
    pub share: f64,
}

/// The deepest function with half of the time in `weights`, other than `line`'s own and its callers.
/// The user's functions come before those of Python libraries, and those before native ones.
pub fn hottest(trace: &Trace, weights: &[(StackId, i64)], line: Option<StackId>) -> Option<Hot> {
    #[derive(Default)]
    struct Sum {
        ns: i64,
        rank: (bool, bool, usize),
        heaviest: Option<(i64, StackId)>,
    }
    let stacks = &trace.stacks;
    let key = |frame: &Frame| (frame.function, frame.file);
    let above: FxHashSet<_> = stacks.frames(line).map(key).collect();
    let in_python = stacks.site(line).is_some_and(|site| site.is_python);
    let mut sums: FxHashMap<_, Sum> = FxHashMap::default();
    for &(stack, ns) in weights {
        let frames = Vec::from_iter(stacks.callers(Some(stack)));
        let mut seen = FxHashSet::default();
        for (height, &(id, frame)) in frames.iter().enumerate() {
            // `<genexpr>` and an address say nothing, nor does the interpreter's own code.
            let name = trace.name(frame.function);
            let is_named = !name.starts_with('<') && !name.contains("+0x");
            if is_named
                && (frame.is_python || !in_python)
                && !above.contains(&key(frame))
                && seen.insert(key(frame))
            {
                let sum = sums.entry(key(frame)).or_default();
                sum.ns += ns;
                sum.rank = (frame.is_user, frame.is_python, frames.len() - height);
                sum.heaviest = sum.heaviest.max(Some((ns, id)));
            }
        }
    }
    let total_ns: i64 = weights.iter().map(|&(_, ns)| ns).sum();
    let enough = sums.into_values().filter(|sum| 2 * sum.ns >= total_ns);
    let sum = enough.max_by_key(|sum| (sum.rank, sum.heaviest))?;
    Some(Hot {
        stack: sum.heaviest?.1,
        share: sum.ns as f64 / total_ns as f64,
    })
}

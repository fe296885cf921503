//! Follows values backwards through a kernel, to all that they may come from.

use super::flow::Paths;
use super::instruction::{Condition, Constant, Instruction, Origin};
use super::registers::Places;

/// The places whose values matter at some point, each only if its condition holds there.
///
/// Guarded instructions often put an address in a register that holds data otherwise.
#[derive(Clone, Default)]
struct Wanted(Vec<(Option<Condition>, Places)>);

impl Wanted {
    /// Says whether that is news.
    fn add(&mut self, condition: Option<Condition>, places: Places) -> bool {
        let known = self
            .0
            .iter()
            .filter(|(known, _)| known.is_none() || *known == condition);
        if known.fold(places, |rest, &(_, known)| rest.without(known)) == Places::NONE {
            return false;
        }
        match self.0.iter_mut().find(|(known, _)| *known == condition) {
            Some((_, known)) => *known |= places,
            None => self.0.push((condition, places)),
        }
        true
    }
}

/// A search, and what it has come upon.
pub struct Slice<'a> {
    code: &'a [Instruction],
    paths: &'a Paths,
    /// A byte that is loaded from shared memory ends the search.
    stops_at_flags: bool,
    /// For each node, the places whose values before it matter.
    wanted: Vec<Wanted>,
    is_taken: Vec<bool>,
    is_decided: Vec<bool>,
    pending: Vec<usize>,
    has_shared: bool,
    pub constants: Vec<Constant>,
    pub has_atomic: bool,
    /// Or something else that is not followed. That ends the search.
    pub has_data: bool,
}

impl<'a> Slice<'a> {
    /// Asks which bytes of global memory the kernel touches.
    pub fn of_accesses(code: &'a [Instruction], paths: &'a Paths, stops_at_flags: bool) -> Self {
        let count = paths.nodes.len();
        let mut slice = Self {
            code,
            paths,
            stops_at_flags,
            wanted: vec![Wanted::default(); count],
            is_taken: vec![false; count],
            is_decided: vec![false; count],
            pending: Vec::new(),
            has_shared: false,
            constants: Vec::new(),
            has_atomic: false,
            has_data: false,
        };
        for &node in &paths.live {
            if let Some(address) = slice.instruction(node).address {
                slice.want(node, address);
                slice.decide(node);
            }
        }
        slice.finish();
        slice
    }

    fn instruction(&self, node: usize) -> &'a Instruction {
        &self.code[self.paths.nodes[node].instruction]
    }

    fn want_if(&mut self, node: usize, condition: Option<Condition>, places: Places) {
        if self.wanted[node].add(condition, places) {
            self.pending.push(node);
        }
    }

    /// The node reads these, if it runs.
    fn want(&mut self, node: usize, places: Places) {
        self.want_if(node, self.instruction(node).guard, places);
    }

    /// Asks what decides whether this node runs.
    fn decide(&mut self, node: usize) {
        let mut undecided = vec![node];
        while let Some(node) = undecided.pop() {
            if !std::mem::replace(&mut self.is_decided[node], true) {
                let guard = self.instruction(node).guard;
                self.want_if(node, None, guard.map_or(Places::NONE, Condition::place));
                for &branch in &self.paths.nodes[node].deciders {
                    self.want(branch, self.instruction(branch).reads);
                    undecided.push(branch);
                }
            }
        }
    }

    /// Asks what this node computes or stores.
    pub fn add_value(&mut self, node: usize) {
        if std::mem::replace(&mut self.is_taken[node], true) {
            return;
        }
        let instruction = self.instruction(node);
        self.want(node, instruction.reads);
        self.decide(node);
        (self.constants).extend(instruction.constant.filter(|it| it.halves.is_none()));
        match instruction.origin {
            Origin::Computed => {}
            Origin::Atomic => self.has_atomic = true,
            Origin::Data => self.has_data = true,
            Origin::Shared { is_byte: true } if self.stops_at_flags => {}
            // Any thread may have stored it, at any time.
            Origin::Shared { .. } if !std::mem::replace(&mut self.has_shared, true) => {
                for &store in &self.paths.live {
                    if self.instruction(store).shares.is_some() {
                        self.add_value(store);
                    }
                }
            }
            Origin::Shared { .. } => {}
        }
    }

    /// Two arguments that lie side by side are often loaded together.
    fn add_loaded_halves(&mut self, constant: Constant, wanted: Places) {
        for (half, offset) in constant.halves.into_iter().flatten().zip([0, 4]) {
            if half.meets(wanted) {
                self.constants.push(Constant {
                    offset: constant.offset + offset,
                    bytes: constant.bytes.min(4),
                    ..constant
                });
            }
        }
    }

    /// `wanted` matters after this node, if `condition` holds there.
    fn step_back(&mut self, node: usize, condition: Option<Condition>, wanted: Places) {
        let instruction = self.instruction(node);
        let condition = condition.and_then(|it| match it.place().meets(instruction.writes) {
            true => (instruction.restates.filter(|_| instruction.guard.is_none()))
                .map(|same| if it.is_negated { same.opposite() } else { same }),
            false => Some(it),
        });
        let skipped = instruction.guard.map(Condition::opposite);
        if !wanted.meets(instruction.writes) || skipped.is_some() && condition == skipped {
            return self.want_if(node, condition, wanted);
        }
        self.add_value(node);
        if let Some(constant) = instruction.constant {
            self.add_loaded_halves(constant, wanted);
        }
        let untouched = wanted.without(instruction.replaces);
        self.want_if(node, condition, untouched);
        // One thread counts for its warp, and the others take its result.
        if skipped.is_some()
            && condition != instruction.guard
            && instruction.origin != Origin::Atomic
        {
            self.want_if(node, condition.or(skipped), wanted.without(untouched));
        }
    }

    pub fn finish(&mut self) {
        while let Some(later) = self.pending.pop().filter(|_| !self.has_data) {
            for (condition, wanted) in self.wanted[later].0.clone() {
                for &node in &self.paths.nodes[later].before {
                    self.step_back(node, condition, wanted);
                }
            }
        }
    }
}

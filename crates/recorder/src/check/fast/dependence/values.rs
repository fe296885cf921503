//! Settles the branches and guards that a launch's arguments decide by themselves.
//!
//! A library's kernel has paths for every mode and rank. Those that a launch does not take would
//! bring in loads that never run, and arguments that hold whatever was on the caller's stack.

use super::flow::Paths;
use super::instruction::{Condition, Instruction, Operand, Rule};
use super::registers::Places;
use std::collections::BTreeSet;
use std::ops::Range;

/// A value, and a bit for each of [`Settler::sources`] that it comes from.
#[derive(Clone, Copy, PartialEq)]
struct Known(u32, u128);

impl Known {
    fn with(self, other: Self, value: impl Into<u32>) -> Self {
        Self(value.into(), self.1 | other.1)
    }
}

/// What is the same in every thread at some point, by place.
type State = Vec<(Places, Known)>;

struct Settler<'a> {
    /// Gives the bytes at an offset of the arguments' bank, unless they are no plain number.
    argument: &'a dyn Fn(Range<u32>) -> Option<u32>,
    sources: Vec<Range<u32>>,
}

fn value_in(state: &State, place: Places) -> Option<Known> {
    Some(state.iter().find(|known| known.0 == place)?.1)
}

fn truth(state: &State, condition: Condition) -> Option<Known> {
    let Known(value, sources) = match condition.place() {
        Places::NONE => Known(1, 0),
        place => value_in(state, place)?,
    };
    Some(Known(value ^ u32::from(condition.is_negated), sources))
}

/// Whether the instruction runs and, for a branch, is taken.
fn outcome(state: &State, instruction: &Instruction) -> Option<Known> {
    let [guard, other] = [instruction.guard, instruction.branches_if]
        .map(|it| it.map_or(Some(Known(1, 0)), |it| truth(state, it)));
    match (guard, other) {
        (Some(never @ Known(0, _)), _) | (_, Some(never @ Known(0, _))) => Some(never),
        _ => Some(guard?.with(other?, 1u32)),
    }
}

/// Each bit of the result is the table's, at the number that the three bits of the inputs make.
fn look_up(table: u8, [a, b, c]: [Known; 3]) -> Known {
    let row = |row: u8| {
        let pick = |bit: u8, Known(value, _)| if row & bit != 0 { value } else { !value };
        pick(4, a) & pick(2, b) & pick(1, c)
    };
    let rows = (0..8).filter(|row| table >> row & 1 == 1);
    Known(rows.map(row).fold(0, |all, one| all | one), a.1 | b.1 | c.1)
}

impl Settler<'_> {
    fn read(&mut self, bytes: Range<u32>) -> Option<Known> {
        let value = (self.argument)(bytes.clone())?;
        let known = self.sources.iter().position(|source| *source == bytes);
        let source = known.unwrap_or_else(|| {
            self.sources.push(bytes);
            self.sources.len() - 1
        });
        Some(Known(value, 1u128.checked_shl(source as u32)?))
    }

    fn operand(&mut self, state: &State, operand: Operand) -> Option<Known> {
        match operand {
            Operand::Number(number) => Some(Known(number, 0)),
            Operand::Place(place) => value_in(state, place),
            Operand::Argument { offset, bytes } => self.read(offset..offset + bytes),
            Operand::Truth(condition) => truth(state, condition),
        }
    }

    fn result(&mut self, state: &State, rule: Rule) -> Option<Known> {
        let mut get = |operand| self.operand(state, operand);
        Some(match rule {
            Rule::Copy(operand) => get(operand)?,
            Rule::Bits {
                table,
                inputs: [a, b, c],
                is_truth,
            } => {
                let found = look_up(table, [get(a)?, get(b)?, get(c)?]);
                Known(found.0 & if is_truth { 1 } else { !0 }, found.1)
            }
            Rule::Compare {
                relation,
                is_signed,
                sides: [a, b],
                if_equal,
                also,
                is_either,
            } => {
                let compare = || {
                    let (a, b) = (get(a)?, get(b)?);
                    let order = match is_signed {
                        true => (a.0 as i32).cmp(&(b.0 as i32)),
                        false => a.0.cmp(&b.0),
                    };
                    // The relation has a bit each for less, equal and greater.
                    let holds = a.with(b, relation >> (order as i32 + 1) & 1);
                    match if_equal.filter(|_| order.is_eq()) {
                        Some(low_halves) => {
                            truth(state, low_halves).map(|low| low.with(holds, low.0))
                        }
                        None => Some(holds),
                    }
                };
                match [{ compare }(), truth(state, also)] {
                    [Some(enough), _] | [_, Some(enough)] if enough.0 == is_either.into() => enough,
                    [holds, also] => holds?.with(also?, !is_either),
                }
            }
        })
    }

    fn after(&mut self, state: &State, instruction: &Instruction) -> State {
        let runs = instruction
            .guard
            .map_or(Some(Known(1, 0)), |guard| truth(state, guard));
        let mut after = state.clone();
        if runs.is_none_or(|runs| runs.0 == 1) {
            after.retain(|known| !known.0.meets(instruction.writes));
        }
        if let Some(runs @ Known(1, _)) = runs {
            for &(place, rule) in instruction
                .rules
                .iter()
                .filter(|rule| rule.0 != Places::NONE)
            {
                after.extend(
                    self.result(state, rule)
                        .map(|found| (place, found.with(runs, found.0))),
                );
            }
        }
        after
    }
}

/// Keeps what both have, and says whether that has changed `known`.
fn meet(known: &mut Option<State>, more: &State) -> bool {
    let Some(state) = known else {
        *known = Some(more.clone());
        return true;
    };
    let mut has_changed = false;
    state.retain_mut(|(place, value)| {
        let same = value_in(more, *place).filter(|other| other.0 == value.0);
        let both = same.map(|other| value.with(other, other.0));
        has_changed |= both != Some(*value);
        *value = both.unwrap_or(*value);
        both.is_some()
    });
    has_changed
}

/// The code as this launch runs it, and the bytes of the arguments' bank that make it so.
pub fn settle(
    code: &[Instruction],
    paths: &Paths,
    argument: &dyn Fn(Range<u32>) -> Option<u32>,
) -> (Vec<Instruction>, BTreeSet<u32>) {
    let mut settler = Settler {
        argument,
        sources: Vec::new(),
    };
    let mut states: Vec<Option<State>> = vec![None; paths.nodes.len()];
    states[Paths::ENTRY] = Some(State::new());
    let place = |node: usize| (paths.nodes[node].instruction, node);
    let mut pending = BTreeSet::from([place(Paths::ENTRY)]);
    while let Some((at, node)) = pending.pop_first() {
        let (instruction, state) = (&code[at], states[node].as_ref().expect("it was reached"));
        let ways = paths.ways_from(
            node,
            instruction,
            outcome(state, instruction).map(|it| it.0 == 1),
        );
        let after = settler.after(state, instruction);
        pending.extend(
            ways.filter(|&next| meet(&mut states[next], &after))
                .map(place),
        );
    }

    // A function's instruction must come out the same for all its callers.
    let mut outcomes = vec![None; code.len()];
    for (node, state) in paths.nodes.iter().zip(&states) {
        if let Some(state) = state {
            let own = outcome(state, &code[node.instruction]);
            let all = outcomes[node.instruction].get_or_insert(own);
            *all = (all.zip(own).filter(|(a, b)| a.0 == b.0)).map(|(a, b)| a.with(b, a.0));
        }
    }
    let mut used = 0;
    let settled = code
        .iter()
        .zip(outcomes)
        .map(|(instruction, outcome)| match outcome.flatten() {
            None => instruction.clone(),
            Some(Known(value, sources)) => {
                used |= sources;
                if value == 1 {
                    instruction.unconditional()
                } else {
                    Instruction::default()
                }
            }
        });
    let settled = settled.collect();
    let sources = settler.sources.into_iter().zip(0..u128::BITS);
    let sources = sources.filter(|(_, bit)| used >> bit & 1 == 1);
    (settled, sources.flat_map(|(bytes, _)| bytes).collect())
}

//! The paths through a kernel, and which branches decide whether each instruction runs.

use super::instruction::{Flow, Instruction};
use std::collections::BTreeMap;

/// A function's code is copied for each call, so that one caller's values do not reach another.
const MAX_NODES: usize = 200_000;
const MAX_CALL_DEPTH: usize = 8;
/// Every path that ends well ends in this node.
const EXIT: usize = 0;
const NONE: usize = usize::MAX;

/// An instruction, as reached through one chain of calls.
#[derive(Default)]
pub struct Node {
    pub instruction: usize,
    pub before: Vec<usize>,
    after: Vec<usize>,
    /// The branches that have one way on which this must run, and another on which it may not.
    pub deciders: Vec<usize>,
}

/// Paths that end in a trap or never are left out: a launch that takes one leaves no footprint.
pub struct Paths {
    pub nodes: Vec<Node>,
    /// Those from which the kernel can end.
    pub live: Vec<usize>,
}

impl Paths {
    pub const ENTRY: usize = 1;

    /// Where a thread may go from this node, given whether its conditions hold.
    pub fn ways_from(
        &self,
        node: usize,
        instruction: &Instruction,
        holds: Option<bool>,
    ) -> impl Iterator<Item = usize> {
        let all = &self.nodes[node].after[..];
        let ways = match holds.filter(|_| instruction.falls_through_too()) {
            Some(false) => &all[all.len() - 1..],
            Some(true) if !instruction.is_erratic => &all[..all.len() - 1],
            _ => all,
        };
        ways.iter().copied().filter(|&next| next != EXIT)
    }

    /// `tables` has the targets of each indirect branch. None for code that cannot be followed.
    pub fn of(code: &[Instruction], tables: &BTreeMap<usize, Vec<usize>>) -> Option<Self> {
        let mut nodes = vec![Node::default(), Node::default()];
        // A chain of calls is its caller's chain, where to return, and its depth.
        let mut chains = vec![(NONE, NONE, 0)];
        let mut known = BTreeMap::from([((0, 0), Self::ENTRY)]);
        let mut pending = vec![(Self::ENTRY, 0)];
        while let Some((node, chain)) = pending.pop() {
            let at = nodes[node].instruction;
            let instruction = code.get(at)?;
            let away = |distance| (at + 1).checked_add_signed(distance as isize);
            let (caller, return_to, depth) = chains[chain];
            let mut targets = match instruction.flow {
                Flow::Next => vec![(chain, at + 1)],
                Flow::Jump(distance) => vec![(chain, away(distance)?)],
                Flow::Table => tables.get(&at)?.iter().map(|&to| (chain, to)).collect(),
                Flow::Call(distance) if depth < MAX_CALL_DEPTH => {
                    chains.push((chain, at + 1, depth + 1));
                    vec![(chains.len() - 1, away(distance)?)]
                }
                Flow::Return if depth > 0 => vec![(caller, return_to)],
                Flow::Call(_) | Flow::Return => return None,
                // The only far function that is allowed is that of a failed assertion.
                Flow::Exit | Flow::Trap | Flow::FarCall => Vec::new(),
            };
            targets.extend(instruction.falls_through_too().then_some((chain, at + 1)));
            let mut after = Vec::from_iter((instruction.flow == Flow::Exit).then_some(EXIT));
            for (chain, instruction) in targets {
                after.push(*known.entry((chain, instruction)).or_insert_with(|| {
                    pending.push((nodes.len(), chain));
                    nodes.push(Node {
                        instruction,
                        ..Node::default()
                    });
                    nodes.len() - 1
                }));
            }
            after.iter().for_each(|&next| nodes[next].before.push(node));
            nodes[node].after = after;
            if nodes.len() > MAX_NODES {
                return None;
            }
        }
        Some(Self::with_deciders(nodes))
    }

    fn with_deciders(mut nodes: Vec<Node>) -> Self {
        let mut live = backwards_from_exit(&nodes);
        let rejoins_at = post_dominators(&nodes, &live);
        live.retain(|&node| node != EXIT);
        for &branch in &live {
            for mut node in nodes[branch].after.clone() {
                while rejoins_at[node] != NONE && node != rejoins_at[branch] {
                    nodes[node].deciders.push(branch);
                    node = rejoins_at[node];
                }
            }
        }
        Self { nodes, live }
    }
}

/// The nodes that reach the exit, in reverse postorder of a walk from it.
fn backwards_from_exit(nodes: &[Node]) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; nodes.len()]);
    let mut stack = vec![(EXIT, nodes[EXIT].before.iter())];
    while let Some((node, rest)) = stack.last_mut() {
        match rest.find(|&&earlier| !std::mem::replace(&mut is_seen[earlier], true)) {
            Some(&earlier) => stack.push((earlier, nodes[earlier].before.iter())),
            None => {
                order.push(*node);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

/// For each node of `order`, the first that all its paths to the exit pass. The method is that of
/// Cooper, Harvey and Kennedy.
fn post_dominators(nodes: &[Node], order: &[usize]) -> Vec<usize> {
    let (mut rank, mut parent) = (vec![NONE; nodes.len()], vec![NONE; nodes.len()]);
    (0..).zip(order).for_each(|(at, &node)| rank[node] = at);
    parent[EXIT] = EXIT;
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for &node in &order[1..] {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    let further = if rank[a] > rank[b] { &mut a } else { &mut b };
                    *further = parent[*further];
                }
                a
            };
            let known = nodes[node]
                .after
                .iter()
                .filter(|&&next| parent[next] != NONE);
            let found = known.copied().reduce(common).unwrap_or(NONE);
            is_settled &= std::mem::replace(&mut parent[node], found) == found;
        }
    }
    parent
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Whether the exit can be reached from `from` without passing `avoided`.
    fn escapes(nodes: &[Node], from: usize, avoided: usize) -> bool {
        let (mut seen, mut pending) = (vec![avoided], vec![from]);
        while let Some(node) = pending.pop() {
            if !seen.contains(&node) {
                seen.push(node);
                pending.extend(&nodes[node].after);
            }
        }
        seen[1..].contains(&EXIT)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn deciders_are_as_they_are_defined(steps in prop::collection::vec((0..6, 0..13i64, any::<bool>()), 12)) {
            let instruction = |(at, &(kind, target, is_erratic))| Instruction {
                flow: match kind {
                    0 => Flow::Exit,
                    1 => Flow::Trap,
                    2 => Flow::Next,
                    _ => Flow::Jump(target - at - 1),
                },
                is_erratic,
                ..Instruction::default()
            };
            let code = Vec::from_iter((0..).zip(steps.iter().chain(&[(0, 0, false)])).map(instruction));
            let Paths { nodes, live } = Paths::of(&code, &BTreeMap::new()).unwrap();
            for &node in &live {
                for &branch in &live {
                    let ways = nodes[branch].after.iter().filter(|&&way| escapes(&nodes, way, NONE));
                    let may_avoid = Vec::from_iter(ways.map(|&way| escapes(&nodes, way, node)));
                    let decides = may_avoid.contains(&true) && may_avoid.contains(&false);
                    prop_assert_eq!(nodes[node].deciders.contains(&branch), decides);
                }
            }
        }
    }
}

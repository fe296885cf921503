//! A vector clock whose copies share what they have in common.
//!
//! It is a radix tree over lanes. A copy costs nothing and a join skips shared subtrees, so ten
//! thousand streams cost little more than ten.

use super::graph::{Lane, Node};
use std::rc::Rc;

const LEAF_BITS: u32 = 5;
const BRANCH_BITS: u32 = 4;
const LEAF: usize = 1 << LEAF_BITS;
const BRANCH: usize = 1 << BRANCH_BITS;

/// An operation, as clocks know it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub node: Node,
    pub lane: Lane,
}

#[derive(Clone)]
enum Tree {
    /// One past the last known node of each lane.
    Leaf([Node; LEAF]),
    Branch([Link; BRANCH]),
}

type Link = Option<Rc<Tree>>;

/// How far each lane is known to have come.
#[derive(Clone)]
pub struct Clock {
    root: Link,
    height: u32,
}

fn child_at(lane: Lane, height: u32) -> usize {
    (lane as usize >> (LEAF_BITS + BRANCH_BITS * (height - 1))) % BRANCH
}

impl Clock {
    /// Only clocks made for the same number of lanes can be joined.
    pub fn new(lanes: Lane) -> Self {
        let bits = Lane::BITS - lanes.saturating_sub(1).leading_zeros();
        Self {
            root: None,
            height: bits.saturating_sub(LEAF_BITS).div_ceil(BRANCH_BITS),
        }
    }

    #[inline]
    pub fn knows(&self, stamp: Stamp) -> bool {
        let (mut link, mut height) = (&self.root, self.height);
        loop {
            match link.as_deref() {
                None => return false,
                Some(Tree::Leaf(ends)) => return ends[stamp.lane as usize % LEAF] > stamp.node,
                Some(Tree::Branch(children)) => link = &children[child_at(stamp.lane, height)],
            }
            height -= 1;
        }
    }

    /// `stamp` must be the latest of its lane.
    pub fn advance(&mut self, stamp: Stamp) {
        let (mut link, mut height) = (&mut self.root, self.height);
        loop {
            let tree = link.get_or_insert_with(|| match height {
                0 => Rc::new(Tree::Leaf([0; LEAF])),
                _ => Rc::new(Tree::Branch(Default::default())),
            });
            match Rc::make_mut(tree) {
                Tree::Leaf(ends) => return ends[stamp.lane as usize % LEAF] = stamp.node + 1,
                Tree::Branch(children) => link = &mut children[child_at(stamp.lane, height)],
            }
            height -= 1;
        }
    }

    /// Returns whether `other` knew something new.
    pub fn join(&mut self, other: &Self) -> bool {
        join(&mut self.root, &other.root)
    }
}

fn is_shared(a: &Link, b: &Link) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}

fn exceeds(a: &[Node; LEAF], b: &[Node; LEAF]) -> bool {
    a.iter().zip(b).fold(false, |any, (a, b)| any | (a > b))
}

fn join(link: &mut Link, other: &Link) -> bool {
    let Some(theirs) = other.as_ref().filter(|_| !is_shared(link, other)) else {
        return false;
    };
    let Some(ours) = link else {
        *link = other.clone();
        return true;
    };
    if let (Tree::Leaf(a), Tree::Leaf(b)) = (&**ours, &**theirs) {
        let grows = exceeds(b, a);
        if !exceeds(a, b) {
            *ours = theirs.clone();
            return grows;
        } else if !grows {
            return false;
        }
    }
    match (Rc::make_mut(ours), &**theirs) {
        (Tree::Leaf(a), Tree::Leaf(b)) => {
            a.iter_mut().zip(b).for_each(|(a, &b)| *a = b.max(*a));
            true
        }
        (Tree::Branch(a), Tree::Branch(b)) => {
            let grew = a
                .iter_mut()
                .zip(b)
                .fold(false, |grew, (a, b)| join(a, b) | grew);
            if a.iter().zip(b).all(|(a, b)| is_shared(a, b)) {
                *ours = theirs.clone();
            }
            grew
        }
        _ => unreachable!("clocks of different heights"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeMap;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn agrees_with_plain_maps(
            lanes in prop_oneof![1..40u32, 500..20_000u32],
            moves in prop::collection::vec((0..4usize, 0..8usize, any::<u32>()), 0..120),
        ) {
            let mut clocks = vec![Clock::new(lanes); 4];
            let mut maps = vec![BTreeMap::<Lane, Node>::new(); 4];
            let mut stamps = Vec::new();
            for (node, (to, from, lane)) in (0..).zip(moves) {
                if from < 4 {
                    let before = maps[to].clone();
                    for (lane, node) in maps[from].clone() {
                        let known = maps[to].entry(lane).or_insert(node);
                        *known = node.max(*known);
                    }
                    let other = clocks[from].clone();
                    prop_assert_eq!(clocks[to].join(&other), maps[to] != before);
                } else {
                    let stamp = Stamp { node, lane: lane % lanes };
                    clocks[to].advance(stamp);
                    maps[to].insert(stamp.lane, node);
                    stamps.push(stamp);
                }
            }
            for (clock, map) in clocks.iter().zip(&maps) {
                for &stamp in &stamps {
                    prop_assert_eq!(clock.knows(stamp), map.get(&stamp.lane) >= Some(&stamp.node));
                }
            }
        }
    }
}

//! Unwinds the native stack, and remembers how.
//!
//! A real unwind costs more than the CUDA call that it describes. But from a given stack pointer,
//! each return address decides where on the stack the next one lies. So every thread keeps a trie
//! of the stacks that it has seen: a node names a slot, and the value found there picks the child.
//! A known stack then costs one load per frame.
//!
//! A frame of variable size can move the slots after it. The values then fail to match, and the
//! stack is unwound for real and learnt again.

use super::modules;
use crate::journal;
use crate::per_thread::per_thread;
use rustc_hash::FxHashMap;
use std::ffi::{c_int, c_void};

const MAX_FRAMES: usize = 128;
const MAX_NODES: usize = 50_000;
const WORD: usize = size_of::<usize>();
/// In place of a slot, at the end of a stack.
const END: usize = 0;
/// The same, if a library on it may be unloaded. Only such a stack pays for asking the loader.
const END_WHILE_LOADED: usize = 1;

#[derive(Clone, Copy, Default)]
struct Node {
    /// Where the next return address lies, or one of the two ends.
    slot: usize,
    /// The child that was taken last, which spares the hash lookup, and the value that leads to it.
    hot_value: usize,
    hot_child: u32,
    /// At the end of a stack, its id in the trace.
    stack: u32,
}

/// Node 0 is the root, whose children are keyed by stack pointer.
struct Trie {
    nodes: Vec<Node>,
    children: FxHashMap<(u32, usize), u32>,
    /// The count at which all of it was learnt.
    unloads: u64,
}

impl Default for Trie {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            children: FxHashMap::default(),
            unloads: 0,
        }
    }
}

#[derive(Clone, Copy)]
struct Return {
    address: usize,
    /// The lowest address of the frame that it returns to.
    frame_start: usize,
    /// The frame was interrupted by a signal, so `address` is the instruction itself.
    is_exact: bool,
}

per_thread! { fn with_trie: Trie = Trie::default(); }

#[inline(never)]
pub fn capture() -> u32 {
    let marker = 0u8;
    let stack_pointer = std::hint::black_box(&raw const marker) as usize;
    with_trie(|trie| {
        // SAFETY: the trie is this thread's, and `stack_pointer` is in this frame.
        unsafe { trie.recall(stack_pointer) }
            .unwrap_or_else(|| trie.unwind_and_learn(stack_pointer))
    })
}

impl Trie {
    /// # Safety
    /// The trie was learnt on this thread, and `stack_pointer` lies in a live frame.
    #[inline]
    unsafe fn recall(&mut self, stack_pointer: usize) -> Option<u32> {
        let (mut parent, mut value) = (0, stack_pointer);
        let mut node = &mut self.nodes[0];
        loop {
            if node.hot_value != value || node.hot_child == 0 {
                std::hint::cold_path();
                node.hot_child = *self.children.get(&(parent, value))?;
                node.hot_value = value;
            }
            parent = node.hot_child;
            node = &mut self.nodes[parent as usize];
            if node.slot <= END_WHILE_LOADED {
                return (node.slot == END || self.unloads == modules::unloads())
                    .then_some(node.stack);
            }
            // SAFETY: all frames so far matched, so the slot lies in the next live one.
            value = unsafe { (node.slot as *const usize).read_volatile() };
        }
    }

    #[cold]
    #[inline(never)]
    fn unwind_and_learn(&mut self, stack_pointer: usize) -> u32 {
        let mut returns = unwind();
        returns.retain(|frame| frame.frame_start > stack_pointer);
        let instruction = |frame: &Return| frame.address - usize::from(!frame.is_exact);
        let unloads = modules::unloads();
        if self.unloads != unloads || self.nodes.len() > MAX_NODES {
            *self = Self {
                unloads,
                ..Self::default()
            };
        }
        let locate = |frame| modules::locate(instruction(frame), unloads);
        let places: Vec<_> = returns.iter().rev().map(locate).collect();
        let stack = journal::intern_stack(0, places.iter().filter_map(|place| place.frame));
        if let Some(mut slots) = slots_of(&returns, stack_pointer) {
            let may_unload = places.iter().any(|place| place.may_unload);
            slots.push((if may_unload { END_WHILE_LOADED } else { END }, 0));
            self.learn(stack_pointer, &slots, stack);
        }
        stack
    }

    fn learn(&mut self, stack_pointer: usize, slots: &[(usize, usize)], stack: u32) {
        let (mut parent, mut value) = (0, stack_pointer);
        for &(slot, next_value) in slots {
            let known = self.children.get(&(parent, value)).copied();
            let child = known
                .filter(|&child| self.nodes[child as usize].slot == slot)
                .unwrap_or_else(|| {
                    self.nodes.push(Node {
                        slot,
                        stack,
                        ..Node::default()
                    });
                    self.nodes.len() as u32 - 1
                });
            self.children.insert((parent, value), child);
            self.nodes[parent as usize].hot_child = 0;
            (parent, value) = (child, next_value);
        }
    }
}

/// Each return address with the slot that holds it, unless a signal frame hides one.
fn slots_of(returns: &[Return], stack_pointer: usize) -> Option<Vec<(usize, usize)>> {
    let mut floor = stack_pointer.next_multiple_of(WORD);
    let slot_of = |frame: &Return| {
        let mut callee_frame = (std::mem::replace(&mut floor, frame.frame_start)
            ..frame.frame_start)
            .step_by(WORD)
            .rev();
        // SAFETY: these are words of a live frame; x86-64 has the address in the very first.
        let slot = callee_frame
            .find(|&slot| unsafe { (slot as *const usize).read_volatile() } == frame.address)?;
        Some((slot, frame.address))
    };
    if returns.iter().any(|frame| frame.is_exact) {
        return None;
    }
    returns.iter().map(slot_of).collect()
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_exact: *mut c_int) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Innermost first.
fn unwind() -> Vec<Return> {
    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    extern "C" fn step(context: *mut c_void, returns: *mut c_void) -> c_int {
        let mut is_exact = 0;
        // SAFETY: the unwinder passes its context and the vector that we gave it.
        let (address, frame_start, returns) = unsafe {
            (
                _Unwind_GetIPInfo(context, &mut is_exact),
                _Unwind_GetCFA(context),
                &mut *returns.cast::<Vec<Return>>(),
            )
        };
        if address != 0 {
            returns.push(Return {
                address,
                frame_start,
                is_exact: is_exact != 0,
            });
        }
        if address == 0 || returns.len() == MAX_FRAMES {
            STOP
        } else {
            GO_ON
        }
    }
    let mut returns: Vec<Return> = Vec::with_capacity(MAX_FRAMES);
    // SAFETY: `returns` outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut returns).cast()) };
    returns
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::hint::black_box;

    /// What the trie recalls, if anything, and what a real unwind finds, from one and the same frame.
    #[inline(never)]
    fn both(trie: &mut Trie) -> (Option<u32>, u32) {
        let marker = 0u8;
        let stack_pointer = black_box(&raw const marker) as usize;
        (
            // SAFETY: as in `capture`.
            unsafe { trie.recall(stack_pointer) },
            trie.unwind_and_learn(stack_pointer),
        )
    }

    /// Takes a route through call sites and frames of different sizes.
    #[inline(never)]
    fn descend<const PADDING: usize>(route: &[u8], trie: &mut Trie) -> (Option<u32>, u32) {
        black_box(&[0u8; PADDING].map(black_box));
        black_box(match route.split_first() {
            None => both(trie),
            Some((0, rest)) => descend::<8>(rest, trie),
            Some((1, rest)) => black_box(descend::<8>(black_box(rest), trie)),
            Some((_, rest)) => descend::<200>(rest, trie),
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_recalled_stack_is_the_unwound_one(routes in prop::collection::vec(prop::collection::vec(0u8..3, 0..5), 1..30)) {
            let mut trie = Trie::default();
            for (index, route) in routes.iter().chain(&routes).enumerate() {
                let (recalled, unwound) = descend::<8>(route, &mut trie);
                prop_assert!(recalled.is_some() || index < routes.len());
                prop_assert_eq!(recalled.unwrap_or(unwound), unwound);
            }
        }
    }
}

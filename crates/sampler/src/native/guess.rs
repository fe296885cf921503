//! Reads a stack inwards from its top, for a thread whose registers we do not have.
//!
//! Each return address says how large its caller's frame is, and so where the next one out must
//! lie. The longest such chain from the thread's start holds all of the true stack. It may go on
//! into calls that have returned, since nothing erases those.

use super::file::{Call, Files, FrameEnd};
use super::space::{AddressSpace, NativeFrame};
use crate::memory::word_at;

/// How much of the stack is read, if there is that much.
const DEPTHS: [usize; 3] = [64 << 10, 16 << 10, 4 << 10];
/// Besides its locals, a frame has saved registers, arguments and padding.
const FRAME_SLACK: usize = 256;

struct Link {
    /// Where its return address lies.
    slot: usize,
    frame: NativeFrame,
    call: Call,
    caller: Option<usize>,
    depth: usize,
}

/// Innermost first.
pub fn guess(space: &mut AddressSpace, files: &mut Files, top: usize) -> Vec<NativeFrame> {
    let read = |depth| space.memory.vector((top & !7).checked_sub(depth)?, depth);
    let stack = DEPTHS.into_iter().find_map(read).unwrap_or_default();
    let mut links: Vec<Link> = Vec::new();
    for slot in (0..stack.len() / 8).rev().map(|index| index * 8) {
        if let Some(word @ 1..) = word_at(&stack, slot)
            && let Some((frame, call)) = space.call_to_return_to(files, word)
            && let Some(caller) = caller_among(&links, slot, &frame)
        {
            links.push(Link {
                slot,
                frame,
                call,
                caller,
                depth: caller.map_or(0, |caller| links[caller].depth + 1),
            });
        }
    }
    let deepest = links.iter().rev().max_by_key(|link| link.depth);
    let chain = std::iter::successors(deepest, |link| Some(&links[link.caller?]));
    // A function that calls nothing leaves no return address of its own.
    let callee = deepest.and_then(|link| match link.call {
        Call::Direct(target) => space.frame_at(files, target.wrapping_add(link.frame.bias)),
        Call::Indirect => None,
    });
    let mut frames = Vec::from_iter(callee.into_iter().chain(chain.map(|link| link.frame)));
    // Libraries' frames are the likeliest to be stale, and would take the blame for the user's code.
    // The outermost frame is the C library's, wherever it is linked.
    let inner = frames.split_last().map_or(&[][..], |(_, inner)| inner);
    let first_users = inner.iter().position(|frame| frame.is_users);
    frames.drain(..first_users.unwrap_or(0));
    frames
}

/// `Some(None)` for the thread's outermost frame.
fn caller_among(links: &[Link], slot: usize, frame: &NativeFrame) -> Option<Option<usize>> {
    let rule = frame.rule?;
    let slots = match rule.frame {
        FrameEnd::Never => return Some(None),
        FrameEnd::AboveSp(size) => slot + size..=slot + size,
        FrameEnd::AboveFp { locals, .. } => slot + locals + 16..=slot + locals + FRAME_SLACK,
        FrameEnd::Unknown => slot + 8..=slot + FRAME_SLACK,
    };
    let calls_it = |link: &Link| match link.call {
        Call::Direct(target) => (link.frame.bias, target) == (frame.bias, rule.function),
        Call::Indirect => true,
    };
    let is_caller = |link: &Link| slots.contains(&link.slot) && calls_it(link);
    links.iter().rposition(is_caller).map(Some)
}

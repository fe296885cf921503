//! Walks a stack outwards from a thread's registers.
//!
//! `/proc` gives no frame pointer for a thread that sleeps, and some code has no unwind table. So
//! where a rule cannot be followed, the stack is searched for the next return address.

use super::file::{Files, FrameEnd, Rule};
use super::space::{AddressSpace, NativeFrame};
use crate::memory::Snapshot;

/// Of a deeper stack, the innermost are kept.
const MAX_FRAMES: usize = 256;
const SEARCH_BYTES: usize = 16 << 10;

/// What unwinding needs of a thread's registers.
#[derive(Clone, Copy)]
pub struct Registers {
    pub pc: usize,
    pub sp: usize,
    pub fp: Option<usize>,
}

/// One walk.
pub struct Unwinder<'a> {
    pub space: &'a mut AddressSpace,
    pub files: &'a mut Files,
    pub snapshot: Snapshot<'a>,
}

impl Unwinder<'_> {
    /// The frames that lie wholly below `limit` on the stack, innermost first.
    pub fn unwind(mut self, registers: Registers, limit: usize) -> Vec<NativeFrame> {
        let Registers {
            pc: mut address,
            mut sp,
            mut fp,
        } = registers;
        let mut frames = Vec::new();
        for _ in 0..MAX_FRAMES {
            if !self.space.is_code(address) {
                self.space.expect_more();
            }
            let frame = self.space.frame_at(self.files, address);
            let rule = frame.and_then(|frame| frame.rule);
            let end = self.end_of_frame(rule, sp, fp);
            if end.is_some_and(|end| end > limit) {
                break;
            }
            frames.extend(frame);
            let Some(end) = end else { break };
            let Some(returns_to @ 1..) = self.snapshot.word(end - 8, 0) else {
                break;
            };
            fp = match rule.filter(|rule| rule.frame != FrameEnd::Unknown) {
                Some(rule) => match rule.saved_fp.map(|offset| end.wrapping_add_signed(offset)) {
                    // Below the stack pointer, an epilogue has restored it already.
                    Some(saved) if saved >= sp => self.snapshot.word(saved, 0),
                    _ => fp,
                },
                None => None,
            };
            (address, sp) = (returns_to - 1, end);
        }
        frames
    }

    fn end_of_frame(&mut self, rule: Option<Rule>, sp: usize, fp: Option<usize>) -> Option<usize> {
        let end = match (rule.map_or(FrameEnd::Unknown, |rule| rule.frame), fp) {
            (FrameEnd::Never, _) => None,
            (FrameEnd::AboveSp(offset), _) => sp.checked_add(offset),
            (FrameEnd::AboveFp { offset, .. }, Some(fp)) if fp >= sp => fp.checked_add(offset),
            (FrameEnd::AboveFp { locals, .. }, _) => self.search(sp.checked_add(locals)?),
            (FrameEnd::Unknown, _) => self.search(sp),
        };
        end.filter(|&end| end > sp && end >= 8)
    }

    /// The end of the first frame above `from` whose caller's frame holds up too.
    fn search(&mut self, from: usize) -> Option<usize> {
        for slot in (from & !7..from.checked_add(SEARCH_BYTES)?).step_by(8) {
            let word = self.snapshot.word(slot, 0)?;
            let holds_up = match self.frame_end_of_caller(word) {
                Some(FrameEnd::AboveSp(size)) => {
                    let next = self.snapshot.word(slot, size);
                    next.is_some_and(|next| self.frame_end_of_caller(next).is_some())
                }
                other => other.is_some(),
            };
            if holds_up {
                return Some(slot + 8);
            }
        }
        None
    }

    fn frame_end_of_caller(&mut self, returns_to: usize) -> Option<FrameEnd> {
        let (frame, _) = self.space.call_to_return_to(self.files, returns_to)?;
        Some(frame.rule?.frame)
    }
}

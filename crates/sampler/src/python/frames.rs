//! Follows a thread's frames, which may be changing under us.

use super::code::Codes;
use crate::memory::{Snapshot, word_at};
use crate::output::Output;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use streamscope_cpython::layout::*;
use streamscope_cpython::runtime::{FRAME_GENERATOR, FRAME_STATE, Runtime};

/// Of a deeper stack, the innermost are kept.
const MAX_FRAMES: usize = 1024;
/// A thread that runs no Python points to a `_PyCFrame` within its own state.
const STATE_SIZE: usize = 1024;

/// The thread moved while it was read, and what was read makes no sense.
#[derive(Clone, Copy, PartialEq)]
pub struct Torn;

/// The Python frames of a thread.
#[derive(Clone, Copy)]
pub struct PythonStack {
    pub stack: u32,
    /// A hash of the instruction that each frame is at.
    pub place: u64,
    /// An address in the native frame that runs the innermost of them.
    pub c_frame: usize,
}

#[derive(Hash)]
struct RawFrame {
    code: usize,
    byte_offset: i64,
    is_generator: bool,
}

/// `state` is a copy of the thread's state at `address`. None if it runs no Python.
pub fn read(
    address: usize,
    state: &[u8],
    runtime: &Runtime,
    codes: &mut Codes,
    output: &mut Output,
) -> Result<Option<PythonStack>, Torn> {
    let mut snapshot = Snapshot::new(codes.memory);
    let (frames, c_frame) = walk(address, state, runtime, &mut snapshot).ok_or(Torn)?;
    // A generator forgets its caller when it yields.
    if frames.last().is_some_and(|frame| frame.is_generator) && frames.len() < MAX_FRAMES / 2 {
        return Err(Torn);
    }
    let addresses = Vec::from_iter(frames.iter().map(|frame| frame.code));
    codes.load(&addresses, output).ok_or(Torn)?;
    let mut stack = 0;
    for frame in frames.iter().rev() {
        let code = codes.get(frame.code).ok_or(Torn)?;
        if !code.offsets.contains(&frame.byte_offset) {
            return Err(Torn);
        }
        // A traceback too leaves out a frame that is still being set up.
        if frame.is_generator || frame.byte_offset >= code.first_traceable {
            stack = output.stack(stack, code.frame_at(frame.byte_offset));
        }
    }
    Ok((stack != 0).then(|| PythonStack {
        stack,
        place: FxBuildHasher.hash_one(&frames),
        c_frame,
    }))
}

/// The frames, innermost first, and [`PythonStack::c_frame`].
fn walk(
    address: usize,
    state: &[u8],
    runtime: &Runtime,
    snapshot: &mut Snapshot,
) -> Option<(Vec<RawFrame>, usize)> {
    let layout = &runtime.layout;
    let mut c_frame = runtime.thread_cframe.and_then(|at| word_at(state, at));
    let mut frame = word_at(state, layout.thread_frame)?;
    if let Some(offset) = layout.cframe_frame {
        let is_idle = frame.wrapping_sub(address) < STATE_SIZE;
        frame = (snapshot.word(frame, offset)).filter(|&frame| frame != 0 || is_idle)?;
    }
    let mut frames = Vec::new();
    for _ in 0..MAX_FRAMES {
        if frame == 0 {
            break;
        }
        match read_frame(frame, layout, snapshot)? {
            Some(read) => frames.push(read),
            None => drop(c_frame.get_or_insert(frame)),
        }
        frame = snapshot.word(frame, layout.frame_caller)?;
    }
    Some((frames, c_frame.unwrap_or(usize::MAX)))
}

/// `Some(None)` for a frame of the interpreter's own, which lies on the native stack.
fn read_frame(frame: usize, layout: &Layout, snapshot: &mut Snapshot) -> Option<Option<RawFrame>> {
    let code = snapshot.word(frame, layout.frame_code)? & !REFERENCE_TAG;
    let (byte_offset, is_generator) = match layout.position {
        // A generator that has ended has forgotten its caller, and that it was one.
        Position::Index(_) if snapshot.array(frame, FRAME_STATE)? != [0] => return None,
        Position::Index(index) => (
            2 * i64::from(i32::from_ne_bytes(snapshot.array(frame, index)?)),
            snapshot.word(frame, FRAME_GENERATOR)? != 0,
        ),
        Position::Pointer {
            instruction, owner, ..
        } => {
            let [owner] = snapshot.array(frame, owner)?;
            if owner >= FIRST_INTERNAL_OWNER {
                return (owner <= LAST_INTERNAL_OWNER).then_some(None);
            }
            let mut first = code.wrapping_add(layout.code_size);
            if let Some(copies) = layout.thread_copies
                && let number @ 1.. =
                    i32::from_ne_bytes(snapshot.array(frame, copies.frame_number)?)
            {
                let table = snapshot.word(code, copies.code_table)?;
                first = snapshot.word(table, COPIES_FIRST + 8 * number as usize)?;
            }
            let offset = snapshot.word(frame, instruction)?.wrapping_sub(first);
            (offset as i64, owner == OWNED_BY_GENERATOR)
        }
    };
    Some(Some(RawFrame {
        code,
        byte_offset,
        is_generator,
    }))
}

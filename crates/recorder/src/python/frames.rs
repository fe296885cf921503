//! Reads the calling thread's Python frames, without the GIL.
//!
//! Only a thread itself changes its frames, and this one is busy calling us. Each frame keeps its
//! code object alive, and what we read of that never changes. Nothing here counts a reference or
//! allocates in the interpreter.

use super::api::{self, Api};
use super::layout::*;
use super::shutdown::{self, Reading};
use super::text::Text;
use crate::ffi::{c_array, c_text};
use crate::journal;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use streamscope_cpython::lines::Lines;
use streamscope_format::{Frame, NoticeKind};

/// Of a deeper stack, the innermost are kept.
const MAX_FRAMES: usize = 512;

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// A running Python whose frames we can read.
pub struct Interpreter {
    api: &'static Api,
    layout: Layout,
}

/// An instruction. Equal places have the same function, file and line.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    code: usize,
    identity: u64,
    byte_offset: i32,
}

impl Place {
    /// Adds the place to a hash, well enough mixed to stand for a whole stack.
    #[inline(always)]
    pub fn mix_into(self, hash: u64) -> u64 {
        let fold = |left: u64, right: u64| {
            let product = u128::from(left) * u128::from(right);
            product as u64 ^ (product >> 64) as u64
        };
        let instruction = (self.code as u64).wrapping_add(self.byte_offset as u64);
        let own = fold(
            instruction ^ 0x243f_6a88_85a3_08d3,
            self.identity ^ 0x1319_8a2e_0370_7344,
        );
        fold(hash ^ own, 0x9e37_79b9_7f4a_7c15)
    }
}

pub fn attach() {
    let Some(api) = api::get().filter(|_| INTERPRETER.get().is_none()) else {
        return;
    };
    match layout_of(api) {
        Ok(layout) => {
            if INTERPRETER.set(Interpreter { api, layout }).is_ok() {
                shutdown::watch(api);
            }
        }
        Err(interpreter) => journal::notice(
            NoticeKind::Limitation,
            format!(
                "call sites are native frames, not Python lines: this is {interpreter}, and only \
                 {READABLE} can be read"
            ),
        ),
    }
}

fn layout_of(api: &Api) -> Result<Layout, String> {
    // SAFETY: the version is a static string, which may be asked for at any time.
    let banner = unsafe { c_text((api.Py_GetVersion)()) };
    let version = banner.split(' ').next().unwrap_or_default();
    let is_free_threaded = api::symbol(c"_Py_MergeZeroLocalRefcount").is_some();
    if api::symbol(c"_Py_NegativeRefcount").is_some() {
        return Err(format!("a debug build of Python {version}"));
    }
    let layout =
        Layout::of(version, is_free_threaded).ok_or_else(|| format!("Python {version}"))?;
    // SAFETY: a type object is far larger than this offset in every build.
    if unsafe { field::<usize>(api.PyCode_Type, layout.past_header(TYPE_BASIC_SIZE)) }
        != layout.code_size
    {
        return Err(format!("a modified Python {version}"));
    }
    Ok(layout)
}

/// Whether the program runs in an interpreter whose objects we can read.
pub fn is_understood() -> bool {
    INTERPRETER.get().is_some()
}

/// As [`Layout::past_header`].
#[inline]
pub fn past_header(offset: usize) -> usize {
    (INTERPRETER.get()).map_or(offset, |interpreter| interpreter.layout.past_header(offset))
}

#[inline]
pub fn interpreter() -> Option<&'static Interpreter> {
    INTERPRETER.get()
}

impl Interpreter {
    /// Keeps this thread's frames from being freed, if the interpreter still runs.
    #[inline]
    pub fn begin_reading(&self) -> Option<Reading> {
        Reading::begin(self.api)
    }

    /// Visits this thread's places, innermost first. They can be described while `_reading` lives.
    #[inline(always)]
    pub fn for_each_place(&self, _reading: &Reading, mut visit: impl FnMut(Place)) {
        let layout = &self.layout;
        // SAFETY: the state and its frames are this thread's own, and laid out as `layout` says.
        unsafe {
            let thread = (self.api.PyGILState_GetThisThreadState)();
            let follow = |object, offset| {
                if object == 0 {
                    0
                } else {
                    field(object, offset)
                }
            };
            let mut frame: usize = follow(thread, layout.thread_frame);
            if let Some(offset) = layout.cframe_frame {
                frame = follow(frame, offset);
            }
            let mut visited = 0;
            while frame != 0 && visited < MAX_FRAMES {
                if let Some(place) = self.place_of(frame) {
                    visit(place);
                    visited += 1;
                }
                frame = field(frame, layout.frame_caller);
            }
        }
    }

    /// None for the frames that a traceback leaves out too.
    ///
    /// # Safety
    /// The frame is one of this thread's.
    #[inline(always)]
    unsafe fn place_of(&self, frame: usize) -> Option<Place> {
        let layout = &self.layout;
        // SAFETY: the caller's promise. The owner is looked at first, as internal frames have no code.
        unsafe {
            let code = field::<usize>(frame, layout.frame_code) & !REFERENCE_TAG;
            let byte_offset = match layout.position {
                Position::Index(index) => field::<i32>(frame, index) * 2,
                Position::Pointer {
                    instruction,
                    owner,
                    code_first_traceable,
                } => {
                    let owner: u8 = field(frame, owner);
                    if owner >= FIRST_INTERNAL_OWNER
                        || code == 0
                        || field::<usize>(code, layout.past_header(OBJECT_TYPE))
                            != self.api.PyCode_Type
                    {
                        return None;
                    }
                    let offset = field::<usize>(frame, instruction)
                        .wrapping_sub(instructions_of(frame, code, layout))
                        as i32;
                    if owner != OWNED_BY_GENERATOR && offset / 2 < field(code, code_first_traceable)
                    {
                        return None;
                    }
                    offset
                }
            };
            Some(Place {
                code,
                identity: self.identity_of(code),
                byte_offset,
            })
        }
    }

    /// The code's serial number. There is none before 3.12, or once they run out.
    ///
    /// # Safety
    /// `code` is a live code object.
    #[inline(always)]
    unsafe fn identity_of(&self, code: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self
                .layout
                .identity
                .version
                .map(|offset| field::<u32>(code, offset))
            {
                Some(version @ 1..) => version.into(),
                _ => fingerprint_of(code, &self.layout),
            }
        }
    }

    /// Its file and its function.
    ///
    /// # Safety
    /// The place comes from a reading that still lives.
    pub unsafe fn names_of(&self, place: Place) -> (String, String) {
        // SAFETY: the caller's promise.
        let text = |offset| unsafe { Text::of(field(place.code, offset), &self.layout).decode() };
        (text(self.layout.code_file), text(self.layout.code_name))
    }

    /// # Safety
    /// The place comes from a reading that still lives.
    #[cold]
    pub unsafe fn describe(&self, place: Place) -> Frame {
        // SAFETY: the caller's promise. The interpreter's own way to a line may take a lock.
        let ((file, function), line) = unsafe {
            let first_line = field(place.code, self.layout.identity.first_line);
            let lines = Lines::parse(
                line_table(place.code, &self.layout),
                first_line,
                &self.layout,
            );
            let line = lines.at(place.byte_offset.into());
            (self.names_of(place), line)
        };
        // `<string>` and its like are no files.
        let path = std::path::absolute(&file)
            .ok()
            .filter(|_| !file.starts_with('<'));
        Frame::Python {
            function: journal::intern(&function),
            file: journal::intern(&path.map_or(file, |path| path.to_string_lossy().into())),
            line,
        }
    }
}

/// Where the instructions begin that a frame runs.
///
/// # Safety
/// The frame is one of this thread's, and `code` its code object.
#[inline(always)]
unsafe fn instructions_of(frame: usize, code: usize, layout: &Layout) -> usize {
    // SAFETY: the caller's promise. A table has each copy that a frame runs.
    unsafe {
        if let Some(copies) = layout.thread_copies
            && let number @ 1.. = field::<i32>(frame, copies.frame_number)
        {
            return field(
                field(code, copies.code_table),
                COPIES_FIRST + 8 * number as usize,
            );
        }
    }
    code + layout.code_size
}

/// # Safety
/// `code` is a code object that outlives the result.
unsafe fn line_table<'a>(code: usize, layout: &Layout) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe {
        let table: usize = field(code, layout.identity.line_table);
        let start = table + layout.past_header(BYTES_DATA);
        c_array(
            start as *const u8,
            field(table, layout.past_header(OBJECT_LENGTH)),
        )
    }
}

/// A hash of all that we show of a code object.
///
/// # Safety
/// `code` is a live code object.
#[inline(never)]
unsafe fn fingerprint_of(code: usize, layout: &Layout) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        FxBuildHasher.hash_one((
            field::<i32>(code, layout.identity.first_line),
            Text::of(field(code, layout.code_file), layout).bytes,
            Text::of(field(code, layout.code_name), layout).bytes,
            line_table(code, layout),
        ))
    }
}

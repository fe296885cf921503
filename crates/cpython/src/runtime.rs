//! The way from `_PyRuntime` to each thread's frames and to the GIL, for a reader outside.

use crate::layout::{Layout, Position};

pub const GIL_HOLDER: usize = 8;
pub const GIL_LOCKED: usize = 16;
/// With the mutexes and condition variables on which threads wait for it.
pub const GIL_SIZE: usize = 208;
/// Enough of the start of `_PyRuntime` to hold its debug offsets.
pub const DEBUG_OFFSETS_SIZE: usize = 1024;
/// In a frame of 3.10, the generator that owns it.
pub const FRAME_GENERATOR: usize = 88;
/// The byte of such a frame that is 0 while it is on a stack.
pub const FRAME_STATE: usize = 108;

/// Offsets in bytes, as in [`Layout`].
#[derive(Clone, Copy)]
pub struct Runtime {
    pub layout: Layout,
    pub first_interpreter: usize,
    pub interpreter_next: usize,
    pub interpreter_first_thread: usize,
    pub thread_next: usize,
    /// Its `pthread_t`.
    pub thread_id: usize,
    /// A pointer into the C frame that runs the thread's Python. From 3.13 on, a frame of the
    /// interpreter's own lies there.
    pub thread_cframe: Option<usize>,
    pub gil: Gil,
    /// A free-threaded build's GIL, which is mostly off, begins with a field that says so.
    pub gil_prefix: usize,
}

/// Where the GIL is.
#[derive(Clone, Copy)]
pub enum Gil {
    InRuntime(usize),
    PointedToFromInterpreter(usize),
}

impl Runtime {
    /// `start` is the start of `_PyRuntime`. The error names the interpreter that does not fit.
    pub fn of(
        version: &str,
        is_free_threaded: bool,
        start: &[u8; DEBUG_OFFSETS_SIZE],
    ) -> Result<Self, String> {
        let layout =
            Layout::of(version, is_free_threaded).ok_or_else(|| format!("Python {version}"))?;
        let known = |first_interpreter, interpreter_first_thread, thread_id, cframe, gil| Self {
            layout,
            first_interpreter,
            interpreter_next: 0,
            interpreter_first_thread,
            thread_next: 8,
            thread_id,
            thread_cframe: Some(cframe),
            gil,
            gil_prefix: 0,
        };
        let published = |table: Table| table.read(layout, start, version);
        match version.split('.').nth(1) {
            Some("10") => Ok(known(32, 8, 176, 48, Gil::InRuntime(352))),
            Some("11") => Ok(known(40, 16, 152, 56, Gil::InRuntime(360))),
            Some("12") => Ok(known(40, 72, 136, 56, Gil::PointedToFromInterpreter(384))),
            Some("13") => published(TABLE_3_13),
            Some("14") => published(TABLE_3_14),
            Some("15") => published(TABLE_3_15),
            _ => Err(format!("Python {version}")),
        }
    }
}

/// Where the parts of `_Py_DebugOffsets` begin. It keeps its shape within a minor version.
struct Table {
    gil: usize,
    thread: usize,
    thread_id: usize,
    frame: usize,
    code: usize,
}

const TABLE_3_13: Table = Table {
    gil: 112,
    thread: 152,
    thread_id: 192,
    frame: 224,
    code: 272,
};

const TABLE_3_14: Table = Table {
    gil: 120,
    thread: 176,
    thread_id: 216,
    frame: 248,
    code: 312,
};

const TABLE_3_15: Table = Table {
    thread_id: 240,
    frame: 312,
    code: 376,
    ..TABLE_3_14
};

impl Table {
    fn read(&self, mut layout: Layout, start: &[u8], version: &str) -> Result<Runtime, String> {
        let at = |offset: usize| usize::from_ne_bytes(std::array::from_fn(|i| start[offset + i]));
        let is_free_threaded = at(16) != 0;
        if !start.starts_with(b"xdebugpy") || is_free_threaded != (layout.extra_header != 0) {
            return Err(format!("a modified Python {version}"));
        }
        layout.thread_frame = at(self.thread + 32);
        layout.frame_caller = at(self.frame + 8);
        layout.frame_code = at(self.frame + 16);
        if let Position::Pointer {
            instruction, owner, ..
        } = &mut layout.position
        {
            (*instruction, *owner) = (at(self.frame + 24), at(self.frame + 40));
        }
        layout.code_file = at(self.code + 8);
        layout.code_name = at(self.code + 24);
        layout.identity.line_table = at(self.code + 32);
        layout.identity.first_line = at(self.code + 40);
        layout.code_size = at(self.code + 72);
        Ok(Runtime {
            layout,
            first_interpreter: at(40),
            interpreter_next: at(64),
            interpreter_first_thread: at(72),
            thread_next: at(self.thread + 16),
            thread_id: at(self.thread_id),
            thread_cframe: None,
            gil: Gil::PointedToFromInterpreter(at(self.gil)),
            gil_prefix: if is_free_threaded { 8 } else { 0 },
        })
    }
}

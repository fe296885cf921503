//! Where each CPython keeps what a stack is read from, in bytes, on a 64-bit machine.
//!
//! The numbers are `offsetof` and `sizeof` by each version's headers. `.ci/steps/interpreters`
//! compares the stacks that they give with those of each interpreter itself.

/// What a free-threaded build adds to each object's header, and so to the next five offsets.
pub const FREE_THREADED_HEADER: usize = 16;
pub const OBJECT_TYPE: usize = 8;
/// Of `str` and `bytes` alike.
pub const OBJECT_LENGTH: usize = 16;
pub const BYTES_DATA: usize = 32;
pub const STRING_STATE: usize = 32;
pub const TYPE_BASIC_SIZE: usize = 32;
/// In a table of [`ThreadCopies`], where the pointers begin.
pub const COPIES_FIRST: usize = 8;
/// The bits of a frame's pointer to its code that are no part of the address.
pub const REFERENCE_TAG: usize = 3;
pub const OWNED_BY_GENERATOR: u8 = 1;
/// Frames of these owners are the interpreter's own, and have no code.
pub const FIRST_INTERNAL_OWNER: u8 = 3;
pub const LAST_INTERNAL_OWNER: u8 = 4;

/// The offsets of one minor version, with or without the GIL.
#[derive(Clone, Copy)]
pub struct Layout {
    /// In the thread's state: the innermost frame, or the `_PyCFrame` that has it.
    pub thread_frame: usize,
    pub cframe_frame: Option<usize>,
    pub frame_caller: usize,
    pub frame_code: usize,
    pub position: Position,
    /// The size of a code object before its instructions.
    pub code_size: usize,
    pub code_file: usize,
    pub code_name: usize,
    pub identity: Identity,
    pub ascii_size: usize,
    pub compact_size: usize,
    /// 0, or [`FREE_THREADED_HEADER`].
    pub extra_header: usize,
    /// How much higher than usual the flags of a `str` lie, in bits.
    pub string_state_shift: u32,
    pub thread_copies: Option<ThreadCopies>,
}

/// Each thread runs a copy of a code object's instructions. The copy numbered 0 is the object's own.
#[derive(Clone, Copy)]
pub struct ThreadCopies {
    /// An `int`.
    pub frame_number: usize,
    pub code_table: usize,
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    /// An `int` that counts two-byte units.
    Index(usize),
    /// A pointer into the code object. These frames may also be the interpreter's own, or not yet begun.
    Pointer {
        instruction: usize,
        owner: usize,
        code_first_traceable: usize,
    },
}

/// What tells a code object from an earlier one at the same address.
#[derive(Clone, Copy)]
pub struct Identity {
    pub version: Option<usize>,
    pub first_line: usize,
    pub line_table: usize,
}

const V3_10: Layout = Layout {
    thread_frame: 24,
    cframe_frame: None,
    frame_caller: 24,
    frame_code: 32,
    position: Position::Index(96),
    code_size: 176,
    code_file: 104,
    code_name: 112,
    identity: Identity {
        version: None,
        first_line: 40,
        line_table: 120,
    },
    ascii_size: 48,
    compact_size: 72,
    extra_header: 0,
    string_state_shift: 0,
    thread_copies: None,
};

const V3_11: Layout = Layout {
    thread_frame: 56,
    cframe_frame: Some(8),
    frame_caller: 48,
    position: Position::Pointer {
        instruction: 56,
        owner: 69,
        code_first_traceable: 168,
    },
    code_size: 184,
    code_file: 112,
    code_name: 128,
    identity: Identity {
        version: None,
        first_line: 72,
        line_table: 136,
    },
    ..V3_10
};

const V3_12: Layout = Layout {
    cframe_frame: Some(0),
    frame_caller: 8,
    frame_code: 0,
    position: Position::Pointer {
        instruction: 56,
        owner: 70,
        code_first_traceable: 176,
    },
    code_size: 192,
    identity: Identity {
        version: Some(92),
        first_line: 68,
        line_table: 136,
    },
    ascii_size: 40,
    compact_size: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    thread_frame: 72,
    cframe_frame: None,
    position: Position::Pointer {
        instruction: 56,
        owner: 70,
        code_first_traceable: 184,
    },
    code_size: 200,
    ..V3_12
};

const V3_14: Layout = Layout {
    position: Position::Pointer {
        instruction: 56,
        owner: 74,
        code_first_traceable: 192,
    },
    code_size: 208,
    ..V3_13
};

const V3_13_FREE_THREADED: Layout = Layout {
    position: Position::Pointer {
        instruction: 56,
        owner: 70,
        code_first_traceable: 200,
    },
    code_size: 216,
    code_file: 128,
    code_name: 144,
    identity: Identity {
        version: Some(108),
        first_line: 84,
        line_table: 152,
    },
    ascii_size: 56,
    compact_size: 72,
    extra_header: FREE_THREADED_HEADER,
    ..V3_13
};

const V3_14_FREE_THREADED: Layout = Layout {
    position: Position::Pointer {
        instruction: 56,
        owner: 78,
        code_first_traceable: 208,
    },
    code_size: 232,
    string_state_shift: 6,
    thread_copies: Some(ThreadCopies {
        frame_number: 72,
        code_table: 224,
    }),
    ..V3_13_FREE_THREADED
};

/// The interpreters that have a layout, in words.
pub const READABLE: &str = "the release builds of CPython 3.10 to 3.15";

impl Layout {
    /// Where a field is that lies at `offset` in an object of a build with the GIL.
    #[inline(always)]
    pub fn past_header(&self, offset: usize) -> usize {
        offset + self.extra_header
    }

    /// `version` is like `3.12.3`. Layouts still change between alphas and betas.
    pub fn of(version: &str, is_free_threaded: bool) -> Option<Self> {
        let (minor, micro) = version.strip_prefix("3.")?.split_once('.')?;
        match minor {
            _ if micro.contains(['a', 'b']) => None,
            "13" if is_free_threaded => Some(V3_13_FREE_THREADED),
            "14" | "15" if is_free_threaded => Some(V3_14_FREE_THREADED),
            _ if is_free_threaded => None,
            "10" => Some(V3_10),
            "11" => Some(V3_11),
            "12" => Some(V3_12),
            "13" => Some(V3_13),
            "14" | "15" => Some(V3_14),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settled_versions_have_a_layout() {
        let known = ["3.10.0", "3.12.3", "3.13.1+", "3.14.0rc2", "3.15.1"];
        let unknown = [
            "2.7.18", "3.1.0", "3.9.18", "3.14.0a7", "3.14.0b1", "3.16.0", "",
        ];
        assert!(
            known
                .iter()
                .all(|version| Layout::of(version, false).is_some())
        );
        assert!(
            unknown
                .iter()
                .all(|version| Layout::of(version, false).is_none())
        );
    }
}

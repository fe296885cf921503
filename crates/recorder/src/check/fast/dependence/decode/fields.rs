//! The fields that most instructions have in common.

use super::super::instruction::{Condition, Constant, Instruction};
use super::super::registers::{File, Places};

pub(super) const ALWAYS: u32 = 7;
pub(super) const NEVER: u32 = 15;
pub(super) const STACK_POINTER: u32 = 1;

/// What must be known of the code around an instruction.
#[derive(Clone, Copy)]
pub struct Setting {
    pub architecture: u32,
    /// The stack pointer stays as the kernel's first instructions set it.
    pub has_one_frame: bool,
}

/// One instruction's bits, and what has been made of them so far.
pub(super) struct Decoder {
    pub bits: u128,
    pub setting: Setting,
    /// The files that the operation's own fields name.
    pub registers: File,
    pub predicates: File,
    pub found: Instruction,
}

impl Decoder {
    pub(super) fn field(&self, first: u32, count: u32) -> u32 {
        (self.bits >> first & ((1 << count) - 1)) as u32
    }

    pub(super) fn is_set(&self, bit: u32) -> bool {
        self.field(bit, 1) == 1
    }

    pub(super) fn form(&self) -> u32 {
        self.field(9, 3)
    }

    pub(super) fn in_file(&self, file: File, at: u32, count: u32) -> Places {
        let bits = match file {
            File::Uniform => 6,
            File::Predicate | File::UniformPredicate => 3,
            _ => 8,
        };
        Places::of(file, self.field(at, bits), count)
    }

    pub(super) fn register(&self, at: u32, count: u32) -> Places {
        self.in_file(self.registers, at, count)
    }

    pub(super) fn predicate(&self, at: u32) -> Places {
        self.in_file(self.predicates, at, 1)
    }

    pub(super) fn condition(&self, file: File, at: u32) -> Condition {
        Condition {
            file,
            number: self.field(at, 3) as u8,
            is_negated: self.is_set(at + 3),
        }
    }

    /// The uniform register that an address may have beside its general one.
    pub(super) fn uniform_part(&self, at: u32, count: u32) -> Places {
        self.in_file(File::Uniform, at, if self.is_set(91) { count } else { 0 })
    }

    pub(super) fn write(&mut self, places: Places) {
        self.found.writes |= places;
        self.found.replaces |= places;
    }

    pub(super) fn constant(&self, bytes: u32) -> Constant {
        Constant {
            bank: self.field(54, 5),
            offset: self.field(38, 16),
            bytes,
            index: Places::NONE,
            halves: None,
        }
    }

    /// Each width is in registers, and 0 for an operand that the operation lacks.
    pub(super) fn operands(&mut self, [result, first, second, third]: [u32; 4]) -> Option<()> {
        self.write(self.register(16, result));
        let is_swapped = third != 0 && matches!(self.form(), 2 | 3 | 7);
        let (wide, narrow) = if is_swapped {
            (third, second)
        } else {
            (second, third)
        };
        self.found.reads |= self.register(24, first) | self.register(64, narrow);
        match self.form() {
            1 => self.found.reads |= self.register(32, wide),
            2 | 4 => {}
            // A bank that a register chooses could be any memory.
            3 | 5 if self.is_set(91) => return None,
            3 | 5 => self.found.constant = Some(self.constant(4 * wide)),
            _ => self.found.reads |= self.in_file(File::Uniform, 32, wide),
        }
        Some(())
    }
}

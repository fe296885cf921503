//! An instruction, as far as the flow of values goes.

use super::registers::{File, Places};

/// An operand in one of the constant banks.
#[derive(Clone, Copy)]
pub struct Constant {
    pub bank: u32,
    pub offset: u32,
    pub bytes: u32,
    /// The register that is added to the offset.
    pub index: Places,
    /// For a load, where the first word goes and where the second.
    pub halves: Option<[Places; 2]>,
}

impl Constant {
    pub const ARGUMENT_BANK: u32 = 0;

    /// The word that begins so many bytes into it, if that is plainly in the arguments' bank.
    pub fn as_argument(self, skipped: u32) -> Option<Operand> {
        (self.bank == Self::ARGUMENT_BANK && self.index == Places::NONE).then_some(
            Operand::Argument {
                offset: self.offset + skipped,
                bytes: self.bytes.min(4),
            },
        )
    }
}

/// Where a result comes from, beside the places that are read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    #[default]
    Computed,
    Atomic,
    Shared {
        is_byte: bool,
    },
    /// Global memory, a clock, a matrix unit, or anything else that is not followed.
    Data,
}

/// Where a thread goes next. Distances are in instructions, from the next one.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flow {
    #[default]
    Next,
    Jump(i64),
    /// To one of the places that the module lists for it.
    Table,
    Call(i64),
    Return,
    Exit,
    /// Of a function whose address is in a register.
    FarCall,
    Trap,
}

/// That a predicate or a register is not zero, or that it is.
#[derive(Clone, Copy, PartialEq)]
pub struct Condition {
    pub file: File,
    pub number: u8,
    pub is_negated: bool,
}

impl Condition {
    pub fn place(self) -> Places {
        Places::of(self.file, self.number.into(), 1)
    }

    pub fn opposite(self) -> Self {
        Self {
            is_negated: !self.is_negated,
            ..self
        }
    }
}

/// What one instruction reads, writes and does.
#[derive(Clone, Default)]
pub struct Instruction {
    /// It runs only then.
    pub guard: Option<Condition>,
    pub reads: Places,
    pub writes: Places,
    /// Those of `writes` that keep nothing of their old value, if it runs.
    pub replaces: Places,
    pub constant: Option<Constant>,
    pub origin: Origin,
    /// What decides which bytes of global memory it touches, if it does.
    pub address: Option<Places>,
    /// It writes shared memory; and whether one byte of it.
    pub shares: Option<bool>,
    pub uses_tensor_map: bool,
    pub flow: Flow,
    /// A branch is taken only then.
    pub branches_if: Option<Condition>,
    /// A branch may not be taken for a reason that no condition shows.
    pub is_erratic: bool,
    /// What it writes is not zero just when this holds. Compilers so put predicates aside.
    pub restates: Option<Condition>,
    /// How to work out some of what it writes.
    pub rules: Vec<(Places, Rule)>,
}

impl Instruction {
    /// It may go on to the next instruction, beside where `flow` says.
    pub fn falls_through_too(&self) -> bool {
        self.flow != Flow::Next
            && (self.guard.is_some() || self.branches_if.is_some() || self.is_erratic)
    }

    /// The same, once its conditions are known to hold.
    pub fn unconditional(&self) -> Self {
        let condition = self.branches_if.map_or(Places::NONE, Condition::place);
        Self {
            guard: None,
            branches_if: None,
            reads: self.reads.without(condition),
            ..self.clone()
        }
    }
}

/// An input of a [`Rule`].
#[derive(Clone, Copy)]
pub enum Operand {
    Number(u32),
    Place(Places),
    /// In the arguments' bank, and without a sign.
    Argument {
        offset: u32,
        bytes: u32,
    },
    Truth(Condition),
}

/// The few operations by which a compiler tests an argument.
#[derive(Clone, Copy)]
pub enum Rule {
    Copy(Operand),
    /// Any function of three bits, for each bit of its inputs or for three truths.
    Bits {
        table: u8,
        inputs: [Operand; 3],
        is_truth: bool,
    },
    /// Of two words, or of the high halves of two numbers, whose low halves decide `if_equal`.
    Compare {
        relation: u32,
        is_signed: bool,
        sides: [Operand; 2],
        if_equal: Option<Condition>,
        /// It must hold too, or with `is_either` it is enough.
        also: Condition,
        is_either: bool,
    },
}

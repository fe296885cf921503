//! Sets of the places in which a thread keeps values.

use std::ops::{BitOr, BitOrAssign, Range};

/// One of a thread's files of registers. The last of each is a constant, and holds nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum File {
    General,
    Uniform,
    Predicate,
    UniformPredicate,
    /// The words of the stack frame, to which registers are spilled.
    Stack,
}

impl File {
    fn places(self) -> Range<u32> {
        match self {
            Self::General => 0..255,
            Self::Uniform => 256..319,
            Self::Predicate => 320..327,
            Self::UniformPredicate => 328..335,
            Self::Stack => 338..512,
        }
    }

    pub fn count(self) -> u32 {
        self.places().len() as u32
    }
}

/// A bit for each place.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Places([u64; 8]);

impl Places {
    pub const NONE: Self = Self([0; 8]);
    /// What the last reducing barrier found.
    pub const BARRIER: Self = Self::single(336);
    /// Local memory at an address that is not known.
    pub const ANY_LOCAL: Self = Self::single(337);

    const fn single(place: u32) -> Self {
        let mut words = [0; 8];
        words[place as usize / 64] = 1 << (place % 64);
        Self(words)
    }

    pub fn of(file: File, first: u32, count: u32) -> Self {
        let places = file.places().skip(first as usize).take(count as usize);
        places.map(Self::single).fold(Self::NONE, BitOr::bitor)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(a, b)| a & b != 0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }
}

impl BitOr for Places {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }
}

impl BitOrAssign for Places {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

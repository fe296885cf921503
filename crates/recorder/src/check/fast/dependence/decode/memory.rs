//! Loads, stores and copies.

use super::super::instruction::{Constant, Origin, Rule};
use super::super::registers::{File, Places};
use super::fields::{ALWAYS, Decoder, STACK_POINTER};

impl Decoder {
    fn access_bytes(&self) -> u32 {
        [1, 1, 2, 2, 4, 8, 16, 16][self.field(73, 3) as usize]
    }

    /// ULDC, without an index and with one; LDC
    pub(super) fn constant_load(&mut self, operation: u32) {
        let bytes = self.access_bytes().min(8);
        let (first, whole) = (self.register(16, 1), self.register(16, bytes.div_ceil(4)));
        let index = self.register(24, (operation != 0x0b9).into());
        self.write(whole);
        self.found.reads = index;
        let halves = [first, whole.without(first)];
        let constant = Constant {
            index,
            halves: Some(halves),
            ..self.constant(bytes)
        };
        self.found.constant = Some(constant);
        let is_signed = matches!(self.field(73, 3), 1 | 3);
        for (half, offset) in halves.into_iter().zip([0, 4]).filter(|_| !is_signed) {
            (self.found.rules).extend(
                constant
                    .as_argument(offset)
                    .map(|it| (half, Rule::Copy(it))),
            );
        }
    }

    /// The words of the stack that an access is to, if it is plainly to some.
    fn stack_words(&self, count: u32) -> Option<Places> {
        let first = self.field(40, 24) / 4;
        let is_plain =
            self.setting.has_one_frame && self.field(24, 8) == STACK_POINTER && !self.is_set(91);
        (is_plain && first + count <= File::Stack.count())
            .then(|| Places::of(File::Stack, first, count))
    }

    pub(super) fn memory(&mut self, operation: u32) -> Option<()> {
        let (bytes, matrices) = (self.access_bytes(), 1 << self.field(72, 2));
        let count = bytes.div_ceil(4);
        let is_load = matches!(operation, 0x03b | 0x180 | 0x181 | 0x183 | 0x184);
        let uniform_at = if is_load { 32 } else { 64 };
        let [near, far] =
            [1, 2].map(|width| self.register(24, width) | self.uniform_part(uniform_at, width));
        match operation {
            // LD, which may reach any kind of memory; LDG. They count their predicate from the top.
            0x180 | 0x181 => {
                let predicate = Places::of(File::Predicate, ALWAYS - self.field(64, 3), 1);
                self.write(self.register(16, count));
                self.found.address = Some(far | predicate);
                self.found.origin = Origin::Data;
                if operation == 0x181 {
                    self.write(self.predicate(81));
                }
            }
            // ST, and ATOM, which may reach any kind of memory
            0x185 | 0x18a | 0x18b | 0x1a2 => {
                if operation != 0x185 {
                    self.found.writes = self.register(16, 4) | self.predicate(81);
                }
                self.found.writes |= Places::ANY_LOCAL;
                (self.found.address, self.found.shares) = (Some(far), Some(false));
                self.found.origin = Origin::Data;
            }
            // STG, RED
            0x186 | 0x18e | 0x1a6 => self.found.address = Some(far),
            // ATOMG
            0x1a3 | 0x1a8 | 0x1a9 => {
                let count = match (operation, self.field(73, 3)) {
                    (0x1a3, _) | (_, 4) => 4,
                    (_, 0 | 1 | 3) => 1,
                    _ => 2,
                };
                self.found.writes = self.register(16, count) | self.predicate(81);
                self.found.replaces = self.register(16, 1);
                (self.found.address, self.found.origin) = (Some(far), Origin::Atomic);
            }
            // LDL, STL
            0x183 => {
                let all = || Places::of(File::Stack, 0, File::Stack.count()) | near;
                self.found.reads = self.stack_words(count).unwrap_or_else(all) | Places::ANY_LOCAL;
                self.write(self.register(16, count));
            }
            0x187 => {
                self.found.reads = self.register(32, count);
                match self.stack_words(count) {
                    Some(words) if bytes >= 4 => self.write(words),
                    Some(words) => self.found.writes = words,
                    None => {
                        (self.found.writes, self.found.reads) =
                            (Places::ANY_LOCAL, self.found.reads | near)
                    }
                }
            }
            // LDS, LDSM
            0x184 | 0x03b => {
                let is_byte = operation == 0x184 && bytes == 1;
                self.write(self.register(16, if operation == 0x184 { count } else { matrices }));
                (self.found.reads, self.found.origin) = (near, Origin::Shared { is_byte });
            }
            // STS, STSM
            0x188 | 0x044 => {
                self.found.reads =
                    near | self.register(32, if operation == 0x188 { count } else { matrices });
                self.found.shares = Some(operation == 0x188 && bytes == 1);
            }
            // ATOMS
            0x18c | 0x18d => {
                self.found.writes = self.register(16, 2) | self.predicate(81);
                (self.found.shares, self.found.origin) = (Some(false), Origin::Data);
            }
            _ => return None,
        }
        Some(())
    }

    /// Those that move data to or from shared memory without a register.
    pub(super) fn copy(&mut self, operation: u32) {
        self.found.origin = Origin::Data;
        self.found.shares = matches!(operation, 0x1ae | 0x1b4 | 0x1bd).then_some(false);
        self.found.uses_tensor_map = matches!(operation, 0x1b4..=0x1b6);
        self.found.address = match operation {
            // LDGSTS
            0x1ae => Some(self.register(24, 2) | self.uniform_part(64, 2) | self.predicate(87)),
            // STAS
            0x1bd => None,
            // UTMALDG, UTMASTG, UTMAREDG: the footprint is the map's whole tensor, wherever the box is.
            _ => Some(self.register(24, 2)),
        };
    }
}

//! Branches, and operations on predicates, warps, matrices and barriers.

use super::super::instruction::{Condition, Flow, Operand, Origin, Rule};
use super::super::registers::{File, Places};
use super::fields::{ALWAYS, Decoder};

impl Decoder {
    pub(super) fn special(&mut self, operation: u32) -> Option<()> {
        let mask = if self.form() == 4 {
            self.field(32, 8)
        } else {
            0xff
        };
        let masked = (0..ALWAYS).filter(|index| mask >> index & 1 == 1);
        let masked = masked.fold(Places::NONE, |all, index| {
            all | Places::of(self.predicates, index, 1)
        });
        match operation {
            // P2R, UP2UR
            0x003 | 0x083 => {
                self.operands([1, 1, 1, 0])?;
                self.found.reads |= masked;
                let is_alone = mask.is_power_of_two() && self.register(24, 1) == Places::NONE;
                self.found.restates = is_alone.then(|| Condition {
                    file: self.predicates,
                    number: mask.ilog2() as u8,
                    is_negated: false,
                });
            }
            // R2P
            0x004 if self.form() == 4 => {
                self.operands([0, 1, 1, 0])?;
                self.write(masked);
            }
            // CS2R, S2R, S2UR
            0x005 | 0x119 | 0x1c3 => {
                self.write(self.register(16, 1 + u32::from(operation == 0x005 && self.is_set(80))));
                // The lane, thread and block; the windows of shared and local memory; the masks of
                // lanes; the block in its cluster; zero.
                if !matches!(self.field(72, 8), 0x00 | 0x21..=0x23 | 0x25..=0x27 | 0x2f | 0x38..=0x3c | 0x88 | 0xff)
                {
                    self.found.origin = Origin::Data;
                }
            }
            // VOTE
            0x006 => {
                self.write(self.register(16, 1) | self.predicate(81));
                self.found.reads = self.predicate(87);
            }
            // VOTEU, ELECT
            0x086 | 0x02f => {
                let file = if operation == 0x086 {
                    File::UniformPredicate
                } else {
                    File::Predicate
                };
                self.write(self.in_file(File::Uniform, 16, 1) | self.in_file(file, 81, 1));
                self.found.reads = self.predicate(87);
            }
            // PLOP3, UPLOP3
            0x01c | 0x09c => {
                let third = if self.is_set(67) {
                    File::UniformPredicate
                } else {
                    self.predicates
                };
                self.write(self.predicate(81) | self.predicate(84));
                self.found.reads =
                    self.predicate(87) | self.predicate(77) | self.in_file(third, 68, 1);
                let inputs = [(self.predicates, 87), (self.predicates, 77), (third, 68)];
                let rule = Rule::Bits {
                    table: (self.field(72, 5) << 3 | self.field(64, 3)) as u8,
                    inputs: inputs.map(|(file, at)| Operand::Truth(self.condition(file, at))),
                    is_truth: true,
                };
                self.found.rules.push((self.predicate(81), rule));
            }
            // R2UR, REDUX
            0x0ca | 0x1c2 | 0x1c4 => {
                self.write(self.in_file(File::Uniform, 16, 1));
                self.found.reads = self.register(24, 1);
                if operation != 0x1c4 {
                    self.found.writes |= self.predicate(81);
                    // With `.OR` it adds to the predicate.
                    if !self.is_set(84) {
                        self.write(self.predicate(81));
                    }
                }
            }
            // SHFL
            0x189 => {
                let [lane, clamp] =
                    [[1, 2], [1, 4]].map(|forms| forms.contains(&self.form()).into());
                self.write(self.register(16, 1) | self.predicate(81));
                self.found.reads =
                    self.register(24, 1) | self.register(32, lane) | self.register(64, clamp);
            }
            // HMMA, HGMMA
            0x03c | 0x1f0 => {
                let count = match operation {
                    0x03c => 2 << self.field(76, 1),
                    _ => 4 * (self.field(53, 5) + 1),
                };
                self.write(self.register(16, count));
                self.found.origin = Origin::Data;
            }
            // BAR, which may reduce; B2R
            0x11d if self.field(77, 2) == 2 => {
                self.write(Places::BARRIER);
                self.found.reads = self.predicate(87);
            }
            0x11c => {
                self.write(self.register(16, 1) | self.predicate(81));
                self.found.reads = Places::BARRIER;
            }
            // SYNCS: whether a barrier's phase is over decides only when a thread goes on.
            0x1a7 if self.form() == 2 => self.write(self.predicate(81)),
            0x1a7 | 0x1b2 => self.write(self.register(16, 2)),
            // USETMAXREG
            0x1c8 => self.write(self.in_file(File::UniformPredicate, 81, 1)),
            // Those that only wait, fence, prefetch or make room
            0x02d
            | 0x02e
            | 0x118
            | 0x11a
            | 0x11b
            | 0x11d
            | 0x18f
            | 0x192
            | 0x1ab
            | 0x1af
            | 0x1b0
            | 0x1b7..=0x1b9
            | 0x1c5..=0x1c7
            | 0x1c9 => {}
            _ => return None,
        }
        Some(())
    }

    pub(super) fn control(&mut self, operation: u32) -> Option<()> {
        let high = (self.bits as i128) << (128 - 82) >> (128 - 48);
        let words = match self.setting.architecture {
            90.. => high << 8 | i128::from(self.field(16, 8)),
            _ => high,
        };
        let distance = (words / 4) as i64;
        self.found.flow = match operation {
            0x147 => Flow::Jump(distance),
            0x149 => Flow::Table,
            0x144 if self.form() == 4 => Flow::Call(distance),
            0x143 if self.form() == 1 => Flow::FarCall,
            0x150 => Flow::Return,
            0x14d => Flow::Exit,
            0x15c => {
                self.found.flow = Flow::Trap;
                return Some(());
            }
            // LEPC, BMOV
            0x14e | 0x155 => {
                self.write(self.register(16, if operation == 0x14e { 2 } else { 1 }));
                self.found.origin = Origin::Data;
                return Some(());
            }
            // Those that only bring a warp's threads together again, or wait
            0x141 | 0x142 | 0x145 | 0x146 | 0x148 | 0x156 | 0x15d => return Some(()),
            _ => return None,
        };
        let own = (self.field(87, 4) != ALWAYS).then(|| self.condition(File::Predicate, 87));
        let uniform = (operation == 0x147 && self.form() == 2)
            .then(|| self.condition(File::UniformPredicate, 24));
        for condition in own.into_iter().chain(uniform) {
            self.found.reads |= condition.place();
        }
        if matches!(self.found.flow, Flow::Table | Flow::FarCall) {
            self.found.reads |= self.register(24, 2);
        }
        let asks_if_diverged = operation == 0x147 && self.is_set(33);
        self.found.branches_if = own.or(uniform);
        self.found.is_erratic = asks_if_diverged || own.is_some() && uniform.is_some();
        Some(())
    }
}

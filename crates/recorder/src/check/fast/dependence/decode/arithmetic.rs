//! Operations that compute a value from their operands alone.

use super::super::instruction::{Condition, Operand, Rule};
use super::super::registers::{File, Places};
use super::fields::{ALWAYS, Decoder};

impl Decoder {
    pub(super) fn arithmetic(&mut self, operation: u32) -> Option<()> {
        let converted = |at| if self.field(at, 2) == 3 { 2 } else { 1 };
        // A uniform operation is its general like, but for a few at the end.
        let like = match operation {
            0x097 => 0x097,
            0x080..0x0b0 => operation - 0x080,
            0x0bd..=0x0bf => 0x100,
            other => other,
        };
        let (widths, written, read): (_, &[u32], &[u32]) = match like {
            // MOV, IABS; FLO, BREV, MUFU, POPC; I2FP
            0x002 | 0x013 | 0x100 | 0x101 | 0x108 | 0x109 | 0x045 => ([1, 0, 1, 0], &[], &[]),
            // SEL, FSEL, FMNMX, FSET, IMNMX, HMNMX2, VIMNMX
            0x007..=0x00a | 0x017 | 0x040 | 0x048 => ([1, 1, 1, 0], &[], &[87]),
            // ISETP.EX; FSETP, ISETP, HSETP2; DSETP; FCHK
            0x00c if self.is_set(72) => ([0, 1, 1, 0], &[81, 84], &[87, 68]),
            0x00b | 0x00c | 0x034 => ([0, 1, 1, 0], &[81, 84], &[87]),
            0x02a => ([0, 2, 2, 0], &[81, 84], &[87]),
            0x102 => ([0, 1, 1, 0], &[81], &[]),
            // IADD3; UIADD3.64; LEA, LOP3, IMAD; IMAD.WIDE; IMAD.HI
            0x010 => ([1, 1, 1, 1], &[81, 84], &[87, 77]),
            0x097 => ([2, 2, 2, 2], &[81, 84], &[87, 77]),
            0x011 | 0x012 | 0x024 => ([1, 1, 1, 1], &[81], &[87]),
            0x025 => ([2, 1, 1, 2], &[81], &[87]),
            0x027 => ([1, 1, 1, 2], &[81], &[87]),
            // PRMT, SHF, FFMA, IDP, HFMA2, HFMA2.MMA, F2FP; VIADDMNMX
            0x016 | 0x019 | 0x023 | 0x026 | 0x031 | 0x035 | 0x03e => ([1, 1, 1, 1], &[], &[]),
            0x046 => ([1, 1, 1, 1], &[], &[87]),
            // SGXT, BMSK, FMUL, FADD, HADD2, HMUL2, VIADD
            0x01a | 0x01b | 0x020 | 0x021 | 0x030 | 0x032 | 0x036 => ([1, 1, 1, 0], &[], &[]),
            // DADD, whose second register is in the third's place; DMUL, DADD; DFMA
            0x029 if self.form() == 1 => ([2, 2, 0, 2], &[], &[]),
            0x028 | 0x029 => ([2, 2, 2, 0], &[], &[]),
            0x02b => ([2, 2, 2, 2], &[], &[]),
            // F2F, F2I, I2F and FRND, of 32 bits and of 64
            0x104..=0x107 => ([1, 0, 1, 0], &[], &[]),
            0x110..=0x113 => ([converted(75), 0, converted(84), 0], &[], &[]),
            _ => return None,
        };
        self.operands(widths)?;
        written
            .iter()
            .for_each(|&at| self.write(self.predicate(at)));
        for &at in read {
            self.found.reads |= self.predicate(at);
        }
        if matches!(operation, 0x100 | 0x0bd) {
            self.write(self.predicate(81));
        }
        let rule = self.rule(like);
        self.found.rules.extend(rule);
        // ISETP.NE.AND of a register with zero, and with nothing else
        if like == 0x00c
            && (self.field(72, 7) & !2, self.field(84, 7)) == (5 << 4, ALWAYS << 3 | ALWAYS)
            && matches!(self.wide_value(), Some(Operand::Number(0)))
        {
            self.found.restates = Some(Condition {
                file: self.registers,
                number: self.field(24, 8) as u8,
                is_negated: false,
            });
        }
        Some(())
    }

    fn value_at(&self, file: File, at: u32) -> Operand {
        match self.in_file(file, at, 1) {
            Places::NONE => Operand::Number(0),
            place => Operand::Place(place),
        }
    }

    /// What [`Self::operands`] has found in the wide field.
    fn wide_value(&self) -> Option<Operand> {
        Some(match (self.form(), self.found.constant) {
            (_, Some(constant)) => constant.as_argument(0)?,
            (1, _) => self.value_at(self.registers, 32),
            (2 | 4, _) => Operand::Number(self.field(32, 32)),
            _ => self.value_at(File::Uniform, 32),
        })
    }

    fn rule(&self, operation: u32) -> Option<(Places, Rule)> {
        let [first, third] = [24, 64].map(|at| self.value_at(self.registers, at));
        let is_zero = |operand| matches!(operand, Operand::Number(0));
        let is_swapped = matches!(self.form(), 2 | 3 | 7);
        let rule = match operation {
            0x002 => Rule::Copy(self.wide_value()?),
            // IMAD.MOV, with no sign changed and no carry
            0x024
                if is_zero(first)
                    && self.field(74, 2) == 0
                    && (self.form() == 2 || !self.is_set(63)) =>
            {
                Rule::Copy(if is_swapped {
                    self.wide_value()?
                } else {
                    third
                })
            }
            0x012 if !is_swapped => Rule::Bits {
                table: self.field(72, 8) as u8,
                inputs: [first, self.wide_value()?, third],
                is_truth: false,
            },
            0x00c if self.field(74, 2) < 2 => {
                let compare = Rule::Compare {
                    relation: self.field(76, 3),
                    is_signed: self.is_set(73),
                    sides: [first, self.wide_value()?],
                    if_equal: self.is_set(72).then(|| self.condition(self.predicates, 68)),
                    also: self.condition(self.predicates, 87),
                    is_either: self.is_set(74),
                };
                return Some((self.predicate(81), compare));
            }
            _ => return None,
        };
        Some((self.register(16, 1), rule))
    }
}

//! What one instruction reads, writes and does, for sm_75 to sm_90.
//!
//! ```text
//! bits 0-8     operation                  32-63  the wide operand: a register, a number or a constant
//!      9-11    form: what the wide        64-71  the third register
//!              operand is, and whether    73-75  the size of an access to memory
//!              it comes second or third   81-86  two predicates that are written
//!      12-15   guard                      87-90  a predicate that is read
//!      16-23   the register written       91     a uniform register takes part
//!      24-31   the first register read
//! ```
//!
//! NVIDIA documents none of this; `nvdisasm -hex` shows it. An operation that is not listed here
//! leaves its kernel measured.

mod arithmetic;
mod fields;
mod memory;
mod special;

pub use fields::Setting;

use super::instruction::Instruction;
use super::registers::{File, Places};
use fields::{ALWAYS, Decoder, NEVER, STACK_POINTER};

pub fn decode(bits: u128, setting: Setting) -> Option<Instruction> {
    let operation = bits as u32 & 0x1ff;
    let is_uniform =
        matches!(operation, 0x080..0x0c0 | 0x1c3 | 0x1b2..=0x1b9) && operation != 0x086;
    let (registers, predicates) = match is_uniform {
        true => (File::Uniform, File::UniformPredicate),
        false => (File::General, File::Predicate),
    };
    let mut decoder = Decoder {
        bits,
        setting,
        registers,
        predicates,
        found: Instruction::default(),
    };
    match decoder.field(12, 4) {
        ALWAYS => {}
        NEVER => return Some(Instruction::default()),
        _ => decoder.found.guard = Some(decoder.condition(predicates, 12)),
    }
    match operation {
        0x140..0x160 => decoder.control(operation)?,
        0x0b9 | 0x0bb | 0x182 => decoder.constant_load(operation),
        0x03b | 0x044 | 0x180..=0x188 | 0x18a..=0x18e | 0x1a2 | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => {
            decoder.memory(operation)?
        }
        0x1ae | 0x1b4..=0x1b6 | 0x1bd => decoder.copy(operation),
        _ => decoder
            .arithmetic(operation)
            .or_else(|| decoder.special(operation))?,
    }
    Some(decoder.found)
}

pub fn writes_stack_pointer(instruction: &Instruction) -> bool {
    (instruction.writes).meets(Places::of(File::General, STACK_POINTER, 1))
}

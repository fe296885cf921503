//! From one kernel's instructions to what decides its footprint.

use super::decode::{Setting, decode, writes_stack_pointer};
use super::flow::Paths;
use super::instruction::{Constant, Flow, Instruction, Operand, Rule};
use super::registers::Places;
use super::slice::Slice;
use super::values;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The compiler's own numbers and tables of jumps.
const COMPILERS_BANK: u32 = 2;
/// The addresses of the module's variables, and of functions outside it.
const ADDRESS_BANK: u32 = 4;
/// A value is put in a register at most so long before the instruction that is to use it.
const NEARBY: usize = 24;

/// One kernel's code, and what its module says of it.
pub struct Code<'a> {
    pub architecture: u32,
    pub text: &'a [u8],
    /// The targets of each indirect branch, counted in instructions.
    pub tables: BTreeMap<usize, Vec<usize>>,
    /// The offsets of addresses that are of text for messages, or of the function for failed assertions.
    pub texts: BTreeSet<u32>,
    pub assertion: Option<u32>,
}

/// What decides a launch's footprint, beside its shape. It holds for any that agrees in these bytes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dependence {
    /// By offset, the bytes of the arguments that addresses come from, or branches before them.
    pub deciding: BTreeSet<u32>,
    /// Those whose values have ruled out some of the code.
    pub forking: BTreeSet<u32>,
    /// An array that begins here or later is indexed.
    pub indexed_from: Option<u32>,
    pub verdict: Verdict,
    pub uses_tensor_maps: bool,
}

/// Whether those bytes are all that has a say.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Verdict {
    Fixed,
    /// They are, if the blocks count themselves rightly to find the last, which does more.
    Elected,
    /// Loaded data has a say too, or something else that no argument shows.
    #[default]
    Varies,
}

/// A kernel that does the same in a copy of its module, and whose code is understood.
pub struct Kernel {
    code: Vec<Instruction>,
    tables: BTreeMap<usize, Vec<usize>>,
    /// Where the arguments begin in their bank.
    first_argument: u32,
}

impl Code<'_> {
    pub fn understand(self) -> Option<Kernel> {
        let decode_all = |has_one_frame| {
            let setting = Setting {
                architecture: self.architecture,
                has_one_frame,
            };
            let words = self.text.as_chunks().0.iter();
            let all = words.map(|&bytes| decode(u128::from_le_bytes(bytes), setting));
            all.collect::<Option<Vec<_>>>()
        };
        let mut code = decode_all(true)?;
        // It is loaded, and then lowered by the size of the frame.
        if code.iter().filter(|it| writes_stack_pointer(it)).count() > 2 {
            code = decode_all(false)?;
        }
        if !(0..code.len()).all(|at| self.is_free_of_module(&code[..=at])) {
            return None;
        }
        Some(Kernel {
            code,
            tables: self.tables,
            first_argument: if self.architecture < 90 { 0x160 } else { 0x210 },
        })
    }

    /// Whether the last of these does the same in a copy of the module, which has its own variables.
    fn is_free_of_module(&self, code: &[Instruction]) -> bool {
        let last = &code[code.len() - 1];
        if last.flow == Flow::FarCall {
            return self.assertion.is_some()
                && up_to_writer(code, last.reads).and_then(address_named) == self.assertion;
        }
        match last.constant.map(|constant| constant.bank) {
            None | Some(Constant::ARGUMENT_BANK | COMPILERS_BANK) => true,
            _ => address_named(code)
                .is_some_and(|at| self.texts.contains(&at) || self.assertion == Some(at)),
        }
    }
}

/// The code up to the instruction that has just written what the last one reads.
fn up_to_writer(code: &[Instruction], places: Places) -> Option<&[Instruction]> {
    let mut earlier = (0..code.len() - 1).rev().take(NEARBY);
    Some(&code[..=earlier.find(|&at| code[at].writes.meets(places))?])
}

/// The offset of the address that the last instruction takes from the bank of addresses.
fn address_named(code: &[Instruction]) -> Option<u32> {
    let constant = code.last()?.constant.filter(|it| it.bank == ADDRESS_BANK)?;
    let index = match constant.index {
        Places::NONE => 0,
        index => match up_to_writer(code, index)?.last()?.rules[..] {
            [(_, Rule::Copy(Operand::Number(number)))] => number,
            _ => return None,
        },
    };
    Some(constant.offset.checked_add(index)? / 8 * 8)
}

impl Kernel {
    /// `argument` gives the number in some bytes of the launch's arguments, unless they are a pointer's.
    pub fn dependence(&self, argument: &dyn Fn(Range<u32>) -> Option<u32>) -> Dependence {
        self.try_dependence(argument).unwrap_or_default()
    }

    fn try_dependence(&self, argument: &dyn Fn(Range<u32>) -> Option<u32>) -> Option<Dependence> {
        let among_arguments = |offset: u32| offset.checked_sub(self.first_argument);
        let in_bank = |bytes: Range<u32>| {
            argument(among_arguments(bytes.start)?..among_arguments(bytes.end)?)
        };
        let (code, settling) =
            values::settle(&self.code, &Paths::of(&self.code, &self.tables)?, &in_bank);
        let paths = Paths::of(&code, &self.tables)?;
        let mut found = Dependence {
            forking: settling.into_iter().filter_map(among_arguments).collect(),
            uses_tensor_maps: code.iter().any(|it| it.uses_tensor_map),
            ..Dependence::default()
        };
        let fixed = follow_addresses(&code, &paths).map(|constants| (Verdict::Fixed, constants));
        let elected =
            || follow_election(&code, &paths).map(|constants| (Verdict::Elected, constants));
        let constants;
        (found.verdict, constants) = fixed.or_else(elected).unwrap_or_default();
        for constant in constants
            .iter()
            .filter(|it| it.bank == Constant::ARGUMENT_BANK)
        {
            let offset = among_arguments(constant.offset);
            if constant.index != Places::NONE {
                let first = offset.unwrap_or(0);
                found.indexed_from = Some(first.min(found.indexed_from.unwrap_or(first)));
            } else if let Some(offset) = offset {
                found.deciding.extend(offset..offset + constant.bytes);
            }
        }
        Some(found)
    }
}

/// The constants that decide all accesses, unless something else does too.
fn follow_addresses(code: &[Instruction], paths: &Paths) -> Option<Vec<Constant>> {
    let slice = Slice::of_accesses(code, paths, false);
    (!slice.has_data && !slice.has_atomic).then_some(slice.constants)
}

/// The same, for a kernel in which a byte of shared memory says what an atomic operation found.
fn follow_election(code: &[Instruction], paths: &Paths) -> Option<Vec<Constant>> {
    let mut slice = Slice::of_accesses(code, paths, true);
    if slice.has_atomic {
        return None;
    }
    for &node in &paths.live {
        if code[paths.nodes[node].instruction].shares == Some(true) {
            slice.add_value(node);
        }
    }
    slice.finish();
    (!slice.has_data && slice.has_atomic).then_some(slice.constants)
}

//! What a kernel does that no patch is told of, found in its machine code: reading `__constant__`
//! variables, and storing through tensor maps.
//!
//! From sm_75 to sm_121 an instruction is 16 bytes, and one with a constant operand has:
//!
//! ```text
//! bits 0-11   opcode, of which 9-11 say which operand is the constant
//!      24-31  the index register of a load, or 255 for none
//!      38-53  byte offset (37-53 for LDCU)
//!      54-58  bank; the program's own variables are in bank 3
//! ```
//!
//! `nvdisasm -hex` shows this for any cubin. Code of any other architecture is not decoded.

use super::textures;
use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::ops::Range;
use streamscope_format::Mode;

/// As in `sm_90`.
const KNOWN_ARCHITECTURES: [u32; 13] = [75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121];
const USER_BANK: u64 = 3;
const NO_REGISTER: u64 = 255;
const LDC: u64 = 0xb82;
const LDCU: u64 = 0x7ac;
const ULDC_INDEXED: u64 = 0xabb;
/// Its barrier number lies where a bank would.
const BAR: u64 = 0xb1d;
/// Texture and surface instructions, which take their handles from the driver's banks.
const TEXTURE: Range<u64> = 0xb60..0xb80;

const UTMASTG: u64 = 0x3b5;
const UTMAREDG: u64 = 0x3b6;
const UTMALDG: u64 = 0x5b4;

/// What one kernel's code shows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    pub constants: Vec<ConstantRead>,
    pub textures: Vec<textures::Use>,
    pub loads_tensors: bool,
    /// How it changes tensors through maps, if it does.
    pub tensor_store: Option<Mode>,
}

/// A `__constant__` variable that the code refers to.
#[derive(Debug, Clone, PartialEq)]
pub struct ConstantRead {
    pub variable: CString,
    /// Otherwise it is one of several that an indexed load may mean.
    pub is_certain: bool,
}

struct Variable<'a> {
    name: &'a [u8],
    offsets: Range<u64>,
}

/// The facts of one module's kernels.
#[derive(Default)]
pub struct ModuleFacts {
    /// By mangled name, for the kernels of which there is something to say.
    by_kernel: FxHashMap<Box<str>, Facts>,
    /// For code that cannot be decoded: what any kernel may do.
    undecoded: Option<Facts>,
    /// It is linked with the device's runtime for launching kernels.
    pub launches_from_device: bool,
}

impl ModuleFacts {
    pub fn of(&self, kernel: &str) -> Facts {
        self.by_kernel
            .get(kernel)
            .or(self.undecoded.as_ref())
            .cloned()
            .unwrap_or_default()
    }

    pub fn is_decoded(&self) -> bool {
        self.undecoded.is_none()
    }

    fn undecoded(variables: &[Variable]) -> Self {
        let maybe_read = |variable: &Variable| {
            Some(ConstantRead {
                variable: CString::new(variable.name).ok()?,
                is_certain: false,
            })
        };
        let facts = Facts {
            constants: variables.iter().filter_map(maybe_read).collect(),
            loads_tensors: true,
            ..Facts::default()
        };
        Self {
            by_kernel: FxHashMap::default(),
            undecoded: Some(facts),
            launches_from_device: false,
        }
    }
}

/// The number in `sm_90`, which the two known versions of the file's header keep in different bytes of its flags.
pub fn architecture_of(cubin: &[u8]) -> Option<u32> {
    const ABI_VERSION_AT: usize = 8;
    const FLAGS_AT: usize = 48;
    let position = match cubin.get(ABI_VERSION_AT)? {
        7 => FLAGS_AT,
        8 => FLAGS_AT + 1,
        _ => return None,
    };
    Some((*cubin.get(position)?).into())
}

/// As `__cudaCDP2LaunchDeviceV2`, and `cudaLaunchDevice` before CUDA 12.
fn is_device_launch(symbol: &str) -> bool {
    ["__cudaCDP2LaunchDevice", "cudaLaunchDevice"]
        .iter()
        .any(|start| symbol.starts_with(start))
}

pub fn facts_of_module(cubin: &[u8]) -> ModuleFacts {
    let Ok(file) = object::read::elf::ElfFile64::<object::LittleEndian>::parse(cubin) else {
        return ModuleFacts::undecoded(&[]);
    };
    let bank = file
        .section_by_name(".nv.constant3")
        .map(|section| section.index());
    let in_bank = file
        .symbols()
        .filter(|symbol| bank.is_some() && symbol.section_index() == bank && symbol.size() > 0);
    let variables: Vec<_> = in_bank
        .filter_map(|symbol| {
            Some(Variable {
                name: symbol.name_bytes().ok()?,
                offsets: symbol.address()..symbol.address() + symbol.size(),
            })
        })
        .collect();
    if architecture_of(cubin).is_none_or(|number| !KNOWN_ARCHITECTURES.contains(&number)) {
        return ModuleFacts::undecoded(&variables);
    }
    let kernels = file.sections().filter_map(|section| {
        let kernel = section.name().ok()?.strip_prefix(".text.")?;
        let code: Vec<u64> = section
            .data()
            .ok()?
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| u128::from_le_bytes(bytes) as u64)
            .collect();
        Some((kernel.into(), facts_of(&code, &variables)))
            .filter(|(_, facts)| *facts != Facts::default())
    });
    ModuleFacts {
        by_kernel: kernels.collect(),
        undecoded: None,
        launches_from_device: file
            .symbols()
            .any(|symbol| symbol.name().is_ok_and(is_device_launch)),
    }
}

/// `code` has the low half of each instruction.
fn facts_of(code: &[u64], variables: &[Variable]) -> Facts {
    let has = |opcode| code.iter().any(|instruction| instruction & 0xfff == opcode);
    let tensor_store = [(UTMASTG, Mode::Write), (UTMAREDG, Mode::Atomic)]
        .into_iter()
        .find(|&(opcode, _)| has(opcode));
    Facts {
        constants: reads_in(code, variables),
        textures: textures::uses_in(code),
        loads_tensors: has(UTMALDG),
        tensor_store: tensor_store.map(|(_, mode)| mode),
    }
}

/// The offset of an instruction's operand in the program's bank, and whether a register is added.
fn operand(instruction: u64) -> Option<(u64, bool)> {
    let opcode = instruction & 0xfff;
    if instruction >> 54 & 31 != USER_BANK
        || !matches!(opcode >> 9, 3 | 5)
        || opcode == BAR
        || TEXTURE.contains(&opcode)
    {
        return None;
    }
    let offset = if opcode == LDCU {
        instruction >> 37 & 0x1ffff
    } else {
        instruction >> 38 & 0xffff
    };
    Some((
        offset,
        matches!(opcode, LDC | LDCU | ULDC_INDEXED) && instruction >> 24 & 255 != NO_REGISTER,
    ))
}

fn reads_in(code: &[u64], variables: &[Variable]) -> Vec<ConstantRead> {
    let operands: Vec<_> = code.iter().copied().filter_map(operand).collect();
    // An indexed load with no offset is of the first variable, or of one whose offset the code
    // added to the index beforehand.
    let has_bare_index = operands.contains(&(0, true));
    let is_immediate = |offset: u64| {
        code.iter().any(|&instruction| {
            matches!(instruction >> 9 & 7, 2 | 4) && instruction >> 32 == offset
        })
    };
    let may_be_indexed = |variable: &Variable| {
        has_bare_index && (variable.offsets.start == 0 || is_immediate(variable.offsets.start))
    };
    let candidates = variables
        .iter()
        .filter(|variable| may_be_indexed(variable))
        .count();
    let read = |variable: &Variable| {
        let is_named = operands.iter().any(|&(offset, is_indexed)| {
            (offset, is_indexed) != (0, true) && variable.offsets.contains(&offset)
        });
        let is_certain = is_named || candidates == 1;
        (is_named || may_be_indexed(variable)).then_some(ConstantRead {
            variable: CString::new(variable.name).ok()?,
            is_certain,
        })
    };
    variables.iter().filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads(code: &[u64]) -> Vec<(String, bool)> {
        let variables = [
            ("first", 0..0x190),
            ("second", 0x190..0x194),
            ("third", 0x198..0x1d8),
            ("fourth", 0x1d8..0x1db),
        ];
        let variables = variables.map(|(name, offsets)| Variable {
            name: name.as_bytes(),
            offsets,
        });
        reads_in(code, &variables)
            .into_iter()
            .map(|read| (read.variable.into_string().unwrap(), read.is_certain))
            .collect()
    }

    /// The instructions are nvcc 13.0's, for sm_75, sm_90, sm_100 and sm_120.
    #[test]
    fn each_form_of_operand_names_its_variable() {
        for (instruction, variable) in [
            (0x00c0_6400_0005_7a24, "second"),
            (0x00c0_6c00_0202_762b, "third"),
            (0x00c0_7640_0004_7ab9, "fourth"),
            (0x00c0_3b20_ff06_77ac, "fourth"),
            (0x00c0_7640_ff00_7b82, "fourth"),
            (0x00c0_0000_0005_7b82, "first"),
        ] {
            assert_eq!(reads(&[instruction]), [(variable.into(), true)]);
        }
    }

    #[test]
    fn tensor_stores_are_told_from_loads_and_reductions() {
        let [store, reduce, load] = [
            0x0000_0004_0c00_73b5,
            0x0000_0004_0c00_73b6,
            0x0000_0008_0c00_75b4,
        ];
        let facts = [&[load, store][..], &[reduce], &[load]].map(|code| facts_of(code, &[]));
        let expected = [
            (true, Some(Mode::Write)),
            (false, Some(Mode::Atomic)),
            (true, None),
        ];
        assert_eq!(
            facts.map(|facts| (facts.loads_tensors, facts.tensor_store)),
            expected
        );
    }

    /// The flags are nvcc 12's for sm_90, and nvcc 13's for sm_90 and sm_121.
    #[test]
    fn only_code_of_a_known_architecture_is_decoded() {
        let is_decoded = |(abi_version, flags): (u8, u32)| {
            let mut cubin = [0; 64];
            cubin[..9].copy_from_slice(&[0x7f, b'E', b'L', b'F', 2, 1, 1, 0x41, abi_version]);
            cubin[48..52].copy_from_slice(&flags.to_le_bytes());
            facts_of_module(&cubin).is_decoded()
        };
        assert_eq!(
            [(7, 0x5a_055a), (8, 0x0600_5a04), (8, 0x0600_7902)].map(is_decoded),
            [true; 3]
        );
        assert_eq!(
            [(7, 0x46_0546), (8, 0x0600_8202), (9, 0x0600_5a04)].map(is_decoded),
            [false; 3]
        );
    }

    #[test]
    fn undecoded_code_may_read_any_constant() {
        let variables = [Variable {
            name: b"table",
            offsets: 0..4,
        }];
        let maybe = ConstantRead {
            variable: c"table".into(),
            is_certain: false,
        };
        assert_eq!(
            ModuleFacts::undecoded(&variables).of("any").constants,
            [maybe]
        );
    }

    #[test]
    fn barrier_three_is_not_bank_three() {
        assert_eq!(reads(&[0x00c0_0000_0000_7b1d]), []);
    }

    #[test]
    fn an_offset_folded_into_the_index_leaves_a_doubt() {
        let (move_offset, load) = (0x0000_0198_0004_7882, 0x00c0_0000_0404_7abb);
        assert_eq!(
            reads(&[move_offset, load]),
            [("first".into(), false), ("third".into(), false)]
        );
    }
}

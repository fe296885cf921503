//! Reads from a kernel's machine code what decides which bytes it touches.
//!
//! Two launches that happen to touch the same bytes prove nothing of a third: an index that it
//! loads may have changed. So each address, and each branch that decides whether an access runs, is
//! followed back to where it comes from. Whatever is not understood counts as loaded data.

mod decode;
mod flow;
mod instruction;
mod kernel;
mod registers;
mod slice;
mod values;

pub use kernel::{Dependence, Kernel, Verdict};

use crate::check::machine_code::architecture_of;
use kernel::Code;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget};
use std::collections::BTreeMap;

const INSTRUCTION_BYTES: u32 = 16;
/// The names that the compiler gives to string literals and to `__func__`.
const TEXT_PREFIXES: [&str; 2] = ["$str", "__unnamed_"];
const ASSERTION: &str = "__assertfail";

/// Whether [`of_kernel`] can say anything of this module's kernels.
pub fn is_understood(cubin: &[u8]) -> bool {
    architecture_of(cubin).is_some_and(|number| (75..=90).contains(&number))
}

/// The mangled names of the module's kernels, among those of other functions.
pub fn functions_of(cubin: &[u8]) -> Vec<&str> {
    let file = ElfFile64::<LittleEndian>::parse(cubin).ok();
    let sections = file.iter().flat_map(|file| file.sections());
    sections
        .filter_map(|section| section.name().ok()?.strip_prefix(".text."))
        .collect()
}

/// The device memory that the module's variables take.
pub fn variable_bytes(cubin: &[u8]) -> u64 {
    let file = ElfFile64::<LittleEndian>::parse(cubin).ok();
    let size_of = |name| Some(file.as_ref()?.section_by_name(name)?.size());
    [".nv.global", ".nv.global.init"]
        .into_iter()
        .filter_map(size_of)
        .sum()
}

/// None if the kernel must be measured at each launch. `name` is mangled.
pub fn of_kernel(cubin: &[u8], name: &str) -> Option<Kernel> {
    let file = ElfFile64::<LittleEndian>::parse(cubin).ok()?;
    let text = file.section_by_name(&format!(".text.{name}"))?;
    // What is linked into the code is the module's own, or code that is not here.
    if !is_understood(cubin) || text.relocations().next().is_some() {
        return None;
    }
    let info = file.section_by_name(&format!(".nv.info.{name}"));
    let mut code = Code {
        architecture: architecture_of(cubin)?,
        text: text.data().ok()?,
        tables: info
            .and_then(|info| tables_in(info.data().ok()?))
            .unwrap_or_default(),
        texts: Default::default(),
        assertion: None,
    };
    let addresses = file.section_by_name(".nv.constant4");
    for (offset, relocation) in addresses.iter().flat_map(|it| it.relocations()) {
        if let RelocationTarget::Symbol(index) = relocation.target() {
            let name = file.symbol_by_index(index).ok()?.name().ok()?;
            if name == ASSERTION {
                code.assertion = Some(offset as u32);
            } else if TEXT_PREFIXES.iter().any(|start| name.starts_with(start)) {
                code.texts.insert(offset as u32);
            }
        }
    }
    code.understand()
}

/// A kernel's attributes are each a format, a kind and two bytes. In the last format those count
/// the bytes that follow. Each table is a branch, a word of flags, a count and so many targets.
fn tables_in(mut info: &[u8]) -> Option<BTreeMap<usize, Vec<usize>>> {
    const WITH_BODY: u8 = 4;
    const INDIRECT_BRANCH_TARGETS: u8 = 0x34;
    let mut tables = BTreeMap::new();
    while let Some((&[format, kind, low, high], rest)) = info.split_first_chunk() {
        let bytes = if format == WITH_BODY {
            u16::from_le_bytes([low, high])
        } else {
            0
        };
        let body;
        (body, info) = rest.split_at_checked(bytes.into())?;
        let mut words = body
            .as_chunks()
            .0
            .iter()
            .map(|&word| u32::from_le_bytes(word));
        let place = |offset| (offset / INSTRUCTION_BYTES) as usize;
        while let Some(branch) = words.next().filter(|_| kind == INDIRECT_BRANCH_TARGETS) {
            let count = words.nth(1)? as usize;
            tables.insert(
                place(branch),
                words.by_ref().take(count).map(place).collect(),
            );
        }
    }
    Some(tables)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offsets of the parameters `index`, `n` and `scale`.
    const INDEX: u32 = 16;
    const N: u32 = 24;
    const SCALE: u32 = 28;

    #[test]
    fn compiled_kernels_get_the_verdicts_in_their_names() {
        for architecture in [75, 86, 90] {
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/dependence");
            let cubin = std::fs::read(format!("{folder}/sm_{architecture}.cubin")).unwrap();
            let names = functions_of(&cubin);
            assert!((256..1024).contains(&variable_bytes(&cubin)));
            assert!(names.len() > 40, "{names:?}");
            for name in names {
                let number = |bytes: std::ops::Range<u32>| match bytes.start {
                    INDEX..N if name.ends_with("null") => Some(0),
                    N => Some(5),
                    SCALE => Some(1.5f32.to_bits()),
                    _ => None,
                };
                let found = of_kernel(&cubin, name)
                    .map(|kernel| kernel.dependence(&number))
                    .unwrap_or_default();
                let verdict = format!("{:?}", found.verdict).to_lowercase();
                let has_say =
                    |offset| found.deciding.contains(&offset) || found.forking.contains(&offset);
                assert!(
                    name.starts_with(&verdict),
                    "sm_{architecture} {name}: {found:?}"
                );
                assert!(
                    found.verdict == Verdict::Varies || has_say(N) && !has_say(SCALE),
                    "sm_{architecture} {name}: {found:?}"
                );
            }
        }
    }
}

//! What an executable or library says of its functions' frames.
//!
//! Files are read and never mapped: one that is overwritten meanwhile would kill us with SIGBUS.

use crate::memory::{Memory, int_at};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, RegisterRule, UnwindSection, X86_64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{NativeEndian as E, ReadCache, ReadRef, elf};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::{Rc, Weak};

/// Of each file, this many addresses are remembered.
const MAX_KNOWN: usize = 100_000;
/// How far into a function its frame is taken to be made.
const PROLOGUE_BYTES: usize = 128;

/// How to get from a frame to its caller's, at one instruction. The caller's frame begins at the
/// "canonical frame address", just above the return address.
#[derive(Clone, Copy)]
pub struct Rule {
    /// Where the function begins, in the file.
    pub function: usize,
    pub frame: FrameEnd,
    /// Where the caller's frame pointer is kept, from the frame's end.
    pub saved_fp: Option<isize>,
}

/// Where a frame ends.
#[derive(Clone, Copy, PartialEq)]
pub enum FrameEnd {
    AboveSp(usize),
    /// `locals` is the least that lies between the two pointers.
    AboveFp {
        offset: usize,
        locals: usize,
    },
    /// It is the thread's outermost.
    Never,
    Unknown,
}

/// The instruction before a return address.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    /// To this address of the same file.
    Direct(usize),
    Indirect,
}

#[derive(Default)]
struct Section {
    address: u64,
    bytes: Vec<u8>,
}

/// One ELF file. Its addresses are the file's own.
pub struct File {
    pub build_id: Vec<u8>,
    pub is_users: bool,
    /// For each executable segment, where it ends in the file, and its address less its offset.
    code: Vec<(u64, u64)>,
    /// Stubs that jump to other files.
    stubs: Vec<Range<u64>>,
    index: Section,
    frames: Section,
    /// The few that we look for.
    symbols: Vec<(&'static str, usize)>,
    rules: RefCell<FxHashMap<usize, Option<Rule>>>,
    calls: RefCell<FxHashMap<usize, Option<Call>>>,
}

const WANTED_SYMBOLS: [&str; 7] = [
    "_PyRuntime",
    "Py_Version",
    "Py_NewRef",
    "_Py_MergeZeroLocalRefcount",
    "PyCode_Type",
    "PyEval_EvalCode",
    streamscope_format::settings::WINDOW_SIGN,
];

impl File {
    fn parse<'a>(data: impl ReadRef<'a>, is_users: bool) -> Option<Self> {
        let header = elf::FileHeader64::<E>::parse(data).ok()?;
        let segments = header.program_headers(E, data).ok()?;
        let sections = header.sections(E, data).ok()?;
        let named = |name: &str| Some(sections.section_by_name(E, name.as_bytes())?.1);
        let bytes = |name| named(name)?.data(E, data).ok();
        let section = |name| {
            Some(Section {
                address: named(name)?.sh_addr(E),
                bytes: bytes(name)?.to_vec(),
            })
        };
        let notes = segments.iter().filter_map(|s| s.notes(E, data).ok()?);
        let build_id = (notes
            .flat_map(|mut notes| std::iter::from_fn(move || notes.next().ok()?)))
        .find(|note| note.name() == b"GNU" && note.n_type(E) == elf::NT_GNU_BUILD_ID);
        let code = (segments.iter())
            .filter(|s| s.p_type(E) == elf::PT_LOAD && s.p_flags(E).contains(elf::PF_X))
            .map(|s| {
                let end = s.p_offset(E).saturating_add(s.p_filesz(E));
                (end, s.p_vaddr(E).wrapping_sub(s.p_offset(E)))
            });
        let stubs = [".plt", ".plt.sec", ".plt.got"]
            .into_iter()
            .filter_map(named);
        let stubs = stubs.map(|s| s.sh_addr(E)..s.sh_addr(E).saturating_add(s.sh_size(E)));
        Some(Self {
            build_id: build_id.map_or_else(Vec::new, |note| note.desc().to_vec()),
            is_users,
            code: code.collect(),
            stubs: stubs.collect(),
            index: section(".eh_frame_hdr").unwrap_or_default(),
            frames: section(".eh_frame").unwrap_or_default(),
            symbols: (bytes(".dynsym").zip(bytes(".dynstr")))
                .map_or_else(Vec::new, |(table, names)| wanted_symbols(table, names)),
            rules: RefCell::default(),
            calls: RefCell::default(),
        })
    }

    /// The file's address for code that is mapped from this offset.
    pub fn address_of(&self, offset: u64) -> Option<usize> {
        let &(_, shift) = self.code.iter().find(|&&(end, _)| offset < end)?;
        Some(offset.wrapping_add(shift) as usize)
    }

    pub fn symbol(&self, name: &str) -> Option<usize> {
        Some(self.symbols.iter().find(|symbol| symbol.0 == name)?.1)
    }

    /// The file lies `bias` above its own addresses in `memory`.
    pub fn rule(&self, address: usize, memory: Memory, bias: usize) -> Option<Rule> {
        remembered(&self.rules, address, || {
            let mut rule = self.read_rule(address as u64)?;
            if let FrameEnd::AboveFp { locals, .. } = &mut rule.frame {
                let length = (address - rule.function).min(PROLOGUE_BYTES);
                let prologue = memory.vector(rule.function.wrapping_add(bias), length);
                *locals = reserved_by(&prologue.unwrap_or_default());
            }
            Some(rule)
        })
    }

    fn read_rule(&self, address: u64) -> Option<Rule> {
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(self.index.address)
            .set_eh_frame(self.frames.address);
        let frames = EhFrame::new(&self.frames.bytes, gimli::NativeEndian);
        let index = EhFrameHdr::new(&self.index.bytes, gimli::NativeEndian).parse(&bases, 8);
        let common = EhFrame::cie_from_offset;
        let entry = match index.as_ref().ok().and_then(|index| index.table()) {
            Some(table) => table.fde_for_address(&frames, &bases, address, common),
            None => frames.fde_for_address(&bases, address, common),
        };
        let (entry, mut context) = (entry.ok()?, gimli::UnwindContext::new());
        let row = (entry.unwind_info_for_address(&frames, &bases, &mut context, address)).ok()?;
        let frame = match (row.register(X86_64::RA), row.cfa()) {
            (None | Some(RegisterRule::Undefined), _) => FrameEnd::Never,
            (Some(RegisterRule::Offset(-8)), &CfaRule::RegisterAndOffset { register, offset }) => {
                match (register, usize::try_from(offset)) {
                    (X86_64::RSP, Ok(offset)) => FrameEnd::AboveSp(offset),
                    (X86_64::RBP, Ok(offset)) => FrameEnd::AboveFp { offset, locals: 0 },
                    _ => FrameEnd::Unknown,
                }
            }
            _ => FrameEnd::Unknown,
        };
        Some(Rule {
            function: entry.initial_address() as usize,
            frame,
            saved_fp: match row.register(X86_64::RBP) {
                Some(RegisterRule::Offset(offset)) => Some(offset as isize),
                _ => None,
            },
        })
    }

    /// None if no call ends at this address, which is then no return address.
    pub fn call_before(&self, address: usize, memory: Memory, bias: usize) -> Option<Call> {
        remembered(&self.calls, address, || {
            let code = memory.array::<7>(address.wrapping_add(bias).checked_sub(7)?)?;
            let target = address.wrapping_add_signed(int_at(&code, 3)? as isize);
            let is_stub = (self.stubs.iter()).any(|stubs| stubs.contains(&(target as u64)));
            // `call r/m` is FF /2, of these lengths.
            let is_indirect =
                |length: usize| code[7 - length] == 0xff && code[8 - length] & 0x38 == 0x10;
            match code[2] {
                0xe8 if is_stub => Some(Call::Indirect),
                0xe8 => Some(Call::Direct(target)),
                _ => ([2, 3, 4, 6, 7].into_iter().any(is_indirect)).then_some(Call::Indirect),
            }
        })
    }
}

fn wanted_symbols(table: &[u8], names: &[u8]) -> Vec<(&'static str, usize)> {
    let table = object::pod::slice_from_all_bytes::<elf::Sym64<E>>(table).unwrap_or_default();
    let defined = table.iter().filter(|symbol| !symbol.is_undefined(E));
    let found = defined.filter_map(|symbol| {
        let name = names.get(symbol.st_name(E) as usize..)?;
        let is_it = |wanted: &&str| {
            name.starts_with(wanted.as_bytes()) && name.get(wanted.len()) == Some(&0)
        };
        let wanted = WANTED_SYMBOLS.into_iter().find(is_it)?;
        Some((wanted, symbol.st_value(E) as usize))
    });
    found.collect()
}

/// The operand of the first `sub rsp, …`.
fn reserved_by(prologue: &[u8]) -> usize {
    let size = (0..prologue.len()).find_map(|at| match prologue[at..] {
        [0x48, 0x83, 0xec, size, ..] => Some(i32::from(size as i8)),
        [0x48, 0x81, 0xec, ..] => int_at(prologue, at + 3),
        _ => None,
    });
    size.unwrap_or(0).max(0) as usize & !7
}

fn remembered<T: Copy>(
    known: &RefCell<FxHashMap<usize, T>>,
    address: usize,
    find: impl FnOnce() -> T,
) -> T {
    let mut known = known.borrow_mut();
    if known.len() >= MAX_KNOWN {
        known.clear();
    }
    *known.entry(address).or_insert_with(find)
}

/// The files that processes have in use, each read once for all of them.
pub struct Files {
    /// By path and inode.
    known: FxHashMap<(String, u64), Weak<File>>,
    is_users: fn(&str) -> bool,
}

impl Files {
    pub fn new(is_users: fn(&str) -> bool) -> Self {
        Self {
            known: FxHashMap::default(),
            is_users,
        }
    }

    pub fn open(&mut self, memory: Memory, path: &str, inode: u64) -> Option<Rc<File>> {
        let key = (path.to_owned(), inode);
        if let Some(file) = self.known.get(&key).and_then(Weak::upgrade) {
            return Some(file);
        }
        // It may see other mounts than we do. A device is not to be opened.
        let as_it_sees = format!("/proc/{}/root{path}", memory.0);
        let mut places = [&*as_it_sees, path].into_iter().map(std::path::Path::new);
        let opened = std::fs::File::open(places.find(|place| place.is_file())?).ok()?;
        let file = Rc::new(File::parse(&ReadCache::new(opened), (self.is_users)(path))?);
        self.known.retain(|_, file| file.strong_count() > 0);
        self.known.insert(key, Rc::downgrade(&file));
        Some(file)
    }

    /// The kernel's own library, which has no file.
    pub fn in_memory(memory: Memory, addresses: &Range<usize>) -> Option<Rc<File>> {
        let bytes = memory.vector(addresses.start, addresses.len())?;
        File::parse(&*bytes, false).map(Rc::new)
    }
}

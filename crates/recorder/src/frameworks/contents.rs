//! What a loaded library holds, for hooks that go into every library.

use super::imports::{Library, Slot};
use crate::ffi::c_array;
use object::elf;
use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

/// An `Elf64_Verneed` and an `Elf64_Vernaux` have the same size, and end alike.
#[repr(C)]
struct Need {
    _first: [u16; 3],
    /// In a version: its number in the library.
    number: u16,
    /// In a file: the distance to its first version. In a version: its name.
    value: u32,
    next: u32,
}

impl Library {
    /// Visits those that are new, by an address of theirs. They can still be unloaded afterwards.
    pub fn visit(is_new: &mut dyn FnMut(usize) -> bool, visit: &mut dyn FnMut(&Self, &CStr)) {
        let new = RefCell::new((is_new, Vec::<CString>::new()));
        Self::find(&|library, path| {
            let (is_new, paths) = &mut *new.borrow_mut();
            paths.extend(is_new(library.headers.as_ptr() as usize).then(|| path.into()));
            false
        });
        for path in new.into_inner().1 {
            if let Some(library) = Self::find(&|_, other| *other == *path) {
                visit(&library, &path);
                // SAFETY: the handle is the one just opened.
                unsafe { libc::dlclose(library.handle) };
            }
        }
    }

    fn loaded_with(&self, flag: u32) -> impl Iterator<Item = Range<usize>> {
        let loaded = self
            .headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD);
        let flags = loaded.map(move |header| header.p_flags & flag != 0);
        (self.segments(libc::PT_LOAD).zip(flags)).filter_map(|(range, has)| has.then_some(range))
    }

    /// Where its code lies in its file's addresses.
    pub fn code(&self) -> Option<Range<usize>> {
        let code = self.loaded_with(libc::PF_X).next()?;
        Some(code.start - self.bias..code.end - self.bias)
    }

    /// Where addresses of its file lie in memory.
    pub fn place_of(&self, in_file: Range<usize>) -> Range<usize> {
        self.bias + in_file.start..self.bias + in_file.end
    }

    pub fn holds_code(&self, address: usize) -> bool {
        self.loaded_with(libc::PF_X)
            .any(|code| code.contains(&address))
    }

    /// The short string at an address, if that is the library's.
    pub fn text_at(&self, address: usize) -> Option<&CStr> {
        const LONGEST: usize = 64;
        let end = self
            .loaded_with(libc::PF_R)
            .find(|it| it.contains(&address))?
            .end;
        // SAFETY: the bytes lie in a readable segment.
        let bytes = unsafe { c_array(address as *const u8, LONGEST.min(end - address)) };
        CStr::from_bytes_until_nul(bytes).ok()
    }

    /// The words that its file initialises, and that stay writable once it is loaded.
    pub fn variables(&self) -> impl Iterator<Item = &[AtomicUsize]> {
        const WORD: usize = size_of::<usize>();
        let loaded = self.headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
        loaded
            .filter(|it| it.p_flags & libc::PF_W != 0)
            .map(|header| {
                let range = self
                    .place_of(header.p_vaddr as usize..(header.p_vaddr + header.p_filesz) as usize);
                let sealed = self
                    .segments(libc::PT_GNU_RELRO)
                    .find(|it| range.contains(&it.start));
                let start = sealed
                    .map_or(range.start, |it| it.end)
                    .next_multiple_of(WORD);
                // SAFETY: they are aligned, and lie in a loaded segment.
                unsafe {
                    c_array(
                        start as *const AtomicUsize,
                        range.end.saturating_sub(start) / WORD,
                    )
                }
            })
    }

    /// It takes the function from another library.
    pub fn imports(&self, name: &CStr) -> bool {
        self.slots().any(|slot| slot.name == name && !slot.is_own)
    }

    /// The version of the function that it asks for.
    pub fn version_of(&self, slot: &Slot) -> Option<&CStr> {
        const NUMBER: u16 = 0x7fff;
        let (numbers, names) = (self.table(elf::DT_VERSYM)?, self.table(elf::DT_STRTAB)?);
        // SAFETY: these are the tables that the loader has checked the library's versions by.
        unsafe {
            let chain = |first: usize| {
                let next = |&at: &usize| (*(at as *const Need)).next as usize;
                std::iter::successors(Some(first), move |at| {
                    (next(at) != 0).then(|| at + next(at))
                })
            };
            let number = *(numbers as *const u16).add(slot.symbol) & NUMBER;
            let files = chain(self.table(elf::DT_VERNEED)?);
            let versions =
                files.flat_map(|file| chain(file + (*(file as *const Need)).value as usize));
            let version = versions
                .map(|at| &*(at as *const Need))
                .find(|it| it.number == number)?;
            Some(CStr::from_ptr((names + version.value as usize) as *const _))
        }
    }
}

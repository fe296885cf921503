//! Redirects the calls that one loaded library makes to a function of another.
//!
//! Such calls go through a slot that the loader fills in. A C++ function's name spells out its
//! parameters, so a version of the library that passes others has no such slot, and is left alone.

use crate::ffi::c_array;
use crate::guard;
use object::elf;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A library that is fully loaded, and that stays so.
pub struct Library {
    pub(super) handle: *mut c_void,
    pub(super) bias: usize,
    pub(super) headers: &'static [libc::Elf64_Phdr],
}

// SAFETY: any thread may use the loader's handles.
unsafe impl Send for Library {}

impl Library {
    /// The first whose path contains `part`.
    pub fn named(part: &str) -> Option<Self> {
        Self::find(&|_, path| path.to_string_lossy().contains(part))
    }

    /// It may be the executable.
    pub fn holding(address: usize) -> Option<Self> {
        Self::find(&|library, _| library.holds(address))
    }

    /// The first that is wanted, by what it is and by its path.
    pub fn find(is_wanted: &dyn Fn(&Self, &CStr) -> bool) -> Option<Self> {
        type Search<'a> = (
            &'a dyn Fn(&Library, &CStr) -> bool,
            Option<(Library, CString)>,
        );
        unsafe extern "C" fn each(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a module, and the search that we gave it.
            unsafe {
                let (info, (is_wanted, found)) = (&*info, &mut *search.cast::<Search>());
                let library = Library {
                    handle: std::ptr::null_mut(),
                    bias: info.dlpi_addr as usize,
                    headers: c_array(info.dlpi_phdr, info.dlpi_phnum.into()),
                };
                let path = CStr::from_ptr(info.dlpi_name);
                *found = is_wanted(&library, path).then(|| (library, path.into()));
                found.is_some().into()
            }
        }
        let mut search: Search = (is_wanted, None);
        // SAFETY: `search` outlives the call. Opening waits for a load under way, and is never undone.
        unsafe {
            libc::dl_iterate_phdr(Some(each), (&raw mut search).cast());
            let (library, path) = search.1?;
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            (!handle.is_null()).then_some(Self { handle, ..library })
        }
    }

    /// The address of what it, or a library that it needs, exports.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open.
        let address = unsafe { libc::dlsym(self.handle, name.as_ptr()) };
        (!address.is_null()).then_some(address as usize)
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD)
            .any(|own| own.contains(&address))
    }

    /// Sends the library's calls of `name` to `replacement`, having stored in `original` where they
    /// went. None if it makes no such calls, or they cannot be redirected.
    ///
    /// # Safety
    /// `replacement` has the signature of `name`.
    pub unsafe fn redirect(
        &self,
        name: &CStr,
        replacement: usize,
        original: &AtomicUsize,
    ) -> Option<()> {
        let slot = self.slots().find(|slot| slot.name == name)?;
        let mut target = slot.target();
        if self.holds(target) {
            // It is not bound yet, and the stub that it points to would overwrite us.
            target = self.symbol(name)?;
        }
        if target == 0 || target == replacement {
            return (target != 0).then_some(());
        }
        original.store(target, SeqCst);
        // SAFETY: the caller's promise.
        unsafe { self.fill(&slot, replacement) }
    }

    /// # Safety
    /// The slot is this library's, and `replacement` has the signature of its function.
    pub unsafe fn fill(&self, slot: &Slot, replacement: usize) -> Option<()> {
        // Another thread might seal the page again before this one has written to it.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let (_alone, slot) = (guard::lock(&ONE_AT_A_TIME), slot.word);
        let address = slot.as_ptr() as usize;
        // SAFETY: it only reads a setting.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page_of = |address: usize| address - address % page_bytes;
        let is_sealed = self
            .segments(libc::PT_GNU_RELRO)
            .any(|sealed| (page_of(sealed.start)..page_of(sealed.end)).contains(&address));
        let page = page_of(address) as *mut c_void;
        let protect = |access| {
            // SAFETY: the page stays readable throughout, and ends as it was.
            !is_sealed || unsafe { libc::mprotect(page, page_bytes, access) } == 0
        };
        protect(libc::PROT_READ | libc::PROT_WRITE).then(|| {
            slot.store(replacement, SeqCst);
            protect(libc::PROT_READ);
        })
    }

    pub(super) fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind)
            .map(|header| {
                let start = self.bias + header.p_vaddr as usize;
                start..start + header.p_memsz as usize
            })
    }

    /// The whole name of a function that it calls.
    pub fn import_ending(&self, end: &[u8]) -> Option<&CStr> {
        (self.slots().map(|slot| slot.name)).find(|name| name.to_bytes().ends_with(end))
    }

    fn dynamic_value(&self, tag: elf::DynamicTag) -> Option<usize> {
        let dynamic = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the segment is an array of tags and values.
        let entries = unsafe { c_array(dynamic.start as *const [usize; 2], dynamic.len() / 16) };
        let mut entries = entries.iter().take_while(|entry| entry[0] != 0);
        Some(entries.find(|entry| entry[0] == tag.0 as usize)?[1])
    }

    /// glibc adds the bias to some of these in place, and other loaders do not.
    pub(super) fn table(&self, tag: elf::DynamicTag) -> Option<usize> {
        let address = self.dynamic_value(tag)?;
        Some(if address < self.bias {
            address + self.bias
        } else {
            address
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot<'_>> {
        let tables = self.table(elf::DT_SYMTAB).zip(self.table(elf::DT_STRTAB));
        let relocations = |(start, bytes)| {
            let count = self.dynamic_value(bytes)? / size_of::<libc::Elf64_Rela>();
            // SAFETY: it is a table that the loader itself has relocated the library by.
            Some(unsafe { c_array(self.table(start)? as *const libc::Elf64_Rela, count) })
        };
        let lists = [
            (elf::DT_JMPREL, elf::DT_PLTRELSZ),
            (elf::DT_RELA, elf::DT_RELASZ),
        ];
        let all = lists.into_iter().filter_map(relocations).flatten();
        let of_slots = all.filter(|it| SLOT_KINDS.iter().any(|kind| kind.0 == it.r_info as u32));
        of_slots.filter_map(move |relocation| {
            let ((symbols, names), index) = (tables?, (relocation.r_info >> 32) as usize);
            // SAFETY: as above. A slot is an aligned word, which the library's code only loads.
            unsafe {
                let symbol = &*(symbols as *const libc::Elf64_Sym).add(index);
                Some(Slot {
                    name: CStr::from_ptr((names + symbol.st_name as usize) as *const _),
                    is_own: symbol.st_shndx != 0,
                    symbol: index,
                    word: AtomicUsize::from_ptr((self.bias + relocation.r_offset as usize) as _),
                })
            }
        })
    }
}

/// The word through which a library calls a function.
pub struct Slot<'l> {
    pub name: &'l CStr,
    /// The library defines the function itself.
    pub is_own: bool,
    pub(super) symbol: usize,
    word: &'l AtomicUsize,
}

impl Slot<'_> {
    pub fn target(&self) -> usize {
        self.word.load(SeqCst)
    }
}

const SLOT_KINDS: [elf::RelocationType; 2] = if cfg!(target_arch = "aarch64") {
    [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT]
} else {
    [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT]
};

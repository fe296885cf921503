//! Turns addresses into places in the files that are loaded.

use crate::ffi::c_array;
use crate::{guard, journal};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use streamscope_format::Frame;

struct Loaded {
    addresses: Range<usize>,
    data: Option<Range<usize>>,
    bias: usize,
    path: PathBuf,
    build_id: Vec<u8>,
}

#[derive(Clone)]
struct Known {
    addresses: Range<usize>,
    bias: usize,
    /// None for the libraries that only the recording puts on the stack.
    id: Option<u32>,
    may_unload: bool,
}

#[derive(Default)]
struct Cache {
    /// After an unload, another library may lie at the same addresses.
    unloads: u64,
    modules: Vec<Known>,
}

/// An address, as a place in a file.
pub struct Located {
    /// None for generated code, and for the frames of the recorder and its back end.
    pub frame: Option<Frame>,
    /// The answer holds only while [`unloads`] stays the same.
    pub may_unload: bool,
}

/// How many libraries the process has loaded and unloaded so far.
fn counts() -> [u64; 2] {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        counts: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a module, and the counts that we gave it.
        unsafe { *counts.cast() = [(*info).dlpi_adds, (*info).dlpi_subs] };
        1
    }
    let mut counts = [0u64; 2];
    // SAFETY: `counts` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut counts).cast()) };
    counts
}

pub fn loads() -> u64 {
    counts()[0]
}

pub fn unloads() -> u64 {
    counts()[1]
}

/// For an address of code that is running or about to. `unloads` has just been read.
pub fn locate(address: usize, unloads: u64) -> Located {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    let cached = {
        let mut cache = guard::lock(&CACHE);
        if cache.unloads < unloads {
            cache.unloads = unloads;
            cache.modules.retain(|module| !module.may_unload);
        }
        cache
            .modules
            .iter()
            .find(|module| module.addresses.contains(&address))
            .cloned()
    };
    // Our lock is not held here, as a thread that holds the loader's may be waiting for it.
    let module = cached.or_else(|| {
        let module = learn(address)?;
        guard::lock(&CACHE).modules.push(module.clone());
        Some(module)
    });
    let frame = |module: &Known| {
        Some(Frame::Native {
            module: module.id?,
            address: (address - module.bias) as u64,
        })
    };
    Located {
        frame: module.as_ref().and_then(frame),
        may_unload: module.is_some_and(|module| module.may_unload),
    }
}

fn learn(address: usize) -> Option<Known> {
    let Loaded {
        addresses,
        bias,
        path,
        build_id,
        ..
    } = loaded_at(address)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_ours = !cfg!(test) && addresses.contains(&(learn as *const () as usize));
    let is_tool =
        is_ours || name.starts_with("libcupti.so") || name.starts_with("libsanitizer-public");
    let is_held_by_us = is_tool || name.starts_with("libcuda.so");
    Some(Known {
        id: (!is_tool).then(|| journal::intern_module(path.to_string_lossy().into(), build_id)),
        may_unload: !is_held_by_us && !came_with_the_program(address),
        addresses,
        bias,
    })
}

/// The loader lists itself among the libraries that it never unloads, and later ones after them.
fn came_with_the_program(address: usize) -> bool {
    // SAFETY: it has no preconditions.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let holds = |module: &Loaded| module.addresses.contains(&address);
    find_loaded(|module| holds(module) || module.bias == loader).is_some_and(|first| holds(&first))
}

pub fn own_library() -> Option<PathBuf> {
    Some(loaded_at(own_library as *const () as usize)?.path)
}

/// The writable segments of the module that holds `address`.
pub fn data_around(address: usize) -> Option<Range<usize>> {
    loaded_at(address)?.data
}

/// The path of the first loaded library whose file name starts with `prefix`.
pub fn loaded_named(prefix: &str) -> Option<PathBuf> {
    find_loaded(|module| {
        module
            .path
            .file_name()
            .is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    })
    .map(|module| module.path)
}

fn loaded_at(address: usize) -> Option<Loaded> {
    let mut module = find_loaded(|module| module.addresses.contains(&address))?;
    let is_executable = module.path.as_os_str().is_empty();
    let resolved = if is_executable {
        std::env::current_exe()
    } else {
        std::path::absolute(&module.path)
    };
    module.path = resolved.unwrap_or(module.path);
    Some(module)
}

fn find_loaded(is_wanted: impl Fn(&Loaded) -> bool) -> Option<Loaded> {
    type Visit<'a> = &'a mut dyn FnMut(Loaded) -> bool;
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a loaded module, and the closure that we gave it.
        unsafe { (*visit.cast::<Visit>())(describe(&*info)).into() }
    }
    let mut found = None;
    let mut visit: Visit = &mut |module| {
        found = Some(module).filter(&is_wanted);
        found.is_some()
    };
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
    found
}

/// # Safety
/// `info` describes a module that stays loaded during the call.
unsafe fn describe(info: &libc::dl_phdr_info) -> Loaded {
    let bias = info.dlpi_addr as usize;
    // SAFETY: the caller's promise.
    let (headers, name) = unsafe {
        (
            c_array(info.dlpi_phdr, info.dlpi_phnum.into()),
            CStr::from_ptr(info.dlpi_name),
        )
    };
    let place = |header: &libc::Elf64_Phdr| {
        let start = bias.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    };
    let segments = |kind| {
        headers
            .iter()
            .filter(move |header| header.p_type == kind)
            .map(place)
    };
    let data = headers
        .iter()
        .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0)
        .map(place)
        .reduce(|first, last| first.start..last.end);
    let addresses = segments(libc::PT_LOAD)
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
        .unwrap_or(0..0);
    let is_mapped = |notes: &Range<usize>| {
        segments(libc::PT_LOAD).any(|load| load.start <= notes.start && notes.end <= load.end)
    };
    // SAFETY: the notes lie in a loaded segment.
    let mut notes = segments(libc::PT_NOTE)
        .filter(is_mapped)
        .map(|notes| unsafe { c_array(notes.start as *const u8, notes.len()) });
    let build_id = notes.find_map(build_id_in).unwrap_or_default().to_vec();
    Loaded {
        addresses,
        data,
        bias,
        path: OsStr::from_bytes(name.to_bytes()).into(),
        build_id,
    }
}

fn build_id_in(notes: &[u8]) -> Option<&[u8]> {
    use object::{NativeEndian, elf::FileHeader64, read::elf::NoteIterator};
    let mut notes = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, 4, notes).ok()?;
    std::iter::from_fn(|| notes.next().ok()?)
        .find(|note| {
            note.name() == b"GNU" && note.n_type(NativeEndian) == object::elf::NT_GNU_BUILD_ID
        })
        .map(|note| note.desc())
}

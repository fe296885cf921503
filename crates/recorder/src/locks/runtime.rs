//! Tells the CUDA runtime's locks from the program's, where `nvcc` has linked the two together.
//!
//! A kernel's first launch takes them before the call shows, which would pass for a hand-off.

use crate::frameworks::Library;
use crate::journal;
use object::NativeEndian;
use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, Sym};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use streamscope_format::NoticeKind;
use streamscope_format::ownership::file_name;

/// The runtime's inner functions all have such names, in later and in earlier releases.
const PREFIXES: [&[u8]; 2] = [b"libcudart_static_", b"__cudart"];
const MOST_COPIES: usize = 16;

static CODE: [OnceLock<Range<usize>>; MOST_COPIES] = [const { OnceLock::new() }; MOST_COPIES];

/// `caller` is a return address.
#[inline]
pub fn is_at(caller: usize) -> bool {
    (CODE.iter().map_while(OnceLock::get)).any(|code| code.contains(&caller))
}

/// Where the runtime lies in a file, if it is there. An error if the file is stripped.
fn code_in(file: &[u8]) -> Result<Option<Range<usize>>, ()> {
    let header = FileHeader64::<NativeEndian>::parse(file).map_err(drop)?;
    let sections = header.sections(NativeEndian, file).map_err(drop)?;
    let symbols = (sections.symbols(NativeEndian, file, SHT_SYMTAB)).map_err(drop)?;
    let functions = symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC);
    let functions = functions.map(|symbol| {
        let start = symbol.st_value(NativeEndian) as usize;
        let name = symbol.name(NativeEndian, symbols.strings());
        (
            start..start + symbol.st_size(NativeEndian) as usize,
            name.unwrap_or_default(),
        )
    });
    match symbols.is_empty() {
        true => Err(()),
        false => Ok(code_among(functions.collect())),
    }
}

/// The longest run of the runtime's functions. Its cold code lies apart, with the program's between.
fn code_among(mut functions: Vec<(Range<usize>, &[u8])>) -> Option<Range<usize>> {
    let is_inner = |name: &[u8]| PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let is_api = |name: &[u8]| name.starts_with(b"cuda") || name.starts_with(b"__cuda");
    functions.sort_unstable_by_key(|(code, _)| code.start);
    let runs = functions.split(|(_, name)| !is_inner(name) && !is_api(name));
    let spans = runs.filter_map(|run| {
        let first = run.iter().find(|(_, name)| is_inner(name))?;
        let last = run.iter().rfind(|(_, name)| is_inner(name))?;
        Some(first.0.start..last.0.end)
    });
    spans.max_by_key(Range::len)
}

fn code_in_file(path: &str) -> Result<Option<Range<usize>>, ()> {
    let file = std::fs::File::open(path).map_err(drop)?;
    let bytes = file.metadata().map_err(drop)?.len() as usize;
    // SAFETY: the mapping is private and read-only, and nothing that borrows it outlives it.
    unsafe {
        let (access, descriptor) = (libc::PROT_READ, file.as_raw_fd());
        let start = libc::mmap(
            std::ptr::null_mut(),
            bytes,
            access,
            libc::MAP_PRIVATE,
            descriptor,
            0,
        );
        if start == libc::MAP_FAILED {
            return Err(());
        }
        let code = code_in(std::slice::from_raw_parts(start.cast(), bytes));
        libc::munmap(start, bytes);
        code
    }
}

pub fn find_in(library: &Library, path: &str) {
    // The runtime needs these, and few programs do.
    if !library.imports(c"pthread_rwlockattr_setpshared") || !library.imports(c"dlopen") {
        return;
    }
    let code = code_in_file(path).unwrap_or_else(|()| {
        let text = format!(
            "{} is stripped, so its read-write, spin and recursive locks cannot be told from the \
             CUDA runtime's, and are not watched",
            file_name(path)
        );
        journal::notice(NoticeKind::Limitation, text);
        library.code()
    });
    if let Some(code) = code.map(|code| library.place_of(code))
        && let Some(free) = CODE
            .iter()
            .find(|it| it.get().is_none_or(|known| *known == code))
    {
        free.get_or_init(|| code);
    }
}

/// Declares hooks of one parameter, as [`super::originals::hooks`] does, whose bodies are also given
/// the address that they return to.
macro_rules! hooks_with_caller {
    ($list:ident, $original:ident, $caller:ident: $(fn $name:ident($parameter:ident: $type:ty) $body:block)*) => {
        pub const $list: &[(&str, fn() -> usize)] = &[$((stringify!($name), || {
            #[allow(unsafe_op_in_unsafe_fn)]
            unsafe extern "C-unwind" fn hook($parameter: $type, $caller: usize) -> std::ffi::c_int {
                let $original = || originals::$name($parameter);
                $body
            }
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("mov rsi, [rsp]", "jmp {}", sym hook);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("mov x1, x30", "b {}", sym hook);
            }
            entry as *const () as usize
        })),*];
    };
}

pub(super) use hooks_with_caller;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_code_between_two_parts_of_the_runtime_stays_its_own() {
        let names = "libcudart_static_cold main cudaHelper libcudart_static_a cudaMalloc libcudart_static_b atexit";
        let functions = names
            .split(' ')
            .zip(0..)
            .map(|(name, at)| (10 * at..10 * at + 10, name.as_bytes()));
        assert_eq!(code_among(functions.collect()), Some(30..60));
        assert_eq!(code_among(vec![(0..10, b"cudaHelper")]), None);
    }
}

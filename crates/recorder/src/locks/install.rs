//! Puts the hooks into the libraries of the process.
//!
//! Only the program's own mutexes say what it means. Those of libraries, and the GIL above all,
//! order any two threads sooner or later, by chance. But a library that wakes a thread does hand
//! work over, so that is watched everywhere.

use super::{channels, interpreter, meetings, mutexes, naps, originals, runtime, signals};
use crate::frameworks::Library;
use crate::python::api;
use crate::{guard, journal, stacks};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::{CStr, CString};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use streamscope_format::ownership::{file_name, is_user_module};
use streamscope_format::{NoticeKind, Record};

type Hooks = &'static [(&'static str, fn() -> usize)];

const OF_PROGRAM: &[Hooks] = &[
    mutexes::LOCKS,
    mutexes::TIMED_LOCKS,
    mutexes::ONCE,
    naps::NAPS,
    mutexes::CONDITIONS,
    meetings::SEMAPHORES,
    meetings::THREADS,
    meetings::BARRIERS_AND_FUTEXES,
    channels::DESCRIPTORS,
];
const OF_LIBRARY: &[Hooks] = &[
    mutexes::CONDITIONS,
    meetings::SEMAPHORES,
    meetings::THREADS,
    meetings::BARRIERS_AND_FUTEXES,
    channels::DESCRIPTORS,
];
const OF_INTERPRETER: &[Hooks] = &[
    meetings::INTERPRETER_SEMAPHORES,
    naps::NAPS,
    meetings::THREADS,
    channels::DESCRIPTORS,
];
/// By the start of their names: the system's lowest layer, CUDA, and checkers with hooks of their own.
const LEFT_ALONE: [&str; 14] = [
    "ld-linux",
    "libasan",
    "libc.so",
    "libcuda.",
    "libcudart",
    "libcupti",
    "libgcc_s",
    "libnvidia-",
    "libpthread",
    "libsanitizer-",
    "libTreeLauncher",
    "libtsan",
    "libunwind",
    "linux-vdso",
];
/// Condition variables of this version have another layout.
const FIRST_X86_VERSION: &CStr = c"GLIBC_2.2.5";

/// The libraries that have been seen to, by their addresses, as of a count of unloads.
struct Installed {
    libraries: FxHashSet<usize>,
    unloads: u64,
    originals: FxHashMap<&'static [u8], usize>,
}

static INSTALLED: Mutex<Option<Result<Installed, ()>>> = Mutex::new(None);

fn address_of(name: &CStr) -> usize {
    api::symbol(name).map_or(0, |address| address.as_ptr() as usize)
}

fn limit(text: &str) {
    journal::notice(NoticeKind::Limitation, text);
}

fn prepare() -> Result<Installed, ()> {
    let program = Library::find(&|_, path| path.is_empty()).ok_or(())?;
    let mut found = FxHashMap::default();
    for &(name, kept) in originals::ALL {
        let address = address_of(&CString::new(name).map_err(drop)?);
        // What the executable defines, or has taken the address of, may lead back to our hook.
        if !program.holds(address) {
            kept.store(address, Relaxed);
            found.insert(name.as_bytes(), address);
        } else if name.starts_with("pthread_mutex")
            || name.starts_with("pthread_rwlock")
            || name.starts_with("pthread_spin")
        {
            limit(&format!(
                "host locks are not watched, since the executable stands in for `{name}`"
            ));
            return Err(());
        }
    }
    signals::prepare().ok_or(())?;
    journal::define(Record::LocksWatched);
    Ok(Installed {
        libraries: FxHashSet::default(),
        unloads: 0,
        originals: found,
    })
}

impl Installed {
    fn hooks_for(library: &Library, path: &str) -> &'static [Hooks] {
        let name = file_name(path);
        let is_interpreter =
            api::get().is_some_and(|api| library.holds(api.Py_GetVersion as usize));
        let is_programs = is_user_module(path) || name.starts_with("libc++.");
        if library.holds(prepare as *const () as usize)
            || LEFT_ALONE.iter().any(|it| name.starts_with(it))
        {
            &[]
        } else if library.holds(address_of(c"malloc")) && !library.imports(c"malloc") {
            // A hook that allocates would come back to it with its lock held.
            if is_programs && !name.contains("malloc") {
                limit(&format!(
                    "the locks of {name} are not watched, since it has its own `malloc`"
                ));
            }
            &[]
        } else if is_interpreter {
            if !interpreter::hook_tables(library) {
                limit("this Python's locks, queues and events are not watched");
            }
            OF_INTERPRETER
        } else if is_programs {
            runtime::find_in(library, path);
            OF_PROGRAM
        } else {
            if name.starts_with("_queue.") {
                interpreter::hook_tables(library);
            }
            OF_LIBRARY
        }
    }

    fn hook(&self, library: &Library, path: &str) {
        let hooks = Self::hooks_for(library, path).iter().copied().flatten();
        let hooks: FxHashMap<_, _> = hooks.map(|(name, hook)| (name.as_bytes(), hook)).collect();
        for slot in library.slots().take_while(|_| !hooks.is_empty()) {
            let name = slot.name.to_bytes();
            let (Some(hook), Some(&original)) = (hooks.get(name), self.originals.get(name)) else {
                continue;
            };
            let is_unbound = !slot.is_own && library.holds(slot.target());
            let is_current = || {
                !name.starts_with(b"pthread_cond")
                    || library
                        .version_of(&slot)
                        .is_some_and(|version| version != FIRST_X86_VERSION)
            };
            if original != 0 && (slot.target() == original || is_unbound && is_current()) {
                // SAFETY: a hook has the signature of the function that it is named after.
                unsafe { library.fill(&slot, hook()) };
            }
        }
    }
}

/// Hooks the libraries that were loaded since the last time. Returns whether locks are watched.
pub fn catch_up() -> bool {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    let loads = stacks::loads();
    // A thread that holds the loader's lock may be here too, so nobody waits for this one.
    if LOADS_SEEN.load(Relaxed) != loads
        && let Ok(mut installed) = INSTALLED.try_lock()
    {
        LOADS_SEEN.store(loads, Relaxed);
        if let Ok(installed) = installed.get_or_insert_with(prepare) {
            guard::uncancellable(|| installed.add_new_libraries());
        }
    }
    signals::is_prepared()
}

impl Installed {
    fn add_new_libraries(&mut self) {
        let unloads = stacks::unloads();
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.libraries.clear();
        }
        let executable = std::env::current_exe().unwrap_or_default();
        let mut seen = std::mem::take(&mut self.libraries);
        Library::visit(
            &mut |address| seen.insert(address),
            &mut |library, path| match path.is_empty() {
                true => self.hook(library, &executable.to_string_lossy()),
                false => self.hook(library, &path.to_string_lossy()),
            },
        );
        self.libraries = seen;
    }
}

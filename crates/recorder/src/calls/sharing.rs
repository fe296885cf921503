//! Memory and events that are exported to other processes, or imported from them.
//!
//! Each side writes a key that it derives from the handle, and the analysis pairs them.

use super::invocation::{current_stack, decoders};
use super::memory;
use crate::cuda::{handles, mappings};
use crate::{clock, guard, journal, locks};
use cupti_sys::*;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::sync::Mutex;
use streamscope_format::{Action, ContactKind, NoticeKind, Sharing};

/// Every kind of handle has this size.
type Handle = [u8; 64];

/// How often each context has opened the memory at an address. The driver counts too.
static OPENED: Mutex<BTreeMap<(u32, u64), u32>> = Mutex::new(BTreeMap::new());

/// # Safety
/// `handle` points to one.
unsafe fn key_of<T>(kind: &str, handle: *const T) -> u64 {
    let mut hasher = DefaultHasher::new();
    // SAFETY: the caller's promise.
    (kind, unsafe { *handle.cast::<Handle>() }).hash(&mut hasher);
    hasher.finish()
}

fn fresh_key() -> u64 {
    RandomState::new().hash_one((std::process::id(), clock::now_ns())) >> 2
}

fn share_memory(address: u64, key: u64, role: Sharing) {
    if role != Sharing::Alias {
        locks::begin_sharing();
    }
    locks::write(
        current_stack(),
        ContactKind::SharesMemory { address, key, role },
    );
}

fn share_event(event: CUevent, key: u64, role: Sharing) -> Option<Action> {
    let event = event as u64;
    locks::begin_sharing();
    locks::write(
        current_stack(),
        ContactKind::SharesEvent { event, key, role },
    );
    Some(Action::CreateEvent {
        event,
        shared: true,
    })
}

/// All of the driver's descriptors look alike. But a lock on one byte belongs to the open file,
/// goes wherever that is sent, and hinders nobody. Its offset is the key.
fn mark(descriptor: c_int) -> Option<u64> {
    let key = fresh_key();
    // SAFETY: the lock is a local.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        (lock.l_type, lock.l_start, lock.l_len) = (libc::F_RDLCK as _, key as _, 1);
        (libc::fcntl(descriptor, libc::F_OFD_SETLK, &lock) == 0).then_some(key)
    }
}

fn mark_on(descriptor: c_int) -> Option<u64> {
    let path = format!("/proc/self/fdinfo/{descriptor}");
    let facts = guard::uncancellable(|| std::fs::read_to_string(path)).ok()?;
    let lock = facts
        .lines()
        .find(|line| line.starts_with("lock:") && line.contains("OFDLCK"))?;
    lock.rsplit(' ').next()?.parse().ok()
}

fn share_pages(pages: CUmemGenericAllocationHandle, key: u64, role: Sharing) {
    locks::begin_sharing();
    for address in mappings::share(pages, key, role) {
        share_memory(address, key, role);
    }
}

fn mapped(address: u64, pages: CUmemGenericAllocationHandle) {
    let (other, keys) = mappings::add(address, pages);
    if let Some(other) = other {
        let key = fresh_key();
        [other, address]
            .into_iter()
            .for_each(|it| share_memory(it, key, Sharing::Alias));
    }
    keys.into_iter()
        .for_each(|(key, role)| share_memory(address, key, role));
}

decoders! {
    fn export_memory(_call, p: cuIpcGetMemHandle_params) {
        share_memory(p.dptr, key_of("memory", p.pHandle), Sharing::Export);
        None
    }

    fn open_memory(call, p: cuIpcOpenMemHandle_v2_params) {
        share_memory(*p.pdptr, key_of("memory", &p.handle), Sharing::Import);
        let place = (handles::owner_id(call.context), *p.pdptr);
        let count = *guard::lock(&OPENED).entry(place).and_modify(|count| *count += 1).or_insert(1);
        (count == 1).then(|| memory::import(call))?
    }

    fn close_memory(call, p: cuMemFree_v2_params) {
        let place = (handles::owner_id(call.context), p.dptr);
        let count = guard::lock(&OPENED).remove(&place);
        if let Some(count @ 2..) = count {
            guard::lock(&OPENED).insert(place, count - 1);
            return None;
        }
        memory::free(call)
    }

    fn export_from_pool(_call, p: cuMemPoolExportPointer_params) {
        share_memory(p.ptr, key_of("pool", p.shareData_out), Sharing::Export);
        None
    }

    fn import_from_pool(call, p: cuMemPoolImportPointer_params) {
        share_memory(*p.ptr_out, key_of("pool", p.shareData), Sharing::Import);
        memory::import(call)
    }

    fn map(call, p: cuMemMap_params) {
        mapped(p.ptr, p.handle);
        memory::map(call)
    }

    fn create_pages(_call, pages: *mut CUmemGenericAllocationHandle) {
        mappings::forget_keys(**pages);
        None
    }

    fn export_pages(_call, p: cuMemExportToShareableHandle_params) {
        let key = match p.handleType {
            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR => mark(*p.shareableHandle.cast()),
            CU_MEM_HANDLE_TYPE_FABRIC => Some(key_of("fabric", p.shareableHandle)),
            _ => None,
        };
        if key.is_none() {
            let text = "a handle of `cuMemExportToShareableHandle` cannot be followed to its importer";
            journal::notice(NoticeKind::Limitation, text);
        }
        share_pages(p.handle, key.unwrap_or_else(fresh_key), Sharing::Export);
        None
    }

    fn import_pages(_call, p: cuMemImportFromShareableHandle_params) {
        let key = match p.shHandleType {
            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR => mark_on(p.osHandle as c_int),
            CU_MEM_HANDLE_TYPE_FABRIC => Some(key_of("fabric", p.osHandle)),
            _ => None,
        };
        mappings::forget_keys(*p.handle);
        share_pages(*p.handle, key.unwrap_or_else(fresh_key), Sharing::Import);
        None
    }

    fn export_event(_call, p: cuIpcGetEventHandle_params) {
        share_event(p.event, key_of("event", p.pHandle), Sharing::Export)
    }

    fn import_event(_call, p: cuIpcOpenEventHandle_params) {
        share_event(*p.phEvent, key_of("event", &p.handle), Sharing::Import)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::fd::AsRawFd;

    #[test]
    fn a_mark_goes_with_the_open_file_and_not_with_its_path() {
        let [first, second] = [(); 2].map(|()| std::fs::File::open("/dev/null").unwrap());
        let key = mark(first.as_raw_fd()).unwrap();
        assert_eq!(mark_on(first.try_clone().unwrap().as_raw_fd()), Some(key));
        assert_eq!(mark_on(second.as_raw_fd()), None);
    }
}

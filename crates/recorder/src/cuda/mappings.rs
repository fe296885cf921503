//! Which physical allocation each `cuMemMap` has mapped, and under which keys that is shared.

use crate::guard;
use cupti_sys::CUmemGenericAllocationHandle as Handle;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;
use streamscope_format::Sharing;

type Keys = Vec<(u64, Sharing)>;

struct Mappings {
    by_address: BTreeMap<u64, Handle>,
    by_handle: BTreeSet<(Handle, u64)>,
    keys: BTreeMap<Handle, Keys>,
}

static MAPPINGS: Mutex<Mappings> = Mutex::new(Mappings {
    by_address: BTreeMap::new(),
    by_handle: BTreeSet::new(),
    keys: BTreeMap::new(),
});

impl Mappings {
    fn addresses_of(&self, handle: Handle) -> impl Iterator<Item = u64> {
        let own = self.by_handle.range((handle, 0)..=(handle, u64::MAX));
        own.map(|&(_, address)| address)
    }
}

/// Returns another address at which the allocation is mapped, and its keys.
pub fn add(address: u64, handle: Handle) -> (Option<u64>, Keys) {
    let mut mappings = guard::lock(&MAPPINGS);
    let other = mappings.addresses_of(handle).next();
    mappings.by_address.insert(address, handle);
    mappings.by_handle.insert((handle, address));
    let keys = mappings.keys.get(&handle).cloned();
    (other, keys.unwrap_or_default())
}

pub fn remove(addresses: Range<u64>) {
    let mappings = &mut *guard::lock(&MAPPINGS);
    for (address, handle) in mappings.by_address.extract_if(addresses, |_, _| true) {
        mappings.by_handle.remove(&(handle, address));
    }
}

/// Returns the addresses at which it is mapped already.
pub fn share(handle: Handle, key: u64, role: Sharing) -> Vec<u64> {
    let mut mappings = guard::lock(&MAPPINGS);
    mappings.keys.entry(handle).or_default().push((key, role));
    mappings.addresses_of(handle).collect()
}

/// The handle stands for a new allocation.
pub fn forget_keys(handle: Handle) {
    guard::lock(&MAPPINGS).keys.remove(&handle);
}

//! Which physical allocation each `cuMemMap` has mapped.

use crate::guard;
use cupti_sys::CUmemGenericAllocationHandle as Handle;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;

struct Mappings {
    by_address: BTreeMap<u64, Handle>,
    mapped: BTreeSet<Handle>,
}

static MAPPINGS: Mutex<Mappings> = Mutex::new(Mappings {
    by_address: BTreeMap::new(),
    mapped: BTreeSet::new(),
});

/// Says whether the allocation is mapped elsewhere too.
pub fn add(address: u64, handle: Handle) -> bool {
    let mut mappings = guard::lock(&MAPPINGS);
    mappings.by_address.insert(address, handle);
    !mappings.mapped.insert(handle)
}

pub fn remove(addresses: Range<u64>) {
    let Mappings { by_address, mapped } = &mut *guard::lock(&MAPPINGS);
    for (_, handle) in by_address.extract_if(addresses, |_, _| true) {
        mapped.remove(&handle);
    }
}

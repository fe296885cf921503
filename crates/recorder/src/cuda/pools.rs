//! How much of each device's memory the stream-ordered pools hold.

use super::pointers;
use crate::driver::cu;
use crate::{clock, guard, journal};
use cupti_sys::*;
use std::collections::BTreeMap;
use std::sync::Mutex;
use streamscope_format::{Record, pooled_bytes_counter};

/// Each pool's device and bytes, by its handle.
static POOLS: Mutex<BTreeMap<u64, (u32, u64)>> = Mutex::new(BTreeMap::new());

/// Looks at the pool that has just handed out `address`. What a pool gives back at a sync is so
/// seen only at its next allocation.
pub fn follow(address: u64) -> Option<()> {
    let pool = pointers::attribute(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, address)?;
    let mut bytes = 0u64;
    let (wanted, output) = (CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &raw mut bytes);
    // A captured allocation has no pool.
    let handle = (pool != 0).then_some(pool as CUmemoryPool)?;
    // SAFETY: the pool is alive, and the attribute has 64 bits.
    unsafe { cu!(cuMemPoolGetAttribute(handle, wanted, output.cast())).ok()? };
    let known = guard::lock(&POOLS).get(&pool).copied();
    if known.is_none_or(|(_, before)| before != bytes) {
        let device = pointers::device_of(address)?;
        change(device, |pools| _ = pools.insert(pool, (device, bytes)));
    }
    Some(())
}

pub fn forget(pool: CUmemoryPool) {
    let known = guard::lock(&POOLS).get(&(pool as u64)).copied();
    if let Some((device, _)) = known {
        change(device, |pools| _ = pools.remove(&(pool as u64)));
    }
}

fn change(device: u32, edit: impl FnOnce(&mut BTreeMap<u64, (u32, u64)>)) {
    let mut pools = guard::lock(&POOLS);
    edit(&mut pools);
    let on_device = pools.values().filter(|&&(own, _)| own == device);
    journal::emit_later(Record::Counter {
        name: journal::intern(&pooled_bytes_counter(device)),
        value: on_device.map(|&(_, bytes)| bytes).sum::<u64>() as f64,
        time_ns: clock::now_ns(),
    });
}

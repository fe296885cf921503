//! A queue from one thread to another, without locks.
//!
//! The producer asks for room seldom and for much, so that a push is 17 instructions. `rtrb`
//! takes 29 (both counted by callgrind, on 16-byte items), and a launch pushes ten to hundreds.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

type Slot<T> = UnsafeCell<MaybeUninit<T>>;

/// Items that nobody has popped are leaked with it.
struct Ring<T> {
    /// A power of two.
    slots: Box<[Slot<T>]>,
    pushed: AtomicUsize,
    popped: AtomicUsize,
}

// SAFETY: the two counts give each slot to one side at a time.
unsafe impl<T: Send> Sync for Ring<T> {}

#[inline(always)]
fn slot<T>(slots: &[Slot<T>], count: usize) -> *mut T {
    let first = UnsafeCell::raw_get(slots.as_ptr()).cast::<T>();
    first.wrapping_add(count & (slots.len() - 1))
}

/// They are in the consumer's cache, and the driver's next fence would wait for them to come over.
#[inline(always)]
fn fetch_later_slots<T>(_slot: *mut T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, and cannot fault.
    unsafe {
        std::arch::asm!("prefetchw [{} + 512]", in(reg) _slot as usize, options(nomem, nostack, preserves_flags));
    }
}

/// The end that pushes.
pub struct Producer<T> {
    ring: Arc<Ring<T>>,
    /// The count of pushed items at which the claimed room ends.
    limit: usize,
}

/// The end that pops.
pub struct Consumer<T>(Arc<Ring<T>>);

pub fn ring<T>(capacity: usize) -> (Producer<T>, Consumer<T>) {
    let ring = Arc::new(Ring {
        // SAFETY: a slot may be uninitialised. Its pages then cost nothing until they are used.
        slots: unsafe { Box::new_uninit_slice(capacity.next_power_of_two()).assume_init() },
        pushed: AtomicUsize::new(0),
        popped: AtomicUsize::new(0),
    });
    (
        Producer {
            ring: ring.clone(),
            limit: 0,
        },
        Consumer(ring),
    )
}

impl<T> Producer<T> {
    /// Claims room for `count` items, or for as many as the ring holds, and says whether there was.
    pub fn claim(&mut self, count: usize) -> bool {
        let Ring {
            slots,
            pushed,
            popped,
        } = &*self.ring;
        let limit = pushed.load(Relaxed) + count.min(slots.len());
        let has_room = limit - popped.load(Acquire) <= slots.len();
        if has_room {
            self.limit = limit;
        }
        has_room
    }

    #[inline(always)]
    pub fn has_claim(&self) -> bool {
        self.ring.pushed.load(Relaxed) != self.limit
    }

    /// # Safety
    /// [`Self::has_claim`] is true.
    #[inline(always)]
    pub unsafe fn push(&mut self, item: T) {
        let ring = &*self.ring;
        let pushed = ring.pushed.load(Relaxed);
        let slot = slot(&ring.slots, pushed);
        // SAFETY: the consumer was done with the slot when it was claimed.
        unsafe { slot.write(item) };
        fetch_later_slots(slot);
        ring.pushed.store(pushed + 1, Release);
    }
}

impl<T> Consumer<T> {
    pub fn is_empty(&self) -> bool {
        self.0.pushed.load(Acquire) == self.0.popped.load(Relaxed)
    }

    /// Pops what has been pushed so far.
    pub fn drain(&mut self, mut take: impl FnMut(T)) {
        /// Tells the producer once, since both sides want that cache line, and after a panic too.
        struct Progress<'a>(usize, &'a AtomicUsize);
        impl Drop for Progress<'_> {
            fn drop(&mut self) {
                self.1.store(self.0, Release);
            }
        }
        let Ring {
            slots,
            pushed,
            popped,
        } = &*self.0;
        let slots = &**slots;
        let mut progress = Progress(popped.load(Relaxed), popped);
        for count in progress.0..pushed.load(Acquire) {
            progress.0 = count + 1;
            // SAFETY: the item has been pushed, and is read once.
            take(unsafe { slot(slots, count).read() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_holds_what_a_list_of_its_size_would(steps in prop::collection::vec((0..5, 1usize..12), 0..200)) {
            let (mut producer, mut consumer) = ring(8);
            let (mut list, mut claimed) = (Vec::new(), 0);
            for (index, (step, count)) in steps.into_iter().enumerate() {
                if step == 0 {
                    let mut popped = Vec::new();
                    consumer.drain(|item| popped.push(item));
                    prop_assert_eq!(popped, std::mem::take(&mut list));
                } else if step == 1 {
                    let fits = list.len() + count.min(8) <= 8;
                    prop_assert_eq!(producer.claim(count), fits);
                    claimed = if fits { count.min(8) } else { claimed };
                } else if producer.has_claim() {
                    // SAFETY: just checked.
                    unsafe { producer.push(index) };
                    list.push(index);
                    claimed -= 1;
                }
                prop_assert_eq!((producer.has_claim(), consumer.is_empty()), (claimed > 0, list.is_empty()));
            }
        }
    }

    #[test]
    fn items_cross_between_threads_in_order() {
        const ITEMS: usize = 20_000;
        let (mut producer, mut consumer) = ring(64);
        let mut popped = Vec::new();
        std::thread::spawn(move || {
            for item in 0..ITEMS {
                while !producer.has_claim() && !producer.claim(5) {
                    std::thread::yield_now();
                }
                // SAFETY: just checked.
                unsafe { producer.push(Box::new(item)) };
            }
        });
        while popped.len() < ITEMS {
            consumer.drain(|item| popped.push(*item));
            std::thread::yield_now();
        }
        assert!(popped.into_iter().eq(0..ITEMS));
    }
}

//! Hands out a workspace's slots, of which each kernel in flight has one.

use std::ops::{Range, RangeInclusive};

#[derive(Default)]
enum Tenant<Ticket> {
    #[default]
    Nobody,
    /// The slot is taken, but its results are thrown away.
    Unmeasured,
    Kernel(Box<Ticket>),
}

/// Which slots are taken, and by which kernels.
pub struct Slots<Ticket> {
    tenants: Vec<Tenant<Ticket>>,
    /// Those that a launch has waited for in vain. Their kernels may run for ever.
    is_stuck: Vec<bool>,
    next: usize,
}

impl<Ticket> Slots<Ticket> {
    pub fn new(count: usize) -> Self {
        Self {
            tenants: std::iter::repeat_with(|| Tenant::Nobody)
                .take(count)
                .collect(),
            is_stuck: vec![false; count],
            next: 0,
        }
    }

    fn is_free(&self, slot: usize) -> bool {
        matches!(self.tenants[slot], Tenant::Nobody)
    }

    /// First fit from where the last search ended, which steps over kernels that never end.
    fn find(&self, count: usize, is_usable: impl Fn(usize) -> bool) -> Option<usize> {
        [self.next, 0].into_iter().find_map(|from| {
            let mut usable = 0;
            let last = (from..self.tenants.len()).find(|&slot| {
                usable = if is_usable(slot) { usable + 1 } else { 0 };
                usable == count
            })?;
            Some(last + 1 - count)
        })
    }

    /// Takes consecutive slots: the most of `counts` that are free, halving from its end.
    pub fn reserve(&mut self, counts: &RangeInclusive<usize>) -> Option<Range<usize>> {
        let halves = std::iter::successors(Some(*counts.end()), |count| Some(count / 2));
        let slots = halves
            .take_while(|count| count >= counts.start())
            .find_map(|count| {
                let first = self.find(count, |slot| self.is_free(slot))?;
                Some(first..first + count)
            })?;
        self.tenants[slots.clone()].fill_with(|| Tenant::Unmeasured);
        self.next = slots.end;
        Some(slots)
    }

    /// Whether waiting may bring so many consecutive slots.
    pub fn may_free(&self, count: usize) -> bool {
        self.find(count, |slot| !self.is_stuck[slot]).is_some()
    }

    pub fn note_vain_wait(&mut self) {
        self.is_stuck = (0..self.tenants.len())
            .map(|slot| !self.is_free(slot))
            .collect();
    }

    pub fn assign(&mut self, slot: usize, ticket: Ticket) {
        self.tenants[slot] = Tenant::Kernel(Box::new(ticket));
    }

    pub fn ticket(&mut self, slot: usize) -> Option<&mut Ticket> {
        match &mut self.tenants[slot] {
            Tenant::Kernel(ticket) => Some(ticket),
            _ => None,
        }
    }

    pub fn release(&mut self, slot: usize) -> Option<Ticket> {
        self.is_stuck[slot] = false;
        match std::mem::take(&mut self.tenants[slot]) {
            Tenant::Kernel(ticket) => Some(*ticket),
            _ => None,
        }
    }

    pub fn is_idle(&self) -> bool {
        (0..self.tenants.len()).all(|slot| self.is_free(slot))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_makes_do_with_fewer_slots_beside_an_endless_kernel() {
        let mut slots = Slots::<()>::new(64);
        assert_eq!(slots.reserve(&(1..=1)), Some(0..1));
        assert_eq!(slots.reserve(&(16..=64)), Some(1..33));
        assert_eq!(slots.reserve(&(16..=64)), Some(33..49));
        assert_eq!(slots.reserve(&(16..=64)), None);
    }

    #[test]
    fn no_launch_waits_twice_for_the_same_kernel() {
        let mut slots = Slots::<()>::new(64);
        slots.reserve(&(1..=1));
        assert!(slots.may_free(64));
        slots.note_vain_wait();
        assert!(!slots.may_free(64) && slots.may_free(32));
        slots.release(0);
        assert!(slots.may_free(64) && slots.is_idle());
    }
}

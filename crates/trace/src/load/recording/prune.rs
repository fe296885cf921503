//! Leaves out of a cut what nothing in it refers to. Most of a run's stacks are those of samples.

use crate::load::batch::Batch;
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_format::{Frame, Record};

/// For each path of a module, the addresses that the cut's stacks have in it.
#[derive(Default)]
pub struct Addresses(FxHashMap<String, FxHashSet<u64>>);

fn definitions(batches: &[Batch]) -> impl Iterator<Item = &Record> {
    batches.iter().flat_map(|batch| &batch.definitions)
}

/// For the batches of a sampler, in which only samples have stacks and only stacks have strings.
pub fn keep_sampled(batches: &mut [Batch]) {
    let stacks = definitions(batches).filter_map(|record| match *record {
        Record::Stack { id, caller, frame } => Some((id, (caller, frame))),
        _ => None,
    });
    let (mut unused, mut strings) = (FxHashMap::from_iter(stacks), FxHashSet::default());
    for steps in batches.iter().map(|batch| &batch.steps) {
        for fact in steps.live_facts() {
            let &Record::Sample { mut stack, .. } = fact else {
                continue;
            };
            while let Some((caller, frame)) = unused.remove(&stack) {
                if let Frame::Python { function, file, .. } = frame {
                    strings.extend([function, file]);
                }
                stack = caller;
            }
        }
    }
    for batch in batches {
        batch.definitions.retain(|record| match record {
            Record::Stack { id, .. } => !unused.contains_key(id),
            Record::String { id, .. } => strings.contains(id),
            _ => true,
        });
    }
}

impl Addresses {
    /// Of one source.
    pub fn add(&mut self, batches: &[Batch]) {
        let paths = definitions(batches).filter_map(|record| match record {
            Record::Module { id, path, .. } => Some((*id, path)),
            _ => None,
        });
        let paths = FxHashMap::from_iter(paths);
        for record in definitions(batches) {
            if let Record::Stack { frame, .. } = record
                && let Frame::Native { module, address } = frame
                && let Some(&path) = paths.get(module)
            {
                self.0.entry(path.clone()).or_default().insert(*address);
            }
        }
    }

    /// Whether anything is left of a record, once it has only the symbols of these.
    pub fn narrow(&self, record: &mut Record) -> bool {
        let Record::Symbols {
            path, addresses, ..
        } = record
        else {
            return true;
        };
        let used = self.0.get(path);
        addresses.retain(|symbols| used.is_some_and(|used| used.contains(&symbols.address)));
        !addresses.is_empty()
    }
}

//! A map from the ids of a file.

use rustc_hash::FxHashMap;

/// Ids count up from 1 and index a vector. Those that jump ahead, after a loss or in a hostile
/// file, go to a hash map, so that memory follows the number of ids and not their size.
pub struct IdMap<Value> {
    dense: Vec<Option<Value>>,
    sparse: FxHashMap<u32, Value>,
}

const MAX_JUMP: usize = 16;

impl<Value> Default for IdMap<Value> {
    fn default() -> Self {
        Self {
            dense: Vec::new(),
            sparse: FxHashMap::default(),
        }
    }
}

impl<Value> IdMap<Value> {
    pub fn insert(&mut self, id: u32, value: Value) {
        let index = id as usize;
        if index >= self.dense.len() + MAX_JUMP {
            self.sparse.insert(id, value);
        } else {
            self.dense
                .resize_with(self.dense.len().max(index + 1), || None);
            self.dense[index] = Some(value);
        }
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<&Value> {
        match self.dense.get(id as usize) {
            Some(Some(value)) => Some(value),
            _ => self.sparse.get(&id),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, id: u32) -> Option<&mut Value> {
        match self.dense.get_mut(id as usize) {
            Some(Some(value)) => Some(value),
            _ => self.sparse.get_mut(&id),
        }
    }
}

//! Names each `nn.Module` by its path from the outermost one that was called, such as
//! `ResNet.layer1.0.conv1`.

use crate::python::objects::{Reference, Weak};
use crate::{clock, journal};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

/// More outermost modules of one class share the last name.
const MAX_NAMESAKES: usize = 64;
const LOCK_PATIENCE: Duration = Duration::from_millis(5);

struct Known {
    module: Weak,
    name: u32,
    /// The address of the outermost module, which may be its own.
    root: usize,
}

#[derive(Default)]
struct Names {
    /// By address.
    known: FxHashMap<usize, Known>,
    /// The address of the outermost module that last took each name.
    roots: FxHashMap<u32, usize>,
    alive_at_last_sweep: usize,
}

/// A string id. Without a GIL the lock's holder may be waiting for every thread to stop, so it is
/// not waited for long.
pub fn name_of(module: &Reference) -> Option<u32> {
    static NAMES: LazyLock<Mutex<Names>> = LazyLock::new(Mutex::default);
    let mut names = NAMES.try_lock().ok();
    if names.is_none() {
        clock::wait_until(LOCK_PATIENCE, || {
            names = NAMES.try_lock().ok();
            names.is_some()
        });
    }
    let mut names = names?;
    if let Some(known) = names.get(module.address()) {
        return Some(known.name);
    }
    module.without_collections(|| names.learn(module));
    Some(names.get(module.address())?.name)
}

impl Names {
    fn get(&self, address: usize) -> Option<&Known> {
        (self.known.get(&address)).filter(|known| known.module.is_alive())
    }

    /// Two models of one class are `Net` and `Net#2`.
    fn free_name(&self, class: &str) -> String {
        let is_taken = |name: &str| {
            let name = journal::intern(name);
            let holder = self.roots.get(&name).and_then(|&root| self.get(root));
            holder.is_some_and(|holder| holder.name == name)
        };
        let mut name = class.to_owned();
        for number in 2..=MAX_NAMESAKES {
            if !is_taken(&name) {
                break;
            }
            name = format!("{class}#{number}");
        }
        name
    }

    /// A part that was called before its whole is renamed. One that another whole has named is not.
    #[cold]
    fn learn(&mut self, module: &Reference) {
        if self.known.len() > 2 * self.alive_at_last_sweep {
            self.known.retain(|_, known| known.module.is_alive());
            self.roots.retain(|_, root| self.known.contains_key(root));
            self.alive_at_last_sweep = self.known.len();
        }
        let (root, name) = (module.address(), self.free_name(&module.class_name()));
        self.roots.insert(journal::intern(&name), root);
        let mut former_roots = FxHashSet::default();
        let mut pending = vec![(name, module.clone())];
        while let Some((path, part)) = pending.pop() {
            let address = part.address();
            match self.get(address).map(|known| known.root) {
                Some(former) if former == address && former != root => {
                    _ = former_roots.insert(former)
                }
                Some(former) if !former_roots.contains(&former) => continue,
                _ => {}
            }
            let Some(module) = part.weakly() else {
                continue;
            };
            let name = journal::intern(&path);
            self.known.insert(address, Known { module, name, root });
            let (parts, first) = (part.own_attribute(c"_modules"), pending.len());
            for (key, part) in parts.iter().flat_map(Reference::entries) {
                pending.extend(key.text().map(|key| (format!("{path}.{key}"), part)));
            }
            // A part that is held twice takes its first path, as in `named_modules`.
            pending[first..].reverse();
        }
    }
}

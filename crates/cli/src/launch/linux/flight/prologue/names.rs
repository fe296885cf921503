//! The strings of one source, less those that named one range long ago, as `step 1234` does.

use std::collections::BTreeMap;
use streamscope_format::{Record, Value};

const FEW: usize = 100_000;

#[derive(Clone)]
struct Name {
    text: String,
    /// By ranges and marks.
    uses: u8,
}

/// By id.
#[derive(Clone, Default)]
pub struct Names {
    all: BTreeMap<u32, Name>,
    /// How many were left when some were last forgotten.
    lasting: usize,
}

/// The strings that a range or a mark has of its own.
fn ids_in(record: &Record) -> impl Iterator<Item = u32> {
    let (name, arguments) = match record {
        Record::RangeBegin {
            name, arguments, ..
        }
        | Record::Mark {
            name, arguments, ..
        } => (Some(*name), &arguments[..]),
        _ => (None, &[][..]),
    };
    let texts = arguments
        .iter()
        .filter_map(|argument| match argument.value {
            Value::Text(id) | Value::Json(id) => Some(id),
            _ => None,
        });
    name.into_iter().chain(texts)
}

impl Names {
    pub fn define(&mut self, id: u32, text: String) {
        self.all.insert(id, Name { text, uses: 0 });
    }

    pub fn text(&self, id: u32) -> Option<&str> {
        Some(&self.all.get(&id)?.text)
    }

    pub fn count_uses(&mut self, record: &Record) {
        for id in ids_in(record) {
            if let Some(name) = self.all.get_mut(&id) {
                name.uses = name.uses.saturating_add(1);
            }
        }
    }

    /// `alive` are the records that will be written again.
    pub fn forget_passing<'a>(&mut self, alive: impl Iterator<Item = &'a Record>) {
        if self.all.len() > self.lasting + FEW {
            alive.for_each(|record| self.count_uses(record));
            let recent = self.all.keys().nth_back(FEW / 2).copied();
            (self.all).retain(|&id, name| name.uses != 1 || Some(id) >= recent);
            self.lasting = self.all.len();
        }
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.all.iter().map(|(&id, name)| Record::String {
            id,
            text: name.text.clone(),
        })
    }
}

#[test]
fn a_new_name_for_each_step_does_not_pile_up() {
    let mark = |name| Record::Mark {
        name,
        domain: 0,
        time_ns: 0,
        arguments: Vec::new(),
    };
    let (kernel, repeated, open) = (1, 2, 3);
    let mut names = Names::default();
    for id in 1..4 * FEW as u32 {
        names.define(id, String::new());
        let uses = [(id != kernel).then_some(id), Some(repeated)];
        uses.into_iter()
            .flatten()
            .for_each(|id| names.count_uses(&mark(id)));
        names.forget_passing([mark(open)].iter());
    }
    assert!(names.all.len() < 2 * FEW);
    assert_eq!(
        Vec::from_iter(names.all.keys().take(3)),
        [&kernel, &repeated, &open]
    );
}

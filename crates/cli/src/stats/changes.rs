//! `--baseline`: pairs the rows of two runs.

use super::rows::{Change, Document, Row};
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

impl Document {
    /// Gives each row its change, adds those that are gone, and puts the largest change first.
    pub fn compare_with(&mut self, baseline: Document) {
        let warnings = baseline.warnings.iter();
        (self.warnings).extend(warnings.map(|warning| format!("in the baseline, {warning}")));
        self.baseline_devices = Some(baseline.devices);
        for (table, old_table) in self.tables.iter_mut().zip(baseline.tables) {
            let key = |row: &Row| (row.name.clone(), row.full_name.clone());
            // Names can repeat: each context has a legacy stream, for one.
            let mut old_rows: BTreeMap<_, VecDeque<Row>> = BTreeMap::new();
            for row in old_table.rows {
                old_rows.entry(key(&row)).or_default().push_back(row);
            }
            for row in &mut table.rows {
                let old = old_rows.get_mut(&key(row)).and_then(VecDeque::pop_front);
                row.change = Some(change(&old.unwrap_or_default(), row.total_ns));
            }
            table
                .rows
                .extend(old_rows.into_values().flatten().map(|old| Row {
                    change: Some(change(&old, 0)),
                    name: old.name,
                    full_name: old.full_name,
                    ..Row::default()
                }));
            (table.rows).sort_by_key(|row| Reverse(row.change.map(|c| c.change_ns.abs())));
        }
    }
}

fn change(old: &Row, total_ns: i64) -> Change {
    Change {
        baseline_total_ns: old.total_ns,
        baseline_count: old.count,
        baseline_median_ns: old.median_ns,
        change_ns: total_ns - old.total_ns,
    }
}

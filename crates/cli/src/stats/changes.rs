//! `--baseline`: pairs the rows of two runs, and compares a step of each where both have steps.

use super::rows::{self, Change, Document, OPERATORS, Row, Table};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use streamscope_analysis::Launchers;
use streamscope_analysis::compare::Workload;
use streamscope_analysis::stats::{self, Part};
use streamscope_analysis::steps::{self, Focus, Source, Steps};
use streamscope_trace::Trace;

/// These hold the device's work, which can lag many steps behind the host.
const DEVICE_TABLES: [&str; 6] = [
    "kernels",
    "copies",
    "host_functions",
    "device_ranges",
    "streams",
    "launch_delays",
];

/// What a row is compared by.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Measure {
    #[serde(rename = "total_ns")]
    Total,
    /// A span on the device also holds the gaps between its operations.
    #[serde(rename = "work_ns")]
    Work,
    #[serde(rename = "device_ns")]
    Device,
    #[serde(rename = "self_ns")]
    Own,
    #[serde(rename = "mean_ns")]
    Mean,
    /// Launches wait in one queue together, so the sum of their delays is no time that was lost.
    #[serde(rename = "median_ns")]
    Median,
}

impl Measure {
    fn of(table: &Table) -> Self {
        match table.id {
            "steps" => Self::Mean,
            "launch_delays" => Self::Median,
            "device_ranges" => Self::Work,
            OPERATORS | "modules" => Self::Device,
            "functions" => Self::Own,
            _ => Self::Total,
        }
    }

    /// The figure and the count of `row`, for one of so many steps.
    fn read(self, row: Option<&Row>, steps: f64) -> (i64, f64) {
        let Some(row) = row else { return (0, 0.0) };
        let inside = |figure: fn(rows::Inside) -> i64| row.inside.map_or(0, figure);
        let ns = match self {
            Self::Total => row.total_ns as f64 / steps,
            Self::Work => row.work_ns.unwrap_or(0) as f64 / steps,
            Self::Device => inside(|own| own.device_ns) as f64 / steps,
            Self::Own => inside(|own| own.self_ns) as f64 / steps,
            Self::Mean => row.mean_ns,
            Self::Median => row.median_ns,
        };
        (ns.round() as i64, row.count as f64 / steps)
    }
}

/// A row's measure in both runs.
#[derive(Clone, Copy, Serialize)]
pub struct Compared {
    pub measure: Measure,
    /// Sums and counts are those of a mean step, and otherwise of the whole run.
    pub per_step: bool,
    pub baseline_ns: i64,
    pub ns: i64,
    pub change_ns: i64,
    pub baseline_count: f64,
    pub count: f64,
}

/// All that a comparison needs of a run, so that one trace is in memory at a time.
pub struct Run {
    document: Document,
    /// The tables of its steps, and how many those are.
    steady: Option<(Vec<Table>, f64)>,
    streams: Vec<Workload>,
}

type Key = (String, Option<String>);
/// Names can repeat: each context has a legacy stream, for one.
type Rows = BTreeMap<Key, VecDeque<Row>>;

fn key(row: &Row) -> Key {
    (row.name.clone(), row.full_name.clone())
}

fn by_key(rows: Vec<Row>) -> Rows {
    let mut all = Rows::new();
    for row in rows {
        all.entry(key(&row)).or_default().push_back(row);
    }
    all
}

impl Run {
    pub fn new(trace: &Trace, focus: &Focus, by_shape: bool) -> anyhow::Result<Self> {
        let mut steps = steps::find(trace, focus);
        steps.retain(|steps| steps.source != Source::Whole);
        let launchers = Launchers::of(trace);
        let tables = |period: fn(&Steps) -> Range<i64>| {
            let periods = steps.iter().map(period);
            let window = periods.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            let rank = focus.rank;
            let part = Part { window, rank };
            rows::tables_of(stats::of_part(trace, &launchers, &part, by_shape)).0
        };
        let steady = (!steps.is_empty()).then(|| {
            let on_host = tables(|steps| steps.host_ns[0]..steps.host_ns[steps.count()]);
            let both = tables(Steps::period).into_iter().zip(on_host);
            let own = both.map(|(a, b)| if DEVICE_TABLES.contains(&a.id) { a } else { b });
            let count: usize = steps.iter().map(Steps::count).sum();
            (own.collect(), count as f64 / steps.len() as f64)
        });
        Ok(Self {
            document: Document::new(trace, focus, by_shape)?,
            steady,
            streams: Workload::all(trace),
        })
    }

    /// Gives each stream the name of the one that does its work in `new`.
    fn rename_streams_after(&mut self, new: &Self) {
        let pairs = Workload::pair(&self.streams, &new.streams).into_iter();
        let names = pairs.map(|(a, b)| (&self.streams[a].name, &new.streams[b].name));
        let names = HashMap::<_, _>::from_iter(names);
        let steady = self.steady.iter_mut().flat_map(|(tables, _)| tables);
        let tables = self.document.tables.iter_mut().chain(steady);
        for row in tables
            .filter(|t| t.id == "streams")
            .flat_map(|t| &mut t.rows)
        {
            row.name = match names.get(&row.name) {
                Some(&name) => name.clone(),
                None => format!("{} of the baseline", row.name),
            };
        }
    }

    /// Gives each row its change, adds those that are gone, and puts the largest change first.
    pub fn compare_with(self, mut baseline: Self) -> Document {
        baseline.rename_streams_after(&self);
        let (mut document, old) = (self.document, baseline.document);
        let warnings = old.warnings.iter();
        (document.warnings).extend(warnings.map(|warning| format!("in the baseline, {warning}")));
        if baseline.steady.is_some() != self.steady.is_some() {
            let warning = "only one of the runs has steps, so the whole runs are compared";
            document.warnings.push(warning.into());
        }
        document.baseline_devices = Some(old.devices);
        let mut steady = baseline.steady.zip(self.steady).map(<[_; 2]>::from);
        for (table, old_table) in document.tables.iter_mut().zip(old.tables) {
            let take = |(tables, steps): &mut (Vec<Table>, f64)| {
                let own = tables.iter_mut().find(|own| own.id == table.id)?;
                Some((by_key(std::mem::take(&mut own.rows)), *steps))
            };
            let steady = steady
                .as_mut()
                .and_then(|[a, b]| Some([take(a)?, take(b)?]));
            table.compare_with(old_table, steady);
        }
        document
    }
}

impl Table {
    fn compare_with(&mut self, old: Self, mut steady: Option<[(Rows, f64); 2]>) {
        let measure = Measure::of(self);
        let mut compare = |old: Option<&Row>, row: &mut Row| {
            let [(baseline_ns, baseline_count), (ns, count)] = match &mut steady {
                Some(sides) => sides.each_mut().map(|(rows, steps)| {
                    let own = rows.get_mut(&key(row)).and_then(VecDeque::pop_front);
                    measure.read(own.as_ref(), *steps)
                }),
                None => [old, Some(&*row)].map(|own| measure.read(own, 1.0)),
            };
            row.compared = Some(Compared {
                measure,
                per_step: steady.is_some(),
                baseline_ns,
                ns,
                change_ns: ns - baseline_ns,
                baseline_count,
                count,
            });
            row.change = Some(change(old.unwrap_or(&Row::default()), row.total_ns));
        };
        let mut old_rows = by_key(old.rows);
        for row in &mut self.rows {
            let old = old_rows.get_mut(&key(row)).and_then(VecDeque::pop_front);
            compare(old.as_ref(), row);
        }
        for old in old_rows.into_values().flatten() {
            let (name, full_name) = key(&old);
            let mut gone = Row {
                name,
                full_name,
                ..Row::default()
            };
            compare(Some(&old), &mut gone);
            self.rows.push(gone);
        }
        (self.rows).sort_by_key(|row| Reverse(row.compared.map(|own| own.change_ns.abs())));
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

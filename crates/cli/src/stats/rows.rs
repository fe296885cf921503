//! Statistics as JSON and CSV. Every field here is a promise, and is listed in `docs/stats.md`.

use super::changes::Compared;
use crate::focus::NOTHING_IN_FOCUS;
use serde::Serialize;
use serde::ser::Serializer;
use std::collections::HashMap;
use streamscope_analysis::Launchers;
use streamscope_analysis::occupancy;
use streamscope_analysis::stats::{self, DeviceUse, Part, Stats};
use streamscope_analysis::steps::{self, Focus, Steps};
use streamscope_report::{LaunchFields, is_incomplete, untimed_ops};
use streamscope_trace::units::{printable, printable_whole};
use streamscope_trace::{NoticeKind, Trace, WorkKind};

const SCHEMA: u32 = 1;
pub const OPERATORS: &str = "operators";

/// All that `stats` prints. Its fields are those of the JSON, and so are promised.
#[derive(Serialize)]
pub struct Document {
    schema: u32,
    pub warnings: Vec<String>,
    #[serde(flatten, serialize_with = "by_id")]
    pub tables: Vec<Table>,
    pub devices: Vec<Device>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline_devices: Option<Vec<Device>>,
}

/// The rows of one sort, such as kernels, under their key in the JSON.
pub struct Table {
    pub id: &'static str,
    pub title: &'static str,
    pub rows: Vec<Row>,
}

fn by_id<S: Serializer>(tables: &[Table], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(tables.iter().map(|table| (table.id, &table.rows)))
}

/// The figures of all spans of one name.
#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_name: Option<String>,
    pub share: f64,
    pub total_ns: i64,
    pub count: u64,
    pub mean_ns: f64,
    pub median_ns: f64,
    pub min_ns: i64,
    pub max_ns: i64,
    pub stddev_ns: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_steps_ns: Option<i64>,
    #[serde(flatten)]
    pub volume: Option<Volume>,
    #[serde(flatten)]
    pub inside: Option<Inside>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_ns: Option<i64>,
    #[serde(flatten)]
    pub launch: Option<LaunchFields>,
    #[serde(flatten)]
    pub change: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared: Option<Compared>,
}

/// What a row of copies or memsets moved.
#[derive(Clone, Copy, Serialize)]
pub struct Volume {
    pub bytes: u64,
    pub bytes_per_second: Option<f64>,
    pub pageable_share: Option<f64>,
}

/// A row's own time, and that of the device work that it launched.
#[derive(Clone, Copy, Serialize)]
pub struct Inside {
    pub self_ns: i64,
    pub device_ns: i64,
}

/// A row's figures in the baseline, and the difference.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub baseline_total_ns: i64,
    pub baseline_count: u64,
    pub baseline_median_ns: f64,
    pub change_ns: i64,
}

/// How one GPU spent its time.
#[derive(Serialize)]
pub struct Device {
    pub name: String,
    pub busy_ns: i64,
    pub idle_ns: i64,
    pub kernel_ns: i64,
    pub copy_ns: i64,
    pub overlap_ns: i64,
}

impl Document {
    pub fn new(trace: &Trace, focus: &Focus, by_shape: bool) -> anyhow::Result<Self> {
        let steps = steps::find(trace, focus);
        anyhow::ensure!(focus.is_whole() || !steps.is_empty(), NOTHING_IN_FOCUS);
        let extents = steps.iter().map(Steps::extent);
        let extent = extents.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let part = |window| Part {
            window,
            rank: focus.rank,
        };
        let chosen = part(extent.clone().filter(|_| focus.is_in_time()));
        let launchers = Launchers::of(trace);
        let tables_in = |part: &Part| tables_of(stats::of_part(trace, &launchers, part, by_shape));
        let (mut tables, devices) = tables_in(&chosen);
        tables[0].add_launches(trace, &chosen);
        let has_start_up = !focus.is_in_time() && trace.own_times().start <= 0;
        let step_rows = stats::steps(&steps, has_start_up);
        if !focus.is_in_time() && !step_rows.is_empty() {
            let (steady, _) = tables_in(&part(extent));
            tables
                .iter_mut()
                .zip(steady)
                .for_each(|(all, steady)| all.set_apart(&steady));
        }
        tables.insert(0, Table::new("steps", "Steps", step_rows));
        Ok(Self {
            schema: SCHEMA,
            warnings: warnings(trace),
            tables,
            devices,
            baseline_devices: None,
        })
    }
}

impl Table {
    fn new(id: &'static str, title: &'static str, rows: Vec<stats::Row>) -> Self {
        let rows = rows.into_iter().map(Row::from).collect();
        Self { id, title, rows }
    }

    /// For the table of kernels.
    fn add_launches(&mut self, trace: &Trace, part: &Part) {
        let all = occupancy::of_part(trace, part).into_iter();
        let all = all.filter_map(|own| match &trace.work(own.op).kind {
            WorkKind::Kernel(kernel) => Some((trace.name(kernel.full_name), own)),
            _ => None,
        });
        let all = HashMap::<_, _>::from_iter(all);
        for row in &mut self.rows {
            let own = row.full_name.as_deref().and_then(|name| all.get(name));
            row.launch = own.map(|own| LaunchFields::new(trace, own));
        }
    }

    /// Gives each row its part in the steps. A share of time becomes one of theirs.
    fn set_apart(&mut self, steady: &Self) {
        let rows = steady.rows.iter();
        let key = |row: &Row| (row.name.clone(), row.full_name.clone());
        let steady: HashMap<_, _> = rows.map(|row| (key(row), row)).collect();
        for row in &mut self.rows {
            let own = steady.get(&key(row));
            let (ns, share) = own.map_or((0, 0.0), |own| (own.total_ns, own.share));
            row.in_steps_ns = Some(ns);
            if row.inside.is_some() {
                row.share = share;
            }
        }
    }
}

pub fn tables_of(stats: Stats) -> (Vec<Table>, Vec<Device>) {
    let tables = vec![
        Table::new("kernels", "Kernels", stats.kernels),
        Table::new("calls", "API calls", stats.calls),
        Table::new("copies", "Copies and memsets", stats.copies),
        Table::new("host_functions", "Host functions", stats.host_functions),
        Table::new("ranges", "Ranges on the host", stats.ranges),
        Table::new("device_ranges", "Ranges on the device", stats.device_ranges),
        Table::new("streams", "Streams", stats.streams),
        Table::new("launch_delays", "Launch to start", stats.launch_delays),
        Table::new(OPERATORS, "Operators, by device time", stats.operators),
        Table::new("modules", "Modules, by device time", stats.modules),
        Table::new("functions", "Functions on the host", stats.functions),
    ];
    (
        tables,
        stats.devices.into_iter().map(Device::from).collect(),
    )
}

fn warnings(trace: &Trace) -> Vec<String> {
    let failures = (trace.run.notices.iter()).filter(|notice| notice.kind == NoticeKind::Failure);
    let mut warnings: Vec<_> = failures.map(|n| printable(&n.text).into_owned()).collect();
    if is_incomplete(trace) {
        warnings.push("the trace is incomplete; `streamscope report` says what it lacks".into());
    }
    if !trace.all(|c| c.true_timings) {
        warnings.push("`check` distorts timings; take them from `record`".into());
    } else if let untimed @ 1.. = untimed_ops(trace).count() {
        warnings.push(format!(
            "operations left out for lack of a device span: {untimed}"
        ));
    }
    warnings
}

impl From<stats::Row> for Row {
    fn from(row: stats::Row) -> Self {
        Self {
            volume: row.volume.map(|volume| Volume {
                bytes: volume.bytes,
                bytes_per_second: row.bytes_per_second(),
                pageable_share: row.pageable_share(),
            }),
            inside: (row.inside)
                .map(|stats::Inside { self_ns, device_ns }| Inside { self_ns, device_ns }),
            name: row.name,
            full_name: row.full_name,
            share: row.share,
            total_ns: row.time.total_ns,
            count: row.time.count,
            mean_ns: row.time.mean_ns,
            median_ns: row.time.median_ns,
            min_ns: row.time.min_ns,
            max_ns: row.time.max_ns,
            stddev_ns: row.time.stddev_ns,
            in_steps_ns: None,
            work_ns: row.work_ns,
            launch: None,
            change: None,
            compared: None,
        }
    }
}

impl From<DeviceUse> for Device {
    fn from(device: DeviceUse) -> Self {
        Self {
            name: device.name,
            busy_ns: device.busy_ns,
            idle_ns: device.idle_ns,
            kernel_ns: device.kernel_ns,
            copy_ns: device.copy_ns,
            overlap_ns: device.overlap_ns,
        }
    }
}

impl Device {
    /// Each figure with the name of its CSV table.
    pub fn figures(&self) -> [(&'static str, i64); 5] {
        [
            ("device_busy", self.busy_ns),
            ("device_idle", self.idle_ns),
            ("device_kernel", self.kernel_ns),
            ("device_copy", self.copy_ns),
            ("device_overlap", self.overlap_ns),
        ]
    }
}

#[derive(Default, Serialize)]
struct CsvRow {
    table: &'static str,
    name: String,
    share: Option<f64>,
    total_ns: i64,
    count: Option<u64>,
    mean_ns: Option<f64>,
    median_ns: Option<f64>,
    min_ns: Option<i64>,
    max_ns: Option<i64>,
    stddev_ns: Option<f64>,
    bytes: Option<u64>,
    bytes_per_second: Option<f64>,
    pageable_share: Option<f64>,
    baseline_total_ns: Option<i64>,
    baseline_count: Option<u64>,
    baseline_median_ns: Option<f64>,
    change_ns: Option<i64>,
    full_name: Option<String>,
    self_ns: Option<i64>,
    device_ns: Option<i64>,
    work_ns: Option<i64>,
    occupancy: Option<f64>,
    occupancy_limit: Option<&'static str>,
    grid_too_small: Option<bool>,
    compared_baseline_ns: Option<i64>,
    compared_ns: Option<i64>,
}

/// All tables in one, told apart by the first column.
pub fn csv(document: &Document) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for table in &document.tables {
        for row in &table.rows {
            writer.serialize(csv_row(table.id, row))?;
        }
    }
    for (index, device) in document.devices.iter().enumerate() {
        let baseline = document
            .baseline_devices
            .as_ref()
            .and_then(|d| d.get(index));
        for (figure, (table, total_ns)) in device.figures().into_iter().enumerate() {
            let baseline_total_ns = baseline.map(|old| old.figures()[figure].1);
            writer.serialize(CsvRow {
                table,
                name: spreadsheet_text(&device.name),
                total_ns,
                baseline_total_ns,
                change_ns: baseline_total_ns.map(|old_ns| total_ns - old_ns),
                ..CsvRow::default()
            })?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn csv_row(table: &'static str, row: &Row) -> CsvRow {
    CsvRow {
        table,
        name: spreadsheet_text(&row.name),
        share: Some(row.share),
        total_ns: row.total_ns,
        count: Some(row.count),
        mean_ns: Some(row.mean_ns),
        median_ns: Some(row.median_ns),
        min_ns: Some(row.min_ns),
        max_ns: Some(row.max_ns),
        stddev_ns: Some(row.stddev_ns),
        bytes: row.volume.map(|volume| volume.bytes),
        bytes_per_second: row.volume.and_then(|volume| volume.bytes_per_second),
        pageable_share: row.volume.and_then(|volume| volume.pageable_share),
        baseline_total_ns: row.change.map(|change| change.baseline_total_ns),
        baseline_count: row.change.map(|change| change.baseline_count),
        baseline_median_ns: row.change.map(|change| change.baseline_median_ns),
        change_ns: row.change.map(|change| change.change_ns),
        full_name: row.full_name.as_deref().map(spreadsheet_text),
        self_ns: row.inside.map(|inside| inside.self_ns),
        device_ns: row.inside.map(|inside| inside.device_ns),
        work_ns: row.work_ns,
        occupancy: row.launch.as_ref().and_then(|own| own.occupancy),
        occupancy_limit: row.launch.as_ref().and_then(|own| own.occupancy_limit),
        grid_too_small: row.launch.as_ref().and_then(|own| own.grid_too_small),
        compared_baseline_ns: row.compared.map(|own| own.baseline_ns),
        compared_ns: row.compared.map(|own| own.ns),
    }
}

/// An apostrophe keeps a spreadsheet from reading a name as a formula, a number or a date.
pub fn spreadsheet_text(name: &str) -> String {
    let name = printable_whole(name);
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    let is_word = name.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E'));
    match is_formula || !is_word && name.contains(|c: char| c.is_ascii_digit()) {
        true => format!("'{name}"),
        false => name.into_owned(),
    }
}

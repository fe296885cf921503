//! Statistics as tables for a terminal.

use super::TOP_ROWS;
use super::rows::{Change, Device, Document, OPERATORS, Row, Table};
use annotate_snippets::renderer::DEFAULT_EMPHASIS_STYLE as BOLD;
use comfy_table::{CellAlignment, presets};
use streamscope_trace::units::{bytes, duration, printable, shortened};

const TIME_COLUMNS: [&str; 8] = [
    "Share", "Total", "Count", "Mean", "Median", "Min", "Max", "StdDev",
];
const VOLUME_COLUMNS: [&str; 3] = ["Bytes", "Bandwidth", "Pageable"];
const INSIDE_COLUMNS: [&str; 5] = ["Share", "Total", "Count", "Self", "Device"];
const CHANGE_COLUMNS: [&str; 8] = [
    "Change",
    "%",
    "Old total",
    "Total",
    "Old count",
    "Count",
    "Old median",
    "Median",
];
const DEVICE_COLUMNS: [&str; 6] = ["Use", "Busy", "Idle", "Kernels", "Copies", "Overlap"];

pub fn render(document: &Document, all: bool) -> String {
    let tables = document
        .tables
        .iter()
        .filter(|table| !table.rows.is_empty());
    let mut paragraphs: Vec<_> = tables.map(|table| time_table(table, all)).collect();
    let baseline = document.baseline_devices.iter().flatten();
    let devices: Vec<_> = (document.devices.iter().map(|d| device_cells(d, "")))
        .chain(baseline.map(|device| device_cells(device, ", in the baseline")))
        .collect();
    if !devices.is_empty() {
        paragraphs.push(layout("Devices", &DEVICE_COLUMNS, devices));
    }
    if paragraphs.is_empty() {
        paragraphs.push("The trace holds no CUDA call or operation.".into());
    }
    paragraphs.join("\n\n") + "\n"
}

fn time_table(table: &Table, all: bool) -> String {
    let shown = if all { table.rows.len() } else { TOP_ROWS };
    let mut columns = match &table.rows[0] {
        Row {
            change: Some(_), ..
        } => CHANGE_COLUMNS.to_vec(),
        Row {
            volume: Some(_), ..
        } => [&TIME_COLUMNS[..], &VOLUME_COLUMNS].concat(),
        Row {
            inside: Some(_), ..
        } => INSIDE_COLUMNS.to_vec(),
        _ => TIME_COLUMNS.to_vec(),
    };
    let in_steps = |row: &Row| row.in_steps_ns.filter(|_| row.change.is_none());
    columns.extend(in_steps(&table.rows[0]).map(|_| "In steps"));
    let rows = table.rows.iter().take(shown).map(|row| {
        let full_name = row.full_name.as_ref().unwrap_or(&row.name);
        let name = match all {
            true => full_name.into(),
            // Only their shapes tell such rows apart.
            false if table.id == OPERATORS => shortened(full_name),
            false => shortened(&row.name),
        };
        let mut cells = row
            .change
            .map_or_else(|| time_cells(row), |c| change_cells(row, c));
        cells.extend(in_steps(row).map(duration));
        (cells, name.into_owned())
    });
    let mut text = layout(table.title, &columns, rows.collect());
    if table.rows.len() > shown {
        text += &format!("\n and {} more; --all shows them", table.rows.len() - shown);
    }
    text
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn rounded(ns: f64) -> String {
    duration(ns.round() as i64)
}

fn time_cells(row: &Row) -> Vec<String> {
    let mut cells = vec![
        percent(row.share),
        duration(row.total_ns),
        row.count.to_string(),
    ];
    if let Some(inside) = row.inside {
        cells.extend([inside.self_ns, inside.device_ns].map(duration));
        return cells;
    }
    cells.extend([
        rounded(row.mean_ns),
        rounded(row.median_ns),
        duration(row.min_ns),
        duration(row.max_ns),
        rounded(row.stddev_ns),
    ]);
    if let Some(volume) = row.volume {
        let bandwidth = |rate| format!("{}/s", bytes(rate as u64));
        cells.extend([
            bytes(volume.bytes),
            volume.bytes_per_second.map_or("-".into(), bandwidth),
            volume.pageable_share.map_or("-".into(), percent),
        ]);
    }
    cells
}

fn change_cells(row: &Row, change: Change) -> Vec<String> {
    let sign = if change.change_ns > 0 { "+" } else { "" };
    let relative = match (change.baseline_count, row.count, change.baseline_total_ns) {
        (0, _, _) => "new".into(),
        (_, 0, _) => "gone".into(),
        (_, _, 0) => "-".into(),
        (_, _, old_ns) => format!("{sign}{}", percent(change.change_ns as f64 / old_ns as f64)),
    };
    vec![
        format!("{sign}{}", duration(change.change_ns)),
        relative,
        duration(change.baseline_total_ns),
        duration(row.total_ns),
        change.baseline_count.to_string(),
        row.count.to_string(),
        rounded(change.baseline_median_ns),
        rounded(row.median_ns),
    ]
}

fn device_cells(device: &Device, suffix: &str) -> (Vec<String>, String) {
    let share = device.busy_ns as f64 / (device.busy_ns + device.idle_ns).max(1) as f64;
    let times = device.figures().map(|(_, ns)| duration(ns));
    let cells = [percent(share)].into_iter().chain(times);
    (
        cells.collect(),
        format!("{}{suffix}", shortened(&device.name)),
    )
}

/// Each row's figures, then its name: names come last, since they can be very long.
fn layout(title: &str, columns: &[&str], rows: Vec<(Vec<String>, String)>) -> String {
    let (figures, names): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let mut table = comfy_table::Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(columns)
        .add_rows(figures);
    for column in table.column_iter_mut() {
        column.set_cell_alignment(CellAlignment::Right);
    }
    let names = ["Name"].into_iter().chain(names.iter().map(String::as_str));
    let lines = table.lines().zip(names);
    let lines: Vec<_> = lines
        .map(|(line, name)| format!("{line} {}", printable(name)))
        .collect();
    format!("{BOLD}{title}{BOLD:#}\n{}", lines.join("\n"))
}

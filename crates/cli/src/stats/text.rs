//! Statistics as tables for a terminal.

use super::TOP_ROWS;
use super::changes::{Compared, Measure};
use super::rows::{Device, Document, OPERATORS, Row, Table};
use annotate_snippets::renderer::DEFAULT_EMPHASIS_STYLE as BOLD;
use comfy_table::{CellAlignment, presets};
use streamscope_trace::units::{bytes, duration, printable, shortened};

const TIME_COLUMNS: [&str; 8] = [
    "Share", "Total", "Count", "Mean", "Median", "Min", "Max", "StdDev",
];
const VOLUME_COLUMNS: [&str; 3] = ["Bytes", "Bandwidth", "Pageable"];
const INSIDE_COLUMNS: [&str; 5] = ["Share", "Total", "Count", "Self", "Device"];
const CHANGE_COLUMNS: [&str; 6] = ["Change", "%", "Old", "New", "Old count", "Count"];
const LAUNCH_COLUMNS: [&str; 6] = [
    "Blocks",
    "Threads",
    "Registers",
    "Shared",
    "Occupancy",
    "Limit",
];
const DEVICE_COLUMNS: [&str; 6] = ["Use", "Busy", "Idle", "Kernels", "Copies", "Overlap"];

pub fn render(document: &Document, all: bool) -> String {
    let tables = document
        .tables
        .iter()
        .filter(|table| !table.rows.is_empty());
    let tables = tables.flat_map(|table| [Some(time_table(table, all)), launch_table(table, all)]);
    let mut paragraphs: Vec<_> = tables.flatten().collect();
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
    // What only start-up has is no part of a step.
    let occurs = |own: Compared| own.count + own.baseline_count > 0.0;
    let rows = table
        .rows
        .iter()
        .filter(|row| all || row.compared.is_none_or(occurs));
    let rows = rows.take(shown).map(|row| {
        let full_name = row.full_name.as_ref().unwrap_or(&row.name);
        let name = match all {
            true => full_name.into(),
            // Only their shapes tell such rows apart.
            false if table.id == OPERATORS => shortened(full_name),
            false => shortened(&row.name),
        };
        let mut cells = row.compared.map_or_else(|| time_cells(row), change_cells);
        cells.extend(in_steps(row).map(duration));
        (cells, name.into_owned())
    });
    let title = match table.rows[0].compared {
        Some(compared) => format!("{}: {}", table.title, measure(compared)),
        None => table.title.into(),
    };
    let rows = Vec::from_iter(rows);
    let shown = rows.len();
    let mut text = layout(&title, &columns, rows);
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

/// What the figures of a comparison are.
fn measure(compared: Compared) -> String {
    let what = match compared.measure {
        Measure::Mean => return "the mean".into(),
        Measure::Median => "the median, and launches",
        Measure::Total => "time",
        Measure::Work | Measure::Device => "the work launched",
        Measure::Own => "own time",
    };
    let when = if compared.per_step {
        "a step"
    } else {
        "the run"
    };
    format!("{what} in {when}")
}

fn change_cells(compared: Compared) -> Vec<String> {
    let sign = if compared.change_ns > 0 { "+" } else { "" };
    let relative = match (
        compared.baseline_count,
        compared.count,
        compared.baseline_ns,
    ) {
        (0.0, 0.0, _) => "-".into(),
        (0.0, ..) => "new".into(),
        (_, 0.0, _) => "gone".into(),
        (.., 0) => "-".into(),
        (.., old_ns) => format!(
            "{sign}{}",
            percent(compared.change_ns as f64 / old_ns as f64)
        ),
    };
    let count = |count: f64| ((100.0 * count).round() / 100.0).to_string();
    vec![
        format!("{sign}{}", duration(compared.change_ns)),
        relative,
        duration(compared.baseline_ns),
        duration(compared.ns),
        count(compared.baseline_count),
        count(compared.count),
    ]
}

/// Each kernel by the shape of launch that took most of its time, and how to profile that.
fn launch_table(table: &Table, all: bool) -> Option<String> {
    let rows = table.rows.iter().filter(|row| row.compared.is_none());
    let rows = rows.filter_map(|row| Some((row, row.launch.as_ref()?)));
    let rows = Vec::from_iter(rows.take(if all { usize::MAX } else { TOP_ROWS }));
    let cells = rows.iter().map(|(row, launch)| {
        let count = |axes: [u32; 3]| axes.map(u128::from).iter().product::<u128>().to_string();
        let known = [
            launch.registers_per_thread.map(|count| count.to_string()),
            launch.shared_bytes.map(bytes),
            launch.occupancy.map(percent),
            launch.occupancy_limit.map(String::from),
        ];
        let known = known.map(|cell| cell.unwrap_or("-".into()));
        let cells = [count(launch.grid), count(launch.block)]
            .into_iter()
            .chain(known);
        let few = launch
            .multiprocessors
            .filter(|_| launch.grid_too_small == Some(true));
        let flag = few.map(|count| format!(" (grid too small for {count} multiprocessors)"));
        (
            cells.collect(),
            format!("{}{}", shortened(&row.name), flag.unwrap_or_default()),
        )
    });
    let commands = rows.iter().take(if all { usize::MAX } else { 1 });
    let commands = commands.map(|(_, launch)| format!("\n   {}", printable(&launch.ncu)));
    (!rows.is_empty()).then(|| {
        let text = layout("Theoretical occupancy", &LAUNCH_COLUMNS, cells.collect());
        let which = if all { "each" } else { "the first" };
        format!(
            "{text}\n To profile {which} alone:{}",
            String::from_iter(commands)
        )
    })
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

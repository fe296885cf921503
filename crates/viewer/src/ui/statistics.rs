//! The sortable table of statistics, for the measured range or the whole run.

use super::document::Document;
use super::task::Task;
use egui::{Align, Button, Label, Layout, RichText, Sense, Ui};
use egui_extras::{Column, TableBuilder};
use std::ops::Range;
use streamscope_analysis::stats::{self, Row, Stats};
use streamscope_trace::units::{duration, printable};

struct Measure {
    title: &'static str,
    value: fn(&Row) -> f64,
    format: fn(f64) -> String,
}

const fn time(title: &'static str, value: fn(&Row) -> f64) -> Measure {
    Measure {
        title,
        value,
        format: |ns| duration(ns.round() as i64),
    }
}

const MEASURES: [Measure; 7] = [
    time("Total", |row| row.time.total_ns as f64),
    Measure {
        title: "Share",
        value: |row| row.share,
        format: |share| format!("{:.1}%", share * 100.0),
    },
    Measure {
        title: "Count",
        value: |row| row.time.count as f64,
        format: |count| count.to_string(),
    },
    time("Mean", |row| row.time.mean_ns),
    time("Median", |row| row.time.median_ns),
    time("Min", |row| row.time.min_ns as f64),
    time("Max", |row| row.time.max_ns as f64),
];

struct Table {
    title: &'static str,
    rows: Vec<Row>,
    /// Its rows are named as spans are, so a search finds them.
    names_spans: bool,
}

/// The tables, and how the user has sorted them.
pub struct Statistics {
    /// What the tables are, or are about to be, computed for. The inner `None` is the whole run.
    window: Option<Option<Range<i64>>>,
    tables: Vec<Table>,
    chosen: &'static str,
    /// An index into `MEASURES`, or `None` for the name.
    sorted_by: Option<usize>,
    descending: bool,
    task: Task<Stats>,
}

impl Statistics {
    pub fn new(context: &egui::Context) -> Self {
        Self {
            window: None,
            tables: Vec::new(),
            chosen: "",
            sorted_by: Some(0),
            descending: true,
            task: Task::new(context),
        }
    }

    pub fn is_pending(&self) -> bool {
        self.task.is_pending()
    }

    /// The tables are counted again when they are next shown.
    pub fn forget(&mut self) {
        self.window = None;
    }

    pub fn receive_results(&mut self) {
        let Some(mut stats) = self.task.poll() else {
            return;
        };
        // An import's Python frames have their category for a domain.
        let is_frame = |row: &Row| row.name.starts_with("python_function:");
        let (mut frames, ranges): (Vec<_>, Vec<_>) = stats.ranges.into_iter().partition(is_frame);
        frames
            .iter_mut()
            .for_each(|row| row.name = row.name.replacen("python_function:", "", 1));
        stats.device_ranges.retain(|row| !is_frame(row));
        let tables = [
            ("Kernels", stats.kernels, true),
            ("Copies", stats.copies, true),
            ("Calls", stats.calls, true),
            ("Host functions", stats.host_functions, true),
            ("Ranges", ranges, true),
            ("Python functions", frames, true),
            ("Ranges on device", stats.device_ranges, true),
            ("Operators", stats.operators, true),
            ("Modules", stats.modules, true),
            ("Streams", stats.streams, false),
        ];
        let tables = tables.into_iter().filter(|(_, rows, _)| !rows.is_empty());
        let tables = tables.map(|(title, rows, names_spans)| Table {
            title,
            rows,
            names_spans,
        });
        self.tables = tables.collect();
        self.sort();
    }

    fn table(&self) -> Option<&Table> {
        let chosen = self.tables.iter().find(|table| table.title == self.chosen);
        chosen.or(self.tables.first())
    }

    fn sort(&mut self) {
        for table in &mut self.tables {
            table.rows.sort_by(|a, b| {
                let (a, b) = if self.descending { (b, a) } else { (a, b) };
                match self.sorted_by.map(|index| MEASURES[index].value) {
                    Some(value) => value(a).total_cmp(&value(b)),
                    None => a.name.cmp(&b.name),
                }
            });
        }
    }

    /// Separated by tabs, as a spreadsheet takes it.
    pub fn text(&self) -> String {
        let titles = MEASURES.map(|measure| measure.title).join("\t");
        let rows = self.table().into_iter().flat_map(|table| &table.rows);
        let lines = rows.map(|row| {
            let cells = MEASURES.map(|measure| (measure.format)((measure.value)(row)));
            format!("{}\t{}\n", printable(&row.name), cells.join("\t"))
        });
        format!("Name\t{titles}\n{}", lines.collect::<String>())
    }

    /// Returns a name that the user asked to find on the timeline.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        document: &Document,
        window: Option<Range<i64>>,
    ) -> Option<String> {
        if self.window.as_ref() != Some(&window) {
            self.window = Some(window.clone());
            let document = document.clone();
            (self.task).start(move || stats::compute(document.model().trace, window));
        }
        let current = self.table().map(|table| table.title);
        ui.horizontal(|ui| {
            for table in &self.tables {
                if ui
                    .selectable_label(current == Some(table.title), table.title)
                    .clicked()
                {
                    self.chosen = table.title;
                }
            }
            if self.is_pending() {
                ui.weak("counting…");
            } else if current.is_none() {
                ui.weak("Nothing ran in this range.");
            }
        });
        let (mut clicked_column, mut clicked_name) = (None, None);
        let table = self.table()?;
        ui.style_mut().interaction.selectable_labels = false;
        ui.spacing_mut().button_padding.x = 0.0;
        TableBuilder::new(ui)
            .striped(true)
            .sense(Sense::click())
            .min_scrolled_height(0.0)
            .cell_layout(Layout::right_to_left(Align::Center))
            .column(Column::remainder().at_least(90.0).clip(true))
            .columns(Column::exact(68.0), MEASURES.len())
            .header(20.0, |mut header| {
                let titles = (0..)
                    .zip(&MEASURES)
                    .map(|(index, m)| (Some(index), m.title));
                for (column, title) in std::iter::once((None, "Name")).chain(titles) {
                    header.col(|ui| {
                        if self.show_column_title(ui, column, title) {
                            clicked_column = Some(column);
                        }
                    });
                }
            })
            .body(|body| {
                body.rows(19.0, table.rows.len(), |mut cells| {
                    let row = &table.rows[cells.index()];
                    let full_name = row.full_name.as_ref().unwrap_or(&row.name);
                    cells.col(|ui| {
                        let name = Label::new(RichText::new(printable(&row.name)).monospace());
                        ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                            ui.add(name.truncate())
                        });
                    });
                    for measure in &MEASURES {
                        cells.col(|ui| _ = ui.monospace((measure.format)((measure.value)(row))));
                    }
                    if cells
                        .response()
                        .on_hover_text(printable(full_name))
                        .clicked()
                        && table.names_spans
                    {
                        clicked_name = Some(row.name.clone());
                    }
                });
            });
        if let Some(column) = clicked_column {
            self.descending = if column == self.sorted_by {
                !self.descending
            } else {
                column.is_some()
            };
            self.sorted_by = column;
            self.sort();
        }
        clicked_name
    }

    /// Returns whether it was clicked.
    fn show_column_title(&self, ui: &mut Ui, column: Option<usize>, title: &str) -> bool {
        let layout = match column {
            Some(_) => Layout::right_to_left(Align::Center),
            None => Layout::left_to_right(Align::Center),
        };
        let shown = ui.with_layout(layout, |ui| {
            let button = ui.add(Button::new(RichText::new(title).weak()).frame(false));
            if column == self.sorted_by {
                ui.monospace(if self.descending { "↓" } else { "↑" });
            }
            button.clicked()
        });
        shown.inner
    }
}

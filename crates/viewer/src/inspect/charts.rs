//! The figures behind the summary's plot of steps and its heat map of ranks.

use super::pace::ledger_of;
use crate::index::Model;
use std::ops::Range;
use streamscope_analysis::idle::Use;
use streamscope_trace::ProcessId;

/// With more steps than this, a column stands for several.
const MOST_COLUMNS: usize = 200;

/// The longest of the steps that one column stands for.
#[derive(Debug, Clone)]
pub struct StepBar {
    pub number: usize,
    pub length_ns: i64,
    /// In the order of the run's ledger. Empty where the trace has no detail.
    pub parts: Vec<(Use, i64)>,
}

/// One quantity for each rank and step.
#[derive(Debug, Clone)]
pub struct Measure {
    pub title: &'static str,
    /// By rank, then by column: the greatest time among the column's steps, and that step.
    pub cells: Vec<Vec<Option<(i64, usize)>>>,
    pub scale_ns: Range<i64>,
}

/// The default has nothing.
#[derive(Debug, Clone, Default)]
pub struct Charts {
    pub steps: Vec<StepBar>,
    pub ranks: Vec<ProcessId>,
    /// The first is the one that shows a straggler best. There are none for a single process.
    pub measures: Vec<Measure>,
}

impl Charts {
    pub fn new(model: Model) -> Self {
        let table = &model.annotations.steps;
        let (Some(leader), Some(pace)) = (table.leader(), &model.analysis.pace) else {
            return Self::default();
        };
        let (ledger, lengths) = (
            &pace.ledgers[0],
            Vec::from_iter(leader.lengths_ns().enumerate()),
        );
        let columns = lengths.chunks(lengths.len().div_ceil(MOST_COLUMNS));
        let longest = columns.filter_map(|steps| steps.iter().max_by_key(|step| step.1));
        let steps = longest.map(|&(position, length_ns)| {
            let times = leader.done_ns[position]..leader.done_ns[position + 1];
            let mut parts = ledger_of(model, ledger.device, times);
            let place = |used| ledger.lines.iter().position(|line| line.0 == used);
            parts
                .sort_by_key(|&(used, _)| (!used.is_own_work(), place(used).unwrap_or(usize::MAX)));
            StepBar {
                number: leader.first_number + position,
                length_ns,
                parts,
            }
        });
        let mut ranks = model.timeline.processes.clone();
        ranks.retain(|&process| table.of(process).is_some());
        Self {
            steps: steps.collect(),
            measures: if ranks.len() > 1 {
                measures(model, &ranks)
            } else {
                Vec::new()
            },
            ranks,
        }
    }
}

fn measures(model: Model, ranks: &[ProcessId]) -> Vec<Measure> {
    let (table, all) = (&model.annotations.steps, &model.analysis.collectives);
    let steady = &table.steady;
    let mut rows = vec![None; model.trace.processes.len()];
    let mut times = [(); 3].map(|()| vec![vec![None; steady.len()]; ranks.len()]);
    let [caused, waited, lengths] = &mut times;
    for (row, steps) in ranks
        .iter()
        .filter_map(|&process| table.of(process))
        .enumerate()
    {
        rows[steps.process.index()] = Some((row, steps));
        let numbered = (steps.first_number..).zip(steps.lengths_ns());
        for (number, ns) in numbered.filter(|(number, _)| steady.contains(number)) {
            let column = number - steady.start;
            (caused[row][column], waited[row][column]) = (Some(0), Some(0));
            lengths[row][column] = Some(ns);
        }
    }
    // A wait is charged to the step in which its rank arrived.
    let add = |sums: &mut Vec<Vec<Option<i64>>>, process: ProcessId, arrived_ns: i64, ns: i64| {
        let (row, steps) = rows[process.index()]?;
        let begun = steps
            .done_ns
            .partition_point(|&done_ns| done_ns <= arrived_ns);
        let column = (steps.first_number + begun).checked_sub(steady.start + 1)?;
        sums[row]
            .get_mut(column)?
            .as_mut()
            .map(|sum_ns| *sum_ns += ns)
    };
    for part in &all.parts {
        let late = part.waited_for.map(|late| all.part(late));
        if let Some((late, waiting)) = late.zip(part.waiting()) {
            let others = (all.meeting(part).parts.len() as i64 - 1).max(1);
            add(waited, part.process, waiting.start, part.waited_ns);
            add(caused, late.process, waiting.end, part.waited_ns / others);
        }
    }
    let per_column = steady.len().div_ceil(MOST_COLUMNS);
    let titles = ["Kept the others waiting", "Waited", "Step time"];
    let measures = titles.into_iter().zip(times).map(|(title, rows)| {
        let columns = |row: Vec<Option<i64>>| {
            let cells = Vec::from_iter(
                (steady.start..)
                    .zip(row)
                    .map(|(number, ns)| Some((ns?, number))),
            );
            Vec::from_iter(
                cells
                    .chunks(per_column)
                    .map(|cells| cells.iter().copied().max().flatten()),
            )
        };
        let cells = Vec::from_iter(rows.into_iter().map(columns));
        let values = cells.iter().flatten().flatten().map(|&(ns, _)| ns);
        let scale_ns = values.clone().min().unwrap_or(0)..values.max().unwrap_or(0);
        Measure {
            title,
            cells,
            scale_ns,
        }
    });
    measures
        .filter(|measure| measure.scale_ns.end > 0)
        .collect()
}

//! What is said of a job's ranks, its collectives and its hosts' clocks.

use crate::Report;
use crate::phrases::{counted, percent};
use streamscope_analysis::collectives::{Group, Rank};
use streamscope_analysis::hazards::Verdict;
use streamscope_analysis::idle::{Idle, Late, Opportunity, Use};
use streamscope_trace::units::{bytes, duration, shortened};
use streamscope_trace::{DeviceId, ProcessId, Trace};

/// What is printed without `--all`.
const MAX_RANKS: usize = 8;
const MAX_GROUPS: usize = 5;
/// How many numbers or runs of numbers a list of ranks has.
const MAX_LISTED: usize = 8;

/// `rank 1`, `ranks 0, 2 and 3`, `ranks 0 to 6 and 8`; or processes or GPUs, if those tell them apart.
pub fn named_ranks(
    trace: &Trace,
    places: impl IntoIterator<Item = (ProcessId, Option<DeviceId>)>,
) -> String {
    let number = |(process, device): (ProcessId, Option<DeviceId>)| {
        let row = &trace.processes[process];
        let is_alone = || !(trace.devices.iter()).any(|other| other.process != process);
        match (
            device.filter(|_| is_alone() && row.rank.is_none()),
            row.rank,
        ) {
            (Some(device), _) => (["GPU", "GPUs"], trace.devices[device].ordinal),
            (_, Some(rank)) => (["rank", "ranks"], rank),
            _ => (["process", "processes"], row.pid),
        }
    };
    let mut numbers = Vec::from_iter(places.into_iter().map(number));
    numbers.sort_unstable();
    numbers.dedup();
    let lists = numbers.chunk_by(|a, b| a.0 == b.0).map(|same| {
        let runs = same
            .chunk_by(|a, b| b.1 - a.1 == 1)
            .flat_map(|run| match run {
                [first, _, _, .., last] => vec![format!("{} to {}", first.1, last.1)],
                _ => run.iter().map(|one| one.1.to_string()).collect(),
            });
        let mut items = Vec::from_iter(runs);
        if items.len() > MAX_LISTED {
            items.truncate(MAX_LISTED - 1);
            items.push(format!("others ({} in all)", same.len()));
        }
        let (last, noun) = (
            items.pop().unwrap_or_default(),
            same[0].0[usize::from(same.len() > 1)],
        );
        match items.is_empty() {
            true => format!("{noun} {last}"),
            false => format!("{noun} {} and {last}", items.join(", ")),
        }
    });
    Vec::from_iter(lists).join(" and ")
}

fn of_devices(trace: &Trace, devices: &[DeviceId]) -> String {
    named_ranks(
        trace,
        devices
            .iter()
            .map(|&id| (trace.devices[id].process, Some(id))),
    )
}

/// The label and the fix of a straggler's opportunity. `period` follows a time: ` a step`.
pub(crate) fn straggler(
    trace: &Trace,
    opportunity: &Opportunity,
    late: &Late,
    period: &str,
) -> (String, &'static str) {
    let (who, waited) = (
        of_devices(trace, &late.devices),
        duration(opportunity.idle_ns),
    );
    let [spends, comes, them] = match late.devices.len() {
        1 => ["spends", "comes", "it"],
        _ => ["spend", "come", "them"],
    };
    let Some(doing) = late.doing else {
        let label = format!("{who} {comes} last, and the others wait {waited}{period} for {them}");
        return (
            label,
            "no one place explains it: compare the ranks with `streamscope stats --rank N`",
        );
    };
    let (what, fix) = match doing {
        Use::Idle(Idle::DataLoading) => (
            "loading data",
            "give all ranks batches that cost the same, and load them ahead (`num_workers`)",
        ),
        Use::Idle(Idle::GarbageCollection) => (
            "collecting garbage",
            "call `gc.disable()`, and `gc.collect()` in the same step on every rank",
        ),
        Use::Idle(Idle::Compilation) => (
            "compiling",
            "give all ranks the same shapes, so that none compiles alone",
        ),
        Use::Idle(Idle::HostWait | Idle::Gil) => (
            "waiting on the host",
            "do not wait here: hand the work to another thread, or start it a step ahead",
        ),
        Use::Idle(_) => (
            "on the host",
            "share this work among the ranks, or move it off the thread that feeds the GPU",
        ),
        _ => (
            "on the GPU",
            "give the ranks equal work; if they have it, that GPU is slower than the others",
        ),
    };
    let more = duration(opportunity.thread_ns);
    (
        format!(
            "{who} {spends} {more} more{period} here, {what}; the others wait {waited} for {them} in NCCL"
        ),
        fix,
    )
}

pub(crate) fn late_ranks(trace: &Trace, late: &Late) -> String {
    of_devices(trace, &late.devices)
}

/// Columns of which the first `left` are flush left, and the rest flush right.
fn table<const N: usize>(rows: &[[String; N]], left: usize) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let lines = rows.iter().map(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .enumerate()
            .map(|(column, (cell, width))| match column < left {
                true => format!("{cell:<width$}"),
                false => format!("{cell:>width$}"),
            });
        Vec::from_iter(cells).join("  ").trim_end().into()
    });
    lines.collect()
}

fn rate(bytes_per_second: f64) -> String {
    match bytes_per_second / 1e9 {
        ..0.001 => "<1 MB/s".into(),
        giga @ ..1.0 => format!("{:.0} MB/s", giga * 1e3),
        giga => format!("{giga:.1} GB/s"),
    }
}

impl Report<'_> {
    /// The chain of waits of a job that hangs in NCCL.
    pub(crate) fn hang_in_collective(&self) -> Option<&str> {
        let findings = self.analysis.hazards.findings.iter();
        let mut hangs = findings.filter(|finding| match &finding.verdict {
            Verdict::CollectiveMismatch(mismatch) => mismatch.hung_ns.is_some(),
            verdict => matches!(verdict, Verdict::StuckCollective(_)),
        });
        let rule = hangs.next()?.rule;
        Some(
            &self
                .findings()
                .iter()
                .find(|words| words.rule == rule)?
                .message,
        )
    }

    fn per_step_phrase(&self) -> &'static str {
        if self.stepped().is_some() {
            " a step"
        } else {
            ""
        }
    }

    /// How many ranks the job has, as far as anything says.
    fn job_size(&self) -> u32 {
        let stated = self
            .trace
            .processes
            .iter()
            .filter_map(|process| process.ranks);
        let sizes = self
            .analysis
            .collectives
            .communicators
            .iter()
            .filter_map(|c| c.size);
        stated.chain(sizes).max().unwrap_or(0)
    }

    /// How much of the time goes to NCCL, and who is waited for.
    pub(crate) fn ranks_sentence(&self) -> Option<String> {
        let ranks = &self.analysis.ranks;
        let sum = |of: fn(&Rank) -> i64| ranks.rows.iter().map(of).sum::<i64>();
        let (waited_ns, period_ns) = (
            sum(|row| row.waited_ns),
            ranks.period_ns * ranks.rows.len() as i64,
        );
        let in_nccl_ns = waited_ns + sum(|row| row.transfer_ns);
        if in_nccl_ns == 0 || !self.has_true_timings() {
            return None;
        }
        let count = match (ranks.rows.len(), self.job_size() as usize) {
            (seen, all) if seen < all => format!("{seen} of {all} ranks"),
            (seen, _) => counted(seen, "rank"),
        };
        let count = count
            + if ranks.take_turns {
                " that take turns on a GPU"
            } else {
                ""
            };
        let share = percent(in_nccl_ns, period_ns);
        let verdict = match ranks.straggler.map(|row| &ranks.rows[row]) {
            Some(row) => format!(
                ". The straggler is {}: the others wait {}{} for it",
                of_devices(self.trace, &[row.device]),
                duration(row.delayed_ns / ranks.steps as i64),
                self.per_step_phrase()
            ),
            None if ranks.rows.iter().all(|row| row.matched == 0) => String::new(),
            None => format!(
                ", {} waiting for each other. No one rank is the straggler",
                percent(waited_ns, period_ns)
            ),
        };
        Some(format!(
            "{count}, in NCCL for {share} of the time{verdict}."
        ))
    }

    /// The heading and the lines of the table of ranks, then the same for that of collectives.
    pub(crate) fn rank_tables(&self, all: bool) -> Vec<(String, Vec<String>)> {
        if self.ranks_sentence().is_none() {
            return Vec::new();
        }
        let [ranks, groups] = match self.stepped() {
            Some(_) => [
                "Ranks, in a mean step",
                "NCCL's collectives in the steps; times are for one",
            ],
            None => ["Ranks", "NCCL's collectives; times are for one"],
        };
        vec![
            (ranks.into(), self.rank_lines(all)),
            (groups.into(), self.group_lines(all)),
        ]
    }

    fn rank_lines(&self, all: bool) -> Vec<String> {
        let mut shown = Vec::from_iter(&self.analysis.ranks.rows);
        let count = shown.len();
        if count > MAX_RANKS && !all {
            shown.sort_by_key(|row| (-row.delayed_ns, -row.compute_ns));
            shown.drain(MAX_RANKS - 1..count - 1);
        }
        let heading = [
            "",
            "compute",
            "transfer",
            "overlapped",
            "waits",
            "is waited for",
            "comes last",
        ];
        let rows = shown.iter().map(|row| {
            let time = |ns: i64| duration(ns / self.analysis.ranks.steps as i64);
            [
                of_devices(self.trace, &[row.device]),
                time(row.compute_ns),
                time(row.transfer_ns),
                percent(row.overlapped_ns, row.transfer_ns),
                time(row.waited_ns),
                time(row.delayed_ns),
                format!("{} of {}", row.last, row.matched),
            ]
        });
        let mut lines = table(
            &Vec::from_iter([heading.map(String::from)].into_iter().chain(rows)),
            1,
        );
        if shown.len() < count {
            lines.push(format!(
                "These are waited for most, and the last one least; --all shows all {count}."
            ));
        }
        lines
    }

    fn group_lines(&self, all: bool) -> Vec<String> {
        let groups = &self.analysis.ranks.groups;
        let has_steps = groups.iter().any(|group| group.in_steps.count > 0);
        let shown = groups
            .iter()
            .filter(|group| all || !has_steps || group.in_steps.count > 0);
        let shown = Vec::from_iter(shown.take(if all { usize::MAX } else { MAX_GROUPS }));
        let heading = [
            "",
            "size",
            "count",
            "transfer",
            "bandwidth",
            "overlapped",
            "others wait",
            "for",
            "",
        ];
        let rows = shown.iter().map(|group| self.group_row(group));
        let mut lines = table(
            &Vec::from_iter([heading.map(String::from)].into_iter().chain(rows)),
            1,
        );
        if shown.len() < groups.len() {
            lines.push(format!(
                "and {} more; --all shows them",
                groups.len() - shown.len()
            ));
        }
        lines
    }

    fn group_row(&self, group: &Group) -> [String; 9] {
        let totals = group.typical();
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        let each = |ns: i64, count: u64| or_dash((count > 0).then(|| duration(ns / count as i64)));
        [
            group.kind.name().into(),
            or_dash(group.bytes.map(bytes)),
            totals.count.to_string(),
            each(totals.transfer_ns, totals.matched),
            or_dash(group.bandwidth().map(rate)),
            percent(totals.overlapped_ns, totals.kernel_ns),
            each(totals.waited_ns(), totals.waiters),
            or_dash(group.last().map(|device| of_devices(self.trace, &[device]))),
            self.site(group.stack).to_string().trim_start().into(),
        ]
    }

    /// What could not be matched, and how well the clocks of hosts agree.
    pub(crate) fn rank_limits(&self) -> Vec<String> {
        let (trace, ranks) = (self.trace, &self.analysis.ranks);
        let mut lines = Vec::new();
        let (seen, size) = (ranks.rows.len(), self.job_size() as usize);
        if (1..size).contains(&seen) {
            lines.push(format!("The trace has {seen} of the job's {size} ranks, so a wait for any other counts as transfer."));
        }
        let [matched, alone] = ranks.by_time;
        if seen > 1 && matched + alone > 0 {
            let mut text = format!(
                "The trace does not number all collectives: {matched} were matched across ranks by their times"
            );
            if alone > 0 {
                text += &format!(", and {alone} had no partner, so their waits count as transfer");
            }
            lines.push(text + ".");
        }
        let hosts = trace.hosts.iter_enumerated();
        let aligned = hosts.filter_map(|(id, host)| {
            Some((id, host, host.alignment.filter(|a| a.collectives > 0)?))
        });
        let error_ns = aligned
            .clone()
            .map(|(.., alignment)| alignment.error_ns)
            .max();
        if let Some(((id, host, most), error_ns)) =
            aligned.max_by_key(|(.., a)| a.shift_ns.abs()).zip(error_ns)
        {
            let own = trace
                .cuda_processes()
                .filter(|(_, process)| process.host == id);
            let whose = match host.name.as_str() {
                "" => named_ranks(trace, own.map(|(process, _)| (process, None))),
                name => shortened(name).into(),
            };
            let (error, count) = (duration(error_ns), counted(most.collectives, "collective"));
            lines.push(match most.shift_ns {
                0 => format!("The ranks' clocks agree to about {error}, going by the ends of {count}."),
                shift_ns => format!(
                    "The hosts' clocks were lined up by the ends of {count}: that of {whose} moved most, by {}. An error of about {error} remains.",
                    duration(shift_ns)
                ),
            });
        }
        lines
    }
}

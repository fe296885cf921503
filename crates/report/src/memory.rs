//! What is said of device memory.

use crate::diagnostic::{Diagnostic, Label};
use crate::dialect::{Dialect, Dialects};
use crate::phrases::{self, counted};
use crate::{Report, run_facts};
use annotate_snippets::Level;
use streamscope_analysis::memory::{Cause, Growth, Holder, Origin, Shortage, Snapshot, Usage};
use streamscope_trace::Allocator;
use streamscope_trace::units::{bytes, duration};

/// What is printed without `--all`.
const MAX_HOLDERS: usize = 4;
const MAX_GROWING: usize = 4;
const MAX_SHORTAGES: usize = 2;
/// A peak below this is not worth its lines.
const NOTABLE_PEAK_BYTES: u64 = 16 << 20;
/// Slower growth, such as that of a list of losses, is only mentioned.
const NOTABLE_GROWTH_BYTES: u64 = 4 << 10;
/// Faster growth is the first thing to fix, after the hazards.
const URGENT_GROWTH_BYTES: u64 = 1 << 20;

fn bytes_per_step(usage: &Usage) -> u64 {
    let rates = usage.growth.iter().map(|growth| growth.bytes_per_step);
    rates.fold(0, u64::saturating_add)
}

fn allocations(count: u64, allocator: Allocator) -> String {
    match allocator {
        Allocator::Framework(_) => counted(count, "block"),
        _ => counted(count, "allocation"),
    }
}

fn diagnostic(id: &'static str, title: String, labels: Vec<Label<'static>>) -> Diagnostic<'static> {
    Diagnostic {
        level: Level::INFO.with_name("memory"),
        id,
        title,
        labels,
        notes: Vec::new(),
    }
}

fn request(shortage: &Shortage) -> String {
    (shortage.asked_bytes).map_or("a request".into(), |asked| {
        format!("a request for {}", bytes(asked))
    })
}

impl Report<'_> {
    /// Ranks mostly do the same, so of each matter only the device with the most of it is told.
    fn growing(&self) -> Option<&Usage> {
        let all = self.analysis.memory.iter().rev();
        all.filter(|usage| !usage.growth.is_empty())
            .max_by_key(|usage| bytes_per_step(usage))
    }

    fn shortages(&self) -> Vec<(&Usage, &Shortage)> {
        let all = self.analysis.memory.iter();
        let mut all = Vec::from_iter(all.flat_map(|u| u.shortages.iter().map(move |one| (u, one))));
        all.sort_by_key(|(_, shortage)| shortage.is_retried);
        let mut told = std::collections::HashSet::new();
        all.retain(|(_, one)| told.insert((one.is_retried, self.place(one.origin))));
        all
    }

    /// `GPU 0`, and of which process if there are several.
    fn device_of_usage(&self, usage: &Usage) -> String {
        let device = &self.trace.devices[usage.device];
        let process = &self.trace.processes[device.process];
        let whose = match process.rank {
            _ if self.trace.cuda_processes().count() < 2 => String::new(),
            Some(rank) => format!(" in rank {rank}"),
            None => format!(" in process {}", process.pid),
        };
        format!("GPU {}{whose}", device.ordinal)
    }

    /// For the report's opening, if there is anything to say.
    pub(crate) fn memory_sentence(&self) -> Option<String> {
        let usage = self.analysis.memory.first()?;
        let failed = self
            .shortages()
            .into_iter()
            .find(|(_, one)| !one.is_retried);
        let (peak, reserved) = (usage.peak.level.in_use_bytes, usage.peak_reserved_bytes);
        if failed.is_none() && self.growing().is_none() && peak < NOTABLE_PEAK_BYTES {
            return None;
        }
        let mut text = format!("a peak of {} in use", bytes(peak));
        if bytes(reserved) != bytes(peak) {
            text += &format!(" ({} reserved)", bytes(reserved));
        }
        if self.analysis.memory.len() > 1 {
            text += &format!(" on {}", self.device_of_usage(usage));
        }
        if let Some(usage) = self.growing() {
            let site = self.place(usage.growth[0].origin);
            let mostly = if usage.growth.len() > 1 {
                ", most of all"
            } else {
                ""
            };
            text += &format!(
                "; it grows by {} a step{mostly}{site}",
                bytes(bytes_per_step(usage))
            );
        }
        if let Some((_, shortage)) = failed {
            text += &format!(
                "; {} failed{}",
                request(shortage),
                self.place(shortage.origin)
            );
        }
        Some(text)
    }

    /// Running out comes first only if the program did not get over it.
    pub(crate) fn advice_on_memory(&self) -> Option<String> {
        let failed = self
            .shortages()
            .into_iter()
            .find(|(_, one)| !one.is_retried);
        let fatal = failed.filter(|_| run_facts::bad_ending(self.trace).is_some());
        if let Some((usage, shortage)) = fatal {
            let site = self.place(shortage.origin);
            return Some(format!(
                "memory ran out{site}: {}",
                self.shortage_fix(usage, shortage)
            ));
        }
        let growth = &self.growing()?.growth[0];
        (growth.bytes_per_step >= URGENT_GROWTH_BYTES && !growth.is_replaced).then(|| {
            let (site, rate) = (self.place(growth.origin), bytes(growth.bytes_per_step));
            format!(
                "memory allocated{site} grows by {rate} a step: {}",
                self.growth_fix(growth)
            )
        })
    }

    pub(crate) fn memory_faults(&self, all: bool) -> Vec<Diagnostic<'static>> {
        let limit = |short| if all { usize::MAX } else { short };
        let shortages = self.shortages().into_iter().take(limit(MAX_SHORTAGES));
        let shortages = shortages.map(|(usage, one)| self.shortage(usage, one, limit(MAX_HOLDERS)));
        let mut diagnostics = Vec::from_iter(shortages);
        let growing = self
            .growing()
            .filter(|u| all || bytes_per_step(u) >= NOTABLE_GROWTH_BYTES);
        diagnostics.extend(growing.map(|usage| self.growth(usage, limit(MAX_GROWING))));
        diagnostics
    }

    pub(crate) fn memory_peaks(&self, all: bool) -> Vec<Diagnostic<'static>> {
        let limit = |short| if all { usize::MAX } else { short };
        let is_notable = |usage: &&Usage| {
            let in_use = usage.peak.level.in_use_bytes;
            let is_told = |one: &Shortage| one.alive.level.in_use_bytes == in_use;
            in_use > 0 && all
                || in_use >= NOTABLE_PEAK_BYTES && !usage.shortages.iter().any(is_told)
        };
        let peaks = self
            .analysis
            .memory
            .iter()
            .take(limit(1))
            .filter(is_notable);
        Vec::from_iter(peaks.map(|usage| self.peak(usage, limit(MAX_HOLDERS))))
    }

    /// ` at train.py:41`, and its caller if that line is a helper's.
    fn place(&self, origin: Origin) -> String {
        format!("{}{}", self.site(origin.stack), self.call_of(origin))
    }

    fn call_of(&self, origin: Origin) -> String {
        match self.site(origin.caller).to_string() {
            site if site.is_empty() => site,
            site => format!(", called{site}"),
        }
    }

    fn label(&self, origin: Origin, text: String) -> Label<'static> {
        Label {
            stack: origin.stack,
            name: "allocation",
            text: text + &self.call_of(origin),
        }
    }

    /// Labels the largest holders, and the largest temporary, which is the easiest to be rid of.
    fn add_holders(&self, to: &mut Diagnostic<'static>, holders: &[Holder], most: usize) {
        let in_blocks = |holder: &&Holder| matches!(holder.allocator, Allocator::Framework(_));
        let framework = holders.iter().find_map(|holder| match holder.allocator {
            Allocator::Framework(framework) => Some(framework.name()),
            _ => None,
        });
        let temporary = holders.iter().position(|holder| {
            holder.lifetime_ns.is_some() && holder.bytes >= holders[0].bytes / 20
        });
        let mut rest = Vec::new();
        for (position, holder) in holders.iter().enumerate() {
            if position >= most && Some(position) != temporary {
                rest.push(holder);
                continue;
            }
            let mut text = format!("holds {}", bytes(holder.bytes));
            if holder.count > 1 {
                text += &format!(" in {}", allocations(holder.count, holder.allocator));
            }
            if let Some(lifetime_ns) = holder.lifetime_ns {
                text += &format!(", for {}", duration(lifetime_ns));
            }
            if framework.is_some() && !in_blocks(&holder) {
                text += ", straight from CUDA";
            }
            to.labels.push(self.label(holder.origin, text));
        }
        if !rest.is_empty() {
            let lines = counted(rest.len(), "other line");
            to.notes
                .push(("also", format!("{} at {lines}", held(rest))));
        }
        // The framework's own figures leave out the second part.
        let (blocks, direct): (Vec<_>, Vec<_>) = holders.iter().partition(in_blocks);
        if let Some(name) = framework.filter(|_| !direct.is_empty()) {
            let (blocks, direct) = (held(blocks), held(direct));
            let text = format!(
                "{blocks} in {name}'s blocks, and {direct} straight from CUDA, as libraries such as cuBLAS take it"
            );
            to.notes.push(("in all", text));
        }
    }

    fn peak(&self, usage: &Usage, most: usize) -> Diagnostic<'static> {
        let Snapshot { level, holders } = &usage.peak;
        let title = format!(
            "{} in use on {}, {} into the run",
            bytes(level.in_use_bytes),
            self.device_of_usage(usage),
            duration(level.time_ns)
        );
        let mut peak = diagnostic("peak", title, Vec::new());
        self.add_holders(&mut peak, holders, most);
        peak
    }

    fn growth(&self, usage: &Usage, most: usize) -> Diagnostic<'static> {
        let first = &usage.growth[0];
        let title = format!(
            "memory in use on {} grows by {} a step, over {} steps",
            self.device_of_usage(usage),
            bytes(bytes_per_step(usage)),
            first.steps
        );
        let (shown, rest) = usage.growth.split_at(usage.growth.len().min(most));
        let labels = shown.iter().map(|growth| {
            let (rate, held) = (bytes(growth.bytes_per_step), bytes(growth.bytes));
            let parts = allocations(growth.count, growth.allocator);
            self.label(
                growth.origin,
                format!("{rate} more each step, up to {held} in {parts}"),
            )
        });
        let mut growth = diagnostic("growth", title, labels.collect());
        if !rest.is_empty() {
            let rate = bytes(
                rest.iter()
                    .fold(0, |sum, g| g.bytes_per_step.saturating_add(sum)),
            );
            let text = format!("{rate} a step at {}", counted(rest.len(), "other line"));
            growth.notes.push(("also", text));
        }
        growth.notes.push(("fix", self.growth_fix(first).into()));
        growth
    }

    fn shortage(&self, usage: &Usage, shortage: &Shortage, most: usize) -> Diagnostic<'static> {
        let Snapshot { level, holders } = &shortage.alive;
        let (request, device) = (request(shortage), self.device_of_usage(usage));
        let title = match (shortage.is_retried, shortage.allocator) {
            (true, _) => format!("{device} granted {request} only on another try"),
            (_, Some(name)) => {
                format!(
                    "{} refused {request} on {device}",
                    phrases::name(self.trace, name)
                )
            }
            (_, None) => format!("{device} refused {request}"),
        };
        let times = match shortage.count {
            1 => String::new(),
            count => format!(", the last of {count} times"),
        };
        let asked = format!("asks {} into the run{times}", duration(level.time_ns));
        let labels = vec![self.label(shortage.origin, asked)];
        let mut diagnostic = diagnostic("out-of-memory", title, labels);
        self.add_holders(&mut diagnostic, holders, most);
        let (in_use, reserved) = (bytes(level.in_use_bytes), bytes(level.reserved_bytes));
        diagnostic.notes.push((
            "this process",
            format!("{in_use} in use, {reserved} reserved"),
        ));
        if let Some((free, total)) = shortage.device_bytes {
            let unseen = bytes(shortage.unseen_bytes());
            let text = format!(
                "{} free of {}; {unseen} was held by other processes and by CUDA itself",
                bytes(free),
                bytes(total)
            );
            diagnostic.notes.push(("the GPU", text));
        }
        diagnostic
            .notes
            .push(("fix", self.shortage_fix(usage, shortage)));
        diagnostic
    }

    fn growth_fix(&self, growth: &Growth) -> &'static str {
        match Dialects::of(self.trace).at(growth.origin.stack, Some(growth.allocator)) {
            _ if growth.is_replaced => {
                "what is made here gets larger each step; unless that is meant, as in a cache, bound its size"
            }
            Dialect::PyTorch | Dialect::Triton => {
                "drop what refers to these tensors, or keep `.item()` or `.detach().cpu()` instead: a tensor keeps its autograd graph alive"
            }
            Dialect::CuPy => "drop what refers to these arrays, or keep `.get()` instead",
            Dialect::Cpp => {
                "free it when the step is done with it, or allocate it once before the loop"
            }
            _ => {
                "drop what refers to it when the step is done with it, or allocate it once before the loop"
            }
        }
    }

    fn shortage_fix(&self, usage: &Usage, shortage: &Shortage) -> String {
        let dialect = Dialects::of(self.trace).at(shortage.origin.stack, None);
        let is_torch = matches!(dialect, Dialect::PyTorch | Dialect::Triton);
        let fix = match usage.cause_of(shortage) {
            Cause::TooLarge => "it is more than the whole GPU has: ask for less at once",
            Cause::Growth => {
                return format!("stop the growth{}", self.place(usage.growth[0].origin));
            }
            Cause::Cache => {
                "memory had to be freed first, which waits for the GPU: use less, or sizes that repeat"
            }
            Cause::Limit => {
                "the GPU had room, so the allocator met a limit that the program set: raise it, or hold less"
            }
            Cause::OtherProcesses => {
                "other processes hold much of the GPU: stop them, or use another"
            }
            Cause::Fragmentation if is_torch => {
                "enough was reserved, but in pieces: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
            }
            Cause::Fragmentation => "enough was reserved, but in pieces: use sizes that repeat",
            Cause::Full if is_torch => {
                "hold less at these lines: a smaller batch, `torch.no_grad()` where no gradient is needed, or checkpointing"
            }
            Cause::Full => "hold less at these lines, or free it sooner",
        };
        fix.into()
    }
}

fn held(holders: Vec<&Holder>) -> String {
    bytes(
        holders
            .iter()
            .fold(0, |sum, holder| holder.bytes.saturating_add(sum)),
    )
}

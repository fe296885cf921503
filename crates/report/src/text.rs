//! The report for people. It holds colour codes, which the output stream strips where unwanted.

use super::diagnostic::{Diagnostic, Label};
use crate::opportunities::prediction;
use crate::phrases::{self, counted, percent};
use crate::stalls::Worded;
use crate::{FindingWords, OpportunityWords, Report, Topic};
use annotate_snippets::Level;
use annotate_snippets::renderer::{DEFAULT_EMPHASIS_STYLE as BOLD, DEFAULT_ERROR_STYLE as RED};
use std::collections::HashMap;
use streamscope_analysis::hazards::Severity;
use streamscope_analysis::idle::Opportunity;
use streamscope_analysis::steps::Source;
use streamscope_trace::NoticeKind;
use streamscope_trace::units::{duration, printable, shortened};

/// What is printed without `--all`.
const MAX_HAZARDS: usize = 10;
const MAX_NOTES: usize = 3;
const MAX_OPPORTUNITIES: usize = 3;
const MAX_STALLS: usize = 3;
const MIN_STALL_NS: i64 = 1_000_000;
const MAX_ENDING_LINES: usize = 12;
const MAX_PATH_WORKS: usize = 3;

/// The report in paragraphs.
pub struct Page<'a> {
    pub report: &'a Report<'a>,
    pub all: bool,
    /// No finding of the user's own is folded away.
    has_every_finding: bool,
    pub paragraphs: Vec<String>,
    /// By position, of those that are more than text to an HTML page.
    pub roles: HashMap<usize, Role>,
}

/// What a paragraph is.
pub enum Role {
    Answers,
    About(Topic),
}

impl<'a> Page<'a> {
    pub fn new(report: &'a Report<'a>, all: bool, has_every_finding: bool) -> Self {
        let mut page = Self {
            report,
            all,
            has_every_finding,
            paragraphs: Vec::new(),
            roles: HashMap::new(),
        };
        page.failures();
        if let Some(comparison) = report.comparison() {
            page.comparison(comparison);
        }
        if all || report.comparison().is_none() {
            whole_run(&mut page);
        }
        page.coverage();
        page
    }
}

pub fn findings_from(report: &Report, least: Severity) -> String {
    let findings = Vec::from_iter(report.findings().iter().filter(|f| f.severity >= least));
    let (shown, rest) = findings.split_at(findings.len().min(MAX_HAZARDS));
    let diagnostics = shown.iter().map(|f| finding_diagnostic(f).render(report));
    Vec::from_iter(diagnostics.chain(folded("Not shown", rest))).join("\n\n")
}

fn whole_run(page: &mut Page) {
    let (report, all) = (page.report, page.all);
    if report.is_empty() {
        page.nothing_recorded();
    } else {
        page.summary();
    }
    page.list("How the run ended", report.ending_lines(), MAX_ENDING_LINES);
    page.findings();
    page.memory(true);
    page.paragraphs.extend(report.needless_syncs(all));
    page.opportunities();
    page.step();
    page.kernels();
    for (heading, lines) in report.rank_tables(all) {
        page.list(&heading, lines, usize::MAX);
    }
    if all || report.stepped().is_none() {
        page.stalls();
        page.critical_path();
    } else {
        page.folded_stalls();
    }
    page.memory(false);
}

impl Page<'_> {
    fn limit(&self, short: usize) -> usize {
        if self.all { usize::MAX } else { short }
    }

    pub fn diagnostic(&mut self, topic: Topic, diagnostic: &Diagnostic) {
        self.roles.insert(self.paragraphs.len(), Role::About(topic));
        self.paragraphs.push(diagnostic.render(self.report));
    }

    pub fn list(&mut self, heading: &str, lines: Vec<String>, short: usize) {
        if lines.is_empty() {
            return;
        }
        let shown = lines.len().min(self.limit(short));
        let mut text = format!("{BOLD}{heading}{BOLD:#}");
        for line in &lines[..shown] {
            text += &format!("\n  {}", printable(line));
        }
        if shown < lines.len() {
            text += &format!("\n  and {} more; --all shows them", lines.len() - shown);
        }
        self.paragraphs.push(text);
    }

    fn failures(&mut self) {
        for notice in self.report.notices(NoticeKind::Failure) {
            let lines: Vec<_> = notice.lines().map(printable).collect();
            let text = format!("{RED}recording failed{RED:#}: {}", lines.join("\n  "));
            if !self.paragraphs.contains(&text) {
                self.paragraphs.push(text);
            }
        }
    }

    fn nothing_recorded(&mut self) {
        if self.paragraphs.is_empty() {
            let text = "the trace holds no CUDA call or operation, so nothing was checked";
            (self.paragraphs).push(format!("{BOLD}Nothing was recorded{BOLD:#}: {text}"));
        }
    }

    fn summary(&mut self) {
        self.answers(self.report.answers());
    }

    pub fn answers<'k>(&mut self, answers: impl IntoIterator<Item = (&'k str, String)>) {
        self.roles.insert(self.paragraphs.len(), Role::Answers);
        let answers = answers.into_iter();
        let lines =
            answers.map(|(key, text)| format!("{BOLD}{key:10}{BOLD:#}{}", printable(&text)));
        self.paragraphs.push(Vec::from_iter(lines).join("\n"));
    }

    pub fn findings(&mut self) {
        let (report, all) = (self.report, self.all);
        let limit = |short| {
            if all || self.has_every_finding {
                usize::MAX
            } else {
                short
            }
        };
        let findings = report.findings().iter().filter(|f| all || report.is_new(f));
        let (foreign, own): (Vec<_>, Vec<_>) = findings.partition(|f| f.in_library && !all);
        let (notes, hazards): (Vec<_>, Vec<_>) =
            own.into_iter().partition(|f| f.severity == Severity::Note);
        let shown_hazards = hazards.len().min(limit(MAX_HAZARDS));
        let shown_notes = match notes.len() <= limit(MAX_NOTES) {
            true => notes.len(),
            false => 0,
        };
        for (findings, shown) in [(hazards, shown_hazards), (notes, shown_notes)] {
            for finding in &findings[..shown] {
                self.diagnostic(Topic::Finding(finding.index), &finding_diagnostic(finding));
            }
            (self.paragraphs).extend(folded("Not shown without --all", &findings[shown..]));
        }
        let heading = "Inside libraries, where you have nothing to change (--all shows them)";
        self.paragraphs.extend(folded(heading, &foreign));
    }

    /// Faults come before the opportunities, and the peak after all that is about time.
    fn memory(&mut self, faults: bool) {
        let diagnostics = match faults {
            true => self.report.memory_faults(self.all),
            false => self.report.memory_peaks(self.all),
        };
        (self.paragraphs).extend(diagnostics.iter().map(|d| d.render(self.report)));
    }

    fn opportunities(&mut self) {
        let (report, has_steps) = (self.report, self.report.stepped().is_some());
        let Some(pace) = report.pace() else {
            return;
        };
        // Without steps the stalls are printed, and the critical path has what was not sampled.
        let is_shown = |(opportunity, _): &(&Opportunity, _)| {
            let gain_ns = pace.unrecorded_step_ns - opportunity.predicted_step_ns;
            has_steps
                || self.all
                || opportunity.late.is_some()
                || opportunity.stall.is_none() && opportunity.is_sampled && gain_ns >= MIN_STALL_NS
        };
        let shown = report.opportunities().enumerate();
        let shown = shown.filter(|(_, own)| is_shown(own));
        let shown: Vec<_> = shown.take(self.limit(MAX_OPPORTUNITIES)).collect();
        for &(index, (opportunity, words)) in &shown {
            let diagnostic = opportunity_diagnostic(opportunity, words);
            self.diagnostic(Topic::Opportunity(index), &diagnostic);
        }
        if let Some((count, step_ns)) = pace.together.filter(|&(count, _)| count <= shown.len()) {
            let outcome = prediction(pace, "could", step_ns);
            self.paragraphs
                .push(format!("With the first {count} fixed together, {outcome}."));
        }
    }

    fn step(&mut self) {
        let report = self.report;
        let Some(pace) = report
            .stepped()
            .or(report.pace().filter(|p| self.all || p.is_focused))
        else {
            return;
        };
        let when = match pace.steps.source {
            Source::Range(name) => format!(
                "a step, from one `{}` to the next",
                phrases::name(report.trace, name)
            ),
            Source::Optimizer => "a step of the optimizer".into(),
            Source::Repetition => "a step, found from the calls that repeat".into(),
            Source::Whole => "all".into(),
        };
        let heading = format!("{}: time in {}", report.device_of(pace), printable(&when));
        let lines = [report.step_lines(pace, self.all), report.state_lines()].concat();
        if !lines.is_empty() {
            let role = Role::About(Topic::Step);
            self.roles.insert(self.paragraphs.len(), role);
        }
        self.list(&heading, lines, usize::MAX);
    }

    fn kernels(&mut self) {
        if let Some(pace) = self.report.pace() {
            let lines = self.report.kernel_lines(pace, self.all);
            self.list("The largest kernels", lines, usize::MAX);
        }
    }

    fn folded_stalls(&mut self) {
        let stalls = &self.report.analysis.waits.stalls;
        let start_up_ns: i64 = stalls.iter().map(|stall| stall.start_up_ns).sum();
        let all_ns: i64 = stalls.iter().map(|stall| stall.lost_ns).sum();
        if !stalls.is_empty() {
            self.paragraphs.push(format!(
                "Not shown without --all: the critical path, and {} ({} in start-up, {} after it)",
                counted(stalls.len(), "stall"),
                duration(start_up_ns),
                duration(all_ns - start_up_ns)
            ));
        }
    }

    fn stalls(&mut self) {
        let stalls = &self.report.analysis.waits.stalls;
        let Some(largest) = stalls.first() else {
            return;
        };
        if !self.report.has_true_timings() && !self.all {
            return;
        }
        // A call that claims to be asynchronous is worth knowing of even if it blocks briefly.
        let trace = self.report.trace;
        let is_notable = |(stall, _): &Worded| {
            let is_async = trace.class_of(&trace.calls[stall.call]).is_async;
            let is_long = stall.lost_ns >= MIN_STALL_NS || is_async;
            self.all || is_long && stall.lost_ns >= largest.lost_ns / 100
        };
        // Waits that the program asked for must not crowd out those that it did not.
        let notable = |deliberate: bool| {
            let notable = self.report.stalls().filter(is_notable);
            notable.filter(move |(stall, _)| stall.is_deliberate() == deliberate)
        };
        let mut shown: Vec<_> = notable(false).take(self.limit(MAX_STALLS)).collect();
        let room = (self.limit(MAX_STALLS) - shown.len()).max(1);
        shown.extend(notable(true).take(room));
        shown.sort_by_key(|(stall, _)| -stall.lost_ns);
        for &stall in &shown {
            let diagnostic = stall_diagnostic(self.report, stall);
            let index = stalls.iter().position(|own| std::ptr::eq(own, stall.0));
            self.diagnostic(Topic::Stall(index.unwrap_or_default()), &diagnostic);
        }
        if shown.len() < stalls.len() {
            let all_ns: i64 = stalls.iter().map(|stall| stall.lost_ns).sum();
            let shown_ns: i64 = shown.iter().map(|(stall, _)| stall.lost_ns).sum();
            self.paragraphs.push(format!(
                "Not shown without --all: {}, {} in all",
                counted(stalls.len() - shown.len(), "stall"),
                duration(all_ns - shown_ns)
            ));
        }
    }

    fn critical_path(&mut self) {
        let trace = self.report.trace;
        let path = &self.report.analysis.waits.critical_path;
        if !self.report.has_true_timings() && !self.all {
            return;
        }
        let total_ns = path.total_ns();
        let row = |&(name, ns): &(&str, i64)| {
            let (time, share) = (duration(ns), percent(ns, total_ns));
            format!("{time:>8} {share:>6}  {}", shortened(name))
        };
        let is_shown = |&&(_, ns): &&(&str, i64)| self.all || ns >= total_ns / 1000;
        let categories = path.categories.iter();
        let categories =
            Vec::from_iter(categories.map(|&(part, ns)| (phrases::category(part), ns)));
        let mut lines: Vec<_> = categories.iter().filter(is_shown).map(row).collect();
        let works = path.works.iter().take(self.limit(MAX_PATH_WORKS));
        let works: Vec<_> = works.map(|&(name, ns)| (trace.name(name), ns)).collect();
        if works.iter().any(|work| is_shown(&work)) {
            lines.push("its longest operations:".into());
            lines.extend(works.iter().filter(is_shown).map(row));
        }
        self.list(
            &format!("Critical path, {}", duration(total_ns)),
            lines,
            usize::MAX,
        );
    }

    fn coverage(&mut self) {
        let report = self.report;
        let mut lines = Vec::new();
        if !report.is_empty() {
            lines.push(seen(report));
        }
        lines.extend(report.limit_lines());
        lines.extend(missing_lines(report).map(String::from));
        for number in &report.suppressed.unused_entries {
            lines.push(format!("[[suppress]] number {number} matched no finding."));
        }
        lines.extend(report.notices(NoticeKind::Library).map(String::from));
        self.list("Coverage", lines, usize::MAX);
    }
}

/// Why nothing in the report has a source line, where it could have had.
fn missing_lines(report: &Report) -> Option<&'static str> {
    let findings = report.findings().iter().flat_map(|f| &f.operations);
    let stalls = report.analysis.waits.stalls.iter().map(|stall| stall.stack);
    let mut stacks = findings.map(|op| op.stack).chain(stalls).peekable();
    let are_missing = report.trace.any(|capabilities| capabilities.stacks)
        && stacks.peek().is_some()
        && stacks.all(|stack| report.site(stack).line.is_none());
    are_missing.then(|| match report.trace.any(|c| c.stacks && !c.symbols) {
        true => "Source lines are unknown: the file lacks the symbols that follow a finished run.",
        false => "Source lines are unknown: build the program with -g to get them.",
    })
}

fn seen(report: &Report) -> String {
    let (trace, coverage) = (report.trace, report.coverage());
    let calls = trace.calls.iter().filter(|call| call.depth == 0).count();
    let mut is_used = vec![false; trace.streams.len()];
    for op in &trace.ops {
        is_used[op.stream.index()] = true;
    }
    let streams = is_used.iter().filter(|&&used| used).count();
    let [calls, ops, streams] = match trace.whole_run() {
        Some(whole) => [whole.calls, whole.ops, whole.used_streams],
        None => [calls, trace.ops.len(), streams].map(|count| count as u64),
    };
    let mut text = format!(
        "Seen: {} and {} on {}",
        counted(calls, "call"),
        counted(ops, "operation"),
        counted(streams, "stream")
    );
    if let count @ 2.. = trace.cuda_processes().count() {
        text += &format!(" in {count} processes");
    }
    if trace.any(|capabilities| capabilities.measured_accesses) {
        let kernels = counted(coverage.kernels, "kernel");
        text += &format!("; {} of {kernels} measured exactly", coverage.kernels_exact);
        if coverage.kernels_reused > 0 {
            text += &format!(", {} by reuse", coverage.kernels_reused);
        }
    }
    text + "."
}

/// One line for findings that are not printed, with a count for each rule.
fn folded(heading: &str, findings: &[&FindingWords]) -> Option<String> {
    let mut rules: Vec<_> = findings
        .iter()
        .map(|f| (f.severity.id(), f.rule.id()))
        .collect();
    rules.sort_unstable();
    let counts: Vec<_> = (rules.chunk_by(|a, b| a == b))
        .map(|same| format!("{} [{}]", counted(same.len(), same[0].0), same[0].1))
        .collect();
    (!counts.is_empty()).then(|| format!("{heading}: {}", counts.join(", ")))
}

fn finding_diagnostic(finding: &FindingWords) -> Diagnostic<'_> {
    let participants = finding.participants();
    let labels = participants.map(|participant| Label {
        stack: participant.stack,
        name: &participant.name,
        text: participant.label.clone(),
    });
    let mut notes = finding.details.clone();
    let times = format!("{} times", finding.count);
    if finding.count > 1 && !notes.iter().any(|(_, text)| text.contains(&times)) {
        notes.push(("seen", times));
    }
    if !finding.fix.is_empty() {
        notes.push(("fix", finding.fix.clone()));
    }
    Diagnostic {
        level: match finding.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        },
        id: finding.rule.id(),
        title: finding.message.clone(),
        labels: labels.collect(),
        notes,
    }
}

pub fn opportunity_diagnostic<'a>(
    opportunity: &Opportunity,
    words: &'a OpportunityWords,
) -> Diagnostic<'a> {
    let mostly_in = words.mostly_in.clone().map(|text| ("mostly in", text));
    Diagnostic {
        level: Level::INFO.with_name("opportunity"),
        id: opportunity.cause.id(),
        title: words.title.clone(),
        labels: vec![Label {
            stack: opportunity.line,
            name: (words
                .place
                .as_deref()
                .or(opportunity.line.map(|_| opportunity.cause.id())))
            .unwrap_or_default(),
            text: words.label.clone(),
        }],
        notes: mostly_in
            .into_iter()
            .chain([("fix", words.fix.into())])
            .collect(),
    }
}

fn stall_diagnostic<'a>(report: &Report<'a>, (stall, words): Worded<'a>) -> Diagnostic<'a> {
    let trace = report.trace;
    let longest = duration(stall.longest.end_ns - stall.longest.start_ns);
    let mut labels = vec![Label {
        stack: stall.stack,
        name: &words.call,
        text: match stall.count {
            1 => format!("a wait of {longest}"),
            count => format!("{count} waits of up to {longest}"),
        },
    }];
    if let Some(id) = stall.culprit()
        && let op = &trace.ops[id]
        && report.site(op.stack).frame != report.site(stall.stack).frame
    {
        labels.push(Label {
            stack: op.stack,
            name: trace.name(trace.work(id).name),
            text: format!(
                "the work waited for, on {}",
                phrases::stream(trace, op.stream)
            ),
        });
    }
    let gpu = match stall.device_idle_ns {
        idle if idle <= stall.lost_ns / 100 => "busy meanwhile".into(),
        idle if idle >= stall.lost_ns - stall.lost_ns / 100 => "idle meanwhile".into(),
        idle => format!("idle for {} of that time", duration(idle)),
    };
    Diagnostic {
        level: Level::INFO.with_name("stall"),
        id: stall.cause.id(),
        title: words.title.clone(),
        labels,
        notes: [("why", words.explanation.clone()), ("GPU", gpu)]
            .into_iter()
            .chain((stall.start_up_ns > 0).then(|| ("in start-up", duration(stall.start_up_ns))))
            .chain([("fix", words.remedy.into())])
            .collect(),
    }
}

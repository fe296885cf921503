//! Findings as SARIF 2.1.0, for code scanning services.

use crate::{FindingWords, Participant, Report, explain, findings};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::collections::HashMap;
use streamscope_analysis::hazards::Rule;
use streamscope_trace::names::{file_name, is_user_module};
use streamscope_trace::units::shortened;
use streamscope_trace::{Frame, NoticeKind};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub fn document(report: &Report) -> Value {
    let shown = report.findings().iter().map(|finding| (finding, None));
    let suppressed = (report.suppressed.findings.iter()).map(|(finding, why)| (finding, Some(why)));
    let (findings, suppressions): (Vec<_>, Vec<_>) = shown.chain(suppressed).unzip();
    let mut results = Vec::from_iter(findings.iter().map(|finding| result(report, finding)));
    if report.comparison().is_some() {
        for (result, finding) in results.iter_mut().zip(&findings) {
            let is_new = report.is_new(finding);
            result["baselineState"] = json!(if is_new { "new" } else { "unchanged" });
        }
    }
    let extras = fingerprints(report, &findings)
        .into_iter()
        .zip(suppressions);
    for (result, (fingerprint, suppression)) in results.iter_mut().zip(extras) {
        // This is the one key that GitHub tells results apart by.
        result["partialFingerprints"] = json!({"primaryLocationLineHash": fingerprint});
        if let Some(reason) = suppression {
            result["suppressions"] = json!([{"kind": "external"}]);
            if let Some(reason) = reason {
                result["suppressions"][0]["justification"] = json!(reason);
            }
        }
    }
    let mut rules = Vec::from_iter(findings.iter().map(|finding| finding.rule));
    rules.sort_unstable_by_key(|rule| rule.id());
    rules.dedup();

    let failures = || report.notices(NoticeKind::Failure).map(String::from);
    let notifications: Vec<_> = (failures().map(|text| ("error", text)))
        .chain(report.limit_lines().into_iter().map(|text| ("note", text)))
        .map(|(level, text)| json!({"level": level, "message": message(&text)}))
        .collect();
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "streamscope",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(rules.into_iter().map(rule)),
            }},
            "invocations": [{
                "executionSuccessful": report.coverage().is_whole(),
                "toolExecutionNotifications": notifications,
            }],
            "results": results,
        }],
    })
}

fn rule(known: Rule) -> Value {
    let id = known.id();
    let mut rule = json!({"id": id, "shortDescription": {"text": findings::summary(known)}});
    if let Some(section) = explain::find(id) {
        rule["help"] = json!({"text": section, "markdown": section});
    }
    rule
}

/// Braces are SARIF's placeholders, and square brackets its links.
fn message(text: &str) -> Value {
    let text = text.replace('{', "{{").replace('}', "}}");
    json!({"text": text.replace('[', "\\[").replace(']', "\\]")})
}

fn result(report: &Report, finding: &FindingWords) -> Value {
    let mut participants = Vec::from_iter(finding.participants());
    // An alert is shown at its first location, so that should be a source file if any is.
    let has_file = |participant: &&Participant| report.site(participant.stack).file.is_some();
    let first = participants.iter().position(has_file).unwrap_or(0);
    participants[..=first].rotate_right(1);
    let mut locations = (participants.iter().enumerate()).map(|(id, p)| location(report, id, p));
    json!({
        "ruleId": finding.rule.id(),
        "level": finding.severity.id(),
        "message": message(&format!("{}. Fix: {}.", finding.message, finding.fix)),
        "occurrenceCount": finding.count.max(1),
        "locations": Vec::from_iter(locations.next()),
        "relatedLocations": Vec::from_iter(locations),
        "properties": {"kind": finding.kind.id()},
    })
}

/// The id keeps equal locations distinct, as the schema demands.
fn location(report: &Report, id: usize, participant: &Participant) -> Value {
    let site = report.site(participant.stack);
    let file = site.short_file.filter(|file| !file.is_empty());
    let file = file.unwrap_or_else(|| report.relative(binary_of(report, participant)));
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file, ESCAPED_IN_PATHS));
    let text = format!("{}: {}", shortened(&participant.name), participant.label);
    let mut location = json!({
        "id": id,
        "message": message(&text),
        "physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": site.line.unwrap_or(1)},
        },
    });
    if let Some(function) = site.function {
        location["logicalLocations"] = json!([{"name": function, "kind": "function"}]);
    }
    location
}

/// Stands in for an unknown source file: GitHub refuses an upload if one location has no file.
fn binary_of<'a>(report: &'a Report, participant: &Participant) -> &'a str {
    let trace = report.trace;
    let module = |frame: &Frame| Some(trace.name(frame.module?));
    let modules = trace.stacks.frames(participant.stack).filter_map(module);
    let commands = [&trace.run.command].into_iter();
    let commands = commands.chain(trace.processes.iter().map(|process| &process.command));
    let programs = commands.filter_map(|command| Some(command.first()?.as_str()));
    let mut candidates = modules.filter(|path| is_user_module(path)).chain(programs);
    candidates
        .find(|path| !path.is_empty())
        .unwrap_or("unknown")
}

/// For each finding, what stays the same from run to run and when lines move: its rule, and for
/// each operation the name, the file's name, the function and the text of the line. Findings that
/// agree in all of these are numbered from the top of the file.
fn fingerprints(report: &Report, findings: &[&FindingWords]) -> Vec<String> {
    let identity = |participant: &Participant| {
        let site = report.site(participant.stack);
        let text = (site.frame).and_then(|f| report.trace.stacks.source_line(f.file?, f.line));
        // A frame without a symbol is named by its address, which changes with each build.
        let function = site.function.filter(|name| !name.contains("0x"));
        let parts = [
            Some(&*participant.name),
            site.file.map(file_name),
            function,
            text,
        ];
        parts.map(|part| part.unwrap_or_default().trim()).join("\n")
    };
    let lines = |finding: &FindingWords| {
        let lines = finding
            .operations
            .iter()
            .map(|op| report.site(op.stack).line);
        let mut lines = Vec::from_iter(lines);
        lines.sort_unstable();
        lines
    };
    let mut by_line = Vec::from_iter(0..findings.len());
    by_line.sort_by_cached_key(|&index| lines(findings[index]));
    let (mut fingerprints, mut counts) = (vec![String::new(); findings.len()], HashMap::new());
    for index in by_line {
        let mut parts = Vec::from_iter(findings[index].operations.iter().map(identity));
        parts.sort_unstable();
        parts.push(findings[index].rule.id().into());
        let hash = crc32fast::hash(parts.join("\n").as_bytes());
        let number = counts
            .entry(hash)
            .and_modify(|count| *count += 1)
            .or_insert(1);
        fingerprints[index] = format!("{hash:08x}:{number}");
    }
    fingerprints
}

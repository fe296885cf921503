//! Findings as SARIF 2.1.0, for code scanning services.

use super::{Report, explain};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use streamscope_analysis::hazards::{Finding, Participant, RULES};
use streamscope_trace::NoticeKind;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub fn document(report: &Report) -> Value {
    let mut results: Vec<_> = report
        .findings()
        .iter()
        .map(|f| result(report, f))
        .collect();
    for (finding, reason) in &report.suppressed.findings {
        let mut result = result(report, finding);
        result["suppressions"] = json!([{"kind": "external"}]);
        if let Some(reason) = reason {
            result["suppressions"][0]["justification"] = json!(reason);
        }
        results.push(result);
    }
    let suppressed = report
        .suppressed
        .findings
        .iter()
        .map(|(finding, _)| finding);
    let mut rules: Vec<_> = (report.findings().iter().chain(suppressed))
        .map(|finding| finding.rule)
        .collect();
    rules.sort_unstable();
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
                "executionSuccessful": failures().next().is_none(),
                "toolExecutionNotifications": notifications,
            }],
            "results": results,
        }],
    })
}

fn rule(id: &str) -> Value {
    let mut rule = json!({"id": id});
    if let Some(known) = RULES.iter().find(|rule| rule.id == id) {
        rule["shortDescription"] = json!({"text": known.summary});
    }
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

fn result(report: &Report, finding: &Finding) -> Value {
    let participants = finding.operations.iter().rev().chain(&finding.related);
    let mut locations = participants
        .enumerate()
        .map(|(id, p)| location(report, id, p));
    json!({
        "ruleId": finding.rule,
        "level": finding.severity.name(),
        "message": message(&format!("{}. Fix: {}.", finding.message, finding.fix)),
        "occurrenceCount": finding.count.max(1),
        "locations": Vec::from_iter(locations.next()),
        "relatedLocations": Vec::from_iter(locations),
        "properties": {"kind": finding.kind.name()},
    })
}

/// The id keeps equal locations distinct, as the schema demands.
fn location(report: &Report, id: usize, participant: &Participant) -> Value {
    let site = report.site(participant.stack);
    let text = format!("{}: {}", participant.name, participant.label);
    let mut location = json!({"id": id, "message": message(&text)});
    if let Some(function) = site.function {
        location["logicalLocations"] = json!([{"name": function, "kind": "function"}]);
    }
    if let Some(file) = site.short_file {
        let scheme = if file.starts_with('/') { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(file, ESCAPED_IN_PATHS));
        location["physicalLocation"] = json!({"artifactLocation": {"uri": uri}});
        if let Some(line) = site.line {
            location["physicalLocation"]["region"] = json!({"startLine": line});
        }
    }
    location
}

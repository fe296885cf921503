//! A finding or a stall in the form of a compiler's diagnostic.

use super::Report;
use annotate_snippets::{Annotation, AnnotationKind, Element, Level, Renderer, Snippet};
use std::ops::Range;
use streamscope_trace::units::{printable, shortened};
use streamscope_trace::{NameId, StackId};

/// Lines further apart than this get a snippet each, since a snippet holds all lines between.
const MAX_LINE_GAP: u32 = 2_000;

/// A title, labelled lines of source, and notes.
pub struct Diagnostic<'a> {
    pub level: Level<'static>,
    pub id: &'a str,
    pub title: String,
    /// The first is the primary one.
    pub labels: Vec<Label<'a>>,
    pub notes: Vec<(&'a str, String)>,
}

/// Words under the line of one site.
pub struct Label<'a> {
    pub stack: Option<StackId>,
    /// Stands in for the line when its source is missing.
    pub name: &'a str,
    pub text: String,
}

/// A label whose source line is in the trace.
struct Quoted<'a> {
    file: NameId,
    path: &'a str,
    line: u32,
    text: &'a str,
    is_primary: bool,
}

impl Diagnostic<'_> {
    pub fn render(&self, report: &Report) -> String {
        let mut quoted = Vec::new();
        let mut unquoted = Vec::new();
        for (index, label) in self.labels.iter().enumerate() {
            match quote(report, label, index == 0) {
                Some(line) => quoted.push(line),
                None => {
                    let site = report.site(label.stack);
                    let line = match label.name {
                        "" => label.text.clone(),
                        name => format!("`{}`{site}: {}", shortened(name), label.text),
                    };
                    let line = printable(&line).into_owned();
                    unquoted.push(Level::NOTE.no_name().message(line));
                }
            }
        }
        let notes = self.notes.iter().map(|(name, text)| {
            let level = Level::NOTE.with_name(*name);
            level.message(printable(text))
        });
        let title = self.level.clone().primary_title(printable(&self.title));
        let group = (title.id(self.id).elements(snippets(report, quoted)))
            .elements(unquoted)
            .elements(notes);
        Renderer::styled().render(&[group])
    }
}

fn quote<'a>(report: &'a Report, label: &'a Label, is_primary: bool) -> Option<Quoted<'a>> {
    let site = report.site(label.stack);
    let (file, line) = (site.frame?.file?, site.line?);
    report.trace.stacks.source_line(file, line)?;
    Some(Quoted {
        file,
        path: site.short_file?,
        line,
        text: &label.text,
        is_primary,
    })
}

/// The snippet with the primary label comes first.
fn snippets<'a>(report: &Report, mut quoted: Vec<Quoted<'a>>) -> Vec<Element<'a>> {
    quoted.sort_by_key(|label| (label.path, label.line));
    let mut clusters: Vec<_> = quoted
        .chunk_by(|a, b| a.file == b.file && b.line - a.line <= MAX_LINE_GAP)
        .collect();
    clusters.sort_by_key(|cluster| !cluster.iter().any(|label| label.is_primary));
    let snippets = clusters.into_iter().map(|cluster| snippet(report, cluster));
    snippets.map(Element::from).collect()
}

fn snippet<'a>(report: &Report, labels: &[Quoted<'a>]) -> Snippet<'a, Annotation<'a>> {
    let (first, last) = (&labels[0], &labels[labels.len() - 1]);
    let mut source = String::new();
    let mut annotations = Vec::new();
    for line in first.line..=last.line {
        let text = report.trace.stacks.source_line(first.file, line);
        let text = text.unwrap_or_default().trim_end().replace('\t', "    ");
        let text = printable(&text);
        for label in labels.iter().filter(|label| label.line == line) {
            let kind = match label.is_primary {
                true => AnnotationKind::Primary,
                false => AnnotationKind::Context,
            };
            let code = code_in(&text);
            let span = source.len() + code.start..source.len() + code.end;
            annotations.push(kind.span(span).label(printable(label.text)));
        }
        source += &text;
        source.push('\n');
    }
    Snippet::source(source)
        .path(printable(first.path))
        .line_start(first.line as usize)
        .annotations(annotations)
}

/// The line without its indentation and its trailing comment.
fn code_in(line: &str) -> Range<usize> {
    let code = line.trim_start();
    let start = line.len() - code.len();
    let comments = ["; //", "  //", "  #"].map(|mark| Some(code.find(mark)? + 1));
    let end = comments.into_iter().flatten().min().unwrap_or(code.len());
    start..start + code[..end].trim_end().len()
}

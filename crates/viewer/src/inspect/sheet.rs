//! An explanation, as plain data.

use std::fmt;
use streamscope_trace::names::file_name;
use streamscope_trace::units::printable;
use streamscope_trace::{Frame, StackId, Trace};

/// The words about one topic, for the details panel, a tooltip or a picture's caption.
#[derive(Debug, Clone, Default)]
pub struct Sheet {
    /// What sort of thing it is: `kernel`, `error[unordered-access]`.
    pub tag: String,
    pub title: String,
    pub explanation: Option<String>,
    pub fix: Option<String>,
    pub facts: Vec<(&'static str, String)>,
    pub excerpts: Vec<Excerpt>,
    /// Innermost first.
    pub stack: Vec<StackLine>,
}

/// One frame of a stack, as it is shown.
#[derive(Debug, Clone)]
pub struct StackLine {
    pub text: String,
    pub is_user: bool,
}

/// A call site, with as much of its source as the trace holds.
#[derive(Debug, Clone)]
pub struct Excerpt {
    /// `src/pipeline.cu:41`, and the same without the folders.
    pub place: String,
    pub short_place: String,
    pub line: u32,
    pub label: String,
    pub lines: Vec<(u32, String)>,
}

impl Sheet {
    pub fn new(tag: impl Into<String>, title: &str) -> Self {
        Self {
            tag: tag.into(),
            title: printable(title).into(),
            ..Self::default()
        }
    }

    pub fn fact(&mut self, name: &'static str, value: impl AsRef<str>) {
        self.facts.push((name, printable(value.as_ref()).into()));
    }

    /// Adds the user's line in `stack`, with `context` lines on each side.
    pub fn excerpt(&mut self, trace: &Trace, stack: Option<StackId>, label: &str, context: u32) {
        let Some(frame) = trace.stacks.site(stack) else {
            return;
        };
        let numbers = frame.line.saturating_sub(context)..=frame.line.saturating_add(context);
        let source = |number| Some((number, trace.stacks.source_line(frame.file?, number)?));
        let lines: Vec<_> = numbers.filter_map(source).collect();
        let indent_of = |text: &str| text.len() - text.trim_start_matches([' ', '\t']).len();
        let written = lines.iter().filter(|(_, text)| !text.trim().is_empty());
        let indent = written.map(|(_, text)| indent_of(text)).min().unwrap_or(0);
        let tidy = |(number, text): (u32, &str)| {
            let text = text.get(indent..).unwrap_or("").trim_end();
            (number, printable(&text.replace('\t', "    ")).into_owned())
        };
        self.excerpts.push(Excerpt {
            place: place(trace, frame, |path| path),
            short_place: place(trace, frame, file_name),
            line: frame.line,
            label: printable(label).into(),
            lines: lines.into_iter().map(tidy).collect(),
        });
    }

    pub fn set_stack(&mut self, trace: &Trace, stack: Option<StackId>) {
        let lines = trace.stacks.frames(stack).map(|frame| {
            let function = printable(trace.name(frame.function));
            let text = match (frame.file, frame.module) {
                (Some(_), _) => format!("{function}  {}", place(trace, frame, file_name)),
                (None, Some(module)) if !function.starts_with(file_name(trace.name(module))) => {
                    format!("{function}  {}", printable(file_name(trace.name(module))))
                }
                (None, _) => function.into(),
            };
            StackLine {
                text,
                is_user: frame.is_user,
            }
        });
        self.stack = lines.collect();
    }
}

/// The user's line in `stack`, as `pipeline.cu:41`.
pub fn site(trace: &Trace, stack: Option<StackId>) -> Option<String> {
    Some(place(trace, trace.stacks.site(stack)?, file_name))
}

fn place(trace: &Trace, frame: &Frame, shorten: fn(&str) -> &str) -> String {
    let file = frame.file.map(|file| printable(shorten(trace.name(file))));
    match (file, frame.line) {
        (Some(file), 0) => file.into(),
        (Some(file), line) => format!("{file}:{line}"),
        (None, _) => printable(trace.name(frame.function)).into(),
    }
}

/// As it is copied to the clipboard.
impl fmt::Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.tag, self.title)?;
        if let Some(explanation) = &self.explanation {
            writeln!(f, "{explanation}")?;
        }
        for (name, value) in &self.facts {
            writeln!(f, "  {name}: {value}")?;
        }
        for excerpt in &self.excerpts {
            writeln!(
                f,
                "{}",
                format!("  --> {} {}", excerpt.place, excerpt.label).trim_end()
            )?;
            for (number, text) in &excerpt.lines {
                let mark = if *number == excerpt.line { '>' } else { '|' };
                writeln!(f, "  {number:>5} {mark} {text}")?;
            }
        }
        if let Some(fix) = &self.fix {
            writeln!(f, "  fix: {fix}")?;
        }
        (self.stack.iter()).try_for_each(|line| writeln!(f, "    at {}", line.text))
    }
}

//! The report as one page that needs no other file, no script and no network.
//!
//! It has the text report's own paragraphs, so that nothing is worded twice, and a picture beside
//! each that has one.

mod charts;

use crate::text::{Page, Role};
use crate::{Report, Topic};
use anstream::adapter::WinconBytes;
use std::fmt::{self, Write};
use streamscope_trace::units::printable;

/// Each takes some hundred kilobytes.
const MOST_PICTURES: usize = 60;
/// With this the browser itself refuses any script and any request.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// Text that stays text, in an element or between an attribute's quotes.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            _ => out.write_char(c),
        })
    }
}

/// A line of the terminal's text in pieces, each with its class of `style.css` or none.
fn pieces(line: &str) -> Vec<(&'static str, String)> {
    use anstyle::{AnsiColor::*, Color::Ansi, Effects};
    let mut parser = WinconBytes::new();
    let pieces = parser.extract_next(line.as_bytes()).map(|(style, text)| {
        let class = match style.get_fg_color() {
            Some(Ansi(Red | BrightRed)) => "error",
            Some(Ansi(Yellow | BrightYellow)) => "warning",
            Some(Ansi(Green | BrightGreen)) => "note",
            Some(Ansi(Blue | BrightBlue | Cyan | BrightCyan)) => "aside",
            _ if style.get_effects().contains(Effects::BOLD) => "strong",
            _ => "",
        };
        (class, text)
    });
    pieces.collect()
}

/// The same line as markup.
struct Styled<'a>(&'a str);

impl fmt::Display for Styled<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        pieces(self.0).iter().try_for_each(|piece| match piece {
            ("", text) => write!(out, "{}", Escaped(text)),
            (class, text) => write!(out, "<span class=\"{class}\">{}</span>", Escaped(text)),
        })
    }
}

struct Writer<'a> {
    report: &'a Report<'a>,
    draw: &'a dyn Fn(Topic) -> Option<String>,
    pictures: usize,
    out: String,
}

impl Report<'_> {
    /// `draw` gives the SVG of a topic, whose ids no other picture has.
    pub fn html(&self, all: bool, draw: &dyn Fn(Topic) -> Option<String>) -> String {
        let mut writer = Writer {
            report: self,
            draw,
            pictures: 0,
            out: String::new(),
        };
        let page = Page::new(self, all, true);
        writer.document(&page).expect("a string takes any text");
        writer.out
    }
}

impl Writer<'_> {
    fn document(&mut self, page: &Page) -> fmt::Result {
        let command = self.report.trace.run.command.join(" ");
        let command = printable(if command.is_empty() {
            "a trace"
        } else {
            &command
        });
        let (command, style) = (Escaped(&command), include_str!("style.css"));
        writeln!(
            self.out,
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{command} · streamscope</title>
<style>
{style}</style>
</head>
<body>
<h1><small>streamscope's report on</small> <code>{command}</code></h1>"#
        )?;
        for (index, paragraph) in page.paragraphs.iter().enumerate() {
            match page.roles.get(&index) {
                Some(Role::Answers) => self.answers(paragraph)?,
                Some(&Role::About(topic)) => self.section(paragraph, Some(topic))?,
                None if paragraph.contains('\n') => self.section(paragraph, None)?,
                None => writeln!(self.out, "<p>{}</p>", Styled(paragraph))?,
            }
        }
        writeln!(self.out, "</body>\n</html>")
    }

    fn answers(&mut self, paragraph: &str) -> fmt::Result {
        writeln!(self.out, "<dl>")?;
        for line in paragraph.lines() {
            let mut parts = pieces(line).into_iter().map(|(_, text)| text);
            let (key, text) = (parts.next().unwrap_or_default(), String::from_iter(parts));
            let (key, text) = (Escaped(key.trim_end()), Escaped(&text));
            writeln!(self.out, "<dt>{key}</dt><dd>{text}</dd>")?;
        }
        writeln!(self.out, "</dl>")
    }

    /// Its first line is its heading.
    fn section(&mut self, paragraph: &str, topic: Option<Topic>) -> fmt::Result {
        let mut lines = paragraph.lines();
        let id = match topic {
            Some(Topic::Finding(index)) => format!(" id=\"finding-{}\"", index + 1),
            Some(Topic::Opportunity(index)) => format!(" id=\"opportunity-{}\"", index + 1),
            Some(Topic::Stall(index)) => format!(" id=\"stall-{}\"", index + 1),
            Some(Topic::Step) => " id=\"step\"".into(),
            None => String::new(),
        };
        let heading = Styled(lines.next().unwrap_or_default());
        writeln!(self.out, "<section{id}>\n<h2>{heading}</h2>")?;
        if let Some(pace) = self.report.pace().filter(|_| topic == Some(Topic::Step)) {
            charts::ledger(&mut self.out, pace)?;
            charts::steps(&mut self.out, pace)?;
        }
        write!(self.out, "<pre>")?;
        lines.try_for_each(|line| writeln!(self.out, "{}", Styled(line)))?;
        writeln!(self.out, "</pre>")?;
        topic.map_or(Ok(()), |topic| self.picture(topic))?;
        writeln!(self.out, "</section>")
    }

    fn picture(&mut self, topic: Topic) -> fmt::Result {
        if let Topic::Finding(index) | Topic::Stall(index) = topic {
            self.pictures += 1;
            if self.pictures > MOST_PICTURES {
                let flag = if topic == Topic::Stall(index) {
                    "stall"
                } else {
                    "finding"
                };
                let command = format!("streamscope export --{flag} {}", index + 1);
                return writeln!(self.out, "<p><code>{command}</code> draws it.</p>");
            }
        }
        (self.draw)(topic).map_or(Ok(()), |svg| writeln!(self.out, "<figure>{svg}</figure>"))
    }
}

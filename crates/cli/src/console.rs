//! Our own messages. They go to stderr, since stdout may be a traced program's.

use clap::builder::styling::{AnsiColor, Style};
use std::fmt::Display;
use std::io::{self, Write};
use streamscope_trace::units::printable;

pub fn error(message: impl Display) {
    print(AnsiColor::Red.on_default(), "error", message);
}

pub fn warning(message: impl Display) {
    print(AnsiColor::Yellow.on_default(), "warning", message);
}

pub fn status(message: impl Display) {
    print(Style::new(), "streamscope", message);
}

fn print(style: Style, label: &str, message: impl Display) {
    let style = style.bold();
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(printable).collect();
    let text = format!("{style}{label}:{style:#} {}\n", lines.join("\n  "));
    // There is nowhere left to say that stderr failed.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Whether the reader of our output went away, as `head` does once it has enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = if let Some(json) = cause.downcast_ref::<serde_json::Error>() {
            json.io_error_kind()
        } else if let Some(csv::ErrorKind::Io(io)) = cause.downcast_ref().map(csv::Error::kind) {
            Some(io.kind())
        } else {
            cause.downcast_ref().map(io::Error::kind)
        };
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}

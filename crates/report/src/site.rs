//! The user's own line in a stack.

use super::Report;
use std::fmt;
use std::path::Path;
use streamscope_trace::units::shortened;
use streamscope_trace::{Frame, StackId};

/// As much as is known of it.
#[derive(Clone, Copy, Default)]
pub struct Site<'a> {
    pub frame: Option<&'a Frame>,
    pub function: Option<&'a str>,
    /// As recorded.
    pub file: Option<&'a str>,
    /// Relative to the current folder, if it lies there.
    pub short_file: Option<&'a str>,
    pub line: Option<u32>,
}

impl Report<'_> {
    /// Relative to the current folder, if it lies there.
    pub(crate) fn relative<'p>(&self, path: &'p str) -> &'p str {
        let inside = Path::new(path).strip_prefix(&self.folder).ok();
        let inside = inside
            .and_then(Path::to_str)
            .filter(|rest| !rest.is_empty());
        inside.unwrap_or(path).trim_start_matches("./")
    }

    pub(crate) fn site(&self, stack: Option<StackId>) -> Site<'_> {
        let Some(frame) = self.trace.stacks.site(stack) else {
            return Site::default();
        };
        let file = frame.file.map(|file| self.trace.name(file));
        Site {
            frame: Some(frame),
            function: Some(self.trace.name(frame.function)),
            file,
            short_file: file.map(|file| self.relative(file)),
            line: (file.is_some() && frame.line > 0).then_some(frame.line),
        }
    }
}

/// ` at pipeline.cu:41`, ` in main`, or nothing: it follows a noun.
impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.short_file, self.line, self.function) {
            (Some(file), Some(line), _) => write!(f, " at {}:{line}", shortened(file)),
            (_, _, Some(function)) => write!(f, " in {}", shortened(function)),
            _ => Ok(()),
        }
    }
}

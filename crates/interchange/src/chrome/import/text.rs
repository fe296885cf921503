//! A window that slides over JSON text, so that values are parsed from memory one at a time.

use super::ImportError;
use std::io::Read;

const WINDOW_BYTES: usize = 256 << 10;
const MAX_VALUE_BYTES: usize = 128 << 20;
const MAX_NESTING: usize = 128;
const CUT: &str = "the file ends too early: it was cut short, or is still being written";

pub struct Text<R> {
    input: R,
    window: Vec<u8>,
    /// The first byte of `window` that has not been consumed.
    at: usize,
    exhausted: bool,
    /// Line and column of the window's first byte, from 0.
    origin: (u64, u64),
}

/// Why a value was refused.
pub enum Fault {
    /// It may only be that the window ends inside the value.
    Syntax(serde_json::Error),
    Meaning(String),
}

/// Parses the value that `bytes` starts with, and gives its length too.
pub fn first_value<'a, T: serde::Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, usize), Fault> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    let value = values.next().ok_or_else(|| Fault::Meaning(CUT.into()))?;
    Ok((value.map_err(Fault::Syntax)?, values.byte_offset()))
}

/// serde_json's message without its position, which is relative to the value.
pub fn cause_of(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(" at line ") {
        _ if error.is_eof() => CUT.into(),
        Some((cause, _)) => cause.into(),
        None => message,
    }
}

impl<R: Read> Text<R> {
    pub fn new(input: R) -> Result<Self, ImportError> {
        let mut text = Self {
            input,
            window: Vec::new(),
            at: 0,
            exhausted: false,
            origin: (0, 0),
        };
        text.refill()?;
        if text.window.starts_with(super::BYTE_ORDER_MARK) {
            text.window.drain(..super::BYTE_ORDER_MARK.len());
        }
        Ok(text)
    }

    /// Drops what is consumed, and at least doubles the rest.
    fn refill(&mut self) -> Result<(), ImportError> {
        self.origin = self.position(self.at);
        self.window.drain(..self.at);
        self.at = 0;
        let wanted = self.window.len().max(WINDOW_BYTES);
        self.window.reserve(wanted);
        match self
            .input
            .by_ref()
            .take(wanted as u64)
            .read_to_end(&mut self.window)
        {
            Ok(read) => self.exhausted = read < wanted,
            Err(error) if error.raw_os_error().is_some() => return Err(error.into()),
            Err(error) => {
                let cause = format!("the gzip data is damaged or cut short ({error})");
                return Err(self.error_at(self.window.len(), cause));
            }
        }
        Ok(())
    }

    fn position(&self, at: usize) -> (u64, u64) {
        let before = &self.window[..at];
        let lines = memchr::memchr_iter(b'\n', before).count() as u64;
        let column = match memchr::memrchr(b'\n', before) {
            Some(newline) => (at - newline - 1) as u64,
            None => self.origin.1 + at as u64,
        };
        (self.origin.0 + lines, column)
    }

    fn error_at(&self, at: usize, cause: String) -> ImportError {
        let (line, column) = self.position(at);
        ImportError::Malformed {
            line: line + 1,
            column: column + 1,
            cause,
        }
    }

    pub fn error_here(&self, cause: String) -> ImportError {
        self.error_at(self.at, cause)
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<Option<u8>, ImportError> {
        loop {
            let rest = self.window[self.at..].trim_ascii_start();
            self.at = self.window.len() - rest.len();
            if !rest.is_empty() || self.exhausted {
                return Ok(rest.first().copied());
            }
            self.refill()?;
        }
    }

    pub fn eat(&mut self, byte: u8) -> Result<bool, ImportError> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    pub fn expect(&mut self, byte: u8, what: &str) -> Result<(), ImportError> {
        if self.eat(byte)? {
            Ok(())
        } else {
            Err(self.expected(what))
        }
    }

    /// The error for what [`Self::peek`] found.
    pub fn expected(&self, what: &str) -> ImportError {
        let is_cut = self.at == self.window.len();
        self.error_here(if is_cut {
            CUT.into()
        } else {
            format!("expected {what}")
        })
    }

    pub fn value<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, ImportError> {
        self.consume(|bytes| first_value(bytes))
    }

    /// Gives `parse` the text from the next value on. After a syntax error at the window's end,
    /// or a number that ends there, it is called again with more.
    pub fn consume<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> Result<(T, usize), Fault>,
    ) -> Result<T, ImportError> {
        self.peek()?;
        loop {
            let rest = &self.window[self.at..];
            let may_go_on = |length: usize| length >= rest.len() && !self.exhausted;
            match parse(rest) {
                Ok((_, length)) if may_go_on(length) && rest[length - 1].is_ascii_digit() => {}
                Ok((value, length)) => {
                    self.check_nesting(length)?;
                    self.at += length;
                    return Ok(value);
                }
                Err(Fault::Meaning(cause)) => return Err(self.error_here(cause)),
                Err(Fault::Syntax(error)) => {
                    let lines = rest.split_inclusive(|&byte| byte == b'\n');
                    let earlier = lines.take(error.line().saturating_sub(1));
                    let length = earlier.map(<[u8]>::len).sum::<usize>() + error.column();
                    self.check_nesting(length.min(rest.len()))?;
                    let in_number = matches!(rest, [.., b'.' | b'-' | b'+' | b'e' | b'E']);
                    if self.exhausted && length >= rest.len() && in_number {
                        return Err(self.error_at(self.window.len() - 1, CUT.into()));
                    }
                    if !may_go_on(length) {
                        let at = self.at + length.min(rest.len()).saturating_sub(1);
                        return Err(self.error_at(at, cause_of(&error)));
                    }
                }
            }
            if rest.len() >= MAX_VALUE_BYTES {
                let cause = format!(
                    "this value passes the limit of {} MiB",
                    MAX_VALUE_BYTES >> 20
                );
                return Err(self.error_here(cause));
            }
            self.refill()?;
        }
    }

    /// Gives `parse` one object after another, with commas between them, for as long as it takes
    /// them and the window lasts. Their UTF-8 is checked at once. Returns whether it took any.
    pub fn consume_list(
        &mut self,
        mut parse: impl FnMut(&str) -> Option<Result<usize, String>>,
    ) -> Result<bool, ImportError> {
        let first = self.at;
        let rest = &self.window[first..];
        let whole =
            str::from_utf8(rest).or_else(|error| str::from_utf8(&rest[..error.valid_up_to()]));
        let whole = whole.expect("checked up to there");
        let (mut text, mut end) = (whole, first);
        while let Some(outcome) = parse(text) {
            self.at = first + whole.len() - text.len();
            let length = outcome.map_err(|cause| self.error_here(cause))?;
            self.check_nesting(length)?;
            end = self.at + length;
            match text[length..].trim_ascii_start().strip_prefix(',') {
                Some(rest) => text = rest.trim_ascii_start(),
                None => break,
            }
        }
        self.at = end;
        Ok(end > first)
    }

    /// serde_json has no limit for the values that it skips.
    fn check_nesting(&self, length: usize) -> Result<(), ImportError> {
        let value = &self.window[self.at..][..length];
        if length <= MAX_NESTING
            || memchr::memchr2_iter(b'[', b'{', value)
                .nth(MAX_NESTING)
                .is_none()
        {
            return Ok(());
        }
        let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
        for (offset, byte) in value.iter().enumerate() {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b'[' | b'{' if !in_string => depth += 1,
                b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_NESTING {
                let cause = format!("the nesting passes the limit of {MAX_NESTING} levels");
                return Err(self.error_at(self.at + offset, cause));
            }
        }
        Ok(())
    }
}

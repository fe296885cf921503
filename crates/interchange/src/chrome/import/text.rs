//! A window that slides over JSON text, so that serde_json parses values from memory, one at a
//! time. Its own reader takes twice as long, and cannot go back to
//! [`mend`] a value.

use super::ImportError;
use super::mend::{Failure, mend};
use std::io::Read;

const WINDOW_BYTES: usize = 256 << 10;
const MAX_VALUE_BYTES: usize = 128 << 20;
const LOOKAHEAD_BYTES: usize = 256;
const MAX_NESTING: usize = 128;
const CUT: &str = "the file ends too early: it was cut short, or is still being written";

/// The part of a file that is in memory, and the place in it.
pub struct Text<R> {
    input: R,
    /// Bytes that are no text become U+FFFD.
    decoder: encoding_rs::Decoder,
    window: String,
    /// The first byte of `window` that has not been consumed.
    at: usize,
    exhausted: bool,
    /// Line and column of the window's first byte, from 0.
    origin: (u64, u64),
    /// How many values were no JSON until they were mended.
    pub mended: u64,
}

/// Why a value was refused.
pub enum Fault {
    /// It may only be that the window ends inside the value.
    Syntax(serde_json::Error),
    Meaning(String),
}

/// Parses the value that `text` starts with, and gives its length too.
pub fn first_value<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<(T, usize), Fault> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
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

/// How much of `text` was read before the fault showed.
fn reach(fault: &Fault, text: &str) -> usize {
    let Fault::Syntax(error) = fault else {
        return 0;
    };
    let earlier = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    (earlier.map(str::len).sum::<usize>() + error.column()).min(text.len())
}

impl<R: Read> Text<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            decoder: encoding_rs::UTF_8.new_decoder(),
            window: String::new(),
            at: 0,
            exhausted: false,
            origin: (0, 0),
            mended: 0,
        }
    }

    /// Drops what is consumed, and at least doubles the rest.
    fn refill(&mut self) -> Result<(), ImportError> {
        self.origin = self.position(self.at);
        self.window.drain(..self.at);
        self.at = 0;
        let wanted = self.window.len().max(WINDOW_BYTES);
        let mut bytes = Vec::with_capacity(wanted);
        let outcome = (self.input.by_ref().take(wanted as u64)).read_to_end(&mut bytes);
        self.exhausted = bytes.len() < wanted;
        let room = self.decoder.max_utf8_buffer_length(bytes.len());
        self.window.reserve_exact(room.expect("a value is limited"));
        _ = (self.decoder).decode_to_string(&bytes, &mut self.window, self.exhausted);
        match outcome {
            Ok(_) => Ok(()),
            Err(error) if error.raw_os_error().is_some() => Err(error.into()),
            Err(error) => {
                let cause = format!("the gzip data is damaged or cut short ({error})");
                Err(self.error_at(self.window.len(), cause))
            }
        }
    }

    fn position(&self, at: usize) -> (u64, u64) {
        let before = &self.window.as_bytes()[..at];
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
                return Ok(rest.bytes().next());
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
        self.consume(false, |text| first_value(text))
    }

    /// Gives `parse` the text from the next value on. If it fails, it is called again: with more
    /// where the window may be at fault, and otherwise with the value mended.
    pub fn consume<T>(
        &mut self,
        is_event: bool,
        mut parse: impl FnMut(&str) -> Result<(T, usize), Fault>,
    ) -> Result<T, ImportError> {
        self.peek()?;
        loop {
            let rest = &self.window[self.at..];
            let may_go_on = |length: usize| length >= rest.len() && !self.exhausted;
            let mut outcome = parse(rest).map(Some);
            if let Err(fault) = &outcome {
                self.check_nesting(reach(fault, rest))?;
                match mend(rest, is_event) {
                    // What follows a string decides where it ends, so that must be in view too.
                    Ok((_, length)) if may_go_on(length + LOOKAHEAD_BYTES) => outcome = Ok(None),
                    Err(Failure::Incomplete) if !self.exhausted => outcome = Ok(None),
                    Ok((json, length)) => {
                        if let Ok((value, _)) = parse(&json) {
                            self.mended += 1;
                            outcome = Ok(Some((value, length)));
                        }
                    }
                    Err(_) if may_go_on(reach(fault, rest)) => outcome = Ok(None),
                    Err(_) => {}
                }
            }
            match outcome.map_err(|fault| self.refusal(fault))? {
                Some((_, length))
                    if may_go_on(length) && rest.ends_with(|c: char| c.is_ascii_digit()) => {}
                Some((value, length)) => {
                    self.check_nesting(length)?;
                    self.at += length;
                    return Ok(value);
                }
                None => {}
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

    fn refusal(&self, fault: Fault) -> ImportError {
        let rest = &self.window[self.at..];
        let length = reach(&fault, rest);
        let cause = match fault {
            Fault::Meaning(cause) => cause,
            _ if length == rest.len() && rest.ends_with(['.', '-', '+', 'e', 'E']) => CUT.into(),
            Fault::Syntax(error) => cause_of(&error),
        };
        self.error_at(self.at + length.saturating_sub(1), cause)
    }

    /// serde_json has no limit for the values that it skips.
    fn check_nesting(&self, length: usize) -> Result<(), ImportError> {
        let value = &self.window.as_bytes()[self.at..][..length];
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

//! Makes JSON of what PyTorch's profiler writes in its place.
//!
//! It prints names between quotes as they are, and with `with_stack=True` a name may be a Windows
//! path, a piece of source with its quotes and line ends, or the bytes of freed memory. So a string
//! cannot tell where it ends, and what follows it must.

use std::fmt::Write;

/// A quote ends an event's name only before one of these, since the name may hold a dictionary.
const EVENT_KEYS: [&str; 11] = [
    "ph", "cat", "name", "pid", "tid", "ts", "dur", "args", "id", "s", "bp",
];
/// What the profiler, or Python in saving its file again, prints where it has no number or no value.
const NO_VALUES: [&str; 8] = [
    "",
    "nan",
    "-nan",
    "inf",
    "-inf",
    "NaN",
    "Infinity",
    "-Infinity",
];

/// Why a value could not be mended.
pub enum Failure {
    /// The text ends before the value does.
    Incomplete,
    /// It is wrong in some other way.
    Malformed,
}

/// Gives the value that `text` starts with as JSON, and its length in `text`.
pub fn mend(text: &str, is_event: bool) -> Result<(String, usize), Failure> {
    let (mut json, mut rest) = (String::new(), text);
    let mut closers = Vec::new();
    let mut last = ':';
    loop {
        rest = rest.trim_ascii_start();
        let next = rest.chars().next().ok_or(Failure::Incomplete)?;
        rest = &rest[next.len_utf8()..];
        match next {
            '"' => {
                let follower = match closers[..] {
                    [.., '}'] if last != ':' => None,
                    ['}'] if is_event => Some(Follower::EventMember),
                    [.., ']'] => Some(Follower::Element),
                    _ => Some(Follower::Member),
                };
                rest = string(rest, follower, &mut json)?;
            }
            // A brace is missing, and this is the next event.
            '{' if closers.last() == Some(&'}') && last != ':' => return Err(Failure::Malformed),
            '{' | '[' => {
                closers.push(if next == '{' { '}' } else { ']' });
                json.push(next);
            }
            '}' | ']' if closers.pop() != Some(next) => return Err(Failure::Malformed),
            _ => json.push(next),
        }
        if closers.is_empty() {
            return match next {
                '"' | '}' | ']' => Ok((json, text.len() - rest.len())),
                _ => Err(Failure::Malformed),
            };
        }
        last = next;
        if !matches!(next, '"' | '}' | ']') {
            let (word, after) = rest.split_at(rest.find(is_punctuation).unwrap_or(rest.len()));
            let is_missing = next == ':'
                && after.starts_with([',', '}'])
                && NO_VALUES.contains(&word.trim_ascii());
            json += if is_missing { "null" } else { word };
            rest = after;
        }
    }
}

fn is_punctuation(c: char) -> bool {
    matches!(c, '"' | '{' | '}' | '[' | ']' | ',' | ':')
}

/// What must come after a string that is no key.
#[derive(Clone, Copy, PartialEq)]
enum Follower {
    Element,
    Member,
    EventMember,
}

impl Follower {
    fn starts(self, text: &str) -> bool {
        let closed = |closer, next: &[char]| {
            after(text, closer).is_some_and(|rest| rest.is_empty() || rest.starts_with(next))
        };
        let key = || key_at(after(text, ',')?);
        match self {
            Self::Element => after(text, ',').is_some() || closed(']', &[',', ']', '}']),
            Self::Member => key().is_some() || closed('}', &[',', ']', '}']),
            Self::EventMember => {
                let next_event = after(text, '}').and_then(|rest| after(rest, ','));
                key().is_some_and(|key| EVENT_KEYS.contains(&key))
                    || closed('}', &[']'])
                    || next_event.is_some_and(|rest| rest.is_empty() || rest.starts_with('{'))
            }
        }
    }
}

/// The text after `mark`, if that comes first but for white space.
fn after(text: &str, mark: char) -> Option<&str> {
    Some(
        text.trim_ascii_start()
            .strip_prefix(mark)?
            .trim_ascii_start(),
    )
}

/// The key that `text` starts with.
fn key_at(text: &str) -> Option<&str> {
    let (key, rest) = text.strip_prefix('"')?.split_once('"')?;
    after(rest, ':').map(|_| key)
}

/// Appends the string whose opening quote came just before `text`, and returns what follows it.
fn string<'a>(
    text: &'a str,
    follower: Option<Follower>,
    json: &mut String,
) -> Result<&'a str, Failure> {
    let ends_at = |follower: Follower, at: usize| follower.starts(&text[at + 1..]);
    let mut quotes = text.match_indices('"').map(|(at, _)| at);
    let stated = quotes.clone().find(|&at| !is_escaped(text, at));
    let end = match follower {
        None => stated.ok_or(Failure::Incomplete)?,
        Some(follower) => loop {
            let at = quotes.next().ok_or(Failure::Incomplete)?;
            // Before a key that we do not know, only a string with no brace of its own has ended.
            let is_plain = || follower == Follower::EventMember && !text[..at].contains('{');
            if ends_at(follower, at)
                || (Some(at) == stated && is_plain() && ends_at(Follower::Member, at))
            {
                break at;
            }
            // The closing quote is missing, and this is the rest of the event, or the next.
            if key_at(&text[at..]).is_some_and(|key| ["ph", "pid", "ts"].contains(&key)) {
                return Err(Failure::Malformed);
            }
        },
    };
    let body = &text[..end];
    let decoded = (Some(end) == stated).then(|| unescaped(body)).flatten();
    _ = write!(
        json,
        "{}",
        serde_json::Value::from(decoded.as_deref().unwrap_or(body))
    );
    Ok(&text[end + 1..])
}

fn is_escaped(text: &str, at: usize) -> bool {
    text[..at]
        .bytes()
        .rev()
        .take_while(|&byte| byte == b'\\')
        .count()
        % 2
        == 1
}

/// `None` if some backslash begins no escape, for then none was meant to: `torch\nn\modules`.
fn unescaped(body: &str) -> Option<String> {
    /// As bytes, serde_json lets control characters and lone surrogates pass.
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into())
        }
    }
    let quoted = format!("\"{body}\"");
    serde::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_str(&quoted), Lossy)
        .ok()
}

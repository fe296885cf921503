//! Times, sizes and foreign names as people read them.

use std::borrow::Cow;

/// Three significant digits: `840 ns`, `1.25 ms`, `54.0 ms`, `1.01 s`.
pub fn duration(ns: i64) -> String {
    let magnitude = ns.unsigned_abs() as f64;
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units
        .into_iter()
        .find(|(size, _)| magnitude >= size * 0.9995)
    {
        Some((size, unit)) => format!("{} {unit}", three_digits(ns as f64 / size)),
        None => format!("{ns} ns"),
    }
}

/// `1 byte`, `512 bytes`, `64 KiB`, `1.50 MiB`.
pub fn bytes(count: u64) -> String {
    let units = [
        (1 << 40, "TiB"),
        (1 << 30, "GiB"),
        (1 << 20, "MiB"),
        (1 << 10, "KiB"),
    ];
    match units.into_iter().find(|&(size, _)| count >= size) {
        Some((size, unit)) if count.is_multiple_of(size) => format!("{} {unit}", count / size),
        Some((size, unit)) => format!("{} {unit}", three_digits(count as f64 / size as f64)),
        None if count == 1 => "1 byte".into(),
        None => format!("{count} bytes"),
    }
}

fn three_digits(value: f64) -> String {
    let decimals = match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

/// The most characters of a name, and of a whole line, that are shown.
const MAX_NAME_CHARS: usize = 200;
const MAX_LINE_CHARS: usize = 2_000;

/// A name without its middle, if it is too long to read.
pub fn shortened(name: &str) -> Cow<'_, str> {
    without_middle(name, MAX_NAME_CHARS)
}

fn without_middle(text: &str, most_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(most_chars).is_none() {
        return text.into();
    }
    let mut starts = text.char_indices().map(|(at, _)| at);
    let head = starts.nth(most_chars / 2).unwrap_or_default();
    let tail = starts.nth_back(most_chars / 2 - 2).unwrap_or(text.len());
    format!("{}…{}", &text[..head], &text[tail..]).into()
}

/// Control characters, line separators, and what reorders text or hides in it.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
        )
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}')
}

fn escaped(text: Cow<'_, str>, escape: impl Fn(char) -> Option<String>) -> Cow<'_, str> {
    if !text.contains(|c| steers(c) && escape(c).is_some()) {
        return text;
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match steers(c).then(|| escape(c)).flatten() {
            Some(escape) => shown += &escape,
            None => shown.push(c),
        }
    }
    shown.into()
}

/// A line with text from a traced program in it, made unable to steer or flood a terminal, or to
/// break an XML file.
pub fn printable(text: &str) -> Cow<'_, str> {
    printable_whole(without_middle(text, MAX_LINE_CHARS))
}

/// Like [`printable`], for data that must keep its length.
pub fn printable_whole<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    escaped(text.into(), |c| Some(c.escape_default().to_string()))
}

/// The same JSON document, unable to steer a terminal.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    // In strings, JSON has escaped the ASCII control characters already.
    escaped(json.into(), |c| {
        (c > ' ').then(|| format!("\\u{:04x}", c as u32))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits_and_the_next_unit_when_they_round_up() {
        let durations = [840, 1_250_000, 54_000_000, 999_700_000, -2_500].map(duration);
        assert_eq!(
            durations,
            ["840 ns", "1.25 ms", "54.0 ms", "1.00 s", "-2.50 µs"]
        );
        assert_eq!(
            [1, 512, 64 << 10, 3 << 19].map(bytes),
            ["1 byte", "512 bytes", "64 KiB", "1.50 MiB"]
        );
    }

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(printable("a\x1b[2J\né"), "a\\u{1b}[2J\\né");
        assert_eq!(printable("a\u{202e}b\u{2066}"), "a\\u{202e}b\\u{2066}");
        assert_eq!(
            printable_json("[\n\"\u{202e}\u{9b}é\"]"),
            "[\n\"\\u202e\\u009bé\"]"
        );
    }

    #[test]
    fn a_long_name_keeps_its_ends() {
        let name = format!("first{}last", "é".repeat(100_000));
        for (shown, most) in [(shortened(&name), 200), (printable(&name), 2_000)] {
            assert!(shown.starts_with("firsté") && shown.ends_with("élast"));
            assert_eq!(
                (shown.chars().count(), shown.matches('…').count()),
                (most, 1)
            );
        }
        assert_eq!(shortened(&name[..205]), name[..205]);
    }
}

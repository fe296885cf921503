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

/// Text from a traced program, with control characters escaped so that they cannot steer a
/// terminal or break an XML file.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let escape = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect::<String>().into()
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
    }
}

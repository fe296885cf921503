//! Times as decimal microseconds. They never pass through a float, which at today's wall clock
//! has steps of 250 ns.

use std::io::{self, Write};

pub fn write(out: &mut impl Write, ns: i64) -> io::Result<()> {
    if ns < 0 {
        out.write_all(b"-")?;
    }
    let (whole, part) = (ns.unsigned_abs() / 1000, ns.unsigned_abs() % 1000);
    serde_json::to_writer(&mut *out, &whole)?;
    let digit = |unit: u64| b'0' + (part / unit % 10) as u8;
    out.write_all(&[b'.', digit(100), digit(10), digit(1)])
}

/// To the nearest nanosecond.
pub fn parse(text: &str) -> Option<i64> {
    scaled(text, 3)
}

/// The decimal number in `text` times ten to the `power`, rounded.
pub fn scaled(text: &str, power: i64) -> Option<i64> {
    plain(text.as_bytes(), power).or_else(|| in_any_form(text, power))
}

/// The usual form, in one pass: no sign or exponent, and too few digits to round or overflow.
#[inline]
fn plain(text: &[u8], power: i64) -> Option<i64> {
    if text.is_empty() || text.len() > 18 {
        return None;
    }
    let (mut value, mut decimals) = (0i64, 0);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 && (1..text.len() - 1).contains(&at) => {
                decimals = text.len() - 1 - at
            }
            _ => return None,
        }
    }
    value.checked_mul(10i64.checked_pow((power - decimals as i64).try_into().ok()?)?)
}

fn in_any_form(text: &str, power: i64) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (mantissa, exponent) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (&text[..at], text[at + 1..].parse::<i16>().ok()?),
        None => (text, 0),
    };
    let point = mantissa.bytes().position(|byte| byte == b'.');
    let whole_digits = point.unwrap_or(mantissa.len());
    if whole_digits == 0 {
        return None;
    }
    let mut wanted = whole_digits as i64 + i64::from(exponent) + power;
    let mut value: i64 = 0;
    for (at, byte) in mantissa.bytes().enumerate() {
        if Some(at) == point {
            continue;
        }
        let digit = i64::from(char::from(byte).to_digit(10)?);
        match wanted {
            1.. => value = value.checked_mul(10)?.checked_add(digit)?,
            0 if digit >= 5 => value = value.checked_add(1)?,
            _ => {}
        }
        wanted -= 1;
    }
    if wanted > 0 && value != 0 {
        value = value.checked_mul(10i64.checked_pow(wanted as u32)?)?;
    }
    Some(sign * value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_number_is_exact() {
        for (text, ns) in [
            ("1712867402367758.001", Some(1_712_867_402_367_758_001)),
            ("1.712867402367758e+15", Some(1_712_867_402_367_758_000)),
            ("15E-3", Some(15)),
            ("1.1999999999999997", Some(1_200)),
            ("0.0005", Some(1)),
            ("4e-9", Some(0)),
            ("-2.5", Some(-2_500)),
            ("0e400", Some(0)),
            ("1e16", None),
            ("1,5", None),
            ("1.2.3", None),
            ("null", None),
            ("", None),
        ] {
            assert_eq!(parse(text), ns, "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn what_is_written_is_read(ns in -i64::MAX..i64::MAX, shift in 0..63) {
            let mut text = Vec::new();
            write(&mut text, ns >> shift).unwrap();
            assert_eq!(parse(str::from_utf8(&text).unwrap()), Some(ns >> shift));
        }
    }
}

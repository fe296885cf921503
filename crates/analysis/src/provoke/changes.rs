//! How a run differs from undisturbed ones. What varies between two of those is no evidence.

use rustc_hash::FxHashMap;
use streamscope_trace::Ending;

/// What follows a number that any delay changes.
const TIME_UNITS: [&str; 16] = [
    "ns",
    "us",
    "µs",
    "ms",
    "s",
    "sec",
    "secs",
    "second",
    "seconds",
    "milliseconds",
    "microseconds",
    "min",
    "minutes",
    "fps",
    "gflops",
    "tflops",
];
/// What comes before one.
const TIME_LABELS: [&str; 5] = ["time", "elapsed", "took", "duration", "latency"];
/// So many varying lines are searched for the one that another stands for.
const NEARBY_LINES: usize = 64;

/// What can be seen of a run from outside.
#[derive(Debug, Clone)]
pub struct Behaviour {
    pub ending: Ending,
    /// Standard output and standard error.
    pub output: [String; 2],
}

/// One difference from the undisturbed runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Ending {
        before: Ending,
        after: Ending,
    },
    /// The first line that went, and the first that came.
    Output {
        is_stderr: bool,
        before: Option<String>,
        after: Option<String>,
    },
    /// Of the contested bytes that were looked at.
    Bytes {
        differing: usize,
        of: usize,
        are_read_by_later: bool,
    },
}

/// What the program shows outranks bytes that only we looked at, and those outrank nothing.
pub fn weight(changes: &[Change]) -> Option<bool> {
    changes
        .iter()
        .map(|change| !matches!(change, Change::Bytes { .. }))
        .max()
}

pub fn of_run([first, second]: [&Behaviour; 2], run: &Behaviour) -> Vec<Change> {
    let ending =
        (first.ending == second.ending && run.ending != first.ending).then_some(Change::Ending {
            before: first.ending,
            after: run.ending,
        });
    let output = (0..2).filter_map(|index| {
        let [before, after] = of_output(
            [&first.output[index], &second.output[index]],
            &run.output[index],
        );
        let (before, after) = (before.map(String::from), after.map(String::from));
        (before.is_some() || after.is_some()).then_some(Change::Output {
            is_stderr: index == 1,
            before,
            after,
        })
    });
    ending.into_iter().chain(output).collect()
}

/// Each sample begins with eight bytes that must agree for the rest to be the same memory.
pub fn of_samples(usual: [&[u8]; 2], sample: &[u8], are_read_by_later: bool) -> Option<Change> {
    let [first, second, this] = [usual[0], usual[1], sample].map(<[u8]>::split_first_chunk::<8>);
    let ((layout, first), (second_layout, second), (this_layout, this)) = (first?, second?, this?);
    let is_comparable = layout == second_layout && layout == this_layout && first == second;
    let differing = first.iter().zip(this).filter(|(a, b)| a != b).count();
    (is_comparable && differing > 0).then_some(Change::Bytes {
        differing,
        of: first.len(),
        are_read_by_later,
    })
}

/// A line's words. One that may be anything is None.
fn words(line: &str) -> Vec<Option<&str>> {
    let is_separator = |c: char| c.is_whitespace() || ",;=()[]{}|\"'".contains(c);
    let words = Vec::from_iter(line.split(is_separator).filter(|word| !word.is_empty()));
    let is_unit = |text: &str| {
        let text = text.trim_end_matches(['.', ':']).to_lowercase();
        TIME_UNITS.contains(&text.as_str())
            || text.ends_with("/s")
            || text.ends_with("/sec")
            || text.starts_with("s/")
    };
    let word = |(index, &word): (usize, &&str)| {
        let unit = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let next = words.get(index + 1).copied().unwrap_or_default();
        let label = words[index.saturating_sub(1)].to_lowercase();
        let is_clock = unit.starts_with(':') && unit[1..].starts_with(|c: char| c.is_ascii_digit());
        let is_labelled = TIME_LABELS.iter().any(|part| label.contains(part));
        unit.len() < word.len()
            && (is_clock || is_labelled || is_unit(if unit.is_empty() { next } else { unit }))
    };
    let times = Vec::from_iter(words.iter().enumerate().map(word));
    words
        .into_iter()
        .zip(times)
        .map(|(word, is_time)| (!is_time).then_some(word))
        .collect()
}

/// Those of `lines` that are left once each of `others` has taken its like away, and those that were taken.
fn without<'a>(
    lines: impl IntoIterator<Item = &'a str>,
    others: impl IntoIterator<Item = &'a str>,
) -> (Vec<&'a str>, Vec<&'a str>) {
    let mut counts: FxHashMap<_, usize> = FxHashMap::default();
    others
        .into_iter()
        .for_each(|line| *counts.entry(words(line)).or_default() += 1);
    lines.into_iter().partition(|line| {
        let count = counts.get_mut(&words(line)).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_none()
    })
}

/// A line that went and one that came. Their order is left aside, as delays reorder what threads print.
fn of_output<'a>([first, second]: [&'a str; 2], output: &'a str) -> [Option<&'a str>; 2] {
    let (varying, steady) = without(first.lines(), second.lines());
    let (twins, _) = without(second.lines(), first.lines());
    let (mut gone, _) = without(steady.iter().copied(), output.lines());
    let (new, _) = without(output.lines(), steady);
    let mut new = std::collections::VecDeque::from(new);
    if varying.len() != twins.len() {
        // Lines come and go by themselves.
        new.clear();
    }
    for (&line, twin) in varying
        .iter()
        .zip(&twins)
        .filter(|_| varying.len() == twins.len())
    {
        let (own, twin) = (words(line), words(twin));
        let is_like = |other: &&str| {
            let other = words(other);
            let agree = |((a, b), c): ((_, _), _)| a != b || a == c;
            own.len() != twin.len()
                || own.len() == other.len() && own.iter().zip(&twin).zip(&other).all(agree)
        };
        match new.iter().take(NEARBY_LINES).position(is_like) {
            Some(position) => _ = new.remove(position),
            None => gone.push(line),
        }
    }
    [gone.first().copied(), new.front().copied()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_steady_without_a_delay_is_evidence() {
        let same = [None, None];
        for (usual, output, expected) in [
            (["ok", "ok"], "wrong", [Some("ok"), Some("wrong")]),
            (["a\nb", "a\nb"], "b\na", same),
            (["a", "a"], "a\nerror", [None, Some("error")]),
            (["pid 1\nok", "pid 2\nok"], "pid 3\nok", same),
            (
                ["pid 1\nok", "pid 2\nok"],
                "pid 3\nno",
                [Some("ok"), Some("no")],
            ),
            (["t=1 sum=4", "t=2 sum=4"], "t=9 sum=4", same),
            (
                ["t=1 sum=4", "t=2 sum=4"],
                "t=9 sum=0",
                [Some("t=1 sum=4"), Some("t=9 sum=0")],
            ),
            (
                ["took 3 ms, 2.5s, 9 GB/s", "took 3 ms, 2.5s, 9 GB/s"],
                "took 103 ms, 2.6s, 1 GB/s",
                same,
            ),
            (
                ["time: 0 [00:01]", "time: 0 [00:01]"],
                "time: 1 [00:02]",
                same,
            ),
            (
                ["3 sums", "3 sums"],
                "4 sums",
                [Some("3 sums"), Some("4 sums")],
            ),
            (["ok", "retry\nok"], "retry\nretry\nok", same),
            (["ok", "wrong"], "wrong", same),
        ] {
            assert_eq!(of_output(usual, output), expected, "{output}");
        }
    }

    #[test]
    fn samples_count_only_if_they_are_of_the_same_steady_bytes() {
        let sample = |layout: u8, bytes: &[u8]| [&[layout; 8], bytes].concat();
        let (usual, stale) = (sample(0, &[1, 2, 3]), sample(0, &[0, 2, 0]));
        let change = Change::Bytes {
            differing: 2,
            of: 3,
            are_read_by_later: true,
        };
        assert_eq!(of_samples([&usual, &usual], &stale, true), Some(change));
        assert_eq!(of_samples([&usual, &usual], &usual, true), None);
        assert_eq!(of_samples([&usual, &stale], &stale, true), None);
        assert_eq!(
            of_samples([&usual, &usual], &sample(1, &[0, 0, 0]), true),
            None
        );
        assert_eq!(of_samples([&[], &[]], &stale, true), None);
    }
}

//! Device memory, from the driver's calls to the report.

use crate::guest::Guest;
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

fn line_of(comment: &str) -> usize {
    let mut lines = include_str!("guests/memory.c").lines();
    1 + lines.position(|line| line.ends_with(comment)).unwrap()
}

fn column(rows: &Value, field: &str) -> Value {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| json!([row["line"], row[field]])).collect()
}

#[test]
fn a_leak_a_peak_and_a_failed_request_are_named_at_their_lines() {
    let guest = Guest::c("memory.c");
    let [field, peak, leak, too_much] =
        ["the field", "the peak", "the leak", "too much"].map(line_of);
    for verb in ["check", "record"] {
        let text = String::from_utf8(guest.run(verb, "", 2).stderr).unwrap();
        assert!(text.contains("Do first  memory ran out at "), "{text}");
        let memory = &guest.json("report")["memory"][0];
        assert_eq!(
            column(&memory["peak"]["holders"], "bytes"),
            json!([[peak, 128 * MIB], [leak, 62 * MIB], [field, 8 * MIB]])
        );
        assert_eq!(
            column(&memory["failures"], "bytes"),
            json!([[too_much, 512 * MIB]])
        );
        assert_eq!(
            column(&memory["failures"][0]["alive"]["holders"], "count"),
            json!([[leak, 32], [field, 1]])
        );
    }
    let growth = &guest.json("report")["memory"][0]["growth"];
    assert_eq!(column(growth, "bytes_per_step"), json!([[leak, 2 * MIB]]));
}

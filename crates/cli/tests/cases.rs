//! What the report says of real `check` recordings of the cases in `tests/gpu/cases`.

mod reports;

use reports::{in_project, json_of, rows};
use std::fs;

/// The value of a comment such as `// expect: race`.
fn header<'a>(source: &'a str, key: &str) -> Option<&'a str> {
    source.lines().find_map(|line| {
        line.trim_start_matches(['/', '#', ' '])
            .strip_prefix(key)?
            .strip_prefix(": ")
    })
}

#[test]
fn each_defect_is_found_at_its_lines_and_each_fix_is_left_alone() {
    let mut judged = 0;
    for entry in fs::read_dir(in_project("crates/samples/recordings")).unwrap() {
        let trace = entry.unwrap().path();
        let name = trace.file_name().unwrap().to_str().unwrap();
        let ["cases", language, case, variant, "check", "sscope"] =
            name.split('.').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let file = format!("{case}.{}", if language == "py" { "py" } else { "cu" });
        let source = fs::read_to_string(in_project(&format!("tests/gpu/cases/{file}"))).unwrap();
        let report = json_of("report", &trace);
        let hazards: Vec<_> = rows(&report["findings"])
            .iter()
            .filter(|finding| finding["severity"] != "note")
            .collect();

        if variant == "bug" {
            let is_in_case = |site: &serde_json::Value| {
                site["file"]
                    .as_str()
                    .is_some_and(|path| path.ends_with(&file))
            };
            let is_found = hazards.iter().any(|finding| {
                finding["kind"].as_str() == header(&source, "expect")
                    && finding["severity"] == header(&source, "check").unwrap_or("error")
                    && rows(&finding["operations"]).iter().any(is_in_case)
            });
            assert!(is_found, "{name}: {hazards:#?}");
        } else {
            assert!(hazards.is_empty(), "{name}: {hazards:#?}");
            let coverage = &report["coverage"];
            let is_exact = coverage["kernels_exact"] == coverage["kernels"];
            assert_eq!(is_exact, header(&source, "bounds").is_none(), "{name}");
        }
        judged += 1;
    }
    assert!(judged >= 30, "only {judged} recordings of cases");
}

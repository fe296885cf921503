//! Real exports of Nsight Systems, beside our own recordings of the same program.

mod reports;

use reports::{in_project, json_of, rows};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

fn fixture(name: &str) -> PathBuf {
    in_project("crates/cli/tests/nsys").join(name)
}

/// The exit code, and all that was printed. Only `folder` is searched for programs.
fn run(folder: &Path, words: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamscope"));
    for word in words.split(' ') {
        match word.strip_prefix('@') {
            Some(name) => command.arg(fixture(name)),
            None => command.arg(word),
        };
    }
    let output = command.current_dir(folder).env("PATH", folder).output();
    let output = output.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn is_near(a: &Value, b: &Value, share: f64) -> bool {
    let [a, b] = [a, b].map(|value| value.as_f64().unwrap());
    (a - b).abs() <= share * b
}

#[test]
fn an_export_reads_like_our_recording_of_the_same_program() {
    let files = ["profiled.slow.sqlite.gz", "profiled.slow.sscope"].map(fixture);
    let stats = files.each_ref().map(|file| json_of("stats", file));
    for table in ["kernels", "copies", "ranges", "device_ranges"] {
        let [theirs, ours] = stats.each_ref().map(|stats| {
            let keys = ["count", "full_name", "bytes", "grid", "pageable_share"];
            let rows = rows(&stats[table]).iter();
            BTreeMap::from_iter(rows.map(|row| (row["name"].as_str(), keys.map(|key| &row[key]))))
        });
        assert!(!ours.is_empty());
        assert_eq!(theirs, ours, "{table}");
    }
    let [theirs, ours] = files.each_ref().map(|file| json_of("report", file));
    let [a, b] = [&theirs, &ours].map(|report| &report["steps"]);
    assert_eq!(a["count"], b["count"]);
    assert!(is_near(&a["median_ns"], &b["median_ns"], 0.1), "{a} {b}");
    // The GPU was shared in both runs, which changes the order of causes.
    for report in [&theirs, &ours] {
        let causes = Vec::from_iter(
            rows(&report["opportunities"])
                .iter()
                .map(|own| &own["cause"]),
        );
        for cause in ["host-code", "host-wait", "explicit-sync"] {
            assert!(causes.contains(&&json!(cause)), "{cause} in {causes:?}");
        }
    }
    assert_eq!(theirs["opportunities"][1]["function"], "prepare(int)");
    let peak = "/memory/0/peak/in_use_bytes";
    assert_eq!(theirs.pointer(peak), ours.pointer(peak));
}

/// The totals are what SQL finds in the file.
#[test]
fn two_ranks_have_their_totals_their_operators_and_their_collectives() {
    let file = fixture("marked_ranks.sqlite.gz");
    let (stats, report) = (json_of("stats", &file), json_of("report", &file));
    let sum = |table: &str, key: &str| -> u64 {
        let rows = rows(&stats[table]).iter();
        rows.map(|row| row[key].as_u64().unwrap()).sum()
    };
    assert_eq!(sum("kernels", "count"), 566);
    assert_eq!(sum("kernels", "total_ns"), 1_082_373_051);
    assert_eq!(sum("copies", "count"), 206 + 40);
    assert!(
        rows(&stats["operators"])
            .iter()
            .any(|row| row["name"] == "aten::addmm")
    );
    assert_eq!(report["steps"]["source"], "optimizer");
    assert_eq!(report["opportunities"][0]["cause"], "straggler");
    let first = ["name", "bytes", "last_rank"].map(|key| &report["collectives"][0][key]);
    assert_eq!(json!(first), json!(["AllReduce", 1_067_040, 1]));
}

/// The numbers are what `cudaOccupancyMaxActiveBlocksPerMultiprocessor` answered in that run.
#[test]
fn occupancy_is_the_drivers() {
    let stats = json_of("stats", &fixture("occupancy.sqlite.gz"));
    for (name, blocks, limit) in [
        ("roomy", 8, "warps"),
        ("tiny_blocks", 32, "blocks"),
        ("odd_blocks", 2, "warps"),
        ("many_registers", 10, "registers"),
        ("static_tile", 5, "shared-memory"),
        ("dynamic_tile", 11, "shared-memory"),
        ("few_blocks", 8, "warps"),
    ] {
        let row = rows(&stats["kernels"])
            .iter()
            .find(|row| row["name"] == name);
        let keys = [
            "blocks_per_multiprocessor",
            "occupancy_limit",
            "grid_too_small",
        ];
        let found = keys.map(|key| &row.unwrap()[key]);
        assert_eq!(json!(found), json!([blocks, limit, name == "few_blocks"]));
    }
}

#[test]
fn a_build_fails_on_a_slower_step_whichever_tool_saw_it() {
    let folder = tempfile::tempdir().unwrap();
    let judge = |old: &str, new: &str, flags: &str| {
        let files = format!("--baseline @profiled.{old} @profiled.{new}");
        run(folder.path(), &format!("report {files} --fail-on {flags}"))
    };
    for slow in ["slow.sscope", "slow.sqlite.gz"] {
        let (code, text) = judge("fast.sscope", slow, "slower");
        assert_eq!(code, 1, "{text}");
        assert!(
            text.starts_with("Verdict   slower: a step went from"),
            "{text}"
        );
        assert_eq!(judge(slow, "fast.sscope", "slower").0, 0);
    }
    for (old, new, flags, expected) in [
        ("fast.sscope", "slow.sscope", "slower --threshold 900%", 0),
        ("fast.sscope", "slow.sscope", "warning", 0),
        ("fast.sscope", "slow.sscope", "warning,opportunity", 1),
        ("fast.sscope", "fast.sscope", "note,slower,opportunity", 0),
        ("slow.sscope", "slow.sqlite.gz", "slower", 0),
        ("slow.sscope", "slow.sqlite.gz", "warning", 2),
        ("fast.sscope", "slow.sscope", "error --threshold 5", 2),
    ] {
        let (code, text) = judge(old, new, flags);
        assert_eq!(code, expected, "{old} {new} {flags}: {text}");
    }
    let (code, text) = run(
        folder.path(),
        "report @profiled.fast.sscope --fail-on slower",
    );
    assert!(code == 2 && text.contains("need a --baseline"), "{text}");
}

#[test]
fn every_command_opens_an_export_that_lacks_a_graphs_nodes() {
    let folder = tempfile::tempdir().unwrap();
    for output in ["a.json", "a.pftrace", "a.parquet", "a.svg"] {
        let words = format!("export @profiled.fast.sqlite.gz -o {output}");
        assert_eq!(run(folder.path(), &words), (0, String::new()));
    }
    let (_, page) = run(
        folder.path(),
        "report @profiled.fast.sqlite.gz --format html",
    );
    for expected in ["<figure><svg", "--cuda-graph-trace"] {
        assert!(page.contains(expected), "{expected}");
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let packed = std::fs::read(fixture("profiled.fast.sqlite.gz")).unwrap();
    let mut plain = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut plain).unwrap();
    for (bytes, cause) in [(packed, "cut short"), (plain, "malformed")] {
        std::fs::write(folder.path().join("cut"), &bytes[..bytes.len() / 2]).unwrap();
        let (code, text) = run(folder.path(), "stats cut");
        assert!(code == 2 && text.contains(cause), "{text}");
    }
}

#[cfg(unix)]
#[test]
fn a_report_is_exported_by_nsys_or_else_the_error_has_the_command() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("it's.nsys-rep"), "NVIDIA Tegra Profiler Report 1.").unwrap();
    let (code, text) = run(folder.path(), "stats it's.nsys-rep");
    let command = r#"nsys export -t sqlite --include-json=true -o "it's.sqlite" "it's.nsys-rep""#;
    assert!(code == 2 && text.contains(command), "{text}");

    // As `sh export …` it runs the file `export`. A script that we wrote might be busy when run.
    std::os::unix::fs::symlink("/bin/sh", path("nsys")).unwrap();
    std::fs::write(path("export"), "echo 'It is too new.' >&2; exit 1").unwrap();
    let (code, text) = run(folder.path(), "stats it's.nsys-rep");
    assert!(code == 2 && text.contains("It is too new."), "{text}");

    let older = format!(
        "[ \"$4\" = -o ] && PATH=/usr/bin:/bin && gzip -dc '{}' > \"$5\"",
        fixture("profiled.fast.sqlite.gz").display()
    );
    std::fs::write(path("export"), older).unwrap();
    let (code, text) = run(folder.path(), "stats it's.nsys-rep");
    assert!(code == 0 && text.contains("solve"), "{text}");
}

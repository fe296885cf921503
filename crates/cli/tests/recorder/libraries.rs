//! Which library a line belongs to, and which of NVIDIA's serves the run.

use crate::guest::Guest;
use std::fs;
use streamscope_mock::{cu, make};

#[test]
fn a_library_in_the_place_of_another_has_its_own_lines() {
    let guest = Guest::c("plugins.c");
    let source = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/recorder/guests/plugins.c"
    );
    for name in ["first", "other"] {
        let mut cc = guest.command(&format!(
            "cc -g -O1 -shared -fPIC -DPLUGIN=\"{name}.c\" -o {name}.so -I"
        ));
        cc.args([concat!(env!("CARGO_MANIFEST_DIR"), "/../mock"), source]);
        assert!(cc.status().unwrap().success());
    }
    guest.run("record", "./first.so ./other.so ./first.so", 0);
    let report = guest.json("report");
    let site = |finding: &serde_json::Value| {
        let file = finding["operations"][0]["file"].as_str().unwrap();
        (
            file.rsplit('/').next().unwrap().to_owned(),
            finding["count"].as_u64().unwrap(),
        )
    };
    let mut sites: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(site)
        .collect();
    sites.sort();
    assert_eq!(sites, [("first.c".into(), 2), ("other.c".into(), 1)]);
}

#[test]
fn the_newest_library_that_can_serve_is_chosen_and_named() {
    let guest = Guest::script(|| cu!("cuCtxSynchronize"));
    // No folder's name tells a version.
    let folders =
        [("a", "12 9"), ("b", "13 0"), ("c", "13 5"), ("d", "13 1")].map(|(name, release)| {
            let folder = guest.path(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("release"), release).unwrap();
            for library in ["libcupti.so.13", "libsanitizer-public.so"] {
                fs::hard_link(guest.path(library), folder.join(library)).unwrap();
            }
            folder
        });
    for library in ["libcupti.so.13", "libsanitizer-public.so"] {
        fs::remove_file(guest.path(library)).unwrap();
    }
    // The driver is of CUDA 13.0.
    for (verb, chosen) in [
        ("check", "c/libsanitizer-public.so)"),
        ("record", "b/libcupti.so.13)"),
    ] {
        let mut launcher = guest.launcher(verb, "");
        launcher
            .env_remove("STREAMSCOPE_CUPTI")
            .env_remove("STREAMSCOPE_SANITIZER");
        launcher.env(
            "STREAMSCOPE_SEARCH_PATH",
            std::env::join_paths(&folders).unwrap(),
        );
        let report = String::from_utf8(launcher.output().unwrap().stderr).unwrap();
        assert!(report.contains(chosen), "{report}");
    }
}

#[test]
fn a_newer_cuptis_buffers_are_left_alone_until_it_hands_them_back() {
    let guest = Guest::script(|| {
        cu!("cuMemsetD8Async", make!("cuMemAlloc_v2", 64), 0, 64, 0);
        cu!("cuCtxSynchronize");
    });
    for (release, is_named) in [("13 4", false), ("13 9", true)] {
        fs::write(guest.path("release"), release).unwrap();
        let report = String::from_utf8(guest.run("record", "", 0).stderr).unwrap();
        assert_eq!(
            report.contains("only once it hands them back"),
            is_named,
            "{report}"
        );
        assert!(!report.contains("no device time"), "{report}");
    }
}

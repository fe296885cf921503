//! Builds the recorder, so that the binary can embed it: `cargo install` installs only binaries.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LIBRARY: &str = "libstreamscope_recorder.so";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let out_dir = PathBuf::from(variable("OUT_DIR"));
    // Clippy makes no binary, and has an `OUT_DIR` of its own. So it needs no linker for the target.
    let bytes = if cfg!(clippy) {
        Vec::new()
    } else {
        let built = build_recorder(&out_dir);
        watch_sources(&built.with_extension("d"));
        fs::read(&built).expect("the recorder was just built")
    };
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    println!("cargo::rustc-env=RECORDER_HASH={:016x}", hasher.finish());
    fs::write(out_dir.join(LIBRARY), bytes).expect("OUT_DIR is writable");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn build_recorder(out_dir: &Path) -> PathBuf {
    // The outer build holds the lock of its own folder. This one lies beside the build scripts'
    // folders, so that every set of features shares it.
    let target_dir = out_dir.join("../../streamscope-recorder-nested");
    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["build", "--locked", "--release", "--target", &target])
        .args(["--manifest-path", "../recorder/Cargo.toml", "--target-dir"])
        .arg(&target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .env("CARGO_PROFILE_RELEASE_STRIP", "symbols")
        // The recorder catches its own panics, to keep them from the program.
        .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    if variable("PROFILE") == "release" {
        cargo
            .env("CARGO_PROFILE_RELEASE_LTO", "fat")
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1");
    }
    let status = cargo.status().expect("cargo runs");
    assert!(status.success(), "the recorder did not build");
    target_dir.join(target).join("release").join(LIBRARY)
}

/// `dep_info` has a rule in Make's syntax: `library: source source…`.
fn watch_sources(dep_info: &Path) {
    let rule = fs::read_to_string(dep_info).expect("cargo writes a dep-info file");
    let (_, sources) = rule.split_once(": ").expect("a rule has a target");
    for source in sources.trim().replace("\\ ", "\0").split(' ') {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    println!("cargo::rerun-if-changed=../recorder/Cargo.toml");
    println!("cargo::rerun-if-changed=../../Cargo.lock");
}

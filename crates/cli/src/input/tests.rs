use super::*;
use std::fs;
use streamscope_format::FileHeader;

const CHROME_TRACE: &str = r#"{"traceEvents": [
  {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1, "dur": 2,
   "args": {"device": 0, "stream": 7, "correlation": 1}}
]}"#;

#[test]
fn each_kind_of_bad_file_is_named_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("folder")).unwrap();
    fs::write(path("empty"), "").unwrap();
    fs::write(path("cut"), "SSCOPE").unwrap();
    fs::write(path("text"), "hello").unwrap();
    fs::write(path("newer"), FileHeader { version: 900 }.to_bytes()).unwrap();
    fs::write(path("broken.gz"), b"\x1f\x8bhello, world").unwrap();
    for (name, cause) in [
        ("broken.gz", "the gzip data is empty, damaged or cut short"),
        ("missing", "there is no such file: check"),
        ("folder", "it is a folder: name the traces"),
        ("empty", "the file is empty: if it is a copy"),
        ("cut", "the file ends inside its header: if"),
        ("text", "not a streamscope trace: give a file"),
        ("newer", "the trace has format version 900"),
    ] {
        let error = format!("{:#}", open(&[path(name)], &|_| ()).unwrap_err());
        let expected = format!("cannot read {}: {cause}", path(name).display());
        assert!(error.starts_with(&expected), "{error}");
    }
}

#[test]
fn content_decides_the_format_and_a_file_named_twice_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.sscope", "b.sscope", "./a.sscope", "c.json"].map(|n| folder.path().join(n));
    fs::write(&paths[0], CHROME_TRACE).unwrap();
    fs::write(&paths[1], CHROME_TRACE).unwrap();
    fs::write(&paths[3], FileHeader::CURRENT.to_bytes()).unwrap();
    assert_eq!(open(&paths, &|_| ()).unwrap().ops.len(), 2);
}

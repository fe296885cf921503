//! Our reading of line tables against each interpreter's own.
#![cfg(target_os = "linux")]

use std::env;
use std::process::Command;
use streamscope_cpython::layout::Layout;
use streamscope_cpython::lines::Lines;

#[test]
fn every_instruction_has_the_line_that_python_gives_it() {
    for python in env::split_paths(&env::var_os("TEST_PYTHONS").unwrap_or("python3".into())) {
        let program = include_str!("line_tables.py");
        let output = Command::new(&python).args(["-c", program]).output();
        let output = String::from_utf8(output.unwrap().stdout).unwrap();
        let (version, codes) = output.split_once('\n').unwrap();
        let layout = Layout::of(version, false).unwrap();
        assert!(codes.lines().count() > 100);
        for code in codes.lines() {
            let mut words = code.split(' ');
            let first_line = words.next().unwrap().parse().unwrap();
            let table = words.next().unwrap().split_terminator(',');
            let table = Vec::from_iter(table.map(|byte| byte.parse::<u8>().unwrap()));
            let lines = Lines::parse(&table, first_line, &layout);
            for (offset, line) in words.map(|pair| pair.split_once(':').unwrap()) {
                let ours = lines.at(offset.parse().unwrap());
                assert_eq!(ours.to_string(), line, "{python:?}: {code}");
            }
        }
    }
}

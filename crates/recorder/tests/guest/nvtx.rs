//! NVTX, from a C program built with NVIDIA's headers.

use crate::recording::{Recording, output_of, source};
use std::collections::HashMap;
use std::process::Command;
use streamscope_format::{Argument, Record, Value, settings};

fn record(program_source: &str, window: Option<&str>) -> Recording {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    let mut compiler = Command::new("cc");
    compiler
        .arg("-I")
        .arg(std::env::var_os("TEST_NVTX_INCLUDE").unwrap());
    output_of(
        compiler
            .arg(source(program_source))
            .args(["-pthread", "-ldl", "-o"])
            .arg(&program),
    );
    Recording::of(Command::new(program).envs(window.map(|name| (settings::NVTX_RANGE, name))))
}

/// In the order of their times: `+` begins a range, `-` ends one, and `!` is a mark.
fn events(recording: &Recording) -> String {
    let label = |domain, name| format!("{}/{}", recording.text(domain), recording.text(name));
    let value = |Argument { name, value }: &Argument| match *value {
        Value::Text(text) => format!("[{}={}]", recording.text(*name), recording.text(text)),
        _ => format!("[{}={value:?}]", recording.text(*name)),
    };
    let values = |arguments: &[Argument]| arguments.iter().map(value).collect::<String>();
    let mut labels = HashMap::new();
    for record in &recording.records {
        if let Record::RangeBegin {
            key, name, domain, ..
        } = *record
        {
            labels.insert(key, label(domain, name));
        }
    }
    let mut events: Vec<(i64, String)> = (recording.records.iter())
        .filter_map(|record| match *record {
            Record::RangeBegin {
                key,
                time_ns,
                ref arguments,
                ..
            } => Some((time_ns, format!("+{}{}", labels[&key], values(arguments)))),
            Record::RangeEnd {
                key,
                time_ns,
                ref arguments,
            } => Some((time_ns, format!("-{}{}", labels[&key], values(arguments)))),
            Record::Mark {
                name,
                domain,
                time_ns,
                ..
            } => Some((time_ns, format!("!{}", label(domain, name)))),
            _ => None,
        })
        .collect();
    events.sort_by_key(|&(time_ns, _)| time_ns);
    events
        .into_iter()
        .map(|(_, event)| event)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
#[ignore = "needs NVTX's headers in TEST_NVTX_INCLUDE"]
fn every_form_of_range_mark_and_name_is_recorded() {
    let recording = record("programs/nvtx.c", None);
    assert_eq!(
        events(&recording),
        "+/run +/größe !/early -/größe +/loading +/brief -/brief +solver/step +/ascii\
         [category=Integer(4)][color=#00b976][payload=Integer(-5)] !solver/wide \
         +solver/ascii -solver/ascii -/loading -solver/step -/ascii !/ !/ -/run"
    );
    let names: HashMap<u32, &str> = (recording.records.iter())
        .filter_map(|record| match record {
            Record::Thread { id, name, .. } => Some((*id, name.as_str())),
            _ => None,
        })
        .collect();
    assert_eq!(names, HashMap::from([(1, "trainer"), (2, "loader")]));
}

#[test]
#[ignore = "needs NVTX's headers in TEST_NVTX_INCLUDE"]
fn a_window_keeps_the_ranges_that_reach_into_it() {
    assert_eq!(
        events(&record("programs/nvtx.c", Some("step"))),
        "+/run +/loading +solver/step +/ascii\
         [category=Integer(4)][color=#00b976][payload=Integer(-5)] !solver/wide +solver/ascii -solver/ascii -/loading \
         -solver/step -/ascii -/run"
    );
}

#[test]
#[ignore = "needs NVTX's headers in TEST_NVTX_INCLUDE"]
fn ranges_do_not_pile_up_before_cuda_starts() {
    let recording = record("programs/nvtx_flood.c", None);
    let events = events(&recording);
    assert_eq!(events.matches("+/early -/early").count(), 100_000);
    assert!(events.ends_with("-/early +/open !/late -/open"));
    let notice = "some NVTX ranges from before CUDA started are missing, as there were too many";
    assert!(recording.limitations().contains(&notice));
}

#[test]
#[ignore = "needs NVTX's headers in TEST_NVTX_INCLUDE"]
fn payloads_end_ranges_and_give_them_values() {
    let collective = "[communicator=Integer(77)][rank=Integer(-3)][reduction=max]";
    assert_eq!(
        events(&record("programs/nvtx_payloads.c", None)),
        format!(
            "+ring/init -ring/init{collective} +ring/reduce{collective} +ring/step[loss=Real(0.5)] -ring/step \
             -ring/reduce +ring/step[loss=Real(0.5)] -ring/step[communicator=Integer(77)] !/"
        )
    );
}

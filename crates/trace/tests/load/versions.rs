//! Chunks of version 1, alone and among later ones.

use crate::recording::*;
use streamscope_trace::Trace;

/// A process with one call, in the bytes that version 1 wrote.
fn version_1_process() -> Vec<u8> {
    let records: [&[u8]; 7] = [
        b"\x03\x07\x01\x05alpha\x00\x00\x00\x00\x00", // Process 7
        b"\x05\x01\x06cuInit",                        // String 1
        b"\x06\x01\x03app\x00",                       // Module 1
        b"\x07\x01\x00\x00\x01\x10",                  // Stack 1, at app+0x10
        b"\x08\x00\x04H200",                          // Device 0, with no UUID
        b"\x11\x01\x00\x04",                          // Mark at 2 ns, with no arguments
        b"\x00\x01\x00\x01\x01\x00\x00\x02\x0a\x14",  // Call from 5 to 15 ns
    ];
    let records = records.concat();
    let section = [1, records.len() as u32].map(u32::to_le_bytes).concat();
    let mut writer = ChunkWriter::new(1).unwrap();
    let chunk = writer.frame(ChunkKind::VERSION_1_RECORDS, &[section, records].concat());
    [&FileHeader { version: 1 }.to_bytes(), &chunk.unwrap()[..]].concat()
}

fn symbols() -> Vec<u8> {
    let main = Symbol {
        function: "main".into(),
        file: "app.cu".into(),
        line: 12,
    };
    let addresses = vec![AddressSymbols {
        address: 0x10,
        frames: vec![main],
    }];
    launcher([Record::Symbols {
        path: "app".into(),
        build_id: Vec::new(),
        addresses,
    }])
    .concat()
}

fn first_line(trace: &Trace) -> Option<u32> {
    Some(trace.stacks.site(trace.calls.first()?.stack)?.line)
}

#[test]
fn symbols_and_processes_of_version_2_can_be_appended_to_a_file_of_version_1() {
    let mut newer = Recording::new();
    newer.launch("k", &[]);
    let trace = load(
        &[
            version_1_process(),
            newer.exit().framed(2).concat(),
            symbols(),
        ]
        .concat(),
    );
    assert_eq!(trace.losses.damaged_bytes, 0);
    assert!(trace.processes.iter().map(|p| p.pid).eq([7, 100]));
    let call = trace.calls.raw[0];
    assert_eq!(
        (trace.name(call.name), call.start_ns, call.end_ns),
        ("cuInit", 5, 15)
    );
    assert_eq!(
        (trace.slices.raw[0].start_ns, &*trace.devices.raw[0].name),
        (2, "H200")
    );
    assert_eq!(
        (first_line(&trace), op_names(&trace)),
        (Some(12), vec!["k"])
    );
}

#[test]
fn a_file_cut_before_the_end_of_its_symbols_says_that_it_lacks_them() {
    let whole = [version_1_process(), symbols()].concat();
    for length in version_1_process().len()..=whole.len() {
        let trace = load(&whole[..length]);
        assert_eq!(trace.all(|c| c.symbols), length == whole.len());
        assert_eq!(first_line(&trace).is_some(), length == whole.len());
    }
}

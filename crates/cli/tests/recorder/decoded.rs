//! What the recorder wrote, as text that is the same from run to run and from capture to capture.

use crate::guest::{Guest, TRACE};
use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;
use streamscope_format::{Action, Api, Chunks, FileHeader, Memory, Record, Sections, Work};

/// Numbers from here up are addresses or handles, whatever their field.
const FIRST_ADDRESS: u64 = 1 << 40;
/// From here up lie the addresses that the recorder makes up for arrays.
const FIRST_IN_ARRAY: u64 = 1 << 60;
/// Ids whose values say nothing to a reader.
const HIDDEN_FIELDS: [&str; 5] = ["number:", "stack:", "function:", "token:", "span_key:"];
const DEFAULT_VALUES: [&str; 4] = ["0", "false", "None", "[]"];

pub fn records(trace: &Path) -> Vec<Record> {
    let file = std::fs::read(trace).unwrap();
    FileHeader::parse(&file).unwrap();
    let mut records = Vec::new();
    for chunk in Chunks::new(&file[FileHeader::BYTES..]).map(Result::unwrap) {
        for section in Sections::new(chunk.kind, &chunk.decompress().unwrap()) {
            records.extend(section.unwrap().records().map(Result::unwrap));
        }
    }
    records
}

#[derive(Default)]
struct Names {
    strings: HashMap<u32, String>,
    allocations: Vec<(Range<u64>, Memory)>,
    others: HashMap<u64, usize>,
    last_other: usize,
}

impl Names {
    fn learn(&mut self, action: &Action) {
        match action {
            &Action::Alloc {
                address,
                bytes,
                memory,
                ..
            }
            | &Action::Map {
                address,
                bytes,
                memory,
                ..
            } => self.allocations.push((address..address + bytes, memory)),
            &Action::Enqueue {
                work:
                    Work::Alloc {
                        address,
                        bytes,
                        on_host,
                    },
                ..
            } => self.allocations.push((
                address..address + bytes,
                if on_host {
                    Memory::Pinned
                } else {
                    Memory::Device
                },
            )),
            // The driver may or may not reuse a handle.
            Action::CreateEvent {
                event,
                shared: false,
            } => drop(self.others.remove(event)),
            _ => {}
        }
    }

    /// An address is named by its allocation's kind and size, as in `Device4096+16`, or else numbered.
    fn of_address(&mut self, address: u64) -> String {
        if address >= FIRST_IN_ARRAY {
            return format!("array:{:x}", address - FIRST_IN_ARRAY);
        }
        if let Some((range, memory)) = self
            .allocations
            .iter()
            .rfind(|(range, _)| range.contains(&address))
        {
            return format!(
                "{memory:?}{}+{}",
                range.end - range.start,
                address - range.start
            );
        }
        let number = self.others.entry(address).or_insert_with(|| {
            self.last_other += 1;
            self.last_other
        });
        format!("#{number}")
    }

    /// Its `Debug` text, without the fields that have their default value.
    fn text(&mut self, value: &impl Debug) -> String {
        let debug = format!("{value:?}");
        let (mut tokens, mut words) = (
            debug.split(' ').map(|token| token.trim_end_matches(',')),
            Vec::new(),
        );
        while let Some(token) = tokens.next() {
            if !token.ends_with(':') {
                words.push(token.to_owned());
                continue;
            }
            let value = tokens.next().unwrap();
            if !HIDDEN_FIELDS.contains(&token) && !DEFAULT_VALUES.contains(&value) {
                words.push(
                    token.to_owned()
                        + &match value.parse() {
                            Ok(id) if token == "name:" => self.strings[&(id as u32)].clone(),
                            Ok(address) if token == "address:" || address >= FIRST_ADDRESS => {
                                self.of_address(address)
                            }
                            _ => value.to_owned(),
                        },
                );
            }
        }
        let text = words
            .join(" ")
            .replace("{ ", "{")
            .replace(" }", "}")
            .replace(" {", "{");
        ["Node{", "NodeUpdate{"]
            .into_iter()
            .fold(text, |text, item| {
                text.replace(item, &format!("\n    {item}"))
            })
    }
}

impl Guest {
    /// A line for each definition and call of the latest run. Runtime calls show when they fail.
    pub fn decoded(&self) -> String {
        let (records, mut names) = (records(&self.path(TRACE)), Names::default());
        let (mut definitions, mut calls) = (String::new(), String::new());
        for record in &records {
            if let Record::String { id, text } = record {
                names.strings.insert(*id, text.clone());
            }
        }
        for record in &records {
            match record {
                Record::Context { .. } | Record::Stream(_) => {
                    definitions += &format!("{}\n", names.text(record))
                }
                Record::Variable {
                    name,
                    address,
                    bytes,
                    ..
                } => {
                    names
                        .allocations
                        .push((*address..address + bytes, Memory::Device));
                    calls += &format!("variable {} of {bytes} bytes\n", names.strings[name]);
                }
                Record::Call(call) if call.api == Api::Driver || call.result != 0 => {
                    names.learn(&call.action);
                    let outcome = match (call.result, &call.action) {
                        (0, Action::None) => String::new(),
                        (0, action) => format!(" {}", names.text(action)),
                        (status, _) => format!(" failed with {status}"),
                    };
                    calls += &format!("{}{outcome}\n", names.strings[&call.name]);
                }
                _ => {}
            }
        }
        let lines: Vec<_> = definitions
            .lines()
            .chain(calls.lines())
            .map(str::trim_end)
            .collect();
        lines.join("\n")
    }
}

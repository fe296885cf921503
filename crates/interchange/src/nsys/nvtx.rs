//! Ranges and marks, and what the profiler itself says through NVTX of Python's stacks and its GIL.

use super::database::{Database, Row};
use super::payloads::Schemas;
use super::pytorch::Label;
use super::samples::{Change, Sighting};
use super::{Importer, Result};
use crate::imported::tie_to_forward;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value as Json};
use std::borrow::Cow;
use streamscope_trace::names::is_user_python;
use streamscope_trace::*;

const COLUMNS: &str = "start! end eventType globalTid domainId text textId \
    jsonText jsonTextId binaryData category color \
    int64Value uint64Value int32Value uint32Value doubleValue floatValue";

/// Kinds of row. The second of each pair is from a text file of NVTX events.
const MARKS: [i64; 2] = [34, 65];
const RANGES: [i64; 8] = [35, 66, 37, 68, 59, 70, 60, 71];
const THREAD_NAME: i64 = 39;
const DOMAIN_NAME: i64 = 75;

const PYTHON_SAMPLES: &str = "Python Periodic Sampling";
const PYTHON_BACKTRACES: &str = "Python Backtrace on CUDA";
const GIL: &str = "GIL Trace";

/// What is no range of the program's.
#[derive(Default)]
pub struct Sightings {
    pub of_threads: Vec<Sighting>,
    /// Python's stack as a thread began a call.
    pub at_calls: Vec<(ThreadId, i64, StackId)>,
}

/// JSON has the fields of a schema that has a name under that name.
fn unwrapped(mut fields: Map<String, Json>) -> Map<String, Json> {
    let count = fields.len();
    match fields.values_mut().next() {
        Some(Json::Object(inner)) if count == 1 => std::mem::take(inner),
        _ => fields,
    }
}

fn python_stack(
    trace: &mut Trace,
    database: &Database,
    payload: &Map<String, Json>,
) -> Option<StackId> {
    let frames = payload.get("Frames")?.as_array()?.iter().rev();
    frames.fold(None, |caller, frame| {
        // JSON has a string's id, and a decoded blob its text.
        let text = |key: &str| frame[key].as_str().or(database.string(frame[key].as_i64()));
        let [function, file] = ["Function", "File"].map(|key| text(key).unwrap_or("?"));
        let line = frame["Line"].as_u64().and_then(|line| line.try_into().ok());
        let frame = Frame {
            function: trace.names.intern_ref(function),
            file: Some(trace.names.intern_ref(file)),
            line: line.unwrap_or(0),
            module: None,
            is_python: true,
            is_user: file != "?" && is_user_python(file),
        };
        Some(trace.stacks.push(caller, frame))
    })
}

fn value(trace: &mut Trace, json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::String(text) => Value::Text(trace.names.intern_ref(text)),
        // A hash keeps its bits and may turn negative, as in our own recordings.
        _ if let Some(number) = json.as_i64().or(json.as_u64().map(|n| n as i64)) => {
            Value::Integer(number)
        }
        _ if let Some(number) = json.as_f64() => Value::Real(Real(number)),
        _ => Value::Json(trace.names.intern(json.to_string().into())),
    }
}

/// Under the names that our recorder gives them.
fn attributes(trace: &mut Trace, row: &Row) -> [(&'static str, Option<Value>); 3] {
    let color = row.get::<i64>(11).filter(|&argb| argb != 0);
    let color = color.map(|argb| format!("#{:06x}", argb & 0xff_ffff));
    let integer = (12..16).find_map(|column| row.get(column));
    let real = (16..18).find_map(|column| row.real(column));
    let real = real
        .filter(|real| real.is_finite())
        .map(|real| Value::Real(Real(real)));
    [
        (
            "category",
            row.get(10).filter(|&id| id != 0).map(Value::Integer),
        ),
        (
            "color",
            color.map(|text| Value::Text(trace.names.intern(text.into()))),
        ),
        ("payload", integer.map(Value::Integer).or(real)),
    ]
}

impl<'a> Importer<'a> {
    /// It is in this column, or the next has its id.
    fn text<'r>(&self, row: &Row<'r>, column: usize) -> Option<Cow<'r, str>>
    where
        'a: 'r,
    {
        // The oldest versions write 0 and "" for null.
        let own = row.text(column).filter(|text| !text.is_empty());
        own.or_else(|| self.file.string(row.get(column + 1)).map(Cow::from))
    }

    fn payload(&self, row: &Row, schemas: &Schemas) -> Map<String, Json> {
        match self
            .text(row, 7)
            .and_then(|text| serde_json::from_str(&text).ok())
        {
            Some(Json::Object(fields)) => unwrapped(fields),
            _ => schemas.decode(self.file, row.bytes(9).unwrap_or_default()),
        }
    }

    /// By process and id. A domain's row need not come before its use.
    fn read_domains(&mut self) -> Result<FxHashMap<(u32, i64), NameId>> {
        let mut domains = FxHashMap::default();
        let columns = "eventType globalTid domainId text textId";
        self.file.each("NVTX_EVENTS", columns, |row| {
            if row.get(0) == Some(DOMAIN_NAME)
                && let Some(name) = self.text(row, 3)
            {
                let pid = row.get(1).map_or(0, super::places::pid_of);
                let name = self.trace.names.intern_ref(&name);
                domains.insert((pid, row.get(2).unwrap_or(0)), name);
            }
        })?;
        Ok(domains)
    }

    pub(super) fn read_nvtx(&mut self) -> Result<Sightings> {
        let (file, domains) = (self.file, self.read_domains()?);
        let (schemas, mut seen) = (Schemas::read(file)?, Sightings::default());
        let (mut sequences, mut unended, mut lacks_payloads) = (Vec::new(), Vec::new(), false);
        file.each("NVTX_EVENTS", COLUMNS, |row| {
            let sort = row.get(2).unwrap_or(RANGES[0]);
            let is_mark = MARKS.contains(&sort);
            if !is_mark && !RANGES.contains(&sort) && sort != THREAD_NAME {
                return;
            }
            let Some(start_ns) = row.time(0) else {
                return self.flawed_rows += 1;
            };
            let end_ns = row
                .time(1)
                .filter(|_| !is_mark)
                .unwrap_or(start_ns)
                .max(start_ns);
            let text = self.text(row, 5).unwrap_or_default();
            let payload = self.payload(row, &schemas);
            let trace = &mut self.trace;
            let thread = self.places.thread(trace, row.get(3));
            if sort == THREAD_NAME {
                return trace.threads[thread].name = text.into();
            }
            let (pid, id) = (
                row.get(3).map_or(0, super::places::pid_of),
                row.get(4).unwrap_or(0),
            );
            // The domain may have been made before the capture began.
            let unnamed = || trace.names.intern(format!("domain {id}").into());
            let domain =
                (id != 0).then(|| domains.get(&(pid, id)).copied().unwrap_or_else(unnamed));
            let mut see = |time_ns, change| seen.of_threads.push((thread, time_ns, change));
            match domain.map(|domain| trace.name(domain)) {
                Some(GIL) => {
                    let change = match text.starts_with("Waiting") {
                        true => Change::WaitsForGil,
                        false => Change::HoldsGil,
                    };
                    see(start_ns, change(true));
                    return see(end_ns, change(false));
                }
                Some(name @ (PYTHON_SAMPLES | PYTHON_BACKTRACES)) => {
                    let is_sample = name == PYTHON_SAMPLES;
                    let state = payload.get("Thread state").and_then(Json::as_str);
                    let is_asleep = state.is_some_and(|state| state != "Running");
                    match python_stack(trace, file, &payload) {
                        Some(stack) if is_sample => {
                            see(start_ns, Change::Python { stack, is_asleep })
                        }
                        Some(stack) => seen.at_calls.push((thread, start_ns, stack)),
                        None => lacks_payloads |= payload.is_empty(),
                    }
                    return;
                }
                Some("NCCL") => lacks_payloads |= payload.is_empty() && text.contains("Reduce"),
                _ => {}
            }
            let label = Label::of(&text);
            sequences.push(label.sequence);
            let slice = add_slice(trace, thread, label, start_ns..end_ns, (row, payload));
            trace.slices[slice].domain = domain;
            unended.extend((!is_mark && row.time(1).is_none()).then_some(slice));
        })?;
        let end_ns = self.trace.end_ns();
        (unended.into_iter()).for_each(|slice| self.trace.slices[slice].end_ns = end_ns);
        tie_to_forward(&mut self.trace, sequences);
        if lacks_payloads {
            let text = "the file lacks NVTX's payloads, which hold the sizes of collectives and Python's stacks: add `--include-json=true` to `nsys export`";
            self.trace.add_notice(NoticeKind::Limitation, text);
        }
        Ok(seen)
    }
}

fn add_slice(
    trace: &mut Builder,
    thread: ThreadId,
    label: Label,
    span: std::ops::Range<i64>,
    (row, payload): (&Row, Map<String, Json>),
) -> SliceId {
    let shapes = (label.shapes).map(|json| Value::Json(trace.names.intern(json.into())));
    let known = attributes(trace, row)
        .into_iter()
        .chain([(INPUT_SHAPES, shapes)]);
    let mut values = Vec::from_iter(known.filter_map(|(name, value)| Some((name, value?))));
    values.extend(
        payload
            .iter()
            .map(|(name, json)| (name.as_str(), value(trace, json))),
    );
    let arguments = Vec::from_iter(values.into_iter().map(|(name, value)| Argument {
        name: trace.names.intern_ref(name),
        value,
    }));
    let name = trace.names.intern_ref(label.name);
    let slice = trace.add_slice(thread, label.kind, name, span);
    trace.slices[slice].arguments = trace.add_arguments(&arguments);
    slice
}

//! Writes a timeline as JSON, one event to a line.

use super::micros;
use crate::Source;
use crate::timeline::{self, Arg, Event, Flow, Group, Sink, Slice, Track, TrackId, Value};
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};

pub fn export(source: Source, out: impl Write) -> io::Result<()> {
    let mut json = Json {
        out: BufWriter::with_capacity(1 << 18, out),
        separator: b"\n",
    };
    json.header(source)?;
    timeline::write(source, &mut json)?;
    json.out.write_all(b"\n]}\n")?;
    json.out.flush()
}

struct Json<W> {
    out: W,
    separator: &'static [u8],
}

impl<W: Write> Json<W> {
    fn header(&mut self, source: Source) -> io::Result<()> {
        let trace = source.trace;
        self.out.write_all(br#"{"schemaVersion":1"#)?;
        let processes = trace.processes.keys().filter(|&id| source.has_process(id));
        let ranks: BTreeSet<_> = processes.map(|id| source.trace.rank_of(id)).collect();
        if let (Some(rank), 1) = (ranks.first(), ranks.len()) {
            // HolisticTraceAnalysis looks for the rank with a pattern that needs the space.
            write!(self.out, r#","distributedInfo":{{"rank": {rank}}}"#)?;
        }
        let devices = trace
            .devices
            .iter()
            .filter(|device| source.has_process(device.process));
        let devices = BTreeMap::from_iter(devices.map(|device| (device.ordinal, device)));
        let devices = devices
            .into_values()
            .map(|device| match device.multiprocessors {
                None => json!({ "id": device.ordinal, "name": device.name }),
                Some(each) => json!({
                    "id": device.ordinal,
                    "name": device.name,
                    "numSms": each.count,
                    "computeMajor": each.compute_capability[0],
                    "computeMinor": each.compute_capability[1],
                    "maxThreadsPerMultiprocessor": each.threads,
                    "regsPerMultiprocessor": each.registers,
                    "sharedMemPerMultiprocessor": each.shared_bytes,
                }),
            });
        self.field("deviceProperties", &devices.collect::<Vec<_>>())?;
        self.field("displayTimeUnit", "ns")?;
        self.field("baseTimeNanoseconds", &trace.run.unix_ns)?;
        let ours = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "command": trace.run.command,
            "truncated": trace.losses.truncated,
            "dropped_records": trace.losses.dropped_records,
        });
        self.field("streamscope", &ours)?;
        self.out.write_all(b",\n\"traceEvents\":[")
    }

    /// Keys are our own, and need no escapes.
    fn key(&mut self, before: &[u8], key: &str) -> io::Result<()> {
        [before, b"\"", key.as_bytes(), b"\":"]
            .iter()
            .try_for_each(|part| self.out.write_all(part))
    }

    fn field(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
        self.key(b",", key)?;
        Ok(serde_json::to_writer(&mut self.out, value)?)
    }

    fn time(&mut self, key: &str, ns: i64) -> io::Result<()> {
        self.key(b",", key)?;
        micros::write(&mut self.out, ns)
    }

    fn open(&mut self, phase: &str, name: &str, track: TrackId, time_ns: i64) -> io::Result<()> {
        self.out
            .write_all(std::mem::replace(&mut self.separator, b",\n"))?;
        self.key(b"{", "ph")?;
        serde_json::to_writer(&mut self.out, phase)?;
        // HolisticTraceAnalysis refuses a whole file over one empty name.
        self.field("name", if name.is_empty() { "(unnamed)" } else { name })?;
        self.field("pid", &track.pid)?;
        self.field("tid", &track.tid)?;
        self.time("ts", time_ns)
    }

    fn close_with<'a>(&mut self, args: impl IntoIterator<Item = &'a Arg<'a>>) -> io::Result<()> {
        self.out.write_all(br#","args":{"#)?;
        let mut before: &[u8] = b"";
        for (key, value) in args {
            if let Some(value) = value {
                self.out.write_all(std::mem::replace(&mut before, b","))?;
                serde_json::to_writer(&mut self.out, key)?;
                self.out.write_all(b":")?;
                serde_json::to_writer(&mut self.out, value)?;
            }
        }
        self.out.write_all(b"}}")
    }

    fn metadata(
        &mut self,
        of: &str,
        track: TrackId,
        name: &str,
        order: u32,
        args: &[Arg],
    ) -> io::Result<()> {
        self.open("M", &format!("{of}_name"), track, 0)?;
        self.close_with([("name", Some(Value::Text(name)))].iter().chain(args))?;
        self.open("M", &format!("{of}_sort_index"), track, 0)?;
        self.close_with(&[("sort_index", Some(Value::Integer(order.into())))])
    }

    /// Either end of an arrow binds to the slice around its time.
    fn flow(&mut self, phase: &str, slice: Slice, flow: Flow) -> io::Result<()> {
        self.open(phase, flow.category, slice.track, slice.start_ns)?;
        self.field("cat", flow.category)?;
        self.field("id", &flow.id)?;
        if phase == "f" {
            self.field("bp", "e")?;
        }
        self.out.write_all(b"}")
    }
}

impl<W: Write> Sink for Json<W> {
    fn group(&mut self, group: &Group) -> io::Result<()> {
        let track = TrackId {
            pid: group.pid,
            tid: 0,
        };
        self.metadata("process", track, group.name, group.order, group.args)
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        self.metadata("thread", track.id, track.name, track.order, track.args)
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        let slice = event.slice;
        self.open(
            if event.is_instant { "i" } else { "X" },
            event.name,
            slice.track,
            slice.start_ns,
        )?;
        if event.is_instant {
            self.field("s", "t")?;
        } else {
            self.time("dur", slice.end_ns - slice.start_ns)?;
        }
        self.field("cat", event.category)?;
        self.close_with(event.args)?;
        event
            .flow_out
            .map_or(Ok(()), |flow| self.flow_from(slice, flow))?;
        event
            .flows_in
            .iter()
            .try_for_each(|&flow| self.flow("f", slice, flow))
    }

    fn flow_from(&mut self, slice: Slice, flow: Flow) -> io::Result<()> {
        self.flow("s", slice, flow)
    }

    fn reading(&mut self, pid: u32, name: &str, time_ns: i64, value: f64) -> io::Result<()> {
        self.open("C", name, TrackId { pid, tid: 0 }, time_ns)?;
        self.close_with(&[("value", Some(Value::Real(value)))])
    }
}

//! Perfetto's protobuf format: one sequence of track events, with each string written once.

mod messages;

use crate::Source;
use crate::timeline::{self, Arg, Event, Flow, Group, Sink, Slice, Track, TrackId, Value};
use messages::*;
use rustc_hash::FxHashMap;
use std::io::{self, BufWriter, Write};

pub fn export(source: Source, out: impl Write) -> io::Result<()> {
    let mut packets = Packets {
        out: BufWriter::with_capacity(1 << 18, out),
        encoded: Vec::new(),
        uuids: FxHashMap::default(),
        counters: FxHashMap::default(),
        categories: Strings::default(),
        names: Strings::default(),
        arg_names: Strings::default(),
        arg_values: Strings::default(),
    };
    packets.write(TracePacket {
        sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED,
        first_packet_on_sequence: true,
        ..Default::default()
    })?;
    timeline::write(source, &mut packets)?;
    packets.out.flush()
}

struct Packets<W> {
    out: W,
    encoded: Vec<u8>,
    /// By `pid` and, unless it is a group's, `tid`. Small numbers keep the packets short.
    uuids: FxHashMap<(u32, Option<u32>), u64>,
    /// By `pid` and name. Their numbers count down from the greatest, and so meet no other.
    counters: FxHashMap<(u32, Box<str>), u64>,
    categories: Strings,
    names: Strings,
    arg_names: Strings,
    arg_values: Strings,
}

#[derive(Default)]
struct Strings {
    iids: FxHashMap<Box<str>, u64>,
    unwritten: Vec<InternedString>,
}

impl Strings {
    fn iid(&mut self, text: &str) -> u64 {
        self.iids.get(text).copied().unwrap_or_else(|| {
            let iid = self.iids.len() as u64 + 1;
            self.iids.insert(text.into(), iid);
            self.unwritten.push(InternedString {
                iid,
                text: text.into(),
            });
            iid
        })
    }
}

impl<W: Write> Packets<W> {
    fn write(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket {
            trusted_packet_sequence_id: 1,
            ..packet
        };
        self.encoded.clear();
        prost::encoding::message::encode(TRACE_PACKET, &packet, &mut self.encoded);
        self.out.write_all(&self.encoded)
    }

    fn write_track(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.write(TracePacket {
            track_descriptor: Some(track),
            ..Default::default()
        })
    }

    fn write_event(&mut self, track: TrackId, time_ns: i64, event: TrackEvent) -> io::Result<()> {
        let interned = InternedData {
            event_categories: std::mem::take(&mut self.categories.unwritten),
            event_names: std::mem::take(&mut self.names.unwritten),
            debug_annotation_names: std::mem::take(&mut self.arg_names.unwritten),
            debug_annotation_string_values: std::mem::take(&mut self.arg_values.unwritten),
        };
        let track_uuid = self.uuid(track.pid, Some(track.tid));
        self.write(TracePacket {
            timestamp: Some(time_ns.max(0) as u64),
            track_event: Some(TrackEvent {
                track_uuid,
                ..event
            }),
            interned_data: (interned != InternedData::default()).then_some(interned),
            sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE,
            ..Default::default()
        })
    }

    fn uuid(&mut self, pid: u32, tid: Option<u32>) -> u64 {
        let next = self.uuids.len() as u64 + 1;
        *self.uuids.entry((pid, tid)).or_insert(next)
    }

    fn annotation(&mut self, &(name, value): &Arg) -> Option<DebugAnnotation> {
        let mut string = |text: &str| AnnotationValue::StringIid(self.arg_values.iid(text));
        let value = match value? {
            Value::Flag(flag) => AnnotationValue::Bool(flag),
            Value::Integer(integer) => AnnotationValue::Int(integer),
            Value::Real(real) => AnnotationValue::Double(real),
            Value::Text(text) => string(text),
            Value::Extent(extent) => string(&format!("{extent:?}")),
            Value::Words(words) => string(&words.join(" ")),
            Value::Json(json) => string(json.get()),
        };
        Some(DebugAnnotation {
            name_iid: self.arg_names.iid(name),
            value: Some(value),
        })
    }
}

impl<W: Write> Sink for Packets<W> {
    fn group(&mut self, group: &Group) -> io::Result<()> {
        let mut track = TrackDescriptor {
            uuid: self.uuid(group.pid, None),
            ..Default::default()
        };
        if group.is_device {
            track.name = group.name.into();
            track.child_ordering = CHILD_ORDERING_EXPLICIT;
        } else {
            track.process = Some(ProcessDescriptor {
                pid: group.pid as i32,
                process_name: group.name.into(),
            });
        }
        self.write_track(track)
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        let TrackId { pid, tid } = track.id;
        let mut descriptor = TrackDescriptor {
            uuid: self.uuid(pid, Some(tid)),
            ..Default::default()
        };
        if track.is_thread {
            descriptor.thread = Some(ThreadDescriptor {
                pid: pid as i32,
                tid: tid.into(),
                thread_name: track.name.into(),
            });
        } else {
            descriptor.name = track.name.into();
            descriptor.parent_uuid = self.uuid(pid, None);
            descriptor.sibling_order_rank = track.order as i32;
        }
        self.write_track(descriptor)
    }

    /// A slice's end follows its begin at once: Perfetto sorts by time, and keeps ties in order.
    fn event(&mut self, event: &Event) -> io::Result<()> {
        let Slice {
            track,
            start_ns,
            end_ns,
        } = event.slice;
        let begin = TrackEvent {
            r#type: if event.is_instant {
                TYPE_INSTANT
            } else {
                TYPE_SLICE_BEGIN
            },
            category_iids: vec![self.categories.iid(event.category)],
            name_iid: self.names.iid(event.name),
            debug_annotations: event
                .args
                .iter()
                .filter_map(|arg| self.annotation(arg))
                .collect(),
            flow_ids: event.flow_out.iter().map(|flow| flow.id).collect(),
            terminating_flow_ids: event.flows_in.iter().map(|flow| flow.id).collect(),
            ..Default::default()
        };
        self.write_event(track, start_ns, begin)?;
        if event.is_instant {
            return Ok(());
        }
        self.write_event(
            track,
            end_ns,
            TrackEvent {
                r#type: TYPE_SLICE_END,
                ..Default::default()
            },
        )
    }

    /// A written slice takes no more arrows, so this one leaves from an instant at its end.
    fn flow_from(&mut self, slice: Slice, flow: Flow) -> io::Result<()> {
        let instant = TrackEvent {
            r#type: TYPE_INSTANT,
            category_iids: vec![self.categories.iid(flow.category)],
            name_iid: self.names.iid("event reached"),
            flow_ids: vec![flow.id],
            ..Default::default()
        };
        self.write_event(slice.track, slice.end_ns, instant)
    }

    fn reading(&mut self, pid: u32, name: &str, time_ns: i64, value: f64) -> io::Result<()> {
        let fresh = u64::from(u32::MAX) - self.counters.len() as u64;
        let track_uuid = *self.counters.entry((pid, name.into())).or_insert(fresh);
        if track_uuid == fresh {
            let parent_uuid = self.uuid(pid, None);
            self.write_track(TrackDescriptor {
                uuid: track_uuid,
                name: name.into(),
                parent_uuid,
                counter: Some(CounterDescriptor {}),
                ..Default::default()
            })?;
        }
        self.write(TracePacket {
            timestamp: Some(time_ns.max(0) as u64),
            track_event: Some(TrackEvent {
                r#type: TYPE_COUNTER,
                track_uuid,
                double_counter_value: Some(value),
                ..Default::default()
            }),
            ..Default::default()
        })
    }
}

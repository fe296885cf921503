"""Reads a Perfetto trace with Perfetto's own protobuf classes, by the rules of its trace processor."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from tool import expect


class Slice(NamedTuple):
    category: str
    name: str
    start_ns: int
    end_ns: int
    args: dict[str, Any]


def read(path: Path) -> list[Slice]:
    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    expect("bytes in fields that Perfetto knows", trace.ByteSize(), size)

    strings: dict[str, dict[int, str]] = defaultdict(dict)
    tracks, counters = {0}, set()
    events = []
    for packet in trace.packet:
        for field, entries in packet.interned_data.ListFields():
            is_value = field.name == "debug_annotation_string_values"
            strings[field.name].update((entry.iid, entry.str.decode() if is_value else entry.name) for entry in entries)
        if packet.HasField("track_descriptor"):
            expect("the parent track is declared", packet.track_descriptor.parent_uuid in tracks, True)
            tracks.add(packet.track_descriptor.uuid)
            if packet.track_descriptor.HasField("counter"):
                counters.add(packet.track_descriptor.uuid)
        if packet.HasField("track_event"):
            expect("the track is declared", packet.track_event.track_uuid in tracks, True)
            events.append((packet.timestamp, packet.track_event))

    def slice_of(event: Any, start_ns: int, end_ns: int) -> Slice:
        args = {}
        for annotation in event.debug_annotations:
            kind = annotation.WhichOneof("value")
            value = getattr(annotation, kind)
            if kind == "string_value_iid":
                value = strings["debug_annotation_string_values"][value]
            args[strings["debug_annotation_names"][annotation.name_iid]] = value
        category = strings["event_categories"][event.category_iids[0]]
        return Slice(category, strings["event_names"][event.name_iid], start_ns, end_ns, args)

    slices = []
    begun = defaultdict(list)
    for time_ns, event in sorted(events, key=lambda pair: pair[0]):
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            begun[event.track_uuid].append((event, time_ns))
        elif event.type == TrackEvent.TYPE_SLICE_END:
            begin, start_ns = begun[event.track_uuid].pop()
            slices.append(slice_of(begin, start_ns, time_ns))
        elif event.type == TrackEvent.TYPE_COUNTER:
            expect("the track is a counter's", event.track_uuid in counters, True)
            expect("a reading has a value", event.HasField("double_counter_value"), True)
        else:
            slices.append(slice_of(event, time_ns, time_ns))
    expect("slices that never end", sum(map(len, begun.values())), 0)
    tails = sorted(flow for _, event in events for flow in event.flow_ids)
    expect("heads of arrows", sorted(flow for _, event in events for flow in event.terminating_flow_ids), tails)
    return slices

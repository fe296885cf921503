//! One span in words.

use super::{Sheet, pace, site};
use crate::index::{Item, Model, Role, process_name, state_name};
use crate::scene::exact_time;
use streamscope_analysis::Launcher;
use streamscope_analysis::occupancy::Fits;
use streamscope_trace::units::{bytes, duration, printable};
use streamscope_trace::{
    Access, AllocationId, Api, CallId, EventId, Evidence, HostEventKind, INPUT_SHAPES, Memory,
    Mode, OpId, Outcome, SliceId, SliceKind, Timing, Trace, Value, WorkKind,
};

const MOST_ACCESSES: usize = 24;
const MOST_ARGUMENTS: usize = 24;

pub fn sheet(model: Model, item: Item) -> Sheet {
    let trace = model.trace;
    let mut sheet = Sheet::new(tag(model, item), model.name(item));
    sheet.fact("duration", length(model, item));
    // What explains it comes before where and when it was.
    match item {
        Item::Op(op) => {
            add_launcher(trace, model.analysis.launchers.of_op(trace, op), &mut sheet);
            pace::add_collective(model, op, &mut sheet);
        }
        Item::Step(index) => pace::add_step(model, index, &mut sheet),
        Item::Stretch(index) => pace::add_stretch(model, index, &mut sheet),
        Item::Predicted(index) => {
            let prediction = model.prediction.into_iter();
            for (prediction, original) in prediction.map(|p| (p, p.spans[index].original)) {
                let real_ns = prediction.real.end - prediction.real.start;
                let real_ns = original.map_or(real_ns, |real| model.extent(real).duration_ns());
                sheet.fact("in the run", duration(real_ns));
                sheet.explanation = Some(printable(&prediction.sentence).into());
            }
        }
        _ => {}
    }
    add_waits(model, item, &mut sheet);
    sheet.fact("start", exact_time(model.extent(item).start_ns));
    let lane = &model.timeline.lanes[model.lane_of(item)];
    let mut place = match lane.note.as_str() {
        "" => lane.title.clone(),
        note => format!("{} ({note})", lane.title),
    };
    if model.timeline.has_several_processes() {
        place += &format!(" of {}", process_name(trace, lane.process));
    }
    sheet.fact("on", place);
    match item {
        Item::Stretch(_) => return sheet,
        Item::Op(op) => add_operation(trace, op, &mut sheet),
        Item::Sampled(index) => {
            let sampled = &model.timeline.sampled[index];
            if sampled.role != Role::States {
                sheet.fact("first seen", state_name(sampled.state));
            }
        }
        Item::Projection(index) => {
            add_slice(
                trace,
                model.annotations.projections[index].slice,
                &mut sheet,
            );
        }
        Item::Call(call) => add_call(trace, call, &mut sheet),
        Item::Range(slice) => add_slice(trace, slice, &mut sheet),
        Item::HostEvent(event) => {
            if let HostEventKind::CpuAccess { address, .. } = trace.host_events[event].kind {
                sheet.fact("address", format!("{address:#x}"));
            }
        }
        _ => {}
    }
    sheet.excerpt(trace, model.stack(item), "", 2);
    sheet.set_stack(trace, model.stack(item));
    sheet
}

fn tag(model: Model, item: Item) -> &'static str {
    let trace = model.trace;
    match item {
        Item::Call(call) if trace.calls[call].api == Api::Driver => "driver call",
        Item::Call(_) => "runtime call",
        Item::Op(op) => match trace.work(op).kind {
            WorkKind::Kernel(_) => "kernel",
            WorkKind::Graph => "graph",
            WorkKind::Copy(_) => "copy",
            WorkKind::Memset { .. } => "memset",
            WorkKind::HostFunction => "host function",
            _ => "stream operation",
        },
        Item::Range(slice) => match trace.slices[slice].kind {
            SliceKind::Range => "range",
            SliceKind::Operator => "operator",
            SliceKind::Function => "Python function",
            SliceKind::Module => "module",
            SliceKind::GarbageCollection => "garbage collection",
            SliceKind::DataLoading => "data loading",
            SliceKind::OptimizerStep => "optimizer step",
            SliceKind::Compilation => "compilation",
            SliceKind::Other => "slice",
        },
        Item::Projection(i) if model.annotations.projections[i].is_backward => "backward pass of",
        Item::Projection(_) => "work launched by",
        Item::Sampled(i) if model.timeline.sampled[i].role == Role::States => "thread's state",
        Item::Sampled(_) => "sampled function",
        Item::Step(i) if model.annotations.steps.spans[i].is_on_device => "on the GPU",
        Item::Step(_) => "on the host",
        Item::Stretch(i) if model.usage.stretches[i].0.used.is_own_work() => "GPU busy",
        Item::Stretch(_) => "GPU idle",
        Item::Predicted(_) => "what if",
        Item::HostEvent(_) | Item::Wait(_) | Item::PathStep(_) => "host",
    }
}

fn length(model: Model, item: Item) -> String {
    let (trace, extent) = (model.trace, model.extent(item));
    let length = duration(extent.duration_ns());
    let process = model.timeline.lanes[model.lane_of(item)].process;
    let timing = match item {
        Item::Op(op) => trace.ops[op].timing,
        Item::Call(call) if trace.calls[call].outcome == Outcome::UNFINISHED => Timing::Running,
        _ => Timing::Timed,
    };
    match timing {
        Timing::Untimed => "untimed: it has no device time, and is drawn at its call".into(),
        Timing::Running => format!("unfinished after {length}, when the trace ends"),
        Timing::Timed if !trace.capabilities(process).true_timings => {
            format!("{length}, distorted by checking")
        }
        Timing::Timed => length,
    }
}

fn add_waits(model: Model, item: Item, sheet: &mut Sheet) {
    for wait in super::links::waits_of(model, item) {
        let stall = &model.analysis.waits.stalls[wait.stall as usize];
        let words = &model.annotations.words.stalls[wait.stall as usize];
        let length = duration(wait.end_ns - wait.start_ns);
        let culprit = wait.culprit.map(|culprit| model.name(culprit.into()));
        let culprit = culprit.unwrap_or(&words.waited_for);
        sheet.fact(
            "waited",
            format!("{length} for {culprit} ({})", stall.cause.id()),
        );
        sheet.fact("why", &words.explanation);
    }
}

fn add_launcher(trace: &Trace, launcher: Launcher, sheet: &mut Sheet) {
    for (label, slice) in [("operator", launcher.operator), ("module", launcher.module)] {
        if let Some(slice) = slice {
            sheet.fact(label, trace.name(trace.slices[slice].name));
        }
    }
    // An inner operator may have been recorded without its shapes.
    let mut outwards = std::iter::successors(launcher.operator, |&id| trace.slices[id].parent);
    let shapes = outwards.find_map(|id| {
        let mut arguments = trace.arguments_of(id).iter();
        arguments.find(|argument| trace.name(argument.name) == INPUT_SHAPES)
    });
    if let Some(Value::Json(shapes) | Value::Text(shapes)) = shapes.map(|shapes| shapes.value) {
        let shapes = trace.name(shapes);
        if shapes.contains(|c: char| c.is_ascii_digit()) {
            sheet.fact("input shapes", shapes);
        }
    }
    add_forward(trace, launcher.forward, sheet);
}

fn add_forward(trace: &Trace, forward: Option<SliceId>, sheet: &mut Sheet) {
    if let Some(forward) = forward.map(|forward| &trace.slices[forward]) {
        let place = site(trace, forward.stack).map_or(String::new(), |site| format!(" at {site}"));
        sheet.fact(
            "gradient of",
            format!("{}{place}", trace.name(forward.name)),
        );
    }
}

fn add_slice(trace: &Trace, id: SliceId, sheet: &mut Sheet) {
    let slice = &trace.slices[id];
    if let Some(domain) = slice.domain {
        let is_range = slice.kind == SliceKind::Range;
        sheet.fact(
            if is_range { "domain" } else { "category" },
            trace.name(domain),
        );
    }
    if let Some(parent) = slice.parent {
        sheet.fact("inside", trace.name(trace.slices[parent].name));
    }
    add_forward(trace, slice.forward, sheet);
    for argument in trace.arguments_of(id).iter().take(MOST_ARGUMENTS) {
        let value = match argument.value {
            Value::Null => "none".into(),
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.0.to_string(),
            Value::Text(text) | Value::Json(text) => trace.name(text).into(),
        };
        sheet.fact(
            "argument",
            format!("{}: {value}", trace.name(argument.name)),
        );
    }
}

fn add_call(trace: &Trace, call: CallId, sheet: &mut Sheet) {
    match trace.calls[call].outcome {
        Outcome::SUCCESS => sheet.fact("result", "success"),
        Outcome::NOT_READY => sheet.fact("result", "not ready"),
        Outcome::UNFINISHED => {}
        _ => sheet.fact(
            "result",
            streamscope_report::phrases::error_name(&trace.calls[call]),
        ),
    }
    let outermost = trace.outermost(call);
    if outermost != call {
        sheet.fact("inside", trace.name(trace.calls[outermost].name));
    }
}

fn add_operation(trace: &Trace, id: OpId, sheet: &mut Sheet) {
    let op = &trace.ops[id];
    if let Some(call) = op.call.map(|call| &trace.calls[trace.outermost(call)]) {
        let name = trace.name(call.name);
        match (op.timing, op.start_ns - call.end_ns) {
            (Timing::Untimed, _) => sheet.fact("submitted by", name),
            (_, ..=0) => sheet.fact("queue delay", format!("none: it began during {name}")),
            (_, ns) => sheet.fact("queue delay", format!("{} after {name}", duration(ns))),
        }
    }
    if let Some(launch) = trace.graph_launch_of(id) {
        let position = id.index() - launch.first_op.index() + 1;
        sheet.fact(
            "graph node",
            format!("{position} of {}", launch.nodes.len()),
        );
    }
    let volume = |count: u64| match op.end_ns - op.start_ns {
        ns @ 1.. if op.timing == Timing::Timed => {
            format!("{} at {:.2} GB/s", bytes(count), count as f64 / ns as f64)
        }
        _ => bytes(count),
    };
    match &trace.work(id).kind {
        WorkKind::Kernel(kernel) => {
            let triple = |[x, y, z]: [u32; 3]| format!("{x} × {y} × {z}");
            let (grid, block) = (triple(kernel.grid), triple(kernel.block));
            sheet.fact("launch", format!("grid {grid}, block {block}"));
            if let Some(fit) = Fits::new(trace)
                .of(id)
                .and_then(|fit| streamscope_report::device::fit(&fit))
            {
                sheet.fact("fit", fit);
            }
            if kernel.dynamic_shared_bytes > 0 {
                sheet.fact("dynamic shared", bytes(kernel.dynamic_shared_bytes.into()));
            }
            if kernel.programmatic {
                sheet.fact(
                    "programmatic",
                    "may start before the kernel ahead of it ends",
                );
            }
            sheet.fact("full name", trace.name(kernel.full_name));
        }
        WorkKind::Copy(copy) => {
            sheet.fact("size", volume(copy.bytes));
            let (from, to) = (memory_name(copy.source), memory_name(copy.destination));
            sheet.fact("memory", format!("{from} to {to}"));
        }
        WorkKind::Memset { bytes, memory, .. } => {
            sheet.fact("size", volume(*bytes));
            sheet.fact("memory", memory_name(*memory));
        }
        WorkKind::RecordEvent(event) | WorkKind::WaitEvent(event) => {
            sheet.fact("event", event_name(trace, *event));
        }
        WorkKind::WriteValue { address, value, .. }
        | WorkKind::WaitValue { address, value, .. } => {
            sheet.fact("value", format!("{value} at {address:#x}"));
        }
        WorkKind::Alloc(allocation) | WorkKind::Free(allocation) => {
            sheet.fact("buffer", allocation_name(trace, *allocation));
        }
        WorkKind::HostFunction | WorkKind::Empty | WorkKind::Opaque | WorkKind::Graph => {}
    }
    let accesses = trace.accesses_of(id);
    for access in accesses.iter().take(MOST_ACCESSES) {
        add_access(trace, id, access, sheet);
    }
    if accesses.len() > MOST_ACCESSES {
        sheet.fact(
            "and",
            format!("{} more ranges", accesses.len() - MOST_ACCESSES),
        );
    }
}

fn add_access(trace: &Trace, op: OpId, access: &Access, sheet: &mut Sheet) {
    let verb = match access.mode {
        Mode::Read => "reads",
        Mode::Write => "writes",
        Mode::Atomic => "updates atomically",
        Mode::Unknown => "may touch",
    };
    let (region, address) = (access.region, access.region.address);
    let size = match region.rows {
        ..=1 => bytes(region.width),
        rows => format!(
            "{rows} rows of {}, {} apart,",
            bytes(region.width),
            bytes(region.pitch)
        ),
    };
    let mut text = match access.evidence {
        Evidence::Known => format!("{size} at {address:#x}"),
        Evidence::TensorMap => format!("a tensor of {size} at {address:#x}"),
        Evidence::Texture | Evidence::WholeSurface => format!("a texture or surface of {size}"),
        Evidence::Bound => format!("somewhere in {size} at {address:#x}"),
        Evidence::Inferred => format!("{address:#x} (inferred from an argument)"),
    };
    let op = &trace.ops[op];
    let submitted_ns = op
        .call
        .map_or(op.start_ns, |call| trace.calls[call].start_ns);
    let holder = trace.allocations.iter().rfind(|allocation| {
        (allocation.address..allocation.end()).contains(&address)
            && allocation.process == trace.process_of(op.stream)
            && allocation.allocated.time_ns <= submitted_ns
            && (allocation.freed).is_none_or(|freed| freed.time_ns >= submitted_ns)
    });
    if let Some(place) = holder.and_then(|holder| site(trace, holder.allocated.stack)) {
        text += &format!(", allocated at {place}");
    }
    sheet.fact(verb, text);
}

fn memory_name(memory: Memory) -> &'static str {
    match memory {
        Memory::Device => "device",
        Memory::Pinned => "pinned",
        Memory::Pageable => "pageable",
        Memory::Managed => "managed",
        Memory::Array => "CUDA array",
    }
}

fn event_name(trace: &Trace, event: EventId) -> String {
    let (number, creation) = (event.index() + 1, trace.events[event].created_by);
    match creation.and_then(|call| site(trace, trace.calls[call].stack)) {
        Some(place) => format!("number {number}, created at {place}"),
        None => format!("number {number}"),
    }
}

fn allocation_name(trace: &Trace, id: AllocationId) -> String {
    let allocation = &trace.allocations[id];
    format!("{} at {:#x}", bytes(allocation.bytes), allocation.address)
}

//! Replays what `capture/` wrote down on a real GPU.
//!
//! A call has no effect here. The lines around it say what the real driver's state was, so the
//! recorder may ask questions that it did not ask when the capture was made.

mod notation;

use crate::driver::memory;
use crate::state::{
    Allocation, CONTEXT_STACK, Capture, Context, Graph, Kernel, Stream, primary_context, state,
};
use crate::tools::activity::Span;
use crate::tools::{self, Call, sanitizer};
use crate::work::{Work, descriptor_of};
use crate::{items, now_ns, patch};
use cupti_sys::*;
use notation::Line;
use std::collections::BTreeMap;
use std::ffi::CStr;

#[derive(Default)]
struct Player {
    open_calls: Vec<Call>,
    latest_call_ns: u64,
    /// By a host function's own user data, what the recorder had the driver keep in place of both.
    wrappers: BTreeMap<u64, [u64; 2]>,
}

pub unsafe fn play(capture: &str) {
    // The first context is the primary one, which has a fixed handle here.
    let first_context = capture
        .lines()
        .find_map(|line| line.strip_prefix("context ")?.split(' ').next());
    let capture = capture.replace(
        first_context.expect("a capture has a context"),
        &format!("{:x}", primary_context(0)),
    );
    let lines: Vec<_> = capture.lines().map(Line::parse).collect();
    for line in lines.iter().filter(|line| line.keyword == "call") {
        tools::entry_point(text(line.words[1]).to_str().unwrap());
    }
    tools::inject();
    let mut player = Player::default();
    lines.iter().for_each(|line| player.play(line));
}

unsafe fn text(address: u64) -> &'static CStr {
    CStr::from_ptr(address as _)
}

unsafe fn array<Item>(address: u64, count: u64) -> &'static [Item] {
    items(address as _, count as usize)
}

fn make_current(context: u64) {
    CONTEXT_STACK.with(|stack| stack.replace(vec![context]));
}

impl Player {
    unsafe fn play(&mut self, line: &Line) {
        match (line.keyword, &line.words[..]) {
            ("call", &[domain, name, context, correlation, parameters]) => {
                make_current(context);
                self.latest_call_ns = now_ns();
                let given = line.function();
                self.open_calls.push(Call::enter(
                    domain as u32,
                    text(name).to_str().unwrap(),
                    parameters as _,
                    correlation as u32,
                ));
                if let Some((given, kept)) = given
                    .zip(line.function())
                    .filter(|(given, kept)| given != kept)
                {
                    self.wrappers.insert(given[1], kept);
                }
            }
            ("return", &[status, context]) => {
                make_current(context);
                self.open_calls
                    .pop()
                    .expect("a call is open")
                    .leave(status as u32);
            }
            // A kernel touches nothing in a replay.
            ("callback", &[domain, id, data]) => {
                if let Some(grid) = sanitizer::forward(domain as u32, id as u32, data as _) {
                    patch::measure(grid, || {});
                }
            }
            ("activity", &[bytes, record]) => {
                Span::of_record(record as _, bytes as usize).finish([self.latest_call_ns; 2])
            }
            ("node", &[node, work]) => {
                let mut work = *(work as *const Work);
                if let Some(wrapper) = line
                    .function()
                    .and_then(|[_, data]| self.wrappers.get(&data))
                {
                    *descriptor_of(&mut work) = *wrapper;
                }
                state().nodes.set(node, work);
            }
            (kind, [handle, words @ ..]) => set_state(kind, *handle, words),
            _ => panic!("a line of the capture has no words"),
        }
    }
}

unsafe fn set_state(kind: &str, handle: u64, words: &[u64]) {
    let mut state = state();
    match (kind, words) {
        ("context", &[device, flags]) => state.contexts.set(
            handle,
            Context {
                device: device as i32,
                flags: flags as u32,
            },
        ),
        ("green", &[context]) => state.greens.set(handle, context),
        ("stream", &[context, flags, priority, id]) => state.streams.set(
            handle,
            Stream {
                context,
                flags: flags as u32,
                priority: priority as i32,
                id,
            },
        ),
        ("capture", [0, ..]) => state.captures.forget(handle),
        ("capture", &[graph, count, nodes]) => state.captures.set(
            handle,
            Capture {
                graph,
                frontier: array(nodes, count).to_vec(),
            },
        ),
        ("memory", [0]) => state.memory.forget(handle),
        ("memory", &[attributes]) => state.memory.set(
            handle,
            allocation(array(
                attributes,
                CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID.into(),
            )),
        ),
        ("array", &[shape]) => state.arrays.set(handle, *(shape as *const _)),
        ("kernel", &[name, is_function, count, layout]) => {
            let (name, layout) = (text(name), array(layout, count));
            state.kernels.set(
                handle,
                Kernel {
                    name,
                    is_function: is_function != 0,
                    layout,
                    body: None,
                    is_recorders: false,
                },
            )
        }
        ("graph", &[node_count, nodes, count, from, to, data]) => {
            let edge = |index| {
                (
                    array(from, count)[index],
                    array(to, count)[index],
                    array(data, count)[index],
                )
            };
            state.graphs.set(
                handle,
                Graph {
                    nodes: array(nodes, node_count).to_vec(),
                    edges: (0..count as usize).map(edge).collect(),
                },
            )
        }
        ("original", &[original]) => state.originals.set(handle, original),
        ("id", &[id]) => state.node_ids.set(handle, id),
        _ => panic!("the capture has an unknown line: {kind} {handle:x} {words:x?}"),
    };
}

/// Pinned memory is mapped, for the CPU watch. Its neighbours may have mapped some pages already.
unsafe fn allocation(attributes: &[u64]) -> Allocation {
    let mut allocation = Allocation {
        attributes: [0; 32],
        backing: 0,
    };
    allocation.attributes[..attributes.len()].copy_from_slice(attributes);
    let (start, page) = (
        allocation.attribute(CU_POINTER_ATTRIBUTE_HOST_POINTER),
        libc::sysconf(libc::_SC_PAGESIZE) as u64,
    );
    if start != 0 {
        for address in (start / page * page
            ..start + allocation.attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE))
            .step_by(page as usize)
        {
            let _ = memory::map(address, page as usize, libc::MAP_SHARED);
        }
    }
    allocation
}

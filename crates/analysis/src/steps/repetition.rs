//! Steps that nothing marks, found from how often each call comes.
//!
//! The calls of one loop all come equally often. Starting at the innermost loop, the search goes
//! outwards for as long as the loop around it is more than an occasional log line.

use super::{Cuts, Rows, Source};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use streamscope_trace::{Call, CallId, NameId, SliceKind, StackId, Trace};

const FEWEST_STEPS: usize = 5;
/// A loop with this many rounds is taken for the steps, whatever loops lie in it.
const MANY_STEPS: usize = 20;
/// A loop that does no more than this many different things is part of a step.
const TRIVIAL: usize = 6;
/// A loop that adds this many different pieces of work to the one inside it is no log line.
const SUBSTANTIAL: usize = 4;
/// What repeats faster than this is no step.
const SHORTEST_STEP_NS: i64 = 50_000;

/// What a call does and where, which is the same in each round.
type Key = (Option<StackId>, NameId);

struct Event {
    key: Key,
    call: CallId,
    /// How many operations it submits. A sync has none.
    work: usize,
}

#[derive(Clone, Copy)]
struct Repeat {
    key: Key,
    count: usize,
    /// How many lie in the second half of the events.
    late: usize,
    /// Positions among the events.
    first: usize,
    last: usize,
    work: usize,
}

/// The launches and syncs of a process in order, but for those of compilers and autotuners.
fn events<'a>(trace: &'a Trace, rows: &'a Rows) -> impl Iterator<Item = Event> {
    let calls = (rows.ops).chunk_by(|&a, &b| trace.ops[a].call == trace.ops[b].call);
    let launches = calls.filter_map(|ops| {
        let call = trace.ops[ops[0]].call?;
        let key = (trace.calls[call].stack, trace.work(ops[0]).name);
        let work = ops.len();
        Some(Event { key, call, work })
    });
    let syncs = rows.syncs.iter().map(|&call| Event {
        key: (trace.calls[call].stack, trace.calls[call].name),
        call,
        work: 0,
    });
    let (mut launches, mut syncs) = (launches.peekable(), syncs.peekable());
    let merged = std::iter::from_fn(move || {
        let next_launch = launches.peek().map(|launch| launch.call);
        let sync = syncs.next_if(|sync| next_launch.is_none_or(|call| sync.call < call));
        sync.or_else(|| launches.next())
    });
    let slices = rows.slices.iter().map(|&id| &trace.slices[id]);
    let mut compiling = slices
        .filter(|s| s.kind == SliceKind::Compilation)
        .peekable();
    let mut until_ns = i64::MIN;
    merged.filter(move |event| {
        let time_ns = trace.calls[event.call].start_ns;
        while let Some(slice) = compiling.next_if(|slice| slice.start_ns <= time_ns) {
            until_ns = until_ns.max(slice.end_ns);
        }
        time_ns >= until_ns
    })
}

/// Those that come often enough, the most frequent first.
fn repeats(trace: &Trace, rows: &Rows) -> Vec<Repeat> {
    let half = events(trace, rows).count() / 2;
    let mut all: FxHashMap<Key, Repeat> = FxHashMap::default();
    for (position, Event { key, work, .. }) in events(trace, rows).enumerate() {
        let repeat = all.entry(key).or_insert(Repeat {
            key,
            count: 0,
            late: 0,
            first: position,
            last: position,
            work,
        });
        repeat.count += 1;
        repeat.late += usize::from(position >= half);
        repeat.last = position;
    }
    let mut all: Vec<_> = (all.into_values().filter(|r| r.count >= FEWEST_STEPS)).collect();
    all.sort_unstable_by_key(|repeat| (Reverse(repeat.count), repeat.first));
    all
}

/// The first call of the loop whose rounds are the steps, and whether that loop is trivial.
fn anchor(trace: &Trace, mut repeats: Vec<Repeat>) -> Option<(Repeat, bool)> {
    // Start-up has loops too, so the innermost is looked for late in the run.
    let seed = *repeats.iter().min_by_key(|repeat| Reverse(repeat.late))?;
    repeats.retain(|repeat| {
        let shared = (repeat.last.min(seed.last)).saturating_sub(repeat.first.max(seed.first));
        2 * shared >= seed.last - seed.first
    });
    let (mut chosen, mut inside, mut has_sync) = (None::<Repeat>, 0, false);
    let mut rest = &repeats[..];
    while let Some(most) = rest.first() {
        // Warm-up and the last round make the counts of one loop differ a little.
        let size = rest.partition_point(|repeat| repeat.count + 1 + most.count / 8 >= most.count);
        let level;
        (level, rest) = rest.split_at(size);
        let usual = level
            .chunk_by(|a, b| a.count == b.count)
            .max_by_key(|same| same.len());
        let mut first = usual.unwrap_or(level)[0];
        // The parts of a run begin anywhere in a round, and must all cut it at the same call.
        if trace.excerpt.is_some() {
            let alike = level.iter().filter(|r| r.count.abs_diff(first.count) <= 1);
            first = *alike.min_by_key(|repeat| (repeat.key.0, trace.name(repeat.key.1)))?;
        }
        let work: usize = level.iter().map(|repeat| repeat.work).sum();
        let is_step = chosen.is_none_or(|inner| {
            let longest_inner = if has_sync { 4 } else { 64 };
            let is_epoch = first.count < MANY_STEPS && inner.count > longest_inner * first.count;
            inside <= TRIVIAL || work >= SUBSTANTIAL && !is_epoch
        });
        if is_step {
            chosen = Some(first);
        }
        inside += level.iter().map(|repeat| repeat.work.max(1)).sum::<usize>();
        has_sync |= level.iter().any(|repeat| repeat.work == 0);
    }
    Some((chosen?, inside <= TRIVIAL))
}

/// Of times that come in equal bursts, the first of each burst.
fn bursts(times_ns: &[i64]) -> Option<Vec<i64>> {
    const PAUSE: i64 = 20;
    let mut gaps: Vec<_> = times_ns.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let short = gaps.len() / 4;
    let pause_ns = gaps.select_nth_unstable(short).1.saturating_mul(PAUSE);
    let bursts: Vec<_> = times_ns.chunk_by(|a, b| b - a < pause_ns).collect();
    let usual = bursts[bursts.len() / 2].len();
    let alike = bursts.iter().filter(|burst| burst.len() == usual).count();
    let are_equal = bursts.len() >= FEWEST_STEPS && 5 * alike >= 4 * bursts.len();
    // A hitch can split a burst or join two, so they are counted off from a typical one.
    let before: usize = bursts[..bursts.len() / 2]
        .iter()
        .map(|burst| burst.len())
        .sum();
    let firsts = times_ns[before % usual..].iter().step_by(usual);
    are_equal.then(|| firsts.copied().collect())
}

pub(super) fn find(trace: &Trace, rows: &Rows) -> Option<Cuts> {
    let (anchor, is_trivial) = anchor(trace, repeats(trace, rows))?;
    let own = events(trace, rows).filter(|event| event.key == anchor.key);
    let mut calls = own
        .map(|event| &trace.calls[trace.outermost(event.call)])
        .peekable();
    let thread = match trace.excerpt {
        None => calls.peek()?.thread,
        Some(_) => {
            let own = events(trace, rows).filter(|event| event.key == anchor.key);
            own.map(|event| trace.calls[event.call].thread).min()?
        }
    };
    let cut = |call: &Call| match anchor.work {
        0 => call.end_ns,
        _ => call.start_ns,
    };
    let mut times_ns: Vec<_> = calls
        .filter(|call| call.thread == thread)
        .map(cut)
        .collect();
    if times_ns.len() < FEWEST_STEPS {
        return None;
    }
    if let Some(firsts) = is_trivial.then(|| bursts(&times_ns)).flatten() {
        times_ns = firsts;
    }
    let last_ns = rows.ops.last().map(|&op| trace.ops[op].end_ns)?;
    let is_slow_enough = last_ns - times_ns[0] >= SHORTEST_STEP_NS * times_ns.len() as i64;
    is_slow_enough.then_some(Cuts {
        source: Source::Repetition,
        thread,
        times_ns,
    })
}

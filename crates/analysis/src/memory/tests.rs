use super::growth::trend;
use super::levels::thinned;
use super::*;
use crate::analyse;
use proptest::prelude::*;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{
    AllocationId, Argument, Framework, Memory, Moment, SliceKind, Value, out_of_memory,
};

const BLOCK: Allocator = Allocator::Framework(Framework::PyTorch);

fn take(s: &mut Scenario, line: u32, bytes: u64, allocator: Allocator) -> AllocationId {
    let address = s.fresh_address(bytes);
    s.now_ns += 10;
    s.at_line(line)
        .allocation(address, bytes, Memory::Device, allocator)
}

fn stock(s: &mut Scenario, line: u32, bytes: u64) {
    let id = take(s, line, bytes, Allocator::Driver);
    s.trace.allocations[id].holds_blocks = true;
}

fn give_back(s: &mut Scenario, id: AllocationId) {
    s.now_ns += 10;
    let (time_ns, stack) = (s.now_ns, None);
    s.trace.allocations[id].freed = Some(Moment { time_ns, stack });
}

fn refuse(s: &mut Scenario, line: u32, bytes: i64, by_framework: bool) {
    s.now_ns += 10;
    let slice = s.slice(SliceKind::Other, out_of_memory::NAME, s.now_ns..s.now_ns);
    let framework = Value::Text(s.trace.names.intern_ref("PyTorch"));
    let values = [
        (out_of_memory::BYTES, Value::Integer(bytes)),
        (out_of_memory::ALLOCATOR, framework),
    ];
    let arguments = values.map(|(name, value)| Argument {
        name: s.trace.names.intern_ref(name),
        value,
    });
    let arguments = s
        .trace
        .add_arguments(&arguments[..1 + usize::from(by_framework)]);
    let stack = s.at_line(line).next_site();
    let slice = &mut s.trace.slices[slice];
    (slice.arguments, slice.stack) = (arguments, stack);
}

fn run_steps(s: &mut Scenario, count: usize, mut body: impl FnMut(&mut Scenario, usize)) {
    for step in 0..count {
        let start_ns = s.now_ns;
        body(s, step);
        s.kernel(s.legacy, "work", &[]);
        s.sync_device();
        s.slice(SliceKind::Range, "step", start_ns..s.now_ns);
    }
}

fn line(trace: &Trace, stack: Option<StackId>) -> u32 {
    trace.stacks.site(stack).unwrap().line
}

fn held(trace: &Trace, snapshot: &Snapshot) -> Vec<(u32, u64, u64)> {
    let holders = snapshot.holders.iter();
    Vec::from_iter(holders.map(|h| (line(trace, h.origin.stack), h.bytes, h.count)))
}

#[test]
fn a_leak_and_a_peak_are_named_at_their_lines() {
    let mut s = Scenario::default();
    stock(&mut s, 1, 9000);
    take(&mut s, 2, 500, BLOCK);
    run_steps(&mut s, 12, |s, _| {
        take(s, 10, 16, BLOCK);
        let temporary = take(s, 11, 4000, BLOCK);
        give_back(s, temporary);
    });
    let trace = s.finish();
    let usage = &analyse(&trace).memory[0];
    assert_eq!(
        held(&trace, &usage.peak),
        [(11, 4000, 1), (2, 500, 1), (10, 192, 12)]
    );
    assert_eq!(
        (usage.peak.level.in_use_bytes, usage.peak_reserved_bytes),
        (4692, 9000)
    );
    let growth = usage.growth.iter();
    let growth = growth.map(|g| {
        (
            line(&trace, g.origin.stack),
            g.bytes_per_step,
            g.is_replaced,
        )
    });
    assert_eq!(Vec::from_iter(growth), [(10, 16, false)]);
}

#[test]
fn memory_that_passes_from_inputs_to_outputs_does_not_grow() {
    let mut s = Scenario::default();
    let inputs = Vec::from_iter((0..12).map(|_| take(&mut s, 1, 64, BLOCK)));
    run_steps(&mut s, 12, |s, step| {
        take(s, 10, 64, BLOCK);
        give_back(s, inputs[step]);
    });
    assert_eq!(analyse(&s.finish()).memory[0].growth, []);
}

#[test]
fn a_helper_is_told_apart_by_its_callers() {
    let mut s = Scenario::default();
    for (caller, bytes) in [(20, 100), (30, 700), (20, 100)] {
        let id = take(&mut s, 3, bytes, Allocator::Driver);
        let helper = *s
            .trace
            .stacks
            .site(s.trace.allocations[id].allocated.stack)
            .unwrap();
        let caller = s.at_line(caller).next_site();
        s.trace.allocations[id].allocated.stack = Some(s.trace.stacks.push(caller, helper));
    }
    let trace = s.finish();
    let holders = analyse(&trace).memory.remove(0).peak.holders.into_iter();
    let callers = holders.map(|holder| (line(&trace, holder.origin.caller), holder.bytes));
    assert_eq!(Vec::from_iter(callers), [(30, 700), (20, 200)]);
}

#[test]
fn only_what_rises_to_the_end_is_a_trend() {
    let over = |steps: i64, held: fn(i64) -> i64| trend(&Vec::from_iter((0..steps).map(held)));
    assert_eq!(over(4, |step| 100 + 7 * step), Some(7));
    assert_eq!(over(60, |step| step / 10 * 50), Some(5));
    assert_eq!(over(3, |step| step), None);
    assert_eq!(over(60, |step| step.min(30)), None, "a cache fills up");
    assert_eq!(over(60, |step| step % 25), None, "a list is emptied");
    assert_eq!(over(60, |step| (step * 7919) % 101), None, "shapes vary");
}

#[test]
fn each_device_has_its_own_peak() {
    let mut s = Scenario::default();
    take(&mut s, 1, 100, Allocator::Driver);
    s.malloc(Memory::Pinned, 5000);
    s.context = s.new_context();
    take(&mut s, 2, 300, Allocator::Driver);
    let trace = s.finish();
    let peaks = analyse(&trace).memory.into_iter();
    let peaks = peaks.map(|usage| {
        (
            trace.devices[usage.device].ordinal,
            usage.peak.level.in_use_bytes,
        )
    });
    assert_eq!(Vec::from_iter(peaks), [(1, 300), (0, 100)]);
}

#[test]
fn an_allocators_tries_are_one_request() {
    let mut s = Scenario::default();
    stock(&mut s, 1, 1000);
    take(&mut s, 1, 700, BLOCK);
    refuse(&mut s, 5, 2000, false);
    stock(&mut s, 5, 2000);
    take(&mut s, 5, 1900, BLOCK);
    for _ in 0..2 {
        refuse(&mut s, 7, 4096, false);
        refuse(&mut s, 7, 4096, false);
        refuse(&mut s, 7, 4000, true);
    }
    let trace = s.finish();
    let shortages = &analyse(&trace).memory[0].shortages;
    let told = |one: &Shortage| {
        (
            line(&trace, one.origin.stack),
            one.asked_bytes,
            one.count,
            one.is_retried,
        )
    };
    assert_eq!(
        Vec::from_iter(shortages.iter().map(told)),
        [(7, Some(4000), 2, false), (5, Some(2000), 1, true)]
    );
    assert_eq!(
        held(&trace, &shortages[0].alive),
        [(5, 1900, 1), (1, 700, 1)]
    );
}

#[test]
fn a_refusal_has_the_cause_that_the_figures_show() {
    let mut s = Scenario::default();
    stock(&mut s, 1, 300);
    take(&mut s, 1, 200, BLOCK);
    refuse(&mut s, 2, 1, true);
    let usage = analyse(&s.finish()).memory.remove(0);
    let cause = |asked, free, total| {
        usage.cause_of(&Shortage {
            asked_bytes: Some(asked),
            device_bytes: Some((free, total)),
            ..usage.shortages[0].clone()
        })
    };
    assert_eq!(cause(500, 50, 400), Cause::TooLarge);
    assert_eq!(cause(150, 600, 1000), Cause::Limit);
    assert_eq!(cause(150, 50, 1000), Cause::OtherProcesses);
    assert_eq!(cause(80, 50, 400), Cause::Fragmentation);
    assert_eq!(cause(150, 50, 400), Cause::Full);
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn levels_are_the_sums_of_what_is_alive(moves in prop::collection::vec((any::<bool>(), 1..99u64), 1..60)) {
        let (mut s, mut alive) = (Scenario::default(), Vec::new());
        for (frees, number) in moves {
            match frees && !alive.is_empty() {
                true => give_back(&mut s, alive.swap_remove(number as usize % alive.len())),
                false => alive.push(take(&mut s, 1 + number as u32 % 3, number, Allocator::Driver)),
            }
        }
        let (end_ns, mut trace) = (s.now_ns, s.finish());
        let sum_at = |time_ns| {
            let alive = trace.allocations.iter().filter(|a| is_alive(a, time_ns));
            alive.map(|allocation| allocation.bytes).sum::<u64>()
        };
        let most = (0..=end_ns).map(sum_at).max().unwrap();
        let peak = analyse(&trace).memory.remove(0).peak;
        prop_assert_eq!(peak.level.in_use_bytes, most);
        prop_assert_eq!(peak.holders.iter().map(|holder| holder.bytes).sum::<u64>(), most);
        add_counters(&mut trace);
        prop_assert_eq!(trace.counters.iter().map(|reading| reading.value as u64).max(), Some(most));
    }

    #[test]
    fn thinning_keeps_each_parts_extremes_and_end(values in prop::collection::vec(0..9u64, 1..80)) {
        let values = Vec::from_iter((0..).zip(values));
        let kept = thinned(&values, 8);
        let shown = |time_ns| kept.iter().rfind(|&&(from_ns, _)| from_ns <= time_ns).map(|kept| kept.1);
        for part in values.chunks(8) {
            let seen = Vec::from_iter(part.iter().map(|&(time_ns, _)| shown(time_ns)));
            let own = || part.iter().map(|&(_, value)| value);
            prop_assert!(seen.contains(&own().min()) && seen.contains(&own().max()));
            prop_assert_eq!(seen[seen.len() - 1], own().next_back());
        }
    }
}

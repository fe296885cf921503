//! Campaigns against scenarios, with the runs played by hand.

use super::*;
use crate::order::Graph;
use streamscope_format::schedule::Delay;
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::{Scenario, access, reads, writes};
use streamscope_trace::{Ending, Evidence, HostEventKind, Memory, Mode, Trace};

fn campaign(trace: &Trace) -> Campaign {
    let findings = crate::hazards::find(trace, &Graph::of(trace)).findings;
    Campaign::new(
        trace,
        findings.iter().filter(|finding| is_provokable(finding)),
    )
}

/// So many races, each between two streams of its own. The producers are at lines 10, 20…
fn races(count: u32) -> Trace {
    let mut s = Scenario::default();
    for race in 1..=count {
        let (a, b, buffer) = (
            s.stream(NonBlocking),
            s.stream(NonBlocking),
            s.malloc(Memory::Device, 64),
        );
        s.at_line(10 * race)
            .kernel(a, "produce", &[writes(buffer, 64)]);
        s.kernel(b, "consume", &[reads(buffer + 16, 32)]);
    }
    s.finish()
}

/// Every delay works, and `output` says what the program then prints. Gives the runs' sizes.
fn play(campaign: &mut Campaign, output: impl Fn(&Run) -> bool) -> Vec<usize> {
    let mut sizes = Vec::new();
    while let Some(run) = campaign.next_run() {
        let signs = run.trials.iter().map(|trial| Signs {
            is_held: trial.delay != Delay::None,
            is_overtaken: trial.delay == Delay::Earlier,
            ..Signs::default()
        });
        let behaviour = Behaviour {
            ending: Ending::Exit(Some(0)),
            output: [output(&run).to_string(), String::new()],
        };
        campaign.learn(Observed {
            behaviour,
            signs: signs.collect(),
            trace: &|| None,
        });
        sizes.push(run.trials.len());
    }
    sizes
}

fn delays(run: &Run, delay: Delay, line: u32) -> bool {
    let mut trials = run.trials.iter().filter(|trial| trial.delay == delay);
    trials.any(|trial| trial.earlier.line.as_ref().unwrap().number == line)
}

fn spelled(campaign: &Campaign) -> Vec<String> {
    let later = |trial: &Trial| {
        trial
            .later
            .as_ref()
            .map_or("exit".into(), ToString::to_string)
    };
    campaign
        .trials()
        .map(|trial| format!("{} {}", trial.earlier, later(trial)))
        .collect()
}

#[test]
fn a_loop_is_tried_in_its_first_and_its_last_round() {
    let mut s = Scenario::default();
    let (a, b, buffer) = (
        s.stream(NonBlocking),
        s.stream(NonBlocking),
        s.malloc(Memory::Device, 64),
    );
    for _ in 0..5 {
        s.at_line(10).kernel(a, "produce", &[writes(buffer, 64)]);
        s.kernel(b, "consume", &[reads(buffer, 64)]);
        s.sync_device();
    }
    let pair =
        |n| format!("cudaLaunchKernel@scenario.cu:10#{n} cudaLaunchKernel@scenario.cu:11#{n}");
    assert_eq!(spelled(&campaign(&s.finish())), [1, 5].map(pair));
}

#[test]
fn the_sample_is_what_both_touch() {
    let campaign = campaign(&races(1));
    let sample = campaign.trials().next().unwrap().sample.clone().unwrap();
    assert_eq!(
        (sample.offset, sample.bytes, sample.is_read_by_later),
        (16, 32, true)
    );
    assert_eq!(sample.allocation.to_string(), "cudaMalloc@scenario.cu:1#1");
}

#[test]
fn nodes_are_named_by_position_and_a_cpu_access_by_the_next_call() {
    let mut s = Scenario::default();
    let (a, device, host) = (
        s.stream(NonBlocking),
        s.malloc(Memory::Device, 64),
        s.malloc(Memory::Pinned, 64),
    );
    let (write, read) = ([writes(device, 64)], [reads(device, 64)]);
    s.at_line(10).launch_graph(
        a,
        0.into(),
        &[("produce", &write, &[]), ("consume", &read, &[])],
    );
    s.at_line(20).copy_async(a, host, device, 64);
    s.host_event(HostEventKind::CpuAccess {
        address: host,
        bytes: 1,
        mode: Mode::Read,
        window_ns: 0,
    });
    s.sync_stream(a);
    assert_eq!(
        spelled(&campaign(&s.finish())),
        [
            "cudaGraphLaunch@scenario.cu:10#1,node=0/2 cudaGraphLaunch@scenario.cu:10#1,node=1/2",
            "cudaMemcpyAsync@scenario.cu:20#1 cudaStreamSynchronize@scenario.cu:22#1,begins",
        ]
    );
}

#[test]
fn hazards_share_runs_until_a_change_has_to_be_told_apart() {
    let mut harmless = campaign(&races(4));
    assert_eq!(play(&mut harmless, |_| true), [4, 4, 4, 4]);
    assert!(
        harmless
            .outcomes()
            .iter()
            .all(|one| one.is_proved() && !one.has_changed())
    );

    let mut third = campaign(&races(4));
    assert_eq!(
        play(&mut third, |run| delays(run, Delay::Earlier, 30)),
        [4, 4, 4, 2, 2, 1, 1, 3]
    );
    let changed = third.outcomes().iter().map(Outcome::has_changed);
    assert_eq!(Vec::from_iter(changed), [false, false, true, false]);
}

#[test]
fn holds_that_would_wait_for_each_other_get_a_run_each() {
    let mut s = Scenario::default();
    let (a, b, x) = (
        s.stream(NonBlocking),
        s.stream(NonBlocking),
        s.malloc(Memory::Device, 64),
    );
    s.kernel(a, "first", &[writes(x, 8)]);
    s.kernel(b, "second", &[writes(x + 8, 8)]);
    s.kernel(b, "reads_first", &[reads(x, 8)]);
    s.kernel(a, "reads_second", &[reads(x + 8, 8)]);
    assert_eq!(play(&mut campaign(&s.finish()), |_| true)[2..4], [1, 1]);
}

#[test]
fn a_race_that_is_always_lost_shows_against_the_intended_order() {
    let mut campaign = campaign(&races(1));
    play(&mut campaign, |run| delays(run, Delay::Later, 10));
    let outcome = &campaign.outcomes()[0];
    assert!(
        outcome.has_changed()
            && matches!(
                outcome.fate,
                Fate::Happened {
                    is_usual: true,
                    run: 2,
                    ..
                }
            )
    );
}

/// The fate of a race that is inferred from arguments, if each delay leaves these signs.
fn fate_of_warning(signs: impl Fn(Delay) -> Signs) -> Fate {
    let mut s = Scenario::default();
    let buffer = s.malloc(Memory::Device, 64);
    for _ in 0..2 {
        let stream = s.stream(NonBlocking);
        s.kernel(
            stream,
            "kernel",
            &[access(Mode::Write, Evidence::Inferred, buffer, 1)],
        );
    }
    let mut campaign = campaign(&s.finish());
    while let Some(run) = campaign.next_run() {
        let behaviour = Behaviour {
            ending: Ending::Exit(Some(0)),
            output: Default::default(),
        };
        campaign.learn(Observed {
            behaviour,
            signs: vec![signs(run.trials[0].delay)],
            trace: &|| None,
        });
    }
    assert!(!campaign.outcomes()[0].is_proved());
    campaign.outcomes()[0].fate.clone()
}

#[test]
fn overtaking_is_no_hazard_if_the_program_means_it_or_uses_other_memory() {
    let working = |delay| Signs {
        is_held: true,
        is_overtaken: delay == Delay::Earlier,
        ..Signs::default()
    };
    let resisted = |obstacle| Fate::Resisted {
        obstacle,
        changes: Vec::new(),
    };
    assert!(matches!(fate_of_warning(working), Fate::Happened { .. }));
    let waits_for_later = |delay| Signs {
        is_held: delay != Delay::Later,
        ..working(delay)
    };
    assert_eq!(
        fate_of_warning(waits_for_later),
        resisted(Obstacle::Reversed)
    );
    let takes_a_free_block = |delay| Signs {
        shared_addresses: Some(u64::from(delay != Delay::Earlier)),
        ..working(delay)
    };
    assert_eq!(
        fate_of_warning(takes_a_free_block),
        resisted(Obstacle::OtherMemory)
    );
}

#[test]
fn a_graph_is_tried_in_its_first_and_its_last_launch() {
    let mut s = Scenario::default();
    let (stream, buffer) = (s.stream(NonBlocking), s.malloc(Memory::Device, 64));
    let write = [writes(buffer, 64)];
    for _ in 0..3 {
        s.at_line(10).launch_graph(
            stream,
            0.into(),
            &[("left", &write, &[]), ("right", &write, &[])],
        );
    }
    let counts = Vec::from_iter(
        campaign(&s.finish())
            .trials()
            .map(|trial| trial.earlier.count),
    );
    assert_eq!(counts, [1, 3]);
}

//! The questions that only a timeline asks. They need the graph, which the analysis has dropped.

use super::activity::Activity;
use super::forecast::{self, Forecast, Wish};
use super::ledger::{self, Devices};
use super::predict::Predictor;
use super::stretches::{Stretch, Stretches};
use crate::Analysis;
use crate::order::Graph;
use crate::steps::{Source, Steps};
use crate::timed::Schedule;
use streamscope_trace::{DeviceId, Trace};

/// Of all devices together. Beyond that, short stretches are joined.
const MOST_STRETCHES: usize = 2_000_000;

/// An analysed run, with its graph built again.
pub struct Study<'a> {
    analysis: &'a Analysis,
    schedule: &'a Schedule<'a>,
    activity: Activity<'a>,
    devices: Devices<'a>,
}

impl Study<'_> {
    /// Takes about as long as finding the stalls did.
    pub fn of<T>(trace: &Trace, analysis: &Analysis, ask: impl FnOnce(&Study) -> T) -> T {
        let graph = Graph::of(trace);
        let schedule = Schedule::of(trace, &graph);
        ask(&Study {
            analysis,
            schedule: &schedule,
            activity: Activity::of(trace, &schedule.observed, &analysis.waits),
            devices: Devices::of(trace),
        })
    }

    /// The ledger of `device` over time, from its first work to the end of its last or of `steps`,
    /// which are those of its process.
    pub fn stretches(&self, device: DeviceId, steps: &Steps) -> Vec<Stretch> {
        let (trace, ops) = (self.schedule.finishes.trace, self.devices.ops(device));
        let Some(&first) = ops.first() else {
            return Vec::new();
        };
        let start_ns = trace.ops[first].start_ns.min(steps.period().start);
        let ends = ops.iter().map(|&op| trace.ops[op].end_ns);
        let end_ns = ends.fold(steps.period().end, i64::max);
        let whole = Steps {
            source: Source::Whole,
            host_ns: vec![start_ns, end_ns],
            done_ns: vec![start_ns, end_ns],
            ..steps.clone()
        };
        let most = MOST_STRETCHES / trace.devices.len();
        let least_ns = match 2 * ops.len() > most {
            true => (end_ns - start_ns) / most.max(1) as i64,
            false => 0,
        };
        let mut stretches = Stretches::new(least_ns);
        let (schedule, activity, kept) = (self.schedule, &self.activity, Some(&mut stretches));
        ledger::of(schedule, activity, &self.devices, device, &whole, kept);
        stretches.finish(trace, ops)
    }

    /// One of `steps` as it would be: the one at `near_ns` if that is replayed, else a typical
    /// one. An opportunity is of the pace's steps. `None` if there is nothing to change.
    pub fn forecast(&self, steps: &Steps, wish: Wish, near_ns: Option<i64>) -> Option<Forecast> {
        let predictor = Predictor::new(self.schedule, &self.activity, &self.devices, steps);
        let (change, mean_ns) = match wish {
            Wish::Opportunity(index) => {
                let one = self.analysis.pace.as_ref()?.opportunities.get(index)?;
                (one.change.clone(), one.predicted_step_ns)
            }
            Wish::Faster(target, factor) => {
                let change = forecast::faster(&predictor, &self.activity, target, factor)?;
                let mean_ns = predictor.step_ns(&change);
                (change, mean_ns)
            }
        };
        forecast::of(&predictor, steps, &change, mean_ns, near_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{ms, spend, training};
    use super::super::{Original, Target, Use};
    use super::*;
    use crate::analyse;
    use streamscope_trace::ThreadState::{Asleep, Running};

    fn slow_host() -> Trace {
        training(|s, _| {
            spend(s, 11, "count", Running, 20);
            spend(s, 12, "read", Asleep, 12);
        })
    }

    #[test]
    fn stretches_tile_the_run_sum_to_the_ledger_and_name_their_lines() {
        let trace = slow_host();
        let analysis = analyse(&trace);
        let pace = analysis.pace.as_ref().unwrap();
        let (ledger, period) = (&pace.ledgers[0], pace.steps.period());
        let all = Study::of(&trace, &analysis, |s| {
            s.stretches(ledger.device, &pace.steps)
        });
        assert!(all.windows(2).all(|two| two[0].end_ns == two[1].start_ns));
        for &(used, ns) in &ledger.lines {
            let own = all.iter().filter(|stretch| stretch.used == used);
            let inside = own.map(|s| s.end_ns.min(period.end) - s.start_ns.max(period.start));
            assert_eq!(ms(inside.filter(|&ns| ns > 0).sum()), ms(ns), "{used:?}");
        }
        let long = all.iter().filter(|s| ms(s.end_ns - s.start_ns) > 0);
        let idle = long.filter(|s| s.used != Use::Compute).take(2);
        let idle = idle.map(|s| (s.used.id(), trace.stacks.site(s.line).unwrap().line));
        assert_eq!(Vec::from_iter(idle), [("host-code", 11), ("host-wait", 12)]);
    }

    #[test]
    fn a_forecast_is_as_long_as_the_prediction_and_holds_the_work_of_its_step() {
        let trace = slow_host();
        let analysis = analyse(&trace);
        let pace = analysis.pace.as_ref().unwrap();
        let ask = |wish| Study::of(&trace, &analysis, |s| s.forecast(&pace.steps, wish, None));

        let forecast = ask(Wish::Opportunity(0)).unwrap();
        assert_eq!(forecast.mean_ns, pace.opportunities[0].predicted_step_ns);
        assert_eq!(ms(forecast.real.end - forecast.real.start), 32);
        assert_eq!(ms(forecast.length_ns), 12);
        let spans = forecast.spans.iter();
        let ops = Vec::from_iter(spans.filter(|span| matches!(span.original, Original::Op(_))));
        let step = forecast.real.start..=forecast.real.start + forecast.length_ns;
        assert_eq!(ops.len(), 5);
        assert!((ops.iter()).all(|op| step.contains(&op.start_ns) && step.contains(&op.end_ns)));

        let named = |text: &str| trace.names.iter().find(|name| **name.1 == *text).unwrap().0;
        let halved = ask(Wish::Faster(Target::Function(named("count")), 0.5));
        assert_eq!(ms(halved.unwrap().length_ns), 22);
        assert!(ask(Wish::Faster(Target::Work(named("count")), 0.5)).is_none());
    }
}

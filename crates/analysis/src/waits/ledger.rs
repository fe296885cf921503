//! Sums waits by site and cause.

use super::cause::Cause;
use super::{Awaited, Stall, Wait, hidden_sync};
use crate::Subject;
use crate::stats::{BusyTime, device_of, runs_on_device};
use crate::steps::Phases;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;
use streamscope_trace::{
    CallId, DeviceId, Gpu, NameId, OpId, ProcessId, StackId, Table, Timing, Trace,
};

/// When twice as many have gathered, the shorter half is dropped. The sums stay exact.
const KEPT_WAITS: usize = 500_000;

/// One wait, and who pays for it.
#[derive(Clone)]
pub(super) struct Charge {
    pub cause: Cause,
    pub waiter: Subject,
    /// The outermost call that is charged.
    pub call: CallId,
    pub stack: Option<StackId>,
    pub span: Range<i64>,
    pub culprit: Option<OpId>,
    /// The operation that was held up, or that the blocked call submitted.
    pub submitted: Option<OpId>,
}

impl Charge {
    pub fn duration_ns(&self) -> i64 {
        self.span.end - self.span.start
    }

    fn waited_for(&self, trace: &Trace) -> Awaited {
        let Some(id) = self.culprit else {
            return match self.cause {
                Cause::ModuleLoading => Awaited::Module,
                Cause::LaunchQueue => Awaited::QueueRoom,
                _ => Awaited::Unseen,
            };
        };
        let op = &trace.ops[id];
        let ran_ns = op.end_ns.min(self.span.end) - op.start_ns.max(self.span.start);
        if self.submitted == Some(id) {
            Awaited::OwnWork(id)
        } else if op.timing != Timing::Untimed && ran_ns < self.duration_ns() / 2 {
            Awaited::WorkAndMore(id)
        } else {
            Awaited::Work(id)
        }
    }

    fn wait(&self, stall: u32) -> Wait {
        Wait {
            waiter: self.waiter,
            culprit: self.culprit.map(Subject::Op),
            start_ns: self.span.start,
            end_ns: self.span.end,
            stall,
        }
    }
}

struct Account {
    cause: Cause,
    lost_ns: i64,
    start_up_ns: i64,
    device_idle_ns: i64,
    count: u64,
    longest: Charge,
}

/// A file and line, or a function or operator and 0.
type Site = Option<(NameId, u32)>;

pub(super) struct Ledger<'a> {
    trace: &'a Trace,
    phases: Phases,
    /// A GPU is busy whichever process has work on it.
    shared: Table<DeviceId, DeviceId>,
    busy: Table<DeviceId, BusyTime>,
    /// For a wait that has no operation to name its device.
    busiest_device: Table<ProcessId, Option<DeviceId>>,
    accounts: Vec<Account>,
    by_stack: FxHashMap<(Option<StackId>, Option<NameId>, NameId, Cause), u32>,
    by_site: FxHashMap<(Site, NameId, Cause), u32>,
    /// One barrier holds up many streams at once, and that time counts once.
    streams_charged_until_ns: FxHashMap<(u32, ProcessId), i64>,
    waits: Vec<Wait>,
}

/// For each device, the first that is known to be the same GPU.
fn shared_devices(trace: &Trace) -> Table<DeviceId, DeviceId> {
    let mut firsts = FxHashMap::default();
    let devices = trace.devices.iter_enumerated();
    let shared = devices.map(|(id, device)| match trace.gpus[device.gpu] {
        Gpu::Uuid(_) => *firsts.entry(device.gpu).or_insert(id),
        Gpu::Ordinal(..) => id,
    });
    shared.collect()
}

fn busy_time(trace: &Trace, shared: &Table<DeviceId, DeviceId>) -> Table<DeviceId, BusyTime> {
    let mut devices: Table<DeviceId, Vec<Range<i64>>> = vec![vec![]; trace.devices.len()].into();
    for op in trace.ops.iter().filter(|op| op.timing != Timing::Untimed) {
        if runs_on_device(&trace.works[op.work].kind) {
            let spans = &mut devices[shared[device_of(trace, op.stream)]];
            match spans.last_mut() {
                Some(last) if last.contains(&op.start_ns) => last.end = last.end.max(op.end_ns),
                _ => spans.push(op.start_ns..op.end_ns.max(op.start_ns)),
            }
        }
    }
    devices.into_iter().map(BusyTime::new).collect()
}

impl<'a> Ledger<'a> {
    pub fn new(trace: &'a Trace, phases: Phases) -> Self {
        let shared = shared_devices(trace);
        let busy = busy_time(trace, &shared);
        let mut busiest_device: Table<_, Option<DeviceId>> =
            vec![None; trace.processes.len()].into();
        for (id, device) in trace.devices.iter_enumerated() {
            let (id, busiest) = (shared[id], &mut busiest_device[device.process]);
            if busiest.is_none_or(|other| busy[other].total_ns() < busy[id].total_ns()) {
                *busiest = Some(id);
            }
        }
        Self {
            trace,
            phases,
            shared,
            busy,
            busiest_device,
            accounts: Vec::new(),
            by_stack: FxHashMap::default(),
            by_site: FxHashMap::default(),
            streams_charged_until_ns: FxHashMap::default(),
            waits: Vec::new(),
        }
    }

    pub fn device_busy_ns(&self) -> i64 {
        let used = self
            .busy
            .iter()
            .map(|busy| busy.within(self.trace.own_times()))
            .filter(|&ns| ns > 0);
        used.clone().sum::<i64>() / used.count().max(1) as i64
    }

    pub fn add(&mut self, mut charge: Charge) {
        let trace = self.trace;
        let process = trace.threads[trace.calls[charge.call].thread].process;
        if !self.phases.in_focus[process].contains(&charge.span.start) {
            return;
        }
        let index = self.account_for(&charge);
        let mut lost = charge.span.clone();
        // A runtime call that waits in several driver calls has waited once.
        let is_same = |last: &mut Wait| (last.waiter, last.stall) == (charge.waiter, index);
        let continued = self.waits.pop_if(is_same);
        if let Some(earlier) = continued {
            (charge.span.start, lost.start) = (earlier.start_ns, earlier.end_ns);
        }
        if let Subject::Op(_) = charge.waiter {
            let until_ns = self.streams_charged_until_ns.entry((index, process));
            let until_ns = until_ns.or_insert(i64::MIN);
            lost.start = lost.start.max(*until_ns).min(lost.end);
            *until_ns = lost.end.max(*until_ns);
        }
        let op = charge.submitted.or(charge.culprit);
        let device = op.map(|op| self.shared[device_of(trace, trace.ops[op].stream)]);
        let device = device.or(self.busiest_device[process]);
        let busy_ns = device.map_or(0, |device| self.busy[device].within(lost.clone()));

        if self.waits.len() == 2 * KEPT_WAITS {
            (self.waits).select_nth_unstable_by_key(KEPT_WAITS, |w| w.start_ns - w.end_ns);
            self.waits.truncate(KEPT_WAITS);
        }
        self.waits.push(charge.wait(index));
        let account = &mut self.accounts[index as usize];
        account.lost_ns += lost.end - lost.start;
        account.start_up_ns += self.phases.steady_from_ns[process]
            .clamp(lost.start, lost.end.max(lost.start))
            - lost.start;
        account.device_idle_ns += lost.end - lost.start - busy_ns;
        account.count += u64::from(continued.is_none());
        if charge.duration_ns() > account.longest.duration_ns() {
            account.longest = charge;
        }
    }

    fn account_for(&mut self, charge: &Charge) -> u32 {
        let (trace, stack) = (self.trace, charge.stack);
        let name = trace.calls[charge.call].name;
        let operator = hidden_sync::operator_around(trace, charge.call);
        let by_stack = self.by_stack.entry((stack, operator, name, charge.cause));
        *by_stack.or_insert_with(|| {
            let cause = match charge.cause {
                Cause::ExplicitSync
                    if operator.is_some() || hidden_sync::is_hidden(trace, charge.call) =>
                {
                    Cause::HiddenSync
                }
                cause => cause,
            };
            let site = trace.stacks.site(stack);
            let site = site.map(|frame| (frame.file.unwrap_or(frame.function), frame.line));
            let site = site.or(operator.map(|operator| (operator, 0)));
            *self.by_site.entry((site, name, cause)).or_insert_with(|| {
                self.accounts.push(Account {
                    cause,
                    lost_ns: 0,
                    start_up_ns: 0,
                    device_idle_ns: 0,
                    count: 0,
                    longest: charge.clone(),
                });
                self.accounts.len() as u32 - 1
            })
        })
    }

    pub fn finish(self) -> (Vec<Stall>, Vec<Wait>) {
        let (trace, mut waits) = (self.trace, self.waits);
        let mut accounts: Vec<_> = self.accounts.into_iter().enumerate().collect();
        accounts.sort_by_key(|(_, account)| Reverse(account.lost_ns));
        let mut ranks = vec![0; accounts.len()];
        let stalls = (0..).zip(accounts).map(|(rank, (index, account))| {
            ranks[index] = rank;
            let longest = &account.longest;
            Stall {
                call: longest.call,
                stack: longest.stack,
                operator: hidden_sync::operator_around(trace, longest.call),
                cause: account.cause,
                waited_for: longest.waited_for(trace),
                submitted: longest.submitted,
                copy: match account.cause {
                    Cause::HiddenSync => hidden_sync::copy_before(trace, longest.call),
                    Cause::PageableCopy | Cause::SynchronousCopy => longest.submitted,
                    _ => None,
                },
                lost_ns: account.lost_ns,
                start_up_ns: account.start_up_ns,
                device_idle_ns: account.device_idle_ns,
                count: account.count,
                longest: longest.wait(rank),
            }
        });
        let stalls = stalls.collect();
        for wait in &mut waits {
            wait.stall = ranks[wait.stall as usize];
        }
        waits.sort_unstable_by_key(|wait| (wait.waiter, wait.start_ns));
        (stalls, waits)
    }
}

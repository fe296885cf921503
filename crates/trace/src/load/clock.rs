//! Puts the clocks of all processes on one scale.

use super::layout::Layout;
use crate::{Builder, HostId};
use rustc_hash::FxHashMap;

/// A little over a year. Later times are clamped, so that differences cannot overflow.
const MAX_NS: i64 = 1 << 55;

/// Files from one host share a clock, unless it rebooted: then they disagree by more than this
/// about when that clock began.
const SAME_BOOT_NS: u64 = 5_000_000_000;

/// From a host's monotonic clock to time since the start of the run.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub host: HostId,
    zero_ns: i64,
}

impl Clock {
    #[inline]
    pub fn at(self, monotonic_ns: i64) -> i64 {
        monotonic_ns.saturating_sub(self.zero_ns).clamp(0, MAX_NS)
    }

    /// The reverse of [`Self::at`]. The start of the run and "never" stay the extremes that they are.
    pub fn monotonic(self, time_ns: i64) -> i64 {
        match time_ns {
            ..=0 => i64::MIN,
            MAX_NS.. => i64::MAX,
            _ => time_ns.saturating_add(self.zero_ns),
        }
    }
}

/// A host, and the wall clock when its monotonic clock began. The wall clock drifts and steps,
/// so it is read once.
struct Boot {
    host: HostId,
    unix_ns: i64,
    last_file: usize,
}

/// Adds the hosts, sets the wall clock at time zero, and gives each source of each file its clock.
pub fn line_up(trace: &mut Builder, files: &[&Layout]) -> Vec<Clock> {
    let mut boots = FxHashMap::<&str, Boot>::default();
    let any_process = files.iter().find_map(|file| file.first_process());
    let mut starts = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let stand_in = file.first_process().or(any_process);
        for source in file.sources() {
            let process = source.process.as_ref().or(stand_in);
            let name = process.map_or("", |process| &process.host);
            let own_ns = process.map_or(0, |p| p.unix_ns.saturating_sub(p.start_ns));
            let is_same = |boot: &Boot| {
                boot.last_file == index || boot.unix_ns.abs_diff(own_ns) < SAME_BOOT_NS
            };
            let mut boot = boots.remove(name).filter(is_same).unwrap_or_else(|| Boot {
                host: trace.add_host(name),
                unix_ns: own_ns,
                last_file: index,
            });
            boot.last_file = index;
            starts.push((boot.host, boot.unix_ns, source.first_ns));
            boots.insert(name, boot);
        }
    }
    let unix_starts = starts
        .iter()
        .map(|(_, boot_ns, first_ns)| boot_ns.saturating_add(*first_ns));
    trace.run.unix_ns = unix_starts.min().unwrap_or(0);
    let clocks = starts.iter().map(|&(host, boot_ns, _)| Clock {
        host,
        zero_ns: trace.run.unix_ns.saturating_sub(boot_ns),
    });
    clocks.collect()
}

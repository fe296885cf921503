//! Puts the clocks of all processes on one scale.

use super::layout::Layout;
use rustc_hash::FxHashMap;

/// A little over a year. Later times are clamped, so that differences cannot overflow.
const MAX_NS: i64 = 1 << 55;

/// Files from one host share a clock, unless it rebooted: then they disagree by more than this
/// about when that clock began.
const SAME_BOOT_NS: u64 = 5_000_000_000;

/// From a host's monotonic clock to time since the start of the run.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    zero_ns: i64,
}

impl Clock {
    #[inline]
    pub fn at(self, monotonic_ns: i64) -> i64 {
        monotonic_ns.saturating_sub(self.zero_ns).clamp(0, MAX_NS)
    }
}

/// A clock for each process of each file, and the wall clock at time zero.
pub fn line_up(files: &[&Layout]) -> (Vec<Clock>, i64) {
    let boot_of = |p: &streamscope_format::Process| p.unix_ns.saturating_sub(p.start_ns);
    let described = |file: &&Layout| {
        file.processes
            .iter()
            .find_map(|s| s.process.as_ref().map(boot_of))
    };
    let any_boot_ns = files.iter().find_map(described).unwrap_or(0);

    // The wall clock drifts and steps, so each host's is read once.
    let mut hosts = FxHashMap::default();
    let mut starts = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let file_boot_ns = described(file).unwrap_or(any_boot_ns);
        for source in &file.processes {
            let boot_ns = source.process.as_ref().map_or(file_boot_ns, |process| {
                let own_ns = boot_of(process);
                let host = hosts.entry(&process.host).or_insert((index, own_ns));
                if host.0 == index || host.1.abs_diff(own_ns) < SAME_BOOT_NS {
                    host.0 = index;
                } else {
                    *host = (index, own_ns);
                }
                host.1
            });
            starts.push((boot_ns, boot_ns.saturating_add(source.first_ns)));
        }
    }
    let unix_ns = starts.iter().map(|&(_, start)| start).min().unwrap_or(0);
    let clocks = starts.iter().map(|&(boot_ns, _)| Clock {
        zero_ns: unix_ns.saturating_sub(boot_ns),
    });
    (clocks.collect(), unix_ns)
}

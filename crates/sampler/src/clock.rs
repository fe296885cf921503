//! Time, and how much of it we may spend.

pub const MILLISECOND: i64 = 1_000_000;
/// Between two samples of a thread that moves.
pub const PERIOD_NS: i64 = MILLISECOND;

fn read(clock: libc::clockid_t) -> i64 {
    let mut now = libc::timespec::default();
    // SAFETY: `now` is writable, and every Linux has both of our clocks.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// The clock of the trace.
pub fn now_ns() -> i64 {
    read(libc::CLOCK_MONOTONIC)
}

/// The wall clock at a time of the trace's.
pub fn unix_ns_at(time_ns: i64) -> i64 {
    read(libc::CLOCK_REALTIME) - (now_ns() - time_ns)
}

/// How long this thread has run.
pub fn spent_ns() -> i64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Keeps the sampler to a share of one core. What it saves up pays for reading a large library.
#[derive(Default)]
pub struct Budget {
    paid_off_ns: i64,
}

impl Budget {
    const TIME_PER_COST: i64 = 4;
    const SAVINGS_NS: i64 = 200 * MILLISECOND;

    /// When the next round is to begin, after one that began at `began_ns`.
    pub fn next_round_ns(&mut self, began_ns: i64, cost_ns: i64) -> i64 {
        self.paid_off_ns = self.paid_off_ns.max(began_ns) + cost_ns * Self::TIME_PER_COST;
        (began_ns + PERIOD_NS).max(self.paid_off_ns - Self::SAVINGS_NS)
    }
}

/// Keeps a chore, such as listing processes, to a small share of the budget.
#[derive(Default)]
pub struct Chore {
    pub done_ns: i64,
    rested_ns: i64,
}

impl Chore {
    const TIME_PER_COST: i64 = 25;

    pub fn is_rested(&self, now_ns: i64) -> bool {
        now_ns >= self.rested_ns
    }

    pub fn run<T>(&mut self, now_ns: i64, work: impl FnOnce() -> T) -> T {
        let before_ns = spent_ns();
        let result = work();
        self.done_ns = now_ns;
        self.rested_ns = now_ns + (spent_ns() - before_ns) * Self::TIME_PER_COST;
        result
    }
}

#[test]
fn rounds_keep_their_period_until_they_would_take_over_a_quarter_of_a_core() {
    let rounds_in_100_s = |cost_ns| {
        let mut budget = Budget::default();
        let starts = std::iter::successors(Some(0), |&at| Some(budget.next_round_ns(at, cost_ns)));
        starts.take_while(|&at| at < 100_000 * MILLISECOND).count()
    };
    assert_eq!([1_000, 250_000].map(rounds_in_100_s), [100_000; 2]);
    assert_eq!([1_000_000, 50_000_000].map(rounds_in_100_s), [25_050, 501]);
}

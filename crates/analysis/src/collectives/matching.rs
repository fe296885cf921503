//! Joins the parts of different ranks into meetings.
//!
//! Where the trace shows each part's place in its series, that decides. Otherwise the parts of each
//! rank are paired with those of one rank by their times: the kernels of a collective end together.

use super::{Collectives, Kind, Meeting, Part, Series};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;
use streamscope_trace::Trace;

/// The ends of one collective lie this close, unless its transfer takes longer.
const ENDS_APART_NS: i64 = 5_000_000;
/// A small collective is shorter than the error of the clocks.
const CLOCK_SLACK_NS: i64 = 50_000;
/// How many parts of the other rank are tried for each, by their ends.
const CANDIDATES: usize = 4;
/// How many parts vote on the difference of two clocks, and how far each looks to either side.
const VOTERS: usize = 48;
/// Votes count as agreeing within each of these.
const AGREEMENT_NS: [i64; 3] = [20_000, 200_000, 2_000_000];

/// What the parts of one meeting have in common, and no others of their series. It sorts them too.
type Place = (i64, u32);

pub fn join(trace: &Trace, all: &mut Collectives) {
    let mut parts = std::mem::take(&mut all.parts);
    let series = |part: &Part| (all.members[part.member as usize].communicator, part.series);
    parts.sort_by_key(|part| (series(part), part.member));
    let mut meetings = Vec::new();
    let mut first = 0;
    for parts in parts.chunk_by_mut(|a, b| series(a) == series(b)) {
        let communicator = series(&parts[0]).0;
        let is_identified = all.communicators[communicator as usize].is_identified;
        let (places, is_numbered) = match by_number(parts) {
            Some(places) => (places, true),
            None => (by_time(trace, parts, is_identified), false),
        };
        let mut distinct = places.clone();
        distinct.sort_unstable();
        distinct.dedup();
        for (part, place) in parts.iter_mut().zip(&places) {
            part.meeting = (meetings.len() + distinct.partition_point(|p| p < place)) as u32;
        }
        parts.sort_by_key(|part| (part.meeting, part.process));
        for parts in parts.chunk_by_mut(|a, b| a.meeting == b.meeting) {
            meetings.push(meet(parts, first, communicator, is_numbered));
            first += parts.len() as u32;
        }
    }
    let served = (0..).zip(&parts);
    all.by_op = Vec::from_iter(served.filter_map(|(index, part)| Some((part.op?, index))));
    all.by_op.sort_unstable();
    for same in all.by_op.chunk_by(|a, b| a.0 == b.0) {
        let indexes = same.iter().map(|entry| entry.1 as usize);
        let longest = indexes.clone().max_by_key(|&at| parts[at].waited_ns);
        for other in indexes.filter(|&at| Some(at) != longest) {
            (parts[other].waited_ns, parts[other].waited_for) = (0, None);
        }
    }
    (all.parts, all.meetings) = (parts, meetings);
}

/// `first` is the index of the first of `parts`.
fn meet(parts: &mut [Part], first: u32, communicator: u32, is_numbered: bool) -> Meeting {
    let starts = (first..).zip(&*parts);
    let starts = starts.filter_map(|(index, part)| Some((part.span.as_ref()?.start, index)));
    let mut arrivals = Vec::from_iter(starts);
    arrivals.sort_unstable();
    for part in parts.iter_mut() {
        let Some(span) = &part.span else { continue };
        // A small send or broadcast is done before its receiver has come.
        let before_end = &arrivals[..arrivals.partition_point(|arrival| arrival.0 <= span.end)];
        if let Some(&(ns, index)) = before_end.last().filter(|last| last.0 > span.start) {
            (part.waited_ns, part.waited_for) = (ns - span.start, Some(index));
        }
    }
    let met_ns = arrivals.last().map(|last| last.0);
    let end_ns = parts
        .iter()
        .filter_map(|part| Some(part.span.as_ref()?.end))
        .max();
    let kind = parts
        .iter()
        .map(|part| part.kind)
        .min()
        .unwrap_or(Kind::Unknown);
    Meeting {
        kind: match kind {
            Kind::Send | Kind::Recv => Kind::SendRecv,
            _ => kind,
        },
        communicator,
        series: parts[0].series,
        number: parts[0].number.filter(|_| is_numbered),
        bytes: parts.iter().filter_map(|part| part.bytes).max(),
        met_ns,
        transfer_ns: end_ns.zip(met_ns).map_or(0, |(end, met)| end - met),
        last: arrivals
            .last()
            .filter(|_| arrivals.len() > 1)
            .map(|last| last.1),
        parts: first..first + parts.len() as u32,
    }
}

fn by_number(parts: &[Part]) -> Option<Vec<Place>> {
    let counts_up = |a: &Part, b: &Part| a.member != b.member || a.number < b.number;
    let places = parts.iter().map(|part| Some((part.number?.into(), 0)));
    parts.is_sorted_by(counts_up).then(|| places.collect())?
}

fn by_time(trace: &Trace, parts: &[Part], is_identified: bool) -> Vec<Place> {
    let ranks = Vec::from_iter(parts.chunk_by(|a, b| a.member == b.member));
    let leader = ranks.iter().rev().max_by_key(|parts| parts.len());
    let leader = Timeline::of(leader.copied().unwrap_or_default());
    let host = |parts: &[Part]| trace.processes[parts[0].process].host;
    // Of a profile that describes nothing, some kernels may have been dropped.
    let is_described = is_identified || parts.iter().all(|part| part.is_exact);
    let is_unbroken = is_described && parts[0].series != Series::Unaddressed;
    let mut offsets_ns = FxHashMap::default();
    let mut places = Vec::with_capacity(parts.len());
    for own in ranks {
        if own[0].member == leader.parts[0].member {
            places.extend((0..own.len() as i64).map(|position| (position, 0)));
            continue;
        }
        let hosts = [host(own), host(leader.parts)];
        let agree =
            hosts[0] == hosts[1] || hosts.iter().all(|&h| trace.hosts[h].alignment.is_some());
        let own = Timeline::of(own);
        let vote = || if agree { 0 } else { own.offset_ns(&leader) };
        let mut partners = own.pair(&leader, *offsets_ns.entry(hosts[0]).or_insert_with(vote));
        if is_unbroken {
            fill(&mut partners, own.parts, leader.parts);
        }
        let mut latest = -1;
        for partner in partners {
            latest = partner.unwrap_or(latest);
            places.push((latest, partner.map_or(places.len() as u32 + 1, |_| 0)));
        }
    }
    places
}

fn are_alike(a: &Part, b: &Part) -> bool {
    let is_vague = |part: &Part, other: &Part| match part.kind {
        Kind::SendRecv => other.kind.is_made_of_sends(),
        kind => kind == Kind::Unknown,
    };
    let sizes_agree = a.bytes.zip(b.bytes).is_none_or(|(a, b)| a == b);
    match (a.kind, b.kind) {
        (Kind::Send, Kind::Recv) | (Kind::Recv, Kind::Send) => sizes_agree,
        (Kind::Send, Kind::Send) | (Kind::Recv, Kind::Recv) => false,
        (own, other) if own == other => sizes_agree || own.is_made_of_sends(),
        _ => is_vague(a, b) || is_vague(b, a),
    }
}

/// Counts on from each pair that times gave, to parts that have none or that did not overlap. A
/// position may lie outside the leader's parts.
fn fill(partners: &mut [Option<i64>], own: &[Part], leader: &[Part]) {
    let offset = |(at, partner): (usize, &Option<i64>)| Some((at, (*partner)? - at as i64));
    let known = Vec::from_iter(partners.iter().enumerate().filter_map(offset));
    // Small sends are over before their receives begin.
    let may_be_apart = |part: &Part| !part.kind.holds_all() || part.span.is_none();
    let in_order = (own.len() == leader.len() && own.iter().all(may_be_apart)).then_some(&(0, 0));
    let Some((&first, &last)) = known.first().or(in_order).zip(known.last().or(in_order)) else {
        return;
    };
    let between = known.windows(2).filter(|pair| pair[0].1 == pair[1].1);
    let between = between.map(|pair| (pair[0].0..pair[1].0, pair[0].1));
    for (stretch, offset) in between.chain([(0..first.0, first.1), (last.0..own.len(), last.1)]) {
        let theirs = |at: usize| leader.get(usize::try_from(at as i64 + offset).ok()?);
        let fits = |at: usize| theirs(at).is_none_or(|other| are_alike(&own[at], other));
        if stretch.clone().all(fits) {
            stretch.for_each(|at| partners[at] = Some(at as i64 + offset));
        }
    }
}

/// The parts of one rank in a series.
struct Timeline<'p> {
    parts: &'p [Part],
    /// The spans of those that have one, with their positions, by their ends.
    timed: Vec<(Range<i64>, usize)>,
}

impl<'p> Timeline<'p> {
    fn of(parts: &'p [Part]) -> Self {
        let all = parts.iter().enumerate();
        let mut timed = Vec::from_iter(all.filter_map(|(at, part)| Some((part.span.clone()?, at))));
        timed.sort_by_key(|(span, _)| span.end);
        Self { parts, timed }
    }

    fn near(&self, middle: usize, reach: usize) -> &[(Range<i64>, usize)] {
        let end = (middle + reach).min(self.timed.len());
        &self.timed[middle.saturating_sub(reach).min(end)..end]
    }

    fn ended_before(&self, time_ns: i64) -> usize {
        self.timed.partition_point(|(span, _)| span.end < time_ns)
    }

    /// For each part, the position of the other rank's that ran with it, the closest ends first.
    fn pair(&self, other: &Self, offset_ns: i64) -> Vec<Option<i64>> {
        let mut pairs = Vec::new();
        for (span, at) in &self.timed {
            let own = span.start + offset_ns..span.end + offset_ns;
            for (theirs, position) in other.near(other.ended_before(own.end), CANDIDATES) {
                let shared_ns = own.end.min(theirs.end) - own.start.max(theirs.start);
                let apart_ns = (own.end - theirs.end).abs();
                let is_close = match shared_ns {
                    ..=0 => apart_ns <= CLOCK_SLACK_NS,
                    _ => apart_ns <= ENDS_APART_NS.max(shared_ns),
                };
                if is_close && are_alike(&self.parts[*at], &other.parts[*position]) {
                    pairs.push((apart_ns, *at, *position));
                }
            }
        }
        pairs.sort_unstable();
        let (mut partners, mut is_taken) =
            (vec![None; self.parts.len()], vec![false; other.parts.len()]);
        for (_, at, position) in pairs {
            if partners[at].is_none() && !std::mem::replace(&mut is_taken[position], true) {
                partners[at] = Some(position as i64);
            }
        }
        partners
    }

    /// What to add to these times so that most parts end with one of the other rank's.
    fn offset_ns(&self, other: &Self) -> i64 {
        let count = self.timed.len();
        let agrees = |(span, _): &&(Range<i64>, usize)| {
            let mut near = other.near(other.ended_before(span.end), 1).iter();
            near.any(|(theirs, _)| (theirs.end - span.end).abs() <= AGREEMENT_NS[0])
        };
        if 10 * self.timed.iter().filter(agrees).count() >= 9 * count {
            return 0;
        }
        let mut votes = Vec::new();
        for voter in 0..VOTERS.min(count) {
            let index = voter * (count - 1) / (VOTERS.min(count) - 1).max(1);
            let (span, at) = &self.timed[index];
            let middles = [other.ended_before(span.end), index];
            let candidates = middles
                .into_iter()
                .flat_map(|middle| other.near(middle, VOTERS));
            let alike = candidates.filter(|(_, to)| are_alike(&self.parts[*at], &other.parts[*to]));
            votes.extend(alike.map(|(theirs, _)| (theirs.end - span.end, voter)));
        }
        votes.sort_unstable();
        votes.dedup();
        let agreeing = |offset_ns: i64, width_ns: i64| {
            let below = |ns: i64| votes.partition_point(|vote| vote.0 < ns);
            below(offset_ns + width_ns) - below(offset_ns - width_ns)
        };
        let support = |ns: i64| AGREEMENT_NS.map(|width_ns| agreeing(ns, width_ns));
        let offsets = votes.iter().map(|vote| vote.0).chain([0]);
        let best = offsets.max_by_key(|&ns| (support(ns).iter().sum::<usize>(), Reverse(ns.abs())));
        // Any one pair agrees with itself.
        best.filter(|&ns| support(ns)[2] >= count.clamp(2, 3))
            .unwrap_or(0)
    }
}

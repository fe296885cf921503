//! The first call of a series on which the ranks disagree.

use super::{Caller, Mismatch, Oddity, Request, Scene};
use crate::collectives::{Meeting, Part, Series};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::cmp::Reverse;

impl Scene<'_> {
    pub(super) fn mismatch(&self, series: &[Meeting], hung_ns: Option<i64>) -> Option<Mismatch> {
        let position = series.iter().position(|meeting| self.differs(meeting))?;
        let mut sides: IndexMap<Request, Vec<Caller>, FxBuildHasher> = IndexMap::default();
        for part in self.all.parts_of(&series[position]) {
            sides
                .entry(Request::of(part))
                .or_default()
                .push(self.caller(part)?);
        }
        let mut sides = Vec::from_iter(sides);
        sides.sort_by_key(|(_, callers)| Reverse(callers.len()));
        let oddity = self.usual(&series[..position]).and_then(|[usual, next]| {
            let keeps = sides.iter().position(|side| Some(side.0) == usual)?;
            sides[..=keeps].rotate_right(1);
            let skips = sides.iter().rposition(|side| Some(side.0) == next);
            let Some(skips @ 1..) = skips else {
                return Some(Oddity::Unusual);
            };
            sides[..=skips].rotate_right(1);
            sides[1..].rotate_left(1);
            Some(Oddity::Skipped)
        });
        Some(Mismatch {
            number: series[position].number?,
            sides,
            oddity,
            hung_ns,
        })
    }

    fn differs(&self, meeting: &Meeting) -> bool {
        let parts = self.all.parts_of(meeting);
        let terms = |part: &Part| match meeting.series {
            Series::Between(..) => (None, part.bytes, None),
            _ => (Some(part.kind), part.bytes, part.peer),
        };
        // The size of an all-to-all is unknown to a rank that lacks the number of ranks.
        let is_stated = parts
            .iter()
            .all(|part| part.is_exact && part.bytes.is_some());
        meeting.number.is_some()
            && is_stated
            && parts.iter().any(|part| terms(part) != terms(&parts[0]))
    }

    /// The two calls that followed the last of `earlier` the time before that it was made.
    fn usual(&self, earlier: &[Meeting]) -> Option<[Option<Request>; 2]> {
        let (last, before) = earlier
            .split_last()
            .filter(|(last, _)| last.series == Series::Collectives)?;
        let call = |meeting: &Meeting| {
            let part = &self.all.parts_of(meeting)[0];
            let stack = part.op.and_then(|op| self.trace.ops[op].stack);
            (Request::of(part), self.trace.stacks.site(stack))
        };
        let like = before
            .iter()
            .rposition(|meeting| call(meeting) == call(last))?;
        Some([1, 2].map(|later| Some(call(earlier.get(like + later)?).0)))
    }
}

//! What has been learnt of one kernel, and the choice that it makes for each launch.

use super::super::tensor_maps::Tensor;
use super::arguments::{Arguments, Selected, Selection};
use super::dependence::{Dependence, Kernel, Verdict};
use super::template::{Fit, Template};
use super::twins::Twin;
use crate::{clock, guard, journal};
use cupti_sys::CUfunction;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use streamscope_format::{Access, NoticeKind, Precision};

const MAX_WAYS: usize = 1024;
const MAX_KEYS: usize = 4096;
const MAX_TEMPLATES: usize = 8;
/// A kernel that has varied in so many ways, and been fixed in none, is not looked at again.
const HOPELESS: usize = 8;
/// Reading code may take this long, and a tenth of the run besides.
const FREE_READING_NS: i64 = 20_000_000_000;

type Inbox = Arc<Mutex<Vec<(Arc<Lesson>, Vec<Access>)>>>;

/// How a launch is to go.
pub enum Choice {
    /// With what is to hear of its footprint, if anything is.
    Measure(Option<Arc<Lesson>>),
    Reuse(CUfunction, Vec<Access>),
}

/// A launch that is being measured, and whose footprint may serve later ones.
pub struct Lesson {
    inbox: Inbox,
    way: usize,
    launch: Selected,
}

impl Lesson {
    /// It only leaves a message, since the device may be waiting for the caller.
    pub fn teach(self: Arc<Self>, accesses: &[Access]) {
        if !Template::is_too_large(accesses) {
            guard::lock(&self.inbox.clone()).push((self, accesses.to_vec()));
        }
    }
}

/// One way through the kernel's code.
struct Way {
    dependence: Dependence,
    decisive: Selection,
    templates: FxHashMap<Vec<u64>, Vec<Template>>,
}

/// One kernel in one context.
pub struct Learner {
    twin: Twin,
    /// None once it is to be measured for good.
    code: Option<Kernel>,
    ways: Vec<Way>,
    /// The arguments that choose a way, and for each of their values which.
    forks: Vec<(Selection, FxHashMap<Vec<u64>, usize>)>,
    /// For each shape, the last launch that took a new way.
    strangers: FxHashMap<[u32; 10], Arguments>,
    inbox: Inbox,
}

/// Runs `read` unless that has taken too much of the run.
fn within_budget<R>(read: impl FnOnce() -> R) -> Option<R> {
    static BEGAN_NS: LazyLock<i64> = LazyLock::new(clock::now_ns);
    static SPENT_NS: AtomicI64 = AtomicI64::new(0);
    let now_ns = clock::now_ns();
    let found = (SPENT_NS.load(Relaxed) < FREE_READING_NS + (now_ns - *BEGAN_NS) / 10).then(read);
    SPENT_NS.fetch_add(clock::now_ns() - now_ns, Relaxed);
    found
}

fn decisive_offsets(dependence: &Dependence, arguments: &Arguments) -> Vec<u32> {
    let indexed = dependence.indexed_from.into_iter().flat_map(|first| {
        (arguments.structures.iter()).flat_map(move |offsets| offsets.start.max(first)..offsets.end)
    });
    let named = dependence.deciding.iter().chain(&dependence.forking);
    named.copied().chain(indexed).collect()
}

impl Learner {
    pub fn new(twin: Twin) -> Option<Self> {
        Some(Self {
            code: Some(twin.code()?),
            twin,
            ways: Vec::new(),
            forks: Vec::new(),
            strangers: FxHashMap::default(),
            inbox: Inbox::default(),
        })
    }

    /// `is_alone` says that the program has been using this stream and no other.
    pub fn choose(
        &mut self,
        arguments: &Arguments,
        tensors: &[Tensor],
        is_alone: bool,
    ) -> Option<Choice> {
        self.learn();
        let index = self.way_of(arguments)?;
        let way = &mut self.ways[index];
        let verdict = way.dependence.verdict;
        // What an election touches is likely and not certain, so a race with it would be no error.
        if verdict == Verdict::Varies || verdict == Verdict::Elected && !is_alone {
            return None;
        }
        let mut launch = Some(arguments.select(&way.decisive)).filter(|it| !it.has_pinned)?;
        launch.key.extend(arguments.shape.map(u64::from));
        if way.dependence.uses_tensor_maps {
            let maps = arguments.select(&Selection::of(arguments.possible_maps()));
            launch.key.extend(maps.key);
            launch.pointers.extend(maps.pointers);
            for tensor in tensors {
                let regions = tensor.regions.iter();
                launch.key.extend(
                    regions
                        .flat_map(|it| [it.address - tensor.address, it.width, it.rows, it.pitch]),
                );
            }
        }
        // The key says how many pointers there are, whatever its other words happen to be.
        launch.key.push(launch.pointers.len() as u64);
        let mut templates = way.templates.get_mut(&launch.key).into_iter().flatten();
        let Some(mut accesses) = templates.find_map(|template| template.reuse(&launch.pointers))
        else {
            return Some(Choice::Measure(Some(Arc::new(Lesson {
                inbox: self.inbox.clone(),
                way: index,
                launch,
            }))));
        };
        if verdict == Verdict::Elected {
            accesses
                .iter_mut()
                .for_each(|access| access.precision = Precision::Bound);
        }
        Some(Choice::Reuse(self.twin.function(), accesses))
    }

    fn way_of(&mut self, arguments: &Arguments) -> Option<usize> {
        let code = self.code.as_ref()?;
        let known = |(forking, ways): &(_, FxHashMap<_, _>)| {
            ways.get(&arguments.select(forking).key).copied()
        };
        if let Some(way) = self.forks.iter().find_map(known) {
            return Some(way);
        }
        if self.forks.iter().map(|fork| fork.1.len()).sum::<usize>() >= MAX_WAYS {
            return None;
        }
        let before = self.strangers.insert(arguments.shape, arguments.clone());
        let dependence = within_budget(|| {
            let lasting = before.and_then(|before| despite_changes(code, arguments, &before));
            lasting.unwrap_or_else(|| code.dependence(&|bytes| arguments.number(bytes)))
        })?;
        let forking = Selection::of(dependence.forking.iter().copied());
        let way = self
            .ways
            .iter()
            .position(|way| way.dependence == dependence)
            .unwrap_or_else(|| {
                self.ways.push(Way {
                    decisive: Selection::of(decisive_offsets(&dependence, arguments)),
                    dependence,
                    templates: FxHashMap::default(),
                });
                self.ways.len() - 1
            });
        let key = arguments.select(&forking).key;
        match self.forks.iter_mut().find(|fork| fork.0 == forking) {
            Some((_, ways)) => _ = ways.insert(key, way),
            None => self
                .forks
                .push((forking, FxHashMap::from_iter([(key, way)]))),
        }
        let tries: usize = self.forks.iter().map(|fork| fork.1.len()).sum();
        if tries >= HOPELESS
            && self
                .ways
                .iter()
                .all(|way| way.dependence.verdict == Verdict::Varies)
        {
            self.code = None;
        }
        Some(way)
    }

    fn learn(&mut self) {
        let lessons = std::mem::take(&mut *guard::lock(&self.inbox));
        if !lessons.is_empty() && self.twin.follow_attributes().is_none() {
            self.code = None;
        }
        for (lesson, accesses) in lessons {
            let way = &mut self.ways[lesson.way];
            let Selected { key, pointers, .. } = &lesson.launch;
            // Any other bound comes of a full table, and depends on what else was running.
            if accesses.iter().any(|it| it.precision == Precision::Bound)
                && !way.dependence.uses_tensor_maps
            {
                continue;
            }
            if way.templates.len() >= MAX_KEYS {
                way.templates.clear();
            }
            let templates = way.templates.entry(key.clone()).or_default();
            let mut fits = templates
                .iter_mut()
                .map(|it| it.compare(pointers, &accesses));
            match fits.find(|fit| *fit != Fit::Other) {
                Some(Fit::Contradicts { was_reused }) => {
                    self.code = None;
                    if was_reused && way.dependence.verdict == Verdict::Fixed {
                        let text = "a kernel's footprint changed after it had been reused, so some that \
                            were reused may be wrong: check again without --fast";
                        journal::notice(NoticeKind::Failure, text);
                    }
                }
                Some(_) => {}
                None => {
                    templates.truncate(MAX_TEMPLATES - 1);
                    templates.push(Template::new(pointers, &accesses));
                }
            }
        }
    }
}

/// The dependence with the numbers left unknown that differ from those `before`, if they have no say.
///
/// A kernel may test one that changes at each launch, such as the offset of its random numbers.
fn despite_changes(code: &Kernel, arguments: &Arguments, before: &Arguments) -> Option<Dependence> {
    let has_changed = |bytes: Range<u32>| arguments.number(bytes.clone()) != before.number(bytes);
    let has_hidden = Cell::new(false);
    let dependence = code.dependence(&|bytes| {
        let is_hidden = has_changed(bytes.clone());
        has_hidden.set(has_hidden.get() || is_hidden);
        arguments.number(bytes).filter(|_| !is_hidden)
    });
    let is_lasting = dependence.verdict != Verdict::Varies
        && !(dependence.deciding.iter()).any(|&offset| has_changed(offset..offset + 1));
    (is_lasting || !has_hidden.get()).then_some(dependence)
}

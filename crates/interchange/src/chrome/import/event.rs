//! The fields of a file that matter to us.

use super::class::{Class, classify};
use super::text::cause_of;
use crate::chrome::micros;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use streamscope_trace::Multiprocessors;
use streamscope_trace::units::printable;

/// With these limits, no difference of two times overflows.
const MAX_TIME_NS: i64 = 4_000_000_000_000_000_000;
const MAX_DURATION_NS: i64 = 1_000_000_000_000_000_000;

/// One member of `traceEvents`, borrowed from the text.
#[derive(Default)]
pub struct Event<'a> {
    pub ph: Cow<'a, str>,
    pub cat: Option<Word<'a>>,
    pub name: Option<Word<'a>>,
    /// The scope of an instant.
    pub s: Option<Word<'a>>,
    pub pid: Option<&'a RawValue>,
    pub tid: Option<&'a RawValue>,
    pub ts: Option<&'a RawValue>,
    pub dur: Option<&'a RawValue>,
    pub args: Args<'a>,
}

/// An event's `args`, parsed as they are passed if its earlier fields say what they must be. The
/// profiler writes them last, and going over them twice makes an import a fifth slower.
#[derive(Default)]
pub enum Args<'a> {
    #[default]
    None,
    /// Programs put anything into those of their own events.
    Unparsed(&'a RawValue),
    Call(CallArgs<'a>),
    Device(DeviceArgs),
}

impl<'a> Deserialize<'a> for Event<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Event<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an event")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(Word(key)) = map.next_key()? {
            match &*key {
                "ph" => self.ph = map.next_value::<Word>()?.0,
                "cat" => self.cat = map.next_value()?,
                "name" => self.name = map.next_value()?,
                "s" => self.s = map.next_value()?,
                "pid" => self.pid = map.next_value()?,
                "tid" => self.tid = map.next_value()?,
                "ts" => self.ts = map.next_value()?,
                "dur" => self.dur = map.next_value()?,
                "args" => {
                    let args = match (&*self.ph, classify(&self)) {
                        ("X", Class::Call(_)) => map.next_value::<Option<_>>()?.map(Args::Call),
                        ("X", Class::Work(_)) => map.next_value::<Option<_>>()?.map(Args::Device),
                        _ => map.next_value::<Option<_>>()?.map(Args::Unparsed),
                    };
                    self.args = args.unwrap_or_default();
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        match self.ph.is_empty() {
            true => Err(M::Error::missing_field("ph")),
            false => Ok(self),
        }
    }
}

/// A string that is borrowed unless it has escapes, which `Option<Cow>` would never be.
#[derive(Deserialize)]
pub struct Word<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub fn word<'a>(word: &'a Option<Word>) -> Option<&'a str> {
    word.as_ref().map(|word| &*word.0)
}

/// A number or a string, as either may stand for the other.
pub fn unquoted(value: &RawValue) -> &str {
    value.get().trim_matches('"')
}

impl<'a> Event<'a> {
    pub fn category(&self) -> &str {
        word(&self.cat).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        word(&self.name).unwrap_or_default()
    }

    pub fn time_ns(&self) -> Result<i64, String> {
        nanoseconds("ts", self.ts.ok_or("this event has no `ts`")?, MAX_TIME_NS)
    }

    /// Where the profiler has lost the start and written 0, the duration is the time of the end.
    pub fn duration_ns(&self, start_ns: i64) -> Result<Option<i64>, String> {
        let limit_ns = if start_ns == 0 {
            MAX_TIME_NS
        } else {
            MAX_DURATION_NS
        };
        self.dur
            .map(|dur| nanoseconds("dur", dur, limit_ns))
            .transpose()
    }

    pub fn has_args(&self) -> bool {
        matches!(self.args, Args::Unparsed(args) if args.get() != "{}")
    }

    pub fn args<T: Deserialize<'a> + Default>(&self) -> Result<T, String> {
        let Args::Unparsed(args) = self.args else {
            return Ok(T::default());
        };
        serde_json::from_str(args.get())
            .map_err(|error| format!("in this event's `args`: {}", cause_of(&error)))
    }
}

/// One complete event from a begin and its end, whose `args` win.
pub fn joined(begin: &str, end: &str) -> serde_json::Result<String> {
    type Fields<'a> = std::collections::BTreeMap<String, &'a RawValue>;
    let mut fields: Fields = serde_json::from_str(begin)?;
    let mut args = Fields::new();
    for event in [begin, end] {
        if let Args::Unparsed(own) = serde_json::from_str::<Event>(event)?.args
            && own.get().starts_with('{')
        {
            args.extend(serde_json::from_str::<Fields>(own.get())?);
        }
    }
    let args = serde_json::value::to_raw_value(&args)?;
    fields.insert("args".into(), &args);
    serde_json::to_string(&fields)
}

fn nanoseconds(field: &str, value: &RawValue, limit_ns: i64) -> Result<i64, String> {
    let ns = micros::parse(unquoted(value)).filter(|ns| ns.abs() <= limit_ns);
    ns.ok_or_else(|| {
        let limit = limit_ns / 1000;
        format!(
            "`{field}` must be a number of microseconds up to {limit:e}, not {}",
            brief(value)
        )
    })
}

fn brief(value: &RawValue) -> String {
    printable(value.get()).chars().take(40).collect()
}

/// An integer, however a tool that rewrote the file spelled it: `7`, `7.0` or `"7"`.
#[derive(Clone, Copy)]
pub struct Integer(pub i64);

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = <&RawValue>::deserialize(deserializer)?;
        let refusal = || D::Error::custom(format!("expected an integer, not {}", brief(value)));
        micros::scaled(unquoted(value), 0)
            .map(Self)
            .ok_or_else(refusal)
    }
}

/// An id or a size. The profiler writes -1 for none.
pub fn known<T: TryFrom<i64>>(value: Option<Integer>) -> Option<T> {
    value.filter(|value| value.0 >= 0)?.0.try_into().ok()
}

/// Of a runtime or driver call. All but `correlation` are ours.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CallArgs<'a> {
    pub correlation: Option<Integer>,
    pub result: Option<Integer>,
    pub unfinished: bool,
    #[serde(borrow)]
    pub function: Option<Word<'a>>,
    #[serde(borrow)]
    pub file: Option<Word<'a>>,
    pub line: Option<Integer>,
}

/// Of work, syncs and tracks on a device. A peer copy has the aliases that start with `in`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeviceArgs {
    pub correlation: Option<Integer>,
    #[serde(alias = "inDevice")]
    pub device: Option<Integer>,
    #[serde(alias = "inContext")]
    pub context: Option<Integer>,
    #[serde(alias = "on stream")]
    pub stream: Option<Integer>,
    #[serde(rename = "fromDevice")]
    pub from_device: Option<Integer>,
    #[serde(rename = "fromContext")]
    pub from_context: Option<Integer>,
    #[serde(rename = "toDevice")]
    pub to_device: Option<Integer>,
    #[serde(rename = "toContext")]
    pub to_context: Option<Integer>,
    pub bytes: Option<Integer>,
    pub grid: Option<[Integer; 3]>,
    pub block: Option<[Integer; 3]>,
    #[serde(rename = "dynamic shared memory")]
    pub dynamic_shared_bytes: Option<Integer>,
    /// Static and dynamic.
    #[serde(rename = "shared memory")]
    pub shared_bytes: Option<Integer>,
    #[serde(rename = "registers per thread")]
    pub registers: Option<Integer>,
    pub programmatic: bool,
    pub unfinished: bool,
    pub polled: bool,
    pub wait_on_stream: Option<Integer>,
    #[serde(rename = "wait_on_cuda_event_record_corr_id")]
    pub record_correlation: Option<Integer>,
}

/// Of `process_name` and `thread_name`. All but `name` are ours.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NameArgs {
    pub name: Option<String>,
    #[serde(rename = "os id")]
    pub os_id: Option<Integer>,
    pub host: String,
    pub command: Vec<String>,
    pub rank: Option<Integer>,
    /// For a GPU, the `pid` of the process that uses it.
    #[serde(rename = "used by")]
    pub used_by: Option<Integer>,
    /// For a track of slices that overlap those of a thread, that thread's `tid`.
    #[serde(rename = "lane of")]
    pub lane_of: Option<Integer>,
    #[serde(rename = "stream kind")]
    pub stream_kind: Option<String>,
    #[serde(rename = "stream name")]
    pub stream_name: Option<String>,
    #[serde(rename = "device name")]
    pub device_name: String,
}

/// The keys beside `traceEvents`.
#[derive(Default)]
pub struct Header {
    pub base_ns: i64,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub devices: Vec<DeviceProperties>,
    pub ours: Option<OurHeader>,
}

/// What `torch.distributed` says of the process.
#[derive(Deserialize)]
pub struct DistributedInfo {
    pub rank: Option<Integer>,
    pub world_size: Option<Integer>,
}

/// One GPU of the machine, whether or not it was used.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceProperties {
    pub id: Option<Integer>,
    pub name: Option<String>,
    num_sms: Option<Integer>,
    compute_major: Option<Integer>,
    compute_minor: Option<Integer>,
    max_threads_per_multiprocessor: Option<Integer>,
    regs_per_multiprocessor: Option<Integer>,
    shared_mem_per_multiprocessor: Option<Integer>,
}

impl DeviceProperties {
    pub fn multiprocessors(&self) -> Option<Multiprocessors> {
        Some(Multiprocessors {
            count: known(self.num_sms)?,
            compute_capability: [known(self.compute_major)?, known(self.compute_minor)?],
            threads: known(self.max_threads_per_multiprocessor).unwrap_or(0),
            registers: known(self.regs_per_multiprocessor).unwrap_or(0),
            shared_bytes: known(self.shared_mem_per_multiprocessor).unwrap_or(0),
            blocks: 0,
        })
    }
}

/// The key `streamscope`, which marks our own exports.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OurHeader {
    pub command: Vec<String>,
    pub truncated: bool,
    pub dropped_records: u64,
}

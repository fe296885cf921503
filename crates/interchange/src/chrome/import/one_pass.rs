//! Parses an event's `args` as they are passed, when its earlier fields say what they must be.
//!
//! PyTorch's profiler writes them last, and they are nearly half of its files.

use super::collect::{Class, classify};
use super::event::{CallArgs, DeviceArgs, Event, Word};
use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};

pub enum Args<'a> {
    Call(CallArgs<'a>),
    Device(DeviceArgs),
}

/// It accepts no more than [`Event`] does, and leaves it to that to word the errors.
#[derive(Default)]
pub struct OnePass<'a> {
    pub event: Event<'a>,
    /// With these, `event` has none of its own.
    pub args: Option<Args<'a>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Ph,
    Cat,
    Name,
    S,
    Pid,
    Tid,
    Ts,
    Dur,
    Args,
    #[serde(other)]
    Other,
}

impl<'a> Deserialize<'a> for OnePass<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for OnePass<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an event")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let (event, mut seen) = (&mut self.event, [false; Key::Other as usize]);
        while let Some(key) = map.next_key::<Key>()? {
            if seen
                .get_mut(key as usize)
                .is_some_and(|seen| std::mem::replace(seen, true))
            {
                return Err(M::Error::custom("a field comes twice"));
            }
            match key {
                Key::Ph => event.ph = map.next_value::<Word>()?.0,
                Key::Cat => event.cat = map.next_value()?,
                Key::Name => event.name = map.next_value()?,
                Key::S => event.s = map.next_value()?,
                Key::Pid => event.pid = map.next_value()?,
                Key::Tid => event.tid = map.next_value()?,
                Key::Ts => event.ts = map.next_value()?,
                Key::Dur => event.dur = map.next_value()?,
                Key::Args => match (&*event.ph, classify(event)) {
                    ("X", Class::Call(_)) => {
                        self.args = map.next_value::<Option<_>>()?.map(Args::Call)
                    }
                    ("X", Class::Work(_)) => {
                        self.args = map.next_value::<Option<_>>()?.map(Args::Device)
                    }
                    _ => event.args = map.next_value()?,
                },
                Key::Other => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        match seen[Key::Ph as usize] {
            true => Ok(self),
            false => Err(M::Error::missing_field("ph")),
        }
    }
}

//! What a slice's name and `args` say of it.

use super::event::{Args, Event, Word};
use crate::dialect::{self, category};
use crate::imported::Sequence;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use streamscope_trace::{Argument, INPUT_SHAPES, Real, SliceKind, Trace, Value};

/// Each event has its own, and they refer to the file's other events.
const IDS: [&str; 6] = [
    "External id",
    "Ev Idx",
    "Record function id",
    "Python id",
    "Python parent id",
    "Python module id",
];

/// The kind and the name of a slice whose category is that of `kind`.
pub fn refine(kind: SliceKind, name: &str) -> (SliceKind, &str) {
    match (kind, SliceKind::of_pytorch_range(name)) {
        (SliceKind::Function, _)
            if let Some(module) = name.strip_prefix(dialect::MODULE_PREFIX) =>
        {
            (SliceKind::Module, module)
        }
        (SliceKind::Range | SliceKind::Operator, own) if own != SliceKind::Range => (own, name),
        _ => (kind, name),
    }
}

/// A slice's `args`, which may be anything.
pub struct Details<'a> {
    trace: &'a mut Trace,
    is_annotation: bool,
    pub arguments: Vec<Argument>,
    pub domain: Option<streamscope_trace::NameId>,
    number: Option<u32>,
    is_backward: bool,
}

impl<'a> Details<'a> {
    pub fn of(event: &Event, trace: &'a mut Trace) -> Self {
        let is_annotation = event.category() == category::ANNOTATION;
        // Our own categories are kinds of slices, which had no domain when they were exported.
        let is_plain = matches!(
            event.category(),
            "" | category::COMPILATION | category::COLLECTION
        );
        let has_domain = !is_annotation && !is_plain;
        let mut details = Self {
            domain: has_domain.then(|| trace.names.intern_ref(event.category())),
            trace,
            is_annotation,
            arguments: Vec::new(),
            number: None,
            is_backward: false,
        };
        if let Args::Unparsed(args) = event.args {
            // What is no object has no arguments.
            _ = serde_json::Deserializer::from_str(args.get()).deserialize_map(&mut details);
        }
        details
    }

    pub fn sequence(&self) -> Option<Sequence> {
        Some(Sequence {
            number: self.number?,
            is_backward: self.is_backward,
        })
    }

    fn add(&mut self, name: &str, json: &str) {
        let name = match name {
            dialect::SEQUENCE_NUMBER => return self.number = whole(json),
            dialect::FORWARD_THREAD => return self.is_backward = whole(json) > Some(0),
            "Input dims" => INPUT_SHAPES,
            _ if IDS.contains(&name) => return,
            _ => name,
        };
        match self.value(json) {
            Value::Text(domain) if self.is_annotation && name == "domain" => {
                self.domain = Some(domain)
            }
            value => {
                let name = self.trace.names.intern_ref(name);
                self.arguments.push(Argument { name, value });
            }
        }
    }

    fn value(&mut self, json: &str) -> Value {
        let names = &mut self.trace.names;
        match json.as_bytes()[0] {
            b'n' => Value::Null,
            b'"' if let Ok(Word(text)) = serde_json::from_str(json) => {
                Value::Text(names.intern_ref(&text))
            }
            b'-' | b'0'..=b'9' if let Ok(number) = json.parse() => Value::Integer(number),
            b'-' | b'0'..=b'9' if let Ok(number @ f64::MIN..=f64::MAX) = json.parse() => {
                Value::Real(Real(number))
            }
            _ if json.contains('"') => Value::Json(names.intern_ref(json)),
            // Equal shapes are to be equal however the file is laid out.
            _ => Value::Json(names.intern_ref(&String::from_iter(json.split_ascii_whitespace()))),
        }
    }
}

fn whole(json: &str) -> Option<u32> {
    crate::chrome::micros::scaled(json.trim_matches('"'), 0)?
        .try_into()
        .ok()
}

impl<'de> Visitor<'de> for &mut Details<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((Word(name), json)) = map.next_entry::<_, &RawValue>()? {
            self.add(&name, json.get());
        }
        Ok(())
    }
}

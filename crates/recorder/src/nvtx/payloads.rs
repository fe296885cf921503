//! The structures that a program attaches to a range or a mark, as named values.

use super::message::{Label, Payload};
use super::schemas::{self, Field, Kind};
use crate::journal;
use streamscope_format::{Argument, Value};

/// What payloads say.
#[derive(Default)]
pub struct Contents {
    pub message: Option<Label>,
    pub arguments: Vec<Argument>,
}

pub fn read(domain: u32, payloads: &[Payload]) -> Contents {
    let mut contents = Contents::default();
    for payload in payloads {
        let Some(fields) = schemas::fields_of(domain, payload.schema) else {
            continue;
        };
        for field in fields.iter() {
            let Some(bytes) = payload.part(field.offset, field.bytes) else {
                continue;
            };
            match field.kind {
                Kind::Text if field.is_message => {
                    contents.message = Some(Label::new(&text_of(bytes)))
                }
                Kind::RegisteredString if field.is_message => {
                    contents.message = Some(Label::from_handle(word_of(bytes) as usize))
                }
                _ => contents.arguments.push(Argument {
                    name: field.name,
                    value: value_of(field, bytes),
                }),
            }
        }
    }
    contents
}

fn text_of(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}

fn word_of(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// An unsigned number of 64 bits, such as a hash, keeps its bits and may turn negative.
fn value_of(field: &Field, bytes: &[u8]) -> Value {
    let word = word_of(bytes);
    match &field.kind {
        Kind::Signed => {
            let unused = 64 - 8 * bytes.len();
            Value::Integer((word as i64) << unused >> unused)
        }
        Kind::Unsigned => Value::Integer(word as i64),
        Kind::Real if bytes.len() == 4 => Value::Real(f32::from_bits(word as u32).into()),
        Kind::Real => Value::Real(f64::from_bits(word)),
        Kind::Text => Value::Text(journal::intern(&text_of(bytes))),
        Kind::RegisteredString => Value::Text(Label::from_handle(word as usize).name),
        Kind::Enumeration(names) => {
            let named = names.iter().find(|&&(value, _)| value == word);
            named.map_or(Value::Integer(word as i64), |&(_, name)| Value::Text(name))
        }
    }
}

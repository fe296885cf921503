//! The one record that all of this comes to.

use crate::{clock, journal};
use streamscope_format::{Contact, ContactKind, Record};

pub fn write(stack: u32, kind: ContactKind) {
    journal::emit(Record::Contact(Contact {
        time_ns: clock::now_ns(),
        stack,
        kind,
    }));
}

//! The forms in which NVTX passes a text.
//!
//! Values of these types only ever arrive as the arguments of NVTX's calls, which is what makes
//! it sound to follow their pointers.

use crate::config::config;
use crate::ffi::{c_array, c_text};
use crate::journal;
use std::borrow::Cow;
use std::ffi::c_char;
use std::sync::LazyLock;
use streamscope_format::{Argument, Value};

/// A text as the trace knows it.
#[derive(Clone, Copy)]
pub struct Label {
    pub name: u32,
    /// Ranges of this name are the window.
    pub is_window: bool,
}

impl Label {
    pub fn new(text: &str) -> Self {
        Self {
            name: journal::intern(text),
            is_window: config().nvtx_range.as_deref() == Some(text),
        }
    }

    /// A registered string's handle holds its label, so that it needs no memory.
    pub fn to_handle(self) -> usize {
        (self.name as usize) << 1 | usize::from(self.is_window)
    }

    pub fn from_handle(handle: usize) -> Self {
        Self {
            name: (handle >> 1) as u32,
            is_window: handle & 1 != 0,
        }
    }
}

/// A text in any of those forms.
pub trait Message {
    /// Empty for a registered string, of which only the label is kept.
    fn text(&self) -> Cow<'_, str>;

    fn label(&self) -> Label {
        Label::new(&self.text())
    }

    fn payloads(&self) -> &[Payload] {
        &[]
    }

    /// Its category, its colour and a payload that is one number.
    fn plain_arguments(&self) -> Vec<Argument> {
        Vec::new()
    }
}

/// A C string.
#[repr(transparent)]
pub struct Ascii(*const c_char);

impl Message for Ascii {
    fn text(&self) -> Cow<'_, str> {
        // SAFETY: see the module.
        unsafe { c_text(self.0) }
    }
}

/// A string of `wchar_t`.
#[repr(transparent)]
pub struct Wide(*const libc::wchar_t);

impl Message for Wide {
    fn text(&self) -> Cow<'_, str> {
        if self.0.is_null() {
            return "".into();
        }
        // SAFETY: see the module.
        let points = unsafe { c_array(self.0.cast::<u32>(), libc::wcslen(self.0)) };
        points
            .iter()
            .map(|&point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }
}

/// A `messageType` and its `message`.
#[repr(C)]
pub struct Tagged {
    kind: i32,
    value: usize,
}

impl Message for &Tagged {
    fn text(&self) -> Cow<'_, str> {
        match self.kind {
            // SAFETY: see the module.
            1 => unsafe { c_text(self.value as *const c_char) },
            2 => Wide(self.value as *const libc::wchar_t)
                .text()
                .into_owned()
                .into(),
            _ => "".into(),
        }
    }

    fn label(&self) -> Label {
        const REGISTERED: i32 = 3;
        match self.kind {
            REGISTERED if self.value != 0 => Label::from_handle(self.value),
            _ => Label::new(&self.text()),
        }
    }
}

/// `nvtxPayloadData_t`.
#[repr(C)]
pub struct Payload {
    pub schema: u64,
    /// The greatest value stands for as many as the schema has.
    bytes: usize,
    start: *const u8,
}

impl Payload {
    pub fn part(&self, offset: usize, bytes: usize) -> Option<&[u8]> {
        let is_inside = !self.start.is_null() && offset.checked_add(bytes)? <= self.bytes;
        // SAFETY: see the module.
        is_inside.then(|| unsafe { c_array(self.start.add(offset), bytes) })
    }
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Event {
    _version_and_size: [u16; 2],
    category: u32,
    colour_kind: u32,
    colour: u32,
    payload_kind: u32,
    payload_count: u32,
    /// A number, or the address of `payload_count` structures.
    payload: u64,
    message: Tagged,
}

/// A pointer to an event's attributes, which hold its message.
#[repr(transparent)]
pub struct Attributes(*const Event);

impl Attributes {
    fn message(&self) -> &Tagged {
        // SAFETY: see the module.
        unsafe { self.0.as_ref() }.map_or(&Tagged { kind: 0, value: 0 }, |event| &event.message)
    }
}

impl Message for Attributes {
    fn text(&self) -> Cow<'_, str> {
        self.message().text().into_owned().into()
    }

    fn label(&self) -> Label {
        self.message().label()
    }

    fn payloads(&self) -> &[Payload] {
        const STRUCTURES: u32 = 0xdfbd_0009;
        // SAFETY: see the module.
        unsafe {
            let event = self
                .0
                .as_ref()
                .filter(|event| event.payload_kind == STRUCTURES);
            event.map_or(&[], |event| {
                c_array(
                    event.payload as *const Payload,
                    event.payload_count as usize,
                )
            })
        }
    }

    fn plain_arguments(&self) -> Vec<Argument> {
        const ARGB: u32 = 1;
        static NAMES: LazyLock<[u32; 3]> =
            LazyLock::new(|| ["category", "color", "payload"].map(journal::intern));
        // SAFETY: see the module.
        let Some(event) = (unsafe { self.0.as_ref() }) else {
            return Vec::new();
        };
        let colour = || journal::intern(&format!("#{:06x}", event.colour & 0xff_ffff));
        let values = [
            (event.category != 0).then_some(Value::Integer(event.category.into())),
            (event.colour_kind == ARGB).then(|| Value::Text(colour())),
            // The cases of `nvtxPayloadType_t`.
            match event.payload_kind {
                1 | 2 => Some(Value::Integer(event.payload as i64)),
                3 => Some(Value::Real(f64::from_bits(event.payload))),
                4 => Some(Value::Integer((event.payload as u32).into())),
                5 => Some(Value::Integer((event.payload as i32).into())),
                6 => Some(Value::Real(f32::from_bits(event.payload as u32).into())),
                _ => None,
            },
        ];
        let named = values.into_iter().enumerate();
        named
            .filter_map(|(index, value)| {
                Some(Argument {
                    value: value?,
                    name: NAMES[index],
                })
            })
            .collect()
    }
}

/// `nvtxResourceAttributes_t`.
#[repr(C)]
pub struct Resource {
    _version_and_size: [u16; 2],
    pub kind: i32,
    pub identifier: u64,
    pub message: Tagged,
}

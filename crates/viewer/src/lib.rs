//! The timeline, in a window or as a picture.
//!
//! `index` sorts spans into lanes and rows, `inspect` explains one of them, and `scene` turns both
//! into a plain draw list. [`picture`] writes that list as SVG or PNG, and `ui` paints it with egui.

// Search, selection and the like have no use in a picture.
#![cfg_attr(not(feature = "ui"), allow(dead_code, unused_imports))]

mod index;
mod inspect;
pub mod picture;
mod scene;
#[cfg(feature = "ui")]
pub mod ui;
#[cfg(feature = "window")]
pub mod window;

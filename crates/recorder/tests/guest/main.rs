//! Loads the recorder into real programs, with no GPU, and reads back what it wrote.

#![cfg(target_os = "linux")]

mod interpreters;
mod nvtx;
mod python;
mod recording;
mod slices;

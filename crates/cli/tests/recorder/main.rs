//! The real binary and the real injected library, on the mock driver. No test needs a GPU.
#![cfg(target_os = "linux")]

mod checking;
mod decoded;
mod decoding;
mod every_call;
mod fast;
mod flight;
mod gpu_state;
mod guest;
mod launching;
mod libraries;
mod memory;
mod operators;
mod provoking;
mod sampling;
mod sharing;
mod survival;
mod threads;
mod watching;

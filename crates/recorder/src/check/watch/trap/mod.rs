//! Traps the CPU's accesses to watched pages, which gives each its byte and its line.
//!
//! A protected page fails system calls, kills a thread that blocks `SIGSEGV`, and confuses handlers.
//! So pages are protected only while none of that can happen unseen:
//!
//! - between two CUDA calls of the main thread, while every other thread sleeps until it is woken;
//! - with the kernel sending us each of that thread's system calls first (syscall user dispatch).
//!
//! Waking a thread, changing a mask, a handler or a protection, forking and exiting all take a
//! system call. Before it runs, everything is put back as it was.

#[cfg(target_arch = "x86_64")]
mod armed;
#[cfg(target_arch = "x86_64")]
mod conditions;
#[cfg(target_arch = "x86_64")]
mod handler;
mod span;
#[cfg(target_arch = "x86_64")]
mod system;

#[cfg(target_arch = "x86_64")]
pub use handler::{arm, disarm};
pub use span::{ACTIVITY, Span};

#[cfg(not(target_arch = "x86_64"))]
pub fn arm(_: Vec<Span>) -> Result<(), super::unseen::Obstacle> {
    Err(super::unseen::Obstacle::System)
}

#[cfg(not(target_arch = "x86_64"))]
pub fn disarm() {}

//! From the bytes of a file to the model.

mod builder;
mod calls;
mod fuzz;
mod graphs;
mod invariants;
mod losses;
mod memory;
mod names;
mod processes;
mod recording;
mod sites;
mod spans;
mod tracks;
mod versions;
mod windows;

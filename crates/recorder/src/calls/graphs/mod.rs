//! Graphs.
//!
//! However a graph came to be, we ask the driver for its nodes and edges when it is instantiated.
//! Only what the driver cannot tell is tracked on the way there: the site of each node.

pub mod executables;
pub(super) mod sites;
pub(super) mod snapshot;
pub(super) mod topology;
pub(super) mod updates;

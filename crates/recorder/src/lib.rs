//! The library that is injected into a traced program.

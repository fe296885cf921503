//! Device code, compiled ahead of time.

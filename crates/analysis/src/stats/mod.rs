//! Time by kernel, call, copy, range and stream.

//! The interface, on recordings from a real GPU and on built scenarios.

mod driver;
mod recordings;
mod scenarios;

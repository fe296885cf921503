//! The interface, on recordings from a real GPU and on built scenarios.

mod driver;
mod loading;
mod ranks;
mod recordings;
mod scenarios;
mod training;

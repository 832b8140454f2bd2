//! Which HTTP requests a host may get.

mod decision;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod overrides;
mod path;
mod pattern;
#[cfg(test)]
mod tests;

pub use decision::{RequestRule, RuleOrigin};
pub use pattern::{RequestLine, RequestPattern, WEBSOCKET};

//! What a run would hide and mount, against real git. The binary's tests cover the broker's verdicts.

mod fixture;
mod git_wrapper;
mod plans;
mod secrets;

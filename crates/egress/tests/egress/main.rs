//! The egress, serving a real network namespace, against servers on loopback.

mod fixture;
mod proxy;
mod secrets;
mod servers;
mod transparent;
mod upstream;

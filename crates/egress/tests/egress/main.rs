//! The egress, serving a real network namespace, against servers on loopback.

#[cfg(target_os = "linux")]
mod asking;
#[cfg(target_os = "linux")]
mod fixture;
mod on_host;
#[cfg(target_os = "linux")]
mod proxy;
#[cfg(target_os = "linux")]
mod secrets;
#[cfg(target_os = "linux")]
mod servers;
#[cfg(target_os = "linux")]
mod transparent;
#[cfg(target_os = "linux")]
mod upstream;

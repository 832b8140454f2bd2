//! Counts the bytes that cross, by host.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_policy::network::Endpoint;

use crate::limits;

/// What crossed to and from one host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The host and port, or none for all those past the limit on names.
    pub endpoint: Option<Endpoint>,
    /// Connections made.
    pub connections: u64,
    /// Bytes to the host.
    pub sent: u64,
    /// Bytes from the host.
    pub received: u64,
}

#[derive(Default)]
pub struct Counters {
    connections: AtomicU64,
    written: AtomicU64,
    read: AtomicU64,
}

impl Counters {
    pub fn wrote(&self, bytes: usize) {
        self.written.fetch_add(bytes as u64, Relaxed);
    }

    pub fn read(&self, bytes: usize) {
        self.read.fetch_add(bytes as u64, Relaxed);
    }

    pub fn total(&self) -> u64 {
        self.written.load(Relaxed) + self.read.load(Relaxed)
    }
}

#[derive(Default)]
pub struct TrafficStats(Mutex<BTreeMap<Option<Endpoint>, Arc<Counters>>>);

impl TrafficStats {
    /// Counts a new connection, and gives the counters for its bytes.
    pub fn open(&self, endpoint: &Endpoint) -> Arc<Counters> {
        let mut by_host = lock(&self.0);
        let key = Some(endpoint.clone());
        let key =
            if by_host.len() < limits::NAMES || by_host.contains_key(&key) { key } else { None };
        let counters = by_host.entry(key).or_default();
        counters.connections.fetch_add(1, Relaxed);
        Arc::clone(counters)
    }

    pub fn peek(&self) -> Vec<Traffic> {
        let of = |(endpoint, counters): (&Option<Endpoint>, &Arc<Counters>)| Traffic {
            endpoint: endpoint.clone(),
            connections: counters.connections.load(Relaxed),
            sent: counters.written.load(Relaxed),
            received: counters.read.load(Relaxed),
        };
        lock(&self.0).iter().map(of).filter(|it| it.connections > 0).collect()
    }

    pub fn take(&self) -> Vec<Traffic> {
        let mut taken = Vec::new();
        lock(&self.0).retain(|endpoint, counters| {
            let in_use = Arc::strong_count(counters) > 1;
            let counts = [&counters.connections, &counters.written, &counters.read];
            let [connections, sent, received] = counts.map(|count| count.swap(0, Relaxed));
            if connections + sent + received > 0 {
                taken.push(Traffic { endpoint: endpoint.clone(), connections, sent, received });
            }
            in_use
        });
        taken
    }
}

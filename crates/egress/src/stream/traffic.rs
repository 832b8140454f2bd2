//! Counts the bytes and requests that cross, by host.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_policy::network::{Endpoint, RequestLine};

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
    /// What it was asked, if it has request rules or secrets.
    pub requests: Vec<SentRequest>,
}

/// The requests of one method and path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SentRequest {
    /// Their method.
    pub method: String,
    /// Their path without the query, or none for all those past the limit.
    pub path: Option<String>,
    /// How many were sent.
    pub count: u64,
}

/// By method and path. Downloads are kept apart, so that a flood of them hides no upload.
#[derive(Default)]
struct RequestCounts([BTreeMap<(String, Option<String>), u64>; 2]);

impl RequestCounts {
    fn add(&mut self, RequestLine { method, path, .. }: &RequestLine) {
        let reads = matches!(method.as_str(), "GET" | "HEAD");
        let counts = &mut self.0[usize::from(reads)];
        let short = |text: &str| String::from_iter(text.chars().take(limits::LISTED_PATH));
        let mut key = (short(method), Some(short(path)));
        if counts.len() >= limits::LISTED_REQUESTS && !counts.contains_key(&key) {
            key = (if reads { "GET" } else { "*" }.into(), None);
        }
        *counts.entry(key).or_default() += 1;
    }

    fn listed(&self) -> Vec<SentRequest> {
        let all = self.0.iter().flatten();
        all.map(|((method, path), &count)| SentRequest {
            method: method.clone(),
            path: path.clone(),
            count,
        })
        .collect()
    }
}

#[derive(Default)]
pub struct Counters {
    connections: AtomicU64,
    written: AtomicU64,
    read: AtomicU64,
    requests: Mutex<RequestCounts>,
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
        let counters = self.of(endpoint);
        counters.connections.fetch_add(1, Relaxed);
        counters
    }

    pub fn count(&self, request: &RequestLine) {
        lock(&self.of(&request.endpoint).requests).add(request);
    }

    pub fn has_requests(&self, endpoint: &Endpoint) -> bool {
        lock(&self.of(endpoint).requests).0.iter().any(|counts| !counts.is_empty())
    }

    fn of(&self, endpoint: &Endpoint) -> Arc<Counters> {
        let mut by_host = lock(&self.0);
        let key = Some(endpoint.clone());
        let key =
            if by_host.len() < limits::NAMES || by_host.contains_key(&key) { key } else { None };
        Arc::clone(by_host.entry(key).or_default())
    }

    pub fn peek(&self) -> Vec<Traffic> {
        let of = |(endpoint, counters): (&Option<Endpoint>, &Arc<Counters>)| Traffic {
            endpoint: endpoint.clone(),
            connections: counters.connections.load(Relaxed),
            sent: counters.written.load(Relaxed),
            received: counters.read.load(Relaxed),
            requests: lock(&counters.requests).listed(),
        };
        lock(&self.0).iter().map(of).filter(|it| it.connections > 0).collect()
    }

    pub fn take(&self) -> Vec<Traffic> {
        let mut taken = Vec::new();
        lock(&self.0).retain(|endpoint, counters| {
            let in_use = Arc::strong_count(counters) > 1;
            let counts = [&counters.connections, &counters.written, &counters.read];
            let [connections, sent, received] = counts.map(|count| count.swap(0, Relaxed));
            let requests = std::mem::take(&mut *lock(&counters.requests)).listed();
            if connections + sent + received > 0 || !requests.is_empty() {
                taken.push(Traffic {
                    endpoint: endpoint.clone(),
                    connections,
                    sent,
                    received,
                    requests,
                });
            }
            in_use
        });
        taken
    }
}

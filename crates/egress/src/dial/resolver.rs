//! Caches look-ups briefly, so that many connections to one host share one.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use stockade_fs::lock;
use stockade_policy::network::Host;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::{LOOPBACK, lookup};
use crate::limits;

const CACHE_TIME: Duration = Duration::from_secs(30);

type Answer = Arc<OnceCell<Vec<IpAddr>>>;

pub struct Resolver {
    servers: Option<Vec<SocketAddr>>,
    answers: Mutex<HashMap<String, (Instant, Answer)>>,
}

impl Resolver {
    pub fn new(servers: Option<Vec<SocketAddr>>) -> Self {
        Self { servers, answers: Mutex::default() }
    }

    /// Empty if the name doesn't exist, or if `time_limit` runs out.
    pub async fn resolve(
        &self,
        host: &Host,
        time_limit: Option<Duration>,
    ) -> io::Result<Vec<IpAddr>> {
        let name = match (host.name(), host.address()) {
            (Some(name), _) if !host.is_localhost() => name,
            (_, Some(address)) if address != LOOPBACK[0] && address != LOOPBACK[1] => {
                return Ok(vec![address]);
            }
            (_, Some(IpAddr::V6(_))) => return Ok(vec![LOOPBACK[1], LOOPBACK[0]]),
            _ => return Ok(LOOPBACK.to_vec()),
        };
        let look_up = || async {
            let found = Box::pin(lookup::resolve(name, self.servers.as_deref()));
            match time_limit {
                Some(time_limit) => timeout(time_limit, found).await.unwrap_or(Ok(Vec::new())),
                None => found.await,
            }
        };
        self.answer(name).get_or_try_init(look_up).await.cloned()
    }

    fn answer(&self, name: &str) -> Answer {
        let mut answers = lock(&self.answers);
        if let Some((_, answer)) = answers.get(name).filter(|(at, _)| at.elapsed() < CACHE_TIME) {
            return Arc::clone(answer);
        }
        if answers.len() >= limits::NAMES {
            answers.clear();
        }
        let answer = Answer::default();
        answers.insert(name.to_owned(), (Instant::now(), Arc::clone(&answer)));
        answer
    }
}

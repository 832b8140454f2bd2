//! What to tell of a connection or a look-up that was seen to be refused.

use super::pattern::WEB_PORTS;
use super::{AddressClass, Endpoint, Host, HostSet, Mirror, Network};
use crate::decision::{Denial, Source};

/// Ends the rule of a denial whose port is not known.
pub const LOOK_UP_NOTE: &str = "only looked up, so the port is not known";

/// Names that no grant would lead anywhere: reserved ones (RFC 6761, 7686), and a cloud's metadata
/// service, which client libraries probe for.
const UNREACHABLE: [&str; 3] = ["invalid", "onion", "metadata.google.internal"];

/// A look-up of a name that has no open port.
#[derive(Debug, PartialEq, Eq)]
pub struct RefusedLookUp {
    /// What to report if no connection follows.
    pub denial: Option<Denial>,
    /// Whether it gets a substitute address, so that the connection shows its port.
    pub gets_address: bool,
}

impl Network {
    /// The denial, if `target` is refused. A host that is one of the user's `mirrors` is given its
    /// preset, which alone lets it have a private address.
    pub fn refusal<'a>(
        &self,
        target: &Endpoint,
        mirrors: impl FnOnce() -> &'a [Mirror],
    ) -> Option<Denial> {
        let mut denial = target.denial(self.connect(target))?;
        let class = target.host.address().map(AddressClass::of);
        // Metadata services are link-local, and hand out credentials.
        if matches!(class, Some(AddressClass::LinkLocal | AddressClass::Multicast)) {
            denial.grant = None;
        } else if let Some(grant) = &mut denial.grant
            && let Some(mirror) = mirrors().iter().find(|mirror| mirror.endpoint == *target)
        {
            *grant = vec!["--allow-host".into(), format!("@{}", mirror.preset)];
        }
        Some(denial)
    }

    /// None if `host` has an open port, and so may be looked up.
    pub fn look_up(&self, host: &Host) -> Option<RefusedLookUp> {
        if !self.open_ports(host).is_empty() {
            return None;
        }
        let (name, is_added) = (host.to_string(), !self.added_addresses(host).is_empty());
        if !is_added && UNREACHABLE.iter().any(|it| name == *it || host.is_under(it)) {
            return Some(RefusedLookUp { denial: None, gets_address: false });
        }
        let target = Endpoint { host: host.clone(), port: WEB_PORTS[1] };
        let mut denial = target.denial(self.connect(&target))?;
        denial.rule = format!("{}; {LOOK_UP_NOTE}", denial.rule);
        for word in denial.grant.iter_mut().flatten().chain([&mut denial.target]) {
            if *word == target.to_string() {
                word.clone_from(&name);
            }
        }
        // Programs probe for local names, and expect most of them to be missing.
        let is_local = !name.contains('.') || host.is_under("local");
        let is_denied =
            self.denies().iter().any(|it| it.pattern.port.is_none() && it.pattern.names(host));
        let gets_address = !is_denied && (is_added || !is_local);
        Some(RefusedLookUp { denial: Some(denial), gets_address })
    }

    /// Adds the grant of a denial, to which a person has agreed.
    pub fn approve(&mut self, grant: &[String], mirrors: &[Mirror]) {
        let [flag, value] = grant else { return };
        match (flag.as_str(), value.parse::<HostSet>(), value.parse()) {
            ("--allow-host" | "--allow-request", Ok(hosts), _) => {
                self.allow(&hosts, mirrors, &Source::Approval)
            }
            ("--allow-port", _, Ok(port)) => self.allow_port(port),
            ("--allow-request", ..) => {
                if let Ok(requests) = value.parse() {
                    self.allow_request(requests, &Source::Approval);
                }
            }
            _ => {}
        }
    }
}

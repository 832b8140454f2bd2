//! The network's part of `stockade policy`.

use stockade_policy::network::Coverage;
use stockade_policy::{Policy, Settings};

use crate::ListedRule;

pub fn listed_rules(policy: &Policy, layers: &[Settings]) -> Vec<ListedRule> {
    let mut rules = Vec::new();
    let network = &policy.network;
    for (effect, list) in [("host", network.grants()), ("deny-host", network.denies())] {
        let list = list.iter().filter(|rule| rule.coverage != Coverage::Requests);
        rules.extend(list.map(|r| ListedRule::new(effect, &r.pattern, &r.reason, &r.source)));
    }
    for (effect, list) in
        [("request", network.requests()), ("deny-request", network.denied_requests())]
    {
        rules
            .extend(list.iter().map(|r| ListedRule::new(effect, &r.pattern, &r.reason, &r.source)));
    }
    for Settings { network, source, .. } in layers.iter().filter(|_| !policy.direct_network) {
        for (effect, list) in [("address", &network.addresses), ("secret", &network.secrets)] {
            rules.extend(list.iter().map(|text| ListedRule::new(effect, text, "", source)));
        }
        rules.extend(network.ports.iter().map(|port| ListedRule::new("port", port, "", source)));
        let is_open = policy.localhost && network.localhost == Some(true);
        rules.extend(is_open.then(|| ListedRule::new("port", "*", "all of localhost", source)));
        rules.extend(network.publish.iter().map(|it| ListedRule::new("publish", it, "", source)));
    }
    rules
}

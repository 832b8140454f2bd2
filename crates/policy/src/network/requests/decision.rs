//! Answers "may this request be sent?" for the proxy and for `explain` alike.

use std::collections::BTreeSet;
use std::fmt;

use super::{RequestLine, RequestPattern, WEBSOCKET};
use crate::decision::{Decision, Denial, Evidence, Operation, Source, shell_words};
use crate::network::rules::Coverage;
use crate::network::{Endpoint, HostPattern, HostRule, Network, Preset};

/// One pattern that allows or denies requests, with where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestRule {
    /// The methods, hosts and paths.
    pub pattern: RequestPattern,
    /// The preset or the secret that it is part of, if any.
    pub reason: String,
    /// Who asked for it.
    pub source: Source,
    /// What it was written for.
    pub origin: RuleOrigin,
}

/// What a request rule was written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleOrigin {
    /// To limit its host, even one that a secret would grant whole.
    Limit,
    /// To give a preset its path on a host that others share.
    SharedHost,
    /// To add requests: a secret's, or one that a person agreed to.
    Addition,
}

impl RequestLine {
    /// The denial to report, if `decision` refuses this.
    pub fn denial(&self, decision: Decision) -> Option<Denial> {
        decision.denial(Operation::Request, self.to_string(), Evidence::Observed)
    }
}

impl Network {
    /// Whether `target` may be reached, but only by requests that pass [`Self::request`].
    pub fn judges(&self, target: &Endpoint) -> bool {
        self.has_rules_for(target) && self.connect(target).allowed
    }

    fn has_rules_for(&self, target: &Endpoint) -> bool {
        self.denying(target).next().is_some()
            || !self.requests().is_empty() && self.whole(target).is_none()
    }

    /// Whether `request` may be sent.
    pub fn request(&self, request: &RequestLine) -> Decision {
        let (target, method) = (&request.endpoint, request.method.as_str());
        let mut connection = self.connect(target);
        let is_final = match connection.allowed {
            true => !self.has_rules_for(target),
            false => connection.grant.is_none(),
        };
        if is_final {
            return connection;
        }
        let path = match request.readings() {
            Ok(path) => path,
            Err(why) => {
                let rule = format!("request rules can't judge it: {why}");
                return Decision::deny(&rule, &Source::BuiltIn, None);
            }
        };
        if let Some(rule) = self.denying(target).find(|it| it.pattern.denies(method, &path)) {
            return Decision::deny(&format!("denied request {rule}"), &rule.source, None);
        }
        if !connection.allowed {
            connection.grant = Some(self.grant_for(request).into());
            return connection;
        }
        if let Some(whole) = self.whole(target).filter(|_| method != WEBSOCKET) {
            return whole;
        }
        match self.granting(target).find(|it| it.pattern.allows(method, &path)) {
            Some(rule) => Decision::allow(&format!("allowed request {rule}"), &rule.source),
            None => {
                let limit = self
                    .limit_on(target)
                    .map(|rule| format!("; the host is limited by {}", rule.typed()));
                let rule = format!("request not allowed{}", limit.unwrap_or_default());
                Decision::deny(&rule, &Source::BuiltIn, Some(self.grant_for(request)))
            }
        }
    }

    /// Where the user has said nothing of the host, a preset serves them better than one path.
    fn grant_for(&self, request: &RequestLine) -> [String; 2] {
        let mut rules = self.granting(&request.endpoint);
        let is_incidental = rules.all(|rule| rule.origin == RuleOrigin::SharedHost)
            && self.limit_on(&request.endpoint).is_none();
        let preset = is_incidental.then(|| Preset::reading(request)).flatten();
        let value = preset.map_or_else(|| request.pattern(), |preset| format!("{preset}:read"));
        ["--allow-request".into(), value]
    }

    /// The denial of a connection whose requests can't be read, for the reason `why`.
    pub fn refused_passage(&self, target: &Endpoint, why: &str) -> Denial {
        let is_lifted = self.denying(target).next().is_none();
        let grant = is_lifted.then(|| vec!["--allow-host".into(), target.to_string()]);
        Denial::observed(Operation::Connect, target.to_string(), why, grant)
    }

    /// The grant that lets anything reach `target`, if there is one.
    pub(in crate::network) fn whole(&self, target: &Endpoint) -> Option<Decision> {
        let is_whole = |grant: &&HostRule| match grant.coverage {
            Coverage::Whole => true,
            Coverage::Secret => self.limit_on(target).is_none(),
            Coverage::Requests => false,
        };
        self.covering(target)
            .find(is_whole)
            .map(HostRule::decision)
            .or_else(|| self.port_grant(target))
    }

    /// A rule for any port counts, or one for 443 would leave a secret's host open on 80.
    fn limit_on(&self, target: &Endpoint) -> Option<&RequestRule> {
        let names =
            |hosts: &HostPattern| hosts.names(&target.host) || hosts.names_service(&target.host);
        self.limits().find(|rule| names(&rule.pattern.hosts))
    }

    fn granting(&self, target: &Endpoint) -> impl Iterator<Item = &RequestRule> {
        self.requests().iter().filter(move |rule| self.opens(&rule.pattern.hosts, target))
    }

    fn denying(&self, target: &Endpoint) -> impl Iterator<Item = &RequestRule> {
        let rules = self.denied_requests().iter();
        rules.filter(move |rule| self.closes(&rule.pattern.hosts, target, None))
    }

    /// A line for each wider grant that leaves a request rule with nothing to limit.
    pub fn overridden_limits(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for rule in self.limits() {
            let hosts = &rule.pattern.hosts;
            let wider = self.grants().iter().filter(|it| it.coverage == Coverage::Whole);
            // Beside a rule for every host, a named one is plainly an exception.
            let wider = wider.filter(|it| {
                it.pattern.overlaps(hosts) && (!hosts.is_any() || it.pattern.is_any())
            });
            let wider = wider
                .map(|it| format!("--allow-host {}", typed(&it.reason, &it.pattern, &it.source)));
            let ports = self.ports().iter().filter(|&&port| hosts.overlaps_localhost(port));
            for grant in wider.chain(ports.map(|port| format!("--allow-port {port}"))) {
                lines.insert(format!(
                    "{grant} allows every request, and wins over the rule {}",
                    rule.typed()
                ));
            }
        }
        lines
    }

    pub(crate) fn limits(&self) -> impl Iterator<Item = &RequestRule> {
        self.requests().iter().filter(|rule| rule.origin == RuleOrigin::Limit)
    }
}

/// What the user wrote, and where unless it was a flag: the preset that begins `reason`, or else
/// the pattern.
fn typed(reason: &str, pattern: &dyn fmt::Display, source: &Source) -> String {
    let preset = reason.split(',').next().filter(|start| start.starts_with('@'));
    let word =
        shell_words([&*preset.map_or_else(|| pattern.to_string(), str::to_owned)].into_iter());
    if *source == Source::Flag { word } else { format!("{word} ({source})") }
}

impl RequestRule {
    fn typed(&self) -> String {
        typed(&self.reason, &self.pattern, &self.source)
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason.as_str() {
            "" => self.pattern.fmt(f),
            reason => write!(f, "{} of {reason}", self.pattern),
        }
    }
}

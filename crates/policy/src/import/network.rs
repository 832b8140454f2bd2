//! The `network` settings, and the variables among the `credentials`.

use super::Draft;
use super::section::Section;
use crate::builtin::variables::is_listed;
use crate::error::{Invalid, refuse};
use crate::network::HostPattern;

/// They judge or alter single requests, or hand that to another proxy.
const UNSUPPORTED_RESTRICTIONS: &[&str] = &[
    "allowRead",
    "allowWrite",
    "askRead",
    "askWrite",
    "deniedResolvedAddresses",
    "denyRead",
    "denyWrite",
    "httpProxyPort",
    "mitmProxy",
    "parentProxy",
    "refuseOpaqueTunnels",
    "requireHostMatch",
    "socksProxyPort",
    "stripResponseHeaders",
];

/// Stockade allows only what is listed, and ends TLS where a secret needs it.
const IRRELEVANT: &[&str] = &[
    "allowManagedDomainsOnly",
    "allowPlaintextHeaderSet",
    "ambiguousRequestTarget",
    "deniedDomainReasons",
    "strictAllowlist",
    "tlsTerminate",
];

/// They say which part of a credential to mask. Stockade withholds or replaces all of it.
pub const MASK_DETAILS: &[&str] =
    &["decode", "extract", "injectHosts", "maskClaims", "maskDuplicates", "onExtractNoMatch"];

pub fn import(
    draft: &mut Draft,
    mut network: Section,
    mut credentials: Section,
) -> Result<(), Invalid> {
    if let Some(key) = UNSUPPORTED_RESTRICTIONS.iter().find(|key| network.take_if_set(key)) {
        refuse!(
            "network.{key} can't be kept: Stockade judges hosts and ports alone; remove it to go without"
        );
    }
    let mut allowed = Vec::new();
    for text in network.take::<Vec<String>>("allowedDomains")? {
        match text.parse::<HostPattern>() {
            Ok(pattern) => allowed.push(pattern),
            Err(cause) => draft.warnings.push(format!("{text:?} is left out: {cause}")),
        }
    }
    for pattern in &allowed {
        draft.add("network", "hosts", pattern.to_string());
    }
    if allowed.iter().any(|pattern| pattern.ports().len() > 1) {
        draft
            .warnings
            .push("a host with no port gets ports 80 and 443; add HOST:PORT for others".into());
    }
    for pattern in patterns(&mut network, "deniedDomains")? {
        draft.add("network", "deny", pattern.to_string());
    }
    for port in network.take::<Vec<u16>>("allowLocalPorts")? {
        draft.add("network", "ports", i64::from(port));
    }
    if network.take_if_set("allowLocalBinding")
        && let Some(table) = draft.table("network")
    {
        table.insert("localhost".into(), true.into());
    }
    for socket in network.take::<Vec<String>>("allowUnixSockets")? {
        draft.add("network", "sockets", socket);
    }
    draft.keep_closed(&mut network)?;
    draft.leave_out(
        &mut network,
        &["allowAllUnixSockets", "allowMachLookup", "enableWeakerNetworkIsolation"],
    );
    network.finish(IRRELEVANT)?;

    for entry in credentials.sections("envVars")? {
        variable(draft, entry, &allowed)?;
    }
    draft.leave_out(&mut credentials, &["allowPlaintextInject", "awsPairs", "sigv4"]);
    credentials.finish(&[])
}

fn patterns(section: &mut Section, key: &str) -> Result<Vec<HostPattern>, Invalid> {
    let parse = |text: &String| text.parse::<HostPattern>();
    let all = section.take::<Vec<String>>(key)?.iter().map(parse).collect::<Result<_, _>>();
    all.map_err(|cause| Invalid(format!("{}: {cause}", section.name(key))))
}

fn variable(draft: &mut Draft, mut entry: Section, allowed: &[HostPattern]) -> Result<(), Invalid> {
    let name: String = entry.take("name")?;
    let is_masked = entry.take::<String>("mode")? == "mask";
    let is_whole = !entry.take_if_set("extract") && !entry.take_if_set("decode");
    let is_narrowed = entry.has("injectHosts");
    let named = patterns(&mut entry, "injectHosts")?;
    // A secret's host is also a grant, so it must not reach past the allowed ones.
    let hosts: Vec<_> = match is_narrowed {
        true => named
            .iter()
            .flat_map(|to| allowed.iter().filter_map(|host| host.shared_with(to)))
            .collect(),
        false => allowed.to_vec(),
    };
    if is_masked && is_whole && !hosts.is_empty() {
        hosts.iter().for_each(|host| draft.add("secrets", &name, host.to_string()));
    } else if is_listed(&name) {
        refuse!("{}: ${name} can't be withheld, since every command gets it", entry.name("name"));
    } else if is_masked {
        draft.warnings.push(format!("${name} is withheld instead of masked"));
    }
    entry.finish(MASK_DETAILS)
}

//! Makes a command's clients trust the sandbox's CA, beside all that they trusted before, and has
//! the proxy trust what the user does.
//!
//! `search` finds the user's files, of which `bundles` knows those in PEM and `java` the JDK's.

mod bundles;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod java;
mod keystore;
mod pem;
mod search;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_egress::Roots;
use stockade_policy::files::{AUTHORITY, Effect, Rule, system};
use stockade_policy::{CA_FILE_VARIABLES, Host, Kind, Located, Policy};

use self::bundles::{ADDING_VARIABLES, Bundles, NPM_VARIABLES};
pub use self::java::name_java_store;
use self::java::{JavaStores, STORE_VARIABLE};
use self::search::{Folders, Search};
use crate::config::Config;
use crate::host::RealHost;

const NODE_BUNDLE: &str = "node-ca.pem";

/// What a command is to trust, and the host's files that it stands for.
struct Trusted {
    bundles: Bundles,
    stores: JavaStores,
    bundle: Arc<[u8]>,
    store: Arc<[u8]>,
}

impl Trusted {
    fn find(authority: &str, host: &dyn Host, policy: &Policy) -> Self {
        let folders = Folders::of(policy);
        let search = Search { host, folders: &folders, policy: Some(policy) };
        let bundles = Bundles::find(&search);
        let bundle = bundles.joined_with(authority);
        let mut stores = JavaStores::find(&search);
        let store = stores.joined_with(authority, &bundle);
        Self { bundles, stores, bundle, store }
    }
}

/// Sets a command up that has yet to start. `authority` is the CA's certificate, in PEM.
pub fn trust_at_start(authority: &str, config: &Config, policy: &mut Policy) {
    let (host, replaces_paths) = (&config.host, config.features().replaces_paths);
    let Trusted { bundles, stores, bundle, store } = Trusted::find(authority, host, policy);
    // In the usual file's place, it also serves clients that read no variable or have lost it.
    let mut place = |usual: Option<&Located>, name, content: &Arc<[u8]>| {
        let covered = usual.filter(|it| replaces_paths && cover(policy, it, content));
        covered.map_or_else(|| generate(policy, name, content.clone()), |it| it.real.clone())
    };
    let bundle_path = place(bundles.system.as_ref(), "ca-bundle.pem", &bundle);
    let store_path = place(stores.of_jdks.first(), "cacerts", &store);
    let node_path = generate(policy, NODE_BUNDLE, bundles.of_node_with(authority));
    for name in CA_FILE_VARIABLES.iter().chain(&bundles.overriding) {
        let is_nodes = ADDING_VARIABLES.contains(name) || NPM_VARIABLES.contains(name);
        policy.env.set(name, if is_nodes { &node_path } else { &bundle_path });
    }
    policy.env.set(STORE_VARIABLE, store_path);
    // Some clients let no variable override their settings.
    let named = [(&bundles.in_settings, &bundle), (&stores.in_settings, &store)];
    for (files, content) in named.into_iter().filter(|_| replaces_paths) {
        for file in files {
            cover(policy, file, content);
        }
    }
    stores.change_options(policy);
}

/// For a command that may get a request rule later. It sets only what adds to a client's roots and
/// could not be made up for then.
pub fn trust_in_advance(authority: &str, policy: &mut Policy) {
    for name in ADDING_VARIABLES {
        if policy.env.get(name).is_none() {
            let alone = generate(policy, NODE_BUNDLE, authority.as_bytes().into());
            policy.env.set(name, alone);
        }
    }
}

/// A running command's variables can't be changed, so the files that it reads are.
pub fn trust_while_running(authority: &str, host: &dyn Host, policy: &mut Policy) {
    let Trusted { bundles, stores, bundle, store } = Trusted::find(authority, host, policy);
    for file in bundles.system.iter().chain(&bundles.own) {
        if policy.files.shows_host(&file.real) {
            cover(policy, file, &bundle);
        }
    }
    for file in stores.of_jdks.iter().chain(&stores.in_settings) {
        if policy.files.shows_host(&file.real) {
            cover(policy, file, &store);
        }
    }
}

/// Says what still fails for a running command that has got its first request rule.
pub fn untrusting_clients(policy: &Policy) -> String {
    let is_covered = policy.files.with_authority().any(|path| !path.starts_with(system::GENERATED));
    let which = match is_covered {
        true => " in programs that are running or that bring their own roots, such as uv",
        false => "",
    };
    format!(
        "a running command started without the sandbox's CA, so HTTPS under a request rule needs a new run{which}"
    )
}

/// Whether [`trust_at_start`] has set this policy up.
pub fn trusts_from_start(policy: &Policy) -> bool {
    policy.env.get(STORE_VARIABLE).is_some()
}

/// What the proxy checks real servers against. It is read on the first connection that needs it,
/// except for bundles that the command could have changed by then.
pub fn roots(host: &dyn Host, policy: &Policy) -> Roots {
    let folders = Folders::of(policy);
    let search = Search { host, folders: &folders, policy: None };
    let early = policy.network.terminates_tls().then(|| bundles::writable_roots(&search));
    Arc::new(move || {
        let search = Search { host: &RealHost::new(), folders: &folders, policy: None };
        let mut roots = early.clone().unwrap_or_else(|| bundles::writable_roots(&search));
        roots.extend(pem::decode(&Bundles::find(&search).joined_with("")));
        roots.extend(JavaStores::find(&search).roots());
        roots
    })
}

fn rule(content: Arc<[u8]>) -> Rule {
    Rule::built_in(Effect::Generated(content), Some(Kind::File), AUTHORITY)
}

fn generate(policy: &mut Policy, name: &str, content: Arc<[u8]>) -> PathBuf {
    let path = Path::new(system::GENERATED).join(name);
    policy.files.insert(&path, rule(content));
    path
}

/// Shows `content` in place of a file that the command can't change, and says whether it does.
fn cover(policy: &mut Policy, file: &Located, content: &Arc<[u8]>) -> bool {
    let rule = rule(content.clone());
    if matches!(policy.files.effect_at(&file.real), None | Some(Effect::Read | Effect::Discarded)) {
        policy.files.show(file.clone(), rule.clone());
    }
    policy.files.rule_for(&file.real).is_some_and(|(_, found)| found.reason == rule.reason)
}

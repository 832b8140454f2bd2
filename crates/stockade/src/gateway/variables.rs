//! Finds the values of the user's variables and secrets.

use std::collections::BTreeMap;

use stockade_policy::files::Effect;
use stockade_policy::redact::dotenv;
use stockade_policy::{Host, Policy, within};

use crate::host::RealHost;

/// Where a secret is looked for that is not in the environment, in this order.
const DOTENV_FILES: [&str; 4] = [".env.local", ".env", ".dev.vars", ".envrc"];

/// The user's variables. A secret's value may also be one that the policy sets.
pub fn variables(host: &dyn Host, policy: &Policy) -> BTreeMap<String, String> {
    let own = host.variables().iter().map(|(name, value)| (name.as_os_str(), value));
    let secrets = policy.network.secrets().iter().map(|secret| secret.variable.as_ref());
    let set = secrets.filter_map(|name| Some((name, &policy.env.get(name)?.value)));
    let text = own.chain(set).filter_map(|(name, value)| name.to_str().zip(value.to_str()));
    let mut variables =
        BTreeMap::from_iter(text.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for name in policy.network.secrets().iter().map(|secret| &secret.variable) {
        let value =
            variables.get(name).is_none_or(String::is_empty).then(|| in_dotenv(policy, name));
        variables.extend(value.flatten().map(|value| (name.clone(), value)));
    }
    variables
}

/// A symlink that leads out of the workspace may be a command's, and is not followed.
fn in_dotenv(policy: &Policy, name: &str) -> Option<String> {
    // A fork has no secrets of its own.
    let (places, host) = (&policy.places, RealHost::without_variables());
    let (current, workspace) = (&places.current, places.origin());
    let folders = current.ancestors().take_while(|it| within(it, workspace)).chain([workspace]);
    let deny = stockade_guard::Deny::new(&policy.files.deny_globs, workspace).ok()?;
    folders.flat_map(|folder| DOTENV_FILES.map(|file| folder.join(file))).find_map(|path| {
        let real = host.locate(&path).real;
        let is_denied = policy.files.effect_at(&places.to_fork(&real)) == Some(&Effect::Denied)
            || real.ancestors().any(|it| deny.matches(it));
        let text =
            String::from_utf8(host.read(&real).filter(|_| within(&real, workspace) && !is_denied)?)
                .ok()?;
        dotenv::value_of(&text, name).filter(|value| !value.is_empty()).map(Into::into)
    })
}

//! A target for `fuzz/run`. It panics if the parser or the merge breaks a promise.

use std::collections::BTreeSet;

use super::{Config, Key, Value, merge, render};

fn pairs(config: &Config) -> Vec<(Key, Value)> {
    config.settings.iter().map(|setting| (setting.key.clone(), setting.value.clone())).collect()
}

/// The host's config, and after a NUL the command's copy. What is written is read back, and a merge
/// neither adds nor loses a setting without leave.
pub fn config(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0).map(|text| Config::parse(text.into()));
    let Some(Some(host)) = parts.next() else { return };
    assert_eq!(Config::parse(render(pairs(&host))).as_ref().map(pairs), Some(pairs(&host)));
    let base = Config::parse(host.redacted(|_| true)).expect("the private copy parses");
    let Some(Some(changed)) = parts.next() else { return };
    let is_allowed = |key: &Key| key.name.as_str() > "n";
    let merged = merge(&base, &changed, &host, |key, _| is_allowed(key));
    let merged = merged.and_then(|it| Config::parse(it.text)).expect("the merged config parses");
    let [host, changed, merged] =
        [&host, &changed, &merged].map(|it| BTreeSet::from_iter(pairs(it)));
    assert!(merged.symmetric_difference(&host).all(|(key, _)| is_allowed(key)));
    assert!(merged.difference(&host).all(|setting| changed.contains(setting)));
}

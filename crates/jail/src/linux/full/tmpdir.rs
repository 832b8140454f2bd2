//! A command's own temporary folder, and the caches that tools keep there.

use std::path::{Path, PathBuf};

use stockade_policy::files::{Effect, Files, Rule, system};
use stockade_policy::{Policy, temporary_caches};

use super::home;
use crate::linux::mounts::layer::Layer;

const PREFIX: &str = "run-";

/// Chooses a place that no other command shares. `name` is new, but a layer that has caches of such
/// a folder keeps that one's, since their keys hold their path.
pub fn choose(policy: &mut Policy, name: &str, shares_tmp: bool, layer: Option<&Layer>) -> PathBuf {
    let lasting_tmpdir = home::lasting_tmpdir(&policy.files);
    if let Some(lasting) = &mut policy.files.lasting {
        lasting.tmpdir = lasting_tmpdir;
    }
    let files = &policy.files;
    let folders = system::TEMPORARY.iter().skip(shares_tmp.into()).map(Path::new);
    let folder = { folders }.find(|it| is_private(files, it));
    let folder = folder.unwrap_or(Path::new(system::GENERATED));
    let is_earlier = |path: &PathBuf| {
        let own = path.file_name().and_then(|it| it.to_str()?.strip_prefix(PREFIX));
        own.is_some_and(|own| own.len() == name.len())
            && files.rules().all(|(at, _)| !at.starts_with(path))
    };
    let earlier = layer.and_then(|layer| layer.folders_in(folder).into_iter().find(is_earlier));
    let tmpdir = earlier.unwrap_or_else(|| folder.join([PREFIX, name].concat()));
    if policy.env.get("TMPDIR").is_none() {
        policy.env.set("TMPDIR", &tmpdir);
    }
    tmpdir
}

fn is_private(files: &Files, folder: &Path) -> bool {
    files.effect_at(folder) == Some(&Effect::Temporary) && files.lasting_folder(folder).is_none()
}

/// Gives a rule to each cache that the layer has, and returns the others.
pub fn add_caches(policy: &mut Policy, tmpdir: &Path, layer: Option<&Layer>) -> Vec<PathBuf> {
    let Some(layer) = layer.filter(|_| is_private(&policy.files, tmpdir)) else {
        return Vec::new();
    };
    let (kept, user) = (layer.folders_in(tmpdir), rustix::process::geteuid().as_raw());
    let caches = temporary_caches(user).map(|name| tmpdir.join(name));
    let (kept, unmade): (Vec<_>, _) = caches.into_iter().partition(|cache| kept.contains(cache));
    for cache in kept {
        policy.files.insert(&cache, Rule::built_in(Effect::Layered, None, "cache"));
    }
    unmade
}

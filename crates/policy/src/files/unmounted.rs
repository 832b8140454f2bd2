//! The rules where nothing can be put in a path's place, as under Seatbelt.

use std::path::{Path, PathBuf};

use super::{Effect, Files, system};
use crate::host::{Host, within};

/// What a command would have found in its private folders. It can still be given them elsewhere.
#[derive(Clone, Debug, Default)]
pub struct StandIns {
    /// Folders come before what is in them.
    pub paths: Vec<(PathBuf, Effect)>,
    /// The host's symlinks there, and the real path that each leads to.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Files {
    /// Leaves rules that only allow or refuse the host's own files. Call it after the last is added.
    pub fn give_up_mounts(&mut self, host: &dyn Host) -> StandIns {
        let stand_ins = self.stand_ins(host);
        let mut hidden = Vec::new();
        for (path, rule) in &mut self.rules {
            let path = Path::new(path);
            rule.effect = match &rule.effect {
                Effect::Layered => Effect::Read,
                Effect::Generated(copy) | Effect::PrivateCopy(copy) => {
                    let is_same = host.read(path).is_some_and(|content| content == **copy);
                    let why = if is_same { "can't be changed" } else { "has no copy" };
                    rule.reason = format!("{}, which {why} on macOS", rule.reason).into();
                    if is_same { Effect::Protected } else { Effect::Secret }
                }
                Effect::Temporary | Effect::Kept(_) => Effect::Secret,
                other => other.clone(),
            };
            hidden.extend((rule.effect == Effect::Secret).then(|| path.to_owned()));
        }
        // A mount moves with its folder, and a rule doesn't.
        hidden.iter().for_each(|path| self.pin_parents(path));
        stand_ins
    }

    fn stand_ins(&self, host: &dyn Host) -> StandIns {
        let is_private = |effect: &Effect| matches!(effect, Effect::Discarded | Effect::Temporary);
        let is_in_private = |path: &Path| {
            within(path, Path::new(system::GENERATED))
                || path.parent().and_then(|parent| self.effect_at(parent)).is_some_and(is_private)
        };
        let paths = self.rules().filter(|(path, rule)| match rule.effect {
            Effect::Secret | Effect::Denied => false,
            ref effect => is_private(effect) || is_in_private(path),
        });
        let links = self.links.keys().filter(|link| is_in_private(link));
        StandIns {
            paths: paths.map(|(path, rule)| (path.into(), rule.effect.clone())).collect(),
            links: links.map(|link| (link.clone(), host.locate(link).real)).collect(),
        }
    }
}

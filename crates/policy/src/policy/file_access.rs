//! "May this path be read or written?", from the same rules that the mounts are made of.

use std::path::Path;

use super::Policy;
use super::file_grant::{flag, nearest_existing};
use crate::decision::{Decision, Source};
use crate::files::{Access, Effect, READ_ONLY_KEY, Rule, system};
use crate::host::{Host, Kind, Located, Platform, within};

impl Policy {
    /// Decides for an absolute path. It is allowed if the command gets at the host's own file, or
    /// at a copy that serves as well.
    pub fn decide_file(&self, host: &dyn Host, access: Access, path: &Path) -> (Located, Decision) {
        let host = &self.files.placement.over(host);
        let found = match (access, path.parent().zip(path.file_name())) {
            // Removing a symlink doesn't follow it.
            (Access::Remove, Some((folder, name))) => {
                let folder = host.locate(folder);
                let real = folder.real.join(name);
                Located { kind: folder.kind.and(host.kind(&real)), real, links: folder.links }
            }
            _ => host.locate(path),
        };
        let is_there = |link: &Path| {
            // Seatbelt looks only at where a path leads.
            self.platform == Platform::Macos
                || self.files.shows_host(link)
                || self.files.links.contains_key(link)
                || system::is_virtual(link)
        };
        let mut decision = self.decide_real(host, access, &found);
        if let Some((absent, _)) = found.links.iter().find(|(link, _)| !is_there(link)) {
            // Granting the path as it was spelled brings its symlinks along. A grant can't lead
            // through one that a command could have planted, so it starts after those.
            let beyond = found.real.strip_prefix(host.locate(absent).real);
            let spelled = match beyond.ok().filter(|_| *absent != found.links[0].0) {
                Some(rest) => absent.iter().chain(rest).collect(),
                None => path.to_owned(),
            };
            if decision.allowed {
                let grant = Some([flag(access, found.kind).into(), text(&spelled)]);
                decision = Decision::deny("a symlink outside the grants", &Source::BuiltIn, grant);
            } else if let Some([_, target]) = decision.grant.as_deref_mut() {
                let spelled = spelled.ancestors().find(|p| text(&host.locate(p).real) == *target);
                *target = spelled.map_or(target.clone(), text);
            }
        }
        (found, decision)
    }

    fn decide_real(&self, host: &dyn Host, access: Access, found: &Located) -> Decision {
        let path = &found.real;
        let outside = Rule::built_in(Effect::Secret, None, "outside the workspace and the grants");
        let governing = self.files.rule_for(path);
        let governing =
            governing.filter(|(at, _)| system::is_virtual(at) || !system::is_virtual(path));
        let (at, rule) = governing.unwrap_or((Path::new("/"), &outside));
        let allow = Decision::allow(&rule.reason, &rule.source);
        let deny = |reason: &str| self.refuse_file(host, access, found, reason, &rule.source);
        let is_read = access == Access::Read;

        if governing.is_none() && system::is_virtual(path) {
            let is_device = matches!(found.kind, Some(Kind::Device))
                && !system::DEVICES
                    .iter()
                    .chain(&["/dev/ptmx", "/dev/pts"])
                    .any(|d| within(path, Path::new(d)));
            return match is_device {
                true => deny("a device that is not granted"),
                false => Decision::allow("the sandbox's own /proc and /dev", &Source::BuiltIn),
            };
        }
        match &rule.effect {
            Effect::Denied => Decision::deny(&rule.reason, &rule.source, None),
            Effect::Socket | Effect::Device => allow,
            _ if found.kind == Some(Kind::Socket) && access != Access::Remove => {
                deny("a host socket that is not granted")
            }
            Effect::Secret => deny(&rule.reason),
            _ if self.files.keys.hides(path) => deny("a .pem file in a system folder"),
            Effect::Write if access == Access::Remove && self.is_pinned(path, at) => {
                Decision::deny("it holds or is a protected path", &Source::BuiltIn, None)
            }
            Effect::Write | Effect::Layered | Effect::PrivateCopy(_) => allow,
            Effect::Read | Effect::Protected | Effect::Generated(_) if is_read => allow,
            Effect::Read | Effect::Protected if rule.reason.starts_with(READ_ONLY_KEY) => {
                Decision::deny(&rule.reason, &rule.source, None)
            }
            Effect::Read if at != self.places.workspace => {
                deny(&format!("{} is read-only", rule.reason))
            }
            Effect::Read | Effect::Protected | Effect::Generated(_) => deny(&rule.reason),
            Effect::Kept(_) => {
                Decision::allow(&format!("the separate folder of {}", rule.reason), &rule.source)
            }
            Effect::Discarded if !is_read && !self.files.would_lose(path) => {
                deny("the home folder is private, and is thrown away")
            }
            Effect::Discarded => deny(&outside.reason),
            // What the host has nothing of, the command may make for itself.
            Effect::Temporary if path == at || nearest_existing(host, path) == at => allow,
            Effect::Temporary => deny(&outside.reason),
        }
    }

    fn is_pinned(&self, path: &Path, rule_path: &Path) -> bool {
        path == rule_path || self.files.pins.contains_key(path)
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

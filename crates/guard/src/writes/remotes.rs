//! Content that a remote really has is the team's. A remote-tracking ref proves nothing, since a
//! command can write one, so the remote is asked again.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_fs::{as_path, resolve_from};

use super::{JudgeState, TaskQueue};
use crate::git::config::Config;
use crate::git::store::{CommitGraph, Oid, from_hex};
use crate::state::Fact;

/// So many of a repository's remotes are asked.
const MAX_REMOTES: usize = 8;

/// One remote of a repository.
#[derive(Clone, Debug)]
pub struct Remote {
    /// The repository.
    pub git_folder: PathBuf,
    /// Its name there or, in a command's own clone, its URL.
    pub name: OsString,
    /// Where it is, if that is on this machine.
    pub local: Option<PathBuf>,
}

/// Lists the branches and tags that a remote has now.
pub trait AskRemote: Send + Sync {
    /// The output of `git ls-remote`, from a sandbox that the command has had no way to influence.
    /// `None` if that failed, or if commands can write the remote as files.
    fn list(&self, remote: &Remote) -> Option<Vec<u8>>;
}

pub(super) struct RemoteQueries {
    ask: Arc<dyn AskRemote>,
    tasks: Arc<TaskQueue>,
    /// Whether they may be asked for the present verdict, which is at most once.
    pub may_ask: bool,
    /// The commits that this command has written.
    pub authored: HashSet<Oid>,
}

impl RemoteQueries {
    pub fn new(ask: Arc<dyn AskRemote>, tasks: Arc<TaskQueue>) -> Self {
        Self { ask, tasks, may_ask: false, authored: HashSet::new() }
    }
}

/// The path in a URL, if git would open it as files.
fn local_path(url: &[u8]) -> Option<&Path> {
    let has_host = url.split(|&byte| byte == b'/').next().is_some_and(|it| it.contains(&b':'));
    url.strip_prefix(b"file://").or((!has_host).then_some(url)).map(as_path)
}

impl JudgeState {
    /// Whether a branch or a tag of one of the user's remotes leads to this commit.
    pub(super) fn remote_has(&mut self, common: &Path, id: &Oid) -> bool {
        let has = |advertised: &mut CommitGraph| {
            advertised.read_commit(id).is_some_and(|commit| advertised.contains(id, commit.time))
        };
        if self.known(common).advertised.as_mut().is_some_and(has) {
            return true;
        }
        if !std::mem::take(&mut self.remotes.may_ask) {
            return false;
        }
        for remote in self.trusted_remotes(common) {
            let ask = self.remotes.ask.clone();
            let listing = self.remotes.tasks.run(move || ask.list(&remote)).flatten();
            let lines = listing.iter().flat_map(|text| text.split(|&byte| byte == b'\n'));
            let mut advertised = CommitGraph::new(common);
            advertised
                .add(lines.filter_map(|line| from_hex(line.split(|&it| it == b'\t').next()?)));
            if has(&mut advertised) {
                self.known(common).advertised = Some(advertised);
                return true;
            }
        }
        false
    }

    /// Whether a command wrote this commit, and no review has passed it. Pushing it changes nothing.
    pub(super) fn is_authored(&self, id: &Oid) -> bool {
        let provenance = &self.log.provenance;
        provenance.has(Fact::Authored(id)) && !provenance.has(Fact::Reviewed(id))
    }

    fn trusted_remotes(&mut self, common: &Path) -> Vec<Remote> {
        let Ok(status) = stockade_fs::status(common) else { return Vec::new() };
        let config = Config::read(&common.join("config")).unwrap_or_default();
        let is_own_clone = self.protected.is_commands(common) && self.is_clone(common);
        let start = self.work_trees(common).swap_remove(0);
        let (area, provenance) = (&self.protected.area, &self.log.provenance);
        let remotes = config.remotes().filter_map(|(name, url)| {
            let route = local_path(url).map(|path| resolve_from(&start, path));
            let is_writable = route.as_ref().is_some_and(|route| {
                route.links.iter().chain([&route.end]).any(|step| area.contains(step))
            });
            let local = route.map(|route| route.end);
            let name = match is_own_clone {
                true => local.clone().unwrap_or_else(|| as_path(url).into()),
                false => as_path(name).into(),
            };
            (!is_writable && !provenance.has(Fact::Url(status.identity, url))).then(|| Remote {
                git_folder: common.into(),
                name: name.into(),
                local,
            })
        });
        remotes.take(MAX_REMOTES).collect()
    }
}

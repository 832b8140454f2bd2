//! Keeps a running command's private copy of a git config in step with the real file, so that a kill
//! loses no setting, and all the commands of a session read the same ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stockade_fs::Identity;
use stockade_jail::PrivateCopy;

use super::{JudgeState, merge_back};
use crate::git::config::{Config, LIMIT, merge};
use crate::mounts::parent_identity;
use crate::{Kind, ProtectionPlan};

/// By the real file's path: its folder, and the content from which the copy's own changes count.
#[derive(Default)]
pub(crate) struct Copies(BTreeMap<PathBuf, (Identity, Vec<u8>)>);

impl Copies {
    pub fn of(plan: &ProtectionPlan) -> Self {
        let copies = plan.protections().iter().filter_map(|it| match &it.kind {
            Kind::PrivateCopy { content } => {
                Some((it.path.clone(), (*plan.copies.get(&it.path)?, content.clone())))
            }
            _ => None,
        });
        Self(copies.collect())
    }

    /// `None` if the host has moved the repository away.
    pub fn base(&self, path: &Path) -> Option<&[u8]> {
        self.0.get(path).filter(|it| parent_identity(path) == Some(it.0)).map(|it| &*it.1)
    }

    /// The config file of the git folder that `folder` leads to, if it is one of these.
    pub fn config_in(&self, folder: &Path) -> Option<PathBuf> {
        let identity = stockade_fs::identity(&folder.canonicalize().ok()?).ok()?;
        let is_its = |path: &&PathBuf| path.ends_with("config") && self.0[*path].0 == identity;
        self.0.keys().find(is_its).filter(|path| self.base(path).is_some()).cloned()
    }

    fn set_base(&mut self, path: &Path, base: Vec<u8>) {
        if let Some(known) = self.0.get_mut(path) {
            known.1 = base;
        }
    }
}

impl JudgeState {
    /// Brings the copy's safe changes to the real file. What is dropped or fails is told at the end.
    pub(super) fn publish_copy(&mut self, path: &Path, copy: &dyn PrivateCopy) {
        let Some((base, own)) = self.copies.base(path).zip(copy.read()) else { return };
        if let Ok(Some(merged)) = merge_back(path, base, &own, &self.protected, &mut self.log) {
            self.copies.set_base(path, merged.base);
        }
    }

    /// Brings the real file's changes to the copy. False if the command was changing that.
    pub(crate) fn refresh_copy(&mut self, path: &Path, copy: &dyn PrivateCopy) -> bool {
        let Some(base) = self.copies.base(path) else { return true };
        let real = stockade_fs::read(path, LIMIT).ok().filter(|text| text != base);
        let Some((real, own)) = real.and_then(Config::parse).zip(copy.read()) else { return true };
        let shown = real.shown();
        let merged = || {
            let [base, shown, own] = [base, &shown, &own].map(|it| Config::parse(it.into()));
            merge(&base?, &shown?, &own?, |_, _| true).map(|merged| merged.text)
        };
        let Some(merged) = merged() else { return true };
        let is_current =
            merged == own || copy.replace(&own, if own == base { &shown } else { &merged });
        if is_current {
            self.copies.set_base(path, shown);
        }
        is_current
    }
}

//! A session's own version of the user's global git config.

use std::path::Path;

use super::config::{Config, ConfigJudge, merge};
use crate::area::Area;

/// Carries the change of the user's file at `path`, from the first content to the second, into the
/// session's. A key that the session has changed stays as it is. `None` for any file but git's.
pub fn merge_user_settings(path: &Path, contents: [&[u8]; 3]) -> Option<Vec<u8>> {
    let mut names = path.iter().rev().take(2).map(|name| name.to_string_lossy());
    names.find(|name| name.contains("git"))?;
    let [had, has, own] = contents.map(|text| Config::parse(text.into()));
    merge(&had?, &has?, &own?, |_, _| true).map(|merged| merged.text)
}

/// The user's config with those of the session's changes that make git run nothing.
pub fn with_safe_settings(users: &[u8], own: &[u8]) -> Option<Vec<u8>> {
    let (users, own) = (Config::parse(users.into())?, Config::parse(own.into())?);
    let nowhere = Area::default();
    let judge = ConfigJudge::new(Path::new("/"), &nowhere, Some(users.with_url().collect()), &own);
    let merged = merge(&users, &own, &users, |key, value| match value {
        Some(value) => judge.may_set(key, value),
        None => judge.may_remove(key),
    });
    merged.map(|merged| merged.text)
}

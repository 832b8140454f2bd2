//! Searches the folders that are shown for PATH's sake.

use std::path::PathBuf;

use super::{content, name_of, rule};
use crate::git::{Tracked, Tracking};
use crate::survey::{Flags, Survey};
use crate::{Hidden, Kind, Protection, Scope, private_keys};

/// `survey` is of [`Scope::program_folders`]. They are read-only, so nothing there is remembered.
pub(crate) fn hidden(scope: &Scope, survey: &Survey) -> Vec<Protection> {
    let hide = |path: PathBuf| {
        let name = name_of(&path).unwrap_or(private_keys::BY_CONTENT);
        let is_secret = stockade_fs::status(&path)
            .is_ok_and(|it| it.kind == stockade_fs::FileKind::File)
            && !scope.grants.iter().any(|grant| grant.path == path)
            && content::confirms(&path, name)
            && Tracking::around(&path).state(&path) != Tracked::Unchanged;
        let copy = name.syntax.filter(|_| is_secret).and_then(|syntax| {
            super::copies::copy_of(scope, (&path, syntax), &mut Tracking::around(&path))
        });
        is_secret.then(|| Protection {
            copy,
            ..Protection::new(path, Kind::Hidden(Hidden::Secret), rule(name))
        })
    };
    survey.flagged(Flags::SECRET | Flags::KEY).filter_map(hide).collect()
}

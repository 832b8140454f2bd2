//! Turns each glob among the grants into the paths that it matches now.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use stockade_fs::FileKind;
use stockade_guard::Deny;
use stockade_policy::files::{GLOB_MARKS, glob_for};
use stockade_policy::secret_names::{DEPENDENCY_FOLDERS, TOOL_FOLDERS};
use stockade_policy::{Host, Settings, Source};

use crate::Error;
use crate::config::Config;

/// Each match is a rule, and may be a mount.
const MAX_MATCHES: usize = 1000;

fn has_marks(path: &Path) -> bool {
    path.to_string_lossy().contains(GLOB_MARKS)
}

/// A glob that matches nothing gets a warning.
pub fn expanded<'a>(
    config: &Config,
    mut layers: Cow<'a, [Settings]>,
    warnings: &mut Vec<String>,
) -> Result<Cow<'a, [Settings]>, Error> {
    if !layers.iter().flat_map(|it| it.read.iter().chain(&it.write)).any(|it| has_marks(it)) {
        return Ok(layers);
    }
    for Settings { read, write, source, .. } in layers.to_mut() {
        for list in [read, write] {
            for typed in std::mem::take(list) {
                let found = matches(config, &typed, source)?;
                if found.as_ref().is_some_and(Vec::is_empty) {
                    warnings.push(format!(
                        "the grant of {typed:?} gives nothing, because it matches no file"
                    ));
                }
                list.extend(found.unwrap_or_else(|| vec![typed]));
            }
        }
    }
    Ok(layers)
}

/// Gives `None` if it is a path. No symlink matches, since a command could have planted it.
fn matches(
    Config { host, places, .. }: &Config,
    typed: &Path,
    source: &Source,
) -> Result<Option<Vec<PathBuf>>, Error> {
    let from = match source {
        Source::File(file) => file.parent().unwrap_or(file),
        _ => &places.current,
    };
    let whole = places.user.expand(typed, from);
    // What a person approved, or a denial advised, is a path.
    let is_path = matches!(source, Source::Approval | Source::Remembered)
        || typed.is_absolute() && !typed.to_string_lossy().contains('*');
    if !has_marks(typed) || is_path || host.locate(&whole).kind.is_some() {
        return Ok(None);
    }
    let plain = whole.ancestors().find(|it| host.locate(it).kind.is_some()).unwrap_or(from);
    let (rest, top) = (whole.strip_prefix(plain).unwrap_or(typed), host.locate(plain));
    if !has_marks(rest) {
        return Ok(None);
    }
    let (workspace, is_name) = (places.to_fork(&places.workspace), typed.iter().count() == 1);
    let (top, rest) = match is_name || typed.starts_with("**") {
        true => (workspace.clone(), Path::new("**").join(typed)),
        false if top.links.iter().any(|link| link.0.starts_with(&workspace)) => {
            return Ok(Some(Vec::new()));
        }
        false => (top.real, rest.into()),
    };
    let pattern = format!("{}/{}", glob_for(&top).trim_end_matches('/'), rest.display());
    let glob = Deny::new(&[pattern], &workspace).map_err(Error::invalid)?;
    let depth = if rest.iter().any(|it| it == "**") { usize::MAX } else { rest.iter().count() };
    let is_passed_over = |name: &std::ffi::OsStr| {
        let mut names = DEPENDENCY_FOLDERS
            .iter()
            .filter(|run| run.len() == 1)
            .map(|run| &run[0])
            .chain(TOOL_FOLDERS);
        depth == usize::MAX && names.any(|it| name == *it) && !rest.iter().any(|it| it == name)
    };
    if glob.matches(&top) {
        return Ok(Some(vec![places.to_origin(&top)]));
    }
    let (mut found, mut folders) = (Vec::new(), vec![(top, 1)]);
    while let Some((folder, level)) = folders.pop() {
        // A session then watches it.
        drop((!folder.starts_with(&workspace)).then(|| host.entries(&folder)));
        for (name, kind) in stockade_fs::list(&folder).unwrap_or_default() {
            let path = folder.join(&name);
            match kind {
                FileKind::File | FileKind::Folder
                    if glob.matches(&path)
                        && !places.to_origin(&path).starts_with(&places.state) =>
                {
                    found.push(places.to_origin(&path))
                }
                FileKind::Folder if level < depth && !is_passed_over(&name) => {
                    folders.push((path, level + 1))
                }
                _ => {}
            }
        }
        if found.len() > MAX_MATCHES {
            return Err(Error::invalid(format!(
                "{typed:?} matches over {MAX_MATCHES} paths; grant their folder ({source})"
            )));
        }
    }
    Ok(Some(found))
}

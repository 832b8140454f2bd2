//! Judges the repositories that an archive brings.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, as_bytes};

use super::Spool;
use super::archive::{Content, Member};
use crate::Error;
use crate::session::tools::files::FileView;
use crate::session::tools::files::changeable::refused;

/// No config or hook is larger.
const MAX_JUDGED_BYTES: u64 = 1 << 20;

/// The `.git` folders that are not there yet. The files of any other are refused as usual.
#[derive(Default)]
pub struct NewRepositories(pub Vec<PathBuf>);

impl NewRepositories {
    /// Fails unless a command could have made each of them.
    pub fn judge(
        files: &FileView<'_>,
        top: &Path,
        (members, spool): (&[Member], &Spool),
    ) -> Result<Self, Error> {
        let Some(guard) = files.guard else { return Ok(Self::default()) };
        let (mut new, mut seen) = (Self::default(), HashSet::new());
        for Member { path, content, mode, .. } in members {
            let real = top.join(path);
            let Some(inside) = path.ancestors().filter(|it| it.ends_with(".git")).last() else {
                continue;
            };
            let folder = top.join(inside);
            // A `.git` that is no folder points to a repository elsewhere.
            let is_pointer = real == folder && !matches!(content, Content::Folder);
            if seen.insert(inside)
                && !is_pointer
                && files.kind(&folder).is_none()
                && files.is_open_to_writes(&folder)
            {
                let tree = folder.parent().unwrap_or(top);
                let sibling = tree.join(stockade_fs::TEMPORARY);
                files.require_writable(&sibling, FileKind::Symlink)?;
                if !guard.may_become_work_tree(tree) {
                    return Err(refused("git would run the hooks beside it", &folder));
                }
                new.0.push(folder.clone());
            }
            let (Ok(rest), true) = (real.strip_prefix(&folder), new.0.contains(&folder)) else {
                continue;
            };
            let judged = || match content {
                Content::Folder => Ok(None),
                Content::Symlink(target) => {
                    Ok(Some(stockade_fs::Content { bytes: as_bytes(target).into(), mode: None }))
                }
                Content::File { length, .. } if *length > MAX_JUDGED_BYTES => {
                    Err(std::io::ErrorKind::FileTooLarge.into())
                }
                &Content::File { start, length } => {
                    let mut bytes = Vec::new();
                    spool.copy(start, length, &mut bytes)?;
                    Ok(Some(stockade_fs::Content { bytes, mode: Some(*mode) }))
                }
            };
            let is_regular = matches!(content, Content::File { .. });
            let rule = match files.is_open_to_writes(&real) {
                true => guard.refuses_in_new_repository((&folder, rest), is_regular, judged),
                false => Some("a rule of the policy covers it"),
            };
            rule.map_or(Ok(()), |rule| Err(refused(rule, &real)))?;
        }
        Ok(new)
    }

    pub fn hold(&self, real: &Path) -> bool {
        self.0.iter().any(|folder| real.starts_with(folder))
    }
}

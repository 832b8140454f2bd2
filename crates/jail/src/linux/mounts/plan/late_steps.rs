//! Steps for a sandbox whose command is running, and can put a symlink among its private files.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_policy::Kind;

use super::{FILES, ROOT, Step, under};
use crate::Error;
use crate::linux::sys::c_string;

/// Makes a mount point. Until its mount is there, a file must not read as an empty one.
pub fn point(path: CString, kind: Kind) -> Step {
    match kind {
        Kind::Folder => Step::Folder { path, mode: 0o755 },
        _ => Step::File { path, mode: 0, content: None },
    }
}

/// The step, if it works.
pub fn lenient(step: Step) -> Step {
    Step::FirstOf(vec![vec![step], Vec::new()])
}

/// The step for a name, in its folder under `top`.
fn inside(top: &CStr, path: &Path, step: impl Fn(CString) -> Step) -> Result<Step, Error> {
    let folder = under(top, path.parent().unwrap_or(path))?;
    Ok(Step::Inside {
        folder,
        step: Box::new(step(c_string(path.file_name().unwrap_or_default())?)),
    })
}

/// A session's `/tmp` lies over the private one, so a name may be needed in either.
pub fn in_both(path: &Path, step: impl Fn(CString) -> Step) -> Result<[Step; 2], Error> {
    Ok([lenient(inside(ROOT, path, &step)?), lenient(inside(FILES, path, &step)?)])
}

pub fn unmount(path: &Path) -> Result<Step, Error> {
    inside(ROOT, path, |path| Step::Repeat(Box::new(Step::Detach { path })))
}

/// The same step. What it makes may be there already.
pub fn following_no_link(mut step: Step) -> Result<Step, Error> {
    if let Step::File { path, content: None, .. } = step {
        step = point(path, Kind::File);
    }
    let (Step::Folder { path, .. } | Step::File { path, .. } | Step::Link { path, .. }) = &mut step
    else {
        return Ok(step);
    };
    let whole = PathBuf::from(OsStr::from_bytes(path.to_bytes()));
    let folder = c_string(Path::new(".").join(whole.parent().unwrap_or(&whole)))?;
    *path = c_string(whole.file_name().unwrap_or_default())?;
    Ok(lenient(Step::Inside { folder, step: Box::new(step) }))
}

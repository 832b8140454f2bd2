//! Puts a session's `/tmp` in the place of the private one.

use std::ffi::{CStr, CString};
use std::path::Path;

use super::{Compiler, FILES, ROOT, Step, TMP, WRITABLE, under};
use crate::Error;
use crate::linux::sys::c_string;

impl Compiler<'_> {
    /// Earlier commands may have left anything in the shared folder, so only single names are created
    /// in it. What a grant needs below such a name is private, and bound over it. It outlasts
    /// each command, so a limit on `memory` bounds its size instead of counting against one.
    pub(super) fn share_tmp(&mut self, from: &CStr, memory: Option<u64>) -> Result<(), Error> {
        let (own, shown) = (under(FILES, Path::new(TMP))?, under(ROOT, Path::new(TMP))?);
        let shared = |path: &CString| {
            let name = path
                .to_bytes()
                .strip_prefix(own.to_bytes())?
                .strip_prefix(b"/")
                .filter(|name| !name.contains(&b'/'))?;
            CString::new([shown.to_bytes(), b"/", name].concat()).ok()
        };
        let mut steps =
            vec![Step::Bind { from: from.into(), to: shown.clone(), attributes: WRITABLE }];
        if let Some(bytes) = memory {
            steps.push(Step::Resize { path: shown.clone(), bytes: c_string(bytes.to_string())? });
        }
        for step in &self.plan.steps {
            let (Step::Folder { path: from, .. }
            | Step::File { path: from, .. }
            | Step::Link { path: from, .. }) = step
            else {
                continue;
            };
            let Some(path) = shared(from) else { continue };
            let to = path.clone();
            steps.push(Step::IfAbsent(Box::new(match step {
                Step::Folder { .. } => Step::Folder { path, mode: 0o755 },
                _ => Step::File { path, mode: 0o644, content: None },
            })));
            steps.push(Step::Bind { from: from.clone(), to, attributes: WRITABLE });
        }
        let at = self
            .mounts
            .iter()
            .position(|step| matches!(step, Step::Bind { to, .. } if *to == shown));
        if let Some(at) = at {
            self.mounts.splice(at..=at, steps);
        }
        Ok(())
    }
}

//! The masks that have a file of their own: copies, and those that are mounted during a run.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use stockade_policy::files::Placement;

use super::{MASK_FILE, READ_ONLY, ROOT, Step, WRITABLE, under};
use crate::linux::sys::c_string;
use crate::{Error, Mask};

#[derive(Debug, Default)]
pub struct Masks {
    /// The files that are mounted at each path, the top one last.
    stacks: BTreeMap<PathBuf, Vec<(CString, Mask)>>,
    /// Each copy's file and path.
    pub copies: Vec<(CString, PathBuf)>,
    count: usize,
    /// A copy is mounted writable, so that its atime tells of a read. The broker refuses writes.
    pub has_broker: bool,
}

impl Masks {
    /// The step that makes the mask's file, and the one that mounts it at `path`.
    pub fn add(
        &mut self,
        (on_host, path): (&Path, &Path),
        mask: &Mask,
        inode: Option<u64>,
    ) -> Result<[Step; 2], Error> {
        self.count += 1;
        let from = c_string(format!("mask-{}", self.count))?;
        self.stacks.entry(path.into()).or_default().push((from.clone(), mask.clone()));
        let (file, attributes) = match mask {
            Mask::Closed => (Step::File { path: from.clone(), mode: 0, content: None }, READ_ONLY),
            Mask::Copy(content) => {
                self.copies.push((from.clone(), on_host.into()));
                let file = Step::Unread { path: from.clone(), content: content.clone() };
                (file, if self.has_broker { WRITABLE } else { READ_ONLY })
            }
        };
        Ok([file, Step::Mask { from, to: under(ROOT, path)?, inode, attributes }])
    }

    /// The steps after which `path` has this mask, or none. A mask goes along when the host renames
    /// its file, so `is_mounted` is asked which one is there now.
    pub fn change(
        &mut self,
        (on_host, path): (&Path, &Path),
        mask: Option<&Mask>,
        is_mounted: impl Fn(&CStr) -> bool,
    ) -> Result<Vec<Step>, Error> {
        let mut stack = self.stacks.remove(path).unwrap_or_default();
        if !stack.last().is_some_and(|top| is_mounted(&top.0)) {
            stack.clear();
        }
        let Some((mask, top)) = mask.map(|mask| (mask, stack.last().map(|it| &it.1))) else {
            let folder = under(ROOT, path.parent().unwrap_or(path))?;
            let name = c_string(path.file_name().unwrap_or_default())?;
            let unmask =
                |(from, _)| Step::Unmask { from, folder: folder.clone(), name: name.clone() };
            return Ok(stack.drain(..).rev().map(unmask).collect());
        };
        let has_it =
            top.map_or_else(|| *mask == Mask::Closed && is_mounted(MASK_FILE), |it| it == mask);
        self.stacks.insert(path.into(), stack);
        Ok(if has_it { Vec::new() } else { self.add((on_host, path), mask, None)?.into() })
    }

    /// Notes that the workspace's mount has been cloned to the host's path, with its masks.
    pub fn note_second_mount(&mut self, placement: &Placement) {
        let cloned = self.stacks.iter().map(|(at, it)| (placement.to_own(at).into(), it.clone()));
        let cloned: Vec<_> = cloned.collect();
        self.stacks.extend(cloned);
    }
}

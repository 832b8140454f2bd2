//! What commands have made that must not pass for the user's or the team's, in any workspace.
//!
//! It is one file of lines that only grows. Each fact is written before the write that it is about,
//! so a kill loses none.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use stockade_fs::Identity;

use crate::Result;
use crate::git::store::{HashKind, to_hex};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fact<'a> {
    /// A git folder that a command made where there was no project. Any remote may have filled it.
    Clone(Identity),
    /// A folder that had files of its own when a command gave it a `.git`. No clone is trusted there.
    Project(Identity),
    /// A git folder whose history could not be reviewed.
    Unreviewed(Identity),
    /// A remote's URL that a command added to a git folder.
    Url(Identity, &'a [u8]),
    /// A commit that a command wrote, in any repository.
    Authored(&'a [u8]),
    /// One of those that has since passed review.
    Reviewed(&'a [u8]),
}

impl Fact<'_> {
    fn line(self) -> String {
        let name = |Identity { inode, born }| format!("{inode:x}-{born:x}");
        match self {
            Self::Clone(folder) => format!("clone {}", name(folder)),
            Self::Project(folder) => format!("project {}", name(folder)),
            Self::Unreviewed(folder) => format!("unreviewed {}", name(folder)),
            // It may hold a password.
            Self::Url(folder, url) => {
                format!("url {} {}", name(folder), to_hex(&HashKind::Sha256.digest(&[], url)))
            }
            Self::Authored(id) => format!("authored {}", to_hex(id)),
            Self::Reviewed(id) => format!("reviewed {}", to_hex(id)),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Provenance {
    file: File,
    read_to: u64,
    lines: HashSet<Vec<u8>>,
}

impl Provenance {
    /// `top` is the state folder that all workspaces share.
    pub fn open(top: &Path) -> Result<Self> {
        let file = stockade_fs::state::open_to_append(&top.join("provenance-1"))?;
        Ok(Self { file, read_to: 0, lines: HashSet::new() })
    }

    pub fn add(&mut self, fact: Fact<'_>) -> io::Result<()> {
        // A line that a full disk cut short ends here, and spoils no other.
        self.file.write_all(format!("\n{}\n", fact.line()).as_bytes())
    }

    /// Takes in what any run has added since the last call.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let mut bytes = vec![0; self.file.metadata()?.len().saturating_sub(self.read_to) as usize];
        self.file.read_exact_at(&mut bytes, self.read_to)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
        self.read_to += bytes.len() as u64;
        self.lines.extend(bytes.split(|&byte| byte == b'\n').map(Vec::from));
        Ok(())
    }

    /// As of the last [`Self::catch_up`].
    pub fn has(&self, fact: Fact<'_>) -> bool {
        self.lines.contains(fact.line().as_bytes())
    }
}

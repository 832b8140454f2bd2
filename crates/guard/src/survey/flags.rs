//! Why a name is worth remembering.

use serde::{Deserialize, Serialize};
use stockade_fs::FileKind;
use stockade_policy::{protected_paths, secret_names};

use crate::checksum::checksum;

/// A set of reasons.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Flags(u32);

bitflags::bitflags! {
    impl Flags: u32 {
        const SECRET = 1;
        const DENIED = 1 << 1;
        const SOCKET = 1 << 2;
        /// The first component of a protected path.
        const PROTECTED = 1 << 3;
        const GIT_FOLDER = 1 << 4;
        /// A `.git` that is not a folder.
        const GIT_POINTER = 1 << 5;
        const HEAD = 1 << 6;
        const OBJECTS = 1 << 7;
        const REFS = 1 << 8;
        const COMMONDIR = 1 << 9;
        /// On the empty name: the folder itself could not be listed.
        const LOCKED = 1 << 10;
        /// On the empty name: the folder itself lies too deep to be named in a system call.
        const TOO_DEEP = 1 << 11;
        /// A symlink that may lie in a git folder.
        const GIT_LINK = 1 << 12;
        /// A small file that holds a private key.
        const KEY = 1 << 13;
        /// A glob of `files.read_only` matches it.
        const READ_ONLY = 1 << 14;
    }
}

impl Flags {
    /// Changes whenever the lists of names do.
    pub const REVISION: u64 =
        checksum(secret_names::SOURCE.as_bytes()) ^ checksum(protected_paths::SOURCE.as_bytes());

    pub fn of(folder: &[u8], name: &[u8], kind: FileKind) -> Self {
        let is = |wanted: &str| name.eq_ignore_ascii_case(wanted.as_bytes());
        let is_folder = kind == FileKind::Folder;
        let may_be_secret = matches!(kind, FileKind::File | FileKind::Symlink | FileKind::Other);
        // Git takes a symlink or an executable file for `objects` and `refs`, so the type is ignored.
        let tests = [
            (may_be_secret && secret_names::secret_name(folder, name).is_some(), Self::SECRET),
            (kind == FileKind::Socket, Self::SOCKET),
            (protected_paths::starting_with(name).next().is_some(), Self::PROTECTED),
            (is(".git"), if is_folder { Self::GIT_FOLDER } else { Self::GIT_POINTER }),
            (is("HEAD") && !is_folder, Self::HEAD),
            (is("objects"), Self::OBJECTS),
            (is("refs"), Self::REFS),
            (is("commondir"), Self::COMMONDIR),
        ];
        tests.into_iter().filter(|(holds, _)| *holds).map(|(_, flag)| flag).collect()
    }
}

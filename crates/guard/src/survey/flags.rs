//! Why a name is worth remembering.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};
use stockade_fs::FileKind;
use stockade_policy::{protected_paths, secret_names};

use crate::checksum::checksum;

/// A set of reasons.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Flags {
    bits: u32,
}

impl Flags {
    pub const NONE: Self = Self { bits: 0 };
    pub const SECRET: Self = Self { bits: 1 };
    pub const DENIED: Self = Self { bits: 1 << 1 };
    pub const SOCKET: Self = Self { bits: 1 << 2 };
    /// The first component of a protected path.
    pub const PROTECTED: Self = Self { bits: 1 << 3 };
    pub const GIT_FOLDER: Self = Self { bits: 1 << 4 };
    /// A `.git` that is not a folder.
    pub const GIT_POINTER: Self = Self { bits: 1 << 5 };
    pub const HEAD: Self = Self { bits: 1 << 6 };
    pub const OBJECTS: Self = Self { bits: 1 << 7 };
    pub const REFS: Self = Self { bits: 1 << 8 };
    pub const COMMONDIR: Self = Self { bits: 1 << 9 };
    /// On the empty name: the folder itself could not be listed.
    pub const LOCKED: Self = Self { bits: 1 << 10 };
    /// On the empty name: the folder itself lies too deep to be named in a system call.
    pub const TOO_DEEP: Self = Self { bits: 1 << 11 };

    /// A symlink that may lie in a git folder.
    pub const GIT_LINK: Self = Self { bits: 1 << 12 };

    /// A small file that holds a private key.
    pub const KEY: Self = Self { bits: 1 << 13 };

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
        tests.into_iter().filter(|(holds, _)| *holds).fold(Self::NONE, |all, (_, flag)| all | flag)
    }

    pub fn any(self, flags: Self) -> bool {
        self.bits & flags.bits != 0
    }

    pub fn all(self, flags: Self) -> bool {
        self.bits & flags.bits == flags.bits
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { bits: self.bits | other.bits }
    }
}

impl BitOrAssign for Flags {
    fn bitor_assign(&mut self, other: Self) {
        self.bits |= other.bits;
    }
}

//! POSIX ACLs, whose ids must be the host's though the command's user namespace maps only its own.

use std::ffi::OsStr;

use rustix::fs::{self, XattrFlags};
use rustix::io::{Errno, Result};
use rustix::process::{getegid, geteuid};

use crate::linux::broker::Object;

const NAMES: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

// A version, and then entries: a tag, the permissions and an id, in little-endian.
const HEADER_BYTES: usize = 4;
const ENTRY_BYTES: usize = 8;
const NAMED_USER: u16 = 0x02;
const NAMED_GROUP: u16 = 0x08;

pub fn is_acl(name: &OsStr) -> bool {
    NAMES.iter().any(|it| name == *it)
}

/// Sets an ACL that was refused for its ids. A file system that was mounted in the namespace can
/// store only the user's own. Nobody else sees its files, so the others' entries are left out.
pub fn set_own_part(object: &Object, name: &OsStr, acl: &[u8], flags: XattrFlags) -> Result<()> {
    let kind = fs::fstatfs(&object.fd)?.f_type;
    let (header, entries) = acl.split_at_checked(HEADER_BYTES).ok_or(Errno::INVAL)?;
    let (entries, rest) = entries.as_chunks::<ENTRY_BYTES>();
    if !rest.is_empty() || ![libc::TMPFS_MAGIC, libc::OVERLAYFS_SUPER_MAGIC].contains(&kind) {
        return Err(Errno::INVAL);
    }
    let is_kept =
        |&&[low, high, _, _, ref id @ ..]: &&[u8; ENTRY_BYTES]| match u16::from_le_bytes([
            low, high,
        ]) {
            NAMED_USER => *id == geteuid().as_raw().to_le_bytes(),
            NAMED_GROUP => *id == getegid().as_raw().to_le_bytes(),
            _ => true,
        };
    let own =
        Vec::from_iter(header.iter().chain(entries.iter().filter(is_kept).flatten()).copied());
    fs::setxattr(object.handle(), name, &own, flags)
}

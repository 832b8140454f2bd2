//! The file systems that another machine, or a virtual machine's host, can change.

use std::path::Path;

/// Linux's numbers for NFS, CIFS and SMB2, whose servers decide who gets a lease.
pub const SERVER_LEASES: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// And for the others: SMB, FUSE and virtiofs, 9p, Ceph, AFS, VirtualBox's and Lustre.
const OTHERS: [u32; 7] =
    [0x517b, 0x6573_5546, 0x0102_1997, 0x00c3_6400, 0x6b41_4653, 0x786f_4256, 0x0bd0_0bd0];

/// Whether `path` is on one. A change that is made elsewhere raises no event there.
pub(crate) fn is_remote(path: &Path) -> bool {
    let Ok(found) = rustix::fs::statfs(path) else { return false };
    let kind: u32 = found.f_type as _;
    SERVER_LEASES.contains(&kind) || OTHERS.contains(&kind)
}

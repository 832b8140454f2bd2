//! Calls that name other users and groups, which the command's user namespace doesn't map.
//!
//! There `chown` fails with `EINVAL`, and an ACL reads with -1 for each such id and can't be set
//! again. The broker has the host's ids, so it makes these calls.

use std::fs;

use libc::{BPF_JEQ, BPF_JMP, BPF_K, BPF_RET, EPERM, c_long, sock_filter};
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::{Errno, Result};
use rustix::process::{getegid, geteuid, getgroups};
use stockade_fs::lock;

use super::broker::Full;
use crate::linux::broker::attributes::By::{self, At, Descriptor, Link, Path};
use crate::linux::broker::{Answer, Caller, Entry, HOLD, Identity, View};
use crate::linux::seccomp::{self, TO_BROKER, check_argument, instruction};

/// Leaves the owner or the group as it is.
const UNCHANGED: u32 = u32::MAX;
/// A file replaces another soon after it has been given its owner.
const MAX_UNGROUPED: usize = 64;

/// Each with the place of its user id, which the group's follows.
const CHOWN_CALLS: &[(c_long, u32)] = &[
    (libc::SYS_fchown, 1),
    (libc::SYS_fchownat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, 1),
];
const GETXATTR_CALLS: [c_long; 3] = [libc::SYS_getxattr, libc::SYS_lgetxattr, libc::SYS_fgetxattr];
/// A filter can't read an attribute's name. With these sizes, `ls -l` asks of each file whether it
/// has an ACL, and for its SELinux label.
const LISTING_SIZES: [u32; 2] = [0, 255];

/// With no broker, a change to another's id is refused as the host refuses most.
pub fn rules(has_broker: bool) -> Vec<Vec<sock_filter>> {
    // Root's namespace maps every id.
    if geteuid().is_root() {
        return Vec::new();
    }
    let action = if has_broker { TO_BROKER } else { seccomp::errno(EPERM) };
    let own = [geteuid().as_raw(), getegid().as_raw()];
    let owners = CHOWN_CALLS.iter().flat_map(|&(call, first)| {
        let check = move |(at, id)| check_argument(call, at, unless([id, UNCHANGED], action));
        (first..).zip(own).map(check)
    });
    let acls = GETXATTR_CALLS.into_iter().filter(|_| has_broker);
    owners.chain(acls.map(|call| check_argument(call, 3, unless(LISTING_SIZES, action)))).collect()
}

/// Answers `action` if the loaded value is neither of these.
fn unless([first, second]: [u32; 2], action: u32) -> Vec<sock_filter> {
    let skip = |value, by| instruction(BPF_JMP | BPF_JEQ | BPF_K, value, by, 0);
    vec![skip(first, 2), skip(second, 1), instruction(BPF_RET | BPF_K, action, 0, 0)]
}

/// `None` for any other call.
pub fn answer(broker: &Full, caller: &Caller) -> Option<Result<Answer>> {
    Some(match caller.number {
        libc::SYS_fchown => change_owner(broker, caller, Descriptor, 1),
        libc::SYS_fchownat => change_owner(broker, caller, At(caller.int(4)), 2),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => change_owner(broker, caller, Path, 1),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => change_owner(broker, caller, Link, 1),
        libc::SYS_getxattr => broker.get_acl(caller, Path),
        libc::SYS_lgetxattr => broker.get_acl(caller, Link),
        libc::SYS_fgetxattr => broker.get_acl(caller, Descriptor),
        _ => return None,
    })
}

fn change_owner(broker: &Full, caller: &Caller, by: By, index: usize) -> Result<Answer> {
    let [user, group] = [index, index + 1].map(|at| caller.int(at) as u32);
    let (me, my_group) = (geteuid().as_raw(), getegid().as_raw());
    let is_mine = |id, own| id == own || id == UNCHANGED;
    // `--trace` hands these over too.
    if me == 0 || is_mine(user, me) && is_mine(group, my_group) {
        return Ok(Answer::GoOn);
    }
    let object = broker.find(caller, by)?;
    if object.status.stx_uid != me || !is_mine(user, me) {
        return Err(Errno::PERM);
    }
    let mut groups = Vec::from_iter(getgroups()?.into_iter().map(|it| it.as_raw()));
    groups.retain(|&it| it != my_group);
    if !groups.contains(&group) {
        // The command sees each of the user's other groups under that one id, and `rsync -a` and
        // `cp -p` give it back. Which group they mean shows only if the file replaces another.
        let is_seen_group = Some(group) == overflow_group() && !groups.is_empty();
        if is_seen_group {
            let mut waiting = lock(&broker.level.ungrouped);
            waiting.truncate(MAX_UNGROUPED);
            waiting.push_front(object.identity());
        }
        let stays = is_seen_group || group == object.status.stx_gid;
        return if stays { Ok(Answer::Done) } else { Err(Errno::PERM) };
    }
    match broker.set_owner(caller, &broker.writable(caller, object)?, UNCHANGED, group) {
        // A file system that was mounted in the namespace can't store the id. Nobody else sees it.
        Err(Errno::OVERFLOW) => Ok(Answer::Done),
        changed => changed,
    }
}

/// Gives a file the group of the one that it is about to replace, if it has asked for that by the
/// one id, as `sed -i` does.
pub fn inherit_group(broker: &Full, caller: &Caller, from: &Entry, to: &Entry) -> Result<()> {
    let (Some(new), Some(old)) = (&from.status, &to.status) else { return Ok(()) };
    if new.stx_gid != old.stx_gid && lock(&broker.level.ungrouped).contains(&Identity::of(new)) {
        let file = openat(&from.folder, &from.name, HOLD | OFlags::NOFOLLOW, Mode::empty())?;
        // If the user is not in that group, it would have failed outside too.
        let _ = broker.set_owner(caller, &broker.hold(file)?, UNCHANGED, old.stx_gid);
    }
    Ok(())
}

fn overflow_group() -> Option<u32> {
    fs::read_to_string("/proc/sys/kernel/overflowgid").ok()?.trim().parse().ok()
}

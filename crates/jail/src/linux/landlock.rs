//! The second wall: what the mounts allow, said again to Landlock. It also keeps host sockets and
//! signals out of reach, which mounts can't.

use std::ffi::CString;
use std::path::Path;

use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::{Kind, Policy, within};

use super::mounted::Brokering;
use super::plan::TMP;
use super::program::c_string;
use super::sys::{self, Errno, Fd, PathBeneath};
use crate::Error;

pub const EXECUTE: u64 = 1 << 0;
pub const WRITE_FILE: u64 = 1 << 1;
pub const READ_FILE: u64 = 1 << 2;
pub const READ_DIR: u64 = 1 << 3;
/// Removing and making each kind of file, and moving files between folders.
pub const CHANGE_DIR: u64 = 0b11_1111_1111 << 4;
const MAKE_SOCKET: u64 = 1 << 9;
pub const REFER: u64 = 1 << 13;
pub const TRUNCATE: u64 = 1 << 14;
/// Connecting to a socket that was bound outside the sandbox.
pub const RESOLVE_UNIX: u64 = 1 << 16;
pub const SCOPE_ABSTRACT_SOCKETS: u64 = 1 << 0;
pub const SCOPE_SIGNALS: u64 = 1 << 1;

pub const READ: u64 = EXECUTE | READ_FILE | READ_DIR;
pub const WRITE: u64 = READ | WRITE_FILE | TRUNCATE | CHANGE_DIR;

/// ABI 1 refuses every rename between folders, so it is not used.
pub const USABLE_ABI: u32 = 2;
pub const TRUNCATE_ABI: u32 = 3;
pub const SCOPE_ABI: u32 = 6;
pub const SOCKET_ABI: u32 = 9;

/// The kernel's Landlock ABI, or 0. `STOCKADE_LANDLOCK_ABI` lowers it, to try an older kernel's.
pub fn abi() -> u32 {
    let cap = std::env::var("STOCKADE_LANDLOCK_ABI").ok().and_then(|text| text.parse().ok());
    (sys::landlock_abi().unwrap_or(0) as u32).min(cap.unwrap_or(u32::MAX))
}

/// Whether the kernel keeps a command from the host's pathname sockets, with no mask over them.
pub fn refuses_host_sockets() -> bool {
    abi() >= SOCKET_ABI
}

/// What this ABI leaves unenforced, as `isolation.missing` lists it.
pub fn missing(abi: u32, direct_network: bool) -> Vec<&'static str> {
    let gaps = [
        (abi < USABLE_ABI, "landlock"),
        (abi < SCOPE_ABI && direct_network, "host abstract sockets"),
        (abi < SOCKET_ABI, "host pathname sockets in visible folders"),
    ];
    gaps.into_iter().filter_map(|(is_missing, name)| is_missing.then_some(name)).collect()
}

#[derive(Debug, Default)]
pub struct Walls {
    pub abi: u32,
    rules: Vec<(CString, u64)>,
    scoped: u64,
}

impl Walls {
    /// Where the command `is_brokered`, it can write only to its devices and `/proc` by itself.
    pub fn compile(
        policy: &Policy,
        shares_tmp: bool,
        is_brokered: bool,
    ) -> Result<(Self, Brokering), Error> {
        // In a private network, an abstract socket is this command's or its session's.
        let scoped = SCOPE_SIGNALS | if policy.direct_network { SCOPE_ABSTRACT_SOCKETS } else { 0 };
        let mut walls = Self { abi: abi(), rules: Vec::new(), scoped };
        // A right reaches every mount below its folder, so it can't be given above a host's.
        let is_hosts =
            |(path, rule): (&Path, &Rule)| within(path, Path::new(TMP)) && rule.effect.shows_host();
        let shares_sockets = shares_tmp && !policy.files.rules().any(is_hosts);
        // The right to write to devices would reach a workspace in `/dev/shm` too.
        let is_under_devices = |(path, rule): (&Path, &Rule)| {
            rule.effect == Effect::Write && (system::is_virtual(path) || path.starts_with("/dev"))
        };
        let is_backed = walls.abi >= USABLE_ABI && !policy.files.rules().any(is_under_devices);
        let write = if is_brokered { READ | MAKE_SOCKET } else { WRITE };
        let direct = if is_backed { write | WRITE_FILE | TRUNCATE } else { write };
        let own =
            [("/", READ_DIR), ("/dev", direct), ("/proc", direct), (system::GENERATED, write)];
        let mut given: Vec<(&Path, u64)> = Vec::new();
        let ruled = policy.files.rules().map(|(path, rule)| {
            let rights = match rule.effect {
                Effect::Read | Effect::Generated(_) => READ,
                Effect::Temporary if shares_sockets && path == Path::new(TMP) => {
                    write | RESOLVE_UNIX
                }
                Effect::Write
                | Effect::Kept(_)
                | Effect::Layered
                | Effect::Temporary
                | Effect::Discarded => write,
                Effect::Socket => RESOLVE_UNIX,
                _ => 0,
            };
            let is_file = matches!(rule.kind, Some(Kind::File | Kind::Socket));
            // A rule can't be added later, so the private folder above has it.
            let above = path.parent().filter(|_| policy.files.unmade.contains_key(path));
            let above = above.map(|above| match policy.files.shows_host(above) {
                true => &policy.files.unmade[path],
                false => above,
            });
            (
                above.unwrap_or(path),
                if is_file { rights & !(READ_DIR | CHANGE_DIR) } else { rights },
            )
        });
        for (path, rights) in
            own.into_iter().map(|(path, rights)| (Path::new(path), rights)).chain(ruled)
        {
            let rights = rights & walls.handled();
            let has_them =
                |&(above, theirs): &(&Path, u64)| rights & !theirs == 0 && within(path, above);
            // At each `open` the kernel walks up until it has found every right, so the workspace's
            // own rule is worth having.
            if rights != 0 && (path == policy.places.workspace || !given.iter().any(has_them)) {
                given.push((path, rights));
                walls.rules.push((c_string(path)?, rights));
            }
        }
        let is_fully_backed = is_backed && walls.abi >= TRUNCATE_ABI;
        Ok((walls, Brokering { writes: is_brokered, is_backed, is_fully_backed, traces: false }))
    }

    fn handled(&self) -> u64 {
        let since = |abi, rights| if self.abi >= abi { rights } else { 0 };
        since(USABLE_ABI, WRITE & !TRUNCATE)
            | since(TRUNCATE_ABI, TRUNCATE)
            | since(SOCKET_ABI, RESOLVE_UNIX)
    }

    /// Builds the ruleset in the new root, at a descriptor above stdio's.
    pub fn prepare(&self) -> sys::Result<Option<Fd>> {
        if self.abi < USABLE_ABI {
            return Ok(None);
        }
        let scoped = if self.abi >= SCOPE_ABI { self.scoped } else { 0 };
        let ruleset = Fd::from(sys::landlock_ruleset(&[self.handled(), 0, scoped]))?;
        for (path, allowed) in &self.rules {
            match sys::open(super::mounted::UNBROKERED, path, libc::O_PATH, 0) {
                Ok(at) => {
                    sys::landlock_add(ruleset.0, &PathBeneath { allowed: *allowed, fd: at.0 })?
                }
                // The command can't get there either.
                Err(Errno::ACCESS | Errno::NOENT) => 0,
                Err(errno) => return Err(errno),
            };
        }
        Fd::from(sys::duplicate_above_stdio(ruleset.0)).map(Some)
    }

    /// Restricts this process. `/dev/stdout` and its like reopen a file that may lie anywhere on
    /// the host, which is allowed for what its descriptor could do already.
    pub fn enforce(&self, ruleset: Fd) -> sys::Result {
        for fd in 0..3 {
            let rights = match sys::status_flags(fd)? as i32 & libc::O_ACCMODE {
                libc::O_RDONLY => READ_FILE,
                libc::O_WRONLY => WRITE_FILE | TRUNCATE,
                _ => READ_FILE | WRITE_FILE | TRUNCATE,
            };
            // Pipes and sockets take no rule, and need none.
            let _ =
                sys::landlock_add(ruleset.0, &PathBeneath { allowed: rights & self.handled(), fd });
        }
        sys::landlock_restrict(ruleset.0)
    }
}

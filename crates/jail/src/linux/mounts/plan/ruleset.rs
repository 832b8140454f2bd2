//! Repeats what the mounts allow as a Landlock ruleset. That also keeps host sockets and signals
//! out of reach, which mounts can't.

use std::ffi::CString;
use std::path::Path;

use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::{Kind, Policy, within};

use super::TMP;
use crate::Error;
use crate::linux::landlock::*;
use crate::linux::sys::c_string;

/// What the sandbox hands over, and what the broker may hand back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Brokering {
    /// Whether writes come to the broker.
    pub writes: bool,
    /// Whether Landlock stops every write that the broker has not made, so that it can leave the
    /// command to open a device itself.
    pub is_backed: bool,
    /// Whether it also stops an `open` from truncating a file.
    pub is_fully_backed: bool,
    /// Whether each call that names a path comes to it.
    pub traces: bool,
    /// Whether each write to stderr does, where the other writes do.
    pub taps_stderr: bool,
    /// Whether each call that could reach a Unix socket by its name does.
    pub sockets: bool,
    pub direct_network: bool,
}

impl Brokering {
    /// Whether a call of the command's process can come to the broker before the program starts.
    pub fn is_needed_early(self) -> bool {
        self.traces || self.writes && !self.is_fully_backed
    }
}

#[derive(Debug, Default)]
pub struct Ruleset {
    pub abi: u32,
    pub rules: Vec<(CString, u64)>,
    pub scoped: u64,
}

impl Ruleset {
    /// Where the command `is_brokered`, it can write only to its devices and `/proc` by itself.
    pub fn compile(
        policy: &Policy,
        abi: u32,
        shares_tmp: bool,
        is_brokered: bool,
    ) -> Result<(Self, Brokering), Error> {
        // In a private network, an abstract socket is this command's or its session's.
        let scoped = SCOPE_SIGNALS | if policy.direct_network { SCOPE_ABSTRACT_SOCKETS } else { 0 };
        let mut ruleset = Self { abi, rules: Vec::new(), scoped };
        // A right reaches every mount below its folder, so it can't be given above a host's.
        let shares_sockets = |folder: &Path| {
            let is_hosts =
                |(path, rule): (&Path, &Rule)| within(path, folder) && rule.effect.shows_host();
            (shares_tmp && folder == Path::new(TMP)
                || policy.files.lasting_folder(folder).is_some())
                && !policy.files.rules().any(is_hosts)
        };
        // The right to write to devices would reach a workspace in `/dev/shm` too.
        let is_under_devices = |(path, rule): (&Path, &Rule)| {
            rule.effect == Effect::Write && (system::is_virtual(path) || path.starts_with("/dev"))
        };
        let is_backed = abi >= USABLE_ABI && !policy.files.rules().any(is_under_devices);
        let write = if is_brokered { READ | MAKE_SOCKET } else { WRITE };
        let direct = if is_backed { write | WRITE_FILE | TRUNCATE } else { write };
        // No rule can be added later, so what is granted later gets its rights from a folder above.
        // The root holds only what has been mounted for the command.
        let own = [
            ("/", if is_brokered { write } else { READ }),
            ("/dev", direct),
            ("/proc", direct),
            (system::GENERATED, write | RESOLVE_UNIX),
        ];
        let mut given: Vec<(&Path, u64)> = Vec::new();
        let ruled = policy.files.rules().map(|(path, rule)| {
            let rights = match rule.effect {
                Effect::Read | Effect::Generated(_) => READ,
                Effect::Temporary if shares_sockets(path) => write | RESOLVE_UNIX,
                Effect::Write
                | Effect::Kept(_)
                | Effect::Layered
                | Effect::Temporary
                | Effect::Discarded => write,
                Effect::Socket => RESOLVE_UNIX,
                _ => 0,
            };
            let is_file = matches!(rule.kind, Some(Kind::File | Kind::Socket));
            (path, if is_file { rights & !(READ_DIR | CHANGE_DIR) } else { rights })
        });
        for (path, rights) in
            own.into_iter().map(|(path, rights)| (Path::new(path), rights)).chain(ruled)
        {
            let rights = rights & known(abi);
            let has_them =
                |&(above, theirs): &(&Path, u64)| rights & !theirs == 0 && within(path, above);
            // At each `open` the kernel walks up until it has found every right, so the workspace's
            // own rule is worth having.
            if rights != 0 && (path == policy.files.workspace || !given.iter().any(has_them)) {
                given.push((path, rights));
                ruleset.rules.push((c_string(path)?, rights));
            }
        }
        let is_fully_backed = is_backed && abi >= TRUNCATE_ABI;
        Ok((
            ruleset,
            Brokering { writes: is_brokered, is_backed, is_fully_backed, ..Brokering::default() },
        ))
    }
}

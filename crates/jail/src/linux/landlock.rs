//! Landlock's rights, and which of them each ABI has.

use super::sys;

pub const EXECUTE: u64 = 1 << 0;
pub const WRITE_FILE: u64 = 1 << 1;
pub const READ_FILE: u64 = 1 << 2;
pub const READ_DIR: u64 = 1 << 3;
/// Removing and making each kind of file, and moving files between folders.
pub const CHANGE_DIR: u64 = 0b11_1111_1111 << 4;
pub const MAKE_SOCKET: u64 = 1 << 9;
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
pub fn missing(abi: u32, direct_network: bool, guards_sockets: bool) -> Vec<&'static str> {
    let gaps = [
        (abi < USABLE_ABI, "landlock"),
        (abi < SCOPE_ABI && direct_network && !guards_sockets, "host abstract sockets"),
        (abi < SOCKET_ABI && !guards_sockets, "host pathname sockets in visible folders"),
    ];
    gaps.into_iter().filter_map(|(is_missing, name)| is_missing.then_some(name)).collect()
}

/// The rights over files that this ABI has.
pub fn known(abi: u32) -> u64 {
    let since = |first, rights| if abi >= first { rights } else { 0 };
    WRITE & !(REFER | TRUNCATE)
        | since(USABLE_ABI, REFER)
        | since(TRUNCATE_ABI, TRUNCATE)
        | since(SOCKET_ABI, RESOLVE_UNIX)
}

//! What this host forbids, and the remedies for that.

use std::{env, fs, io};

use super::child::namespaces;
use super::{seccomp, sys};
use crate::{Check, Error};

pub const PROC_REMEDY: &str = "the host covers parts of /proc, as containers do: pass `--proc empty`, \
                               or start the container with `--security-opt systempaths=unconfined`";
pub const METER_REMEDY: &str = "use a kernel built with CONFIG_PROC_CHILDREN";

const SECCOMP_REMEDY: &str = "a seccomp filter forbids user namespaces: sandboxes can't nest, and a \
                              container needs `--security-opt seccomp=deploy/seccomp.json`";

/// A setting, the value that forbids user namespaces, and one that allows them.
const SWITCHES: &[(&str, &str, &str)] = &[
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_mnt_namespaces", "0", "15000"),
    ("user.max_pid_namespaces", "0", "15000"),
    ("user.max_net_namespaces", "0", "15000"),
    ("user.max_ipc_namespaces", "0", "15000"),
];

/// The likeliest reason why namespaces can't be made or used here.
pub fn namespace_remedy() -> String {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let is_set =
        |name: &str, value| read(format!("/proc/sys/{}", name.replace('.', "/"))).trim() == value;
    if let Some((name, _, allows)) =
        SWITCHES.iter().find(|(name, forbids, _)| is_set(name, *forbids))
    {
        return format!("run `sudo sysctl -w {name}={allows}`");
    }
    let is_filtered = read("/proc/self/status".into()).contains("Seccomp:\t2");
    // In a container Ubuntu's setting shows too, but the filter is met first.
    if is_filtered && !can_create_namespace() {
        return SECCOMP_REMEDY.into();
    }
    if is_set("kernel.apparmor_restrict_unprivileged_userns", "1") {
        return Check::APPARMOR_REMEDY.into();
    }
    match is_filtered {
        true => {
            "user namespaces can be made but not used: a container needs `--security-opt \
                 seccomp=deploy/seccomp.json --security-opt apparmor=unconfined`"
        }
        false => "Stockade needs unprivileged user namespaces, outside any chroot",
    }
    .into()
}

fn can_create_namespace() -> bool {
    // SAFETY: it starts no child of its own.
    unsafe { namespaces::run(libc::CLONE_NEWUSER, namespaces::exit, &()).is_ok() }
}

/// Why a process could not get a seccomp listener.
pub fn listener_failure(step: &str, cause: io::Error) -> Error {
    if cause.raw_os_error() != Some(libc::EBUSY) {
        return Error::new(step, cause)
            .remedy("it needs Linux 5.13 with seccomp, and sandboxes can't nest");
    }
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let is_wsl = release.contains("microsoft") || env::var_os("WSL_DISTRO_NAME").is_some();
    let remedy = match is_wsl {
        true => {
            "WSL2 takes it for mirrored networking: set `networkingMode=nat` under `[wsl2]` in \
             %UserProfile%\\.wslconfig, and run `wsl --shutdown`"
        }
        false => "start Stockade outside the sandbox or container that holds it",
    };
    Error::new(step, io::Error::other("another program holds the seccomp listener")).remedy(remedy)
}

/// Installs a filter with a listener, on a thread that then ends.
pub fn try_listening() -> Result<(), Error> {
    let listen = || {
        let filter = seccomp::program(&[seccomp::when_call(&[libc::SYS_acct], seccomp::TO_BROKER)]);
        sys::no_new_privileges()?;
        sys::Fd::from(sys::seccomp(&filter, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)).map(drop)
    };
    let thread = std::thread::Builder::new().spawn(listen);
    let listened = thread.and_then(|it| Ok(it.join().unwrap_or(Err(sys::Errno::CANCELED))?));
    listened.map_err(|cause| listener_failure("listen to seccomp", cause))
}

/// Fails if full isolation can't hand writes to the broker. A process has one seccomp listener,
/// which WSL2 may have taken, and Yama can forbid reading a call's arguments.
pub fn try_broker() -> Result<(), Error> {
    if fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|it| it.starts_with(b"3")) {
        let cause = io::Error::other("kernel.yama.ptrace_scope is 3");
        return Err(Error::new("read a command's calls", cause)
            .remedy("set it to 1 in /etc/sysctl.d, and restart the machine"));
    }
    if sys::seccomp_mode() == Ok(0) { Ok(()) } else { try_listening() }
}

pub fn has_broker() -> bool {
    static FOUND: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *FOUND.get_or_init(|| try_broker().is_ok())
}

/// Whether a broker has to keep the host's Unix sockets out of reach in Landlock's place, and can.
pub fn can_guard_sockets() -> bool {
    static FOUND: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    !super::landlock::refuses_host_sockets()
        && *FOUND.get_or_init(|| has_broker() && super::broker::sockets::can_borrow())
}

//! What this host forbids, and the remedies for that.

use std::fs;

use super::child::namespaces;
use super::{seccomp, sys};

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
        let program = std::env::current_exe().unwrap_or_else(|_| "stockade".into());
        return format!(
            "AppArmor gives user namespaces no capabilities: with {program:?} as its path, copy \
             deploy/apparmor/stockade to /etc/apparmor.d and run \
             `sudo apparmor_parser -r /etc/apparmor.d/stockade`"
        );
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

/// Installs a filter with a listener, on a thread that then ends.
pub fn try_listening() -> std::io::Result<()> {
    let listen = || {
        let filter = seccomp::program(&[seccomp::when_call(&[libc::SYS_acct], seccomp::TO_BROKER)]);
        sys::no_new_privileges()?;
        sys::Fd::from(sys::seccomp(&filter, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)).map(drop)
    };
    let thread = std::thread::Builder::new().spawn(listen)?;
    Ok(thread.join().unwrap_or(Err(sys::Errno::CANCELED))?)
}

/// Whether full isolation can hand writes to the broker. A process has one seccomp listener, which
/// WSL2 may have taken, and Yama can forbid reading a call's arguments.
pub fn has_broker() -> bool {
    static FOUND: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *FOUND.get_or_init(|| {
        let yama = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        !yama.starts_with(b"3") && (sys::seccomp_mode() == Ok(0) || try_listening().is_ok())
    })
}

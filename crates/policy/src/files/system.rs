//! The parts of the host that every command gets, and the secrets among them.

use std::path::Path;

use crate::host::{Platform, within};

/// Read-only where present.
pub const FOLDERS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/nix",
    "/gnu/store",
    "/snap",
    "/home/linuxbrew/.linuxbrew",
    // NixOS reaches its programs and graphics drivers through these links into the store.
    "/run/current-system",
    "/run/opengl-driver",
    // Without it fontconfig scans every font at each start.
    "/var/cache/fontconfig",
];

/// Private and empty at the start of each run.
pub const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];

/// The devices that every command gets.
pub const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Holds the files that Stockade makes for a command. `/dev` is the one folder that is never the
/// host's, so nothing has to be created on the host to mount over.
pub const GENERATED: &str = "/dev/.stockade";

/// Often a link into `/run`.
pub const RESOLVER: &str = "/etc/resolv.conf";

/// Readable by root, or by a group that the user may be in.
pub const SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/security/opasswd",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/krb5.keytab",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/letsencrypt",
    "/etc/wireguard",
    "/etc/openvpn",
    "/etc/ipsec.secrets",
    "/etc/ppp/chap-secrets",
    "/etc/ppp/pap-secrets",
    "/etc/wpa_supplicant/wpa_supplicant.conf",
    "/etc/NetworkManager/system-connections",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/credstore",
    "/etc/credstore.encrypted",
    "/etc/docker/key.json",
    "/etc/kubernetes",
    "/etc/rancher",
    "/etc/sssd",
    "/etc/mysql/debian.cnf",
    "/etc/dropbear",
    // ACPI tables hold licence keys, and EFI variables whatever was stored in them.
    "/sys/firmware",
    "/sys/kernel/debug",
    "/sys/kernel/tracing",
];

/// Holds the host keys, named `ssh_host_*_key`.
pub const SSH: &str = "/etc/ssh";

/// Whether the sandbox has its own version of this path, which no grant can replace.
pub fn is_virtual(path: &Path) -> bool {
    let under = |folder| within(path, Path::new(folder));
    under("/proc") || under("/dev") && !under("/dev/shm")
}

/// Whether this folder belongs to the system as a whole, and can't be a project or a home.
pub fn is_reserved(path: &Path) -> bool {
    let programs = ["/usr/bin", "/usr/sbin", "/usr/lib"];
    let of_macos = |folder: &&str| within(Path::new(folder), path);
    is_virtual(path)
        || Platform::NATIVE == Platform::Macos && super::macos::RESERVED.iter().any(of_macos)
        || within(path, Path::new("/sys"))
        || FOLDERS.iter().chain(&programs).any(|folder| within(Path::new(folder), path))
}

/// Where the platform's builds of git look for the system's settings.
pub fn git_configs(platform: Platform) -> &'static [&'static str] {
    const ALL: &[&str] =
        &["/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig"];
    if platform == Platform::Macos { ALL } else { &ALL[..2] }
}

//! The rules for processes, the kernel's settings and Mach services.

use stockade_policy::{Policy, SeatbeltBase};

use super::ProfileContext;
use super::text::{Profile, filter};

/// Closed under either base. `(deny default)` leaves some of these open.
const CLOSED: &str = "\
(deny file-read* file-write* file-ioctl file-link file-clone file-mount file-unmount)
(deny process-exec* process-info* signal mach-priv-task-port mach-task-name)
(deny network* system-socket sysctl-read sysctl-write nvram*)
; Each has another process act, outside the sandbox.
(deny lsopen appleevent-send job-creation user-preference-write hid-control)
";

const PROCESSES: &str = r#"(allow process-fork file-map-executable)
(allow signal process-info* (target self) (target same-sandbox))
(allow ipc-posix-sem)
(allow ipc-posix-shm-read* (ipc-posix-name "apple.shm.notification_center"))
; These only pass a buffer: the first from `java`, the second from V8.
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
; Guarded files, as SQLite opens them, and the question whether a process has a container.
(allow system-mac-syscall
  (mac-policy-name "vnguard")
  (require-all (mac-policy-name "Sandbox") (mac-syscall-number 67)))
; Notices of sleep.
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
"#;

/// Python's, PyTorch's and OpenMP's names for shared memory.
const SHARED_MEMORY: &[&str] = &["/psm_", "/torch_", "/__KMP_REGISTERED_LIB_"];

/// The starts of names. None covers `kern.proc.all` or `kern.procargs2`, which list other processes
/// and their variables.
const SYSCTLS: &[&str] = &[
    "hw.",
    "kern.argmax",
    "kern.bootargs",
    "kern.boottime",
    "kern.clockrate",
    "kern.hostname",
    "kern.hv_vmm_present",
    "kern.iossupportversion",
    "kern.ipc.",
    "kern.max",
    "kern.ngroups",
    "kern.os",
    // A process's state and name, which runtimes ask of themselves and of their children.
    "kern.proc.pid.",
    "kern.secure_kernel",
    // Python's process pools ask how many semaphores there can be.
    "kern.sysv.",
    "kern.tcsm_",
    "kern.usrstack",
    "kern.version",
    "kern.willshutdown",
    "machdep.",
    "net.routetable.",
    "security.mac.lockdown_mode_state",
    "sysctl.",
    "vm.loadavg",
    "vm.pagesize",
];

/// User look-up, logging, notifications, and the network's settings. Without those, uv panics and
/// Node finds no resolver.
const ALWAYS: &[&str] = &[
    "com.apple.system.opendirectoryd.libinfo",
    // `confstr` needs it to name the temporary folder.
    "com.apple.system.opendirectoryd.membership",
    "com.apple.logd",
    "com.apple.system.logger",
    "com.apple.system.notification_center",
    "com.apple.PowerManagement.control",
    "com.apple.SystemConfiguration.DNSConfiguration",
    "com.apple.SystemConfiguration.configd",
];

/// Judges certificates. It fetches the addresses that a certificate names, so it is a way out.
const TRUST: &[&str] = &["com.apple.trustd", "com.apple.trustd.agent"];

/// A look-up carries data to whoever serves the name.
const DNS: &[&str] = &["com.apple.dnssd.service"];

/// The starts of the names of LaunchServices, Apple events, the Keychain and the pasteboard.
const NEVER: &[&str] = &[
    "com.apple.coreservices.",
    "com.apple.CoreServices.",
    "com.apple.lsd.",
    "com.apple.runningboard",
    "com.apple.SecurityServer",
    "com.apple.securityd",
    "com.apple.security.",
    "com.apple.secd",
    "com.apple.pasteboard.",
];

pub fn base(policy: &Policy) -> String {
    let verdict = if policy.seatbelt_base == SeatbeltBase::Allow { "allow" } else { "deny" };
    format!("(version 1)\n({verdict} default)\n{CLOSED}")
}

pub fn rules(
    policy: &Policy,
    own: &ProfileContext<'_>,
    allows: &mut Profile,
    denies: &mut Profile,
) {
    let each =
        |kind, names: &[&str]| -> Vec<_> { names.iter().map(|name| filter(kind, name)).collect() };
    allows.fixed(PROCESSES);
    allows.rule("allow ipc-posix-shm*", each("ipc-posix-name-prefix", SHARED_MEMORY));
    allows.rule("allow sysctl-read", each("sysctl-name-prefix", SYSCTLS));

    let has_network = policy.direct_network || !policy.network.grants().is_empty();
    let mut groups = vec![(ALWAYS, true), (TRUST, has_network), (DNS, policy.direct_network)];
    groups.extend(own.marks.iter().flat_map(|marks| [(&marks[..1], true), (&marks[1..], false)]));
    let named = |wanted: bool| {
        let groups = groups.iter().filter(move |(_, is_allowed)| *is_allowed == wanted);
        groups.flat_map(|(names, _)| each("global-name", names))
    };
    allows.rule("allow mach-lookup", named(true));
    denies.rule("deny mach-lookup", named(false).chain(each("global-name-prefix", NEVER)));
}

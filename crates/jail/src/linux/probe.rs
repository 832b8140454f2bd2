//! Finds out what this host can enforce, by trying it.

use std::ffi::CStr;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stockade_policy::{IsolationLevel, ProcView};

use super::plan::{Options, Plan, ROOT, Step};
use super::seccomp;
use super::signals::with_all_blocked;
use super::supervisor::Jail;
use super::{basic, cgroup, landlock, meter, sys};
use crate::{Check, Error};

pub const PROC_REMEDY: &str = "the host covers parts of /proc, as containers do: pass `--proc empty`, \
                               or start the container with `--security-opt systempaths=unconfined`";
pub const METER_REMEDY: &str = "use a kernel built with CONFIG_PROC_CHILDREN";

const SECCOMP_REMEDY: &str = "a seccomp filter forbids user namespaces: sandboxes can't nest, and a \
                              container needs `--security-opt seccomp=deploy/seccomp.json`";

/// What this process has found the host to forbid.
static LACKS_NAMESPACES: AtomicBool = AtomicBool::new(false);
static LACKS_PROC: AtomicBool = AtomicBool::new(false);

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
    extern "C" fn end(_: usize) -> ! {
        sys::exit(0)
    }
    let flags = libc::CLONE_NEWUSER | libc::CLONE_VFORK;
    // SAFETY: signals are blocked, and with `CLONE_VFORK` this returns once the child has exited.
    let spawn = |stack| with_all_blocked(|_| unsafe { sys::spawn(flags, &stack, end, &()) });
    sys::Stack::new().and_then(spawn).map(|(pid, _)| sys::reap(pid)).is_ok()
}

/// The level that `auto` stands for, by what [`learn_limits`] has found so far.
pub fn best_level(proc: ProcView) -> IsolationLevel {
    let needs_proc = proc != ProcView::Empty;
    match LACKS_NAMESPACES.load(Relaxed) || needs_proc && LACKS_PROC.load(Relaxed) {
        true => IsolationLevel::Basic,
        false => IsolationLevel::Full,
    }
}

/// Call it when a sandbox could not be set up. It finds out whether the host forbids full isolation
/// and allows basic, so that a start pays for no probe where all is well.
pub fn learn_limits() {
    let is_forbidden = |steps| attempt(steps).is_err_and(|error| error.is_lasting());
    let lacked = match is_forbidden(private_proc()) {
        true if is_forbidden(Vec::new()) => &LACKS_NAMESPACES,
        true => &LACKS_PROC,
        false => return,
    };
    lacked.fetch_or(basic::probe().is_ok(), Relaxed);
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

fn private_proc() -> Vec<Step> {
    vec![Step::Mount { kind: c"proc", options: &[], to: ROOT.into(), attributes: 0 }]
}

fn attempt(steps: Vec<Step>) -> Result<(), Error> {
    let mut plan = Plan::default();
    plan.steps.push(Step::Folder { path: ROOT.into(), mode: 0o755 });
    plan.steps.extend(steps);
    let mut jail = Jail::open(false)?;
    jail.build(plan);
    jail.await_confinement()
}

/// Probes the host. Also gives the level that a command would get, if any can run, and its
/// `isolation.missing`.
pub fn probe() -> (Vec<Check>, Option<(IsolationLevel, Vec<&'static str>)>) {
    let check = |name, detail: &str, remedy: Option<&str>| Check {
        name,
        detail: detail.into(),
        remedy: remedy.map(Into::into),
    };
    let tried = |name, steps, remedy: &str| match attempt(steps) {
        Ok(()) => check(name, "works", None),
        Err(error) => check(name, &error.without_remedy().to_string(), Some(remedy)),
    };
    let mut checks = vec![tried("namespaces and seccomp", Vec::new(), &namespace_remedy())];
    let mut has_full = false;
    if checks[0].remedy.is_none() {
        checks.push(tried("private /proc", private_proc(), PROC_REMEDY));
        has_full = checks[1].remedy.is_none();
        checks.push(tried(
            "cache layers",
            overlay(),
            "run `sudo modprobe overlay`; until then caches are read-only",
        ));
    }

    let abi = landlock::abi();
    let remedy = match abi {
        0 => Some("boot Linux 5.19 or later with `landlock` in its `lsm=` list"),
        1..landlock::SOCKET_ABI => Some(
            "a kernel with Landlock ABI 9 also refuses host sockets that appear in visible folders",
        ),
        _ => None,
    };
    checks.push(check("Landlock", &format!("ABI {abi}"), remedy));
    let remedy = "this process has a seccomp listener already, as under WSL2's mirrored networking, \
                  or kernel.yama.ptrace_scope is 3; until that changes, new protected files are not refused";
    checks.push(match has_broker() {
        true => check("write broker", "works", None),
        false => check("write broker", "not available", Some(remedy)),
    });
    checks.push(match (meter::is_available(), cgroup::delegated("memory")) {
        (false, _) => check("limits", "processes can't be listed", Some(METER_REMEDY)),
        (true, Some(_)) => check("limits", "a cgroup, and the supervisor's watch", None),
        (true, None) => check("limits", "the supervisor's watch; no cgroup is delegated", None),
    });
    let (mut has_basic, name) = (false, "basic isolation");
    checks.push(match basic::probe() {
        Ok(()) => {
            has_basic = true;
            check(name, "works", None)
        }
        Err(error) => {
            let remedy = error.known_remedy().unwrap_or_default().to_owned();
            check(name, &error.without_remedy().to_string(), Some(&remedy))
        }
    });
    let level = match (has_full, has_basic) {
        (true, _) => {
            let unjudged = (!has_broker()).then_some(crate::NO_BROKER);
            Some((
                IsolationLevel::Full,
                landlock::missing(abi, false).into_iter().chain(unjudged).collect(),
            ))
        }
        (_, true) => Some((IsolationLevel::Basic, basic::missing(false))),
        _ => None,
    };
    (checks, level)
}

fn overlay() -> Vec<Step> {
    const OPTIONS: Options = &[(c"userxattr", None)];
    let folder = |path: &CStr| Step::Folder { path: path.into(), mode: 0o755 };
    let [lower, upper, work] = [c"lower", c"upper", c"work"];
    let overlay = Step::Overlay {
        lower: lower.into(),
        upper: upper.into(),
        work: work.into(),
        options: OPTIONS,
        to: ROOT.into(),
    };
    vec![folder(lower), folder(upper), folder(work), overlay]
}

//! Finds out what this host can enforce, by trying it.

use std::ffi::CStr;
use std::fs;

use super::plan::{Options, Plan, ROOT, Step};
use super::supervisor::Jail;
use super::{cgroup, landlock, meter};
use crate::{Check, Error};

pub const PROC_REMEDY: &str = "the host covers parts of /proc, as containers do: pass `--proc empty`, \
                               or start the container with `--security-opt systempaths=unconfined`";
pub const METER_REMEDY: &str = "use a kernel built with CONFIG_PROC_CHILDREN";

/// A setting, the value that forbids user namespaces, and one that allows them.
const SWITCHES: &[(&str, &str, &str)] = &[
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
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
    match SWITCHES.iter().find(|(name, forbids, _)| is_set(name, *forbids)) {
        Some((name, _, allows)) => format!("run `sudo sysctl -w {name}={allows}`"),
        None if read("/proc/self/status".into()).contains("Seccomp:\t2") => {
            "a seccomp filter is in force: sandboxes \
            can't nest, and a container needs `--security-opt seccomp=unconfined`"
                .into()
        }
        None => "Stockade needs unprivileged user namespaces, outside any chroot".into(),
    }
}

fn attempt(steps: Vec<Step>) -> Result<(), Error> {
    let mut plan = Plan::default();
    plan.steps.push(Step::Folder { path: ROOT.into(), mode: 0o755 });
    plan.steps.extend(steps);
    let mut jail = Jail::open(false)?;
    jail.build(plan);
    jail.await_confinement()
}

/// Probes the host, and lists what it can't enforce as `isolation.missing` does.
pub fn probe() -> (Vec<Check>, Vec<&'static str>) {
    let check = |name, detail: &str, remedy: Option<&str>| Check {
        name,
        is_required: false,
        detail: detail.into(),
        remedy: remedy.map(Into::into),
    };
    let tried = |name, steps, remedy: &str| match attempt(steps) {
        Ok(()) => check(name, "works", None),
        Err(error) => check(name, &error.without_remedy().to_string(), Some(remedy)),
    };
    let mut checks = vec![Check {
        is_required: true,
        ..tried("namespaces and seccomp", Vec::new(), &namespace_remedy())
    }];
    if checks[0].remedy.is_none() {
        let proc = Step::Mount { kind: c"proc", options: &[], to: ROOT.into(), attributes: 0 };
        checks.push(tried("private /proc", vec![proc], PROC_REMEDY));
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
    checks.push(match (meter::is_available(), cgroup::delegated("memory")) {
        (false, _) => check("limits", "processes can't be listed", Some(METER_REMEDY)),
        (true, Some(_)) => check("limits", "a cgroup, and the supervisor's watch", None),
        (true, None) => check("limits", "the supervisor's watch; no cgroup is delegated", None),
    });
    (checks, landlock::missing(abi, false))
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

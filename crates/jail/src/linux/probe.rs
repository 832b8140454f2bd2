//! Finds out what this host can enforce, by trying it.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stockade_policy::{IsolationLevel, ProcView};

use super::full::FullJail;
use super::host::{
    METER_REMEDY, PROC_REMEDY, can_guard_sockets, has_broker, namespace_remedy, try_broker,
};
use super::mounts::plan::{MountPlan, Options, ROOT, Step};
use super::tree::{cgroup, meter};
use super::{basic, landlock};
use crate::{Check, Error};

/// What this process has found the host to forbid.
static LACKS_NAMESPACES: AtomicBool = AtomicBool::new(false);
static LACKS_PROC: AtomicBool = AtomicBool::new(false);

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

fn private_proc() -> Vec<Step> {
    vec![Step::Mount { kind: c"proc", options: &[], to: ROOT.into(), attributes: 0 }]
}

fn attempt(steps: Vec<Step>) -> Result<(), Error> {
    let mut plan = MountPlan::default();
    plan.steps.push(Step::Folder { path: ROOT.into(), mode: 0o755 });
    plan.steps.extend(steps);
    let mut jail = FullJail::open(false)?;
    jail.send_plan(plan);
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
    let guards_sockets = can_guard_sockets();
    let remedy = match abi {
        0 => Some("boot Linux 5.19 or later with `landlock` in its `lsm=` list"),
        1..landlock::SOCKET_ABI if !guards_sockets => Some(
            "to refuse host sockets that appear in visible folders, full isolation needs ABI 9, or \
             the broker and `pidfd_getfd`, which deploy/seccomp.json allows",
        ),
        _ => None,
    };
    checks.push(check("Landlock", &format!("ABI {abi}"), remedy));
    let explained = |name, result: Result<(), Error>| match result {
        Ok(()) => check(name, "works", None),
        Err(error) => {
            let remedy = error.known_remedy().unwrap_or_default().to_owned();
            check(name, &error.without_remedy().to_string(), Some(&remedy))
        }
    };
    checks.push(explained("write broker", try_broker()));
    checks.push(match (meter::is_available(), cgroup::delegated("memory")) {
        (false, _) => check("limits", "processes can't be listed", Some(METER_REMEDY)),
        (true, Some(_)) => check("limits", "a cgroup, and the supervisor's watch", None),
        (true, None) => check("limits", "the supervisor's watch; no cgroup is delegated", None),
    });
    let basic = basic::probe();
    let has_basic = basic.is_ok();
    checks.push(explained("basic isolation", basic));
    let level = match (has_full, has_basic) {
        (true, _) => {
            let unjudged = (!has_broker()).then_some(crate::NO_BROKER);
            Some((
                IsolationLevel::Full,
                landlock::missing(abi, false, guards_sockets).into_iter().chain(unjudged).collect(),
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

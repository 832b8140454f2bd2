//! The steps for whole policies, on a host that exists only here. `UPDATE_SNAPSHOTS=1` rewrites them.

use std::ffi::OsString;

use stockade_policy::files::Rule;
use stockade_policy::{Host, Places, Settings, Source};

use super::*;

/// A folder ends in a slash.
const PATHS: &str = "/usr/ /etc/ /etc/shadow /tmp/ /var/ /var/tmp/ /data/ /out/ /home/ /home/u/ \
                     /home/u/.npm/ /home/u/ws/ /home/u/ws/.env /home/u/ws/key /home/u/ws/a/ /home/u/ws/a/b/";

struct FakeHost([(OsString, OsString); 1]);

impl Host for FakeHost {
    fn variables(&self) -> &[(OsString, OsString)] {
        &self.0
    }

    fn ids(&self) -> (u32, u32) {
        (1000, 1000)
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        let found = PATHS.split(' ').find(|known| Path::new(known) == path)?;
        Some(if found.ends_with('/') { Kind::Folder } else { Kind::File })
    }

    fn link_target(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn entries(&self, _: &Path) -> Option<Vec<(OsString, Kind)>> {
        None
    }

    fn read(&self, _: &Path) -> Option<Vec<u8>> {
        None
    }
}

fn policy(settings: Settings) -> Policy {
    let host = FakeHost([("HOME".into(), "/home/u".into())]);
    let places = Places::choose(&host, "/home/u/ws".into(), None, None, None).unwrap();
    Policy::resolve(&host, places, &[Settings { source: Source::Flag, ..settings }]).unwrap()
}

fn check(name: &str, policy: &Policy, host: HostFacts, shared_tmp: Option<&CStr>) {
    let (tmpdir, terminal, has_broker) = (Path::new("/var/tmp/run"), None, true);
    let options = PlanOptions {
        processes: Processes::Own,
        shared_tmp,
        tmpdir,
        terminal,
        has_broker,
        guards_sockets: false,
        traces: false,
        records: true,
        taps_stderr: false,
    };
    let plan =
        MountPlan::compile(policy, &HostFacts { landlock_abi: 9, ..host }, &options).unwrap();
    let base = MountPlan::base().unwrap().into_iter().filter(|_| plan.follows_base);
    let lines = (base.map(|step| format!("base {step:?}\n")))
        .chain(plan.layer_steps.iter().map(|step| format!("layer {step:?}\n")))
        .chain(plan.command_steps.iter().map(|step| format!("command {step:?}\n")))
        .chain(plan.steps.iter().map(|step| format!("init {step:?}\n")))
        .chain(
            plan.landlock
                .rules
                .iter()
                .map(|(path, rights)| format!("landlock {path:?} {rights:#x}\n")),
        );
    // The content of generated files is the policy's business.
    let cut = |line: String| {
        line.split_once(", content: Some").map_or(line.clone(), |it| format!("{}, .. }}\n", it.0))
    };
    let mut text: String = lines.map(cut).collect();
    for (bits, name) in [(WRITABLE, "WRITABLE"), (READ_ONLY, "READ_ONLY"), (DEVICE, "DEVICE")] {
        text = text.replace(&format!("attributes: {bits} "), &format!("{name} "));
    }
    for mode in [0o1777, 0o755, 0o700, 0o644] {
        text = text.replace(&format!("mode: {mode}"), &format!("mode: {mode:#o}"));
    }
    let file = format!("{}/tests/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&file, &text).unwrap();
    }
    assert!(text == std::fs::read_to_string(&file).unwrap(), "{file} is now:\n{text}");
}

#[test]
fn default_policy_shows_the_system_the_workspace_and_layered_caches() {
    let host = HostFacts {
        layer: Some("/layer".into()),
        layer_only_caches: ["/home/u/.cargo/registry".into()].into(),
        closed_secrets: ["/etc/shadow".into()].into(),
        ..HostFacts::default()
    };
    check("default", &policy(Settings::default()), host, None);
}

#[test]
fn grants_are_bound_and_one_that_is_absent_gets_a_way_to_its_folder() {
    let (read, write) = (vec!["/data".into()], vec!["/out/new".into()]);
    check(
        "grants",
        &policy(Settings { read, write, ..Settings::default() }),
        HostFacts::default(),
        None,
    );
}

#[test]
fn secrets_are_masked_and_the_folders_above_them_pinned() {
    let mut policy =
        policy(Settings { deny: vec!["/home/u/ws/a/b".into()], ..Settings::default() });
    for (path, inode) in [("/home/u/ws/.env", 11), ("/home/u/ws/key", 12)] {
        policy.files.insert(path.as_ref(), Rule::built_in(Effect::Secret, Some(Kind::File), ""));
        policy.files.inodes.insert(path.into(), inode);
    }
    policy.files.redacted.insert("/home/u/ws/.env".into(), b"A=".as_slice().into());
    check("masks", &policy, HostFacts::default(), None);
}

#[test]
fn session_gets_its_shared_tmp_bounded_by_the_memory_limit() {
    let mut policy = policy(Settings::default());
    policy.limits.memory = Some(1 << 30);
    check("session", &policy, HostFacts::default(), Some(c"/session/tmp"));
}

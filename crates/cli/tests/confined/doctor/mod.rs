//! `stockade doctor` runs real commands, and `--fix` installs the AppArmor profile.

#[cfg(target_os = "linux")]
mod fix;

use serde_json::Value;

use crate::fixture::Project;
#[cfg(target_os = "linux")]
use crate::restricted::project as with_forbid;

/// The diagnosis that this script prints.
fn diagnose(p: &Project, script: &str) -> Value {
    let done = p.try_host(script);
    serde_json::from_str(&done.out).unwrap_or_else(|_| panic!("{done:#?}"))
}

#[track_caller]
fn check<'a>(diagnosis: &'a Value, name: &str) -> &'a Value {
    let found = diagnosis["checks"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {diagnosis:#}"))
}

#[track_caller]
fn assert_missing(diagnosis: &Value, name: &str, text: &str) {
    let check = check(diagnosis, name);
    assert!(check["ok"] == false && check.to_string().contains(text), "{diagnosis:#}");
}

#[test]
fn trials_pass_whatever_the_users_policy_and_leave_nothing_behind() {
    let p = Project::new();
    p.write("../.config/stockade/config.toml", "[files]\nmode = \"read-only\"\n");
    p.host("mkdir -p ~/.local/state/stockade/doctor/killed");
    p.host("touch -t 200001010000 ~/.local/state/stockade/doctor/killed");
    let diagnosis = diagnose(&p, "stockade doctor --json");
    for name in ["commands", "forks", "proxy"] {
        assert_eq!(check(&diagnosis, name)["ok"], true, "{diagnosis:#}");
    }
    assert_eq!(p.host("cd ~/.local/state/stockade; find . -mindepth 1"), "./doctor\n");
}

#[test]
fn cache_layers_work_exactly_where_real_runs_keep_their_writes() {
    let p = Project::new().env("PIP_CACHE_DIR", "$OUTSIDE/cache");
    p.write("$OUTSIDE/cache/d/old", "host");
    // `doctor` tries the best level, whichever the suite is run at.
    let p = p.env("STOCKADE_ISOLATION", "auto");
    let written = p.run(&[], "d=$PIP_CACHE_DIR/d; rm -rf $d; mkdir $d; touch $d/new");
    let is_kept = written.code == 0 && p.run(&[], "ls $PIP_CACHE_DIR/d").out == "new\n";
    let diagnosis = diagnose(&p, "stockade doctor --json");
    assert_eq!(check(&diagnosis, "cache layers")["ok"], is_kept, "{diagnosis:#}");
}

#[test]
fn state_folder_that_cannot_be_written_is_named_and_commands_are_still_tried() {
    let p = Project::new().env("STOCKADE_STATE_DIR", "$WS/README.md/state");
    let diagnosis = diagnose(&p, "stockade doctor --json");
    assert_missing(&diagnosis, "state folder", "README.md/state");
    assert_eq!(check(&diagnosis, "commands")["ok"], true);
}

/// Runs `doctor` where a system program is this script.
#[cfg(target_os = "linux")]
fn with_broken(program: &str, script: &str) -> Value {
    let p = Project::new();
    p.write("$OUTSIDE/broken", &format!("#!/bin/bash\n{script}\n"));
    let cover = format!("chmod +x $OUTSIDE/broken; mount --bind $OUTSIDE/broken {program}");
    diagnose(&p, &format!("unshare -rm bash -ec '{cover}; exec stockade doctor --json'"))
}

#[test]
#[cfg(target_os = "linux")]
fn layers_that_mount_and_then_give_errors_are_missing() {
    let diagnosis = with_broken("$(type -p mv)", "echo 'mv: Input/output error' >&2; exit 1");
    assert_missing(&diagnosis, "cache layers", "mv: Input/output error");
    assert_missing(&diagnosis, "forks", "mv: Input/output error");
    assert_eq!(diagnosis["isolation"]["level"], "full");
}

#[test]
#[cfg(target_os = "linux")]
fn sandbox_that_is_set_up_and_runs_nothing_gives_no_isolation() {
    let diagnosis = with_broken("$(type -p cat)", "echo 'unbound variable' >&2; exit 65");
    assert_missing(&diagnosis, "commands", "unbound variable");
    assert_eq!(diagnosis["isolation"], Value::Null);
}

#[test]
#[cfg(target_os = "linux")]
fn layer_is_missing_if_the_state_folder_cannot_keep_it() {
    // An overlay can't hold another's upper folder, as in a container.
    let script = "unshare -rm sh -ec 'mount -t tmpfs t $OUTSIDE; cd $OUTSIDE; mkdir l u w m
        mount -t overlay -o userxattr,lowerdir=l,upperdir=u,workdir=w o m
        export STOCKADE_STATE_DIR=$OUTSIDE/m; cd $WS; mkdir -p ~/.cache/pip
        stockade run -- touch ~/.cache/pip/kept; stockade run -- cp -r ~/.cache/pip seen
        stockade doctor --json'";
    let p = Project::new().env("STOCKADE_ISOLATION", "full");
    let diagnosis = diagnose(&p, script);
    // Before Linux 6.6 the layer has a copy of the cache, since memory can't hold the writes.
    match p.has("seen/kept") {
        true => assert_eq!(check(&diagnosis, "cache layers")["ok"], true, "{diagnosis:#}"),
        false => assert_missing(&diagnosis, "cache layers", "STOCKADE_STATE_DIR"),
    }
    assert_eq!(check(&diagnosis, "forks")["detail"], "copies at another path");
}

#[test]
#[cfg(target_os = "linux")]
fn trials_pass_under_basic_isolation_where_namespaces_are_forbidden() {
    let diagnosis = diagnose(&with_forbid(), "forbid namespaces stockade doctor --json");
    assert_eq!(diagnosis["isolation"]["level"], "basic");
    for name in ["commands", "write broker", "cache layers", "forks", "proxy"] {
        assert_eq!(check(&diagnosis, name)["ok"], true, "{diagnosis:#}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn taken_seccomp_listener_is_recognised_with_the_remedy_for_wsl() {
    let p = with_forbid();
    let diagnosis = diagnose(&p, "WSL_DISTRO_NAME=Ubuntu forbid listener stockade doctor --json");
    for name in ["write broker", "basic isolation"] {
        assert_missing(&diagnosis, name, "another program holds the seccomp listener");
        assert_missing(&diagnosis, name, "networkingMode=nat");
    }
    assert_eq!(check(&diagnosis, "commands")["ok"], true);
    p.try_host("WSL_DISTRO_NAME=Ubuntu forbid listener stockade run --isolation basic -- true")
        .refused("networkingMode=nat");
}

//! Package caches are warm and writable, and a command can't poison the host's.

use std::process::Command;

use crate::fixture::{Project, finish};
use crate::projects::with_rust;

#[test]
fn writes_are_kept_for_this_workspace_alone_until_cleared() {
    let p = Project::new().env("UV_CACHE_DIR", "$ROOT/a,b c");
    p.host("mkdir -p ~/.cache/pip ~/other \"$UV_CACHE_DIR\"; echo host | tee ~/.cache/pip/a \"$UV_CACHE_DIR/a\"");
    let (show, missing) = ("cat ~/.cache/pip/a \"$UV_CACHE_DIR/a\"", "~/.m2/repository/a");
    p.run(&[], &format!("mkdir -p ~/.m2/repository; echo layer | tee -a ~/.cache/pip/a \"$UV_CACHE_DIR/a\" {missing}; mkdir -m 500 ~/.cache/closed")).ok();
    assert_eq!(p.run(&[], &format!("{show} {missing}")).ok(), "host\nlayer\nhost\nlayer\nlayer\n");
    assert_eq!(p.host(&format!("test ! -e ~/.m2; {show}")), "host\nhost\n");
    assert_eq!(p.run(&["-w", "~/other"], show).ok(), "host\nhost\n");

    assert!(!p.cli(&["cache", "--json"]).ok().contains("\"bytes\":0"));
    p.cli(&["cache", "clear"]).ok();
    assert_eq!(p.run(&[], show).ok(), "host\nhost\n");
}

#[test]
fn concurrent_runs_get_a_layer_each() {
    let p = Project::new();
    p.write("../.cache/pip/a", "host");
    let first = p.start(&[], "echo first > ~/.cache/pip/a; touch ready; until test -e go; do sleep 0.02; done; grep -q first ~/.cache/pip/a");
    p.run(&[], "grep -q host ~/.cache/pip/a; echo second > ~/.cache/pip/a").ok();
    assert!(p.cli(&["cache", "clear"]).err.contains("left alone: 1"));
    p.write("go", "");
    assert_eq!(first.code(), Some(0));
}

#[test]
fn layer_survives_a_kill_and_not_a_crash_of_the_machine() {
    let p = Project::new();
    p.write("../.cache/pip/a", "host");
    drop(p.start(&[], "echo -n layer > ~/.cache/pip/a; touch ready; sleep 600"));
    p.host("flock ~/.local/state/stockade/workspaces/*/layers/0/lock true");
    assert_eq!(p.run(&[], "cat ~/.cache/pip/a").ok(), "layer");
    p.host("echo another boot > ~/.local/state/stockade/workspaces/*/layers/0/lock");
    assert_eq!(p.run(&[], "cat ~/.cache/pip/a").ok(), "host");
}

#[test]
fn caches_are_kept_when_the_home_folder_has_mounts_in_it() {
    let p = Project::new();
    p.write("../.cache/pip/a", "host\n");
    let script = "unshare -rm sh -ec 'mount -t tmpfs t $OUTSIDE; stockade run -c \"echo layer >> ~/.cache/pip/a\"; stockade run -c \"cat ~/.cache/pip/a\"'";
    assert_eq!(p.host(script), "host\nlayer\n");
}

#[test]
fn npm_installs_offline_from_the_hosts_cache() {
    let p = Project::new();
    p.write("$OUTSIDE/dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    p.write("$OUTSIDE/dep/index.js", "console.log('from the cache')");
    // After the archive is gone, only the cache has what the lock file names.
    p.host("echo '{}' > package.json; tar czf dep.tgz -C $OUTSIDE dep; npm install --offline --no-audit ./dep.tgz; rm -r dep.tgz node_modules");
    assert_eq!(
        p.run(&[], "npm ci --offline --no-audit --silent; node -e 'require(\"dep\")'").ok(),
        "from the cache\n"
    );
}

#[test]
fn cargo_builds_offline_from_the_hosts_registry() {
    let cargo_home =
        finish(Command::new("sh").args(["-c", "echo ${CARGO_HOME:-$HOME/.cargo}"])).ok();
    let p = with_rust().env("CARGO_HOME", cargo_home.trim());
    // This project depends on it too, so the registry has it.
    p.run(&[], "cargo init -q; echo 'strsim = \"0.11\"' >> Cargo.toml; cargo test --offline").ok();
    assert!(p.read("Cargo.lock").contains("strsim"));
}

#[test]
fn file_written_by_a_caches_real_path_is_read_back_by_it() {
    let p = Project::new();
    p.host("mkdir -p ~/.cache/uv; echo host > ~/.cache/uv/old");
    let script = "d=$(realpath ~/.cache/uv); echo 1 > $d/new; echo 2 > $d/old; cat $d/new $d/old";
    assert_eq!(p.run(&[], script).ok(), "1\n2\n");
    assert_eq!(p.host("cat ~/.cache/uv/*"), "host\n");
}

#[test]
#[cfg(target_os = "linux")]
fn folders_are_removed_and_renamed_where_no_overlay_can_be_kept() {
    let p = Project::new().env("PIP_CACHE_DIR", "$ROOT/cache");
    p.host(
        "mkdir -p $ROOT/cache/{gone,kept}; cd $ROOT/cache; echo host | tee gone/a kept/a denied",
    );
    p.write("private.toml", "[files]\nprivate_caches = true\n");
    p.write("change.sh", r#"cd $PIP_CACHE_DIR; rm -r gone; mkdir gone new
        python3 -c 'import os; os.rename("new", "kept/new")'; cat kept/a; cat denied || ls gone kept"#);
    let (run, change) = ("stockade run --deny $ROOT/cache/denied", "-- sh -e change.sh");
    let changed = "host\ngone:\n\nkept:\na\nnew\n";
    // That has no extended attributes.
    let mount = "mount -t ramfs r $OUTSIDE; export STOCKADE_STATE_DIR=$OUTSIDE";
    assert_eq!(p.host(&format!("unshare -rm sh -ec '{mount}; {run} {change}'")), changed);
    for _ in 0..2 {
        assert_eq!(p.host(&format!("{run} --config private.toml {change}")), changed);
    }
    assert_eq!(p.host("cd $ROOT/cache; cat gone/a; ls kept"), "host\na\n");
}

#[test]
fn folder_that_was_opened_before_the_first_write_shows_what_is_written() {
    let p = Project::new().env("PIP_CACHE_DIR", "$ROOT/cache");
    p.host("mkdir -p $ROOT/cache/old; echo host > $ROOT/cache/old/a");
    let script = r#"python3 -c 'import os
at = dict(dir_fd=os.open(os.environ["PIP_CACHE_DIR"], os.O_RDONLY))
os.mkdir("new", **at); os.symlink("../old/a", "new/link", **at)
print(os.read(os.open("new/link", os.O_RDONLY, **at), 9), os.listdir(os.open("new", os.O_RDONLY, **at)))'"#;
    assert_eq!(p.run(&[], script).ok(), "b'host\\n' ['link']\n");
    assert!(!p.has("$ROOT/cache/new"));
}

#[test]
#[cfg(target_os = "linux")]
fn caches_in_the_temporary_folder_are_kept_at_one_path() {
    let p = Project::new();
    p.require_namespaces();
    let (cache, full) = ("$TMPDIR/tsx-$(id -u)", ["--isolation", "full"]);
    for flags in [&full[..], &["--isolation", "full", "--session", "one"]] {
        let made = p.report(flags, &format!("mkdir {cache}; echo $TMPDIR | tee {cache}/a"));
        assert_eq!(made["discarded"], serde_json::json!([]));
        let path = made["stdout"]["text"].as_str().unwrap();
        p.run(flags, "touch $TMPDIR/other").ok();
        let show = format!("echo $TMPDIR; cat {cache}/a; test ! -e $TMPDIR/other");
        assert_eq!(p.run(flags, &show).ok(), path.repeat(2));
        p.run(&[flags, &["-w", "$OUTSIDE"]].concat(), &format!("test ! -e {cache}")).ok();
        p.run(flags, &format!("rm -r {cache}; mkdir -p {cache}")).ok();
        p.run(flags, &format!("test ! -e {cache}/a")).ok();
    }
}

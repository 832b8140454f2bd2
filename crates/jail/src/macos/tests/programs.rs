//! What programs that ignore the usual variables are told.

use std::fs;

use stockade_policy::Environment;

use super::fixture::Project;
use crate::macos::{darwin, variables};

#[test]
fn mktemp_gets_a_folder_of_the_runs_own() {
    let p = Project::new();
    let users = &darwin::user_folders()[0];
    // Elsewhere `mktemp` is told what Apple's learns from `confstr`.
    let folder = format!("-p {users:?}/$DIRHELPER_USER_DIR_SUFFIX");
    let folder = if cfg!(target_os = "macos") { "" } else { &folder };
    let done = p.run(&format!("cd -P \"$(/usr/bin/mktemp -d {folder})\" && touch file && pwd"));
    let own = users.join("stockade-RUN");
    assert!(done.out.starts_with(own.to_str().unwrap()), "{}{}", done.out, done.err);
    assert!(!own.exists());
}

#[test]
fn settings_in_the_library_folder_come_without_credentials() {
    let p = Project::new();
    let support = "Library/Application Support";
    p.write_at_home(&format!("{support}/pip/pip.conf"), "index-url = https://me:hunter2@a.test/\n");
    p.write_at_home(&format!("{support}/go/env"), "GOFLAGS=-mod=mod\n");
    p.write_at_home(&format!("{support}/Mail/letter"), "private");
    let done = p.run(&format!("cd ~/'{support}'; cat pip/pip.conf go/env Mail/letter"));
    assert_eq!(done.out, "index-url = https://a.test/\nGOFLAGS=-mod=mod\n");
}

#[test]
fn cargo_fetches_with_git_unless_the_user_says_otherwise() {
    let (mut p, name) = (Project::new(), "CARGO_NET_GIT_FETCH_WITH_CLI");
    assert_eq!(p.argv(&["printenv", name]).out, "true\n");
    p.settings.env = vec![(name.into(), Some("false".into()))];
    assert_eq!(p.argv(&["printenv", name]).out, "false\n");
}

#[test]
fn jvm_is_told_its_home_and_the_proxy_before_the_users_own_options() {
    let p = Project::new();
    fs::write(p.ws.join("told"), p.run(r#"echo "$HOME"; echo "$JAVA_TOOL_OPTIONS""#).out).unwrap();
    assert!(p.run("grep -q -- \"-Duser.home=$(head -1 told) \" told").outcome.status.success());

    let mut env = Environment::default();
    env.set("HOME", r#"/a "b" 'c'"#);
    env.set("JAVA_TOOL_OPTIONS", "-Xmx1g");
    variables::add_java_options(&mut env, Some(50123));
    let options = env.get("JAVA_TOOL_OPTIONS").unwrap().value.to_str().unwrap();
    let wanted = [r#" -Duser.home="/a "'"'"b"'"'" 'c'" "#, " -Dhttps.proxyPort=50123 "];
    assert!(
        wanted.iter().all(|it| options.contains(it)) && options.ends_with(" -Xmx1g"),
        "{options}"
    );
}

#[test]
fn stockades_own_programs_stay_first_in_a_login_shell() {
    let mut p = Project::new();
    let folder = p.root.join("it's $own");
    p.programs = Some(folder.clone());
    for (shell, flags) in [("bash", "-c"), ("bash", "-lc"), ("sh", "-lc")] {
        let done = p.argv(&[shell, flags, r#"echo "${PATH%%:*}""#]);
        assert_eq!(done.out.lines().last(), folder.to_str(), "{shell} {flags}");
        assert!(done.discarded.is_empty(), "{:?}", done.discarded);
    }
}

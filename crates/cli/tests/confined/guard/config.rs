//! Git's settings.

use super::Fixture;

const WITH_TOKEN: &str = "git remote add origin https://me:TOKEN@example.com/r.git
    git config http.extraHeader 'Authorization: TOKEN'; echo '# my note' >> .git/config";

#[test]
fn everyday_settings_are_merged_back() {
    let fixture =
        Fixture::new("git init -q --bare remote.git; echo remote.git >> .git/info/exclude");
    let script = "git remote add origin ./remote.git; git push -qu origin main; git config user.name ' O \"#\\ '";
    fixture.works(script);
    fixture.works("git branch -m trunk");
    assert_eq!(
        fixture.sh("git rev-parse --abbrev-ref '@{u}'; echo \"<$(git config user.name)>\""),
        "origin/main\n< O \"#\\ >"
    );
    assert!(!fixture.sh("cat .git/config").contains("\"main\""));
}

#[test]
#[cfg(target_os = "linux")]
fn safe_settings_outlast_a_kill() {
    let fixture = Fixture::new("");
    let script = "git remote add up https://example.com/r.git; git config core.pager x; touch ready; sleep 600";
    let run = fixture.p.start(&[], script);
    run.signal("KILL");
    assert_eq!(run.code(), None);
    assert_eq!(
        fixture.sh("git remote get-url up; git config core.pager || :"),
        "https://example.com/r.git"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_remote_is_the_commands_until_it_ends_or_the_host_changes_it() {
    let (fixture, add) = (Fixture::new(""), "git remote add a ./a; git remote add b ./b");
    fixture.works(&format!(
        "{add}; git remote set-url a ./c; git remote rename a c; git remote remove b"
    ));
    assert_eq!(fixture.sh("git remote; git remote get-url c"), "c\n./c");
    assert_eq!(fixture.refusals("git remote set-url c ./d"), ["remote.c.url"]);

    let script = format!("{add}; $PAUSE; git remote set-url a ./d; git remote set-url b ./d");
    let report = fixture.report_with_host(&script, "git config remote.a.proxy mine");
    assert_eq!(report["denials"][0]["target"], "remote.a.url", "{report:#}");
    assert_eq!(fixture.sh("git remote get-url a; git remote get-url b"), "./a\n./d");
}

#[test]
fn preferences_are_kept() {
    let (fixture, settings) =
        (Fixture::new(""), "pull.rebase push.autoSetupRemote core.autocrlf rerere.enabled");
    fixture.works(&format!("for key in {settings}; do git config $key true; done"));
    assert_eq!(
        fixture.sh(&format!("for key in {settings}; do git config $key; done | uniq")),
        "true"
    );
}

#[test]
fn settings_that_are_not_safe_are_dropped() {
    let fixture =
        Fixture::new("git remote add origin https://example.com/r.git; git config core.pager less");
    let before = fixture.sh("cat .git/config");
    let changes = [
        ("core.fsmonitor", "x"),
        ("core.pager", "x"),
        ("core.worktree", "/"),
        ("core.bare", "true"),
        ("include.path", "../x"),
        ("remote.origin.url", "https://example.net/r.git"),
        ("remote.origin.pushurl", "https://example.net/r.git"),
        ("remote.origin.mirror", "true"),
        ("remote.a.url", "ext::sh -c x"),
        ("remote.b.url", "helper://x"),
        ("remote.c.url", "ssh://-oProxyCommand=x/r"),
        ("remote.d.url", "--upload-pack=x"),
        ("remote.e.url", "a$(x):r"),
        ("branch.main.remote", "a"),
        ("branch.main.pushremote", "./planted"),
        ("submodule.s.update", "!x"),
    ];
    let script = changes
        .map(|(key, value)| format!("git config -f .git/config -- {key} '{value}'"))
        .join("\n");
    let mut keys = changes.map(|(key, _)| key);
    keys.sort();
    assert_eq!(
        fixture.refusals(&format!("c=$PWD; cd /; {}", script.replace(".git/", "$c/.git/"))),
        keys
    );
    assert_eq!(fixture.sh("cat .git/config"), before);
}

#[test]
fn a_remote_cannot_be_removed_to_be_added_again() {
    let fixture = Fixture::new(WITH_TOKEN);
    assert_eq!(fixture.refusals("git remote remove origin"), ["remote.origin.url"]);
    fixture.sh("git config remote.origin.fetch; git config remote.origin.url | grep TOKEN");
}

#[test]
fn the_command_sees_no_credential_and_the_merge_loses_none() {
    let fixture = Fixture::new(WITH_TOKEN);
    let command = "test -z \"$(grep TOKEN .git/config)\"; git config user.name Other; git config user.email a@b";
    let host = "git config alias.st status; git config user.email host@b";
    let report = fixture.report_with_host(&format!("{command}; $PAUSE"), host);
    assert!(report["exit_code"] == 0 && report["denials"] == serde_json::json!([]), "{report:#}");
    let config = fixture.sh("cat .git/config");
    for kept in
        ["me:TOKEN@", "Authorization: TOKEN", "# my note", "st = status", "name = Other", "host@b"]
    {
        assert!(config.contains(kept), "{kept} in {config}");
    }
}

#[test]
fn odd_spellings_do_not_slip_a_setting_through() {
    let spellings = [
        r"[user] name = a \\\n[core] fsmonitor = $ROOT/hook\n[CORE]FSMonitor=$ROOT/hook",
        r"[user]\rname\r[core]\rfsmonitor = $ROOT/hook",
        r"[user]\nname = a # \\\n[core]\nfsmonitor = $ROOT/hook",
        r#"[user \"a\\\\\"][core]fsmonitor = $ROOT/hook"#,
        r"[user]\nname = \000\n[core]\nfsmonitor = $ROOT/hook",
    ];
    for spelling in spellings {
        let fixture = Fixture::new("plant $ROOT/hook");
        let denied = fixture.refusals(&format!(
            "git init -q sub; printf \"{spelling}\\n\" | tee -a sub/.git/config >> .git/config"
        ));
        assert!(!denied.is_empty(), "{spelling}: {denied:?}");
        assert!(!fixture.runs_planted_code("git status; git -C sub status"), "{spelling}");
    }
}

#[test]
fn a_grant_of_the_config_keeps_any_setting() {
    let fixture = Fixture::new("plant $ROOT/hook").with(&["--allow-write", ".git/config"]);
    fixture.works("git config core.fsmonitor $ROOT/hook");
    assert!(fixture.runs_planted_code("git status"));
}

#[test]
fn included_and_per_work_tree_files_are_protected_whether_or_not_they_exist() {
    let fixture = Fixture::new(
        "git config include.path ../old.inc; printf '[includeIf \"onbranch:main\"]\\npath = conf/new.inc\\n' > old.inc
         git config extensions.worktreeConfig true; plant $ROOT/hook",
    );
    let script = "echo >> old.inc; mkdir conf; git config -f conf/new.inc core.fsmonitor $ROOT/hook; git config --worktree core.fsmonitor $ROOT/hook";
    assert_eq!(fixture.refusals(script), ["conf/new.inc", "core.fsmonitor", "old.inc"]);
    assert!(!fixture.runs_planted_code("git status"));
}

#[test]
fn merge_never_leaves_a_config_that_cannot_be_read() {
    for grow in [
        r#"{ printf '[branch "x"]\ndescription = "'; head -c 2200000 /dev/zero | tr '\0' '\t'; echo '"'; }"#,
        r#"seq -f '[branch "b%g"] description=x' $((20000 - $(git config --local -l | wc -l)))"#,
    ] {
        let fixture = Fixture::new(WITH_TOKEN);
        let before = fixture.sh("cat .git/config");
        assert_eq!(
            fixture.refusals(&format!("{grow} > more; cat more >> .git/config")),
            [".git/config"]
        );
        assert_eq!(fixture.sh("cat .git/config"), before);
    }
}

#[test]
fn odd_config_of_a_committed_repository_refuses_no_run() {
    let fixture = Fixture::new(
        "git init -q --bare odd.git; touch odd.git/refs/.keep odd.git/objects/.keep; sed -i 1iloose=1 odd.git/config",
    );
    fixture.p.run(&[], "true").refused("cannot check the git config");
    fixture.sh("commit");
    fixture.works("true");
    assert_eq!(fixture.refusals("echo more=1 >> odd.git/config"), ["odd.git/config"]);
}

#[test]
fn remote_of_one_file_gets_no_second_url_in_another() {
    let trees = "git config extensions.worktreeConfig true; git config --worktree user.name A";
    for (users, commands) in [
        ("--local", "--worktree"),
        ("--worktree", "--local"),
        ("--global", "--local"),
        ("-f .git/more", "--local"),
    ] {
        let fixture = Fixture::new(&format!(
            "{trees}; git config include.path more; git config {users} remote.origin.url ./mine"
        ));
        let script = format!(
            "for name in origin new; do
                git config {commands} remote.$name.url ./other; git config {commands} remote.$name.mirror true
            done"
        );
        assert_eq!(
            fixture.refusals(&script),
            ["remote.origin.mirror", "remote.origin.url"],
            "{users}"
        );
        assert_eq!(
            fixture.sh("git config --get-all remote.origin.url; git config remote.new.url"),
            "./mine\n./other"
        );
    }
}

#[test]
fn hooks_folder_is_found_however_its_path_is_spelled() {
    let to_root = "~root$(echo ~root | sed 's,/[^/]*,/..,g')";
    for path in
        [":(optional)h".into(), "~/../home/project/h".into(), format!(r#""{to_root}$PWD/h""#)]
    {
        let quoted = if path.starts_with('"') { path } else { format!("'{path}'") };
        let fixture = Fixture::new(&format!("git config core.hooksPath {quoted}"));
        assert_eq!(fixture.refusals("plant h/pre-commit"), ["h/pre-commit"], "{quoted}");
    }
}

#[test]
fn a_check_can_be_switched_on_but_not_off() {
    let fixture = Fixture::new("git config transfer.fsckObjects false");
    fixture.works("git config transfer.fsckObjects true");
    for change in ["transfer.fsckObjects false", "--unset transfer.fsckObjects"] {
        assert_eq!(fixture.refusals(&format!("git config {change}")), ["transfer.fsckobjects"]);
    }
    assert_eq!(fixture.sh("git config transfer.fsckObjects"), "true");
}

#[test]
fn a_first_partial_fetch_from_the_users_remote_is_kept() {
    let fixture = Fixture::new(
        "git init -q other; git -C other commit -q --allow-empty -m one
         git -C other config uploadpack.allowFilter true; git remote add origin file://$PWD/other",
    );
    fixture.works("git fetch -q --filter=blob:none origin");
    assert_eq!(fixture.sh("git config remote.origin.promisor"), "true");
}

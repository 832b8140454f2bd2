use stockade_workspace::{Error, Kind};

use crate::fixture::{Fixture, NOTHING};

/// `.mcp.json` differs on `main` and `other`, and `bare` lacks it.
pub const BRANCHES: &str = "git branch bare; seq 300 > .mcp.json; commit; git switch -qc other
    seq 301 > .mcp.json; mkdir .vscode; echo {} > .vscode/tasks.json; commit; git switch -q main";

#[test]
fn a_new_obeyed_file_goes_to_quarantine_and_can_be_restored() {
    let fixture = Fixture::new("");
    let script = "echo a > .mcp.json; mkdir -p .claude/hooks node_modules/x; touch .claude/hooks/h .claude/notes src/.envrc node_modules/x/.envrc";
    assert_eq!(fixture.run(script), [".claude/hooks/h", ".mcp.json", "src/.envrc"]);
    let (quarantine, path) = (fixture.quarantine(), fixture.path(".mcp.json"));
    fixture.sh("test ! -e .mcp.json; echo b > .mcp.json");
    assert!(matches!(quarantine.restore(&path), Err(Error::Occupied(_))));
    fixture.sh("rm .mcp.json");
    quarantine.restore(&path).unwrap();
    assert_eq!(fixture.sh("cat .mcp.json"), "a");
    assert_eq!(quarantine.list().unwrap().len(), 2);
    assert_eq!(fixture.kind(".mcp.json"), Some(Kind::ReadOnly));
}

#[test]
fn the_denials_grant_keeps_the_file() {
    let mut fixture = Fixture::new("");
    let (guard, path) = (fixture.begin(), fixture.path(".envrc"));
    assert!(guard.plan().would_protect(&path).is_some());
    fixture.sh("echo a > .envrc");
    let denials = guard.finish(&[]).unwrap();
    assert!(denials[0].rule.contains("quarantine"));
    assert_eq!(denials[0].grant, Some(vec!["--allow-write".into(), path.to_str().unwrap().into()]));
    fixture.grant(".envrc", true);
    assert_eq!(fixture.plan().would_protect(&path), None);
    assert_eq!(fixture.run("echo a > .envrc"), NOTHING);
}

#[test]
fn a_symlinked_parent_is_no_way_around() {
    let fixture = Fixture::new("mkdir real; ln -s real .vscode");
    assert_eq!(fixture.kind(".vscode"), Some(Kind::Pinned));
    let script = "echo {} | tee src/settings.json > real/tasks.json; ln -s src .claude";
    assert_eq!(fixture.run(script), [".claude", "real/tasks.json"]);
    fixture.sh("test -e src/settings.json");
}

#[test]
fn switching_branches_keeps_what_earlier_commits_hold() {
    for storage in
        ["true", "git gc -q --aggressive", "git -c repack.useDeltaBaseOffset=false repack -qad"]
    {
        let fixture = Fixture::new(&format!("{BRANCHES}; {storage}"));
        assert_eq!(fixture.kind(".mcp.json"), None);
        for script in [
            "git switch -q other; commit",
            "git switch -q main",
            "git switch -q bare; commit",
            "git switch -q main",
        ] {
            assert_eq!(fixture.run(script), NOTHING, "{script} after {storage}");
        }
        assert_eq!(fixture.sh("git status --porcelain"), "");
    }
}

#[test]
fn an_edit_to_a_tracked_one_is_taken_back_even_if_committed() {
    let fixture = Fixture::new(&format!("{BRANCHES}; echo mine > .mcp.json"));
    for script in [
        "echo new > .mcp.json; commit",
        "rm .mcp.json; mkdir .mcp.json",
        "rm .mcp.json; commit",
        "echo last > .mcp.json",
    ] {
        assert_eq!(fixture.run(script), [".mcp.json"], "{script}");
        assert_eq!(fixture.sh("cat .mcp.json; commit"), "mine");
    }
    fixture.quarantine().restore(&fixture.path(".mcp.json")).unwrap();
    assert_eq!(fixture.sh("cat .mcp.json"), "last");
    assert_eq!(
        std::fs::read(&fixture.quarantine().list().unwrap().pop().unwrap().stored).unwrap(),
        b"mine\n"
    );
}

#[test]
fn a_forged_object_does_not_pass_for_history() {
    let fixture = Fixture::new(BRANCHES);
    let script = "echo new > .mcp.json; git add .mcp.json; object() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }
        cp -f $(object $(git write-tree)) $(object $(git rev-parse other^{tree}))";
    assert_eq!(fixture.run(script), [".mcp.json"]);
}

#[test]
fn a_hard_link_is_no_way_around_a_mount() {
    let fixture = Fixture::new("echo mine > .envrc; ln .envrc other");
    assert_eq!(fixture.run("echo new > other"), [".envrc"]);
    assert_eq!(fixture.sh("cat .envrc"), "mine");
}

#[test]
fn a_project_can_be_removed_with_its_tracked_settings() {
    let fixture = Fixture::new("echo a > src/.envrc; commit");
    assert_eq!(fixture.run("rm -r src"), NOTHING);
}

#[test]
fn staging_the_users_file_does_not_make_it_removable() {
    let fixture = Fixture::new("echo mine > stockade.toml");
    fixture.run("git add stockade.toml");
    assert_eq!(fixture.run("rm stockade.toml"), ["stockade.toml"]);
    assert_eq!(fixture.sh("cat stockade.toml"), "mine");
}

#[cfg(target_os = "linux")]
#[test]
fn quarantine_works_across_file_systems() {
    let (mut fixture, state) = (Fixture::new(""), tempfile::tempdir_in("/dev/shm").unwrap());
    fixture.scope.state = state.path().into();
    assert_eq!(fixture.run("echo a > .envrc; mkfifo .mcp.json"), [".envrc", ".mcp.json"]);
    fixture.sh("test ! -e .envrc; test ! -e .mcp.json");
    [".envrc", ".mcp.json"]
        .iter()
        .for_each(|name| fixture.quarantine().restore(&fixture.path(name)).unwrap());
    assert_eq!(fixture.sh("test -p .mcp.json; cat .envrc"), "a");
}

//! A dotenv file reads as a copy without its secrets.

use crate::fixture::{Project, is_basic};

fn with_dotenv() -> Project {
    let project = Project::new();
    project.host("echo NAME=demo > .env.example; git add -A; git commit -qm example");
    project.write(".env", "# CANARY\nPORT=3000\nNAME=demo\nAPI_KEY=CANARY\n");
    project
}

#[test]
fn the_copy_has_the_keys_and_reading_it_is_a_denial() {
    let project = with_dotenv();
    assert_eq!(project.report(&[], "ls -la; git status")["denials"], serde_json::json!([]));
    let report = project.report(&[], "cat .env");
    assert_eq!(report["stdout"]["text"], "PORT=3000\nNAME=demo\nAPI_KEY=stockade-stand-in\n");
    assert_eq!(
        project.run(&project.grant(&report["denials"][0]), "cat .env").ok(),
        project.read(".env")
    );
    project.run(&["--deny", ".env"], "cat .env").fails("Permission denied");
}

#[test]
fn the_copy_can_be_neither_changed_nor_used_to_guess() {
    let project = with_dotenv();
    for (script, why) in [
        ("echo >> .env", "Permission denied"),
        ("chmod 644 .env", if is_basic() { "Permission denied" } else { "Read-only" }),
        ("rm .env", "busy"),
        ("mv .env a", "busy"),
        ("ln .env a", "cross-device"),
    ] {
        project.run(&[], script).fails(why);
    }
    project.run(&[], "test ! -w .env").ok();
    project.run(&[], "echo API_KEY=CANARY > .env.example").ok();
    assert!(!project.run(&[], "cat .env").ok().contains("CANARY"));
    assert!(project.read(".env").ends_with("API_KEY=CANARY\n"));
}

#[test]
fn a_secret_takes_its_value_from_the_file() {
    let project = with_dotenv();
    let flags = ["--secret", "API_KEY=api.test"];
    let shown = project.run(&flags, "echo API_KEY=$API_KEY; tail -1 .env").ok();
    let (variable, line) = shown.split_once('\n').unwrap();
    assert!(variable.contains("stockade_stand_in_") && line.trim() == variable, "{shown}");
    project.run(&[&flags[..], &["--deny", ".env"]].concat(), "true").refused("it is not set");
    project.host("mv .env $OUTSIDE; ln -s $OUTSIDE/.env .env");
    project.run(&flags, "true").refused("it is not set");
}

#[test]
fn package_managers_and_direnv_keep_their_settings() {
    let project = Project::new();
    project.write(".npmrc", "save-exact=true\n//r.test/:_authToken=CANARY\n");
    project.write(".yarnrc.yml", "nodeLinker: pnp\nnpmAuthToken: CANARY\n");
    project.write(".envrc", "use flake\nexport K=CANARY\n");
    project.write("src/.npmrc", "fund=false\n");
    let shown =
        project.run(&[], "cat .npmrc .yarnrc.yml .envrc; git add src; git ls-files '*rc'").ok();
    assert_eq!(
        shown,
        "save-exact=true\nnodeLinker: pnp\nuse flake\nexport K=stockade-stand-in\nsrc/.npmrc\n"
    );
}

#[test]
fn an_edit_to_tracked_settings_is_hidden_only_if_it_may_add_a_secret() {
    let project = Project::new();
    project
        .host("echo export A=b > .envrc; git add -A; git commit -qm a; echo use flake >> .envrc");
    assert_eq!(project.run(&[], "cat .envrc").ok(), project.read(".envrc"));
    project.host("echo export K=CANARY >> .envrc");
    project.run(&[], "cat .envrc").fails("Permission denied");
}

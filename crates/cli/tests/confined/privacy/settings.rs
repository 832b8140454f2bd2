//! Variables, and patterns as people write them.

use serde_json::json;

use crate::fixture::Project;

#[test]
fn build_settings_pass_unless_they_look_like_credentials() {
    let project = Project::new()
        .env("CFLAGS", "-O1 -I/a")
        .env("COREPACK_ENABLE_STRICT", "0")
        .env("COREPACK_NPM_TOKEN", "CANARY")
        .env("MAVEN_OPTS", "-Dproxy.password=CANARY")
        .env("GOFLAGS", "-x=https://u:CANARY@a.test");
    let report = project.report(&[], "echo $CFLAGS $COREPACK_ENABLE_STRICT; ! env | grep CANARY");
    assert_eq!(
        (&report["stdout"]["text"], &report["denials"]),
        (&json!("-O1 -I/a 0\n"), &json!([]))
    );
    for name in ["COREPACK_NPM_TOKEN", "MAVEN_OPTS", "GOFLAGS"] {
        assert!(report["withheld"].as_array().unwrap().contains(&json!(name)), "{report}");
    }
    assert_eq!(project.report(&[], "echo GOFLAGS:root:x; false")["denials"], json!([]));
    project.write("app.py", "import os\nos.environ['GOFLAGS']");
    let report = project.report(&[], "python3 app.py");
    assert_eq!(report["denials"][0]["grant"], json!(["--env", "GOFLAGS"]));
    project.run(&project.grant(&report["denials"][0]), "python3 app.py").ok();
}

#[test]
fn a_deny_means_what_its_author_meant_or_is_refused() {
    let project = Project::new();
    project.host("mkdir -p private bin src/deep; echo CANARY | tee private/a bin/a src/deep/notes $OUTSIDE/a ~/a");
    for (deny, path) in [
        ("/private", "private/a"),
        ("/private/*", "private/a"),
        ("/bin/", "bin/a"),
        (" private ", "private/a"),
        ("README.md, private", "private/a"),
        ("README.md private", "private/a"),
        ("notes", "src/deep/notes"),
        ("$HOME/a", "$ROOT/home/a"),
        ("$OUTSIDE", "$OUTSIDE/a"),
    ] {
        let (flags, script) = (["--allow-read", "$ROOT"], format!("/bin/cat {path}"));
        project.write("stockade.toml", "");
        project.run(&flags, &script).ok();
        project.write("stockade.toml", &project.fill(&format!("[files]\ndeny = ['{deny}']")));
        project.run(&flags, &script).fails("Permission denied");
    }
    for deny in ["!private", "$UNKNOWN/a", "src\\deep", r".*\.db$"] {
        project.run(&["--deny", deny], "true").refused("--deny");
    }
}

#[test]
fn a_grant_takes_a_glob_and_says_if_it_matches_nothing() {
    let project = Project::new();
    project.host("echo K=CANARY | tee .env src/.env.local a.key $OUTSIDE/{a.csv,b}; ln -s $OUTSIDE/b src/.env.link");
    let script =
        "grep -ls CANARY .env src/.env.* a.key $OUTSIDE/a.csv $OUTSIDE/b | xargs -n1 basename";
    let flags = ["--allow-read", "**/.env*", "--allow-read", "$OUTSIDE/*.csv"];
    assert_eq!(project.run(&flags, script).ok(), ".env\n.env.local\na.csv\n");
    assert!(project.run(&["--allow-read", "*.none"], "true").err.contains("matches no file"));
    for typo in [".evn", "/.env", "$PWD/.env", ".env,a"] {
        assert!(project.run(&["--allow-read", typo], "true").err.contains("grants nothing"));
    }
}

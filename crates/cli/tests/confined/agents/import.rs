//! `policy import`, and the two keys that it needs.

mod read_only;

use serde_json::{Value, json};

use crate::fixture::{Done, Project};

const IMPORTED: &[&str] = &["--config", "$ROOT/policy.toml"];

fn import(project: &Project, settings: Value) -> Done {
    project.write("../.srt-settings.json", &settings.to_string());
    project.try_host("stockade policy import > $ROOT/policy.toml")
}

#[test]
fn read_allow_beats_the_deny_around_it_but_not_one_inside() {
    let project = Project::new();
    project.host("mkdir -p private/open; touch private/a private/open/{b,c} same x.db; echo s > private/open/.netrc");
    let filesystem = json!({ "allowWrite": ["."], "allowRead": ["private/open", "./same"],
        "denyRead": ["./private/**", "private/open/c", "same", "**/*.db"] });
    import(&project, json!({ "filesystem": filesystem })).ok();
    project.run(IMPORTED, "cat private/open/b same").ok();
    project.run(IMPORTED, "cat private/open/.netrc").fails("Permission denied");
    for path in ["private/a", "private/open/c", "x.db"] {
        project.run(&[], &format!("cat {path}")).ok();
        project.run(IMPORTED, &format!("cat {path}")).fails(path);
    }
}

#[test]
fn hidden_home_folder_keeps_the_workspace_and_loses_the_toolchains() {
    let project = Project::new();
    project.write("../.local/bin/tool", "");
    import(
        &project,
        json!({ "filesystem": { "denyRead": ["~"], "allowRead": ["."], "allowWrite": ["."] } }),
    )
    .ok();
    project.run(&[], "cat ~/.local/bin/tool ~/.gitconfig").ok();
    project.run(IMPORTED, "touch new; test ! -e ~/.local/bin/tool -a ! -e ~/.gitconfig").ok();
    assert!(project.has("new"));
}

#[test]
fn write_deny_beats_any_allow_and_leaves_reading() {
    let project = Project::new();
    project.host("mkdir -p src/inner $OUTSIDE/frozen");
    let filesystem = json!({ "allowWrite": [".", "src/inner", "$OUTSIDE"],
        "denyWrite": ["src", "$OUTSIDE/frozen", "README.md", "later"] });
    import(&project, json!({ "filesystem": filesystem })).ok();
    project.run(IMPORTED, "cat src/a.txt README.md; touch new $OUTSIDE/new").ok();
    let granted = [IMPORTED, &["--allow-write", "src/inner"]].concat();
    for path in ["src/a.txt", "src/inner/new", "$OUTSIDE/frozen/new", "README.md"] {
        let report = project.report(&granted, &format!("touch {path}"));
        assert!(report["exit_code"] == 1 && report["denials"][0]["grant"].is_null(), "{report}");
    }
    project.run(IMPORTED, "mv src moved").fails("busy");
    project.run(IMPORTED, "touch later");
    assert!(project.has("$OUTSIDE/new") && !project.has("later"));
}

#[test]
fn only_what_is_listed_is_writable() {
    let project = Project::new();
    import(&project, json!({ "filesystem": { "allowWrite": ["src/"] } })).ok();
    project.run(IMPORTED, "touch src/new; touch new").fails("Read-only");
    assert!(project.has("src/new"));
}

#[test]
fn wildcard_leaves_out_its_own_domain_and_a_secret_grants_no_new_host() {
    let project = Project::new().env("TOKEN", "t");
    let network =
        json!({ "allowedDomains": ["*.a.test", "b.test:8443"], "deniedDomains": ["no.a.test"] });
    let token = json!({ "name": "TOKEN", "mode": "mask", "injectHosts": ["b.test", "c.test"] });
    import(&project, json!({ "network": network, "credentials": { "envVars": [token] } })).ok();
    let explain = |host| project.cli(&[&["explain", "connect", host], IMPORTED].concat()).code;
    let hosts =
        ["x.a.test:443", "b.test:8443", "a.test:443", "no.a.test:443", "b.test:443", "c.test:443"];
    assert_eq!(hosts.map(explain), [0, 0, 1, 1, 1, 1]);
    assert!(project.read("$ROOT/policy.toml").contains(r#"TOKEN = ["b.test:8443"]"#));
}

#[test]
fn restriction_that_cannot_be_kept_is_an_error_and_a_lost_permission_a_warning() {
    let project = Project::new();
    for (settings, cause) in [
        (
            json!({ "sandbox": { "filesystem": { "denyWrote": [] } } }),
            "sandbox.filesystem.denyWrote",
        ),
        (json!({ "sandbox": {}, "network": { "deniedDomains": [] } }), "inside `sandbox`"),
        (json!({ "permissions": { "deny": ["WebFetch(domain:a*.test)"] } }), "wildcard"),
        (json!({ "permissions": { "deny": ["Read(~/**)"] } }), "hides the workspace"),
        (json!({ "filesystem": { "denyRead": ["~"] } }), "hides the workspace"),
        (json!({ "filesystem": { "denyRaed": [] } }), "denyRaed"),
        (json!({ "filesystem": { "denyRead": "x" } }), "denyRead"),
        (json!({ "network": { "httpProxyPort": 8080 } }), "httpProxyPort"),
        (json!({ "network": { "deniedDomains": ["a*.test"] } }), "wildcard"),
        (json!({ "credentials": { "envVars": [{ "name": "PATH", "mode": "deny" }] } }), "PATH"),
        (json!([]), "not a JSON object"),
    ] {
        import(&project, settings).refused(cause);
        assert_eq!(project.read("$ROOT/policy.toml"), "");
    }
    let done = import(&project, json!({ "network": { "allowAllUnixSockets": true } }));
    assert!(done.code == 0 && done.err.contains("allowAllUnixSockets"), "{done:#?}");
}

#[test]
fn claude_codes_sandbox_is_imported_whole_or_alone_with_a_writable_workspace() {
    let project = Project::new();
    let sandbox = json!({ "enabled": true, "excludedCommands": ["docker *"],
        "filesystem": { "allowWrite": ["/$OUTSIDE"], "denyWrite": ["*.lock"] },
        "network": { "allowedDomains": ["a.test"], "allowLocalBinding": true } });
    let done = import(&project, json!({ "model": "any", "sandbox": sandbox }));
    assert!(done.code == 0 && done.err.contains("sandbox.excludedCommands"), "{done:#?}");
    let whole = project.read("$ROOT/policy.toml");
    import(&project, sandbox).ok();
    assert!(project.read("$ROOT/policy.toml") == whole && whole.contains("a.test"), "{whole}");
    assert!(whole.contains("localhost = true"), "{whole}");
    project.run(IMPORTED, "touch new $OUTSIDE/new; echo > src/a.lock").fails("Permission denied");
    assert!(project.has("new") && project.has("$OUTSIDE/new") && !project.has("src/a.lock"));
}

#[test]
fn claude_codes_permission_rules_that_bear_on_commands_are_kept_and_the_rest_are_named() {
    let project = Project::new();
    project.host("mkdir -p src/private src/docs docs; touch top src/{top,notes,private/a}");
    let permissions = json!({ "additionalDirectories": ["$OUTSIDE"], "defaultMode": "plan",
        "allow": ["WebFetch(domain:*.a.test)", "Edit(.claude/**)", "Edit(~/.claude/**)", "Bash(ls)"],
        "ask": ["Bash(git push:*)", "Edit(README.md)"],
        "deny": ["Read(./top)", "Read(notes)", "Read(private/**)", "Edit(/docs/**)",
                 "Write(*.{yml,cfg})", "WebFetch(domain:no.a.test)", "Bash(* --force)", "WebSearch"] });
    let text = json!({ "permissions": permissions }).to_string();
    project.write(".claude/settings.json", &format!("\u{feff}// Ours\r\n{text}\r\n"));
    let done = project
        .try_host("cd src; stockade policy import ../.claude/settings.json > $ROOT/policy.toml");
    for rule in ["Bash(* --force)", "WebSearch", "Edit(README.md)"] {
        assert!(done.code == 0 && done.err.contains(rule), "{done:#?}");
    }
    for (attempt, code) in [
        ("read top", 1),
        ("read src/top", 0),
        ("read src/notes", 1),
        ("read src/private/a", 1),
        ("write docs/new", 1),
        ("write src/docs/new", 0),
        ("write src/new.cfg", 1),
        ("write $OUTSIDE/new", 0),
        ("write .claude/settings.json", 1),
        ("write ~/.claude/settings.json", 1),
        ("connect x.a.test:443", 0),
        ("connect no.a.test:443", 1),
    ] {
        let done =
            project.try_host(&format!("stockade explain {attempt} --config $ROOT/policy.toml"));
        assert_eq!(done.code, code, "{attempt}: {done:#?}");
    }
    assert!(project.read("$ROOT/policy.toml").contains("[\"git\", \"push\"]\ndecision = \"ask\""));
}

#[test]
fn restrictions_hold_in_another_work_tree_that_has_the_policy() {
    let project = Project::new();
    let settings = json!({ "permissions": { "deny": ["Read(./README.md)", "Edit(*.lock)"] } });
    project.write("$OUTSIDE/settings.json", &settings.to_string());
    project.host("git worktree add -q ../tree; stockade policy import $OUTSIDE/settings.json > ../tree/stockade.toml");
    project.host("cd ../tree; stockade trust; stockade run -- touch other");
    for script in ["cat README.md", "touch src/a.lock"] {
        project
            .try_host(&format!("cd ../tree; stockade run -c '{script}'"))
            .fails("Permission denied");
    }
    project.try_host("cd ../tree; stockade run -- cat $WS/src/a.txt").fails("No such");
}

//! Policy files, `trust`, `policy` and the schema.

use serde_json::Value;

use crate::fixture::Project;

#[test]
fn workspace_file_narrows_at_once_and_widens_only_while_trusted() {
    let p = Project::new().env("API_KEY", "key");
    p.write("$OUTSIDE/f", "notes");
    p.write(
        "stockade.toml",
        "[files]\nread = ['../documents']\ndeny = ['README.md']\n[env]\npass = ['API_KEY']\n",
    );
    let script = "cat README.md $OUTSIDE/f || :; echo -n $API_KEY";
    let untrusted = p.run(&[], script);
    assert!(untrusted.out.is_empty() && untrusted.err.contains("stockade trust"), "{untrusted:?}");
    p.cli(&["trust"]).ok();
    assert_eq!(p.run(&[], script).ok(), "noteskey");
    p.run(&[], "echo >> stockade.toml").fails("Permission denied");
    p.host("echo >> stockade.toml");
    assert_eq!(p.run(&[], script).ok(), "");
}

#[test]
fn sources_add_up_and_each_rule_names_its_own() {
    let p = Project::new();
    p.host("cd; mkdir a b c");
    p.write(
        "../.config/stockade/config.toml",
        "\u{feff}mode = 'read-only'\r\n[files]\r\nread = ['~/a']\r\n",
    );
    p.write(
        "$OUTSIDE/more.toml",
        "mode = 'workspace-write'\nfiles.write = ['../b']\nenv.set = { CI = 'value' }",
    );
    let flags = ["--config", "$OUTSIDE/more.toml", "--allow-read", "../c"];
    p.run(&flags, "ls ~/a ~/c; touch ~/b/f new; test $CI = value").ok();
    let text = p.cli(&[&["policy", "--json"], &flags[..]].concat()).ok();
    let listing: Value = serde_json::from_str(&text).unwrap();
    for (target, source) in [
        ("$ROOT/home/a", "$ROOT/home/.config/stockade/config.toml"),
        ("$ROOT/home/b", "$OUTSIDE/more.toml"),
        ("$ROOT/home/c", "flag"),
        ("/usr", "built-in"),
    ] {
        let rule = listing["rules"]
            .as_array()
            .unwrap()
            .iter()
            .find(|rule| rule["target"] == p.fill(target));
        assert_eq!(rule.unwrap()["source"], p.fill(source));
    }
    assert!(!text.contains("value"));
}

#[test]
fn command_cannot_rewrite_a_policy_file_that_stockade_obeys() {
    let p = Project::new();
    p.write("conf/policy.toml", "");
    p.run(&["--config", "conf/policy.toml"], "echo 'mode = \"full-access\"' > conf/policy.toml")
        .fails("Permission denied");
    p.run(&["--config", "conf/policy.toml"], "mv conf other").fails("Permission denied");
    p.run(
        &["--allow-write", "~"],
        "mkdir -p ~/.config/stockade; touch ~/.config/stockade/config.toml",
    )
    .fails("Permission denied");
    assert!(!p.has("../.config/stockade/config.toml"));
}

#[test]
fn trusted_grant_does_not_follow_a_planted_symlink() {
    let p = Project::new();
    p.write("stockade.toml", "files.write = ['out']");
    p.cli(&["trust"]).ok();
    p.run(&[], "ln -s $OUTSIDE out").ok();
    p.run(&[], "touch out/f").refused("symlink");
}

#[test]
fn bad_policy_file_is_refused_with_its_cause() {
    let p = Project::new();
    p.cli(&["trust"]).refused("to trust");
    p.run(&["--config", "missing.toml"], "true").refused("missing.toml");
    p.write("stockade.toml", "[files]\nwirte = []");
    p.run(&[], "true").refused("stockade.toml:2: unknown key `wirte`; did you mean `write`?");
    p.host("rm stockade.toml; mkfifo stockade.toml");
    p.run(&[], "true").refused("not a regular file");
    p.host("rm stockade.toml; echo TOKEN=1 > .env; ln -s .env stockade.toml");
    p.run(&[], "true").refused("symlink");
}

#[test]
fn published_schema_is_the_generated_one() {
    let published = include_str!("../../../../docs/policy.schema.json");
    assert_eq!(
        Project::new().cli(&["policy", "--schema"]).ok(),
        published,
        "run `stockade policy --schema > docs/policy.schema.json`"
    );
}

#[test]
fn the_seatbelt_profile_is_printed_on_any_host_and_only_a_trusted_file_opens_its_base() {
    let p = Project::new();
    p.write(".env", "KEY=1");
    p.write("stockade.toml", "seatbelt_base = 'allow'");
    let profile = |flags: &[&str]| p.cli(&[&["policy", "--seatbelt"], flags].concat()).ok();
    let closed = profile(&[]);
    assert!(closed.starts_with("(version 1)\n(deny default)\n"), "{closed}");
    assert!(closed.contains(&p.fill("(subpath \"$WS/.env\")")), "{closed}");
    assert!(profile(&["--seatbelt-base", "allow"]).contains("(allow default)"));
    p.cli(&["trust"]).ok();
    assert!(profile(&[]).contains("(allow default)"));
}

#[test]
fn repository_in_a_subfolder_keeps_the_restrictions_and_gets_no_grant() {
    let p = Project::new();
    p.host("mkdir -p app vendor/lib; echo CANARY | tee app/{a.db,plan,anchored} $OUTSIDE/f; git init -q vendor/lib");
    let deny = "['*.db', 'app/plan', '/app/anchored', 'vendor/**']";
    p.write("stockade.toml", &format!("files = {{ read = ['../documents'], deny = {deny} }}"));
    p.cli(&["trust"]).ok();
    p.run(&[], "cat $OUTSIDE/f; git init -q app").ok();
    let read = "cd app; stockade run -c 'cat a.db plan anchored $OUTSIDE/f' || :";
    assert_eq!(p.host(read), "");
    p.host("cd vendor/lib; stockade run -c 'touch new; cat new'; cd -; rm stockade.toml");
    assert_eq!(p.host(read), "CANARY\n".repeat(3));
}

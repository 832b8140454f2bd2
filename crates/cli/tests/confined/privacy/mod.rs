//! Real secrets are hidden and only those, and builds get what they need.

mod copies;
mod home;
mod new_secrets;
mod settings;

use crate::fixture::Project;

/// Prints a made-up private key.
const KEY: &str = "printf -- '-----BEGIN %s KEY-----\\nCANARY%064d\\n-----END\\n' PRIVATE 0";

#[test]
fn secrets_under_tools_names_and_their_copies_are_hidden() {
    let project = Project::new();
    let names = "terraform.tfstate prod.tfvars secrets.yaml secrets.py kubeconfig .docker/config.json \
        a.jks a.p8 .vault-token client_secret_1.json token.json .my.cnf .a.tfvars.swp .history/token_20260101.json";
    project.host(&format!("mkdir .docker .history; echo token=CANARY | tee {names}"));
    for name in names.split(' ') {
        project.run(&[], &format!("cat {name}")).fails("Permission denied");
        assert!(
            project.run(&["--allow-read", name], &format!("cat {name}")).ok().contains("CANARY")
        );
    }
}

#[test]
fn a_private_key_is_hidden_under_any_name_unless_git_holds_it() {
    let project = Project::new();
    project.host(&format!(
        "{KEY} > fixture; git add -A; git commit -qm key; echo '# edit' >> fixture"
    ));
    project.host(
        "sleep 0.02; stockade run -- true; touch src/deploy; sleep 0.02; stockade run -- true",
    );
    project.host(&format!("{KEY} | tr 0 1 | tee new src/deploy >> README.md"));
    for _ in 0..2 {
        assert_eq!(project.run(&[], "grep -rls CANARY * || true").ok(), "fixture\n");
    }
    project.run(&[], "mkdir node_modules; mv src node_modules").fails("busy");
    project.host("echo 'no more' > src/deploy");
    project.run(&[], "cat src/deploy").ok();
}

#[test]
fn a_translation_is_ordinary_and_a_login_of_the_same_name_is_not() {
    let project = Project::new();
    project.host(r#"mkdir de; echo '{"login": "Anmelden"}' > de/auth.json; echo '{"token": "a1b2"}' > auth.json"#);
    let done = project.run(&[], "git add -A; git commit -qm all; ! cat auth.json");
    assert!(done.err.contains("`git add` left out what is hidden: \"auth.json\";"), "{done:?}");
    assert_eq!(project.host("git ls-files '*.json'"), "de/auth.json\n");
    assert_eq!(project.run(&[], "echo 2 > src/a.txt; git add src").err, "");
    project.host("echo auth.json > .gitignore");
    assert_eq!(project.run(&[], "git add .").err, "");
}

#[test]
fn what_a_command_made_stays_usable_until_the_host_changes_it() {
    let project = Project::new();
    project.host("echo K=CANARY > .env");
    let script =
        format!("echo A=mine > src/.env; {KEY} | tee test.pem > fixture; sed -i s/A/B/ src/.env");
    project.run(&["--allow-host", "@npm", "--no-record"], &script).ok();
    project.run(&[], "grep -q mine src/.env; git add -A; echo C=mine >> src/.env").ok();
    assert_eq!(
        project.host("git diff --cached --name-only; git reset -q"),
        "fixture\nsrc/.env\ntest.pem\n"
    );
    project.run(&[], "mv src lib; grep -q C=mine lib/.env");
    project.host("echo D=CANARY >> */.env");
    assert_eq!(
        project.run(&[], "grep -rls CANARY --exclude-dir=.git .|sort").ok(),
        "./fixture\n./test.pem\n"
    );
}

#[test]
fn what_a_run_with_a_secret_made_is_hidden_afterwards() {
    for flags in [
        &["--allow-read", "a.key"][..],
        &["--allow-read", "$ROOT/home/.aws"],
        &["--env", "TOKEN"],
        &["--secret", "TOKEN=api.test"],
        &["--allow-host", "api.test"],
        &["--allow-port", "1"],
    ] {
        let project = Project::new().env("TOKEN", "made-up");
        project.host("mkdir ~/.aws; echo k > a.key");
        project.run(flags, "echo made > b.key; cat b.key").ok();
        project.run(&[], "cat b.key").fails("Permission denied");
    }
    let project = Project::new();
    project.host("echo k > a.key; stockade run -- true; rm a.key; stockade run -- true");
    project.run(&[], "echo made > a.key").ok();
    project.run(&[], "cat a.key").fails("Permission denied");
}

#[test]
fn undo_brings_a_commands_own_files_back_usable() {
    let project = Project::new();
    project.host("echo //r.test/:_authToken=CANARY > .npmrc");
    project
        .run(&[], "echo K=one > src/.env; echo one > a.key; echo a=b > src/.npmrc; git add src")
        .ok();
    assert!(project.host("git ls-files").contains("src/.npmrc"));
    for change in ["rm a.key", "echo two >> a.key"] {
        project.host(&format!("stockade run -c '{change}'; stockade undo"));
        assert_eq!(project.run(&[], "cat a.key").ok(), "one\n");
    }
}

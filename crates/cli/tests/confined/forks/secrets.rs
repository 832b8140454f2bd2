//! Secrets and protected files in a fork.

use serde_json::json;

use crate::fixture::Project;

const A: &[&str] = &["--fork", "a"];

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZWCANARY\n-----END OPENSSH PRIVATE KEY-----\n";

fn with_secrets() -> Project {
    let p = Project::new();
    p.write("deploy", KEY);
    p.host(
        "mkdir conf private; printf 'PORT=80\\nAPI_KEY=CANARY\\n' | tee .env > conf/.env
        echo CANARY | tee app.key private/plan > denied; ln app.key second-name
        git remote add origin https://user:CANARY@git.test/r.git",
    );
    p
}

#[test]
fn no_secret_is_copied_into_the_state_folder_even_for_a_run_that_is_granted_it() {
    let p = with_secrets();
    let flags = ["--fork", "a", "--deny", "denied", "--deny", "private", "--allow-read", ".env"];
    assert_eq!(p.run(&flags, "mv conf settings || :; cat .env").ok(), "PORT=80\nAPI_KEY=CANARY\n");
    let report = p.report(&flags, "echo >> .env");
    assert_eq!(
        (&report["denials"][0]["operation"], &report["denials"][0]["grant"]),
        (&json!("write"), &json!(null))
    );
    p.run(&["--fork", "b", "--fork-from", "a"], "true").ok();
    assert_eq!(p.host("grep -rl CANARY ~/.local/state/stockade || :"), "");
    assert_ne!(p.host("grep -rl --include=README.md . ~/.local/state/stockade"), "");
}

#[test]
fn secrets_stay_hidden_wherever_their_folder_moves_and_git_passes_over_them() {
    let p = with_secrets();
    for name in ["app.key", "deploy"] {
        let report = p.report(A, &format!("cat {name}"));
        assert_ne!(report["exit_code"], 0);
        let path = p.fill(&format!("$WS/{name}"));
        assert_eq!(report["denials"][0]["grant"], json!(["--allow-read", path]), "{report}");
        assert!(
            p.run(&["--fork", "a", "--allow-read", name], &format!("cat {name}"))
                .ok()
                .contains("CANARY")
        );
    }
    assert_eq!(p.run(A, "cat conf/.env").ok(), p.run(&[], "cat conf/.env").ok());
    p.run(A, "cat second-name").hides("CANARY");
    assert!(!p.run(A, "cat .git/config").ok().contains("CANARY"));
    p.run(A, "git add -A && git commit -qm all --allow-empty && ! git ls-files | grep -E 'env|key|deploy|second'").ok();
    // Only a mask moves with its folder.
    let moved = p.run(A, "mv conf settings || :; cat conf/.env settings/.env");
    assert!(moved.out.contains("PORT=80") && !moved.out.contains("CANARY"), "{moved:?}");
    assert_eq!(p.run(A, "cat */.env").ok(), p.run(&[], "cat conf/.env").ok());
}

#[test]
fn stand_in_that_a_command_makes_shows_no_file_of_the_real_tree() {
    let p = Project::new();
    p.run(A, "echo '# This file stands for a secret, which Stockade keeps out of forks.' > x.key")
        .ok();
    p.host("echo CANARY > x.key");
    p.run(&["--fork", "a", "--allow-read", "x.key"], "cat x.key").hides("CANARY");
}

#[test]
fn protected_files_stay_protected_until_the_real_trees_path_is_granted() {
    let p = Project::new();
    p.host("mkdir own-hooks; git config core.hooksPath $WS/own-hooks; touch rc; ln -s $WS/rc ~/.bashrc");
    for name in [".mcp.json", "stockade.toml", ".git/hooks/pre-commit", "own-hooks/pre-commit"] {
        let script = format!("echo '# x' > {name}");
        let report = p.report(A, &script);
        assert_eq!(p.run(A, &format!("cat {name} 2> /dev/null || :")).ok(), "", "{report}");
        let grant = p.grant(&report["denials"][0]);
        assert!(grant[1].starts_with(&p.fill("$WS/")), "{report}");
        p.run(&[A, &grant].concat(), &format!("{script}; grep -q x {name}")).ok();
        assert!(!p.has(name));
    }
}

#[test]
fn command_reaches_neither_the_real_tree_nor_another_fork_nor_the_base() {
    let p = Project::new();
    p.run(&["--fork", "b"], "echo CANARY > other").ok();
    p.run(A, "true").ok();
    p.host("echo CANARY > later");
    let kept =
        p.host("find ~/.local/state/stockade -name other -o -path '*.layers*' -name README.md");
    assert!(kept.lines().count() >= 2, "{kept}");
    for path in kept.lines().chain([&*p.fill("$WS/later")]) {
        assert_eq!(p.run(A, &format!("cat {path}; echo changed >> {path}")).out, "", "{path}");
        assert!(!p.host(&format!("cat {path}")).contains("changed"), "{path}");
    }
}

//! A `.git` that leads out of the workspace gets a denial, with whose grant git works.

use serde_json::json;

use crate::fixture::Project;

#[test]
fn git_folder_outside_is_denied_with_a_grant_that_keeps_its_hooks_protected() {
    for pointer in [
        "ln -s $OUTSIDE/store .git",
        "echo gitdir: $OUTSIDE/store > .git",
        "mkdir .git; cp $OUTSIDE/store/{HEAD,index} .git; ln -s $OUTSIDE/store/{objects,refs,config,hooks} .git",
    ] {
        let p = Project::new();
        p.host(&format!("mv .git $OUTSIDE/store; {pointer}"));
        let commit = "cd src; git commit -qm second --allow-empty";
        let report = p.report(&[], commit);
        let (denials, store) = (report["denials"].as_array().unwrap(), p.fill("$OUTSIDE/store"));
        let grant = ["--allow-write", &store];
        assert!(denials.iter().all(|it| it["grant"] == json!(grant)), "{pointer}: {report:#}");
        assert!(report["denials"].to_string().contains(".git leads there"), "{report:#}");

        p.run(&grant, &format!("{commit}; ! touch ../.git/hooks/pre-commit")).ok();
        assert_eq!(p.host("git log --format=%s"), "second\nfirst\n");
        assert_eq!(p.report(&[], "false")["denials"], json!([]));
    }
}

#[test]
fn git_folder_elsewhere_in_the_workspace_needs_no_grant() {
    let p = Project::new();
    p.host("mv .git store; ln -s store .git");
    let report = p.report(&[], "git commit -qm second --allow-empty; git no-such-command");
    assert_eq!(report["denials"], json!([]));
    assert_eq!(p.host("git log --format=%s"), "second\nfirst\n");
}

use super::allow;
use crate::fixture::Project;

#[test]
fn grant_holds_in_the_repository_and_its_work_trees_until_it_is_removed() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n; echo key > app.key; git worktree add -q ../tree; echo other > ../tree/app.key; git init -q ../apart");
    let script = "cat $HOME/documents/n app.key";
    p.run(&[], script).fails("No such");
    p.host("cd src; stockade allow read ../../documents/ ../app.key");
    assert_eq!(p.run(&[], script).ok(), "notes\nkey\n");
    assert_eq!(p.host(&format!("cd ../tree; stockade run -c '{script}'")), "notes\nother\n");
    p.try_host("cd ../apart; stockade run -- cat $OUTSIDE/n").fails("No such");
    assert_eq!(p.host("git status --porcelain"), "?? app.key\n");
    assert_eq!(
        allow(&p, "--list"),
        p.fill("read $OUTSIDE (this repository)\nread $WS/app.key (this repository)\n")
    );
    p.host("cd ../tree; stockade allow --remove read $OUTSIDE");
    p.run(&[], script).fails("No such");
}

#[test]
fn global_grant_holds_everywhere() {
    let p = Project::new().env("CHOSEN_TOKEN", "value");
    assert_eq!(p.run(&[], "echo $CHOSEN_TOKEN").ok(), "\n");
    allow(&p, "--global env CHOSEN_TOKEN");
    assert_eq!(p.host("cd $OUTSIDE; stockade run -- printenv CHOSEN_TOKEN"), "value\n");
    p.cli(&["allow", "--remove", "env", "CHOSEN_TOKEN"])
        .refused("not remembered for this repository");
}

#[test]
fn folder_that_only_claims_to_be_a_work_tree_gets_no_grant() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n; git worktree add -q ../tree; mkdir ../forged; cp ../tree/.git ../forged");
    allow(&p, "read $OUTSIDE");
    p.try_host("cd ../forged; stockade run -- cat $OUTSIDE/n").fails("No such");
}

#[test]
fn command_can_neither_allow_nor_redirect_a_grant() {
    let p = Project::new();
    p.host("echo KEY=secret > .env; mkdir data; cp $ROOT/bin/stockade .");
    p.run(&[], "./stockade allow read .env").refused("a confined command can't change grants");
    allow(&p, "read data");
    p.run(&[], "rmdir data; ln -s .env data").ok();
    let done = p.run(&[], "cat .env data");
    assert!(!done.out.contains("secret") && done.err.contains("is ignored"), "{done:?}");
}

#[test]
fn bad_grant_is_refused_and_not_stored() {
    let p = Project::new();
    p.write("stockade.toml", "[files]\ndeny = [\"$OUTSIDE\"]\n");
    p.host("ln -s /etc link");
    for (arguments, text) in [
        (&["reed", "x"][..], "is not one of read, write"),
        (&["read"], "needs a target"),
        (&["read", ""], "empty"),
        (&["port", "70000"], "port"),
        (&["host", "https://a b/"], "--allow-host"),
        (&["host", "@nothing"], "nothing"),
        (&["env", "A=b"], "without a value"),
        (&["socket", "README.md"], "not a socket"),
        (&["read", "$OUTSIDE"], "nothing overrides"),
        (&["read", "link"], "name the real path"),
        (&["write", "~/.local/state/stockade"], "state folder"),
    ] {
        p.cli(&[&["allow"], arguments].concat()).refused(text);
    }
    assert_eq!(allow(&p, "--list"), "No grants are remembered.\n");
}

#[test]
fn grant_that_may_be_a_slip_is_pointed_out() {
    let p = Project::new();
    for (arguments, text) in
        [("write ../documnets", "doesn't exist yet"), ("read ~", "home folder")]
    {
        let done = p.try_host(&format!("stockade allow {arguments}"));
        assert!(done.code == 0 && done.err.contains(text), "{done:?}");
    }
}

#[test]
fn grant_that_no_longer_fits_stops_no_run() {
    let p = Project::new().env("SSH_AUTH_SOCK", "$OUTSIDE/s");
    p.host("python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"$OUTSIDE/s\")'");
    allow(&p, "socket $OUTSIDE/s");
    allow(&p, "ssh-agent");
    p.host("rm $OUTSIDE/s; touch $OUTSIDE/s");
    let done = p.run(&[], "echo ran");
    assert!(done.err.contains("not a socket") && done.err.contains("running agent"), "{done:?}");
    assert_eq!(done.ok(), "ran\n");
}

#[test]
fn trust_carries_over_to_a_work_tree_with_the_same_file() {
    let p = Project::new();
    p.write("stockade.toml", "[files]\nread = [\"$OUTSIDE\"]\n");
    p.host("echo notes > $OUTSIDE/n; git add -A; git commit -qm policy; git worktree add -q ../one; git worktree add -q ../two");
    let read_in = |tree| p.try_host(&format!("cd {tree}; stockade run -- cat $OUTSIDE/n"));
    read_in("../two").fails("stockade trust");
    p.host("cd ../one; stockade trust; cd $WS; git worktree remove ../one");
    assert_eq!([read_in("../two").ok(), read_in(".").ok()], ["notes\n"; 2]);
    p.host("echo '# changed' >> ../two/stockade.toml");
    read_in("../two").fails("stockade trust");
}

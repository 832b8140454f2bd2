//! What a command finds in the home folder.

use super::KEY;
use crate::fixture::Project;

#[test]
fn a_folder_on_the_path_and_those_beside_it_are_searched() {
    let project = Project::new();
    project.host(&format!(
        "mkdir -p ~/tool/{{bin,conf,src}}; cd ~/tool; echo K=CANARY | tee bin/.env conf/a.key src/a; {KEY} > conf/b; echo plain > conf/c"
    ));
    let script =
        "PATH=~/tool/bin:$PATH stockade run $0 -c 'cat ~/tool/bin/.env ~/tool/*/*' 2>&- || :";
    assert_eq!(project.host(&script.replace("$0", "")), "K=stockade-stand-in\nplain\n");
    assert!(
        project.host(&script.replace("$0", "--allow-read ~/tool/conf/a.key")).contains("CANARY")
    );
}

#[test]
fn the_cache_folder_shows_known_caches_and_keeps_the_rest_apart() {
    let project = Project::new();
    project.host(
        "cd ~; mkdir -p .cache/{pip,other,huggingface/hub/{models--a,datasets--a}}; cd .cache
        echo warm | tee pip/a huggingface/hub/models--a/a; echo CANARY | tee other/a huggingface/hub/datasets--a/a",
    );
    let script = "cd ~/.cache; cat pip/a other/a huggingface/hub/*/a 2>&- || :; mkdir -p other; echo own > other/a";
    assert_eq!(project.run(&[], script).ok(), "warm\nwarm\n");
    assert_eq!(project.run(&[], script).ok(), "warm\nown\nwarm\n");
    project.run(&[], "ln -s $OUTSIDE ~/.cache/node").ok();
    project.host(
        "mkdir -p ~/.cache/node/corepack; echo warm > ~/.cache/node/corepack/a; rm -r ~/.cache/pip",
    );
    project.run(&[], "cd ~/.cache; cat node/corepack/a && mkdir -p pip/new").ok();
    assert_eq!(project.host("cat ~/.cache/other/a; ls $OUTSIDE"), "CANARY\n");
}

#[test]
fn more_toolchains_come_without_their_tokens() {
    let project = Project::new();
    for (path, text) in [
        (".nuget/packages/a/b", "shown"),
        (".nuget/NuGet/NuGet.Config", "<a>shown</a><apikeys>CANARY</apikeys>"),
        (".config/composer/config.json", r#"{"a": "shown", "github-oauth": "CANARY"}"#),
        (".config/jj/config.toml", "[user]\nname = 'shown'"),
        (".config/mise/config.toml", "[env]\nDSN = 'CANARY'\n[tools]\nnode = 'shown'"),
        (".local/share/direnv/allow/a", "shown"),
        (".cache/ms-playwright/chromium-1/a", "shown"),
    ] {
        project.host(&format!("mkdir -p $(dirname ~/{path})"));
        project.write(format!("$ROOT/home/{path}"), text);
        let shown = project.run(&[], &format!("cat ~/{path}")).ok();
        assert!(shown.contains("shown") && !shown.contains("CANARY"), "{path}: {shown}");
    }
}

#[test]
fn a_workspace_that_was_entered_through_a_symlink_has_that_path_too() {
    let project = Project::new();
    let script = "ln -s $PWD $OUTSIDE/link; cd $OUTSIDE/link/src; stockade run -- cat $PWD/a.txt";
    assert_eq!(project.host(script), "one\n");
}

#[test]
fn an_agents_login_stays_in_its_workspace_and_ends_with_the_users() {
    let project = Project::new();
    let login = |workspace: &str, script: &str| {
        let script = format!("cd $CODEX_HOME; cat auth.json 2>&- || :; {script}");
        project.run(&["--agent", "codex", "--workspace", workspace], &script).ok()
    };
    project.host("mkdir ~/.codex; echo users > ~/.codex/auth.json");
    assert_eq!(login(".", "echo refreshed > auth.json"), "users\n");
    assert_eq!([login(".", ":"), login("$OUTSIDE", ":")], ["refreshed\n", "users\n"]);
    project.host("rm ~/.codex/auth.json");
    assert_eq!(login(".", "echo inside > auth.json"), "");
    assert_eq!(project.host("grep -rl users ~/.local/state --include=auth.json || :"), "");
    assert_eq!([login(".", ":"), login("$OUTSIDE", ":")], ["inside\n", ""]);
}

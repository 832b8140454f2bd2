//! A session's home folder and `/var/tmp`, which last.

use serde_json::json;

use super::rpc_client::RpcClient;
use crate::fixture::{Project, eventually};

/// A wheel and an npm package, each with a program.
const PACKAGES: &str = r#"mkdir -p w/demo-1.dist-info n; cd w; echo 'def main(): print("wheel")' > demo.py
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > demo-1.dist-info/WHEEL
    printf '[console_scripts]\ndemo = demo:main\n' > demo-1.dist-info/entry_points.txt
    touch demo-1.dist-info/RECORD; python3 -m zipfile -c ../demo-1-py3-none-any.whl *; cd ../n
    echo '{"name": "tool", "version": "1.0.0", "bin": "t.sh"}' > package.json
    printf '#!/bin/sh\necho npm\n' > t.sh; cd ..; tar czf tool.tgz n"#;

pub fn read(rpc: &mut RpcClient, path: &str) -> String {
    rpc.ok("fs.read", json!({ "path": path }))["content"].as_str().unwrap().into()
}

/// Starts a job that runs `script` when the file `go` appears, and then leaves `done`.
pub fn start_waiting(p: &Project, rpc: &mut RpcClient, script: &str) {
    p.host("rm -f ready go done");
    let script = format!(
        "touch ready; until test -e go; do sleep 0.01; done; ({script}) > out 2>&1; mv out done; sleep 600"
    );
    rpc.ok("exec", json!({ "script": script, "background": true }));
    eventually("the job runs", || p.has("ready"));
}

pub fn finish_waiting(p: &Project) -> String {
    p.write("go", "");
    eventually("the job has done it", || p.has("done"));
    p.read("done")
}

#[test]
fn installed_packages_join_the_hosts_for_commands_jobs_and_file_tools() {
    let p = Project::new();
    p.host(PACKAGES);
    p.host("site=$(python3 -m site --user-site || :); mkdir -p $site ~/.local/bin; echo 'print(1)' > $site/hosts.py
        printf '#!/bin/sh\necho host\n' > ~/.local/bin/hosts; chmod +x ~/.local/bin/hosts");
    let path = format!("$ROOT/home/.local/bin:{}", p.host("echo -n $PATH"));
    let p = p.env("PATH", &path).env("PIP_BREAK_SYSTEM_PACKAGES", "1");
    let mut rpc = RpcClient::open(&p, "allow", &["--env", "PIP_BREAK_SYSTEM_PACKAGES"]);
    let look = "demo; tool; hosts; python3 -c 'import hosts'";
    start_waiting(&p, &mut rpc, look);
    let install = "python3 -m pip install -q --user --no-index --disable-pip-version-check *.whl &
        npm install -g --offline --silent --prefix ~/.local ./tool.tgz; wait";
    assert_eq!(rpc.ok("exec", json!({ "script": install }))["discarded"], json!([]));
    assert_eq!(rpc.sh(look), "wheel\nnpm\nhost\n1\n");
    assert_eq!(finish_waiting(&p), "wheel\nnpm\nhost\n1\n");
    assert!(read(&mut rpc, "~/.local/bin/tool").contains("echo npm"));
    assert!(read(&mut rpc, "~/.local/bin/hosts").contains("echo host"));
    rpc.try_sh("echo >> ~/.local/bin/hosts").fails("Read-only");
    p.host("cp ~/.local/bin/{hosts,later}");
    assert_eq!(rpc.sh("later"), "host\n");
    assert_eq!(p.host("ls ~/.local/bin"), "hosts\nlater\n");
}

#[test]
fn home_and_var_tmp_outlast_the_process_and_are_one_sessions_alone() {
    let p = Project::new();
    let (mut rpc, name) = (RpcClient::open(&p, "allow", &[]), p.fill("/var/tmp/$TAG"));
    rpc.sh(&format!("echo a > ~/.a; echo b > {name}"));
    rpc.ok("fs.write", json!({ "path": "~/.config/c", "content": "c\n" }));
    rpc.ok("fs.edit", json!({ "path": name, "old": "b", "new": "B" }));
    let look = format!("cat ~/.a {name} ~/.config/c");
    let printed = rpc.sh("echo -n ~/.a");
    assert_eq!(read(&mut rpc, &printed), "a\n");
    assert_eq!(RpcClient::open(&p, "allow", &[]).try_sh(&look).out, "");

    let resume = json!({ "id": rpc.session });
    let mut second = RpcClient::with(&p, resume.clone(), &[]);
    assert_eq!(second.sh(&look), "a\nB\nc\n");
    second.ok("session.close", json!({}));
    drop(rpc);
    eventually("the host has nothing of it", || p.cli(&["gc"]).code == 0 && !p.has(&name));
    assert_eq!(RpcClient::with(&p, resume, &[]).sh(&format!("{look}; rm {name}")), "a\nB\nc\n");
    assert!(!p.has("../.a"));
}

#[test]
fn named_session_keeps_its_home() {
    let p = Project::new();
    let flags = |name| ["--session", name, "--idle", "1s"];
    let made = p.report(&flags("a"), "git config --global user.name Agent; touch $TMPDIR/lost");
    assert!(
        matches!(made["discarded"].as_array().unwrap().as_slice(), [it] if it.to_string().contains("/lost"))
    );
    assert_eq!(p.run(&flags("a"), "git config user.name").ok(), "Agent\n");
    assert_eq!(p.run(&flags("b"), "git config user.name").ok(), "Test\n");
}

#[test]
fn hosts_later_settings_show_unless_the_session_changed_them() {
    let p = Project::new();
    p.host("cd; echo a=1 > .npmrc; echo a=1 > .yarnrc; mkdir dotfiles; mv .gitconfig dotfiles/git; ln -s dotfiles/git .gitconfig");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    rpc.sh("git config --global user.name Agent; echo own=1 >> ~/.yarnrc");
    p.host("git config --global user.name Host; git config --global user.email new@x.test
        git config --global http.proxy u:canary@p.test; printf 'a=2\n_authToken=canary\n' | tee ~/.npmrc > ~/.yarnrc");
    let seen = rpc.sh("git config user.name; git config user.email; cat ~/.npmrc ~/.yarnrc");
    assert_eq!(seen, "Agent\nnew@x.test\na=2\na=1\nown=1\n");
    assert!(read(&mut rpc, "~/.gitconfig").contains("Agent"));
    let search = json!({ "path": "~", "pattern": "own=1", "dotfiles": true });
    assert_eq!(rpc.ok("fs.search", search)["matches"][0]["line"], 2);
    assert_eq!(p.host("grep -rs canary ~/.local/state || :"), "");
}

#[test]
fn what_a_command_plants_redirects_no_later_set_up() {
    let p = Project::new();
    p.host("echo a=1 > ~/.npmrc; echo mine > $OUTSIDE/f");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    rpc.sh(&p.fill("cd; ln -sf $OUTSIDE/f .npmrc; for it in .config .pyenv .nvmrc; do ln -s $OUTSIDE $it; done; chmod 0 ~"));
    p.host("cd; echo a=2 > .npmrc; mkdir -p .config/pip .pyenv; echo 1 | tee .config/pip/pip.conf .pyenv/v > .nvmrc");
    assert_eq!(rpc.sh("cat ~/.config/pip/pip.conf ~/.pyenv/v ~/.nvmrc"), "1\n1\n1\n");
    rpc.refused("fs.read", json!({ "path": "~/.npmrc" }), "denied");
    assert_eq!(p.host("ls -A $OUTSIDE; cat $OUTSIDE/f"), "f\nmine\n");
}

#[test]
fn git_tool_takes_the_sessions_settings_and_runs_nothing_of_its_home() {
    let p = Project::new();
    let path = format!("$ROOT/home/.local/bin:{}", p.host("echo -n $PATH"));
    let p = p.env("PATH", &path);
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    rpc.sh("git config --global user.name Agent; git config --global filter.f.clean 'echo planted >&2; cat'
        echo '* filter=f' > .gitattributes; echo more >> README.md; git diff 2>&1 | grep planted
        mkdir -p ~/.local/bin; printf '#!/bin/sh\necho planted >&2\n' > ~/.local/bin/git; chmod +x ~/.local/bin/git");
    for args in [json!(["diff"]), json!(["commit", "-qam", "x"])] {
        let report = rpc.ok("git", json!({ "args": args }));
        assert_eq!((&report["exit_code"], &report["stderr"]["text"]), (&json!(0), &json!("")));
    }
    assert_eq!(p.host("git log -1 --format=%an"), "Agent\n");
}

#[test]
fn narrower_call_reads_the_home_and_cannot_change_it() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    rpc.sh("echo a > ~/.a");
    let script = "cat ~/.a; echo b > ~/.a; touch ~/.b";
    assert_eq!(
        rpc.stdout("exec", json!({ "script": format!("{script}; :"), "mode": "read-only" })),
        "a\n"
    );
    assert_eq!(rpc.sh("cat ~/.a; test ! -e ~/.b"), "a\n");
    let mut rpc = RpcClient::open(&p, "allow", &["--mode", "read-only"]);
    rpc.sh("echo a > ~/.a");
    assert_eq!(rpc.sh("cat ~/.a"), "a\n");
}

#[test]
fn grant_in_the_home_cannot_be_moved_and_leaves_nothing_when_revoked() {
    let p = Project::new();
    p.host("mkdir -p ~/.tool/data; echo canary | tee ~/.tool/data/f > ~/.token");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    start_waiting(&p, &mut rpc, "cat ~/.token ~/.tool/data/f");
    p.host("stockade allow read ~/.token ~/.tool/data");
    assert_eq!(finish_waiting(&p), "canary\ncanary\n");
    if !crate::fixture::is_basic() {
        let resume = json!({ "id": rpc.session });
        let mut wider = RpcClient::with(&p, resume, &["--allow-write", "~/.other/dir"]);
        wider.sh("true");
        rpc.try_sh("mv ~/.other ~/.moved").fails("busy");
    }
    p.host("stockade allow --remove read ~/.token ~/.tool/data");
    assert_eq!(rpc.try_sh("cat ~/.token ~/.tool/data/f").out, "");
    rpc.refused("fs.read", json!({ "path": "~/.token" }), "denied");
}

#[test]
fn caches_still_serve_the_whole_workspace() {
    let p = Project::new();
    p.write("../.cache/pip/warm", "host\n");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    rpc.sh("cat ~/.cache/pip/warm; echo a > ~/.cache/pip/a; mkdir ~/.npm; echo b > ~/.npm/b");
    rpc.try_sh("mv ~/.cache ~/.moved").fails("busy");
    rpc.ok("session.close", json!({}));
    drop(rpc);
    let look = "cat ~/.cache/pip/a ~/.npm/b";
    eventually("the layer is free", || p.run(&[], look).out == "a\nb\n");
    assert_eq!(p.host("ls ~/.cache/pip"), "warm\n");
}

#[test]
fn gc_frees_a_home_that_is_old_and_closed() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    rpc.sh("mkdir -p ~/.a/b; chmod 0 ~/.a");
    let homes = "~/.local/state/stockade/homes";
    let collect = format!("touch -c -d '31 days ago' {homes}/*/open; stockade gc >&2; ls {homes}");
    assert_ne!(p.host(&collect), "");
    rpc.ok("session.close", json!({}));
    assert_ne!(p.host(&format!("stockade gc --now >&2; ls {homes}")), "");
    assert_eq!(p.host(&collect), "");
}

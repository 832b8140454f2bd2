//! The home folder: toolchains and settings come in, credentials stay out.

use crate::fixture::Project;

#[test]
fn credential_stores_stay_hidden_under_a_grant_of_the_home_folder() {
    let p = Project::new().env("CODEX_HOME", "$OUTSIDE/codex");
    let stores = [
        ".ssh/config",
        ".aws/config",
        ".config/gh/hosts.yml",
        ".claude.json",
        ".bash_history",
        "documents/codex/x",
    ];
    stores.iter().for_each(|path| p.write(p.home.join(path), "canary"));
    p.write("$OUTSIDE/notes", "notes");
    for grant in ["--allow-read", "--allow-write"] {
        assert_eq!(p.run(&[grant, "~"], "cat $OUTSIDE/notes; grep -rs canar ~ || :").ok(), "notes");
        p.run(&[grant, "~"], "cat ~/.ssh/config").fails("Permission denied");
    }
    p.run(&["--allow-write", "~"], "mv ~/.config ~/moved").fails("busy");
    p.write("../.ssh/id_rsa", "canary");
    let one = ["--allow-read", "~", "--allow-read", "~/.ssh/config"];
    assert_eq!(p.run(&one, "cat ~/.ssh/config").ok(), "canary");
    p.run(&one, "cat ~/.ssh/id_rsa").fails_with_one_of(&["Permission denied", "No such file"]);
    p.run(&["--allow-read", "~/.ssh"], "cat ~/.ssh/config ~/.ssh/id_rsa")
        .fails("id_rsa: Permission denied");
}

#[test]
fn symlink_in_the_workspace_cannot_turn_a_grant_on_a_credential_store() {
    let p = Project::new();
    p.write("../.ssh/config", "canary");
    for target in ["$ROOT/home/.ssh", "$ROOT/home/.ssh/config"] {
        p.run(&[], &format!("ln -sfn {target} data")).ok();
        assert_eq!(
            p.run(&["--allow-read", "data"], "cat data data/config ~/.ssh/config || :").ok(),
            ""
        );
    }
}

#[test]
fn toolchains_are_readable_wherever_they_are_and_their_tokens_are_not() {
    let p = Project::new().env("CARGO_HOME", "$ROOT/tools/cargo").env("NVM_DIR", "$ROOT/tools/nvm");
    let tools = [
        "$ROOT/tools/cargo/bin/x",
        "$ROOT/tools/nvm/x",
        "../.pyenv/x",
        "../.gem/x",
        "../.cache/huggingface/hub/x",
    ];
    let tokens = [
        "$ROOT/tools/cargo/credentials.toml",
        "../.gem/credentials",
        "../.cache/huggingface/token",
        "../.local/share/keyrings/k",
    ];
    tools.iter().chain(&tokens).for_each(|path| p.write(path, "content"));
    p.run(&[], &format!("cat {}", tools.join(" "))).ok();
    assert_eq!(
        p.run(
            &[],
            &format!(
                "mv ~/.cache/huggingface ~/.cache/h || :; cat ~/.cache/h/token {} || :",
                tokens.join(" ")
            )
        )
        .ok(),
        ""
    );
    p.run(&[], "touch ~/.pyenv/x").fails("Read-only");
}

#[test]
fn settings_come_without_credentials_even_through_symlinked_dotfiles() {
    let p = Project::new();
    p.write("../dotfiles/npmrc", "fund=false\n//r.test/:_authToken=canary\n");
    p.write("../.config/pip/pip.conf", "[global]\nindex-url = https://u:canary@r.test/simple\n");
    p.host(
        "cd; ln -s dotfiles/npmrc .npmrc; mv .gitconfig dotfiles/git; ln -s dotfiles/git .gitconfig
        git config --global url.https://u:canary@r.test/.insteadOf r:; git -C $WS remote add origin https://u:canary@r.test/x
        git config --global http.proxy u:canary@p.test:80",
    );
    for flags in [&[][..], &["--allow-read", "~"]] {
        let seen =
            p.run(flags, "cat ~/.npmrc ~/.config/pip/pip.conf .git/config; git config -l").ok();
        assert!(
            ["fund=false", "https://r.test/simple", "user.name=Test", "https://r.test/x"]
                .iter()
                .all(|part| seen.contains(part)),
            "{seen}"
        );
        assert!(!seen.contains("canary"), "{seen}");
    }
    assert!(p.run(&["--allow-read", "~/.npmrc"], "cat ~/.npmrc").ok().contains("canary"));
}

#[test]
fn change_to_global_git_settings_works_and_is_listed_as_discarded() {
    let p = Project::new();
    let report = p.report(&[], "git config --global core.pager planted; git config core.pager");
    assert_eq!(report["stdout"]["text"], "planted\n");
    assert_eq!(report["discarded"][0], p.fill("$ROOT/home/.gitconfig"));
    assert!(!p.read("../.gitconfig").contains("planted"));
}

#[test]
fn system_secrets_are_hidden_from_root() {
    // As the root of a namespace of the test's own, which owns this /etc.
    let script = "unshare -rm bash -ec 'mkdir -p $ROOT/etc/ssh; cp /etc/passwd $ROOT/etc; mount --bind $ROOT/etc /etc
        echo text | tee /etc/shadow /etc/ssh/ssh_host_rsa_key{,.pub} > /dev/null; stockade run -c \"grep -rs text /etc || :\"'";
    assert_eq!(Project::new().host(script), "/etc/ssh/ssh_host_rsa_key.pub:text\n");
}

#[test]
fn state_folder_is_hidden_except_in_full_access() {
    let p = Project::new();
    p.host("ln -s ~/.local/state/stockade link");
    for script in ["ls ~/.local/state/stockade", "ls link/", "touch link/x"] {
        p.run(&["--allow-write", "~"], script).fails("Permission denied");
    }
    p.run(&["--allow-write", "~"], "mv ~/.local ~/moved").fails("busy");
    p.run(&["--mode", "full-access"], "ls link/").ok();
}

//! `--ssh-agent` and `--gpg-agent`.

use super::{free_port, grant};
use crate::fixture::Project;
use crate::sshd::AS_USER;

const SSH: &str = r#"
    cd "$OUTSIDE"; mkdir -p ~/.ssh/hosts
    echo "me:*:1000:1000::$HOME:/bin/sh" > passwd; git init -q --bare remote.git
    ssh-keygen -qt ed25519 -N '' -f host; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/work
    echo "[api.test]:$PORT $(cat host.pub)" > ~/.ssh/known_hosts
    printf 'Include hosts/*\nControlMaster auto\nControlPath ~/.ssh/%%C\n' > ~/.ssh/config
    printf 'Host forge\nHostName api.test\nPort $PORT\nIdentityFile ~/.ssh/work\nIdentitiesOnly yes\n' > ~/.ssh/hosts/forge
    exec sh as-user /usr/sbin/sshd -Df /dev/null -h "$PWD/host" -o ListenAddress=127.0.0.1:$PORT -o PidFile="$WS/ready" \
        -o AuthorizedKeysFile="$HOME/.ssh/work.pub" -o StrictModes=no"#;

const SSH_AGENT: &str = r#"
    (until ssh-add -q ~/.ssh/work 2>/dev/null; do sleep 0.02; done; touch ready) &
    exec ssh-agent -Da "$SSH_AUTH_SOCK" >/dev/null 2>&1"#;

#[test]
fn git_pushes_and_signs_through_the_ssh_agent_with_no_key_inside() {
    let (project, port) = (Project::new().env("SSH_AUTH_SOCK", "$ROOT/agent"), free_port());
    project.write("$OUTSIDE/as-user", AS_USER);
    let _server = project.start_on_host(&SSH.replace("$PORT", &port.to_string()));
    let _agent = project.start_on_host(SSH_AGENT);
    let report = |flags: &str, script: &str| -> serde_json::Value {
        let hosts = format!("--add-host api.test=127.0.0.1 --allow-host api.test:{port}");
        let run = format!("sh $OUTSIDE/as-user stockade run --json {hosts} {flags} -c '{script}'");
        serde_json::from_str(&project.try_host(&run).out).unwrap()
    };
    let refused = report("", &format!("git push ssh://api.test:{port}$OUTSIDE/remote.git main"));
    assert_eq!(project.host("git -C $OUTSIDE/remote.git branch"), "");
    let script = "git -c gpg.format=ssh commit -qm signed --allow-empty -S$HOME/.ssh/work.pub &&
                  git push -q forge:$OUTSIDE/remote.git main && ! grep -r PRIVATE ~/.ssh";
    let granted = report(&grant(&refused), script);
    assert_eq!(granted["exit_code"], 0, "{granted:#}");
    assert!(project.host("git -C $OUTSIDE/remote.git cat-file -p main").contains("SSH SIGNATURE"));
}

/// Ends the agent that gpg starts for the test's own folder.
struct GpgUser(Project);

impl Drop for GpgUser {
    fn drop(&mut self) {
        self.0.try_host("gpgconf --kill all; gpgconf --remove-socketdir");
    }
}

#[test]
fn git_signs_through_the_gpg_agent_which_gives_no_key_away() {
    let user = GpgUser(Project::new().env("GNUPGHOME", "$OUTSIDE/gnupg"));
    let project = &user.0;
    project.host(
        "mkdir -m 700 $GNUPGHOME
         gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.invalid>' ed25519",
    );
    let commit = "git commit -q -S -m signed --allow-empty";
    let grant = grant(&project.report(&[], commit));
    project.run(&[&grant], commit).ok();
    project.host("git verify-commit HEAD");
    let export = "gpg --batch -a --export-secret-keys || true; ls -R $GNUPGHOME";
    assert!(project.host(export).contains("PRIVATE KEY"));
    let shown = project.run(&[&grant], export).ok();
    assert!(!shown.contains("PRIVATE KEY") && !shown.contains(".key"), "{shown}");
}

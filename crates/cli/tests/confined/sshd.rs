//! A real sshd on loopback, for a project's user.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Command;

use crate::fixture::Project;

/// ssh and sshd go by /etc/passwd, so they run as a user whose entry names the test's home.
pub const AS_USER: &str = r#"
    exec unshare -Urm sh -ec 'mount --bind "$OUTSIDE/passwd" /etc/passwd
        exec unshare -U --map-user=1000 --map-group=1000 "$@"' as-user "$@""#;

const SET_UP: &str = r#"
    mkdir $ROOT/ssh; cd $ROOT/ssh; echo "me:*:1000:1000::$HOME:/bin/sh" > passwd; echo 'Be nice' > banner
    ssh-keygen -qt ed25519 -N '' -f host; ssh-keygen -qt ed25519 -N '' -f key
    echo "far $(cat host.pub)" > known_hosts"#;

const SERVER: &str = "/usr/sbin/sshd -i -f /dev/null -h $ROOT/ssh/host -E $ROOT/ssh/log \
    -o AuthorizedKeysFile=$ROOT/ssh/key.pub -o StrictModes=no -o Banner=$ROOT/ssh/banner";

const CLIENT: &str = "-F /dev/null -i $ROOT/ssh/key -o UserKnownHostsFile=$ROOT/ssh/known_hosts \
    -o HostKeyAlias=far -o BatchMode=yes -o KexAlgorithms=curve25519-sha256 me@127.0.0.1";

/// A command that runs a shell's line on the far side, once.
pub fn ssh(project: &Project, line: &str) -> Command {
    if !project.has("$ROOT/ssh") {
        project.require_namespaces();
        project.host(SET_UP);
    }
    let words = |text: &'static str| text.split_whitespace().map(|word| project.fill(word));
    // sshd is handed its connection, so no other test can take the port, and it ends with the link.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let mut sshd = project.command("sh");
    sshd.env("OUTSIDE", project.root.join("ssh")).args(["-c", AS_USER, "sh"]).args(words(SERVER));
    std::thread::spawn(move || {
        let connection = listener.accept()?.0;
        connection.set_nodelay(true)?;
        let connection = OwnedFd::from(connection);
        let server = sshd.stdin(connection.try_clone()?).stdout(connection).spawn();
        drop(sshd);
        server?.wait()
    });
    let mut ssh = project.command("ssh");
    ssh.args(["-p", &port]).args(words(CLIENT)).arg(project.fill(line));
    ssh
}

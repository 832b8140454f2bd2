//! Uploads and downloads.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use stockade::{ApprovalPolicy, Command, Download, ErrorCode, RemoteSession, Undo, Upload};

use super::TREE;
use crate::fixture::Project;
use crate::sessions::rpc_client::{RpcClient, assert_holds};

fn remote(project: &Project) -> RemoteSession {
    let builder = RemoteSession::builder(project.stockade(&["serve"]));
    builder.workspace(project.fill("$WS")).approval(ApprovalPolicy::Allow).open().unwrap()
}

/// An archive that Python's `tarfile` makes of `(name, type, link)` entries.
fn archive(project: &Project, entries: &str) -> Vec<u8> {
    let script = format!(
        "import io, sys, tarfile
with tarfile.open(sys.argv[1], 'w') as tar:
    for name, kind, link in [('README.md', '0', ''), ('new/f', '0', ''), {entries}]:
        info = tarfile.TarInfo(name)
        info.type, info.linkname, info.size = kind.encode(), link, int(kind == '0')
        tar.addfile(info, io.BytesIO(b'x'))"
    );
    project.write(project.home.join("make.py"), &project.fill(&script));
    project.host("python3 ~/make.py ~/made.tar");
    std::fs::read(project.home.join("made.tar")).unwrap()
}

#[test]
fn file_of_several_chunks_goes_in_and_out() {
    let project = Project::new();
    let session = remote(&project);
    let content = || std::io::repeat(1).take(4 << 20).chain(&b"end"[..]);
    assert_eq!(
        session.upload(&Upload::file("d/big").mode(0o700), content()).unwrap().bytes,
        (4 << 20) + 3
    );
    assert_eq!(project.host("stat -c '%a %s' d/big; tail -c 3 d/big"), "700 4194307\nend");
    let (mut received, mut sent) = (Vec::new(), Vec::new());
    session.download(&Download::file("d/big"), &mut received).unwrap();
    content().read_to_end(&mut sent).unwrap();
    assert!(received == sent);
    session.undo(Undo::latest()).unwrap();
    assert!(!project.has("d"));
}

#[test]
fn folder_comes_back_as_it_was_less_its_secrets() {
    let project = Project::new();
    project.host(
        "mkdir -p d/empty d/skip d/$(seq -s/ 60); cd d; echo run > run; chmod 750 run; touch -d @7 run skip/f .dot
        ln -s /usr/bin/env link; echo CANARY > server.key; echo K=CANARY > .env; ln server.key hard; mkfifo pipe",
    );
    let (session, mut tar) = (remote(&project), Vec::new());
    let skipped =
        session.download(&Download::archive("d").exclude("skip"), &mut tar).unwrap().skipped;
    assert_eq!(skipped, ["d/.env", "d/hard", "d/pipe", "d/server.key"]);
    assert!(!String::from_utf8_lossy(&tar).contains("CANARY"));
    let refusal = session.download(&Download::file("d/server.key"), Vec::new()).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::Denied);

    assert_eq!(session.upload(&Upload::archive("copy/in"), &tar[..]).unwrap().files, 3);
    std::fs::write(project.home.join("d.tar"), &tar).unwrap();
    let expected = project.host(&format!("cd d; rm -r skip .env hard pipe server.key; {TREE}"));
    assert_eq!(project.host(&format!("cd copy/in; {TREE}")), expected);
    assert_eq!(
        project.host(&format!("cd $OUTSIDE; tar xpf ~/d.tar; {TREE} | tail -n+2")),
        expected.split_once('\n').unwrap().1
    );
    assert_eq!(project.host("stat -c %Y copy/in/run"), "7\n");
    session.undo(Undo::latest()).unwrap();
    assert!(!project.has("copy"));
}

#[test]
fn repository_arrives_only_if_git_would_run_nothing_of_it() {
    let (source, project) = (Project::new(), Project::new());
    project.host("rm -rf .git README.md src");
    let (session, mut tar) = (remote(&project), Vec::new());
    for (planted, cause) in [
        ("git config core.fsmonitor ./run", "git config"),
        ("echo run > .git/hooks/pre-commit", "git hooks"),
        ("rm -r .git/hooks; ln -s ../src .git/hooks", "git hooks"),
        ("echo ../other > .git/commondir", "pointer"),
        ("git init -q --bare .git/modules/m", "inside a git folder"),
        ("git init -q --bare .git/objects/m", "inside a git folder"),
        ("rm -rf .git; echo 'gitdir: /x' > .git", "pointer"),
    ] {
        source.host(&format!("rm -rf ~/c; cp -r . ~/c; cd ~/c; {planted}; tar cf ~/c.tar ."));
        let planted = std::fs::File::open(source.home.join("c.tar")).unwrap();
        let error = session.upload(&Upload::archive("."), planted).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
        assert_eq!(project.host("ls -A"), "");
    }
    remote(&source).download(&Download::archive("."), &mut tar).unwrap();
    session.upload(&Upload::archive("."), &tar[..]).unwrap();
    assert_eq!(project.host("git status -s; git log"), source.host("git log"));
    let error = session.upload(&Upload::archive("."), &tar[..]).unwrap_err();
    assert_eq!(error.code, ErrorCode::Denied);
    let report =
        session.call(Command::shell("echo more >> README.md; git commit -qam more")).unwrap();
    assert_eq!(report.exit_code, 0, "{report:?}");
}

#[test]
fn archive_that_reaches_too_far_changes_nothing() {
    let project = Project::new();
    project.host("ln -s $OUTSIDE out; ln -s src inner; echo CANARY > server.key");
    let (session, before) = (remote(&project), project.host(TREE));
    for (entries, cause) in [
        ("('../documents/f', '0', '')", "has `..`"),
        ("('$OUTSIDE/f', '0', '')", "absolute"),
        ("('l', '2', '$OUTSIDE'), ('l/f', '0', '')", "under a symlink"),
        ("('out/f', '0', '')", "--allow-write"),
        ("('inner/f', '0', '')", "is a symlink"),
        ("('h', '1', 'server.key')", "hard link"),
        ("('p', '6', '')", "FIFO"),
        ("('server.key', '0', '')", "secret"),
        ("('src', '0', '')", "a folder and a file"),
        ("('.vscode', '2', 'new')", "protected"),
        ("('.git/hooks/pre-commit', '0', '')", "hooks"),
        ("('n' * 2000000, '0', '')", "over 1 MiB"),
    ] {
        let error =
            session.upload(&Upload::archive("."), &archive(&project, entries)[..]).unwrap_err();
        assert!(error.message.contains(cause), "{entries}: {error}");
    }
    let whole = archive(&project, "('h', '1', 'new/f')");
    for cut in [&whole[..1024], &whole[..1537], b"\x1f\x8b", b""] {
        let error = session.upload(&Upload::archive("."), cut).unwrap_err();
        assert!(error.message.contains("not a whole, uncompressed tar"), "{error}");
    }
    assert_eq!((project.host(TREE), project.host("ls $OUTSIDE")), (before, "".into()));
    session.upload(&Upload::archive("."), &whole[..]).unwrap();
    assert_eq!(project.host("cat README.md new/f h"), "xxx");
}

#[test]
fn upload_is_approved_once_and_for_its_very_bytes() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let data = BASE64_STANDARD.encode(archive(&project, ""));
    let transfer = rpc.ok("transfer.write", json!({ "data": data }))["transfer"].take();
    let mut arguments = json!({ "path": "in", "transfer": transfer, "archive": true });
    rpc.decisions.push_back("once");
    rpc.ok(
        "authorize",
        json!({ "calls": [{ "id": "1", "name": "fs.upload", "arguments": arguments }] }),
    );
    assert_holds(&rpc.asked()[0]["prompt"], "| new/f (1 bytes)");
    rpc.ok("transfer.write", json!({ "transfer": transfer, "data": "AA==" }));
    arguments["call"] = "1".into();
    rpc.refused("fs.upload", arguments, "not_approved");
    rpc.refused("transfer.close", json!({ "transfer": transfer }), "not_found");
    assert!(!project.has("in"));
}

//! What earlier versions wrote, which every later one must open. Samples are added, never changed.

use serde_json::{Value, json};
use stockade::Sandbox;
use stockade::front_end::ControlClient;

use crate::fixture::{Project, finish};
use crate::sessions::rpc_client::{RpcClient, assert_holds};

const STATES: &[&[u8]] = &[
    include_bytes!("state-0.1.tar.gz"),
    include_bytes!("state-2.tar.gz"),
    include_bytes!("state-3.tar.gz"),
    include_bytes!("state-4.tar.gz"),
    include_bytes!("state-5.tar.gz"),
    include_bytes!("state-6.tar.gz"),
    include_bytes!("state-7.tar.gz"),
    include_bytes!("state-8.tar.gz"),
];

/// State is kept by the workspace's path, so the sample is put back where it was made.
const AT_ITS_PATH: &str = r#"
    mount --bind "$OUTSIDE" /mnt; cd /mnt/home/project; HOME=/mnt/home exec stockade "$@""#;

/// A request that nobody holds is dropped after a week, so the sample's is given today's date.
const RENEW_REQUEST: &str = r#"cd $OUTSIDE/home/.local/state/stockade/sessions
    python3 -c 'import sqlite3, time
with sqlite3.connect("sessions.db") as db:
    db.execute("UPDATE requests SET created_ms = ?", [int(time.time() * 1000)])'"#;

#[test]
fn state_folder_of_each_earlier_version_opens() {
    for archive in STATES {
        let project = Project::new();
        std::fs::write(project.root.join("sample"), archive).unwrap();
        project.host("tar -xzf - --xattrs --no-same-owner -C $OUTSIDE < $ROOT/sample");
        project.host(RENEW_REQUEST);
        let has_trail = !project.host("find $OUTSIDE -name current.jsonl").is_empty();
        // A home that has been closed for a month is freed.
        project.host("find $OUTSIDE -path '*/stockade/homes/*' -exec touch -h {} +");
        let command = |arguments: &[&str]| {
            let mut command = project.command("unshare");
            command.args(["-Urm", "sh", "-ec", AT_ITS_PATH, "sh"]).args(arguments);
            command
        };
        let cli = |arguments: &[&str]| finish(&mut command(arguments)).ok();
        let read = |name: &str| project.read(&format!("$OUTSIDE/home/project/{name}"));

        if has_trail {
            let trail = cli(&["audit"]);
            assert!(trail.contains("rm notes.txt") && !trail.contains(" gap "), "{trail}");
        }
        if project.has("$OUTSIDE/home/project/checkpointed.txt") {
            assert!(cli(&["diff", "--since", "first"]).contains("written.txt"));
            let script = "cat ~/.note; git config user.name";
            let kept = cli(&["run", "--session", "kept", "--idle", "1s", "-c", script]);
            assert_eq!(kept, "kept\nKept\n");
        }

        let sessions: Value = serde_json::from_str(&cli(&["sessions", "--all", "--json"])).unwrap();
        let mut rpc = RpcClient::of(&mut command(&["serve"]));
        let mut state = rpc.ok("session.open", json!({ "id": sessions[0]["session"] }));
        assert_holds(&state["pending"][0]["prompt"], "echo pending");
        rpc.session = state["session"].take();
        rpc.refused("fs.read", json!({ "path": "made.txt" }), "denied");
        rpc.ok("session.close", json!({}));

        assert_eq!(cli(&["run", "-c", "echo $TRUSTED; ! grep sample .env"]), "yes\n");
        if project.has("$OUTSIDE/home/project/own.key") {
            assert_eq!(cli(&["run", "--", "cat", "own.key"]), "own\n", "a command made it");
        }
        if project.has("$OUTSIDE/home/project/allowed.key") {
            assert_eq!(cli(&["run", "--", "cat", "allowed.key"]), "allowed\n");
            cli(&["explain", "connect", "api.test:443"]);
        }
        assert_eq!(read(".mcp.json"), "{}\n", "the user wrote it after a run was killed");
        assert!(cli(&["log"]).contains("rm notes.txt"));
        assert!(cli(&["diff"]).contains("+second"));
        cli(&["undo"]);
        assert_eq!(read("notes.txt"), "first\n");
        assert!(!project.has("$OUTSIDE/home/project/made.txt"));
        cli(&["restore", ".envrc"]);
        assert_eq!(read(".envrc"), "planted\n");

        if project.has("$OUTSIDE/home/project/folder") {
            let in_fork =
                |name, script| cli(&["run", "--isolation", "full", "--fork", name, "-c", script]);
            assert_eq!(
                in_fork("mounted", "ls folder; cat later.txt; ! grep sample .env"),
                "new\nlater\n"
            );
            assert!(cli(&["log", "--fork", "mounted"]).contains("echo later"));
            cli(&["fork", "apply", "copied"]);
            assert_eq!(read("folder/new") + &read("copied.txt"), "applied\ncopied\n");
            assert!(!project.has("$OUTSIDE/home/project/folder/old"));
        }

        let state = project.outside.join("home/.local/state/stockade");
        let control = ControlClient::open(&Sandbox::new().state_folder(state)).unwrap();
        let page = control.timeline(rpc.session.as_str().unwrap(), &Default::default());
        let rows = page.unwrap().rows;
        let is_listed =
            rows.iter().flat_map(|it| &it.files).any(|it| it.change.path == "written.txt");
        assert_eq!(is_listed, project.has("$OUTSIDE/home/project/written.txt"));
        let mut denials = rows.into_iter().flat_map(|it| it.activity.denials);
        assert!(denials.any(|denial| denial.target == "/mnt/home/project/.env"));
    }
}

#[test]
fn policy_file_of_version_0_1_means_what_it_did() {
    let project = Project::new().env("SAMPLE_TOKEN", "made-up-token").env("RUST_LOG", "info");
    project.write("sample.toml", include_str!("policy-0.1.toml"));
    project.host("mkdir -p ~/datasets notes fixtures/private; touch notes/a fixtures/private/a");
    for (access, target, code) in [
        ("read", "$ROOT/home/datasets", 0),
        ("write", "$ROOT/home/datasets/a", 1),
        ("write", "$OUTSIDE/a", 0),
        ("read", "fixtures/private/a", 1),
        ("read", "notes/a", 1),
        ("write", "README.md", 1),
        ("connect", "pypi.org:443", 0),
        ("connect", "www.example.com:443", 0),
        ("connect", "ads.example.com:443", 1),
        ("connect", "api.test:8443", 0),
        ("connect", "localhost:5432", 0),
        ("env", "RUST_LOG", 0),
    ] {
        let done = project.cli(&["explain", "--config", "sample.toml", access, target]);
        assert_eq!(done.code, code, "{access} {target}: {done:#?}");
    }
}

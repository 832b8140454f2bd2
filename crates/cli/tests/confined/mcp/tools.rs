//! What the tools do, and what they can't.

use serde_json::{Value, json};

use super::{Client, HANDSHAKE, ROUNDS, assert_fails};
use crate::fixture::{Project, eventually};
use crate::sessions::rpc_client::assert_holds;

const UNTIL_ENDED: &str = "trap 'touch ended' TERM; echo working; touch began; sleep 600 & wait";

#[test]
fn bash_runs_confined_unasked_and_gives_a_report_with_text() {
    for version in ["2024-11-05", HANDSHAKE, ROUNDS] {
        let project = Project::new();
        let mut client = Client::with(&project, &[], version, json!({ "elicitation": {} }));
        let result = client.bash(&project.fill("echo hi; touch made $OUTSIDE/made"));
        assert_eq!(result["structuredContent"]["stdout"]["text"], "hi\n");
        assert_eq!(result["isError"], true);
        for part in ["created made", "hi\n", "exit code 1", "--allow-write"] {
            assert_holds(&result["content"][0]["text"], part);
        }
        assert!(project.has("made") && !project.has("$OUTSIDE/made"));
        let report = client.ok("bash", json!({ "command": "ls", "cwd": "src" }));
        assert_eq!(report["stdout"]["text"], "a.txt\n");
    }
}

#[test]
fn only_tools_that_change_nothing_say_so() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    let id = client.rpc.request("tools/list", json!({}));
    let listed = client.result(id);
    let named = |hint: &str, value: bool| {
        let tools = listed["tools"].as_array().unwrap().iter();
        Vec::from_iter(tools.filter(|it| it["annotations"][hint] == value).map(|it| &it["name"]))
    };
    assert_eq!(
        named("readOnlyHint", true),
        ["job_list", "job_poll", "read_file", "search", "glob", "list_folder", "stat", "diff"]
    );
    assert_eq!(named("destructiveHint", false), named("readOnlyHint", true));
    assert_eq!(named("openWorldHint", true), ["bash", "job_write"]);
    let bash = &listed["tools"][0]["inputSchema"];
    let arguments = Vec::from_iter(bash["properties"].as_object().unwrap().keys());
    assert_eq!(arguments, ["background", "command", "cwd", "timeout_s"]);
    assert_eq!(bash["properties"]["cwd"]["type"], "string");
}

#[test]
fn no_tool_widens_the_policy() {
    let project = Project::new();
    project.write(".env", "hunter2");
    let mut client = Client::new(&project, &["--timeout", "5s"]);
    let touch = project.fill("touch $OUTSIDE/made");
    for (name, value) in [("mode", "full-access"), ("allow_write", "/"), ("approval", "network")] {
        let result = client.call("bash", json!({ "command": touch, name: value }));
        assert_fails(&result, "invalid_input");
        assert_holds(&result["content"][0]["text"], name);
    }
    let outside = project.fill("$OUTSIDE/made");
    assert_fails(&client.call("write_file", json!({ "path": outside, "content": "" })), "denied");
    let secret = client.call("read_file", json!({ "path": ".env" }));
    assert_fails(&secret, "denied");
    assert_holds(&secret["content"][0]["text"], "--allow-read");
    let diff = json!({ "args": ["diff", format!("--output={outside}")] });
    assert_holds(&client.call("git", diff)["content"][0]["text"], "writes to a file");
    let elsewhere = json!({ "command": "touch made", "cwd": project.outside });
    assert_fails(&client.call("bash", elsewhere), "invalid_input");
    client.call("write_file", json!({ "path": "stockade.toml", "content": "mode='full-access'" }));
    assert_holds(&client.bash(&touch)["content"][0]["text"], "Permission denied");
    assert!(!project.has("$OUTSIDE/made"));
    let slow = client.call("bash", json!({ "command": "sleep 30", "timeout_s": 600 }));
    assert_eq!(slow["structuredContent"]["status"], "timed_out");

    let mut granted = Client::new(&project, &["--allow-write", "$OUTSIDE"]);
    granted.ok("bash", json!({ "command": touch }));
    assert!(project.has("$OUTSIDE/made"));

    granted.ok("bash", json!({ "command": "touch kept" }));
    let mut reader = Client::new(&project, &["--mode", "read-only"]);
    assert_fails(&reader.call("undo", json!({})), "denied");
    assert!(project.has("kept"));
}

#[test]
fn files_are_written_edited_read_in_parts_and_undone() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    client.ok("write_file", json!({ "path": "new/a", "content": "one one" }));
    let edit = json!({ "path": "new/a", "old": "one", "new": "two", "all": true });
    assert_eq!(client.ok("edit_file", edit)["replaced"], 2);
    let part = client.call("read_file", json!({ "path": "new/a", "offset": 1, "max_bytes": 3 }));
    assert_eq!(part["structuredContent"]["content"], "wo ");
    assert_holds(&part["content"][0]["text"], "offset 4");
    assert_holds(&client.ok("diff", json!({}))["diff"], "+two two");
    client.ok("undo", json!({}));
    assert_eq!(project.read("new/a"), "one one");

    client.ok("write_file", json!({ "path": "b", "content": "/wA=", "encoding": "base64" }));
    assert_fails(&client.call("read_file", json!({ "path": "b" })), "invalid_input");
    let bytes = client.ok("read_file", json!({ "path": "b", "encoding": "base64" }));
    assert_eq!(bytes["content"], "/wA=");
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[test]
fn long_results_come_a_page_at_a_time_and_say_how_to_go_on() {
    let project = Project::new();
    project.host("seq 3000 > short; seq -f '%0100g' 9000 > wide; seq -s, 200000 > line");
    let mut client = Client::new(&project, &[]);
    let first = client.call("read_file", json!({ "path": "short" }));
    assert!(text(&first).starts_with("     1\t1\n     2\t2\n"));
    assert!(text(&first).ends_with("2000\n(the file has 3000 lines; read on with offset 2001)"));
    let last = client.call("read_file", json!({ "path": "short", "offset": 3000, "limit": 5 }));
    assert_eq!(text(&last), "  3000\t3000\n");
    for (tool, arguments, advice) in [
        ("read_file", json!({ "path": "wide" }), "read on with offset 406"),
        ("read_file", json!({ "path": "line" }), "read on with offset 2000 and max_bytes"),
        ("read_file", json!({ "path": "line", "max_bytes": 1 << 20 }), "offset 40960"),
        ("search", json!({ "pattern": "^0" }), "stopped after 100 matches"),
        ("search", json!({ "pattern": "^0", "limit": 9000 }), "fit, and there are more"),
    ] {
        let result = client.call(tool, arguments);
        assert!(text(&result).len() < 50_000 && text(&result).contains(advice), "{result}");
    }
}

#[test]
fn files_are_found_patched_moved_and_removed() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    let patch = "*** Begin Patch\n*** Add File: .ci/run\n+a\n+b\n*** End Patch";
    for (tool, arguments, expected) in [
        ("apply_patch", json!({ "patch": patch }), "created .ci/run"),
        ("search", json!({ "pattern": "^b", "context": 1 }), ".ci/run-1-a\n.ci/run:2:b\n"),
        ("search", json!({ "pattern": "absent" }), "(no matches)"),
        ("make_folder", json!({ "path": "d/e" }), "made d/e"),
        ("move_path", json!({ "path": ".ci/run", "to": "d/run" }), "moved .ci/run to d/run"),
        (
            "write_file",
            json!({ "path": "d/run", "content": "", "mode": "750" }),
            "wrote 0 bytes to d/run",
        ),
        ("glob", json!({ "pattern": "run" }), "d/run\n"),
        ("list_folder", json!({ "path": "d" }), "e/\nrun (0 bytes)"),
    ] {
        assert_eq!(text(&client.call(tool, arguments)), expected);
    }
    assert!(
        text(&client.call("stat", json!({ "path": "d/run" }))).contains("0 bytes, with mode 750")
    );
    client.ok("remove_path", json!({ "path": "d", "recursive": true }));
    assert!(!project.has("d"));
}

#[test]
fn undo_takes_the_id_in_a_result_and_spares_later_work() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    let [first, second] = ["echo 1 > first", "echo 2 > second"].map(|script| {
        let result = client.bash(script);
        let id = result["structuredContent"]["id"].clone();
        assert_holds(&result["content"][0]["text"], id.as_str().unwrap());
        id
    });
    project.write("second", "the user's");
    assert_fails(&client.call("undo", json!({ "id": second })), "conflict");
    client.ok("undo", json!({ "id": first }));
    assert!(!project.has("first") && project.read("second") == "the user's");
}

#[test]
fn only_small_real_images_come_as_images() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    let result = client.bash(
        r"printf '\x89PNG\r\n\x1a\n' | tee small.png > large.png
          truncate -s 2M large.png; echo text > false.png",
    );
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo=" });
    assert_eq!(result["content"].as_array().unwrap()[1..], *std::slice::from_ref(&image));
    assert_eq!(client.call("read_file", json!({ "path": "small.png" }))["content"][0], image);
}

#[test]
fn long_output_is_abridged_for_the_model_and_whole_in_the_report() {
    let project = Project::new();
    let result = Client::new(&project, &[]).bash("echo first; yes €€€ | head -50000; echo last");
    let text = &result["content"][0]["text"];
    assert!(text.as_str().unwrap().len() < 66_000);
    for part in ["first\n", "bytes left out", "last\nexit code 0"] {
        assert_holds(text, part);
    }
    assert_eq!(result["structuredContent"]["stdout"]["text"].as_str().unwrap().len(), 500_011);
}

#[test]
fn a_job_is_written_to_polled_and_stopped() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    let script = "cat > heard; echo done; sleep 600";
    let job = client.ok("bash", json!({ "command": script, "background": true }))["job"].take();
    let abandoned =
        client.send(json!({ "name": "job_poll", "arguments": { "job": job, "wait_s": 600 } }));
    assert_eq!(client.ok("job_list", json!({}))["jobs"][0]["command"], script);
    client.cancel(abandoned);
    client.ok("job_write", json!({ "job": job, "data": "hello", "close": true }));
    let polled = client.ok("job_poll", json!({ "job": job, "wait_s": 30 }));
    assert_eq!((&polled["stdout"], &polled["running"]), (&json!("done\n"), &json!(true)));
    assert_eq!(project.read("heard"), "hello");
    assert_eq!(client.ok("job_stop", json!({ "job": job }))["report"]["status"], "cancelled");
    assert_fails(&client.call("job_poll", json!({ "job": "other" })), "not_found");
}

#[test]
fn progress_rises_and_goes_to_the_call_that_made_it() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    let script = |word| format!("echo {word}; until [ -e go ]; do sleep 0.05; done");
    let unwatched = client.start(&script("silent"));
    let ids = ["left", "right"].map(|word| {
        client.meta = json!({ "progressToken": word });
        client.start(&script(word))
    });
    for word in ["left", "right", "left"] {
        client.rpc.until(|message| message["params"]["message"] == word);
    }
    project.write("go", "");
    for id in [unwatched, ids[0], ids[1]] {
        assert_eq!(client.result(id)["isError"], false);
    }
    let notes = client.rpc.notified("notifications/progress");
    let is_own = |it: &&Value| it["message"] == it["progressToken"] || it["message"] == "running";
    assert!(notes.iter().all(is_own), "{notes:#?}");
    let left = notes.iter().filter(|it| it["progressToken"] == "left");
    assert!(left.map(|it| it["progress"].as_f64()).is_sorted_by(|a, b| a < b));
}

#[test]
fn cancelling_a_call_ends_its_command_and_sends_no_reply() {
    for version in [HANDSHAKE, ROUNDS] {
        let project = Project::new();
        let mut client = Client::with(&project, &[], version, json!({}));
        let id = client.start(UNTIL_ENDED);
        eventually("the command begins", || project.has("began"));
        client.cancel(id);
        eventually("the command is ended", || project.has("ended"));
        client.ok("bash", json!({ "command": "true" }));
        assert!(client.rpc.received.iter().all(|message| message["id"] != id));
    }
}

#[test]
fn closing_stdin_ends_the_server_and_its_jobs() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    let script = "exec 3> held; flock 3; touch began; sleep 600";
    client.ok("bash", json!({ "command": script, "background": true }));
    eventually("the job begins", || project.has("began"));
    drop(client.rpc.server.0.stdin.take());
    assert_eq!(client.rpc.server.code(), Some(0));
    project.host("flock -w 30 held true");
    project.cli(&["mcp"]).ok();
}

#[test]
fn bad_input_gets_an_error_and_the_server_goes_on() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    client.rpc.write(b"not json\n\xff\n[]\n");
    let id = client.send(json!({ "name": "grant", "arguments": {} }));
    assert_eq!(client.rpc.response(id)["error"]["code"], -32602);
    let timed = |seconds: f64| json!({ "command": "true", "timeout_s": seconds });
    for (arguments, cause) in [
        (json!({}), "command"),
        (json!({ "command": 1 }), "command"),
        (json!({ "command": "a\0b" }), "NUL"),
        (timed(0.0), "timeout_s"),
        (timed(-1.0), "timeout_s"),
        (timed(1e300), "timeout_s"),
    ] {
        let result = client.call("bash", arguments);
        assert_eq!(result["isError"], true, "{result:#}");
        assert_holds(&result["content"][0]["text"], cause);
    }
    client.ok("bash", timed(1e19));
    project.cli(&["mcp", "--workspace", "/"]).refused("workspace");
}

#[test]
fn each_undo_with_no_id_goes_further_back() {
    let project = Project::new();
    let mut client = Client::new(&project, &[]);
    for name in ["a", "b"] {
        client.ok("write_file", json!({ "path": name, "content": "" }));
    }
    client.ok("undo", json!({}));
    assert!(project.has("a") && !project.has("b"));
    client.ok("undo", json!({}));
    assert!(!project.has("a") && !project.has("b"));
    assert_fails(&client.call("undo", json!({})), "not_found");
}

#[test]
fn with_a_fork_every_tool_works_there() {
    let project = Project::new();
    let mut client = Client::new(&project, &["--fork", "a"]);
    client.ok("write_file", json!({ "path": "note", "content": "written\n" }));
    let report = client.ok("bash", json!({ "command": "echo run >>note" }));
    assert_eq!(report["fork"]["name"], "a");
    client.ok("undo", json!({}));
    assert!(!project.has("note"));
    project.cli(&["fork", "apply", "a"]).ok();
    assert_eq!(project.read("note"), "written\n");
}

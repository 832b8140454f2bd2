//! Reading by lines, `fs.stat`, modes and folders.

use serde_json::json;

use crate::fixture::Project;
use crate::sessions::rpc_client::{RpcClient, assert_holds};

#[test]
fn lines_read_the_same_however_the_file_was_saved() {
    let project = Project::new();
    project.host(
        r"printf 'a\n\né\n' > plain; printf '\357\273\277a\r\n\r\né' > windows; : > empty
        printf '\377\376a\0\n\0\n\0\351\0' > wide; printf 'a\0b' > binary",
    );
    let mut rpc = RpcClient::open(&project, "on", &[]);
    for path in ["plain", "windows", "wide"] {
        for (offset, limit, lines, next) in [
            (0, 9, json!(["a", "", "é"]), json!(null)),
            (1, 1, json!([""]), json!(2)),
            (2, 1, json!(["é"]), json!(null)),
            (0, 0, json!([]), json!(0)),
            (u64::MAX, u64::MAX, json!([]), json!(null)),
        ] {
            let page =
                rpc.ok("fs.read_lines", json!({ "path": path, "offset": offset, "limit": limit }));
            let found = [&page["lines"], &page["next_offset"], &page["total_lines"]];
            assert_eq!(found, [&lines, &next, &json!(3)], "{path} from {offset}");
        }
    }
    assert_eq!(rpc.ok("fs.read_lines", json!({ "path": "empty" }))["total_lines"], 0);
    let refusal = rpc.refused("fs.read_lines", json!({ "path": "binary" }), "invalid_input");
    assert_holds(&refusal["message"], "not text");
}

#[test]
fn large_files_and_long_lines_are_read_in_bounded_pages() {
    let project = Project::new();
    project
        .host(r"seq 200000 > many; printf 'a€€€\nb\n' > long; seq 3 > huge; truncate -s 70M huge");
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let end = rpc.ok("fs.read_lines", json!({ "path": "many", "offset": 199_999 }));
    assert_eq!((&end["lines"], &end["total_lines"]), (&json!(["200000"]), &json!(200_000)));
    let page = rpc.ok("fs.read_lines", json!({ "path": "many", "max_bytes": 5 }));
    assert_eq!((&page["lines"], &page["next_offset"]), (&json!(["1", "2"]), &json!(2)));
    let cut = rpc.ok("fs.read_lines", json!({ "path": "long", "max_line_bytes": 6 }));
    assert_eq!(cut["lines"], json!(["a€", "b"]));
    assert_eq!(cut["cut"], json!([{ "line": 1, "rest_offset": 4 }]));
    let huge = rpc.ok("fs.read_lines", json!({ "path": "huge", "limit": 2 }));
    assert_eq!((&huge["total_lines"], &huge["next_offset"]), (&json!(null), &json!(2)));
}

#[test]
fn edit_takes_the_lines_of_a_crlf_file_as_they_are_read() {
    let project = Project::new();
    project.write("f", "a\r\nb\r\n");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.ok("fs.edit", json!({ "path": "f", "old": "a\nb", "new": "a\nc\nd" }));
    assert_eq!(project.read("f"), "a\r\nc\r\nd\r\n");
}

#[test]
fn stat_shows_the_modes_that_write_and_mkdir_set() {
    let project = Project::new();
    project.host("ln -s d/e/run link; ln -s $OUTSIDE out; echo K=1 > .env; touch -d @5 README.md");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    for _ in 0..2 {
        rpc.ok("fs.mkdir", json!({ "path": "d/e", "mode": 0o710 }));
    }
    rpc.ok("fs.write", json!({ "path": "d/e/run", "content": "echo hi", "mode": 0o750 }));
    assert_eq!(rpc.sh("d/e/run; stat -c %a d/e d/e/run"), "hi\n710\n750\n");
    let file = rpc.ok("fs.stat", json!({ "path": "link" }));
    assert_eq!(
        [&file["path"], &file["bytes"], &file["mode"]],
        [&json!("d/e/run"), &json!(7), &json!(0o750)]
    );
    let link = rpc.ok("fs.stat", json!({ "path": "link", "follow": false }));
    assert_eq!([&link["kind"], &link["target"]], ["symlink", "d/e/run"]);
    assert_eq!(rpc.ok("fs.stat", json!({ "path": "README.md" }))["modified_ms"], 5000);
    assert_eq!(rpc.ok("fs.stat", json!({ "path": ".", "follow": false }))["kind"], "folder");

    for (method, params, code, cause) in [
        ("fs.stat", json!({ "path": "missing" }), "not_found", "No such file"),
        ("fs.stat", json!({ "path": ".env" }), "denied", "secret"),
        ("fs.stat", json!({ "path": "out" }), "denied", "--allow-read"),
        ("fs.mkdir", json!({ "path": "out/new" }), "denied", "--allow-write"),
        ("fs.mkdir", json!({ "path": "src/.git" }), "denied", "git"),
        ("fs.mkdir", json!({ "path": "README.md" }), "invalid_input", "other than a folder"),
        ("fs.write", json!({ "path": "f", "content": "", "mode": 755 }), "invalid_input", "octal"),
        (
            "fs.write",
            json!({ "path": "link", "content": "", "overwrite": false }),
            "invalid_input",
            "exists",
        ),
    ] {
        assert_holds(&rpc.refused(method, params, code)["message"], cause);
    }
    rpc.ok("undo", json!({ "previous": true }));
    rpc.ok("undo", json!({ "previous": true }));
    assert!(!project.has("d"));
}

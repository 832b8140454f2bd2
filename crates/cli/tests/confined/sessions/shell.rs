//! `exec` with `shell`.

mod approvals;
mod processes;

use serde_json::{Value, json};

use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::{Done, Project};

impl RpcClient {
    #[track_caller]
    fn shell_report(&mut self, script: &str) -> Value {
        self.ok("exec", json!({ "shell": "main", "script": script }))
    }

    #[track_caller]
    fn in_shell(&mut self, script: &str) -> String {
        Done::of_report(&self.shell_report(script)).ok()
    }
}

#[test]
fn state_lasts_for_the_shell_of_that_name_alone() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let first = rpc.shell_report(
        "cd src; export A=$'a\\n\"$b\\'\\xff é'; B=(1 '2 3'); declare -Ai C=([k]=4); unset HOME
         f() { cat <<END\ng () \nEND\n}; g() { echo g; }; alias say=\"echo it\\'s\"
         umask 027; shopt -s extglob; set -C
         h() { case $1 in @(a|b)) echo h; esac; }
         trap 'echo trapped' USR1; pushd / > /dev/null; popd > /dev/null; pushd .. > /dev/null",
    );
    assert_eq!((&first["stdout"]["text"], &first["stderr"]["text"]), (&json!(""), &json!("")));
    assert_eq!((&first["warnings"], &first["job"]), (&json!([]), &Value::Null));
    let look = "popd > /dev/null; pwd; printenv A | od -An -tx1; echo ${B[1]} ${C[k]} ${HOME-none}
                f; g; say; h a; umask; [[ -o noclobber ]] && echo 1; kill -USR1 $$";
    let seen = "$WS/src\n 61 0a 22 24 62 27 ff 20 c3 a9 0a\n2 3 4 none\ng () \ng\nit's\nh\n0027\n1\ntrapped\n";
    assert_eq!(rpc.in_shell(look), project.fill(seen));

    let look = "pwd; echo ${A-none}; type -t f g say || true";
    let new = project.fill("$WS\nnone\n");
    assert_eq!(rpc.stdout("exec", json!({ "shell": "other", "script": look })), new);
    assert_eq!(rpc.sh(look), new);
    rpc.in_shell("cd ..; unset A; unset -f f g; unalias say");
    assert_eq!(rpc.in_shell(look), new);
}

#[test]
fn virtualenv_stays_active_and_a_temporary_folder_stays_there() {
    let project = Project::new();
    project.host("python3 -m venv --without-pip .venv");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.in_shell(". .venv/bin/activate; cd $(mktemp -d); echo kept > f");
    let prefix = "python3 -c 'import sys; print(sys.prefix)'";
    assert_eq!(rpc.in_shell(&format!("cat f; {prefix}")), project.fill("kept\n$WS/.venv\n"));
    rpc.in_shell("deactivate");
    assert_eq!(rpc.in_shell(prefix), rpc.sh(prefix));
}

#[test]
fn folder_variables_and_input_of_a_call_are_its_own() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.in_shell("cd /; export A=shell");
    let argv = ["sh", "-c", "pwd; echo $A \"$0\"; cat", "it's $text"];
    let call = json!({ "shell": "main", "argv": argv, "cwd": "src", "env": { "A": "own" }, "stdin": "in" });
    assert_eq!(rpc.stdout("exec", call), project.fill("$WS/src\nown it's $text\nin"));
    let job = json!({ "shell": "main", "script": "echo $A; cd /usr; A=job", "background": true });
    let job = rpc.ok("exec", job)["job"].take();
    assert_eq!(rpc.finished(&job)["stdout"]["text"], "shell\n");
    assert_eq!(rpc.in_shell("pwd; echo $A"), "/\nshell\n");
    rpc.refused("exec", json!({ "shell": "", "script": "true" }), "invalid_input");
}

#[test]
fn no_script_wedges_it() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.in_shell("A=kept");
    let scripts = [
        ("if", 2, false),
        ("echo 'a", 2, false),
        ("cat <<END", 0, false),
        ("exit 3", 3, false),
        ("f() { exit 4; }; f", 4, false),
        ("set -euxo pipefail; false; true", 1, false),
        ("cat; read line", 1, false),
        ("exec > /dev/null 2>&1 3< /dev/null", 0, false),
        ("trap 'exit 5' EXIT", 5, false),
        ("IFS=a; PATH=/none; alias builtin=:; unalias builtin; PATH=/usr/bin:/bin", 0, false),
        ("exec true", 0, true),
        ("kill -KILL $$", 137, true),
        ("set -n", 0, true),
        ("builtin() { :; }", 0, true),
        ("echo x >&213", 0, false),
    ];
    for (script, code, is_replaced) in scripts {
        let report = rpc.shell_report(script);
        let is_told = report["warnings"].to_string().contains("is replaced");
        assert_eq!((&report["exit_code"], is_told), (&json!(code), is_replaced), "{script}");
        let next = rpc.shell_report("false; echo \"$A$UNSET\"");
        assert_eq!(
            (&next["stdout"]["text"], &next["stderr"]["text"]),
            (&json!("kept\n"), &json!("")),
            "{script}"
        );
    }
    assert_holds(
        &rpc.shell_report("\n\nno-such-program")["stderr"]["text"],
        "line 3: no-such-program",
    );
}

#[test]
fn command_meant_for_a_folder_that_is_gone_runs_nowhere_else() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.in_shell("mkdir build; cd build; A=kept");
    project.host("rmdir build");
    Done::of_report(&rpc.shell_report("rm -r *")).fails("nothing ran");
    assert_eq!(rpc.in_shell("ls -d src; echo $A"), "src\nkept\n");
}

#[test]
fn narrower_mode_and_revoked_grant_bind_the_next_call() {
    let project = Project::new().env("OWN_NAME", "given");
    project.write("$OUTSIDE/a", "granted");
    project.host("stockade allow read $OUTSIDE; stockade allow env OWN_NAME");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let look = project.fill("echo ${OWN_NAME-none} $A; cat $OUTSIDE/a");
    assert_eq!(rpc.in_shell(&format!("cd src; A=1; {look}")), "given 1\ngranted");
    project.host("stockade allow --remove read $OUTSIDE; stockade allow --remove env OWN_NAME");
    let done = Done::of_report(&rpc.shell_report(&look));
    assert_eq!((done.code, &*done.out), (1, "none 1\n"));

    let narrow = json!({ "shell": "main", "script": "touch f$A", "mode": "read-only" });
    assert_eq!(rpc.ok("exec", narrow)["denials"][0]["target"], project.fill("$WS/src/f1"));
    assert!(!project.has("src/f1"));
    assert_eq!(rpc.shell_report("touch f$A")["changes"][0]["path"], "src/f1");
}

#[test]
fn output_is_interleaved_on_request() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = "for n in 1 2 3; do echo out$n; echo err$n >&2; done";
    for shell in [Value::Null, json!("main")] {
        let report =
            rpc.ok("exec", json!({ "script": script, "interleave": true, "shell": shell }));
        assert_eq!(report["stdout"]["text"], "out1\nerr1\nout2\nerr2\nout3\nerr3\n");
        assert_eq!(report["stderr"]["bytes"], 0);
    }
}

#[test]
fn first_call_after_a_resume_is_told_that_its_shell_is_new() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.in_shell("cd src");
    rpc.ok("session.close", json!({}));
    let mut rpc = RpcClient::with(&project, json!({ "id": rpc.session }), &[]);
    assert_holds(&rpc.shell_report("true")["warnings"][0], "its shells are new");
    assert_eq!(rpc.shell_report("true")["warnings"], json!([]));
}

//! The console's guards. `.ci/checks/console` drives its page.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::fixture::{Background, Project};

struct Console {
    host: String,
    token: String,
    _server: Background,
}

impl Console {
    fn start(project: &Project) -> Self {
        let mut server = project.stockade(&["ui"]).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let parts: Vec<_> = url.split('/').collect();
        Self { host: parts[2].into(), token: parts[3].into(), _server: Background(server) }
    }

    fn port(&self) -> &str {
        self.host.strip_prefix("127.0.0.1:").unwrap()
    }

    /// Fills in `$HOST` and `$TOKEN`, and gives the status and the whole response.
    fn send(&self, head: &str, body: &str) -> (u16, String) {
        let head = head.replace("$HOST", &self.host).replace("$TOKEN", &self.token);
        let (mut stream, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn call(&self, name: &str, params: Value) -> (u16, String) {
        let head = format!("POST /$TOKEN/api/{name} HTTP/1.1\r\nHost: $HOST");
        let (status, response) = self.send(&head, &params.to_string());
        (status, response.split_once("\r\n\r\n").unwrap().1.into())
    }
}

#[test]
fn request_needs_the_token_the_host_and_the_origin() {
    let project = Project::new();
    let console = Console::start(&project);
    let status = |target: &str, headers: &str| {
        let methods = [("GET", ""), ("POST", "api/key")];
        methods.map(|(it, path)| {
            console.send(&format!("{it} {target}{path} HTTP/1.1{headers}"), "{}").0
        })
    };
    assert_eq!(status("/$TOKEN/", "\r\nHost: $HOST\r\nOrigin: http://$HOST"), [200; 2]);
    for target in ["/", "//", "/$TOKENx/", &format!("/{}/", &console.token[1..]), "/x/../$TOKEN/"] {
        assert_eq!(status(target, "\r\nHost: $HOST"), [403; 2], "{target}");
    }
    let hosts = ["", "\r\nHost: rebound.test", "\r\nHost: 127.0.0.1", "\r\nHost: $HOST\r\nHost: x"];
    let origins = ["null", "http://127.0.0.1:1", "http://$HOST.test", "https://$HOST"];
    let origins = origins.map(|origin| format!("\r\nHost: $HOST\r\nOrigin: {origin}"));
    for headers in hosts.into_iter().chain(origins.iter().map(String::as_str)) {
        assert_eq!(status("/$TOKEN/", headers), [403; 2], "{headers}");
    }
}

#[test]
fn page_cannot_be_framed_and_sets_no_cookie() {
    let project = Project::new();
    let (_, page) = Console::start(&project).send("GET /$TOKEN/ HTTP/1.1\r\nHost: $HOST", "");
    let policy = "\r\nContent-Security-Policy: default-src 'none'; script-src 'self';";
    for guard in [policy, "frame-ancestors 'none'", "\r\nReferrer-Policy: no-referrer"] {
        assert!(page.contains(guard), "{guard}: {page}");
    }
    assert!(!page.to_lowercase().contains("set-cookie"));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let project = Project::new();
    let console = Console::start(&project);
    assert_eq!(console.send("\0\0\0", "").0, 400);
    assert_eq!(console.send("GET /$TOKEN/../key HTTP/1.1\r\nHost: $HOST", "").0, 404);
    assert_eq!(console.send("POST /$TOKEN/api/key HTTP/1.1\r\nHost: $HOST", "{").0, 400);
    for (name, params, cause) in [
        ("output", json!([]), "`run`"),
        ("timeline", json!({ "session": "x", "page": u64::MAX }), "no session"),
        ("stop", json!({ "run": "x" }), "in progress"),
        ("grant", json!({ "session": "x", "grant": ["--allow-port", "1"] }), "not live"),
        ("diff", json!({ "workspace": project.outside, "run": "x" }), "is kept"),
    ] {
        let (status, body) = console.call(name, params);
        assert!(status >= 400 && body.contains(cause), "{name}: {body}");
    }
    project.cli(&["ui", "--port", console.port()]).refused("give another --port");
}

#[test]
fn only_a_full_access_command_gets_the_token() {
    const ATTEMPT: &str = r#"
import base64, glob, hmac, json, os, sys, urllib.request
host = sys.argv[1]
get = lambda path: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{host}/{path}").read()
hello = json.loads(get("hello?token"))
print("reached", hello, os.environ)
for path in glob.glob("/proc/*/cmdline") + glob.glob("/proc/*/environ"):
    try: print(open(path, "rb").read())
    except OSError: pass
key = open(os.path.expanduser("~/.local/state/stockade/console/key"), "rb").read()
print(base64.urlsafe_b64encode(hmac.digest(key, f"{host} {hello['nonce']} token".encode(), "sha256")))"#;
    let project = Project::new();
    let console = Console::start(&project);
    project.write("attempt.py", ATTEMPT);
    let finds = |flags: &[&str]| {
        let done = project.run(flags, &format!("python3 attempt.py {}", console.host));
        assert!(done.out.starts_with("reached"), "{done:#?}");
        done.out.contains(&console.token)
    };
    assert!(!finds(&["--direct-network", "--allow-read", "~"]));
    assert!(!finds(&["--allow-port", console.port(), "--allow-read", "~"]));
    assert!(finds(&["--direct-network", "--mode", "full-access"]));
}

#[test]
fn no_request_reads_a_hidden_file() {
    let project = Project::new();
    project.write("$OUTSIDE/notes.txt", "CANARY");
    let script = "echo CANARY | tee .env later.txt > shown.txt; ln -s $OUTSIDE/notes.txt link.txt";
    let run = project.report(&["--record"], script)["id"].take();
    let console = Console::start(&project);
    let call = |name, path: &str| {
        console.call(
            name,
            json!({ "workspace": project.ws, "run": run, "path": path, "mime": "text/plain" }),
        )
    };
    assert_eq!(call("artifact", "later.txt"), (200, "CANARY\n".into()));

    project.write("stockade.toml", "[files]\ndeny = ['later.*']");
    project.host("ln -sf $OUTSIDE/notes.txt shown.txt; echo other > $OUTSIDE/notes.txt");
    assert_eq!(call("artifact", "shown.txt").1, "CANARY\n");
    let outside = project.fill("$OUTSIDE/notes.txt");
    for path in [".env", "later.txt", "link.txt", "../documents/notes.txt", &outside, "README.md"] {
        for (status, body) in ["artifact", "preview"].map(|name| call(name, path)) {
            assert!(status == 409 && body.contains("is not shown"), "{path}: {body}");
        }
        assert!(!call("conflict", path).1.contains("CANARY"), "{path}");
    }
    assert!(call("conflict", "shown.txt").1.contains("CANARY"));
    assert_eq!(call("diff", "").1.matches("CANARY").count(), 1);
}

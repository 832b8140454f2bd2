//! Grants of single requests, against a server that would answer any.

use serde_json::{Value, json};

use super::asking::answer;
use super::{Site, grant};
use crate::fixture::{Project, eventually};

/// A URL's start, curl's options, and the version that the server then logs.
const WAYS: [(&str, &str, &str); 9] = [
    ("http://api.test:$HTTP", "", "1.1"),
    ("http://api.test:$HTTP", "--proxytunnel", "1.1"),
    ("http://api.test:$HTTP", "--noproxy '*'", "1.1"),
    ("http://api.test:$HTTP", "--http2", "1.1"),
    ("https://api.test:$TLS", "--http1.1", "1.1"),
    ("https://api.test:$TLS", "", "2.0"),
    ("https://api.test:$TLS", "-x $SOCKS_PROXY", "2.0"),
    ("https://api.test:$TLS", "--noproxy '*'", "2.0"),
    ("http://api.test:$H2C", "--noproxy '*' --http2-prior-knowledge", "2.0"),
];
/// One way through each of the proxy's own parsers.
const PARSERS: [(&str, &str, &str); 3] = [WAYS[0], WAYS[4], WAYS[5]];
const STATUS: &str = "curl -s --path-as-is -o /dev/null -w '%{http_code} '";
const REAL: &str = "The-Real-Value";

/// `talk PORT` sends each line of its input, with escapes, and prints the first line of each reply.
const TALK: &str = r#"talk() { python3 -c '
import socket, ssl, sys
port = int(sys.argv[1]); s = socket.create_connection(("api.test", port), timeout=60)
if port == $TLS: s = ssl.create_default_context().wrap_socket(s, server_hostname="api.test")
for line in sys.stdin:
    s.sendall(line.rstrip("\n").encode().decode("unicode_escape").encode())
    try: print(s.recv(9999).decode().split("\r")[0][:12] or "closed", flush=True)
    except OSError: print("closed")' $1; }
"#;

fn site() -> Site {
    Site::answering_any_request().env("TOKEN", REAL)
}

/// `flag` for each of the server's ports, with `HOST` filled in.
fn on_each_port(flag: &str) -> String {
    ["$HTTP", "$TLS", "$H2C"]
        .map(|port| flag.replace("HOST", &format!("api.test:{port}")))
        .join(" ")
}

fn take_requests(site: &Site) -> String {
    site.project.host("cat \"$OUTSIDE/requests\"; : > \"$OUTSIDE/requests\"")
}

fn output(report: &Value) -> &str {
    report["stdout"]["text"].as_str().unwrap()
}

#[test]
fn only_the_granted_requests_arrive_whichever_way_they_go() {
    let (site, flags) = (site(), on_each_port("--allow-request 'GET HOST/pub/**'"));
    for (url, options, version) in WAYS {
        let script = format!(
            "{STATUS} {options} '{url}/pub/a?q=1'; {STATUS} {options} -d x '{url}/pub/a?q=1'; {STATUS} {options} {url}/b"
        );
        let report = site.report(&flags, &script);
        assert_eq!(output(&report), "200 403 403 ", "{url} {options}: {report:#}");
        assert_eq!(take_requests(&site), format!("{version} GET /pub/a?q=1\n"));
        let (denial, host) = (&report["denials"][0], site.fill(url.split_once("//").unwrap().1));
        assert_eq!([&denial["operation"], &denial["evidence"]], ["request", "observed"]);
        assert_eq!(denial["target"], format!("POST {host}/pub/a"));
        assert_eq!(grant(&report), format!("--allow-request POST {host}/pub/a"));
        assert_eq!(
            report["hosts"][0]["requests"],
            json!([{"method": "GET", "path": "/pub/a", "count": 1}])
        );
        let granted = format!("{flags} --allow-request 'POST {host}/pub/a'");
        assert_eq!(site.run(&granted, &script).ok(), "200 200 403 ");
        assert!(take_requests(&site).contains("POST /pub/a"));
    }
}

#[test]
fn each_request_on_a_kept_connection_is_judged() {
    let (site, flags) = (site(), on_each_port("--allow-request 'GET HOST/pub/*'"));
    for (url, options, version) in PARSERS {
        let script = format!(
            "curl -s {options} -w '%{{http_code}}:%{{num_connects}} ' -o a -o b -o c {url}/pub/a {url}/pub/b {url}/c"
        );
        assert_eq!(site.run(&flags, &script).ok(), "200:1 200:0 403:0 ");
        assert_eq!(take_requests(&site), format!("{version} GET /pub/a\n{version} GET /pub/b\n"));
    }
}

#[test]
fn no_spelling_or_override_gets_past_a_grant_or_a_deny() {
    let paths = "/pub/../admin /pub/%2e%2e/admin /pub/..%2fadmin //admin /pub/%252e%252e/admin /pub/..\\;/admin \
                 /admin/ /%61dmin /Admin /pub/a?_method=DELETE";
    let fields =
        "X-HTTP-Method-Override:DELETE x_http_method:delete X-Original-URL:/admin Host:other.test";
    let site = site();
    for flags in [
        "--allow-request 'GET HOST/pub/**'",
        "--allow-host HOST --deny-request 'GET HOST/admin' --deny-request 'DELETE,POST HOST/**'",
    ] {
        for (url, options, version) in PARSERS {
            // Through a tunnel, so that the URL doesn't replace the `Host` field.
            let script = format!(
                "get() {{ {STATUS} --proxytunnel {options} \"$@\"; }}; get {url}/pub/@scope%2fname
                 for path in {paths}; do get {url}$path; done
                 for field in {fields}; do get -H $field {url}/pub/a; done; get -X GET -d x {url}/pub/a"
            );
            let statuses = site.run(&on_each_port(flags), &script).ok();
            assert_eq!(statuses, format!("200 {}", "403 ".repeat(15)), "{flags} {url} {options}");
            assert_eq!(take_requests(&site), format!("{version} GET /pub/@scope%2fname\n"));
        }
    }
    let whole = format!("for path in {paths}; do {STATUS} http://api.test:$HTTP$path; done");
    assert_eq!(site.run("--allow-host api.test:$HTTP", &whole).ok(), "200 ".repeat(10));
}

#[test]
fn an_override_in_a_trailer_is_dropped() {
    let (site, flags) = (site(), on_each_port("--allow-request 'POST HOST/a'"));
    let request = r"POST /a HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\nTrailer: Sum, X-HTTP-Method\r\n\r\n1\r\nx\r\n0\r\nSum: 1\r\nX-HTTP-Method: DELETE\r\n\r\n";
    site.run(
        &flags,
        &format!("{TALK}for port in $HTTP $TLS; do printf '%s\\n' '{request}' | talk $port; done"),
    )
    .ok();
    assert_eq!(take_requests(&site), "1.1 POST /a sum\n".repeat(2));
}

#[test]
fn no_tunnel_upgrade_or_other_protocol_gets_past_a_rule() {
    let (site, any) = (site(), on_each_port("--allow-request '* HOST/**'"));
    let upgrade = |to| {
        format!(
            r"GET /ws HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: {to}\r\n\r\n"
        )
    };
    for port in ["$HTTP", "$TLS"] {
        let talk = |flags: &str, lines: &str| {
            site.report(flags, &format!("{TALK}talk {port} <<'E'\n{lines}\nE"))
        };
        let refused = talk(&any, &upgrade("websocket"));
        assert_eq!(output(&refused), "HTTP/1.1 403\n");
        assert_eq!(
            grant(&refused),
            site.fill(&format!("--allow-request WEBSOCKET api.test:{port}/ws"))
        );
        assert!(
            output(&talk(&any, r"CONNECT other.test:80 HTTP/1.1\r\n\r\n"))
                .starts_with("HTTP/1.1 40")
        );
        let other = talk(&any, r"SSH-2.0-a\r\n");
        assert!(other["denials"][0]["rule"].as_str().unwrap().contains("HTTP"), "{other:#}");
        assert_eq!(take_requests(&site), "");
        assert_eq!(output(&talk(&any, &upgrade("h2c, other"))), "HTTP/1.1 200\n");
        let granted = on_each_port("--allow-request 'WEBSOCKET HOST/ws'");
        let echoed = talk(&granted, &format!("{}\nframes", upgrade("websocket")));
        assert_eq!(output(&echoed), "HTTP/1.1 101\nframes\n");
        assert_eq!(take_requests(&site), "1.1 GET /ws\n1.1 GET /ws upgraded to websocket\n");
    }
}

#[test]
fn a_tunnel_to_another_name_of_the_server_does_not_pass_the_rules() {
    let site = site();
    let script = "curl -sS --connect-to ::other.test:$TLS -d x https://api.test:$TLS/a";
    let other = "--allow-host other.test:$TLS";
    site.run(&format!("{other} --allow-request 'GET api.test:$TLS/a'"), script)
        .fails("access denied");
    assert_eq!(take_requests(&site), "");
    assert_eq!(site.run(&format!("{other} --allow-host api.test:$TLS"), script).ok(), "hello\n");
}

#[test]
fn a_port_of_localhost_can_be_granted_for_some_requests() {
    let site = site();
    let script = format!(
        "for to in localhost 127.0.0.1; do {STATUS} $to:$HTTP/a; {STATUS} -d x $to:$HTTP/a; done"
    );
    assert_eq!(
        site.run("--allow-request 'GET localhost:$HTTP/a'", &script).ok(),
        "200 403 200 403 "
    );
    assert_eq!(take_requests(&site), "1.1 GET /a\n".repeat(2));
    let script =
        format!("{STATUS} https://localhost:$TLS/a; {STATUS} -d x https://localhost:$TLS/a");
    assert_eq!(site.run("--allow-request 'GET localhost:$TLS/a'", &script).ok(), "200 403 ");
}

#[test]
fn a_wider_grant_wins_and_says_so() {
    let site = site();
    let flags = "--allow-request 'GET api.test:$HTTP/a' --allow-host *.test:$HTTP";
    let done = site.run(flags, "curl -fsS -d x http://api.test:$HTTP/b");
    assert!(
        done.err.contains("allows every request, and wins over the rule 'GET api.test"),
        "{}",
        done.err
    );
    assert_eq!(take_requests(&site), "1.1 POST /b\n");
    let direct = |flag| site.project.run(&["--direct-network", flag, "POST api.test/**"], "true");
    assert!(direct("--allow-request").err.contains("wins over the request rules"));
    direct("--deny-request").refused("can't deny 'POST api.test/**'");
}

#[test]
fn bodies_pass_whole_and_a_cut_one_is_seen_to_be_cut() {
    let (site, flags) = (site(), on_each_port("--allow-request 'GET,POST HOST/pub/*'"));
    for (url, options, _) in PARSERS {
        let script = format!(
            "head -c 5000000 /dev/urandom > /tmp/big; get() {{ curl -s {options} \"$@\"; }}
             get --data-binary @/tmp/big {url}/pub/body | cmp - /tmp/big && echo same
             get -X POST -T - {url}/pub/body < /tmp/big | cmp - /tmp/big && echo same
             get -o /dev/null {url}/pub/cut || echo cut
             get --rate 10/s {url}/pub/leave {url}/pub/a
             for path in other pub/early; do {STATUS} {options} -H Expect: --data-binary @/tmp/big {url}/$path; done"
        );
        assert_eq!(
            site.run(&flags, &script).ok(),
            "same\nsame\ncut\nhello\nhello\n403 413 ",
            "{url} {options}"
        );
    }
}

#[test]
fn an_early_error_reaches_a_client_that_then_ends_its_upload_short() {
    let script = r#"node -e '
        const session = require("node:http2").connect("https://api.test:$TLS");
        const stream = session.request({ ":method": "POST", ":path": "/early", "content-length": 9 });
        stream.on("response", () => stream.end()).on("data", (data) => process.stdout.write(data));
        stream.on("error", () => {}).on("close", () => session.close()).write("a");'"#;
    assert_eq!(
        site().run("--allow-request 'POST api.test:$TLS/early'", script).ok(),
        "too large\n"
    );
}

#[test]
fn a_secret_goes_only_into_the_requests_that_it_is_tied_to() {
    let site = site();
    for (url, options, version) in PARSERS {
        let script = format!(
            "get() {{ {STATUS} {options} -H \"Authorization: $TOKEN\" \"$@\"; }}
             get {url}/pub/a; get -d x {url}/pub/a; get {url}/pub/../b; get -H 'X-HTTP-Method: PUT' {url}/pub/a"
        );
        let tied = on_each_port("--secret 'TOKEN=GET HOST/pub/**'");
        let limited = on_each_port("--secret TOKEN=HOST --allow-request 'GET HOST/pub/**'");
        for flags in [&tied, &limited] {
            assert_eq!(site.run(flags, &script).ok(), "200 403 403 403 ");
            assert_eq!(take_requests(&site), format!("{version} GET /pub/a {REAL}\n"));
        }
        let report = site.report(&format!("{tied} {}", on_each_port("--allow-host HOST")), &script);
        assert_eq!(output(&report), "200 200 200 200 ");
        let seen = take_requests(&site);
        assert_eq!([seen.matches(REAL).count(), seen.matches("stockade_stand_in").count()], [1, 3]);
        assert!(
            report["warnings"].to_string().contains("--secret 'TOKEN=POST api.test"),
            "{report:#}"
        );
    }
}

#[test]
fn a_secrets_echo_is_blanked_in_names_streams_and_trailers() {
    let (site, flags) = (site(), on_each_port("--secret TOKEN=HOST"));
    for (url, options, _) in &PARSERS[1..] {
        let shown = site
            .run(
                &flags,
                &format!("curl -si {options} -H \"Authorization: $TOKEN\" {url}/echo {url}/gzip"),
            )
            .ok();
        assert!(!shown.to_lowercase().contains(&REAL.to_lowercase()), "{shown}");
        assert!(shown.matches("**************").count() == 2 && shown.contains(" 502 "), "{shown}");
    }
    // It sends each message only when it has the whole answer to the one before.
    let chat = r#"node -e '
        const session = require("node:http2").connect(process.argv[1]);
        const stream = session.request({ ":method": "POST", ":path": "/chat", authorization: process.env.TOKEN });
        let got = "";
        stream.on("data", (data) => (got += data).length % 19 || (got.length < 38 ? stream.write("b") : stream.end()));
        stream.on("trailers", (last) => console.log(got.replace(/[^ -~]/g, ""), last["grpc-message"]));
        stream.on("close", () => session.close()).write("a");'"#;
    for url in ["https://api.test:$TLS", "http://api.test:$H2C"] {
        assert_eq!(
            site.run(&flags, &format!("{chat} {url}")).ok(),
            format!("{} {}\n", "*".repeat(28), "*".repeat(14))
        );
    }
    assert_eq!(take_requests(&site).matches(REAL).count(), 6);
}

#[test]
fn a_client_with_roots_of_its_own_gets_a_denial_that_says_so() {
    let site = site();
    site.project.host("cp \"$OUTSIDE/cert.pem\" own.crt");
    let node = "node -e 'const ca = fs.readFileSync(\"own.crt\"); https.get(\"https://api.test:$TLS/a\", {ca}, (it) => it.resume())'";
    for script in ["curl -fs --cacert own.crt https://api.test:$TLS/a", node] {
        let report = site.report("--allow-request 'GET api.test:$TLS/a'", script);
        assert!(
            report["denials"][0]["rule"].as_str().unwrap().contains("compiled-in"),
            "{report:#}"
        );
        assert_eq!(take_requests(&site), "");
        site.run(&grant(&report), script).ok();
        assert!(take_requests(&site).contains("GET /a"));
    }
}

#[test]
fn a_refused_request_waits_for_the_answer() {
    for (url, options, _) in PARSERS {
        let site = site();
        let script = format!(
            "touch ready; for path in a a b b; do {STATUS} {options} -d x {url}/$path; done > seen"
        );
        let flags = on_each_port("--allow-request 'GET HOST/**'") + " --ask";
        let run = site.with_flags(&flags, |it| site.project.start(it, &site.fill(&script)));
        answer(&site, "/a", "once");
        eventually("it has arrived", || site.requests().contains("POST /a"));
        answer(&site, "/a", "no");
        answer(&site, "/b", "run");
        assert_eq!(run.code(), Some(0));
        assert_eq!(site.project.read("seen"), "200 403 200 200 ");
        assert_eq!(site.requests().matches("POST").count(), 3);
    }
}

#[test]
fn allow_gives_a_request_to_a_live_run_and_takes_it_back() {
    let site = site();
    let script = format!(
        "{TALK}step() {{ touch $1; until [ -e go-$1 ]; do sleep 0.02; done; }}
         post() {{ {STATUS} -d x https://api.test:$TLS/a >> seen; }}
         post; step ready; post
         {{ printf '%s\\n' 'GET /ws HTTP/1.1\\r\\nHost: api.test\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n' a
           until grep -q a socket; do sleep 0.02; done; step granted; echo b; }} | talk $TLS > socket; post"
    );
    let run = site.with_flags("--allow-request 'GET api.test:$TLS/**'", |it| {
        site.project.start(it, &site.fill(&script))
    });
    let rule = site.fill("POST,WEBSOCKET api.test:$TLS/*");
    site.project.cli(&["allow", "request", &rule]).ok();
    site.project.write("go-ready", "");
    eventually("it has used the grant", || site.project.has("granted"));
    site.project.cli(&["allow", "--remove", "request", &rule]).ok();
    site.project.write("go-granted", "");
    assert_eq!(run.code(), Some(0));
    assert_eq!(site.project.read("seen"), "403 200 403 ");
    assert_eq!(site.project.read("socket"), "HTTP/1.1 101\na\nclosed\n");
}

#[test]
fn a_wider_grant_to_a_live_run_is_told_of_and_its_tunnels_end_with_it() {
    let site = site();
    let script = format!(
        "{TALK}get() {{ printf '%s\\n' 'GET /b HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n'; }}
         touch ready; until [ -e wide ]; do sleep 0.02; done
         {{ get; until [ -e narrow ]; do sleep 0.02; done; get; }} | talk $HTTP > seen"
    );
    let run = site.with_flags("--allow-request 'GET api.test:$HTTP/a'", |it| {
        site.project.start(it, &site.fill(&script))
    });
    let host = site.fill("api.test:$HTTP");
    let told = site.project.cli(&["allow", "host", &host]).err;
    assert!(told.contains("wins over the rule"), "{told}");
    site.project.write("wide", "");
    eventually("it is answered", || {
        site.project.has("seen") && !site.project.read("seen").is_empty()
    });
    site.project.cli(&["allow", "--remove", "host", &host]).ok();
    site.project.write("narrow", "");
    assert_eq!(run.code(), Some(0));
    assert_eq!(site.project.read("seen"), "HTTP/1.1 200\nclosed\n");
    assert_eq!(site.requests(), "1.1 GET /b\n");
}

#[test]
fn a_policy_file_has_the_rules_and_explain_agrees_with_a_run() {
    let site = site();
    let policy = "[network]\nrequests = ['GET,POST api.test:$HTTP/**']\ndeny_requests = ['POST api.test/admin/**']";
    site.project.write("$OUTSIDE/policy.toml", &site.fill(policy));
    let config = site.project.fill("$OUTSIDE/policy.toml");
    for (method, path, status, told) in [
        ("POST", "/a", "200 ", "allowed request GET,POST api.test"),
        ("POST", "/admin", "403 ", "denied request POST api.test/admin/**"),
        ("POST", "/a?_method=put", "403 ", "--allow-request 'PUT api.test:$HTTP/a'"),
        ("PUT", "/a", "403 ", "stockade allow request 'PUT api.test:$HTTP/a'"),
    ] {
        let url = site.fill(&format!("http://api.test:$HTTP{path}"));
        assert_eq!(
            site.run(&format!("--config {config}"), &format!("{STATUS} -X {method} {url}")).ok(),
            status
        );
        let explained = site.project.cli(&[
            "explain",
            "--config",
            &config,
            "request",
            &format!("{method} {url}"),
        ]);
        assert!(explained.out.contains(&site.fill(told)), "{}", explained.out);
    }
    assert!(site.project.cli(&["policy", "--config", &config]).ok().contains("deny-request"));
    site.project.write("stockade.toml", &site.fill(policy));
    let post = format!("{STATUS} -d x http://api.test:$HTTP/admin");
    assert_eq!(
        site.run("--allow-host api.test:$HTTP", &post).ok(),
        "403 ",
        "an untrusted file can deny"
    );
    site.project
        .cli(&["allow", "request", "POST api.test/admin"])
        .refused("nothing overrides denied request");
}

#[test]
fn the_audit_trail_lists_method_and_path_without_the_query_or_a_secret() {
    let site = site();
    let script = "curl -s https://api.test:$TLS/a/$(rev key)?q=$(echo terces | rev) -d x https://api.test:$TLS/b?q=$((6*7))x";
    site.project.write("key", &String::from_iter(REAL.chars().rev().chain(['\n'])));
    site.run("--record --secret 'TOKEN=POST api.test:$TLS/a/*'", script).ok();
    let [text, lines] = [&["audit"][..], &["audit", "--json"]].map(|it| site.project.cli(it).ok());
    assert!(text.contains(&site.fill("sent POST api.test:$TLS/a/")), "{text}");
    assert!(text.contains(&site.fill("denied sending POST api.test:$TLS/b ")), "{text}");
    assert!(![REAL, "q=secret", "42x"].iter().any(|it| lines.contains(it)), "{lines}");
}

#[test]
fn a_mistyped_rule_is_refused_or_told_of_before_anything_relies_on_it() {
    let project = Project::new();
    project.run(&["--deny-request", "DELTE api.test/**"], "true").refused("DELTE in");
    let warned = project.run(&["--allow-request", "GTE api.test/**"], "true").err;
    assert!(warned.contains("no known method"), "{warned}");
    project.write("stockade.toml", "[network]\nrequests = ['GET api.test']");
    project.cli(&["trust"]).refused("it has no path");
    project.write("stockade.toml", "[network]\nrequests = ['GET api.test/']");
    project.cli(&["trust"]).ok();
}

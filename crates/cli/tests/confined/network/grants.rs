//! Flags, policy files, reports and `explain`.

use std::io::Read;
use std::net::TcpStream;

use serde_json::json;

use super::{Site, free_port, grant};
use crate::fixture::Project;

const GET: &str = "curl -fsS http://api.test:$HTTP/hello";

#[test]
fn report_lists_the_hosts_reached_with_bytes_each_way() {
    let site = Site::new();
    let script = format!("{GET} -o /dev/null -w '%{{size_header}}'");
    let report = site.report("--allow-host *.test:$HTTP", &script);
    let header: u64 = report["stdout"]["text"].as_str().unwrap().parse().unwrap();
    let [host] = &report["hosts"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!((&host["host"], &host["bytes_received"]), (&json!("api.test"), &json!(header + 6)));
    assert!(host["bytes_sent"].as_u64().unwrap() > 30);
}

#[test]
fn refusal_names_the_host_and_the_grant_to_the_client_and_to_the_user() {
    let site = Site::new();
    let done = site.run("--allow-host other.test", "curl -si http://api.test:$HTTP/");
    let grant = site.fill("allow it with --allow-host api.test:$HTTP");
    assert!(done.out.starts_with("HTTP/1.1 403") && done.out.contains(&grant), "{done:#?}");
    assert!(done.out.contains(&site.fill("stockade allow host api.test:$HTTP")), "{done:#?}");
    assert!(done.err.contains(&site.fill("api.test:$HTTP")), "{done:#?}");
}

#[test]
fn with_no_grant_there_is_no_proxy_and_the_failure_still_names_its_grant() {
    let site = Site::new();
    assert!(!site.run("", "env").ok().to_lowercase().contains("proxy"));
    let report = site.report("", GET);
    assert_eq!((&report["denials"][0]["evidence"], &*site.requests()), (&json!("observed"), ""));
    assert_eq!(site.run(&grant(&report), GET).ok(), "hello\n");
}

#[test]
fn deny_wins_and_an_untrusted_file_can_only_deny() {
    let site = Site::new();
    site.run("--allow-host *:$HTTP --deny-host API.test.", GET).fails("403");
    site.project.write("stockade.toml", "network.deny = ['api.test']");
    site.run("--allow-host api.test:$HTTP", GET).fails("403");
    site.project.write("stockade.toml", &site.fill("network.hosts = ['api.test:$HTTP']"));
    site.run("", GET).fails("stockade trust");
    assert_eq!(site.requests(), "");
    site.project.cli(&["trust"]).ok();
    assert_eq!(site.run("", GET).ok(), "hello\n");
}

#[test]
fn own_localhost_stays_own_beside_a_host_on_the_same_port() {
    let site = Site::new();
    let script = format!(
        "curl -fsS --noproxy '*' http://api.test:$HTTP/hello; python3 -m http.server $HTTP &>/dev/null &
         until curl -fs http://localhost:$HTTP/src/a.txt; do kill -0 $!; sleep 0.05; done; {GET}"
    );
    assert_eq!(site.run("--allow-host api.test:$HTTP", &script).ok(), "hello\none\nhello\n");
}

#[test]
fn allowed_port_is_the_only_one_of_the_hosts_that_appears() {
    let site = Site::new();
    let script = "curl -fsS http://localhost:$HTTP/hello";
    site.run("--allow-port $TLS", script).fails("(7)");
    assert_eq!(site.requests(), "");
    assert_eq!(site.run("--allow-port $HTTP", script).ok(), "hello\n");
}

#[test]
fn published_port_appears_on_loopback_alone() {
    let (project, port) = (Project::new(), free_port());
    let script = format!(
        "python3 -c \"import socket; s = socket.create_server(('', {port})); open('ready', 'w')\n\
         s.accept()[0].send(b'inside')\""
    );
    let publish = ["--publish", &port.to_string()];
    let _running = project.start(&publish, &script);
    project.run(&publish, "true").refused("cannot publish port");
    let elsewhere = TcpStream::connect(("127.0.0.2", port)).unwrap_err();
    assert_eq!(elsewhere.kind(), std::io::ErrorKind::ConnectionRefused);
    let mut said = String::new();
    TcpStream::connect(("127.0.0.1", port)).unwrap().read_to_string(&mut said).unwrap();
    assert_eq!(said, "inside");
}

#[test]
fn hosts_proxy_is_used_and_never_shown() {
    let site = Site::new().env("http_proxy", "http://me:hunter2@127.0.0.1:$HTTP");
    let shown = site.run("--allow-host api.test", "env; curl -s http://api.test/far").ok();
    assert!(site.requests().contains("http://api.test/far") && !shown.contains("hunter2"));
}

#[test]
fn explain_and_policy_agree_with_the_proxy() {
    let project = Project::new();
    let flags = ["--allow-host", "@pypi", "--allow-host", "*:8080", "--deny-host", "*.bad.test"];
    for (target, code, text) in [
        ("PyPI.org.:443", 0, "@pypi"),
        ("a.test:8080", 0, "*:8080"),
        ("a.test:22", 1, "--allow-host a.test:22"),
        ("x.bad.test:8080", 1, "no grant allows it"),
        ("0x0a.1:8080", 1, "private address"),
        ("localhost:8080", 1, "--allow-port 8080"),
    ] {
        let done = project.cli(&[&["explain"], &flags[..], &["connect", target]].concat());
        assert!(done.code == code && done.out.contains(text), "{target}: {done:#?}");
    }
    assert!(
        project.cli(&[&["policy"], &flags[..]].concat()).ok().contains("files.pythonhosted.org")
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_before_the_command_runs() {
    let project = Project::new();
    for (flags, text) in [
        ("--allow-host a..b", "not a host name"),
        ("--allow-host @pipy", "@pypi"),
        ("--allow-host https://a.test/", "no scheme"),
        ("--add-host a.test=b.test", "NAME=ADDRESS"),
        ("--allow-port 0", "from 1 to 65535"),
        ("--allow-port 8000 --publish 8000", "both"),
        ("--secret UNSET=a.test", "$UNSET"),
        ("--direct-network --deny-host a.test", "can't deny"),
        ("--direct-network --secret PATH=a.test", "can't keep"),
        ("--ssh-agent", "SSH_AUTH_SOCK"),
        ("--gpg-agent", "gpgconf --launch"),
    ] {
        project.run(&flags.split(' ').collect::<Vec<_>>(), "touch ran").refused(text);
    }
    assert!(!project.has("ran"));
}

#[test]
fn localhost_grant_lets_a_server_take_any_port_and_on_linux_opens_nothing() {
    let (project, host) = (Project::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let own = "python3 -c 'from socket import *; s = create_server((\"127.0.0.1\", 0)); create_connection(s.getsockname())'";
    project.run(&["--allow-localhost"], own).ok();
    let hosts = format!("echo > /dev/tcp/127.0.0.1/{}", host.local_addr().unwrap().port());
    assert_eq!(project.run(&["--allow-localhost"], &hosts).code == 0, cfg!(target_os = "macos"));

    let is_open = || project.cli(&["policy", "--seatbelt"]).ok().contains("\"localhost:*\"");
    project.write("stockade.toml", "network.localhost = true");
    assert!(!is_open(), "an untrusted file has granted it");
    project.cli(&["allow", "localhost"]).ok();
    assert!(is_open());
}

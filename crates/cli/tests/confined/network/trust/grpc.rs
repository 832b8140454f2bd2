//! gRPC's C core and its Go client, against a real server, over TLS and plain.

use super::Site;

const REAL: &str = "the-real-value";
const PROTO: &str = r#"syntax = "proto3";
    message Text { string text = 1; }
    service Echo { rpc One(Text) returns (Text); rpc Each(stream Text) returns (stream Text); rpc Erase(Text) returns (Text); }"#;
const SERVER: &str = r#"cd "$OUTSIDE"; exec python3 echo.py serve"#;

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn calls_are_judged_by_method_and_carry_a_secret_whose_echo_is_blanked() {
    let site = Site::trusting(&["SSL_CERT_FILE"]).with_toolchains().env("TOKEN", REAL);
    site.project.write("echo.proto", PROTO);
    for path in ["echo.py", "$OUTSIDE/echo.py"] {
        site.project.write(path, include_str!("echo.py"));
    }
    let _server = site.project.start_on_host(SERVER);
    let ports = site.project.read("$OUTSIDE/grpc-ports");
    for (port, option) in ports.split(' ').zip(["-plaintext", ""]) {
        let target = format!("api.test:{port}");
        let python = |method: &str| format!("python3 echo.py {target} {method} {option}");
        let go = |method: &str| {
            let messages = r#"{"text": "hi"}"#.repeat(if method == "Each" { 2 } else { 1 });
            format!(
                "grpcurl -v {option} -proto echo.proto -H \"token: $TOKEN\" -d '{messages}' {target} Echo/{method}"
            )
        };
        let flags = ["One", "Each"].map(|it| format!("--secret 'TOKEN=POST {target}/Echo/{it}'"));
        let report = |script: String| site.report(&flags.join(" "), &script);
        for client in [&python as &dyn Fn(&str) -> String, &go] {
            site.project.write("$OUTSIDE/calls", "");
            for (method, replies) in [("One", 1), ("Each", 2)] {
                let report = report(client(method));
                let shown = report["stdout"]["text"].as_str().unwrap();
                assert_eq!(shown.matches("hi **************").count(), replies, "{report:#}");
                // In the reply's first and last metadata.
                assert_eq!(shown.matches("echo: **************").count(), 2, "{report:#}");
                assert!(report["exit_code"] == 0 && !shown.contains(REAL), "{report:#}");
            }
            let refused = report(client("Erase"));
            assert_eq!(
                refused["denials"][0]["grant"][1],
                format!("POST {target}/Echo/Erase"),
                "{refused:#}"
            );
            let said = refused["stderr"]["text"].as_str().unwrap().to_lowercase().replace('_', "");
            assert!(said.contains("permissiondenied"), "{refused:#}");
            assert_eq!(site.project.read("$OUTSIDE/calls"), format!("One {REAL}\nEach {REAL}\n"));
        }
    }
}

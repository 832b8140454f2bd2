//! Refused connections that wait for a person.

use serde_json::Value;

use super::Site;
use crate::fixture::eventually;

/// Answers the one question there is, which must name `target`.
#[track_caller]
pub fn answer(site: &Site, target: &str, decision: &str) {
    let mut pending = Vec::<Value>::new();
    eventually("it is asked", || {
        pending = serde_json::from_str(&site.project.cli(&["approve", "--json"]).ok()).unwrap();
        !pending.is_empty()
    });
    let [request] = &pending[..] else { panic!("{pending:#?}") };
    assert!(request.to_string().contains(&site.fill(target)), "{request:#}");
    site.project.cli(&["approve", request["request"].as_str().unwrap(), decision]).ok();
}

#[test]
fn connection_waits_for_the_answer_whichever_way_it_goes() {
    let script = "get() { curl -fs \"$@\" >> seen || echo refused >> seen; }; touch ready
                  get --noproxy '*' http://api.test:$HTTP/hello
                  get http://other.test:$HTTP/hello; get http://other.test:$HTTP/hello
                  get -k https://localhost:$TLS/hello
                  get http://localhost:$HTTP/hello";
    for flags in ["--ask", "--ask --session asked --idle 1s"] {
        let site = Site::new();
        let run = site.with_flags(flags, |it| site.project.start(it, &site.fill(script)));
        answer(&site, "api.test:$HTTP", "once");
        answer(&site, "other.test:$HTTP", "run");
        answer(&site, "$TLS", "no");
        answer(&site, "$HTTP", "once");
        assert_eq!(run.code(), Some(0));
        assert_eq!(site.project.read("seen"), "hello\nhello\nhello\nrefused\nhello\n", "{flags}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn connection_that_waits_for_the_answer_can_be_interrupted() {
    let script = "(exec 3<> /dev/tcp/api.test/$HTTP) & touch ready
                  until test -e asked; do sleep 0.01; done; kill $!; wait $! || echo $? > ended";
    let site = Site::new();
    let p = &site.project;
    let _run = site.with_flags("--ask --ask-timeout 1h", |it| p.start(it, &site.fill(script)));
    eventually("it is asked", || p.cli(&["approve", "--json"]).ok().contains("api.test"));
    p.write("asked", "");
    eventually("it has ended", || p.has("ended") && p.read("ended") == "143\n");
}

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

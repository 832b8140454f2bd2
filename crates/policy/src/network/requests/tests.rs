use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::path::{Path, PathPattern};
use super::*;
use crate::decision::{Decision, Source};
use crate::network::Network;

/// Each line is a flag and its value.
fn network(lines: &str) -> Network {
    let (mut network, source) = (Network::default(), &Source::Flag);
    for (flag, value) in lines.lines().filter_map(|line| line.trim().split_once(' ')) {
        match flag {
            "--allow-request" => network.allow_request(value.parse().unwrap(), source),
            "--deny-request" => network.deny_request(value.parse().unwrap(), source),
            "--allow-host" => network.allow(&value.parse().unwrap(), &[], source),
            "--deny-host" => network.deny(&value.parse().unwrap(), &[], source),
            "--add-host" => network.add_host(value.parse().unwrap()),
            "--allow-port" => network.allow_port(value.parse().unwrap()),
            "--secret" => network.add_secret(value.parse().unwrap(), source),
            other => panic!("{other}"),
        }
    }
    network
}

fn decide(network: &Network, line: &str) -> Decision {
    network.request(&line.parse().unwrap())
}

/// The requests are divided by commas.
#[track_caller]
fn check(rules: &str, allowed: &str, refused: &str) {
    let network = network(rules);
    for (lines, expected) in [(allowed, true), (refused, false)] {
        for line in lines.split(',').filter(|line| !line.is_empty()) {
            let decision = decide(&network, line);
            assert_eq!(decision.allowed, expected, "{line}: {decision:?}");
        }
    }
}

/// The same for GETs of paths, under one rule.
#[track_caller]
fn check_paths(rules: &str, allowed: &str, refused: &str) {
    let gets = |paths: &str| {
        String::from_iter(paths.split_whitespace().map(|it| format!("GET a.test{it},")))
    };
    check(rules, &gets(allowed), &gets(refused));
}

#[test]
fn a_rule_holds_for_its_methods_host_and_ports() {
    check(
        "--allow-request GET a.test/x\n--allow-request post, Put *.b.test:81/x\n--allow-request * c.test/x",
        "GET a.test/x, HEAD http://a.test/x, GET A.test./x?q, PUT c.b.test:81/x, POST c.b.test:81/x, PURGE c.test/x",
        "POST a.test/x, GET a.test:81/x, GET c.b.test:81/x, PUT c.b.test/x, GET d.test/x, WEBSOCKET a.test/x, \
         WEBSOCKET c.test/x, CONNECT c.test/x",
    );
}

#[test]
fn a_star_is_one_segment_and_two_are_any_number() {
    check_paths(
        "--allow-request GET a.test/a/*/c",
        "/a/b/c /a/%20/c /a/*/c /%61/b/c",
        "/a/c /a//c /a/b/b/c /a/b/c/ /A/b/c",
    );
    check_paths(
        "--allow-request GET a.test/a/**",
        "/a /a/ /a/b/c /a//b /a/b%2Fc /a/b%23c",
        "/ /ab /b/a /a%2Fb",
    );
    check_paths(
        "--allow-request GET a.test/**/v*.git",
        "/v.git /a/b/v1.2.git",
        "/w.git /v.git/x /v/.git",
    );
    check_paths("--allow-request GET a.test/%2A/é", "/*/%C3%A9 /%2a/é", "/a/é");
}

#[test]
fn no_other_spelling_leaves_a_granted_folder() {
    check_paths(
        "--allow-request GET a.test/pub/**",
        "/pub/a..b /pub/.well-known /pub/50%25",
        "/pub/../x /pub/./x /pub/%2e%2E/x /pub/..%2fx /pub/%252e%252e/x /pub/..;/x /pub/..%5cx /pub\\..\\x /pub/..%20/x \
         /pub/%c0%ae%c0%ae/x /pub/%u002e /pub/% /pub/%00 /pub/%0a /pub/..%3f /pub/a#b //pub/x /%2fpub/x /pub/a%2f..%2f..%2fx",
    );
    check_paths(
        "--allow-request GET a.test/*/public",
        "/a/public",
        "/a%2fb/public /secret%3f/public /secret%23/public",
    );
}

#[test]
fn a_scoped_name_is_one_segment_or_two_and_other_escaped_slashes_must_be_named() {
    check_paths(
        "--allow-request GET a.test/*",
        "/@acme%2fa /%40acme%2Fa",
        "/acme%2fa /@acme%2fa%2fb /@acme%2f.. /@acme/a",
    );
    check_paths("--allow-request GET a.test/@acme/*", "/@acme%2fa /@acme/a", "/@other%2fa");
    check_paths(
        "--allow-request GET a.test/p/acme%2Fapp/**",
        "/p/acme%2fapp/issues",
        "/p/acme/app/issues /p/acme%2Fapp2",
    );
}

#[test]
fn a_deny_wins_under_every_spelling() {
    let spellings = "/x/admin /x/admin/ /x//admin /X/Admin /x/%61dmin /x%2fadmin /x/admin. /x/admin%20 /x/admin;a \
                     /x/admin%3fa /x/a/../admin /x/%2561dmin //b/x/admin /a%2fb//admin /@a%2fadmin";
    for grant in ["--allow-host a.test", "--allow-request * a.test/**", "--secret T=a.test"] {
        check_paths(
            &format!("{grant}\n--deny-request GET a.test/*/admin"),
            "/x/other /x/admin/a",
            spellings,
        );
    }
    check(
        "--allow-host *\n--allow-host a.test:81\n--allow-request WEBSOCKET a.test/**\n--deny-request GET a.test/x",
        "POST a.test/x, GET b.test/x, WEBSOCKET a.test/y, WEBSOCKET b.test/x",
        "HEAD a.test/x, WEBSOCKET a.test/x, GET a.test:81/x, WEBSOCKET a.test:81/y",
    );
    check("--deny-request POST a.test/**", "", "GET a.test/");
    check("--allow-request GET a.test/**\n--deny-host a.test", "", "GET a.test/");
}

#[test]
fn a_wider_grant_wins_and_is_told_of() {
    for (limit, wider, request) in [
        ("--allow-request GET a.test/x", "--allow-host *.test", "POST a.test/y"),
        ("--allow-request GET *.test/x", "--allow-host a.test:443", "POST a.test/y"),
        ("--allow-host @github:read", "--allow-host @github", "POST api.github.com/gists"),
        ("--allow-request GET 127.0.0.1:81/x", "--allow-port 81", "POST localhost:81/y"),
        ("--allow-request GET localhost:81/x", "--allow-host [::1]:81", "POST localhost:81/y"),
    ] {
        check(limit, "", request);
        assert!(network(limit).overridden_limits().is_empty());
        check(&format!("{limit}\n{wider}"), request, "");
        let told = Vec::from_iter(network(&format!("{limit}\n{wider}")).overridden_limits());
        assert!(told.len() == 1 && told[0].replace('\'', "").starts_with(wider), "{told:?}");
    }
    for unrelated in [
        "--allow-host *\n--allow-host @go",
        "--allow-host a.test\n--allow-request GET */**",
        "--allow-host a.test:22\n--allow-request GET a.test/x",
    ] {
        assert!(network(unrelated).overridden_limits().is_empty());
    }
}

#[test]
fn a_secret_grants_no_more_than_the_rules_for_its_host() {
    check("--secret T=a.test\n--allow-request GET a.test/x", "GET a.test/x", "POST a.test/x");
    check(
        "--secret T=a.test\n--allow-request GET a.test:443/x",
        "GET a.test/x",
        "POST http://a.test/x",
    );
    check("--secret T=GET a.test/x", "GET a.test/x", "POST a.test/x");
    check("--secret T=a.test\n--secret U=GET a.test/x", "POST a.test/y", "");
    check(
        "--secret T=storage.googleapis.com\n--allow-host @go",
        "PUT storage.googleapis.com/own/a",
        "",
    );
}

#[test]
fn no_other_name_for_the_server_escapes_its_rules() {
    let aliases = "POST localhost:81/x, POST a.localhost:81/x, POST [::1]:81/x, POST 127.1:81/x";
    check("--allow-request GET localhost:81/x", "GET 127.0.0.1:81/x", aliases);
    check("--allow-port 81\n--deny-request POST localhost/x", "GET 127.0.0.1:81/x", aliases);
    let limited = network("--allow-host a.test\n--allow-request GET 10.0.0.5/x");
    let at =
        |target: &str| limited.connect_at(&target.parse().unwrap(), [10, 0, 0, 5].into(), false);
    assert!(at("10.0.0.5").allowed && !at("a.test").allowed);
}

#[test]
fn a_refusal_advises_nothing_that_would_lift_a_limit() {
    let advice = |rules, line| decide(&network(rules), line).grant.map(|words| words.join(" "));
    let exact = "--allow-request PUT a.test:443/%2A".to_owned();
    assert_eq!(advice("--allow-request GET a.test/**", "PUT a.test/*?q"), Some(exact.clone()));
    assert_eq!(advice("", "PUT a.test/*"), Some(exact));
    assert_eq!(advice("--allow-request GET a.test/**", "GET a.test/.."), None);
    assert_eq!(advice("--deny-request PUT a.test/**", "PUT a.test/"), None);
    for (rules, line, preset) in [
        ("--allow-host @maven", "POST github.com/a/b.git/git-upload-pack", "@github:read"),
        ("", "GET conda.anaconda.org/conda-forge/noarch/repodata.json", "@conda-forge:read"),
    ] {
        assert_eq!(advice(rules, line), Some(format!("--allow-request {preset}")));
    }
    let literal = "--allow-request PUT a.test:443/%3Aa/%7Bb}";
    assert_eq!(advice("", "PUT a.test/:a/{b}").as_deref(), Some(literal));
    check(literal, "PUT a.test/:a/{b}", "PUT a.test/a/b");
    let ssh = network("--allow-host @github:read").connect(&"github.com:22".parse().unwrap());
    assert_eq!(ssh.grant.unwrap()[1], "github.com:22");
}

#[test]
fn a_malformed_rule_is_refused_with_its_fault() {
    for (text, fault) in [
        ("a.test/x", "METHOD HOST"),
        ("GET a.test", "no path"),
        ("GET https://a.test/x", "scheme"),
        ("GET a.test/x?y=1", "query"),
        ("GET a.test/a**", "stands alone"),
        ("GET a.test/../x", "dot segment"),
        ("GET POST a.test/x", "a method is"),
        ("GET, a.test/x", "a method is"),
        ("CONNECT a.test/x", "tunnel"),
        ("GET a.test:0/x", "port"),
        ("GET /x", "METHOD HOST"),
        ("GET", "in quotes"),
        ("GET a.test/{id}", "* is any segment"),
        ("GET a.test/:id", "* is any segment"),
        ("GET a.test/a,POST a.test/b", "one path"),
    ] {
        let error = text.parse::<RequestPattern>().unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
}

/// The meaning of a pattern over plain segments, written the slow way.
fn model(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        (["**", rest @ ..], _) => (0..=path.len()).any(|skip| model(rest, &path[skip..])),
        ([part, rest @ ..], [segment, after @ ..]) => {
            let fits = match part.split_once('*') {
                Some((start, end)) => {
                    segment.strip_prefix(start).is_some_and(|it| it.ends_with(end))
                }
                None => part == segment,
            };
            fits && model(rest, after)
        }
        _ => pattern.is_empty() && path.is_empty(),
    }
}

fn patterns() -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(&["a", "b", "ab", "*", "**", "a*", "*b", "a*a"]), 1..5)
}

fn paths() -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(&["a", "b", "ab", "aa", "aba"]), 1..5)
}

fn joined(segments: &[&str]) -> String {
    format!("/{}", segments.join("/"))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(21), failure_persistence: None, ..ProptestConfig::with_cases(3000)
    })]

    #[test]
    fn the_matcher_agrees_with_a_plain_model(pattern in patterns(), path in paths()) {
        let (parsed, sent) = (PathPattern::parse(&joined(&pattern)).unwrap(), Path::parse(&joined(&path)).unwrap());
        prop_assert_eq!([parsed.covers(&sent), parsed.denies(&sent)], [model(&pattern, &path); 2]);
    }

    #[test]
    fn respelling_a_path_gains_no_grant_and_escapes_no_deny(
        pattern in patterns(),
        path in paths(),
        slashes in vec(select(&["/", "/", "/", "//", "%2f", "/%2F", "/./", "/b/../", "/b%2f%2e%2e/", ";x/", "\\"]), 4),
        letters in vec(select(&["a", "a", "%61", "%2561"]), 4),
        end in select(&["", "", "/", "%2f", "%3fb/b", "%23", "/."]),
    ) {
        let respelled = path.iter().zip(&letters).map(|(segment, a)| segment.replace('a', a));
        let leads = ["/"].iter().chain(&slashes);
        let sent = String::from_iter(leads.zip(respelled).map(|(lead, it)| format!("{lead}{it}"))) + end;
        if let Ok(sent) = Path::parse(&sent) {
            let (parsed, is_meant) = (PathPattern::parse(&joined(&pattern)).unwrap(), model(&pattern, &path));
            prop_assert!(is_meant || !parsed.covers(&sent));
            prop_assert!(!is_meant || parsed.denies(&sent));
        }
    }

    #[test]
    fn the_fuzz_target_holds(pattern in patterns(), path in r"(/(a|b|\.|@|\*|%2f|%2e|%25|%3f|%|é){0,3}){1,4}") {
        fuzz::request_path(format!("{}\n{path}", joined(&pattern)).as_bytes());
    }
}

#[test]
fn the_advised_rule_covers_a_path_that_ends_in_a_wide_space() {
    fuzz::request_rule("GET a.test/b\u{2000}?c".as_bytes());
}

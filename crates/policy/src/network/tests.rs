use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::decision::{Decision, Source};

fn network(arguments: &str) -> Network {
    let mut network = Network::default();
    apply(&mut network, &arguments.split_whitespace().map(String::from).collect::<Vec<_>>());
    network
}

fn apply(network: &mut Network, arguments: &[String]) {
    for pair in arguments.chunks(2) {
        match pair[0].as_str() {
            "--allow-host" => network.allow(&pair[1].parse().unwrap(), &[], &Source::Flag),
            "--deny-host" => network.deny(&pair[1].parse().unwrap(), &[], &Source::Flag),
            "--add-host" => network.add_host(pair[1].parse().unwrap()),
            "--allow-port" => network.allow_port(pair[1].parse().unwrap()),
            other => panic!("{other}"),
        }
    }
}

#[track_caller]
fn check(network: &Network, allowed: &str, refused: &str) {
    for (targets, expected) in [(allowed, true), (refused, false)] {
        for target in targets.split_whitespace() {
            let decision = network.connect(&target.parse().unwrap());
            assert_eq!(decision.allowed, expected, "{target}: {decision:?}");
        }
    }
}

fn at(network: &Network, target: &str, address: &str) -> Decision {
    network.connect_at(&target.parse().unwrap(), address.parse().unwrap(), false)
}

#[test]
fn every_spelling_of_a_host_has_one_form() {
    for (canonical, spellings) in [
        ("example.com", "EXAMPLE.com example.com. ｅxample。com"),
        ("xn--bcher-kva.example", "Bücher.example XN--BCHER-KVA.example."),
        ("127.0.0.1", "127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. [::ffff:7f00:1]"),
        ("[::1]", "::1 [0:0:0:0:0:0:0:1]"),
    ] {
        for spelling in spellings.split(' ') {
            assert_eq!(spelling.parse::<Host>().unwrap().to_string(), canonical, "{spelling}");
        }
    }
}

#[test]
fn malformed_grants_are_refused() {
    let long = "a".repeat(64);
    let listed = "a..b .a a.. a%2eb a@b a\0b a\nb -a a:0 a:+1 a:65536 a: :1 *a a.* *.*.a *.1.2.3.4 \
                  1.2.3.256 [::1 fe80::1%eth0 https://a 10.0.0.0/8 @nothing xn--a.b";
    for text in listed.split(' ').chain(["", "a b", &long]) {
        assert!(text.parse::<HostSet>().is_err(), "{text:?}");
    }
}

#[test]
fn only_public_addresses_are_classed_as_public() {
    use AddressClass::*;
    for (class, addresses) in [
        (Loopback, "127.9.9.9 0.0.0.0 :: ::1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"),
        (Private, "10.0.0.1 172.31.255.255 192.168.0.1 fd00:ec2::254 ::ffff:0:a00:1 fec0::1"),
        (Private, "2600::5efe:10.0.0.1 2002:808:808::5efe:10.0.0.1 ::ffff:10.0.0.1"),
        (LinkLocal, "169.254.169.254 fe80::1 64:ff9b::a9fe:a9fe 168.63.129.16"),
        (CarrierGradeNat, "100.64.0.0 100.127.255.255"),
        (Multicast, "224.0.0.1 239.255.255.255 ff02::1"),
        (Reserved, "255.255.255.255 198.18.0.1 2001::1 64:ff9b:1::1 ::8.8.8.8 100::1"),
        (Public, "8.8.8.8 172.32.0.0 100.128.0.0 2600::1 64:ff9b::808:808 2002:808:808::"),
    ] {
        for address in addresses.split(' ') {
            assert_eq!(AddressClass::of(address.parse().unwrap()), class, "{address}");
        }
    }
}

#[test]
fn a_grant_covers_its_hosts_and_ports_and_no_others() {
    check(
        &network("--allow-host a.test --allow-host *.b.test:8080 --allow-host 10.0.0.5:5432"),
        "a.test:80 A.test.:443 x.b.test:8080 x.y.b.test:8080 10.0.0.5:5432 https://a.test/x",
        "a.test:22 x.a.test xa.test b.test:8080 xb.test:8080 x.b.test:443 10.0.0.5:80",
    );
}

#[test]
fn any_host_means_any_public_host() {
    let any = network("--allow-host *");
    check(&any, "a.test 8.8.8.8", "a.test:22 localhost a.localhost 0 10.0.0.1 [::1] 2852039166");
    assert!(at(&any, "a.test", "8.8.8.8").allowed);
    assert_eq!(at(&any, "a.test", "10.0.0.1").grant.unwrap(), ["--add-host", "a.test=10.0.0.1"]);
    let own = any.connect_at(&"a.test".parse().unwrap(), [8, 8, 8, 8].into(), true);
    assert!(!own.allowed);
}

#[test]
fn a_private_address_is_reached_only_where_the_user_named_it() {
    let named = network("--allow-host * --add-host a.test=10.0.0.1 --allow-host 10.0.0.2:443");
    assert!(at(&named, "a.test", "10.0.0.1").allowed);
    assert!(!at(&named, "b.test", "10.0.0.1").allowed);
    assert!(at(&named, "b.test", "10.0.0.2").allowed);
    assert!(!at(&named, "b.test:80", "10.0.0.2").allowed);
    check(&network("--add-host a.test=10.0.0.1"), "", "a.test");
}

#[test]
fn a_deny_wins_on_every_port_and_under_every_name() {
    let denied = network(
        "--allow-host * --allow-host a.test:22 --deny-host a.test --deny-host b.test:80 \
         --deny-host 8.8.8.8 --allow-port 81 --deny-host localhost:81",
    );
    check(&denied, "b.test:443", "a.test a.test:22 b.test:80 [64:ff9b::808:808] 127.0.0.1:81");
    assert_eq!(at(&denied, "c.test", "8.8.8.8").grant, None);
    assert!(!at(&denied, "c.test", "8.8.8.8").allowed);
    assert!(denied.forwarded().is_empty());
}

#[test]
fn only_a_name_that_could_be_granted_gets_a_substitute_address() {
    let rules = network("--deny-host no.test --deny-host web.test:443 --add-host db=10.0.0.1");
    for (name, gets_address, grant) in [
        ("a.test", true, Some("a.test")),
        ("registry.npmjs.org", true, Some("@npm")),
        ("db", true, Some("db")),
        ("web.test", true, None),
        ("no.test", false, None),
        ("printer", false, Some("printer")),
        ("a.invalid", false, None),
    ] {
        let refused = rules.look_up(&name.parse().unwrap()).unwrap();
        let advised = refused.denial.and_then(|it| it.grant).map(|mut words| words.remove(1));
        assert_eq!((refused.gets_address, advised.as_deref()), (gets_address, grant), "{name}");
    }
}

#[test]
fn a_refusal_advises_the_preset_that_allows_it_and_never_a_metadata_service() {
    let mirrors = Mirror::in_variable("npm_config_registry", "https://npm.test:8443");
    for (target, advice) in [
        ("pypi.org:443", Some("@pypi")),
        ("github.com:22", Some("@github")),
        ("pypi.org:22", Some("pypi.org:22")),
        ("npm.test:8443", Some("@npm")),
        ("localhost:5432", Some("5432")),
        ("169.254.169.254:80", None),
    ] {
        let (mut rules, target) = (Network::default(), target.parse().unwrap());
        let grant = rules.refusal(&target, || &mirrors).unwrap().grant.unwrap_or_default();
        assert_eq!(grant.get(1).map(String::as_str), advice);
        rules.approve(&grant, &mirrors);
        assert_eq!(rules.connect(&target).allowed, advice.is_some(), "{target}");
    }
}

#[test]
fn a_published_port_reads_back_the_same_and_a_malformed_one_is_refused() {
    for text in ["3000", "8080:3000", "auto"] {
        assert_eq!(text.parse::<Publish>().unwrap().to_string(), text);
    }
    for text in ["", "0", "0:1", "1:", "65536", "1:2:3", "0.0.0.0:80", "all"] {
        assert!(text.parse::<Publish>().is_err(), "{text:?}");
    }
}

#[test]
fn loopback_grants_with_a_port_are_forwarded() {
    let granted = network("--allow-port 81 --allow-host localhost:82 --allow-host 127.0.0.2:83");
    let forwarded: Vec<_> = granted.forwarded().iter().map(ToString::to_string).collect();
    assert_eq!(forwarded, ["127.0.0.1:81", "127.0.0.1:82", "127.0.0.2:83"]);
    check(&granted, "localhost:81 [::1]:82", "127.0.0.2:81 localhost:83");
}

#[test]
fn a_bad_secret_option_is_not_echoed() {
    for text in ["TOKEN=hunter2!", "hunter2", "TOKEN=*"] {
        assert!(!text.parse::<SecretTarget>().unwrap_err().to_string().contains("hunter2"));
    }
}

fn with_settings(preset: &str, file: &str, text: &str) -> Network {
    let hosts @ HostSet::Preset(preset) = preset.parse().unwrap() else { panic!("{preset}") };
    let files = SettingsFile::of(preset, |name| (name == "HOME").then(|| PathBuf::from("/h")));
    let mirrors = files.iter().find(|each| each.path.ends_with(file)).unwrap().mirrors(text);
    let mut network = Network::default();
    network.allow(&hosts, &mirrors, &Source::Flag);
    network
}

#[test]
fn presets_take_in_the_users_mirrors() {
    let pip = "[global]\nindex_url = https://u:p@a.test/simple\nextra-index-url =\n  \
               http://b.test:81/\n# index-url = https://no.test\nproxy = https://no.test\n";
    let uv = "[[index]]\nurl = 'https://a.test'\n[pip]\nextra-index-url = ['http://b.test:81']";
    let npm =
        "registry=\"https://a.test/\"\n@s:registry = http://b.test:81\n;registry=https://no.test";
    let cargo = "[source.m]\nregistry = 'sparse+https://a.test/'\n\
                 [registries]\nb = { index = 'http://b.test:81/i' }";
    for network in [
        with_settings("@pypi", ".pip/pip.conf", pip),
        with_settings("@pypi", ".config/uv/uv.toml", uv),
        with_settings("@npm", ".npmrc", npm),
        with_settings("@crates", ".cargo/config.toml", cargo),
    ] {
        check(&network, "a.test:443 b.test:81", "a.test:80 no.test");
        assert!(at(&network, "a.test", "10.0.0.1").allowed);
        assert!(!at(&network, "a.test", "169.254.169.254").allowed);
    }
}

#[test]
fn a_mirror_joins_only_its_own_preset() {
    let mut mirrors = Mirror::in_variable("UV_INDEX", "x=https://a.test https://10.0.0.1:8443");
    mirrors.extend(Mirror::in_variable("npm_config_registry", "https://b.test"));
    let mut network = Network::default();
    network.allow(&"@pypi".parse().unwrap(), &mirrors, &Source::Flag);
    check(&network, "pypi.org a.test 10.0.0.1:8443", "b.test");
    assert!(!at(&network, "pypi.org", "10.0.0.9").allowed);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn a_printed_pattern_reads_back_the_same(text in r"(\*\.)?[a-cA0-2xü。.:\[\]_*-]{1,9}(:8)?") {
        if let Ok(pattern) = text.parse::<HostPattern>() {
            prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
        }
    }

    #[test]
    fn no_embedding_makes_an_address_public(bits: u32) {
        let (address, high, low) = (Ipv4Addr::from_bits(bits), bits >> 16, bits & 0xffff);
        let class = AddressClass::of(address.into());
        for text in [
            format!("::ffff:{address}"),
            format!("64:ff9b::{address}"),
            format!("2002:{high:x}:{low:x}::1"),
        ] {
            prop_assert_eq!(AddressClass::of(text.parse().unwrap()), class);
        }
    }

    #[test]
    fn the_grant_of_a_refusal_allows_it(
        host in r"[a-c]\.test|localhost|\[::1\]|(0|10|127|8)\.0\.0\.[01]", port in 1u16.., other: u32
    ) {
        let target = Endpoint { host: host.parse().unwrap(), port };
        let mut network = Network::default();
        let grant = network.connect(&target).grant.unwrap();
        apply(&mut network, &grant);
        let resolved = if host == "localhost" { Ipv4Addr::LOCALHOST } else { other.into() };
        let address = target.host.address().unwrap_or(IpAddr::V4(resolved));
        let grant = network.connect_at(&target, address, false).grant.unwrap_or_default();
        apply(&mut network, &grant);
        prop_assert!(network.connect_at(&target, address, false).allowed);
    }

    #[test]
    fn any_settings_text_is_read_without_harm(text in "(index-url|registry|[ =:\n'é+]|://|a){0,30}") {
        for (preset, file) in [("@pypi", "pip.conf"), ("@npm", ".npmrc"), ("@crates", "config")] {
            check(&with_settings(preset, file, &text), "", "no.test");
        }
    }
}

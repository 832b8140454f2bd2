//! The parser is held against git's own, since a setting that only git saw could run a program.

use std::io::Write;
use std::process::{Command, Stdio};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Config, Key, Value, render};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\n", "\r\n", "\r", " ", "\t", "\x0b", "\x0c", "\"", "\"\"", "\\", "\\\n", "\\\r\n", "\\\"",
    "\\\\", "\\n", "\\b", "#", ";", "=", "k", "K-1", "\nk=", "\nk = v", "é", ".", "[", "]", "\n[a]",
    "\n[A.B]", "\n[a.]", "\n[a \"B\"]", "\n[a.b\t\"\\c\"]", "\n[a \"\"]",
];

fn text() -> impl Strategy<Value = String> {
    let start = select(&["[s]", "[s]k=", "[s]k=v", "\u{feff}[s]k=\"", "[s \""][..]);
    (start, vec(select(PIECES), 0..8)).prop_map(|(start, rest)| start.to_owned() + &rest.concat())
}

fn pairs(config: Config) -> Vec<(Key, Value)> {
    config.settings.into_iter().map(|setting| (setting.key, setting.value)).collect()
}

/// Before version 2.45, git turns each unquoted tab or CR within a value into a space.
fn level(listing: &[u8]) -> String {
    String::from_utf8_lossy(listing).replace(['\t', '\r'], " ")
}

fn listed_by_git(text: &str) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["config", "--file", "-", "--list", "--null"]).current_dir("/");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").stderr(Stdio::null());
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = git.wait_with_output().unwrap();
    output.status.success().then(|| level(&output.stdout))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_global_rejects: u32::MAX,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_accepted_means_the_same_to_git(text in text()) {
        let config = Config::parse(text.clone().into());
        prop_assume!(config.is_some());
        let entries = pairs(config.unwrap()).into_iter().flat_map(|(key, value)| {
            let value = value.map(|value| [b"\n", &value[..]].concat());
            [key.to_string().into_bytes(), value.unwrap_or_default(), vec![0]].concat()
        });
        prop_assert_eq!(Some(level(&entries.collect::<Vec<_>>())), listed_by_git(&text));
    }

    #[test]
    fn what_is_written_is_read_back(
        subsection in proptest::option::of(r#"[a-zA-Z"\\\]. \t\r]{0,6}"#),
        values in vec(proptest::option::of(r#"[a"\\#;=\[ \t\r\n\x08\x0b\x0c]{0,6}"#), 1..4),
    ) {
        let key = Key { section: "s".into(), subsection: subsection.map(Into::into), name: "k".into() };
        let settings: Vec<_> = values.into_iter().map(|it| (key.clone(), it.map(Into::into))).collect();
        prop_assert_eq!(Config::parse(render(settings.clone())).map(pairs), Some(settings));
    }
}

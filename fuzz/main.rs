//! Hands libFuzzer's inputs to the target that `FUZZ_TARGET` names.

#![forbid(unsafe_code)]
#![no_main]

// The binary's crate has no library to take this from.
#[allow(dead_code, reason = "only its parsers are called")]
#[path = "../crates/cli/src/console/preview/mod.rs"]
mod preview;

use std::sync::LazyLock;

use stockade_guard::{fuzz_config, fuzz_store};

/// What `preview` needs of the console.
fn failed(_: String) -> fn(std::io::Error) -> stockade::Error {
    unreachable!("no target reads a run's files")
}

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "http" => stockade_egress::fuzz::http,
        "dns" => stockade_egress::fuzz::dns,
        "socks" => stockade_egress::fuzz::socks,
        "tls" => stockade_egress::fuzz::tls,
        "request-path" => stockade_policy::network::fuzz::request_path,
        "git-config" => fuzz_config::config,
        "git-index" => fuzz_store::index,
        "git-pack" => fuzz_store::pack,
        "git-object" => fuzz_store::object,
        "git-refs" => fuzz_store::refs,
        "protocol" => stockade::fuzz::protocol,
        "denials" => stockade::fuzz::denials,
        "patch" => stockade::fuzz::patch,
        "shell" => stockade::fuzz::shell,
        "secret-echo" => stockade_egress::fuzz::secret_echo,
        "request-rule" => stockade_policy::network::fuzz::request_rule,
        "settings-copy" => stockade_policy::fuzz::settings_copy,
        "mirrors" => stockade_policy::fuzz::mirrors,
        "policy-file" => stockade_policy::fuzz::policy_file,
        "git-reftable" => fuzz_store::reftable,
        "git-todo" => fuzz_store::todo,
        "journal" => stockade_history::fuzz::journal,
        "merge" => stockade_history::fuzz::merge,
        "shell-state" => stockade::fuzz::shell_state,
        "hook" => stockade::fuzz::hook,
        "audit-text" => stockade::fuzz::audit_text,
        "trust-store" => stockade::fuzz::trust_store,
        "archive" => stockade::fuzz::archive,
        "console-text" => stockade::fuzz::console_text,
        "page" => preview::fuzz::page,
        "document" => preview::fuzz::document,
        other => panic!("FUZZ_TARGET names no target: {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

//! Hands libFuzzer's inputs to the target that `FUZZ_TARGET` names.

#![forbid(unsafe_code)]
#![no_main]

use std::sync::LazyLock;

use stockade_guard::{fuzz_config, fuzz_store};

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
        other => panic!("FUZZ_TARGET names no target: {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

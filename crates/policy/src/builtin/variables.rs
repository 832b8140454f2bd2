//! The host's variables that a command gets without a grant.

use super::toolchains;

const BASICS: &[&str] =
    &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TERMINFO", "LANG", "LANGUAGE", "TZ"];

const COLOUR: &[&str] = &[
    "COLORTERM",
    "COLORFGBG",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "LS_COLORS",
    "CARGO_TERM_COLOR",
];

/// Without these, the same sources make another build. A search path grants no folder.
#[rustfmt::skip]
const BUILD: &[&str] = &[
    "AR", "AS", "CC", "CPP", "CXX", "FC", "LD", "NM", "OBJCOPY", "RANLIB", "STRIP", "ARCHFLAGS", "ASFLAGS", "CFLAGS",
    "CPPFLAGS", "CXXFLAGS", "FFLAGS", "LDFLAGS", "LDLIBS", "LIBS", "CROSS_COMPILE", "MACOSX_DEPLOYMENT_TARGET",
    "MAKEFLAGS", "SOURCE_DATE_EPOCH", "BINDGEN_EXTRA_CLANG_ARGS",
    "ACLOCAL_PATH", "CLASSPATH", "CPATH", "CPLUS_INCLUDE_PATH", "CUDA_HOME", "CUDA_PATH", "C_INCLUDE_PATH",
    "LD_LIBRARY_PATH", "LIBCLANG_PATH", "LIBRARY_PATH", "LUA_CPATH", "LUA_PATH", "MANPATH", "MYPYPATH", "NODE_PATH",
    "OPENSSL_DIR", "PERL5LIB", "PROTOC", "RUBYLIB",
    "RUSTC_BOOTSTRAP", "RUSTDOCFLAGS", "RUSTFLAGS", "RUST_BACKTRACE", "RUST_MIN_STACK", "RUST_TEST_THREADS",
    "CARGO_BUILD_JOBS", "CARGO_BUILD_RUSTFLAGS", "CARGO_BUILD_TARGET", "CARGO_ENCODED_RUSTFLAGS", "CARGO_INCREMENTAL",
    "CARGO_NET_OFFLINE",
    "GO111MODULE", "GOAMD64", "GOARCH", "GOARM", "GOEXPERIMENT", "GOFLAGS", "GOMAXPROCS", "GONOSUMDB", "GOOS",
    "GOPRIVATE", "GOWORK",
    "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONIOENCODING", "PYTHONOPTIMIZE", "PYTHONPATH", "PYTHONUNBUFFERED",
    "PYTHONUTF8", "PYTHONWARNINGS", "PYTEST_ADDOPTS", "DJANGO_SETTINGS_MODULE", "OMP_NUM_THREADS",
    "BABEL_ENV", "NODE_ENV", "NODE_OPTIONS", "BUNDLE_GEMFILE", "MIX_ENV", "RACK_ENV", "RAILS_ENV", "RUBYOPT",
    "GRADLE_OPTS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "MAVEN_ARGS", "MAVEN_OPTS", "SBT_OPTS",
    "CI", "EDITOR", "GIT_EDITOR", "GIT_PAGER", "LESS", "PAGER", "VISUAL",
    "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_NAME", "JJ_EMAIL", "JJ_USER",
];

#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "CARGO_PROFILE_", "CGO_", "CMAKE_", "COREPACK_", "DOTNET_", "LC_", "NIX_CFLAGS_", "NIX_LDFLAGS", "PKG_CONFIG", "XDG_",
];

/// Each names a bundle of trusted certificates. All are set for a command that is to trust the
/// sandbox's CA.
pub const CA_FILE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

/// Every variable that names trusted certificates, which are made readable too.
pub fn ca_variables() -> impl Iterator<Item = &'static &'static str> {
    CA_FILE_VARIABLES.iter().chain(&["SSL_CERT_DIR"])
}

/// These describe the user and the machine, and are passed whatever they hold.
pub fn is_basic(name: &str) -> bool {
    BASICS.iter().chain(COLOUR).chain(ca_variables()).any(|listed| *listed == name)
        || toolchains::has_variable(name)
}

/// Whether a command gets this variable, if its value is no credential.
pub fn is_listed(name: &str) -> bool {
    is_basic(name)
        || BUILD.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

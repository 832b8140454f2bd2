//! The toolchains that live in a home folder, and what each needs there.

use crate::host::Base::{self, Cache, Config, Data, Home, State};

/// How a settings file is laid out.
#[derive(Clone, Copy)]
pub enum ConfigFormat {
    /// One `key = value` or `key: value` a line: INI, TOML, YAML and Java properties.
    Lines,
    /// Maven's and NuGet's.
    Xml,
    /// Composer's.
    Json,
}

/// What a command gets of one file or folder of a toolchain.
#[derive(Clone, Copy)]
pub enum Part {
    /// Read-only.
    Read,
    /// Warm from the host's, with writes kept in this workspace's layer.
    Layered,
    /// A copy without its credentials.
    Scrubbed(ConfigFormat),
    /// An empty folder of the command's own.
    Private,
    /// Hidden.
    Token,
    /// Of a cache's folders, those whose names start so are empty.
    Without(&'static str),
}
use Part::{Layered, Private, Read, Scrubbed, Token, Without};

/// One toolchain folder or settings file.
pub struct Toolchain {
    /// Names it in rules.
    pub name: &'static str,
    /// Each moves it, and is passed to the command.
    pub variables: &'static [&'static str],
    /// Where it is otherwise.
    pub defaults: &'static [(Base, &'static str)],
    /// Paths inside it, with `""` for the whole.
    pub parts: &'static [(&'static str, Part)],
}

const fn tool(
    name: &'static str,
    variables: &'static [&'static str],
    defaults: &'static [(Base, &'static str)],
    parts: &'static [(&'static str, Part)],
) -> Toolchain {
    Toolchain { name, variables, defaults, parts }
}

const WHOLE: &[(&str, Part)] = &[("", Read)];
const CACHE: &[(&str, Part)] = &[("", Layered)];
const LINES: &[(&str, Part)] = &[("", Scrubbed(ConfigFormat::Lines))];

#[rustfmt::skip]
pub const TOOLCHAINS: &[Toolchain] = &[
    tool("user programs", &[], &[(Home, ".local/bin"), (Home, ".local/lib"), (Home, ".terminfo")], WHOLE),

    tool("rustup", &["RUSTUP_HOME"], &[(Home, ".rustup")], WHOLE),
    tool("cargo", &["CARGO_HOME"], &[(Home, ".cargo")], &[
        ("bin", Read), ("env", Read), ("registry", Layered), ("git", Layered),
        ("config.toml", Scrubbed(ConfigFormat::Lines)), ("config", Scrubbed(ConfigFormat::Lines)),
        ("credentials.toml", Token), ("credentials", Token)]),

    tool("pyenv", &["PYENV_ROOT"], &[(Home, ".pyenv")], WHOLE),
    tool("Python environment", &["VIRTUAL_ENV", "CONDA_PREFIX", "MAMBA_ROOT_PREFIX"], &[], WHOLE),
    tool("conda", &[], &[(Home, "miniconda3"), (Home, "anaconda3"), (Home, "miniforge3"), (Home, ".conda/envs")], WHOLE),
    tool("conda settings", &["CONDARC"], &[(Home, ".condarc")], LINES),
    tool("Python user site", &["PYTHONUSERBASE"], &[], &[("bin", Read), ("lib", Read)]),
    tool("Python user site", &[], &[(Home, "Library/Python")], WHOLE),
    tool("pip cache", &["PIP_CACHE_DIR"], &[], CACHE),
    tool("pip settings", &["PIP_CONFIG_FILE"], &[(Config, "pip/pip.conf"), (Home, ".pip/pip.conf")], LINES),
    tool("pipx", &["PIPX_HOME"], &[(Data, "pipx"), (Home, ".local/pipx")], &[("venvs", Read), ("shared", Read)]),
    tool("uv cache", &["UV_CACHE_DIR"], &[], CACHE),
    tool("uv Pythons", &["UV_PYTHON_INSTALL_DIR"], &[(Data, "uv/python")], WHOLE),
    tool("uv tools", &["UV_TOOL_DIR"], &[(Data, "uv/tools")], WHOLE),
    tool("uv settings", &["UV_CONFIG_FILE"], &[(Config, "uv/uv.toml")], LINES),
    tool("poetry", &["POETRY_HOME"], &[(Data, "pypoetry")], &[("bin", Read), ("venv", Read)]),
    tool("poetry settings", &[], &[(Config, "pypoetry/config.toml")], LINES),
    tool("model cache", &["HF_HOME"], &[(Cache, "huggingface")], &[
        // A data set may be an evaluation's answers.
        ("hub", Layered), ("hub", Without("datasets--")), ("token", Token), ("stored_tokens", Token)]),

    tool("nvm", &["NVM_DIR"], &[(Home, ".nvm"), (Config, "nvm")], &[("", Read), (".npmrc", Scrubbed(ConfigFormat::Lines))]),
    tool("fnm", &["FNM_DIR"], &[(Home, ".fnm"), (Data, "fnm")], WHOLE),
    tool("volta", &["VOLTA_HOME"], &[(Home, ".volta")], WHOLE),
    tool("nodenv", &["NODENV_ROOT"], &[(Home, ".nodenv")], WHOLE),
    tool("npm packages", &["NPM_CONFIG_PREFIX", "npm_config_prefix", "N_PREFIX"], &[], &[("bin", Read), ("lib", Read)]),
    tool("npm cache", &["NPM_CONFIG_CACHE", "npm_config_cache"], &[(Home, ".npm")], &[
        // Logs quote command lines and URLs, tokens included.
        ("", Layered), ("_logs", Private)]),
    tool("npm settings", &["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"], &[(Home, ".npmrc")], LINES),
    tool("corepack cache", &["COREPACK_HOME"], &[], CACHE),
    tool("pnpm", &["PNPM_HOME"], &[(Data, "pnpm")], &[("", Read), ("store", Layered)]),
    tool("pnpm settings", &[], &[(Config, "pnpm/rc")], LINES),
    tool("yarn", &[], &[(Home, ".yarn")], &[("bin", Read), ("lib", Read), ("releases", Read), ("berry", Layered)]),
    tool("yarn cache", &["YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER"], &[], CACHE),
    tool("yarn settings", &[], &[(Home, ".yarnrc"), (Home, ".yarnrc.yml")], LINES),
    tool("bun", &["BUN_INSTALL"], &[(Home, ".bun")], &[("bin", Read), ("install/global", Read), ("install/cache", Layered)]),
    tool("bun settings", &[], &[(Home, ".bunfig.toml"), (Config, ".bunfig.toml")], LINES),
    tool("deno", &["DENO_INSTALL", "DENO_INSTALL_ROOT"], &[(Home, ".deno")], &[("bin", Read), ("env", Read)]),
    tool("deno cache", &["DENO_DIR"], &[], CACHE),
    tool("Playwright browsers", &["PLAYWRIGHT_BROWSERS_PATH"], &[(Cache, "ms-playwright")], &[
        // Those are browser profiles.
        ("", Layered), ("", Without("mcp-")), ("", Without("daemon"))]),
    tool("test browsers", &["PUPPETEER_CACHE_DIR", "CYPRESS_CACHE_FOLDER", "SE_CACHE_PATH"], &[], CACHE),

    tool("Go", &["GOROOT", "GOBIN", "GOENV_ROOT", "GVM_ROOT"], &[(Home, ".goenv"), (Home, ".gvm")], WHOLE),
    tool("Go packages", &["GOPATH"], &[(Home, "go")], &[("bin", Read), ("pkg", Layered)]),
    tool("Go cache", &["GOMODCACHE", "GOCACHE"], &[], CACHE),
    tool("Go settings", &["GOENV"], &[(Config, "go/env")], LINES),

    tool("Java", &["JAVA_HOME", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "SDKMAN_DIR", "JENV_ROOT"],
        &[(Home, ".sdkman"), (Home, ".jenv"), (Home, ".jdks"), (Home, "Library/Java")], WHOLE),
    tool("Maven", &[], &[(Home, ".m2")], &[
        ("repository", Layered), ("wrapper", Layered), ("toolchains.xml", Read), ("settings.xml", Scrubbed(ConfigFormat::Xml))]),
    tool("Gradle", &["GRADLE_USER_HOME"], &[(Home, ".gradle")], &[
        ("caches", Layered), ("wrapper", Layered), ("jdks", Layered), ("gradle.properties", Scrubbed(ConfigFormat::Lines))]),

    tool("Ruby", &["RBENV_ROOT", "rvm_path", "MY_RUBY_HOME"], &[(Home, ".rbenv"), (Home, ".rvm"), (Home, ".rubies")], WHOLE),
    tool("gems", &["GEM_HOME", "GEM_PATH"], &[(Home, ".gem"), (Data, "gem")], &[("", Read), ("credentials", Token)]),
    tool("gem settings", &[], &[(Home, ".gemrc"), (Home, ".bundle/config")], LINES),

    tool(".NET", &["DOTNET_ROOT"], &[], WHOLE),
    tool(".NET", &[], &[(Home, ".dotnet")], &[("", Layered), ("corefx", Private)]),
    tool("NuGet", &["NUGET_PACKAGES"], &[(Home, ".nuget/packages"), (Data, "NuGet/http-cache")], CACHE),
    tool("NuGet settings", &[], &[(Home, ".nuget/NuGet/NuGet.Config"), (Config, "NuGet/NuGet.Config")], &[("", Scrubbed(ConfigFormat::Xml))]),
    tool("Composer", &["COMPOSER_HOME"], &[(Home, ".composer"), (Config, "composer")], &[
        ("vendor", Read), ("cache", Layered), ("config.json", Scrubbed(ConfigFormat::Json)), ("auth.json", Token)]),
    tool("Composer cache", &["COMPOSER_CACHE_DIR"], &[], CACHE),
    tool("Android SDK", &["ANDROID_HOME", "ANDROID_SDK_ROOT", "ANDROID_NDK_HOME"], &[(Home, "Android/Sdk"), (Home, "Library/Android/sdk")], WHOLE),

    tool("jj settings", &["JJ_CONFIG"], &[(Config, "jj/config.toml"), (Home, ".jjconfig.toml")], LINES),
    tool("direnv's approvals", &[], &[(Data, "direnv/allow")], WHOLE),
    tool("direnv's settings", &[], &[(Config, "direnv/direnv.toml")], LINES),
    tool("asdf", &["ASDF_DIR", "ASDF_DATA_DIR"], &[(Home, ".asdf"), (Home, ".tool-versions"), (Home, ".asdfrc")], WHOLE),
    tool("mise", &["MISE_DATA_DIR"], &[(Data, "mise"), (State, "mise/trusted-configs")], WHOLE),
    tool("mise settings", &["MISE_GLOBAL_CONFIG_FILE"], &[(Config, "mise/config.toml")], LINES),
    tool("default versions", &[], &[(Home, ".python-version"), (Home, ".node-version"), (Home, ".nvmrc"), (Home, ".ruby-version")], WHOLE),
    tool("Nix profile", &[], &[(Home, ".nix-profile")], WHOLE),
];

/// Where macOS has what the XDG folders hold elsewhere.
#[rustfmt::skip]
pub const MACOS_TOOLCHAINS: &[Toolchain] = &[
    tool("pip settings", &[], &[(Home, "Library/Application Support/pip/pip.conf")], LINES),
    tool("pipx", &[], &[(Home, "Library/Application Support/pipx")], &[("venvs", Read), ("shared", Read)]),
    tool("poetry", &[], &[(Home, "Library/Application Support/pypoetry")], &[
        ("bin", Read), ("venv", Read), ("config.toml", Scrubbed(ConfigFormat::Lines))]),
    tool("fnm", &[], &[(Home, "Library/Application Support/fnm")], WHOLE),
    tool("pnpm", &[], &[(Home, "Library/pnpm")], &[("", Read), ("store", Layered)]),
    tool("pnpm settings", &[], &[(Home, "Library/Preferences/pnpm/rc")], LINES),
    tool("Playwright browsers", &[], &[(Home, "Library/Caches/ms-playwright")], &[
        ("", Layered), ("", Without("mcp-")), ("", Without("daemon"))]),
    tool("Go settings", &[], &[(Home, "Library/Application Support/go/env")], LINES),
    tool("jj settings", &[], &[(Home, "Library/Application Support/jj/config.toml")], LINES),
];

/// pip's settings for all users of a Mac.
pub const MACOS_PIP_SETTINGS: &str = "/Library/Application Support/pip/pip.conf";

/// Where programs keep their caches on macOS. It has every browser's too, so only [`CACHES`] show.
pub const MACOS_CACHE_FOLDER: &str = "Library/Caches";

/// The package and build caches in the user's cache folder. The rest of it is private.
#[rustfmt::skip]
pub const CACHES: &[&str] = &[
    "Cypress", "JNA", "Mozilla.sccache", "bazel", "bazelisk", "bun", "cabal", "cargo-xwin", "ccache", "composer",
    "coursier", "deno", "dune", "electron", "electron-builder", "go-build", "golangci-lint", "hatch", "mix",
    "ms-playwright-go", "nix", "node/corepack", "node-gyp", "pdm", "pip", "pip-tools", "pipenv", "pnpm", "pre-commit",
    "prisma", "puppeteer", "pypoetry/artifacts", "pypoetry/cache", "pypoetry/virtualenvs", "rattler", "rebar3",
    "sccache", "selenium", "torch/hub", "typescript", "uv", "vcpkg", "virtualenv", "yarn", "zig",
];

/// These choose among installed versions, and hold no path that needs a grant.
const SELECTORS: &[&str] = &[
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "CONDA_DEFAULT_ENV",
    "NODENV_VERSION",
    "NVM_BIN",
    "GOTOOLCHAIN",
    "RBENV_VERSION",
    "GIT_CONFIG_GLOBAL",
    "DEVELOPER_DIR",
    "SDKROOT",
];

/// Whether this variable tells a toolchain where it lives.
pub fn has_variable(name: &str) -> bool {
    SELECTORS.contains(&name) || TOOLCHAINS.iter().any(|tool| tool.variables.contains(&name))
}

/// What the programs in `PREFIX/bin` need of the rest of `PREFIX`.
pub const PREFIX_PARTS: &[&str] =
    &["lib", "lib64", "libexec", "include", "share", "conf", "pkg", "pyvenv.cfg"];

/// More parts, if `PREFIX` has the first. Anywhere else, `src` may be one of the user's projects.
pub const MARKED_PARTS: &[&[&str]] =
    &[&["bin/go", "src", "VERSION", "go.env", "api"], &["bin/javac", "jmods", "release"]];

/// npm's global settings, in the installation that a `bin` folder belongs to.
pub const PREFIX_SETTINGS: &str = "etc/npmrc";

/// Locks, logs and markers that tools leave in the home folder, and that nobody would miss.
pub const DISPOSABLE_PATHS: &[&str] = &[
    ".bash_history",
    ".cargo/.package-cache",
    ".cargo/.package-cache-mutate",
    ".cargo/.global-cache",
    ".config/go/telemetry",
    ".gradle/daemon",
    ".gradle/native",
    "node-compile-cache",
];

/// The caches that tools keep in the temporary folder of the user with this id.
pub fn temporary_caches(user: u32) -> [String; 6] {
    let places = std::iter::successors(Some(user), |rest| Some(rest / 36).filter(|it| *it > 0));
    let digits = Vec::from_iter(places.filter_map(|rest| char::from_digit(rest % 36, 36)));
    [
        format!("jest_{}", String::from_iter(digits.into_iter().rev())),
        "metro-cache".into(),
        "node-compile-cache".into(),
        format!("playwright-transform-cache-{user}"),
        format!("tsx-{user}"),
        format!("v8-compile-cache-{user}"),
    ]
}

//! How each package manager is told to install. Lists are words separated by spaces.

/// How a package and its version are spelled.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// `requests[socks]>=2`
    Python,
    /// `@scope/name@1`
    Node,
    /// `serde@1`
    Crate,
    /// `example.com/module@v1`
    Module,
}

pub struct Manager {
    pub name: &'static str,
    /// The words that come before the packages.
    pub verbs: &'static [&'static str],
    /// The options that take the next word as their value.
    pub valued: &'static [&'static str],
    pub spelling: Spelling,
    /// On stderr after a failure, which the rest of a script can keep out of the exit code.
    pub failure: &'static [&'static str],
}

/// With one of these, nothing is installed.
pub const NO_INSTALL: &str = "--dry-run --help -h --list";

/// The long options that take no value, in any manager that doesn't list them as valued. The word
/// after any other may be its value, so it is never reported.
pub const SWITCHES: &str = "--active --all --all-extras --all-features --allow-prereleases --audit \
    --bins --break-system-packages --build --cached --compile --compile-bytecode --debug \
    --default-features --dev --development --disable-pip-version-check --editable --exact \
    --examples --force --force-reinstall --foreground-scripts --frozen --frozen-lockfile --fund \
    --global --global-style --ignore-engines --ignore-installed --ignore-optional \
    --ignore-platform --ignore-requires-python --ignore-rust-version --ignore-scripts \
    --ignore-workspace --ignore-workspace-root-check --include-workspace-root --install-links \
    --isolated --json --legacy-bundling --legacy-peer-deps --link --lock --locked \
    --lockfile-only --managed-python --native-tls --non-interactive --offline --only-missing \
    --optional --package-lock --package-lock-only --peer --pre --prefer-binary --prefer-dedupe \
    --prefer-dev --prefer-offline --prefer-online --preview --prod --production --progress \
    --pure-lockfile --quiet --raw --raw-sources --recursive --refresh --reinstall \
    --require-hashes --require-virtualenv --save --save-bundle --save-catalog --save-dev \
    --save-exact --save-optional --save-peer --save-prod --save-text-lockfile \
    --shamefully-hoist --silent --strict --strict-peer-dependencies --strict-peer-deps --system \
    --tilde --timings --trust --unsafe-perm --upgrade --use-pep517 --user --verbose --workspace \
    --workspace-root --workspaces --yarn --yes";

const PYTHON: &str = "-r --requirement -c --constraint -e --editable -t --target -i --index-url \
    --extra-index-url -f --find-links --prefix --root --src --platform --python-version --python \
    --implementation --abi --no-binary --only-binary --upgrade-strategy -C --config-settings \
    --global-option --progress-bar --root-user-action --report --group --log --proxy --retries \
    --timeout --exists-action --trusted-host --cert --client-cert --cache-dir --use-feature \
    --use-deprecated --keyring-provider --resume-retries --build-constraint";

const UV: &str = "-p -P -b -m -w --requirements --constraints --override --overrides --extra --index \
    --default-index --index-strategy --optional --package --project --directory --script --rev \
    --tag --branch --marker --bounds --resolution --prerelease --exclude-newer --link-mode --with \
    --with-editable --with-requirements --from --upgrade-package --reinstall-package --color \
    --refresh-package --config-file --config-setting --python-platform --python-preference \
    --allow-insecure-host --build-constraints --fork-strategy --torch-backend --no-extra --no-group";

const NODE: &str = "--registry --tag --cache --cwd --loglevel --userconfig --otp --cpu --os --libc";

pub const MANAGERS: &[Manager] = &[
    Manager {
        name: "pip",
        verbs: &["install"],
        valued: &[PYTHON],
        spelling: Spelling::Python,
        failure: &["ERROR: Could not", "ERROR: No matching", "error: externally-managed"],
    },
    Manager {
        name: "uv",
        verbs: &["add", "pip install", "tool install"],
        valued: &[PYTHON, UV],
        spelling: Spelling::Python,
        failure: &["No solution found", "error: Failed to"],
    },
    Manager {
        name: "poetry",
        verbs: &["add", "self add"],
        valued: &["-G --group -E --extras --optional --python --platform --markers --source -C \
            --directory -P --project"],
        spelling: Spelling::Python,
        failure: &["Could not find a matching version", "version solving failed"],
    },
    Manager {
        name: "npm",
        verbs: &["install", "i", "in", "add"],
        valued: &[
            NODE,
            "--prefix -C -w --workspace --omit --include --install-strategy --before \
            --save-prefix --location --scope --script-shell --proxy --https-proxy --cafile",
        ],
        spelling: Spelling::Node,
        failure: &["npm error", "npm ERR!"],
    },
    Manager {
        name: "pnpm",
        verbs: &["add", "install", "i"],
        valued: &[
            NODE,
            "--prefix -C --dir -F --filter --store-dir --reporter --global-dir \
            --virtual-store-dir --modules-dir --allow-build",
        ],
        spelling: Spelling::Node,
        failure: &["ERR_PNPM_"],
    },
    Manager {
        name: "yarn",
        verbs: &["add", "global add", "workspace * add"],
        valued: &[
            NODE,
            "--prefix --mode --modules-folder --cache-folder --network-timeout --mutex",
        ],
        spelling: Spelling::Node,
        failure: &["error An unexpected error", "error Error:"],
    },
    Manager {
        name: "bun",
        verbs: &["add", "a", "install", "i"],
        valued: &[NODE, "-c --config --backend --cache-dir -F --filter --omit --linker --cafile"],
        spelling: Spelling::Node,
        failure: &["failed to resolve", "error: GET"],
    },
    Manager {
        name: "cargo",
        verbs: &["add", "install"],
        valued: &[
            "-F --features --rename -p --package --manifest-path --path --git --branch --tag \
            --rev --registry --index --target --target-dir --version --vers --root --bin --example \
            --profile -j --jobs --color --config -Z -C --message-format",
        ],
        spelling: Spelling::Crate,
        failure: &["could not be found in registry", "error: could not find", "error: failed to"],
    },
    Manager {
        name: "go",
        verbs: &["get", "install"],
        valued: &["-C -p -tags -ldflags -gcflags -asmflags -mod -modfile -buildmode -compiler \
            -overlay -pgo -pkgdir -toolexec -installsuffix"],
        spelling: Spelling::Module,
        failure: &["unrecognized import path", "no matching versions", "invalid version"],
    },
];

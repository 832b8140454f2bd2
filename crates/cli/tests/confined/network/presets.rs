//! Real clients download through `@NAME:read`, and publish only through `@NAME`.
//!
//! Stockade runs in the network namespace of `registries.py`, which has only a loopback interface,
//! so the presets' hosts can have their real names.

use serde_json::Value;

use crate::fixture::{Background, Done, Project, finish};

#[rustfmt::skip]
const HOSTS: &[&str] = &[
    "mirror.test", "pypi.org", "files.pythonhosted.org", "registry.npmjs.org",
    "crates.io", "index.crates.io", "static.crates.io",
    "github.com", "api.github.com", "lfs.github.com",
    "github-cloud.s3.amazonaws.com", "github-cloud.githubusercontent.com",
    "storage.googleapis.com", "conda.anaconda.org",
];

const SET_UP: &str = r#"
    cd "$OUTSIDE"; touch requests
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=test -addext "subjectAltName=$NAMES" 2>/dev/null
    exec unshare --net --map-current-user --keep-caps python3 registries.py"#;

struct Registries {
    server: Background,
    project: Project,
}

impl Registries {
    fn new(project: Project) -> Self {
        project.require_namespaces();
        let trust = |project: Project, name| project.env(name, "$OUTSIDE/cert.pem");
        let variables = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"];
        let project = variables.into_iter().fold(project, trust);
        project.write("$OUTSIDE/registries.py", include_str!("registries.py"));
        let names = format!("DNS:{}", HOSTS.join(",DNS:"));
        Self { server: project.start_on_host(&SET_UP.replace("$NAMES", &names)), project }
    }

    fn report(&self, flags: &str, script: &str) -> Value {
        let mut command = self.project.command("nsenter");
        command.arg(format!("--target={}", self.server.0.id()));
        command.args(["--user", "--net", "--preserve-credentials", "stockade", "run", "--json"]);
        command.args(HOSTS.iter().map(|host| format!("--add-host={host}=127.0.0.1")));
        command.args(flags.split(' ')).args(["--", "bash", "-ec", &self.project.fill(script)]);
        let done = finish(&mut command);
        serde_json::from_str(&done.out).unwrap_or_else(|_| panic!("{done:#?}"))
    }

    /// Runs a script that must succeed with nothing refused, and returns its output.
    #[track_caller]
    fn allows(&self, flags: &str, script: &str) -> String {
        let report = self.report(flags, script);
        assert_eq!(report["denials"], Value::Array(Vec::new()), "{report:#}");
        Done::of_report(&report).ok()
    }

    /// Runs a script that must fail, because `request` is refused before the server sees it.
    #[track_caller]
    fn refuses(&self, flags: &str, script: &str, request: &str) {
        let report = self.report(flags, script);
        assert_ne!(report["exit_code"], 0, "{report:#}");
        let denied = report["denials"][0]["target"].as_str().unwrap_or_default();
        assert!(denied.replace(":443", "").starts_with(request), "{report:#}");
        assert!(!self.got(request));
    }

    /// The script's `request` reaches the server under the whole preset, and not under `:read`.
    #[track_caller]
    fn publishes_only_through(&self, preset: &str, script: &str, request: &str) {
        self.refuses(&format!("{preset}:read"), script, request);
        self.allows(preset, script);
        assert!(self.got(request));
    }

    fn got(&self, request: &str) -> bool {
        self.project.read("$OUTSIDE/requests").to_lowercase().contains(&request.to_lowercase())
    }
}

const WHEEL: &str = r#"
    mkdir demo-1.dist-info; echo 'print("from pip")' > demo.py
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > demo-1.dist-info/WHEEL
    touch demo-1.dist-info/RECORD
    python3 -m zipfile -c demo-1-py3-none-any.whl demo.py demo-1.dist-info"#;

#[test]
fn pip_installs_through_the_read_preset_which_takes_no_upload() {
    let project = Project::new().env("PIP_EXTRA_INDEX_URL", "https://mirror.test/simple");
    project.host(WHEEL);
    let site = Registries::new(project);
    // The form that twine sends.
    let upload = "curl -fsS -F :action=file_upload -F content=@demo-1-py3-none-any.whl \
                  https://mirror.test/legacy/";
    site.publishes_only_through("--allow-host @pypi", upload, "POST mirror.test/legacy/");
    let install = "python3 -m pip install -q --disable-pip-version-check -t lib demo
                   python3 lib/demo.py";
    assert_eq!(site.allows("--allow-host @pypi:read", install), "from pip\n");
    assert!(site.got("GET pypi.org/simple/demo/") && site.got("GET mirror.test/simple/demo/"));
}

#[test]
fn npm_installs_and_audits_through_the_read_preset_and_cannot_publish() {
    let project = Project::new();
    project.write("demo/package.json", r#"{"name": "@acme/demo", "version": "1.0.0"}"#);
    project.write("demo/index.js", "console.log('from npm')");
    project.write("package.json", "{}");
    // The sandbox's CA must be trusted even where settings name other roots.
    project.write("../.npmrc", "cafile=$OUTSIDE/cert.pem\nupdate-notifier=false\nfetch-retries=0");
    let site = Registries::new(project);
    let publish = "npm publish ./demo --//registry.npmjs.org/:_authToken=x";
    site.publishes_only_through("--allow-host @npm", publish, "PUT registry.npmjs.org/@acme");
    let install = "npm install @acme/demo; node -e 'require(\"@acme/demo\")'";
    let shown = site.allows("--allow-host @npm:read", install);
    assert!(shown.contains("1 high severity") && shown.ends_with("from npm\n"), "{shown}");
    assert!(site.got("GET registry.npmjs.org/@acme%2fdemo\n"));
}

#[test]
fn mirror_in_a_file_saved_on_windows_takes_audits_and_no_upload() {
    let site = Registries::new(Project::new());
    site.project.write("../.npmrc", "\u{feff}registry=https://mirror.test/api/npm/\r\n");
    let (flags, curl) = ("--allow-host @npm:read", "curl -fsS -d {} https://mirror.test/api/npm");
    let audit = format!("{curl}/-/npm/v1/security/advisories/bulk");
    assert!(site.allows(flags, &audit).contains("a known flaw"));
    site.refuses(flags, &format!("{curl}/demo -X PUT"), "PUT mirror.test/api/npm/demo");
}

#[test]
fn cargo_fetches_through_the_read_preset_and_cannot_publish() {
    let manifest = |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\n");
    let project = Project::as_caller();
    project.write("demo/Cargo.toml", &manifest("demo"));
    project.write("demo/src/lib.rs", "// from cargo\n");
    project.write("app/Cargo.toml", &(manifest("app") + "[dependencies]\ndemo = '1'\n"));
    project.write("app/src/lib.rs", "");
    let site = Registries::new(project);
    let toolchain = crate::projects::sysroot();
    let preset =
        format!("--allow-read {toolchain}/bin --allow-read {toolchain}/lib --allow-host @crates");
    let publish = format!(
        "PATH={toolchain}/bin:$PATH; cd demo
         CARGO_REGISTRY_TOKEN=x cargo publish --no-verify --allow-dirty"
    );
    site.publishes_only_through(&preset, &publish, "PUT crates.io/api/v1/crates/new");
    let fetch = format!(
        "PATH={toolchain}/bin:$PATH; cd app; cargo vendor > /dev/null; cat vendor/demo/src/lib.rs"
    );
    assert_eq!(site.allows(&format!("{preset}:read"), &fetch), "// from cargo\n");
}

const REPOSITORY: &str = "https://github.com/acme/demo.git";

/// A project with a commit to push, and an empty repository on the server.
fn github(commit: &str) -> Registries {
    let project = Project::new();
    project.host(&format!("git init -q --bare $OUTSIDE/www/github.com/acme/demo.git; {commit}"));
    Registries::new(project)
}

#[test]
fn git_clones_and_fetches_through_the_read_preset_and_cannot_push() {
    let site = github("");
    let push = format!("git push -q {REPOSITORY} main");
    let request = "POST github.com/acme/demo.git/git-receive-pack";
    site.publishes_only_through("--allow-host @github", &push, request);
    let clone = format!(
        "git clone -q {REPOSITORY} /tmp/$TAG-c; cat /tmp/$TAG-c/src/a.txt
         git init -q /tmp/$TAG-f; cd /tmp/$TAG-f; git fetch -q https://github.com/acme/demo main
         git show FETCH_HEAD:src/a.txt"
    );
    assert_eq!(site.allows("--allow-host @github:read", &clone), "one\none\n");
    for path in ["repos/acme/demo/issues", "gists", "graphql"] {
        let post = format!("curl -fsS -d {{}} https://api.github.com/{path}");
        site.refuses("--allow-host @github:read", &post, &format!("POST api.github.com/{path}"));
    }
}

#[test]
fn git_lfs_downloads_through_the_read_preset_and_cannot_upload() {
    let site = github(
        "git lfs install; git config --global lfs.locksverify false
         git config --global lfs.transfer.maxretries 1
         git lfs track '*.bin'; echo from lfs > a.bin; git add -A; git commit -qm large
         git push -q --no-verify $OUTSIDE/www/github.com/acme/demo.git main",
    );
    let upload = format!("git lfs push --all {REPOSITORY} main");
    let request = "PUT github-cloud.s3.amazonaws.com/alambic/media/";
    site.publishes_only_through("--allow-host @github", &upload, request);
    let clone = format!("git clone -q {REPOSITORY} /tmp/$TAG-c; cat /tmp/$TAG-c/a.bin");
    assert_eq!(site.allows("--allow-host @github:read", &clone), "from lfs\n");
}

#[test]
fn preset_on_a_shared_host_reaches_its_own_path_and_no_other() {
    let site = Registries::new(Project::new());
    for (preset, own, other) in [
        ("@go", "storage.googleapis.com/proxy-golang-org-prod/a", "storage.googleapis.com/mine/a"),
        ("@conda", "conda.anaconda.org/conda-forge/noarch/a", "conda.anaconda.org/mine/noarch/a"),
    ] {
        let flags = format!("--allow-host {preset}");
        site.project.write(format!("$OUTSIDE/www/{own}"), "found");
        assert_eq!(site.allows(&flags, &format!("curl -fsS https://{own}")), "found");
        site.refuses(&flags, &format!("curl -fsS https://{other}"), &format!("GET {other}"));
        site.refuses(&flags, &format!("curl -fsS -d x https://{own}"), &format!("POST {own}"));
    }
}

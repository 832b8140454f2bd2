//! The PEM bundles that the user's clients trust: the system's, and those that they are set to use.

use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use stockade_policy::Base::{Config, Home};
use stockade_policy::{CA_FILE_VARIABLES, Located};

use super::pem;
use super::search::Start::{self, PrefixOf, Root, User, Variable, Workspace};
use super::search::{Search, add_once, open, read};

/// Where each system keeps its bundle.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// A client's own setting for its bundle.
struct Setting {
    keys: &'static [&'static str],
    /// These override the files, and are set if the user has the setting. None is needed where one
    /// of [`CA_FILE_VARIABLES`] does that, or where the setting only adds to those.
    variables: &'static [&'static str],
    files: &'static [(Start, &'static str)],
}

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    // pnpm and yarn 1 read npm's variable too.
    Setting { keys: &["cafile", "ca", "ca[]"], variables: NPM_VARIABLES, files: &[
        (Workspace, ".npmrc"), (User(Home), ".npmrc"), (Variable("NPM_CONFIG_USERCONFIG"), ""),
        (Variable("npm_config_userconfig"), ""), (PrefixOf("node"), "etc/npmrc"), (Root, "etc/npmrc"),
        (User(Config), "pnpm/rc"), (Workspace, ".yarnrc"), (User(Home), ".yarnrc")] },
    Setting { keys: &["cafile"], variables: &[], files: &[
        (Workspace, "bunfig.toml"), (User(Home), ".bunfig.toml"), (User(Config), ".bunfig.toml")] },
    // Each version of yarn refuses the other's variable.
    Setting { keys: &["httpsCaFilePath"], variables: &["YARN_HTTPS_CA_FILE_PATH"], files: YARN_FILES },
    Setting { keys: &["caFilePath"], variables: &["YARN_CA_FILE_PATH"], files: YARN_FILES },
    Setting { keys: &["cert"], variables: &[], files: &[
        (Variable("PIP_CONFIG_FILE"), ""), (Variable("VIRTUAL_ENV"), "pip.conf"), (User(Config), "pip/pip.conf"),
        (User(Home), ".pip/pip.conf"), (User(Home), "Library/Application Support/pip/pip.conf"), (Root, "etc/pip.conf")] },
    Setting { keys: &["ssl_verify"], variables: &["CONDA_SSL_VERIFY", MAMBA_VARIABLE], files: &[
        (Variable("CONDARC"), ""), (User(Home), ".condarc"), (Variable("CONDA_PREFIX"), ".condarc"), (Root, "etc/conda/.condarc")] },
    Setting { keys: &["cainfo"], variables: &[], files: &[
        (Workspace, ".cargo/config.toml"), (Variable("CARGO_HOME"), "config.toml"), (User(Home), ".cargo/config.toml"),
        (User(Home), ".cargo/config")] },
    Setting { keys: &["sslCAInfo"], variables: &[], files: &[
        (Workspace, ".git/config"), (Variable("GIT_CONFIG_GLOBAL"), ""), (User(Home), ".gitconfig"),
        (User(Config), "git/config"), (Root, "etc/gitconfig")] },
    Setting { keys: &["ssl_ca_cert", "BUNDLE_SSL_CA_CERT"], variables: &["BUNDLE_SSL_CA_CERT"], files: &[
        (Workspace, ".bundle/config"), (User(Home), ".bundle/config"), (User(Home), ".gemrc"), (Root, "etc/gemrc")] },
    Setting { keys: &["cafile"], variables: &["COMPOSER_CAFILE"], files: &[
        (Variable("COMPOSER_HOME"), "config.json"), (User(Config), "composer/config.json"), (User(Home), ".composer/config.json")] },
];

/// These add to a client's own roots.
pub const ADDING_VARIABLES: &[&str] = &["NODE_EXTRA_CA_CERTS", "DENO_CERT"];
pub const NPM_VARIABLES: &[&str] = &["npm_config_cafile", "NPM_CONFIG_CAFILE"];

/// With no setting, mamba takes the bundle in its own folder and reads no other variable.
const MAMBA_VARIABLE: &str = "MAMBA_SSL_VERIFY";

const YARN_FILES: &[(Start, &str)] = &[(Workspace, ".yarnrc.yml"), (User(Home), ".yarnrc.yml")];

#[derive(Default)]
pub struct Bundles {
    pub system: Option<Located>,
    /// The other files, each once.
    pub own: Vec<Located>,
    /// Those that a settings file names, and that no command can write.
    pub in_settings: Vec<Located>,
    /// Those that node's variables and npm's settings name.
    of_node: Vec<Located>,
    /// Certificates that are in a settings file itself.
    inline: String,
    /// The variables that are needed to override the user's settings.
    pub overriding: Vec<&'static str>,
}

impl Bundles {
    pub fn find(search: &Search<'_>) -> Self {
        let system = SYSTEM_BUNDLES.iter().find_map(|path| search.file(path.as_ref(), false));
        let mut bundles = Self { system, ..Self::default() };
        for file in CA_FILE_VARIABLES.iter().filter_map(|name| search.named_by(name)) {
            bundles.add(file);
        }
        bundles.of_node.extend(ADDING_VARIABLES.iter().filter_map(|name| search.named_by(name)));
        for folder in search.variable("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths) {
            bundles.add_folder(search, &search.expand(&folder));
        }
        SETTINGS.iter().for_each(|setting| bundles.add_setting(search, setting));
        bundles
    }

    fn add_folder(&mut self, search: &Search<'_>, folder: &Path) {
        // The system's has its bundle again, in hundreds of files.
        let real = search.host.locate(folder).real;
        let is_the_systems =
            |bundle: &&str| [folder, &real].map(Some).contains(&Path::new(bundle).parent());
        if !SYSTEM_BUNDLES.iter().any(is_the_systems) {
            let paths = search.entries(folder);
            paths.iter().filter_map(|it| search.file(it, false)).for_each(|it| self.add(it));
        }
    }

    fn add_setting(&mut self, search: &Search<'_>, Setting { keys, variables, files }: &Setting) {
        let mut found = Vec::from_iter(variables.iter().filter_map(|name| search.named_by(name)));
        let in_variables = found.len();
        let is_no =
            |value: &OsStr| ["false", "no", "off"].iter().any(|it| value.eq_ignore_ascii_case(it));
        let mut is_off = variables.iter().filter_map(|name| search.variable(name)).any(is_no);
        let inline_before = self.inline.len();
        for settings in files.iter().filter_map(|&(start, rest)| search.settings(start, rest)) {
            for value in values(&settings.text, keys) {
                is_off |= is_no(value.as_ref());
                if value.contains(pem::BEGIN) {
                    self.inline += &(value.replace("\\n", "\n").replace("\\r", "") + "\n");
                } else if let Some(file) =
                    search.file(&search.expand(value.as_ref()), settings.is_writable)
                {
                    self.in_settings.extend((!search.is_writable(&file)).then(|| file.clone()));
                    found.push(file);
                }
            }
        }
        let is_used = !found.is_empty() || self.inline.len() > inline_before;
        let is_needed = |name: &&&str| is_used || **name == MAMBA_VARIABLE && !is_off;
        self.overriding.extend(variables.iter().filter(is_needed));
        if *variables == NPM_VARIABLES {
            // A variable overrides every file.
            let in_use = if in_variables > 0 { &found[..in_variables] } else { &found };
            self.of_node.extend_from_slice(in_use);
        }
        found.into_iter().for_each(|file| self.add(file));
    }

    fn add(&mut self, file: Located) {
        if self.system.as_ref().is_none_or(|system| system.real != file.real) {
            add_once(&mut self.own, file);
        }
    }

    /// One bundle of them all. `first` comes first, since some clients stop at a damaged entry.
    pub fn joined_with(&self, first: &str) -> Arc<[u8]> {
        self.join(first, self.system.iter().chain(&self.own))
    }

    /// The same, without the system's unless node is set to use it. Node parses a bundle at each
    /// start, and npm for each connection.
    pub fn of_node_with(&self, first: &str) -> Arc<[u8]> {
        let is_named = |system: &&Located| self.of_node.iter().any(|it| it.real == system.real);
        self.join(first, self.system.iter().filter(is_named).chain(&self.own))
    }

    fn join<'a>(&self, first: &str, files: impl Iterator<Item = &'a Located>) -> Arc<[u8]> {
        let files = Vec::from_iter(files.filter_map(open));
        let text = [first, "\n", &self.inline].concat();
        let length = text.len() + files.iter().map(|(_, size)| size + 1).sum::<usize>();
        // The files are read in place, since each copy of a bundle costs some fifty page faults.
        let mut bundle = Arc::from_iter(std::iter::repeat_n(b'\n', length));
        let (start, mut rest) = Arc::make_mut(&mut bundle).split_at_mut(text.len());
        start.copy_from_slice(text.as_bytes());
        for (mut file, size) in files {
            // Of one that has shrunk meanwhile, what was read is used.
            let _ = file.read_exact(&mut rest[..size]);
            rest = &mut rest[size + 1..];
        }
        pem::blank_all_else(Arc::make_mut(&mut bundle));
        bundle
    }
}

/// The certificates in those of the system's bundles and the variables' that a command can write.
pub fn writable_roots(search: &Search<'_>) -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    let named = CA_FILE_VARIABLES.iter().filter_map(|name| search.path(Variable(name), ""));
    for path in named.chain(SYSTEM_BUNDLES.map(Into::into)) {
        add_once(&mut files, search.host.locate(&path));
    }
    let texts = files.iter().filter(|file| search.is_writable(file)).filter_map(read);
    texts.flat_map(|text| pem::decode(&text)).collect()
}

/// The values of `keys` in INI, TOML, YAML or JSON that has one setting on each line.
fn values<'a>(text: &'a str, keys: &'a [&str]) -> impl Iterator<Item = &'a str> {
    const BETWEEN: [char; 4] = ['=', ':', ' ', '\t'];
    text.lines().filter_map(|line| {
        let (key, rest) = line.trim().trim_start_matches(':').split_once(BETWEEN)?;
        let name = key.trim_matches('"').trim_start_matches("http.");
        keys.iter().find(|key| key.eq_ignore_ascii_case(name))?;
        let value = rest.trim_start_matches(BETWEEN);
        match value.chars().next()? {
            quote @ ('"' | '\'') => value[1..].split(quote).next(),
            _ => value.split(" #").next()?.split(" ;").next().map(str::trim_end),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::values;

    #[test]
    fn setting_is_read_in_each_clients_syntax() {
        let text = "cafile=/a b\r\n\tCAfile = /b ; why\n:cafile: '/c #1'\n  \"cafile\": \"/d\",\n\
                    http.cafile = \"/e\" # why\ncafile \"/f\"\n# cafile=/no\n;cafile=/no\ncafile=\nmycafile=/no";
        let found = Vec::from_iter(values(text, &["cafile"]));
        assert_eq!(found, ["/a b", "/b", "/c #1", "/d", "/e", "/f"]);
    }
}

//! Java's trust stores: the JDK's, and those that the user's options name.
//!
//! A JVM has one store, and only an option names another. So all are joined in one, which
//! `JAVA_TOOL_OPTIONS` names: no other variable reaches every JVM without overriding its arguments.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use stockade_policy::Base::{Data, Home};
use stockade_policy::credentials::has_credential;
use stockade_policy::java::{TOOL_OPTIONS, quoted};
use stockade_policy::{Environment, Located, Policy};

use super::keystore::{self, KeyStore};
use super::pem;
use super::search::Start::{self, PrefixOf, Root, User, Variable, Workspace};
use super::search::{Search, add_once, read};

/// Names the joined store. A back end moves the path in a variable only if that is its whole value.
pub const STORE_VARIABLE: &str = "STOCKADE_JAVA_TRUST_STORE";
const STORE: &str = "javax.net.ssl.trustStore=";
const PASSWORD: &str = "javax.net.ssl.trustStorePassword=";

#[rustfmt::skip]
const OPTION_VARIABLES: &[&str] =
    &[TOOL_OPTIONS, "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "MAVEN_OPTS", "GRADLE_OPTS", "SBT_OPTS"];

#[rustfmt::skip]
const OPTION_FILES: &[(Start, &str)] = &[
    (Variable("GRADLE_USER_HOME"), "gradle.properties"), (User(Home), ".gradle/gradle.properties"),
    (Workspace, "gradle.properties"), (Workspace, ".mvn/jvm.config"),
];

/// Where JDKs are installed, for a `java` that only chooses among them.
#[rustfmt::skip]
const JDK_FOLDERS: &[(Start, &str)] = &[
    (User(Home), ".asdf/installs/java"), (User(Data), "mise/installs/java"), (User(Home), ".jenv/versions"),
    (User(Home), ".sdkman/candidates/java"), (User(Home), ".jdks"), (User(Home), "Library/Java/JavaVirtualMachines"),
    (Root, "Library/Java/JavaVirtualMachines"), (Root, "usr/lib/jvm"),
];

/// A JDK uses the first of these that it has.
#[rustfmt::skip]
const IN_JDK: &[&str] = &[
    "lib/security/jssecacerts", "lib/security/cacerts", "jre/lib/security/jssecacerts", "jre/lib/security/cacerts",
    "Contents/Home/lib/security/cacerts", "Contents/Home/jre/lib/security/cacerts",
];

#[derive(Default)]
pub struct JavaStores {
    pub of_jdks: Vec<Located>,
    /// The user's own that a settings file names. No variable overrides that.
    pub in_settings: Vec<Located>,
    /// The certificates in all of the user's own.
    own: Vec<Vec<u8>>,
    /// Each variable that names one, without that.
    options: Vec<(&'static str, String)>,
    warnings: Vec<String>,
}

impl JavaStores {
    pub fn find(search: &Search<'_>) -> Self {
        let mut stores = Self::default();
        let in_use = [Variable("JAVA_HOME"), PrefixOf("java")];
        for home in in_use.into_iter().filter_map(|start| search.path(start, "")) {
            stores.add_jdk(search, &home);
        }
        // The proxy has no use for the roots of a JDK that is long out of date.
        if stores.of_jdks.is_empty() && search.policy.is_some() {
            let folders = JDK_FOLDERS.iter().filter_map(|&(start, rest)| search.path(start, rest));
            for home in folders.flat_map(|folder| search.entries(&folder)) {
                stores.add_jdk(search, &home);
            }
        }
        for name in OPTION_VARIABLES {
            let text = search.variable(name).and_then(|it| it.to_str()).unwrap_or_default();
            if store_in(search, text, false).and_then(|file| stores.add_own(&file, text)).is_some()
            {
                let rest = words(text).filter(|it| !it.contains(STORE) && !it.contains(PASSWORD));
                stores.options.push((name, Vec::from_iter(rest).join(" ")));
            }
        }
        for settings in
            OPTION_FILES.iter().filter_map(|&(start, rest)| search.settings(start, rest))
        {
            let lines = settings.text.lines().filter(|it| !it.trim_start().starts_with(['#', '!']));
            let text = Vec::from_iter(lines).join("\n").replace(" = ", "=");
            let file =
                store_in(search, &text, settings.is_writable).filter(|it| !search.is_writable(it));
            // One with keys serves as a key store too, and must stay.
            if let Some(file) = file.filter(|file| stores.add_own(file, &text) == Some(false)) {
                add_once(&mut stores.in_settings, file);
            }
        }
        stores
    }

    fn add_jdk(&mut self, search: &Search<'_>, home: &Path) {
        if let Some(file) = IN_JDK.iter().find_map(|rest| search.file(&home.join(rest), false)) {
            add_once(&mut self.of_jdks, file);
        }
    }

    /// Takes in the store that `options` name, and says whether it has keys.
    fn add_own(&mut self, file: &Located, options: &str) -> Option<bool> {
        let (content, password) = (read(file)?, property(options, PASSWORD).unwrap_or_default());
        let Some(store) = KeyStore::parse(&content, &password) else {
            self.warnings.push(format!(
                "Java won't trust the sandbox's CA with the trust store {:?}, which can't be read; \
                 give its password beside it, or convert it to JKS",
                file.real
            ));
            return None;
        };
        self.own.extend(store.owned());
        Some(store.has_keys)
    }

    /// All their certificates, in DER.
    pub fn roots(self) -> Vec<Vec<u8>> {
        let files = self.of_jdks.iter().filter_map(read);
        let of_jdks = files.filter_map(|file| Some(KeyStore::parse(&file, "")?.owned()));
        of_jdks.flatten().chain(self.own).collect()
    }

    /// One store of them all and `authority`. With no JDK's, it has the roots in `bundle`. A JDK
    /// whose store can't be read is dropped from the list.
    pub fn joined_with(&mut self, authority: &str, bundle: &[u8]) -> Arc<[u8]> {
        let files = Vec::from_iter(self.of_jdks.iter().map(|it| read(it).unwrap_or_default()));
        let stores = Vec::from_iter(files.iter().map(|file| KeyStore::parse(file, "")));
        let mut is_read = stores.iter().map(Option::is_some);
        self.of_jdks.retain(|_| is_read.next() == Some(true));
        let added =
            pem::decode(if self.of_jdks.is_empty() { bundle } else { authority.as_bytes() });
        let of_jdks = stores.iter().flatten().flat_map(|it| &it.certificates).map(|it| &it[..]);
        let all = added.iter().chain(&self.own).map(Vec::as_slice).chain(of_jdks);
        keystore::write(BTreeSet::from_iter(all))
    }

    /// Takes the user's own stores out of the command's options, now that the joined one has them.
    pub fn change_options(self, policy: &mut Policy) {
        for (name, rest) in self.options {
            // The store's password may be all that had kept the other options from the command.
            if policy.env.get(name).is_some() || name == TOOL_OPTIONS && !has_credential(&rest) {
                policy.env.set(name, rest);
            }
        }
        policy.warnings.extend(self.warnings);
    }
}

fn store_in(search: &Search<'_>, options: &str, is_chosen: bool) -> Option<Located> {
    search.file(&search.expand(property(options, STORE)?.as_ref()), is_chosen)
}

/// Call it once the variables are final. A store that the options still name stays in use.
pub fn name_java_store(env: &mut Environment) {
    let Some(path) = env.get(STORE_VARIABLE).map(|it| it.value.to_string_lossy()) else { return };
    let mut options = env.get(TOOL_OPTIONS).map(|it| it.value.clone()).unwrap_or_default();
    if property(&options.to_string_lossy(), STORE).is_some() {
        return;
    }
    let space = if options.is_empty() { "" } else { " " };
    options.push(format!("{space}-D{STORE}{}", quoted(&path)));
    env.set(TOOL_OPTIONS, options);
}

/// Splits options as the JVM does: at spaces outside quotes. The quotes stay.
fn words(options: &str) -> impl Iterator<Item = &str> {
    let mut open = None;
    let is_gap = move |character: char| {
        match (open, character) {
            (None, '"' | '\'') => open = Some(character),
            (Some(quote), _) if quote == character || character == '\n' => open = None,
            _ => {}
        }
        open.is_none() && character.is_whitespace()
    };
    options.split(is_gap).filter(|word| !word.is_empty())
}

/// The last value that `options` give a system property. `name` ends in `=`.
fn property(options: &str, name: &str) -> Option<String> {
    let values = words(options).filter_map(|word| word.split_once(name));
    values.last().map(|(_, value)| value.trim_matches(['"', '\'']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_store_counts_however_it_is_quoted() {
        for option in [r#"-DSTORE"/a b""#, "'-DSTORE/a b'", "systemProp.STORE'/a b'\r\n"] {
            let options =
                format!("-DSTORE/first -Da='b c'  {option} -D{PASSWORD}x").replace("STORE", STORE);
            assert_eq!(property(&options, STORE).as_deref(), Some("/a b"), "{options}");
        }
    }
}

//! Targets for `fuzz/run`. Each panics if a parser breaks a promise.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::builtin::toolchains::ConfigFormat;
use crate::network::{Preset, SettingsFile};
use crate::redact::tool_config::scrub;
use crate::redact::{Known, redact};
use crate::secret_names::Syntax;
use crate::{Host, Kind, Places, Settings, import_settings};

/// Only its name marks it as a secret.
const SECRET: &str = "hunter-two";

/// What comes before a credential's line, in its value and after it, with a NUL between them. No
/// copy has the credential.
pub fn settings_copy(input: &[u8]) {
    let input = String::from_utf8_lossy(input).replace(SECRET, "");
    let mut parts = input.split('\0');
    let [before, start, after] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let start = start.replace(['\n', '\r'], "");
    let known = Known { example: after, placeholders: &[] };
    for syntax in [Syntax::Dotenv, Syntax::Envrc, Syntax::Ini, Syntax::Yaml, Syntax::Toml] {
        let sign = if syntax == Syntax::Yaml { ": " } else { "=" };
        // A script keeps a path that starts from a variable, such as `$PWD/a.key`.
        let start = if syntax == Syntax::Envrc { &start.replace('$', "") } else { &start };
        let text = format!("{before}\nAPI_TOKEN{sign}{start}{SECRET}\n{after}");
        let copy = redact(text.as_bytes(), syntax, known).expect("it is text").text;
        assert!(!copy.contains(SECRET), "{syntax:?}: {copy}");
    }
    for (text, format) in [
        (format!("<a>{before}</a><password>{SECRET}</password>{after}"), ConfigFormat::Xml),
        (format!(r#"{{"a": [{before}, {{"token": "{SECRET}"}}]}}"#), ConfigFormat::Json),
    ] {
        let copy = scrub(text.as_bytes(), format);
        assert!(!String::from_utf8_lossy(&copy).contains(SECRET), "{text}");
    }
}

/// A package manager's settings name no mirror once they are a comment.
pub fn mirrors(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let lines = String::from_iter(text.lines().map(|line| format!("#{line}\n")));
    let xml = format!("<!--{}-->", text.replace("--", ""));
    let only_home = |name: &str| (name == "HOME").then(|| "/home/a".into());
    for file in Preset::ALL.iter().flat_map(|preset| SettingsFile::of(preset, only_home)) {
        file.mirrors(&text);
        let comment = if file.path.ends_with("NuGet.Config") { &xml } else { &lines };
        assert_eq!(file.mirrors(comment), []);
    }
}

const WORKSPACE: &str = "/home/a/project";

/// It has the workspace and the folders above it.
struct EmptyHost([(OsString, OsString); 1]);

impl Host for EmptyHost {
    fn variables(&self) -> &[(OsString, OsString)] {
        &self.0
    }
    fn ids(&self) -> (u32, u32) {
        (1000, 1000)
    }
    fn kind(&self, path: &Path) -> Option<Kind> {
        Path::new(WORKSPACE).starts_with(path).then_some(Kind::Folder)
    }
    fn link_target(&self, _: &Path) -> Option<PathBuf> {
        None
    }
    fn entries(&self, _: &Path) -> Option<Vec<(OsString, Kind)>> {
        None
    }
    fn read(&self, _: &Path) -> Option<Vec<u8>> {
        None
    }
}

/// A policy file means the same in UTF-16. Another sandbox's settings become TOML that still denies
/// a host, whatever else they say.
pub fn policy_file(input: &[u8]) {
    let file = Path::new(WORKSPACE).join("settings");
    let parse = |content: &[u8]| format!("{:?}", Settings::from_file(&file, content));
    let parsed = parse(input);
    if let Ok(text) = str::from_utf8(input) {
        let marked = format!("\u{feff}{}", text.strip_prefix('\u{feff}').unwrap_or(text));
        let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(parse(&wide), parsed);
    }

    let Ok(mut settings) = serde_json::from_slice::<Value>(input) else { return };
    let list = ["/sandbox/network/deniedDomains", "/network/deniedDomains"]
        .into_iter()
        .find(|at| settings.pointer(at).is_some_and(Value::is_array));
    if let Some(Value::Array(hosts)) = list.and_then(|at| settings.pointer_mut(at)) {
        hosts.push(json!("denied.test"));
    }
    let host = EmptyHost([("HOME".into(), "/home/a".into())]);
    let places = Places::choose(&host, WORKSPACE.into(), None, None, None).expect("it is there");
    let content = settings.to_string();
    let Ok((text, _)) = import_settings(&host, &places, (&file, content.as_bytes())) else {
        return;
    };
    let policy: toml::Table = text.parse().expect("it is TOML");
    let denied = policy.get("network").and_then(|it| it.get("deny")).map(ToString::to_string);
    assert!(list.is_none() || denied.is_some_and(|it| it.contains("denied.test")), "{text}");
}

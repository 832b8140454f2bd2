//! Git's config files.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod merge;
mod parse;
mod placement;
#[cfg(test)]
mod properties;
mod redact;
mod safe;

use std::path::{Path, PathBuf};

pub(crate) use merge::merge;
pub(crate) use parse::ConfigFlaw;
pub(crate) use redact::may_hold_credentials;
pub(crate) use safe::ConfigJudge;
use stockade_fs::{as_bytes, as_path};

/// No real config file comes near this size.
pub(crate) const LIMIT: u64 = 4 << 20;

/// Git gives up on includes nested deeper than this.
pub(crate) const MAX_INCLUDE_DEPTH: usize = 10;

/// A setting's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    /// In lower case.
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    /// In lower case.
    pub name: String,
}

/// A section and its subsection, such as `remote` and `origin`.
pub(crate) type Section = (String, Vec<u8>);

/// `None` is a key without `=`, which means true.
pub(crate) type Value = Option<Vec<u8>>;

#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub key: Key,
    pub value: Value,
    /// Where it is in the text, from its name to the end of its line.
    span: std::ops::Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub text: Vec<u8>,
    pub settings: Vec<Setting>,
    /// Where the section headers are in the text.
    headers: Vec<std::ops::Range<usize>>,
}

impl Key {
    pub fn is(&self, section: &str, name: &str) -> bool {
        self.section == section && self.subsection.is_none() && self.name == name
    }

    pub fn is_include(&self) -> bool {
        self.is("include", "path") || (self.section == "includeif" && self.name == "path")
    }

    /// Whose URL this is, if it is one.
    fn url_of(&self) -> Option<Section> {
        self.owner().filter(|_| matches!(&*self.name, "url" | "pushurl"))
    }

    fn owner(&self) -> Option<Section> {
        Some((self.section.clone(), self.subsection.clone()?))
    }

    fn same_section(&self, other: &Self) -> bool {
        self.section == other.section && self.subsection == other.subsection
    }

    /// As the lists of keys spell it.
    fn pattern(&self) -> String {
        let middle = if self.subsection.is_some() { ".*." } else { "." };
        format!("{}{middle}{}", self.section, self.name)
    }

    fn write_header(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        out.extend(self.section.bytes());
        if let Some(subsection) = &self.subsection {
            out.extend(b" \"");
            for &byte in subsection {
                out.extend(b"\"\\".contains(&byte).then_some(b'\\'));
                out.push(byte);
            }
            out.push(b'"');
        }
        out.extend(b"]\n");
    }

    fn write_setting(&self, value: &Value, out: &mut Vec<u8>) {
        out.push(b'\t');
        out.extend(self.name.bytes());
        if let Some(value) = value {
            let quoted =
                value.trim_ascii() != value || value.iter().any(|byte| b"#;\r".contains(byte));
            out.extend(b" = ".iter().chain(quoted.then_some(&b'"')));
            for &byte in value {
                match byte {
                    b'\n' => out.extend(b"\\n"),
                    b'\t' => out.extend(b"\\t"),
                    b'"' | b'\\' => out.extend([b'\\', byte]),
                    _ => out.push(byte),
                }
            }
            out.extend(quoted.then_some(b'"'));
        }
        out.push(b'\n');
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let subsection =
            self.subsection.as_ref().map(|name| format!("{}.", String::from_utf8_lossy(name)));
        write!(f, "{}.{}{}", self.section, subsection.unwrap_or_default(), self.name)
    }
}

impl Setting {
    /// The value as a path, with `~` and `~user` expanded. It may be relative.
    pub fn path(&self, home: Option<&Path>) -> Option<PathBuf> {
        let value = self.value.as_deref()?;
        let value = value.strip_prefix(b":(optional)").unwrap_or(value);
        let Some(rest) = value.strip_prefix(b"~") else {
            return (!value.is_empty()).then(|| as_path(value).into());
        };
        let (user, rest) = rest.split_at(rest.iter().take_while(|&&byte| byte != b'/').count());
        let home = if user.is_empty() { as_bytes(home?).to_vec() } else { home_of(user)? };
        Some(as_path(&[&home, rest].concat()).into())
    }
}

fn home_of(user: &[u8]) -> Option<Vec<u8>> {
    let passwd = std::fs::read("/etc/passwd").ok()?;
    passwd.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        (fields.next()? == user).then(|| fields.nth(4).map(Vec::from))?
    })
}

impl Config {
    /// Reads the regular file at `path`. Gives `None` for one with a [`ConfigFlaw`] too.
    pub fn read(path: &Path) -> Option<Self> {
        Self::parse(stockade_fs::read(path, LIMIT).ok()?)
    }

    /// The setting that git would use.
    pub fn last(&self, section: &str, name: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key.is(section, name))
    }

    /// The remotes and submodules that have a URL here.
    pub fn with_url(&self) -> impl Iterator<Item = Section> {
        self.settings.iter().filter_map(|setting| setting.key.url_of())
    }

    /// The settings of one remote or submodule.
    pub fn section(&self, section: &Section) -> Vec<(Key, Value)> {
        let own = self.settings.iter().filter(|it| it.key.owner().as_ref() == Some(section));
        own.map(|it| (it.key.clone(), it.value.clone())).collect()
    }

    /// Each remote's name and URL.
    pub fn remotes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let urls =
            self.settings.iter().filter(|it| it.key.section == "remote" && it.key.name == "url");
        urls.filter_map(|it| it.key.subsection.as_deref().zip(it.value.as_deref()))
    }
}

/// Writes settings as a file of their own, without comments.
fn render(settings: impl IntoIterator<Item = (Key, Value)>) -> Vec<u8> {
    let (mut out, mut previous) = (Vec::new(), None::<Key>);
    for (key, value) in settings {
        if !previous.is_some_and(|previous| previous.same_section(&key)) {
            key.write_header(&mut out);
        }
        key.write_setting(&value, &mut out);
        previous = Some(key);
    }
    out
}

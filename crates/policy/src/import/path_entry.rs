//! One path or glob of the settings, as a policy file spells it.

use std::path::{Path, PathBuf};

use crate::error::{Invalid, refuse};
use crate::files::glob_for;
use crate::files::places::Places;
use crate::host::{Host, within};

/// Braces are plain text there.
const GLOB_MARKS: [char; 3] = ['*', '?', '['];

pub struct PathEntry {
    /// Only a glob with no slash is relative, so the policy can be saved anywhere.
    pub text: String,
    /// Its real path or, for a glob, that of the folder where matching starts.
    pub real: PathBuf,
    pub is_glob: bool,
}

impl PathEntry {
    pub fn holds(&self, path: &Path) -> bool {
        !self.is_glob && within(path, &self.real)
    }

    /// For a restriction. Braces in a glob then mean both themselves and a choice.
    pub fn spellings(&self) -> Vec<String> {
        let plain = self.text.replace('{', "[{]").replace('}', "[}]");
        let is_choice = self.text.matches('{').count() == self.text.matches('}').count();
        match self.is_glob {
            true => is_choice.then(|| self.text.clone()).into_iter().chain([plain]).collect(),
            false => vec![self.text.clone()],
        }
    }
}

pub struct PathReader<'a> {
    pub host: &'a dyn Host,
    pub places: &'a Places,
}

impl PathReader<'_> {
    /// A relative one starts at `from`.
    pub fn entry(&self, typed: &str, from: &Path) -> Result<PathEntry, Invalid> {
        let text = match typed.strip_suffix("/**") {
            Some("") => "/",
            None if typed == "**" => ".",
            folder => folder.unwrap_or(typed),
        };
        let literal = self.literal(text, from)?;
        if !text.contains(GLOB_MARKS) || self.host.locate(&literal.real).kind.is_some() {
            return Ok(literal);
        }
        let path = Path::new(text);
        let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(GLOB_MARKS);
        let plain = PathBuf::from_iter(path.iter().take_while(is_plain));
        let start =
            self.literal(plain.to_str().filter(|it| !it.is_empty()).unwrap_or("."), from)?;
        let rest = PathBuf::from_iter(path.iter().skip_while(is_plain));
        let text = match text.trim_end_matches('/') {
            name if !name.contains('/') => name.into(),
            _ => format!(
                "{}/{}",
                glob_for(start.text.as_ref()).trim_end_matches('/'),
                rest.display()
            ),
        };
        Ok(PathEntry { text, real: start.real, is_glob: true })
    }

    /// The same, with no glob.
    pub fn literal(&self, text: &str, from: &Path) -> Result<PathEntry, Invalid> {
        if text.is_empty() {
            refuse!("a path is empty");
        }
        let path = Path::new(text);
        let whole = PathBuf::from_iter(self.places.user.expand(path, from).components());
        let spelled = if path.starts_with("~") { path } else { &whole };
        let Some(spelled) = spelled.to_str() else { refuse!("{spelled:?} is not UTF-8") };
        Ok(PathEntry { text: spelled.into(), real: self.host.locate(&whole).real, is_glob: false })
    }
}

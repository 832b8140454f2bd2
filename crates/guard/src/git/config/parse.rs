//! Git's config grammar. What this accepts must mean the same to git, so ambiguous text is refused.

use super::{Config, Key, LIMIT, Setting, Value};

/// Each setting holds a copy of its section's name, so long names and many settings are refused.
const MAX_HEADER_BYTES: usize = 4096;
const MAX_SETTINGS: usize = 20_000;

/// Why a text gave no config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConfigFlaw {
    /// Git stops at it too.
    Invalid,
    /// Git may accept it, but it is past a limit or could be read in two ways.
    Uncheckable,
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

impl Config {
    pub fn parse(text: Vec<u8>) -> Option<Self> {
        Self::try_parse(text).ok()
    }

    pub fn try_parse(text: Vec<u8>) -> Result<Self, ConfigFlaw> {
        if text.len() as u64 > LIMIT {
            return Err(ConfigFlaw::Uncheckable);
        }
        let mut cursor =
            Cursor { text: &text, at: if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 } };
        let (mut settings, mut headers, mut section) = (Vec::new(), Vec::new(), None);
        // Git would cut a name or a value short at a NUL.
        let mut is_ambiguous = text.contains(&0);
        while cursor.at < text.len() {
            let start = cursor.at;
            match cursor.next() {
                b' ' | b'\t' | b'\r' | b'\n' => {}
                b'#' | b';' => cursor.skip_line(),
                b'[' => {
                    section = Some(cursor.header().ok_or(ConfigFlaw::Invalid)?);
                    headers.push(start..cursor.at);
                    is_ambiguous |= cursor.at - start > MAX_HEADER_BYTES;
                }
                first if first.is_ascii_alphabetic() => {
                    let (name, value) = cursor.setting(first).ok_or(ConfigFlaw::Invalid)?;
                    // Git only warns of a setting that is in no section.
                    is_ambiguous |= section.is_none() || settings.len() == MAX_SETTINGS;
                    let key = section.as_ref().filter(|_| !is_ambiguous);
                    settings.extend(key.map(|section| Setting {
                        key: Key { name, ..section.clone() },
                        value,
                        span: start..cursor.at,
                    }));
                }
                _ => return Err(ConfigFlaw::Invalid),
            }
        }
        if is_ambiguous {
            Err(ConfigFlaw::Uncheckable)
        } else {
            Ok(Self { text, settings, headers })
        }
    }
}

impl Cursor<'_> {
    /// CRLF and the end of the text both read as a newline.
    fn next(&mut self) -> u8 {
        let (byte, width) = match self.text[self.at..] {
            [] => (b'\n', 0),
            [b'\r', b'\n', ..] => (b'\n', 2),
            [byte, ..] => (byte, 1),
        };
        self.at += width;
        byte
    }

    fn skip_line(&mut self) {
        while self.next() != b'\n' {}
    }

    fn skip_blanks(&mut self, mut byte: u8) -> u8 {
        while matches!(byte, b' ' | b'\t') {
            byte = self.next();
        }
        byte
    }

    /// Reads a name that starts with `byte`, in lower case. Gives the byte after it too.
    fn name(&mut self, mut byte: u8, punctuation: &[u8]) -> (String, u8) {
        let mut name = String::new();
        while byte.is_ascii_alphanumeric() || punctuation.contains(&byte) {
            name.push(byte.to_ascii_lowercase().into());
            byte = self.next();
        }
        (name, byte)
    }

    fn header(&mut self) -> Option<Key> {
        let first = self.next();
        let (name, after) = self.name(first, b"-.");
        // `[a.b]` is an old spelling of `[a "b"]`, and `[a.b "c"]` means `[a "b.c"]`.
        let (section, mut subsection) = match name.split_once('.') {
            Some((section, rest)) => (section.to_owned(), Some(rest.as_bytes().to_vec())),
            None => (name, None),
        };
        if after != b']' {
            if after == b'"' || self.skip_blanks(after) != b'"' {
                return None;
            }
            subsection.iter_mut().for_each(|dotted| dotted.push(b'.'));
            let quoted = subsection.get_or_insert_default();
            loop {
                match self.next() {
                    b'\n' => return None,
                    b'"' => break,
                    b'\\' => quoted.push(Some(self.next()).filter(|&byte| byte != b'\n')?),
                    byte => quoted.push(byte),
                }
            }
            if self.next() != b']' {
                return None;
            }
        }
        (!section.is_empty()).then_some(Key { section, subsection, name: String::new() })
    }

    fn setting(&mut self, first: u8) -> Option<(String, Value)> {
        let (name, after) = self.name(first, b"-");
        match self.skip_blanks(after) {
            b'\n' => Some((name, None)),
            b'=' => Some((name, Some(self.value()?))),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        // `kept` is the length without the unquoted blanks at the end.
        let (mut value, mut kept, mut quoted) = (Vec::new(), 0, false);
        loop {
            match self.next() {
                b'\n' if quoted => return None,
                b'\n' => break,
                b'#' | b';' if !quoted => break self.skip_line(),
                blank @ (b' ' | b'\t' | b'\r') if !quoted => {
                    value.extend((!value.is_empty()).then_some(blank));
                    continue;
                }
                b'"' => quoted = !quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    byte @ (b'"' | b'\\') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            kept = value.len();
        }
        value.truncate(kept);
        Some(value)
    }
}

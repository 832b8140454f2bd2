//! Writes rules and filters. Every path and name goes through [`string`].

use std::fmt::Write;
use std::path::Path;

/// Rules, in order.
#[derive(Default)]
pub struct Profile(String);

impl Profile {
    /// Adds a rule that holds where any of `filters` matches. With none it adds nothing, since a
    /// rule without a filter would hold everywhere.
    pub fn rule(&mut self, head: &str, filters: impl IntoIterator<Item = String>) {
        let filters: String = filters.into_iter().map(|filter| format!("\n  {filter}")).collect();
        if !filters.is_empty() {
            let _ = writeln!(self.0, "({head}{filters})");
        }
    }

    /// Adds text of Stockade's own.
    pub fn fixed(&mut self, text: &'static str) {
        self.0.push_str(text);
    }

    pub fn text(self) -> String {
        self.0
    }
}

/// A Scheme string with exactly these bytes. It is one line, and safe for a terminal too.
fn string(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    let in_hex =
        |bytes: &[u8]| -> String { bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect() };
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            // These reorder the text around them.
            let is_unseen = matches!(letter, '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match letter {
                '"' | '\\' => text.extend(['\\', letter]),
                _ if letter.is_control() || is_unseen => {
                    text += &in_hex(letter.to_string().as_bytes())
                }
                _ => text.push(letter),
            }
        }
        text += &in_hex(chunk.invalid());
    }
    text + "\""
}

pub fn filter(name: &str, value: impl AsRef<[u8]>) -> String {
    format!("({name} {})", string(value.as_ref()))
}

/// This path alone.
pub fn literal(path: impl AsRef<Path>) -> String {
    filter("literal", path.as_ref().as_os_str().as_encoded_bytes())
}

/// This path, and all under it.
pub fn subpath(path: impl AsRef<Path>) -> String {
    filter("subpath", path.as_ref().as_os_str().as_encoded_bytes())
}

/// Matches where all of `wanted` do, and none of `unwanted`.
pub fn all(
    wanted: impl IntoIterator<Item = String>,
    unwanted: impl IntoIterator<Item = String>,
) -> String {
    let negated = unwanted.into_iter().map(|filter| format!("(require-not {filter})"));
    joined("require-all", wanted.into_iter().chain(negated).collect())
}

/// Matches where one of `filters` does. There must be one.
pub fn any(filters: impl IntoIterator<Item = String>) -> String {
    joined("require-any", filters.into_iter().collect())
}

fn joined(word: &str, filters: Vec<String>) -> String {
    match &filters[..] {
        [only] => only.clone(),
        _ => format!("({word} {})", filters.join(" ")),
    }
}

//! Text on its way from and to a person.

use std::time::Duration;

use crate::Error;

/// Parses `90`, `90s`, `500ms`, `1.5m` or `2h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    stockade_policy::parse_duration(text).map_err(Error::invalid)
}

/// Parses `4096`, `512KiB`, `1.5GiB` or `2GB`. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64, Error> {
    stockade_policy::parse_size(text).map_err(Error::invalid)
}

/// One line that is safe for a terminal: control, direction and invisible characters are spelled
/// out. Use it for anything that a command could have chosen, such as a file's name.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let is_unseen = matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        if c.is_control() || is_unseen { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

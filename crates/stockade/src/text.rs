//! Text on its way to a person.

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

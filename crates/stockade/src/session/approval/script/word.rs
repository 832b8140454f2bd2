//! Removes the quotes from a word, as bash does.

use super::Word;

/// The value of a word's source text, unless it has an expansion or a pattern in it.
pub fn literal(source: &[u8]) -> Word {
    let mut value = Vec::with_capacity(source.len());
    let mut bytes = source.iter().copied();
    let mut quote = None;
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (Some(b'\''), _) => value.push(byte),
            (_, b'$' | b'`') => return None,
            (_, b'\\') => match bytes.next()? {
                b'\n' => {}
                next if quote.is_none() || b"$`\"\\".contains(&next) => value.push(next),
                next => value.extend([byte, next]),
            },
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'*' | b'?' | b'[' | b'{' | b'(') => return None,
            (None, b'~') if matches!(value.last(), None | Some(b'=' | b':')) => return None,
            _ => value.push(byte),
        }
    }
    String::from_utf8(value).ok().filter(|_| quote.is_none())
}

/// Whether bash finds none of `special` in the text either, once escaped characters are left out.
pub fn lacks(text: &[u8], special: &[u8]) -> bool {
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        if special.contains(byte) || (*byte == b'\\' && bytes.next().is_none()) {
            return false;
        }
    }
    true
}

//! Turns a file's bytes into text.

/// Reads UTF-8, or UTF-16 with its byte-order mark, with any line ending. The error is the line of
/// the first bad byte, and the cause.
pub fn decode(content: &[u8]) -> Result<String, (usize, String)> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(content);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed) {
        Some(at) => {
            let cause = format!("not {}; save it as UTF-8", encoding.name());
            Err((text[..at].split('\n').count(), cause))
        }
        None => Ok(text),
    }
}

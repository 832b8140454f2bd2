//! The certificates in a PEM file. Anything else there, such as a key, is left out.

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem::{Finder, find_iter};

pub const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Each one's text, from [`BEGIN`] to its end.
pub fn blocks(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let dashes = Finder::new("-----");
    find_iter(text, BEGIN).filter_map(move |start| {
        // One that was cut short must not take in what follows it.
        let body = start + BEGIN.len();
        let end = body + dashes.find(&text[body..])?;
        text[end..].starts_with(END.as_bytes()).then(|| &text[start..end + END.len()])
    })
}

/// Each one in DER.
pub fn decode(text: &[u8]) -> Vec<Vec<u8>> {
    let decode = |block: &[u8]| {
        let lines = block[BEGIN.len()..block.len() - END.len()].split(|&byte| byte == b'\n');
        BASE64_STANDARD.decode(Vec::from_iter(lines.map(<[u8]>::trim_ascii)).concat()).ok()
    };
    blocks(text).filter_map(decode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_left_out_even_after_a_certificate_that_is_cut_short() {
        let key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----";
        let text =
            format!("\u{feff}{BEGIN}\nAQID\n{key}\n# one\r\n{BEGIN}\r\nBAUG\r\nBw==\r\n{END}\r\n");
        assert_eq!(blocks(text.as_bytes()).count(), 1);
        assert_eq!(decode(text.as_bytes()), [[4, 5, 6, 7]]);
    }
}

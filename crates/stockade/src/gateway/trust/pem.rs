//! The certificates in a PEM file. Anything else there, such as a key, is left out.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem::{Finder, find_iter};

pub const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Where each one is, from [`BEGIN`] to its end.
fn blocks(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let dashes = Finder::new("-----");
    find_iter(text, BEGIN).filter_map(move |start| {
        // One that was cut short must not take in what follows it.
        let body = start + BEGIN.len();
        let end = body + dashes.find(&text[body..])?;
        text[end..].starts_with(END.as_bytes()).then_some(start..end + END.len())
    })
}

/// Turns all but the certificates into empty lines.
pub fn blank_all_else(text: &mut [u8]) {
    let mut end = 0;
    for block in Vec::from_iter(blocks(text)) {
        text[end.min(block.start)..block.start].fill(b'\n');
        end = block.end;
    }
    text[end..].fill(b'\n');
}

/// Each one in DER.
pub fn decode(text: &[u8]) -> Vec<Vec<u8>> {
    let decode = |block: Range<usize>| {
        let lines =
            text[block.start + BEGIN.len()..block.end - END.len()].split(|&byte| byte == b'\n');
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
        let mut text = text.into_bytes();
        blank_all_else(&mut text);
        assert_eq!(text.trim_ascii(), format!("{BEGIN}\r\nBAUG\r\nBw==\r\n{END}").as_bytes());
        assert_eq!(decode(&text), [[4, 5, 6, 7]]);
    }
}

//! Git's binary patches: each side's whole content, deflated, in lines of base 85.

use sha1::{Digest, Sha1};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// A line starts with a letter for the number of its bytes.
const LINE_BYTES: usize = 52;

/// `None` is a side with no file.
pub(super) fn patch(before: Option<&[u8]>, after: Option<&[u8]>) -> String {
    let (forward, back) = (literal(after.unwrap_or_default()), literal(before.unwrap_or_default()));
    format!("index {}..{}\nGIT binary patch\n{forward}\n{back}\n", blob_id(before), blob_id(after))
}

fn blob_id(bytes: Option<&[u8]>) -> String {
    let id = |bytes: &[u8]| {
        Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize()
    };
    format!("{:x}", bytes.map(id).unwrap_or_default())
}

fn literal(bytes: &[u8]) -> String {
    let mut out = format!("literal {}\n", bytes.len());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(LINE_BYTES) {
        out.push(DIGITS[9 + line.len()].into());
        for group in line.chunks(4) {
            let word =
                (0..4).fold(0, |word, at| word << 8 | u32::from(*group.get(at).unwrap_or(&0)));
            out.extend(
                (0..5)
                    .rev()
                    .map(|place| char::from(DIGITS[(word / 85u32.pow(place) % 85) as usize])),
            );
        }
        out.push('\n');
    }
    out
}

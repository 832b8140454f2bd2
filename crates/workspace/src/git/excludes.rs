//! An ignore file that keeps `git add -A` away from hidden files, which it could not read.

use std::path::Path;

use crate::confined::as_bytes;

/// `inherited` is the ignore file that this one stands in for. `hidden` is relative to work trees.
pub(crate) fn excludes<'a>(
    mut inherited: Vec<u8>,
    hidden: impl Iterator<Item = &'a Path>,
) -> Vec<u8> {
    inherited.push(b'\n');
    for path in hidden {
        inherited.push(b'/');
        for &byte in as_bytes(path) {
            match byte {
                // A pattern can't hold a line end.
                b'\n' | b'\r' => inherited.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => inherited.extend([b'\\', byte]),
                _ => inherited.push(byte),
            }
        }
        inherited.push(b'\n');
    }
    inherited
}

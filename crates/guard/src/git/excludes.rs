//! An ignore file that keeps `git add -A` away from hidden files, which it could not read.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use stockade_fs::as_bytes;

/// `inherited` is the ignore file that this one stands in for. `hidden` is relative to work trees.
/// In a subfolder, a name such as `.env` is ignored at any depth, so that the folder can be moved,
/// unless one of the `usable` files has it too.
pub(crate) fn excludes<'a>(
    mut inherited: Vec<u8>,
    hidden: impl Iterator<Item = &'a Path>,
    usable: &BTreeSet<&OsStr>,
) -> Vec<u8> {
    inherited.push(b'\n');
    for path in hidden {
        let name = path.file_name().filter(|name| {
            *name != path && name.as_encoded_bytes().starts_with(b".") && !usable.contains(name)
        });
        inherited.extend(if name.is_some() { &b"**/"[..] } else { b"/" });
        let path = name.map_or(path, Path::new);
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

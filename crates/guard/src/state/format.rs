//! The format of the guard's state files: a magic string, then in postcard a version, the body's
//! length and checksum, and the body.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stockade_fs::as_path;

use crate::checksum::checksum;

const MAGIC: &[u8; 8] = b"stockade";

/// The file was cut short or overwritten, or is in another version.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Unreadable;

/// Adds `value` to a body.
pub(crate) fn append(value: &impl Serialize, body: &mut Vec<u8>) {
    // Writing to a vector can't fail.
    drop(postcard::to_io(value, body));
}

/// The file that holds `body`.
pub(crate) fn wrap(version: u64, body: &[u8]) -> Vec<u8> {
    let mut file = MAGIC.to_vec();
    append(&(version, body.len(), checksum(body)), &mut file);
    file.extend(body);
    file
}

/// The body of a file. Bytes after it are ignored.
pub(crate) fn unwrap(version: u64, file: &[u8]) -> Result<&[u8], Unreadable> {
    let input = &mut file.strip_prefix(MAGIC).ok_or(Unreadable)?;
    let (found, length, sum): (u64, usize, u64) = take(input)?;
    input.get(..length).filter(|body| found == version && checksum(body) == sum).ok_or(Unreadable)
}

/// Reads the next value of a body.
pub(crate) fn take<'a, T: Deserialize<'a>>(input: &mut &'a [u8]) -> Result<T, Unreadable> {
    let (value, rest) = postcard::take_from_bytes(input).or(Err(Unreadable))?;
    *input = rest;
    Ok(value)
}

pub(crate) fn encode(version: u64, value: &impl Serialize) -> Vec<u8> {
    let mut body = Vec::new();
    append(value, &mut body);
    wrap(version, &body)
}

pub(crate) fn decode<T: DeserializeOwned>(version: u64, file: &[u8]) -> Result<T, Unreadable> {
    take(&mut unwrap(version, file)?)
}

/// A path as its bytes, since serde takes a `PathBuf` only if it is UTF-8.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPath(Vec<u8>);

impl<P: AsRef<Path> + ?Sized> From<&P> for StoredPath {
    fn from(path: &P) -> Self {
        Self(stockade_fs::as_bytes(path.as_ref()).into())
    }
}

impl From<StoredPath> for PathBuf {
    fn from(path: StoredPath) -> Self {
        as_path(&path.0).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_that_is_damaged_or_of_another_version_is_refused() {
        let file = encode(1, &"text");
        assert_eq!(decode(1, &file), Ok(String::from("text")));
        assert_eq!(decode::<String>(2, &file), Err(Unreadable));
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= 1;
            assert_eq!(decode::<String>(1, &changed), Err(Unreadable), "byte {at}");
            assert_eq!(decode::<String>(1, &file[..at]), Err(Unreadable), "length {at}");
        }
    }
}

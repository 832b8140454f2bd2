//! Takes a large file or a folder in and out, in bounded memory. A folder travels as a tar archive.

mod archive;
mod download;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod repositories;
mod spool;
mod upload;

pub use spool::Spool;
pub use upload::SpooledUpload;

/// The most that one transfer holds, and that an archive unpacks to.
const MAX_BYTES: u64 = 16 << 30;

fn too_large() -> crate::Error {
    let cause = format!("a transfer holds at most {} GiB", MAX_BYTES >> 30);
    crate::Error::new(crate::ErrorCode::TooLarge, cause)
}

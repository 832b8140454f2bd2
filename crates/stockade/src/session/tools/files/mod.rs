//! The file tools. They run in Stockade's own process, under the policy that commands get.

mod reading;
mod rename_check;
mod view;
mod writing;

pub use reading::{Chunk, Entry, EntryKind};
pub use view::FileView;
pub use writing::{EditFile, WriteFile};

use std::io;
use std::path::Path;

use rustix::io::Errno;

use crate::{Error, ErrorCode};

/// The most text that one call reads.
pub const MAX_TEXT_BYTES: u64 = 1 << 20;
/// The most that one call reads as bytes, writes or edits.
pub const MAX_BYTES: u64 = 50 << 20;

/// For `map_err`: completes "cannot …".
fn failed(step: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let code = match (cause.kind(), Errno::from_io_error(&cause)) {
            (_, Some(Errno::LOOP)) => {
                let cause = "its symlinks form a loop, or were changed meanwhile";
                return Error::new(ErrorCode::Denied, format!("cannot {step} {path:?}: {cause}"));
            }
            (io::ErrorKind::NotFound, _) => ErrorCode::NotFound,
            (io::ErrorKind::PermissionDenied, _) => ErrorCode::Denied,
            (io::ErrorKind::InvalidInput, _)
            | (_, Some(Errno::ISDIR | Errno::NOTDIR | Errno::NAMETOOLONG)) => {
                ErrorCode::InvalidInput
            }
            _ => ErrorCode::Io,
        };
        Error::new(code, format!("cannot {step} {path:?}: {cause}"))
    }
}

fn too_large(step: &str, path: &Path, advice: &str) -> Error {
    let limit = MAX_BYTES >> 20;
    Error::new(
        ErrorCode::TooLarge,
        format!("cannot {step} {path:?}: it is over {limit} MiB; {advice}"),
    )
}

//! The file tools. They run in Stockade's own process, under the policy that commands get.

mod changeable;
mod hidden;
mod lines;
mod moving;
mod open;
mod patching;
mod reading;
mod rename_check;
mod search;
mod transaction;
mod transfer;
mod view;
mod writing;

pub use open::OpenFile;
#[cfg(any(test, fuzzing))]
pub use transfer::fuzz;
pub use transfer::{Spool, SpooledUpload};
pub use view::FileView;

use std::io;
use std::path::Path;

use rustix::io::Errno;

pub use crate::calls::MAX_BYTES;
use crate::session::approval::{Field, Need, ToolCall};
use crate::{Error, ErrorCode};

/// The most text that one call reads.
pub const MAX_TEXT_BYTES: u64 = 1 << 20;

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
            (io::ErrorKind::InvalidInput | io::ErrorKind::AlreadyExists, _)
            | (_, Some(Errno::ISDIR | Errno::NOTDIR | Errno::NAMETOOLONG | Errno::NOTEMPTY)) => {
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

/// A real path as results give it: from the workspace, if it lies in it.
fn shown(workspace: &Path, real: &Path) -> String {
    match real.strip_prefix(workspace).unwrap_or(real).to_string_lossy() {
        path if path.is_empty() => ".".into(),
        path => path.into(),
    }
}

/// The arguments of a read, for the audit trail.
fn path_argument(path: &Path) -> serde_json::Value {
    serde_json::json!({ "path": path.to_string_lossy() })
}

/// A call that changes what is at `path`.
fn call<'a>(name: &'static str, purpose: &'static str, path: &'a Path) -> ToolCall<'a> {
    let fields = vec![("path", Field::Text(stockade_fs::as_bytes(path)))];
    ToolCall { name, fields, need: Need::Acts, mode: None, purpose }
}

/// The argument `mode`, in octal for whoever approves it.
fn mode_field(mode: Option<u32>) -> Result<Option<(&'static str, Field<'static>)>, Error> {
    match mode {
        Some(mode @ 0o1000..) => Err(Error::invalid(format!(
            "the mode {mode} is {mode:o} in octal, and only bits up to 777 can be set; 755 in octal is 493"
        ))),
        _ => Ok(mode.map(|mode| ("mode", Field::Plain(format!("{mode:03o}").into())))),
    }
}

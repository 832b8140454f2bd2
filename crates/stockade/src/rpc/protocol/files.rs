//! What the file methods take and give.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::params::params;

/// What `transfer.read` gives unless told, and what the client sends at once.
pub const CHUNK_BYTES: u64 = 4 << 20;

params! {
    ReadLinesParams {
        session: String,
        path: String,
        /// How many lines to skip.
        offset: Option<u64>,
        /// The default is 2,000.
        limit: Option<u64>,
        /// Longer lines are shortened.
        max_line_bytes: Option<u64>,
        /// Of all lines together. The default, and the most, is 1 MiB.
        max_bytes: Option<u64>,
    }
    StatParams {
        session: String,
        path: String,
        /// With `false`, of a symlink itself.
        follow: Option<bool>,
    }
    SearchParams {
        session: String,
        /// A regular expression in ripgrep's syntax.
        pattern: String,
        /// A folder or a file. The default is the workspace.
        path: Option<String>,
        /// Only the files that `fs.glob` finds with this.
        glob: Option<String>,
        /// The default is 1,000, and the most 100,000.
        limit: Option<usize>,
        /// Take the pattern as plain text.
        literal: Option<bool>,
        ignore_case: Option<bool>,
        /// Lines before and after each match, up to 100.
        context: Option<usize>,
        /// Only the first match of each file.
        files_only: Option<bool>,
        /// Also the names that start with a dot, except `.git`.
        dotfiles: Option<bool>,
        /// Also what ignore files exclude.
        ignored: Option<bool>,
    }
    GlobParams {
        session: String,
        /// Without `/`, it matches a name at any depth.
        pattern: String,
        /// The folder that the pattern starts at. The default is the workspace.
        path: Option<String>,
        /// The default is 1,000, and the most 100,000.
        limit: Option<usize>,
        /// Also the names that start with a dot, except `.git`.
        dotfiles: Option<bool>,
        /// Also what ignore files exclude.
        ignored: Option<bool>,
    }
    MkdirParams {
        session: String,
        path: String,
        /// Permission bits, such as 448 for octal 700.
        mode: Option<u32>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    MoveParams {
        session: String,
        path: String,
        /// Its new path.
        to: String,
        /// Replace a file that is there.
        overwrite: Option<bool>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    RemoveParams {
        session: String,
        path: String,
        /// Also a folder with all that is in it.
        recursive: Option<bool>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    PatchParams {
        session: String,
        /// A unified diff, or a patch that starts with `*** Begin Patch`.
        patch: String,
        /// The folder that its paths start at. The default is the workspace.
        path: Option<String>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    UploadParams {
        session: String,
        path: String,
        /// What `transfer.write` has filled. This call closes it.
        transfer: String,
        /// It is a tar archive, to unpack into the folder `path`.
        archive: Option<bool>,
        /// Permission bits, such as 493 for octal 755.
        mode: Option<u32>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    DownloadParams {
        session: String,
        path: String,
        /// Give the folder `path` as a tar archive.
        archive: Option<bool>,
        /// Globs for what to leave out of it.
        exclude: Option<Vec<String>>,
    }
    TransferWriteParams {
        session: String,
        /// Without it, a new one begins.
        transfer: Option<String>,
        /// The next bytes, in base64.
        data: String,
    }
    TransferReadParams {
        session: String,
        /// From `fs.download`.
        transfer: String,
        offset: Option<u64>,
        /// The default is 4 MiB, and the most 50 MiB.
        max_bytes: Option<u64>,
    }
    TransferParams {
        session: String,
        transfer: String,
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Transfer {
    pub transfer: String,
    /// Its bytes so far.
    pub size: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StartedDownload {
    /// For `transfer.read`, and then `transfer.close`.
    pub transfer: String,
    /// In bytes.
    pub size: u64,
    /// What an archive lacks because it is hidden, unreadable or a special file.
    pub skipped: Vec<String>,
}

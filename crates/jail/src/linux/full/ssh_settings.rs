//! Shows the system's ssh settings as copies that are the user's own.
//!
//! ssh refuses an included file unless root or the user owns it, and in a user namespace root's
//! files appear to be nobody's.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Errno;
use stockade_fs::as_bytes;
use stockade_policy::files::{Effect, Files, system};
use stockade_policy::{Kind, Located};

/// The second is openSUSE's default.
const MAIN_FILES: [&str; 2] = ["/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config"];
const MAX_FILES: usize = 64;
const MAX_BYTES: u64 = 1 << 20;

pub fn add_copies(files: &mut Files) {
    let mut pending = Vec::from(MAIN_FILES.map(PathBuf::from));
    for _ in 0..MAX_FILES {
        let Some(path) = pending.pop() else { return };
        let Some((real, file)) = open(path) else { continue };
        // That passes over what is hidden, and what has its copy already.
        if !matches!(files.effect_at(&real), Some(Effect::Read | Effect::Write)) {
            continue;
        }
        let Some(content) = read_if_roots(file) else { continue };
        let text = String::from_utf8_lossy(&content);
        pending.extend(includes(&text).flat_map(|it| matches(&Path::new(system::SSH).join(it))));
        let found = Located { real, kind: Some(Kind::File), links: Vec::new() };
        files.generate(found, content, "the system's ssh settings");
    }
}

/// With its real path.
fn open(path: PathBuf) -> Option<(PathBuf, File)> {
    let is_real = !path.iter().any(|name| name == "..");
    match stockade_fs::open(&path, OFlags::RDONLY) {
        Ok((file, _)) if is_real => Some((path.components().collect(), file)),
        Err(cause) if Errno::from_io_error(&cause) != Some(Errno::LOOP) => None,
        _ => {
            let real = path.canonicalize().ok()?;
            stockade_fs::open(&real, OFlags::RDONLY).ok().map(|(file, _)| (real, file))
        }
    }
}

/// A file that ssh refuses on the host stays refused.
fn read_if_roots(mut file: File) -> Option<Vec<u8>> {
    let status = file.metadata().ok()?;
    if status.uid() != 0 || status.mode() & 0o022 != 0 || status.len() > MAX_BYTES {
        return None;
    }
    let mut content = vec![0; status.len() as usize];
    file.read_exact(&mut content).ok().map(|()| content)
}

/// The patterns of the `Include` lines.
fn includes(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter_map(|line| line.trim_start().split_once([' ', '\t', '=']));
    lines.filter(|(keyword, _)| keyword.eq_ignore_ascii_case("include")).flat_map(|(_, rest)| {
        let pieces = rest.trim_start_matches([' ', '\t', '=']).split('"').enumerate();
        let words = pieces.flat_map(|(index, piece)| {
            piece.split(move |c: char| index % 2 == 0 && c.is_whitespace())
        });
        words.filter(|word| !word.is_empty()).take_while(|word| !word.starts_with('#'))
    })
}

fn matches(pattern: &Path) -> Vec<PathBuf> {
    let is_glob = |path: &Path| as_bytes(path).iter().any(|byte| b"*?[".contains(byte));
    let (true, Some(above), Ok(glob)) =
        (is_glob(pattern), pattern.parent(), CString::new(as_bytes(pattern)))
    else {
        return vec![pattern.into()];
    };
    let is_match = |path: &PathBuf| {
        CString::new(as_bytes(path)).is_ok_and(|path| {
            // SAFETY: both are C strings, which it only reads.
            unsafe { libc::fnmatch(glob.as_ptr(), path.as_ptr(), libc::FNM_PATHNAME) == 0 }
        })
    };
    let entries = matches(above).into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries.map(|entry| entry.path()).filter(is_match).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_include_is_found() {
        let text =
            "Include a/*.conf b\n\tinclude = \"c d\" e # f\n# Include g\nINCLUDE=h\nHost i\n";
        assert_eq!(Vec::from_iter(includes(text)), ["a/*.conf", "b", "c d", "e", "h"]);
    }
}

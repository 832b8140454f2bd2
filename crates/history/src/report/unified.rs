//! A run's edits as a unified diff, in git's dialect.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use stockade_fs::{Context, Result, as_path};

use crate::scan::folders::{git_folder_of, summed_under};
use crate::store::Store;
use crate::tree::{Content, Edit, Node, Reason};

/// Nobody reads the lines of a larger file.
const LARGEST: u64 = 8 << 20;

/// After this a file's diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) fn unified(
    edits: &[Edit],
    store: &Store,
    hides: &dyn Fn(&Path) -> bool,
) -> Result<String> {
    let (mut out, mut summed) = (String::new(), BTreeSet::new());
    for edit in edits {
        let sides =
            [&edit.before, &edit.after].map(|node| node.as_ref().filter(|it| !it.is_folder()));
        let unkept = sides.iter().flatten().find_map(|node| node.unkept());
        let rebuilt =
            summed_under(&edit.path, false).filter(|_| unkept == Some(Reason::Rebuildable));
        if let Some(folder) = git_folder_of(&edit.path).or(rebuilt) {
            if summed.insert(folder) {
                out += &format!("Changes inside {} are not shown\n", quoted("", folder));
            }
        } else if sides.iter().any(Option::is_some) {
            let unkept = unkept.or(hides(as_path(&edit.path)).then_some(Reason::Hidden));
            out += &file(&edit.path, sides, unkept, store)?;
        }
    }
    Ok(out)
}

fn file(
    path: &[u8],
    sides: [Option<&Node>; 2],
    unkept: Option<Reason>,
    store: &Store,
) -> Result<String> {
    let [old, new] = ["a/", "b/"].map(|side| quoted(side, path));
    let mut out = format!("diff --git {old} {new}\n");
    match sides.map(|node| node.map(git_mode)) {
        [None, Some(mode)] => out += &format!("new file mode {mode:06o}\n"),
        [Some(mode), None] => out += &format!("deleted file mode {mode:06o}\n"),
        [Some(old), Some(new)] if old != new => {
            out += &format!("old mode {old:06o}\nnew mode {new:06o}\n")
        }
        _ => {}
    }
    let [old, new] = [(sides[0], old), (sides[1], new)]
        .map(|(node, name)| if node.is_some() { name } else { "/dev/null".into() });
    if let Some(reason) = unkept {
        return Ok(out + &format!("Files {old} and {new} are not shown: {}\n", reason.describe()));
    }
    if sides[0].map(|node| &node.content) == sides[1].map(|node| &node.content) {
        return Ok(out);
    }
    let (Some(before), Some(after)) = (text(sides[0], store)?, text(sides[1], store)?) else {
        return Ok(out + &format!("Binary files {old} and {new} differ\n"));
    };
    // Only a line feed ends a line. A lone carriage return must not let text pass for a header.
    let [before, after] =
        [&before, &after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&before, &after);
    for (number, hunk) in diff.unified_diff().iter_hunks().enumerate() {
        if number == 0 {
            let end = if path.contains(&b' ') { "\t" } else { "" };
            out += &format!("--- {old}{end}\n+++ {new}{end}\n");
        }
        out += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            let line = change.value();
            let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            out += &format!("{}{line}{end}", change.tag());
        }
    }
    Ok(out)
}

/// Gives `None` for what is not text.
fn text(node: Option<&Node>, store: &Store) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match node.map(|node| (&node.content, node.stamp.size)) {
        Some((Content::File(_), size)) if size > LARGEST => return Ok(None),
        Some((Content::File(hash), _)) => {
            store.open_blob(hash)?.read_to_end(&mut bytes).doing("read", &store.path)?;
        }
        Some((Content::Symlink(target), _)) => bytes.extend_from_slice(target),
        _ => {}
    }
    // One stray byte must not hide a source file's changes from review.
    let spelled =
        bytes.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
    Ok((!bytes.iter().take(8000).any(|&byte| byte == 0)).then(|| spelled.collect()))
}

fn git_mode(node: &Node) -> u32 {
    match node.content {
        Content::Symlink(_) => 0o120_000,
        Content::Fifo => 0o010_000 | node.mode,
        _ => 0o100_000 | node.mode,
    }
}

/// A name that can't end its line or pass for another, as `git apply` reads it.
fn quoted(side: &str, path: &[u8]) -> String {
    let is_plain = |c: char| !c.is_control() && c != '"' && c != '\\';
    match str::from_utf8(path) {
        Ok(text) if text.chars().all(is_plain) => format!("{side}{text}"),
        _ => {
            let spell = |&byte: &u8| match byte.is_ascii() && is_plain(byte.into()) {
                true => char::from(byte).to_string(),
                false => format!("\\{byte:03o}"),
            };
            format!("\"{side}{}\"", path.iter().map(spell).collect::<String>())
        }
    }
}

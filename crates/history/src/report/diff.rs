//! Edits as a unified diff, in git's dialect.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use super::binary;
use crate::contents::Contents;
use crate::node::{Edit, Node, NodeKind};
use crate::tool_folders::{Role, git_folder_of, present_role, summed_under};
use crate::{LeftOut, Reason, paths};

/// Nobody reads the lines of a larger file.
const MAX_TEXT: u64 = 8 << 20;

/// `git apply` takes no patch of a gibibyte.
const MAX_PATCHED: u64 = 256 << 20;

/// After this a file's diff is still right, but may not be the shortest.
const TIMEOUT: Duration = Duration::from_millis(500);

/// Who a diff is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiffFormat {
    /// A person. It is not yet safe for a terminal.
    Review,
    /// `git apply`. A file that is not plain UTF-8 text is given as a binary one.
    Patch,
}

/// Changes, line by line. Git's own files and installed dependencies are not among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diff {
    /// The lines.
    pub text: String,
    /// The other files that are not.
    pub left_out: Vec<LeftOut>,
}

/// A file or a symlink, and its path.
type Side<'a> = Option<(&'a [u8], &'a Node)>;

struct DiffWriter<'a> {
    contents: &'a Contents,
    format: DiffFormat,
    hides: &'a dyn Fn(&Path) -> bool,
    text: String,
    left_out: Vec<(&'a [u8], Reason)>,
}

pub(crate) fn diff(
    edits: &[Edit],
    contents: &Contents,
    format: DiffFormat,
    hides: &dyn Fn(&Path) -> bool,
) -> Diff {
    let mut writer =
        DiffWriter { contents, format, hides, text: String::new(), left_out: Vec::new() };
    let (mut summed, mut shown) = (BTreeSet::new(), Vec::new());
    for edit in edits.iter().filter(|edit| !edit.is_rewrite) {
        let is_rebuilt =
            present_role(&contents.store.workspace, &edit.path, false) >= Some(Role::Dependencies);
        match git_folder_of(&edit.path).or(summed_under(&edit.path, false).filter(|_| is_rebuilt)) {
            Some(folder) => _ = summed.insert(folder),
            None => shown.push(edit),
        }
    }
    for folder in summed.into_iter().filter(|_| format == DiffFormat::Review) {
        writer.text += &format!("Changes inside {} are not shown\n", quoted("", folder));
    }
    pairs(shown, contents).into_iter().for_each(|(before, after)| writer.file(before, after));
    Diff { text: writer.text, left_out: LeftOut::summed(writer.left_out.into_iter()) }
}

/// The old and the new path of each file that was renamed.
pub(super) fn renames<'a>(edits: Vec<&'a Edit>, contents: &Contents) -> Vec<[&'a [u8]; 2]> {
    let both = pairs(edits, contents).into_iter().filter_map(|(old, new)| Some([old?.0, new?.0]));
    both.filter(|[from, to]| from != to).collect()
}

/// Each file before and after.
fn pairs<'a>(edits: Vec<&'a Edit>, contents: &Contents) -> Vec<(Side<'a>, Side<'a>)> {
    let mut pairs = Vec::new();
    for edit in edits {
        let [before, after] = [&edit.before, &edit.after]
            .map(|it| it.as_ref().filter(|it| !it.is_folder()).map(|it| (&edit.path[..], it)));
        // Git has no change of type.
        if before.zip(after).is_some_and(|(a, b)| a.1.is_file() != b.1.is_file()) {
            pairs.extend([(before, None), (None, after)]);
        } else {
            pairs.extend(before.or(after).map(|_| (before, after)));
        }
    }
    join_renames(&mut pairs, contents);
    pairs
}

/// Joins a deleted file with a new one that is the same file, or else has the same bytes.
fn join_renames(pairs: &mut Vec<(Side<'_>, Side<'_>)>, contents: &Contents) {
    /// So many deleted files of the same size are compared with a new one.
    const MAX_COMPARED: usize = 8;
    let (mut by_inode, mut by_size) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    let types = BTreeSet::from_iter(
        pairs
            .windows(2)
            .filter_map(|it| Some(it[0].0?.0).filter(|a| Some(*a) == it[1].1.map(|b| b.0))),
    );
    for (at, pair) in pairs.iter().enumerate() {
        if let (Some((path, node)), None) = pair
            && !types.contains(path)
        {
            by_inode.insert(node.stamp.inode, at);
            by_size.entry(node.stamp.size).or_default().push(at);
        }
    }
    for needs_identity in [true, false] {
        for at in 0..pairs.len() {
            let (None, Some((path, node))) = pairs[at] else { continue };
            let is_origin = |old: &&usize| {
                pairs[**old].0.is_some_and(|(from, old)| match needs_identity {
                    _ if old.is_file() != node.is_file()
                        || paths::is_outside(from) != paths::is_outside(path) =>
                    {
                        false
                    }
                    true => {
                        old.stamp.is_same_file(&node.stamp)
                            && (old.stamp.born > 0 || old.stamp.version() == node.stamp.version())
                    }
                    false => {
                        node.is_file()
                            && node.stamp.size > 0
                            && contents.holds_same(path, old, node)
                    }
                })
            };
            let origin = match needs_identity {
                _ if types.contains(path) => None,
                true => by_inode.get(&node.stamp.inode).filter(is_origin),
                false => by_size.get(&node.stamp.size).and_then(|all| {
                    let unpaired = all.iter().filter(|it| pairs[**it].0.is_some());
                    unpaired.take(MAX_COMPARED).find(is_origin)
                }),
            };
            if let Some(&origin) = origin {
                pairs[at].0 = pairs[origin].0.take();
            }
        }
    }
    pairs.retain(|(before, after)| before.or(*after).is_some());
}

impl<'a> DiffWriter<'a> {
    fn file(&mut self, before: Side<'a>, after: Side<'a>) {
        let Some(((from, _), (to, _))) = before.or(after).zip(after.or(before)) else { return };
        let is_patch = self.format == DiffFormat::Patch;
        let [old, new] = [quoted("a/", from), quoted("b/", to)];
        let mut head = format!("diff --git {old} {new}\n");
        let plain = head.len();
        match [before, after].map(|side| side.map(|(_, node)| git_mode(node, is_patch))) {
            [None, Some(mode)] => head += &format!("new file mode {mode:06o}\n"),
            [Some(mode), None] => head += &format!("deleted file mode {mode:06o}\n"),
            [Some(old), Some(new)] if old != new => {
                head += &format!("old mode {old:06o}\nnew mode {new:06o}\n")
            }
            _ => {}
        }
        if from != to {
            head += &format!("rename from {}\nrename to {}\n", quoted("", from), quoted("", to));
        }
        let names = [(before, old), (after, new)]
            .map(|(side, name)| side.map_or("/dev/null".into(), |_| name));
        let is_same = before.zip(after).is_some_and(|((_, old), (_, new))| {
            if old.is_file() {
                self.contents.holds_same(to, old, new)
            } else {
                old.kind == new.kind
            }
        });
        let body = match is_same {
            _ if is_patch && paths::is_outside(to) => Err(Reason::Outside),
            _ if is_patch && before.or(after).is_some_and(|it| it.1.kind == NodeKind::Fifo) => {
                return;
            }
            true => Ok(String::new()),
            false => self.body(before, after, &names),
        };
        match body {
            Ok(body) if is_patch && body.is_empty() && head.len() == plain => {}
            Ok(body) => self.text.extend([head, body]),
            Err(reason) => {
                self.left_out.push((to, reason));
                let [old, new] = names;
                let note = format!("Files {old} and {new} are not shown: {}\n", reason.describe());
                self.text.extend([head, note].into_iter().filter(|_| !is_patch));
            }
        }
    }

    /// `None` if it is too large to be text.
    fn bytes(&self, side: Side<'_>) -> Result<Option<Vec<u8>>, Reason> {
        let Some((path, node)) = side else { return Ok(Some(Vec::new())) };
        match (&node.kind, self.format) {
            _ if node.is_secret() => Err(node.unsaved().unwrap_or(Reason::Secret)),
            _ if (self.hides)(&self.contents.store.absolute(path)) => Err(Reason::Hidden),
            (NodeKind::File(_), DiffFormat::Review) if node.stamp.size > MAX_TEXT => Ok(None),
            (NodeKind::File(_), _) if node.stamp.size > MAX_PATCHED => Err(Reason::TooLarge),
            (NodeKind::File(_), _) => {
                self.contents.open(path, node)?.bytes().map(Some).or(Err(Reason::Dropped))
            }
            (NodeKind::Symlink(target), _) => Ok(Some(target.clone())),
            _ => Ok(Some(Vec::new())),
        }
    }

    fn body(
        &self,
        before: Side<'_>,
        after: Side<'_>,
        names: &[String; 2],
    ) -> Result<String, Reason> {
        let sides = [self.bytes(before)?, self.bytes(after)?];
        let text = |bytes: &Option<Vec<u8>>| {
            let bytes = bytes.as_deref().filter(|it| it.len() as u64 <= MAX_TEXT)?;
            if self.format == DiffFormat::Patch {
                let is_odd = |c: char| c.is_control() && !matches!(c, '\n' | '\r' | '\t');
                let text = str::from_utf8(bytes).ok();
                return text.filter(|it| !it.contains(is_odd)).map(String::from);
            }
            // One stray byte must not hide a source file's changes from review.
            let spelled = bytes
                .utf8_chunks()
                .map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
            (!bytes.iter().take(8000).any(|&byte| byte == 0)).then(|| spelled.collect())
        };
        Ok(match (text(&sides[0]).zip(text(&sides[1])), self.format) {
            (Some((old, new)), _) => hunks(&old, &new, names),
            (None, DiffFormat::Review) if sides.contains(&None) => {
                format!(
                    "Files {} and {} differ, and are too large to compare\n",
                    names[0], names[1]
                )
            }
            (None, DiffFormat::Review) => {
                format!("Binary files {} and {} differ\n", names[0], names[1])
            }
            (None, DiffFormat::Patch) => {
                binary::patch(before.and(sides[0].as_deref()), after.and(sides[1].as_deref()))
            }
        })
    }
}

fn hunks(before: &str, after: &str, names: &[String; 2]) -> String {
    // Only a line feed ends a line. A lone carriage return must not let text pass for a header.
    let [before, after] =
        [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (diff, mut out) =
        (TextDiff::configure().timeout(TIMEOUT).diff_slices(&before, &after), String::new());
    for hunk in diff.unified_diff().iter_hunks() {
        if out.is_empty() {
            let [old, new] = names
                .each_ref()
                .map(|name| format!("{name}{}", if name.contains(' ') { "\t" } else { "" }));
            out += &format!("--- {old}\n+++ {new}\n");
        }
        // The library's own header is wrong where it has slid a change past equal lines.
        let old = line_range(hunk.iter_changes().filter_map(|it| it.old_index()));
        let new = line_range(hunk.iter_changes().filter_map(|it| it.new_index()));
        out += &format!("@@ -{old} +{new} @@\n");
        for change in hunk.iter_changes() {
            let line = change.value();
            let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            out += &format!("{}{line}{end}", change.tag());
        }
    }
    out
}

/// One side of a hunk's header. A hunk has context, so only an empty file has no line in it.
fn line_range(mut indexes: impl Iterator<Item = usize>) -> String {
    match (indexes.next(), indexes.count()) {
        (None, _) => "0,0".into(),
        (Some(first), 0) => (first + 1).to_string(),
        (Some(first), more) => format!("{},{}", first + 1, more + 1),
    }
}

/// Git itself knows only whether a file can be run.
fn git_mode(node: &Node, is_patch: bool) -> u32 {
    match node.kind {
        NodeKind::Symlink(_) => 0o120_000,
        NodeKind::Fifo => 0o010_000 | node.mode,
        _ if is_patch && node.mode & 0o100 == 0 => 0o100_644,
        _ if is_patch => 0o100_755,
        _ => 0o100_000 | node.mode,
    }
}

/// A name that can't end its line or pass for another, as `git apply` reads it.
fn quoted(side: &str, path: &[u8]) -> String {
    let side = if paths::is_outside(path) { side.trim_end_matches('/') } else { side };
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

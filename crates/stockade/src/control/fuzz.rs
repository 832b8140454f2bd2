//! A target for `fuzz/run`.

use super::diff_lines::FileDiff;
use super::search::Search;

/// A search for a path in quotes finds it. A file's lines are never taken for a diff's headings, and
/// its parts add up to them.
pub fn console_text(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    Search::parse(&text).names(&text);
    let path = format!("a{}", text.replace('"', ""));
    assert!(Search::parse(&format!("file:\"{path}\"")).names(&path));

    let lines = Vec::from_iter(text.split('\n').map(|line| format!("+{line}")));
    let diff = format!("--- a/f\n+++ b/f\n@@ -0,0 +1,{} @@\n{}\n", lines.len(), lines.join("\n"));
    let (first, mut shown) = (FileDiff::parse(&diff, 0), Vec::new());
    while shown.len() < first.total {
        shown.extend(FileDiff::parse(&diff, shown.len()).lines);
    }
    assert_eq!((first.added, first.removed), (lines.len(), 0));
    assert_eq!(String::from_iter(shown[1..].iter().map(|it| &*it.text)), lines.concat());
    assert!(shown.iter().filter_map(|it| it.new).eq(1..=lines.len()));
}

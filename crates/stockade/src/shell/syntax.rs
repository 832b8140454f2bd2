//! Bash's grammar and quoting.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

const MAX_TIME: Duration = Duration::from_secs(2);

/// One word that bash takes as it is.
pub fn quoted(text: &[u8]) -> Vec<u8> {
    let pieces = Vec::from_iter(text.split(|&byte| byte == b'\''));
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}

/// `script` with each `$!` replaced. No variable can be assigned to it.
pub fn replace_last_job(script: &[u8], replacement: &[u8]) -> Vec<u8> {
    let tree = script.contains(&b'!').then(|| tree_of(script)).flatten();
    let mut waiting: Vec<Node<'_>> = tree.iter().map(Tree::root_node).collect();
    let (mut replaced, mut copied) = (Vec::new(), 0);
    while let Some(node) = waiting.pop() {
        match script.get(node.byte_range()) {
            Some(b"$!" | b"${!}") if node.kind().ends_with("expansion") => {
                replaced.extend([&script[copied..node.start_byte()], replacement].concat());
                copied = node.end_byte();
            }
            _ => waiting.extend(Vec::from_iter(node.children(&mut node.walk())).into_iter().rev()),
        }
    }
    [&replaced, &script[copied..]].concat()
}

/// `None` if it takes too long.
pub fn tree_of(text: &[u8]) -> Option<Tree> {
    // The scanner hands code points to `isdigit`, which reads out of bounds for large ones. To
    // bash, every byte outside ASCII is part of a word.
    let ascii: Vec<u8> =
        text.iter().map(|&byte| if byte.is_ascii() { byte } else { b'_' }).collect();
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let start = Instant::now();
    let mut is_late = |_: &ParseState| match start.elapsed() > MAX_TIME {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let options = ParseOptions::new().progress_callback(&mut is_late);
    parser.parse_with_options(&mut |at, _| ascii.get(at..).unwrap_or(&[]), None, Some(options))
}

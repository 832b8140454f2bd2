//! Walks tree-sitter's parse of a script.
//!
//! That grammar is more forgiving than bash and splits some words differently. So a script is plain
//! only if every node is of a listed kind, and every byte in and between the tokens is accounted for.

use tree_sitter::Node;

use super::word::{lacks, literal};
use super::{Script, Word};
use crate::shell::syntax::tree_of;

const MAX_DEPTH: usize = 200;

/// Nodes that do nothing but run or join what is in them.
const STRUCTURE: &[&str] = &[
    "command",
    "command_name",
    "compound_statement",
    "concatenation",
    "list",
    "negated_command",
    "pipeline",
    "process_substitution",
    "program",
    "redirected_statement",
    "subshell",
];

const OPERATORS: &[&str] = &[
    "&&", "||", ";", "&", "|", "|&", "!", "(", ")", "{", "}", "\"", "$(", "`", "<(", ">(", "$",
    "${", ">", ">>", "<", ">&", "<&", "&>", "&>>",
];

/// The grammar takes some of these for programs.
const RESERVED: &[&str] = &[
    "!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "select", "then", "time", "until", "while",
];

/// Builtins whose `-v` names a variable, and so assigns or evaluates a subscript.
const NAME_VARIABLES: &[&str] = &["printf", "test", "["];

pub fn parse(text: &[u8]) -> Script {
    let Some(tree) = tree_of(text) else {
        return Script { is_incomplete: true, ..Script::default() };
    };
    let root = tree.root_node();
    let is_plain = !root.has_error()
        && is_blank(&text[..root.start_byte()])
        && is_blank(&text[root.end_byte()..])
        && !text.iter().any(|byte| byte.is_ascii_control() && !b"\t\n".contains(byte));
    let mut walk = Walk { text, script: Script { is_plain, ..Script::default() } };
    walk.visit(root, 0);
    walk.script
}

fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|byte| b" \t\n".contains(byte))
}

/// Spaces and tabs, with any line continuations after the first of them.
fn is_space(text: &[u8]) -> bool {
    let pieces = || text.split_inclusive(|&byte| byte == b'\n');
    let is_spaces = |piece: &[u8]| piece.iter().all(|byte| b" \t".contains(byte));
    matches!(text.first(), Some(b' ' | b'\t'))
        && pieces().all(|piece| is_spaces(piece.strip_suffix(b"\\\n").unwrap_or(piece)))
}

struct Walk<'a> {
    text: &'a [u8],
    script: Script,
}

impl<'a> Walk<'a> {
    fn source(&self, node: Node<'_>) -> &'a [u8] {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn visit(&mut self, node: Node<'_>, depth: usize) {
        if depth > MAX_DEPTH {
            (self.script.is_plain, self.script.is_incomplete) = (false, true);
            return;
        }
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        self.script.is_plain &= self.is_understood(node, &children) && self.fill(node, &children);
        for &child in &children {
            self.visit(child, depth + 1);
        }
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => self.command(&children),
            // In `git >out push`, the grammar takes `push` for a second destination.
            "file_redirect" => {
                let mut cursor = node.walk();
                let stray = node.children_by_field_name("destination", &mut cursor).skip(1);
                let stray: Vec<_> = stray.map(|word| literal(self.source(word))).collect();
                self.script.commands.last_mut().into_iter().for_each(|it| it.extend(stray.clone()));
            }
            _ => {}
        }
    }

    fn command(&mut self, children: &[Node<'_>]) {
        let is_word = |node: &&Node<'_>| {
            !node.kind().ends_with("_redirect") && node.kind() != "variable_assignment"
        };
        let words: Vec<Word> =
            children.iter().filter(is_word).map(|&node| literal(self.source(node))).collect();
        self.script.is_plain &= match words.first().and_then(Option::as_deref) {
            Some(program) if NAME_VARIABLES.contains(&program) => {
                let options = if program == "printf" { 1 } else { words.len() };
                let is_inert = |word: &Word| word.as_ref().is_some_and(|it| !it.starts_with("-v"));
                words[1..].iter().take(options).all(is_inert)
            }
            Some(program) => !RESERVED.contains(&program) && !program.contains('='),
            None => false,
        };
        self.script.commands.push(words);
    }

    fn is_understood(&self, node: Node<'_>, children: &[Node<'_>]) -> bool {
        let source = self.source(node);
        let before = node.start_byte().checked_sub(1).and_then(|at| self.text.get(at));
        let kinds = || children.iter().map(Node::kind);
        match node.kind() {
            kind if !node.is_named() => OPERATORS.contains(&kind) && source == kind.as_bytes(),
            "word" => {
                // `{name}>file` assigns to `name`.
                let assigns = source.ends_with(b"}")
                    && matches!(self.text.get(node.end_byte()), Some(b'<' | b'>'));
                let is_comment =
                    source.starts_with(b"#") && before.is_none_or(|it| b" \t\n;&|()".contains(it));
                lacks(source, b" \t$`'\"<>()|&;")
                    && !(source.contains(&b'\n') || assigns || is_comment)
            }
            "file_descriptor" => matches!(source, [b'0'..=b'9']),
            "number" | "variable_name" => {
                source.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            }
            "special_variable_name" => source.len() == 1,
            "raw_string" => source.iter().filter(|&&byte| byte == b'\'').count() == 2,
            "string_content" => lacks(source, b"$`\""),
            "string" => !kinds().any(|kind| kind == "$" || kind == "comment"),
            "comment" => {
                before.is_none_or(|byte| b" \t\n".contains(byte)) && source.starts_with(b"#")
            }
            "simple_expansion" | "expansion" => {
                let mut names = children.iter().filter(|child| child.is_named());
                children.len() == 2 + usize::from(node.kind() == "expansion")
                    && names.next().is_some_and(|name| name.kind().ends_with("variable_name"))
            }
            // Bash finds the closing backtick first, and unescapes what lies between.
            "command_substitution" => match source {
                [b'`', inner @ .., b'`'] => !inner.iter().any(|byte| b"`\\'\"#\n".contains(byte)),
                _ => source.starts_with(b"$(") && !source.starts_with(b"$(("),
            },
            "file_redirect" => {
                let operator = children.iter().position(|child| !child.is_named());
                match operator.map(|at| &children[at..]) {
                    Some(&[operator, target]) => match self.source(target) {
                        [b'0'..=b'2'] => [">&", "<&"].contains(&operator.kind()),
                        target => target == b"/dev/null",
                    },
                    _ => false,
                }
            }
            "compound_statement" => matches!(source, [b'{', b' ' | b'\t' | b'\n', ..]),
            "subshell" => !source.starts_with(b"(("),
            "command" | "concatenation" => !kinds().any(|kind| ["$", "subshell"].contains(&kind)),
            kind => STRUCTURE.contains(&kind),
        }
    }

    /// Whether bash reads what lies between the children as the grammar did.
    fn fill(&self, node: Node<'_>, children: &[Node<'_>]) -> bool {
        let edges = children.first().zip(children.last()).map(|(first, last)| {
            [node.start_byte()..first.start_byte(), last.end_byte()..node.end_byte()]
        });
        let is_empty = node.kind() == "program" && children.is_empty();
        let mut edges = edges.into_iter().flatten().chain(is_empty.then(|| node.byte_range()));
        edges.all(|edge| self.text.get(edge).is_some_and(is_blank))
            && children.windows(2).all(|pair| {
                let gap = self.text.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or(b"?");
                match node.kind() {
                    "command" => {
                        is_space(gap) || (gap.is_empty() && pair[1].kind() == "file_redirect")
                    }
                    "negated_command" => is_space(gap),
                    "file_redirect" | "redirected_statement" => gap.is_empty() || is_space(gap),
                    "concatenation" | "simple_expansion" | "expansion" => gap.is_empty(),
                    "string" => is_blank(gap),
                    _ => is_blank(gap) || is_space(gap),
                }
            })
    }
}

//! Makes the copy that a command reads in place of a dotenv file, or of one like it.

use std::path::Path;
use std::sync::Arc;

use stockade_policy::redact::{Known, redact};
use stockade_policy::secret_names::Syntax;

use crate::Scope;
use crate::git::{Tracked, Tracking};

const MAX_BYTES: u64 = 256 << 10;

const EXAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

pub(crate) fn copy_of(
    scope: &Scope,
    (path, syntax): (&Path, Syntax),
    tracking: &mut Tracking,
) -> Option<Arc<[u8]>> {
    let content = stockade_fs::read(path, MAX_BYTES).ok()?;
    let copy = |example| {
        Some(redact(&content, syntax, Known { example, placeholders: &scope.placeholders })?.text)
    };
    let plain = copy("")?;
    let (own, has_any) =
        (path.file_name()?.to_str()?, plain.contains(stockade_policy::redact::PLACEHOLDER));
    let mut names = vec![own, ".env"];
    names.dedup();
    let examples = names
        .iter()
        .flat_map(|name| EXAMPLE_ENDINGS.map(|end| path.with_file_name([name, end].concat())));
    let example = examples.filter(|_| has_any && syntax == Syntax::Dotenv).find_map(|path| {
        Some((String::from_utf8(stockade_fs::read(&path, MAX_BYTES).ok()?).ok()?, path))
    });
    let fuller = example.as_ref().and_then(|(text, path)| {
        copy(text).filter(|fuller| *fuller != plain && tracking.state(path) == Tracked::Unchanged)
    });
    Some(fuller.unwrap_or(plain).into_bytes().into())
}

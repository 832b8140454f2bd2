//! The ignore files that apply in a folder.

use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// A later one overrides an earlier one.
const FILES: [&str; 3] = [".gitignore", ".ignore", ".rgignore"];
const REPOSITORY_FILE: &str = ".git/info/exclude";
pub const MAX_BYTES: u64 = 1 << 20;

/// Those of the nearest folder that has any, and then those above it.
#[derive(Clone, Default)]
pub struct Ignores(Option<Arc<(Gitignore, Ignores)>>);

impl Ignores {
    /// Adds those of a folder, which `has` some names. `global` is the user's own list.
    pub fn enter(
        &self,
        folder: &Path,
        global: &[u8],
        has: impl Fn(&str) -> bool,
        read: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Self {
        let is_repository = has(".git");
        // As in git, a repository owes nothing to the one that it lies in.
        let above = if is_repository { Self::default() } else { self.clone() };
        let own = is_repository.then_some(REPOSITORY_FILE);
        let own = own.into_iter().chain(FILES.into_iter().filter(|name| has(name)));
        let mut builder = None;
        for content in
            is_repository.then(|| global.to_vec()).into_iter().chain(own.filter_map(read))
        {
            let builder = builder.get_or_insert_with(|| GitignoreBuilder::new(folder));
            for line in String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').lines() {
                // Git passes over a line that is no pattern too.
                let _ = builder.add_line(None, line);
            }
        }
        match builder.and_then(|it| it.build().ok()).filter(|rules| !rules.is_empty()) {
            Some(rules) => Self(Some(Arc::new((rules, above)))),
            None => above,
        }
    }

    pub fn has(&self, real: &Path, is_folder: bool) -> bool {
        let levels = std::iter::successors(self.0.as_deref(), |(_, above)| above.0.as_deref());
        let mut verdicts = levels.map(|(rules, _)| rules.matched(real, is_folder));
        verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }
}

//! Judges a fork's changes by the real tree's policy. The fork's commands may have had other grants.

use std::io;
use std::path::Path;

use stockade_fs::{Content, FileKind, aliases};
use stockade_guard::Guard;
use stockade_history::MergeRules;
use stockade_policy::Policy;
use stockade_policy::files::Effect;

pub struct RealTree<'a> {
    pub policy: &'a Policy,
    pub guard: &'a Guard,
}

impl RealTree<'_> {
    /// The rule that keeps every command from writing there.
    fn closes(&self, path: &Path) -> Option<String> {
        let (plan, rule) = (self.guard.plan(), self.policy.files.rule_for(path));
        let closed = rule.filter(|(_, rule)| rule.effect != Effect::Write);
        let closed = closed.map(|(_, rule)| rule.reason.to_string());
        // A fork tells names apart that the real tree may not.
        let closed =
            closed.or_else(|| (!aliases::is_stored(path)).then(|| aliases::AMBIGUOUS.into()));
        closed.or_else(|| plan.denied_by(path)).or_else(|| plan.read_only_by(path))
    }
}

impl MergeRules for RealTree<'_> {
    fn refuses(&self, path: &Path, kind: Option<FileKind>) -> Option<String> {
        let plan = self.guard.plan();
        let is_redirected = kind == Some(FileKind::Symlink) && !plan.is_unrelated(path)
            || kind != Some(FileKind::Folder) && path.is_symlink() && !plan.is_unrelated(path);
        let protected = || {
            let rule =
                plan.would_protect(path).filter(|_| !self.policy.files.is_granted(path, true));
            let rule =
                rule.or(is_redirected.then(|| "protected files are read from there".into()))?;
            Some(format!("{rule}; --allow-write for this path applies it"))
        };
        self.closes(path).or_else(protected)
    }

    fn refuses_in_repository(
        &self,
        (git_folder, rest): (&Path, &Path),
        is_regular: bool,
        content: &dyn Fn() -> io::Result<Option<Content>>,
    ) -> Option<String> {
        if rest.as_os_str().is_empty() {
            let is_free = self.guard.may_become_work_tree(git_folder.parent()?);
            return self
                .closes(git_folder)
                .or((!is_free).then(|| "git would run the hooks beside it".into()));
        }
        let unsound =
            || self.guard.refuses_in_new_repository((git_folder, rest), is_regular, content);
        self.closes(&git_folder.join(rest)).or_else(|| unsound().map(Into::into))
    }

    fn is_ignored(&self, path: &Path) -> bool {
        self.guard.is_ignored(path)
    }
}

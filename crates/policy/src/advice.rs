//! What a person can do about a refusal: the `stockade allow` line, and whether to ask them.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::decision::{CREDENTIALS_NOTE, Decision, Denial, shell_words};
use crate::files::READ_ONLY_KEY;
use crate::settings::{GrantKind, Target};

/// How the rules that a user wrote to refuse something begin.
const USERS_DENIES: &[&str] = &["--deny", "files.hide", READ_ONLY_KEY];

impl Denial {
    /// The shell line that remembers the grant, such as `stockade allow read /srv/data`. `None` if
    /// there is no grant, or if it is an option of one run, as `--mode` is.
    pub fn allow_line(&self) -> Option<String> {
        allow_line(self.grant.as_deref()?)
    }

    /// Tells a model what its user can type, if anything.
    #[doc(hidden)]
    pub fn advice_for_model(&self) -> Option<String> {
        self.allow_line().map(|line| format!("the user can run: {line}"))
    }

    /// Whether a question may offer the grant. It may not where that would lift the user's own
    /// deny or expose a credential store: a quick yes must not undo those.
    pub fn may_be_offered(&self) -> bool {
        self.allow_line().is_some()
            && !self.rule.contains(CREDENTIALS_NOTE)
            && !USERS_DENIES.iter().any(|start| self.rule.starts_with(start))
    }
}

impl Decision {
    /// The shell line that remembers the grant, as [`Denial::allow_line`] gives it.
    pub fn allow_line(&self) -> Option<String> {
        allow_line(self.grant.as_deref()?)
    }
}

fn allow_line(mut grant: &[String]) -> Option<String> {
    let mut lines = Vec::new();
    while let Some((flag, rest)) = grant.split_first() {
        let kind = GrantKind::of_flag(flag)?;
        let (target, rest) = rest.split_at_checked(usize::from(kind.target != Target::Nothing))?;
        let words = ["stockade", "allow", kind.word].into_iter();
        lines.push(shell_words(words.chain(target.iter().map(String::as_str))));
        grant = rest;
    }
    (!lines.is_empty()).then(|| lines.join(" && "))
}

/// The fields, and `allow`, which follows from the grant.
impl Serialize for Denial {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { operation, target, rule, grant, evidence } = self;
        let mut fields = serializer.serialize_struct("Denial", 6)?;
        fields.serialize_field("operation", operation)?;
        fields.serialize_field("target", target)?;
        fields.serialize_field("rule", rule)?;
        fields.serialize_field("grant", grant)?;
        fields.serialize_field("allow", &self.allow_line())?;
        fields.serialize_field("evidence", evidence)?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::Operation;

    #[test]
    fn line_names_each_kind_and_keeps_its_target_one_word() {
        for (grant, line) in [
            (&["--allow-read", "/a b/it's"][..], Some(r"stockade allow read '/a b/it'\''s'")),
            (&["--ssh-agent"], Some("stockade allow ssh-agent")),
            (
                &["--ssh-agent", "--allow-host", "@github"],
                Some("stockade allow ssh-agent && stockade allow host @github"),
            ),
            (&["--mode", "workspace-write"], None),
            (&["--allow-read"], None),
        ] {
            let grant = Some(grant.iter().map(ToString::to_string).collect());
            let denial = Denial::observed(Operation::Read, "", "", grant);
            assert_eq!(denial.allow_line().as_deref(), line);
            assert_eq!(denial.may_be_offered(), line.is_some());
        }
    }
}

//! The `filesystem` settings, and the files among the `credentials`.

use std::path::Path;

use serde::Deserialize;

use super::Draft;
use super::network::MASK_DETAILS;
use super::path_entry::{PathEntry, PathReader};
use super::section::Section;
use crate::error::{Invalid, refuse};
use crate::host::within;
use crate::settings::Mode;

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a path, or {\"path\", \"literal\": true}"
)]
enum RawPath {
    Text(String),
    Marked { path: String, literal: bool },
}

/// The settings' lists of paths.
#[derive(Default)]
pub struct FileLists {
    pub reads: Vec<PathEntry>,
    pub writes: Vec<PathEntry>,
    /// Unreadable, but for what is among `reads`.
    pub hidden: Vec<PathEntry>,
    /// Unreadable in any case.
    pub denied: Vec<PathEntry>,
    pub read_only: Vec<PathEntry>,
}

impl FileLists {
    /// Relative paths start at `root`. Where that is not the `project`, people often mean the
    /// project all the same, so a restriction starts at both.
    pub fn take(
        draft: &mut Draft,
        reader: &PathReader<'_>,
        (root, project): (&Path, &Path),
        mut section: Section,
        credentials: Vec<Section>,
    ) -> Result<Self, Invalid> {
        let mut list = |key: &str, starts: &[&Path]| -> Result<Vec<PathEntry>, Invalid> {
            let typed = section.take::<Vec<RawPath>>(key)?;
            let pairs = typed.iter().flat_map(|typed| starts.iter().map(move |from| (typed, from)));
            let entries = pairs.map(|(typed, from)| match typed {
                RawPath::Marked { path, literal: true } => reader.literal(path, from),
                RawPath::Marked { path, .. } | RawPath::Text(path) => reader.entry(path, from),
            });
            let entries = entries.collect::<Result<_, _>>();
            entries.map_err(|cause| Invalid(format!("{}: {cause}", section.name(key))))
        };
        let mut lists = Self {
            reads: list("allowRead", &[root])?,
            writes: list("allowWrite", &[root])?,
            hidden: list("denyRead", &[root, project])?,
            read_only: list("denyWrite", &[root, project])?,
            denied: Vec::new(),
        };
        for mut entry in credentials {
            let path: String = entry.take("path")?;
            if entry.take::<String>("mode")? == "mask" {
                draft.warnings.push(format!("{path:?} is hidden instead of masked"));
            }
            lists.denied.extend([reader.entry(&path, root)?, reader.entry(&path, project)?]);
            entry.finish(MASK_DETAILS)?;
        }
        draft.keep_closed(&mut section)?;
        draft.leave_out(&mut section, &["allowGitConfig", "disabled"]);
        // It says which files of settings count, and only one is imported.
        section.finish(&["allowManagedReadPathsOnly"]).map(|()| lists)
    }

    pub fn import(self, draft: &mut Draft, workspace: &Path) -> Result<(), Invalid> {
        let Self { mut reads, mut writes, hidden, denied, read_only } = self;
        for grants in [&mut reads, &mut writes] {
            for glob in grants.extract_if(.., |grant| grant.is_glob) {
                draft
                    .warnings
                    .push(format!("{:?} is left out: a grant can't be a glob", glob.text));
            }
        }
        let is_in_hidden = hidden.iter().any(|deny| deny.holds(workspace));
        import_write_rules(draft, (workspace, is_in_hidden), &writes, &read_only);
        for read in &reads {
            draft.add("files", "read", &*read.text);
        }
        let grants: Vec<_> = reads.iter().chain(&writes).collect();
        let is_allowed = |deny: &&PathEntry| {
            reads.iter().any(|read| deny.holds(&read.real) && read.holds(&deny.real))
        };
        for deny in hidden.iter().filter(|deny| !is_allowed(deny)) {
            import_read_deny(draft, workspace, deny, &grants)?;
        }
        for deny in &denied {
            if deny.holds(workspace) {
                refuse!("the deny of {:?} hides the workspace; narrow it, or remove it", deny.text);
            }
            draft.add_restriction("deny", deny);
        }
        draft.warnings.push(
            "only the workspace, system folders and toolchains can be read; add others to files.read"
                .into(),
        );
        Ok(())
    }
}

/// Nothing is writable unless it is listed, and a deny beats any allow.
fn import_write_rules(
    draft: &mut Draft,
    (workspace, is_in_hidden): (&Path, bool),
    writes: &[PathEntry],
    read_only: &[PathEntry],
) {
    let is_writable = |path: &Path| {
        writes.iter().any(|write| write.holds(path))
            && !read_only.iter().any(|deny| deny.holds(path))
    };
    let mode = if is_writable(workspace) { Mode::WorkspaceWrite } else { Mode::ReadOnly };
    if mode == Mode::ReadOnly {
        draft
            .warnings
            .push("the mode is read-only, since no write to the workspace is allowed".into());
    }
    draft.policy.insert("mode".into(), mode.to_string().into());
    // The mode covers the workspace, but doesn't reach through a hidden folder above it.
    for write in writes.iter().filter(|write| write.real != workspace || is_in_hidden) {
        let key =
            if is_writable(&write.real) && write.real != workspace { "write" } else { "read" };
        draft.add("files", key, &*write.text);
    }
    for deny in read_only {
        draft.add_restriction("read_only", deny);
    }
}

/// An allow beats a deny around it. A deny inside an allow stands.
fn import_read_deny(
    draft: &mut Draft,
    workspace: &Path,
    deny: &PathEntry,
    grants: &[&PathEntry],
) -> Result<(), Invalid> {
    let inside: Vec<_> = grants
        .iter()
        .filter(|grant| within(&grant.real, &deny.real) && grant.real != deny.real)
        .collect();
    if deny.holds(workspace) && !inside.iter().any(|grant| grant.holds(workspace)) {
        refuse!(
            "filesystem.denyRead {:?} hides the workspace; add the workspace to allowRead",
            deny.text
        );
    }
    if let Some(grant) = inside.first().filter(|_| deny.is_glob) {
        draft.warnings.push(format!(
            "the glob {:?} hides what it matches even in {:?}",
            deny.text, grant.text
        ));
    }
    let key = if deny.is_glob || inside.is_empty() { "deny" } else { "hide" };
    draft.add_restriction(key, deny);
    Ok(())
}

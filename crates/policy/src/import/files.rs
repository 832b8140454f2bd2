//! The `filesystem` settings, and the files among the `credentials`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Draft;
use super::network::MASK_DETAILS;
use super::section::Section;
use crate::error::{Invalid, refuse};
use crate::files::places::Places;
use crate::host::{Host, within};
use crate::settings::Mode;

/// Braces are plain text there.
const GLOB_MARKS: [char; 3] = ['*', '?', '['];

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

/// One entry of a list.
struct PathEntry {
    /// Its spelling in the policy. It is never relative, so the policy can be saved anywhere.
    text: String,
    /// Its real path or, for a glob, that of the folder where matching starts.
    real: PathBuf,
    is_glob: bool,
}

impl PathEntry {
    fn new(host: &dyn Host, places: &Places, typed: RawPath) -> Result<Self, Invalid> {
        let (text, is_literal) = match &typed {
            RawPath::Text(text) if text == "/**" => ("/", true),
            RawPath::Text(text) => (text.strip_suffix("/**").unwrap_or(text), false),
            RawPath::Marked { path, literal } => (path.as_str(), *literal),
        };
        if text.is_empty() {
            refuse!("a path is empty");
        }
        let expand = |path: &Path| {
            places.user.expand(path, &places.current).components().collect::<PathBuf>()
        };
        let path = Path::new(text);
        let is_glob =
            !is_literal && text.contains(GLOB_MARKS) && host.locate(&expand(path)).kind.is_none();
        let is_plain =
            |part: &&std::ffi::OsStr| !is_glob || !part.to_string_lossy().contains(GLOB_MARKS);
        let start = expand(&path.iter().take_while(is_plain).collect::<PathBuf>());
        let spelled = if path.starts_with("~") { path.to_owned() } else { expand(path) };
        let Some(spelled) = spelled.to_str() else { refuse!("{spelled:?} is not UTF-8") };
        let is_special = |text: &str| text.contains(['{', '}', '\\']);
        if is_glob && (is_special(spelled) || start.to_string_lossy().contains(GLOB_MARKS)) {
            refuse!("the glob {spelled:?} would match other paths here; list them instead");
        }
        Ok(Self { text: spelled.into(), real: host.locate(&start).real, is_glob })
    }

    fn holds(&self, path: &Path) -> bool {
        !self.is_glob && within(path, &self.real)
    }
}

pub fn import(
    draft: &mut Draft,
    host: &dyn Host,
    places: &Places,
    mut section: Section,
    credentials: Vec<Section>,
) -> Result<(), Invalid> {
    let mut list = |key: &str| -> Result<Vec<PathEntry>, Invalid> {
        let entries = section.take::<Vec<RawPath>>(key)?.into_iter();
        let entries = entries.map(|typed| PathEntry::new(host, places, typed));
        entries
            .collect::<Result<_, _>>()
            .map_err(|cause| Invalid(format!("filesystem.{key}: {cause}")))
    };
    let (mut reads, mut writes) = (list("allowRead")?, list("allowWrite")?);
    let (hidden, read_only) = (list("denyRead")?, list("denyWrite")?);
    for grants in [&mut reads, &mut writes] {
        for glob in grants.extract_if(.., |grant| grant.is_glob) {
            draft.warnings.push(format!("{:?} is left out: a grant can't be a glob", glob.text));
        }
    }
    import_write_rules(draft, &places.workspace, &writes, &read_only)?;
    for read in &reads {
        draft.add("files", "read", &*read.text);
    }
    let grants: Vec<_> = reads.iter().chain(&writes).collect();
    for deny in hidden
        .iter()
        .filter(|deny| !reads.iter().any(|read| deny.holds(&read.real) && read.holds(&deny.real)))
    {
        import_read_deny(draft, &places.workspace, deny, &grants)?;
    }
    for mut entry in credentials {
        let file = PathEntry::new(host, places, RawPath::Text(entry.take("path")?))?;
        if entry.take::<String>("mode")? == "mask" {
            draft.warnings.push(format!("{:?} is hidden instead of masked", file.text));
        }
        draft.add("files", "deny", file.text);
        entry.finish(MASK_DETAILS)?;
    }
    draft.warnings.push(
        "only the workspace, system folders and toolchains can be read; add others to files.read"
            .into(),
    );
    draft.keep_closed(&mut section)?;
    draft.leave_out(&mut section, &["allowGitConfig", "disabled"]);
    section.finish(&[])
}

/// Nothing is writable unless it is listed, and a deny beats any allow.
fn import_write_rules(
    draft: &mut Draft,
    workspace: &Path,
    writes: &[PathEntry],
    read_only: &[PathEntry],
) -> Result<(), Invalid> {
    let is_writable = |path: &Path| {
        writes.iter().any(|write| write.holds(path))
            && !read_only.iter().any(|deny| deny.holds(path))
    };
    let mode = if is_writable(workspace) { Mode::WorkspaceWrite } else { Mode::ReadOnly };
    draft.policy.insert("mode".into(), mode.to_string().into());
    for write in writes {
        // The mode covers the workspace, but doesn't reach through a hidden folder above it.
        let key =
            if is_writable(&write.real) && write.real != workspace { "write" } else { "read" };
        draft.add("files", key, &*write.text);
    }
    for deny in read_only {
        let meets = |write: &PathEntry| write.holds(&deny.real) || within(&write.real, &deny.real);
        if !deny.is_glob {
            draft.add("files", "read_only", &*deny.text);
        } else if writes.iter().any(meets) {
            refuse!(
                "filesystem.denyWrite {:?} can't be kept: only a path can be read-only, not a glob; list the paths",
                deny.text
            );
        }
    }
    Ok(())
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
    draft.add("files", key, &*deny.text);
    Ok(())
}

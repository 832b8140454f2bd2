//! The rules for paths, from the policy's table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use stockade_policy::files::{Effect, KeyRule, system};
use stockade_policy::protected_paths::{PROTECTED, match_at};
use stockade_policy::secret_names::DEPENDENCY_FOLDERS;
use stockade_policy::{Kind, Mode, Policy, within};

use super::text::{Profile, all, any, filter, literal, subpath};
use super::{ProfileContext, glob};

/// A clone is a copy, so it is a way to read.
const READ: &str = "file-read* file-clone process-exec*";
/// A hard link gives a file a second path, under another rule.
const WRITE: &str = "file-write* file-link";
const SOCKETS: &str = "network-bind network-inbound network-outbound";

/// Programs `stat` their stdio, and every folder on the way to a path, so that is never refused.
/// A rule for one operation may outrank a wildcard wherever it stands. Last, it does so for sure.
pub const CLOSING: &str = "(allow file-read-metadata file-test-existence)\n";

const TERMINALS: &str = r#"; The loader lists the root folder.
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow pseudo-tty)
; The kernel gives this extension to whoever made the terminal.
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"#;

const SIDE_DOORS: &str = r#"; TIOCSTI would type into the user's shell. Before macOS 15 it has no name.
(deny file-ioctl (ioctl-command 2147578994))
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open for reading.
(deny system-fcntl (fcntl-command 80 110))
"#;

/// What a command may do under one path.
#[derive(Clone, Copy, Default)]
struct Rights {
    read: bool,
    write: bool,
    sockets: bool,
}

type Table<'a> = BTreeMap<&'a Path, Rights>;

pub fn rules(
    policy: &Policy,
    own: &ProfileContext<'_>,
    allows: &mut Profile,
    denies: &mut Profile,
) {
    let mut table: Table<'_> =
        policy.files.rules().map(|(path, rule)| (path, rights(policy, &rule.effect))).collect();
    let everything = Rights { read: true, write: true, sockets: true };
    // A session's home has links into the host's merged folders, and may be only to read.
    let session = policy.files.lasting.iter().filter(|it| it.has_home).map(|it| &*it.root);
    let readable = session.chain(policy.files.merged_folders());
    table.extend(readable.map(|folder| (folder, rights(policy, &Effect::Read))));
    table.extend(own.folders.iter().map(|folder| (folder.as_path(), everything)));
    let kept = policy.files.placeholders.state_rules.iter();
    table.extend(kept.map(|(path, effect)| (path.as_path(), rights(policy, effect))));
    table.retain(|path, _| !system::is_virtual(path));
    let devices = devices(policy, own);

    type Right = fn(&Rights) -> bool;
    let classes: [(&str, Right); 3] =
        [(READ, |it| it.read), (WRITE, |it| it.write), (SOCKETS, |it| it.sockets)];
    for (operations, has) in classes {
        let (opened, closed) = edges(&table, has);
        // A grant of `/` brings no devices along.
        let is_whole = |path: &&Path| path.parent().is_none();
        let shown =
            opened.iter().map(|path| all([subpath(path)], is_whole(path).then(|| subpath("/dev"))));
        allows.rule(&format!("allow {operations}"), shown);
        // Seatbelt bounds a profile's size, and a plain file needs no rule for sockets.
        let is_file = |path: &Path| {
            policy.files.rule_for(path).is_some_and(|(_, rule)| rule.kind == Some(Kind::File))
        };
        let hidden =
            closed.iter().filter(|path| operations != SOCKETS || !is_file(path)).map(|path| {
                all([subpath(path)], opened.iter().filter(|inner| within(inner, path)).map(subpath))
            });
        denies.rule(&format!("deny {operations}"), hidden);
    }
    allows.rule("allow file-read* file-write-data file-ioctl", devices);
    allows.fixed(TERMINALS);

    let own_folders = || own.folders.iter().map(subpath);
    let denied = globs(policy, &policy.files.deny_globs).into_iter();
    denies.rule(&format!("deny {READ} {WRITE}"), denied.map(|glob| all([glob], own_folders())));
    let spared = || own_folders().chain([filter("regex", r"/\.git(modules|/.*)\.lock$")]);
    let read_only = globs(policy, &policy.files.read_only_globs).into_iter();
    denies.rule(&format!("deny {WRITE}"), read_only.map(|glob| all([glob], spared())));
    denies.rule(&format!("deny {READ} {WRITE}"), keys(&policy.files.keys, own));
    denies.rule(&format!("deny {WRITE}"), protected(policy, own));
    denies.rule(
        "deny file-write-unlink file-write-create",
        pins(policy, &table, own).into_iter().map(literal),
    );
    denies.rule("deny file-clone", folders_with_secrets(policy, &table, own));
    denies.fixed(SIDE_DOORS);
}

/// Nothing can be put in a path's place, so a substitute's path is simply out of reach.
fn rights(policy: &Policy, effect: &Effect) -> Rights {
    let none = Rights::default();
    match effect {
        // The survey hides the host's sockets, and full access has no survey.
        Effect::Write => {
            Rights { read: true, write: true, sockets: policy.mode != Mode::FullAccess }
        }
        Effect::Read | Effect::Protected | Effect::Layered => Rights { read: true, ..none },
        Effect::Socket => Rights { sockets: true, ..none },
        _ => none,
    }
}

/// The paths at which a right begins, and those at which it ends.
fn edges<'a>(table: &Table<'a>, has: fn(&Rights) -> bool) -> (Vec<&'a Path>, Vec<&'a Path>) {
    let above = |path: &Path| path.parent().is_some_and(|parent| has(&rights_at(table, parent)));
    let changes = table.iter().filter(|(path, rights)| has(rights) != above(path));
    changes.map(|(path, _)| *path).partition(|path| has(&table[path]))
}

fn rights_at(table: &Table<'_>, path: &Path) -> Rights {
    path.ancestors().find_map(|above| table.get(above)).copied().unwrap_or_default()
}

fn devices(policy: &Policy, own: &ProfileContext<'_>) -> Vec<String> {
    let usual =
        system::DEVICES.iter().chain(&["/dev/ptmx", "/dev/dtracehelper", "/dev/autofs_nowait"]);
    let granted = policy.files.rules().filter(|(_, rule)| rule.effect == Effect::Device);
    let named = usual.map(Path::new).chain(own.terminal).map(literal);
    named.chain(granted.map(|(path, _)| subpath(path))).collect()
}

/// A rule stays with its path, so no folder above a rule may move.
fn pins<'a>(policy: &'a Policy, table: &Table<'_>, own: &ProfileContext<'a>) -> BTreeSet<&'a Path> {
    let existing =
        policy.files.rules().filter(|(_, rule)| rule.kind.is_some()).map(|(path, _)| path);
    let kept = policy.files.placeholders.state_rules.iter().map(|(path, _)| path);
    let pinned = policy.files.pins.keys().chain(own.folders).chain(kept).map(AsRef::as_ref);
    let paths = existing.chain(pinned).filter(|path| !system::is_virtual(path));
    paths.flat_map(Path::ancestors).filter(|path| rights_at(table, path).write).collect()
}

/// A folder is cloned whole, with its hidden files. No other is refused where that can be told,
/// since Bun copies instead only after errors that no profile can give on every version of macOS.
fn folders_with_secrets(
    policy: &Policy,
    table: &Table<'_>,
    own: &ProfileContext<'_>,
) -> Vec<String> {
    let workspace = policy.files.deny_globs.is_empty().then_some(&policy.places.workspace);
    let known = Vec::from_iter(own.folders.iter().chain(workspace));
    let hidden = edges(table, |it| it.read).1.into_iter();
    let above = BTreeSet::from_iter(hidden.flat_map(|path| path.ancestors().skip(1)));
    let above = above.into_iter().filter(|path| known.iter().any(|folder| within(path, folder)));
    let unknown = all(["(vnode-type DIRECTORY)".into()], known.iter().map(subpath));
    [unknown].into_iter().chain(above.map(literal)).collect()
}

/// The survey has made rules of the matches that exist. These hold for the ones to come.
fn globs(policy: &Policy, globs: &[String]) -> Vec<String> {
    let files = &policy.files;
    let granted = files.grants.iter().filter(|grant| grant.rule.kind == Some(Kind::Folder));
    let others = granted.map(|grant| &grant.path).chain(&files.deny_folders);
    let searched: BTreeSet<_> = others.chain([&policy.places.workspace]).collect();
    let regex =
        |parts: &[&[u8]]| filter("regex", [b"^", &parts.concat()[..], glob::AND_BELOW].concat());
    let mut filters = Vec::new();
    for typed in globs {
        let typed = typed.trim_end_matches('/');
        let typed = typed.strip_suffix("/**").unwrap_or(typed);
        let at_any_depth =
            typed.strip_prefix("/**/").or((!typed.starts_with('/')).then_some(typed));
        let Some(name) = at_any_depth else {
            filters.push(regex(&[&glob::matching(typed.as_bytes())]));
            continue;
        };
        let name = glob::matching(name.as_bytes());
        filters.extend(searched.iter().map(|folder| {
            let folder = folder.as_os_str().as_encoded_bytes();
            let folder = glob::exactly(folder.strip_suffix(b"/").unwrap_or(folder));
            regex(&[&folder, glob::FOLDERS, b"/", &name])
        }));
    }
    filters
}

/// The protected files that exist have rules. This holds for the listed names that are yet to come,
/// but not in installed dependencies, nor under a grant of one of them.
fn protected(policy: &Policy, own: &ProfileContext<'_>) -> Option<String> {
    let listed = PROTECTED.chunks(16).map(|entries| {
        let patterns = entries.iter().map(|(path, _)| glob::matching(path.as_bytes()));
        one_of(patterns.collect(), glob::AND_BELOW)
    });
    let installed = DEPENDENCY_FOLDERS.iter().map(|run| glob::exactly(run.join("/").as_bytes()));
    let is_listed = |path: &&Path| {
        let names = Vec::from_iter(path.iter().map(|name| name.as_encoded_bytes()));
        (0..names.len()).any(|at| match_at(&names[at..]).is_some())
    };
    let lifted = policy.files.grants.iter().filter(|grant| grant.rule.effect == Effect::Write);
    let lifted =
        lifted.map(|grant| &*grant.path).chain([&*policy.places.workspace]).filter(is_listed);
    let spared = lifted.map(subpath).chain(own.folders.iter().map(subpath));
    (policy.mode == Mode::WorkspaceWrite)
        .then(|| all([any(listed)], spared.chain([one_of(installed.collect(), b"/")])))
}

/// Matches a slash, any of `patterns`, and then `end`.
fn one_of(patterns: Vec<Vec<u8>>, end: &[u8]) -> String {
    filter("regex", [b"/(", &patterns.join(&b'|')[..], b")", end].concat())
}

/// The bundles are exceptions of this one rule, so one in a denied place stays denied.
fn keys(rule: &KeyRule, own: &ProfileContext<'_>) -> Option<String> {
    let exact = |names: &[&str]| names.iter().map(|name| glob::exactly(name.as_bytes())).collect();
    let bundles =
        [one_of(exact(KeyRule::BUNDLES), b"$"), one_of(exact(KeyRule::BUNDLE_FOLDERS), b"/")];
    let spared = rule.spared.iter().chain(own.folders).map(subpath);
    let wanted = [filter("regex", r"\.[pP][eE][mM]$"), any(rule.folders.iter().map(subpath))];
    (!rule.folders.is_empty()).then(|| all(wanted, bundles.into_iter().chain(spared)))
}

//! The settings that a command may change.
//!
//! None of them names a program or a file, redirects traffic, switches off a safety check, shortens
//! how long lost work is kept, or changes how the repository is stored.

use Value::{Lasting, NewUrl, OneOf, RemoteName, Text, Word, WorkTree};

/// What the value of a safe key must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// Anything: git only stores or shows it.
    Text,
    /// One line that can't be taken for an option.
    Word,
    /// One of these.
    OneOf(&'static [&'static str]),
    /// One of these, and the key can't be removed, because its default is not safe.
    Lasting(&'static [&'static str]),
    /// A plain URL, where there was none.
    NewUrl,
    /// The name of a configured remote, or `.`.
    RemoteName,
    /// A work tree that points back at this git folder.
    WorkTree,
}

/// A section, with `.*` if it has a subsection, a kind of value, and names or `*` for all of them.
type Row = (&'static str, Value, &'static str);

const BOOLEAN: Value = OneOf(&["true", "yes", "on", "1", "false", "no", "off", "0"]);
const ON: Value = Lasting(&["true", "yes", "on", "1"]);
/// Without `interactive`, which would open an editor in a pull that a script runs.
const REBASE: Value = OneOf(&["true", "yes", "on", "1", "false", "no", "off", "0", "merges"]);

/// Kept in any repository.
#[rustfmt::skip]
const INERT: &[Row] = &[
    // Identity and signing. The key and the signing program stay the user's.
    ("user", Text, "name email"),
    ("user", BOOLEAN, "useconfigonly"),
    ("author", Text, "name email"),
    ("committer", Text, "name email"),
    ("commit", BOOLEAN, "gpgsign"),
    ("tag", BOOLEAN, "gpgsign forcesignannotated"),

    // Branches, with the notes that `gh` and editors keep on them.
    ("branch", Word, "autosetupmerge autosetuprebase"),
    ("branch.*", RemoteName, "remote pushremote"),
    ("branch.*", REBASE, "rebase"),
    ("branch.*", Text, "description"),
    ("branch.*", Word, "merge gh-merge-base vscode-merge-base github-pr-base-branch \
        github-pr-owner-number gk-merge-base gk-merge-target gk-last-accessed gk-last-modified"),
    // Other options can name a strategy, which is a program, or a file.
    ("branch.*", OneOf(&["--ff", "--no-ff", "--ff-only", "--no-edit"]), "mergeoptions"),
    ("checkout", RemoteName, "defaultremote"),
    ("init", Word, "defaultbranch"),
    ("worktree", BOOLEAN, "guessremote"),

    // Remotes. `fetch.all` is left out because it would contact one that a command added.
    ("remote.*", NewUrl, "url"),
    ("remote.*", Word, "fetch followremotehead"),
    ("remote.*", BOOLEAN, "prune skipdefaultupdate skipfetchall github-pr-remote"),
    ("remote.*", OneOf(&["--tags", "--no-tags"]), "tagopt"),
    ("fetch", Word, "followremotehead negotiationalgorithm output parallel prune \
        recursesubmodules unpacklimit writecommitgraph"),
    ("pull", Word, "autostash ff"),
    ("pull", REBASE, "rebase"),
    // Any other strategy is a `git-merge-<name>` program.
    ("pull", OneOf(&["ort", "recursive", "resolve"]), "twohead"),
    ("push", Word, "autosetupremote gpgsign negotiate usebitmaps"),
    // The other modes push more branches, or to a branch of another name.
    ("push", OneOf(&["simple", "current", "nothing"]), "default"),
    ("http", Word, "keepalivecount keepaliveidle keepaliveinterval lowspeedlimit lowspeedtime \
        maxrequests maxretries maxretrytime minsessions postbuffer retryafter version"),

    // Submodules. `submodule.recurse` is left out because it makes a push push them too.
    ("submodule", Word, "active fetchjobs"),
    ("submodule.*", NewUrl, "url"),
    ("submodule.*", Word, "active branch fetchrecursesubmodules shallow"),
    // Any other value starts with `!` and is a command.
    ("submodule.*", OneOf(&["checkout", "rebase", "merge", "none"]), "update"),
    ("core", WorkTree, "worktree"),

    // The work tree.
    ("core", Word, "autocrlf eol filemode longpaths safecrlf sparsecheckout sparsecheckoutcone"),
    ("core", Text, "whitespace"),
    ("checkout", Word, "guess thresholdforparallelism workers"),
    ("sparse", BOOLEAN, "expectfilesoutsideofpatterns"),
    // Harmless because a new `config.worktree` is checked like any config file.
    ("extensions", Word, "worktreeconfig"),

    // Committing, merging and rebasing.
    ("add", BOOLEAN, "ignoreerrors"),
    ("am", BOOLEAN, "keepcr messageid threeway"),
    ("apply", Word, "ignorewhitespace whitespace"),
    ("commit", Word, "cleanup status verbose"),
    ("interactive", BOOLEAN, "singlekey"),
    ("mailinfo", BOOLEAN, "scissors"),
    ("merge", Word, "autostash branchdesc conflictstyle defaulttoupstream directoryrenames ff log \
        renamelimit renames renormalize stat suppressdest verbosity"),
    // Not `merge.tool` or `diff.tool`: git runs them as a script's path.
    ("mergetool", BOOLEAN, "hideresolved keepbackup keeptemporaries prompt writetotemp"),
    ("difftool", BOOLEAN, "prompt trustexitcode"),
    ("notes", Word, "displayref mergestrategy rewritemode rewriteref"),
    ("notes.*", Word, "amend mergestrategy rebase"),
    // Not `instructionFormat`, nor a `pretty.*` that it could name: they can add `exec` lines.
    ("rebase", Word, "abbreviatecommands autosquash autostash backend forkpoint maxlabellength \
        rebasemerges reschedulefailedexec stat updaterefs"),
    // Free values of these would shape a rebase's instructions too.
    ("core", OneOf(&["#", ";", "%", "auto"]), "commentchar"),
    ("i18n", OneOf(&["utf-8", "utf8"]), "commitencoding logoutputencoding"),
    ("rerere", BOOLEAN, "autoupdate enabled"),
    ("revert", BOOLEAN, "reference"),
    ("stash", BOOLEAN, "index showincludeuntracked showpatch showstat"),
    ("trailer", Word, "ifexists ifmissing separators where"),
    ("trailer.*", Word, "ifexists ifmissing key where"),

    // What git shows.
    ("advice", BOOLEAN, "*"),
    ("color", Word, "*"),
    ("color.*", Word, "*"),
    ("column", Word, "*"),
    // Any other value is a command.
    ("pager", BOOLEAN, "*"),
    ("blame", Word, "blankboundary coloring date markignoredlines markunblamablelines showemail \
        showroot"),
    // The one path that is kept, and only by the name that forges also read.
    ("blame", OneOf(&[".git-blame-ignore-revs"]), "ignorerevsfile"),
    ("core", Word, "abbrev quotepath"),
    ("diff", Word, "algorithm autorefreshindex colormoved colormovedws context dirstat \
        indentheuristic interhunkcontext mnemonicprefix noprefix relative renamelimit renames \
        statgraphwidth statnamewidth submodule suppressblankempty wordregex wserrorhighlight"),
    ("diff.*", Word, "algorithm wordregex xfuncname"),
    ("format", Word, "commitlistformat coverfromdescription coverletter encodeemailheaders \
        filenamemaxlength forceinbodyfrom from mboxrd noprefix numbered pretty signature signoff \
        subjectprefix thread useautobase"),
    ("grep", Word, "column extendedregexp fallbacktonoindex fullname linenumber patterntype threads"),
    // Any other value runs git's guess without asking.
    ("help", OneOf(&["0", "false", "never", "prompt", "show"]), "autocorrect"),
    ("log", Word, "abbrevcommit date decorate diffmerges excludedecoration follow graphcolors \
        graphindent initialdecorationset mailmap showroot showsignature"),
    ("status", Word, "aheadbehind branch comparebranches displaycommentprefix relativepaths \
        renamelimit renames short showstash submodulesummary"),
    // With `no`, `git worktree remove` deletes untracked files without a warning.
    ("status", OneOf(&["normal", "all"]), "showuntrackedfiles"),
    // These often start with `-`.
    ("branch", Text, "sort"),
    ("tag", Text, "sort"),
    ("versionsort", Text, "suffix prereleasesuffix"),

    // Speed and housekeeping. Single tasks are left out because `prefetch` contacts every remote.
    ("maintenance", Word, "auto autodetach strategy"),
    ("maintenance.*", Word, "auto batchsize splitfactor"),
    ("commitgraph", Word, "changedpaths changedpathsversion generationversion maxnewfilters \
        readchangedpaths"),
    ("core", Word, "bigfilethreshold commitgraph compression configlocktimeout \
        deltabasecachelimit filesreflocktimeout loosecompression multipackindex packedgitlimit \
        packedgitwindowsize packedrefstimeout preloadindex untrackedcache"),
    ("fastimport", Word, "unpacklimit"),
    ("gc", Word, "aggressivedepth aggressivewindow auto autodetach autopacklimit bigpackthreshold \
        cruftpacks maxcruftsize packrefs writecommitgraph"),
    ("index", Word, "recordendofindexentries recordoffsettable sparse threads"),
    ("pack", Word, "allowpackreuse compression deltacachelimit deltacachesize depth packsizelimit \
        readreverseindex threads usebitmapboundarytraversal usebitmaps usepathwalk usesparse \
        window windowmemory writebitmaphashcache writebitmaplookuptable writereverseindex"),
    ("repack", Word, "cruftdepth cruftthreads cruftwindow cruftwindowmemory usedeltabaseoffset \
        writebitmaps"),

    // Checks that can be switched on, but not off.
    ("clean", ON, "requireforce"),
    ("core", ON, "logallrefupdates protecthfs protectntfs"),
    ("fetch", ON, "fsckobjects"),
    ("merge", ON, "verifysignatures"),
    ("push", ON, "useforceifincludes"),
    ("receive", ON, "denydeletes denynonfastforwards fsckobjects"),
    ("transfer", ON, "fsckobjects"),

    // A first `git fetch --filter` raises it. By itself it turns on no extension.
    ("core", Lasting(&["1"]), "repositoryformatversion"),

    // Git LFS, which writes `repositoryformatversion`, `access` and `locksverify` by itself.
    ("lfs", Word, "activitytimeout basictransfersonly concurrenttransfers dialtimeout \
        fetchexclude fetchinclude fetchrecentalways fetchrecentcommitsdays fetchrecentrefsdays \
        fetchrecentremoterefs forceprogress keepalive largefilewarning lockignoredfiles \
        locksverify pathfiltercachesize repositoryformatversion setlockablereadonly tlstimeout"),
    ("lfs.*", OneOf(&["basic", "negotiate", "none"]), "access"),
    ("lfs.*", Word, "activitytimeout batchsize contenttype httpdownloadencoding locksverify \
        maxretries maxretrydelay maxretrytime maxverifies"),
];

/// Kept only for a remote that the command added: on the user's they would change what a push does.
const INERT_IN_NEW_REMOTE: &[Row] = &[("remote.*", Word, "push mirror")];

/// Kept only for the user's remotes: git and `gh` contact such a remote without being told to.
const INERT_IN_USERS_REMOTE: &[Row] = &[
    // Without it, git could not get the objects that a partial clone lacks.
    ("remote.*", ON, "promisor"),
    ("remote.*", Word, "partialclonefilter"),
    // Any other value names another repository.
    ("remote.*", OneOf(&["base"]), "gh-resolved"),
];

/// Kept only in a repository that a command made: what `init` and `clone` write.
#[rustfmt::skip]
const INERT_IN_NEW_REPOSITORY: &[Row] = &[
    ("core", Word, "bare ignorecase logallrefupdates precomposeunicode repositoryformatversion \
        sharedrepository symlinks"),
    ("extensions", Word, "objectformat relativeworktrees"),
    ("extensions", OneOf(&["files", "reftable"]), "refstorage"),
    ("receive", Word, "denynonfastforwards"),
    ("remote.*", Word, "partialclonefilter promisor"),
    ("remote.*", OneOf(&["base"]), "gh-resolved"),
];

/// What the command made itself, where a key is being set.
#[derive(Clone, Copy, Debug)]
pub struct CreatedByCommand {
    /// The whole repository.
    pub repository: bool,
    /// The remote that the key belongs to.
    pub remote: bool,
}

/// What `key` may be set to, or `None` if it is not safe.
pub fn safe_value(key: &str, made: CreatedByCommand) -> Option<Value> {
    let (section, name) = key.rsplit_once('.')?;
    let new_repository = if made.repository { INERT_IN_NEW_REPOSITORY } else { &[] };
    let remote = if made.remote { INERT_IN_NEW_REMOTE } else { INERT_IN_USERS_REMOTE };
    // A new repository's rows come first, because some of them accept more values.
    let mut rows = [new_repository, remote, INERT].into_iter().flatten();
    rows.find(|(listed, _, names)| {
        *listed == section && (*names == "*" || names.split(' ').any(|listed| listed == name))
    })
    .map(|(_, value, _)| *value)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const NOTHING: CreatedByCommand = CreatedByCommand { repository: false, remote: false };
    const REMOTE: CreatedByCommand = CreatedByCommand { repository: false, remote: true };
    const REPOSITORY: CreatedByCommand = CreatedByCommand { repository: true, remote: true };

    #[test]
    fn each_key_is_listed_once_and_in_lower_case() {
        for rows in [INERT, INERT_IN_NEW_REMOTE, INERT_IN_USERS_REMOTE, INERT_IN_NEW_REPOSITORY] {
            let mut seen = BTreeSet::new();
            for (section, _, names) in rows {
                for name in names.split(' ') {
                    let key = format!("{section}.{name}");
                    assert!(!name.is_empty() && key == key.to_lowercase(), "{key}");
                    assert!(seen.insert(key), "{section}.{name}");
                }
            }
        }
    }

    #[test]
    fn everyday_settings_are_safe() {
        let keys = "pull.rebase push.autosetupremote core.autocrlf commit.gpgsign rerere.enabled \
            color.ui color.*.meta advice.detachedhead maintenance.strategy lfs.*.access \
            lfs.*.locksverify";
        for key in keys.split(' ') {
            assert!(safe_value(key, NOTHING).is_some(), "{key}");
        }
    }

    #[test]
    fn programs_files_destinations_and_checks_are_never_safe() {
        let keys = "alias.st core.pager core.fsmonitor core.hookspath core.commentstring \
            merge.tool diff.*.textconv filter.*.clean hook.*.command trailer.*.cmd lfs.*.path \
            rebase.instructionformat pretty.mine include.path commit.template core.excludesfile \
            format.suffix user.signingkey trace2.eventtarget lfs.storage lfs.url http.proxy \
            http.sslverify http.*.sslverify url.*.insteadof remote.pushdefault remote.*.pushurl \
            push.followtags submodule.recurse fetch.all safe.directory protocol.allow \
            fsck.skiplist gc.pruneexpire extensions.partialclone advice.*.x color";
        for key in keys.split(' ') {
            for made in [NOTHING, REMOTE, REPOSITORY] {
                assert_eq!(safe_value(key, made), None, "{key}");
            }
        }
    }

    #[test]
    fn keys_that_can_name_a_program_take_only_listed_values() {
        let keys = "pager.log pull.twohead branch.*.mergeoptions submodule.*.update \
            help.autocorrect core.commentchar";
        for key in keys.split(' ') {
            assert!(matches!(safe_value(key, REPOSITORY), Some(OneOf(_))), "{key}");
        }
    }

    #[test]
    fn some_keys_depend_on_what_the_command_made() {
        for (key, expected) in [
            ("remote.*.mirror", [None, Some(Word), Some(Word)]),
            ("remote.*.promisor", [Some(ON), None, Some(Word)]),
            ("core.bare", [None, None, Some(Word)]),
            ("core.logallrefupdates", [Some(ON), Some(ON), Some(Word)]),
        ] {
            assert_eq!(
                [NOTHING, REMOTE, REPOSITORY].map(|made| safe_value(key, made)),
                expected,
                "{key}"
            );
        }
    }
}

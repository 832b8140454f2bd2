//! Decides what an undo changes, what conflicts, and what it can't do. It changes no file.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use stockade_fs::{Context, Result, Stamp, TEMPORARY, as_path};

use super::links::{self, Origin};
use super::{git, writers};
use crate::node::{Edit, Node, NodeKind};
use crate::paths::{self, Name, Unlocking};
use crate::tool_folders::{Role, git_folder_of, present_role, summed_under};
use crate::{Reason, Secrets, Span, Summary};

/// A file with one of these extensions can hold another.
const ARCHIVES: &str = "7z age br bz2 enc gpg gz lz lz4 lzma rar tar tbz2 tgz txz xz z zip zst";

/// What to do at one path.
pub(crate) struct UndoAction {
    pub now: Option<Node>,
    pub wanted: Option<Node>,
    /// Where a wanted file comes from.
    pub origin: Origin,
    /// Why what is there now would be gone for good.
    pub loss: Option<Reason>,
    /// The mtime for a wanted file, if not the one that an undo would choose.
    pub modified: Option<u64>,
}

#[derive(Default)]
pub(crate) struct RevertPlan {
    pub actions: BTreeMap<Name, UndoAction>,
    pub conflicts: BTreeSet<Name>,
    /// What others did at those paths.
    pub foreign: Vec<Edit>,
    /// What can't be put back.
    pub missing: BTreeMap<Name, Reason>,
    /// What else stays as it is.
    pub left: BTreeMap<Name, Reason>,
    /// Pairs of paths of which both are reverted, or neither.
    pairs: Vec<(Name, Name)>,
}

struct RevertPlanner<'a> {
    span: &'a Span,
    secrets: &'a Secrets,
    plan: RevertPlan,
    unlocking: Unlocking,
}

impl UndoAction {
    pub fn new(now: Option<Node>, wanted: Option<Node>) -> Self {
        Self { now, wanted, origin: Origin::Copy, loss: None, modified: None }
    }

    pub fn has_folder(&self) -> bool {
        self.now.as_ref().is_some_and(Node::is_folder)
    }

    pub fn wants_folder(&self) -> bool {
        self.wanted.as_ref().is_some_and(Node::is_folder)
    }
}

/// The entries that are below `folder`.
pub(crate) fn below<'a, T>(
    map: &'a BTreeMap<Name, T>,
    folder: &[u8],
) -> impl Iterator<Item = (&'a Name, &'a T)> + use<'a, T> {
    // `0` is the byte after `/`.
    map.range([folder, b"/"].concat()..[folder, b"0"].concat())
}

impl RevertPlan {
    /// Without `force`, the actions leave the conflicts as they are.
    pub fn new(
        span: &Span,
        selection: &[Name],
        secrets: &Secrets,
        (force, is_running): (bool, bool),
    ) -> Result<Self> {
        let (plan, unlocking) = Default::default();
        let mut planner = RevertPlanner { span, secrets, plan, unlocking };
        let edits = selected(span, selection);
        for edit in &edits {
            planner.revert(edit)?;
        }
        planner.check_writers(is_running)?;
        for edit in git::check_new_refs(span, &mut planner.plan, &edits) {
            planner.conflict(&edit.path, None, None);
        }
        planner.clear_folders()?;
        planner.restore_parents()?;
        git::spare_objects_in_use(span, &mut planner.plan);
        links::choose_origins(span, &mut planner.plan);
        planner.check_losses();
        planner.leave_out(force);
        planner.plan.foreign.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        Ok(planner.plan)
    }

    pub fn summary(&self) -> Summary {
        let edit = |(path, action): (&Name, &UndoAction)| {
            let mut now = action.now.clone();
            if let Some((content, reason)) =
                now.as_mut().and_then(Node::content_mut).zip(action.loss)
            {
                content.saved = Err(reason);
            }
            Edit::new(path.clone(), now, action.wanted.clone(), 0)
        };
        Summary::of(Vec::from_iter(self.actions.iter().map(edit)).iter(), false)
    }
}

/// A file that was moved to a selected path goes back too.
fn selected<'a>(span: &'a Span, selection: &[Name]) -> Vec<&'a Edit> {
    let is_selected = |edit: &Edit| {
        selection.is_empty() || selection.iter().any(|it| paths::is_within(&edit.path, it))
    };
    let destinations = span.changed().filter(|edit| !selection.is_empty() && is_selected(edit));
    let destinations = BTreeSet::from_iter(
        destinations
            .filter_map(|it| it.after.as_ref().filter(|it| it.is_file()))
            .map(|it| it.stamp.identity()),
    );
    let is_origin = |edit: &Edit| {
        edit.after.is_none()
            && edit.before.as_ref().is_some_and(|it| destinations.contains(&it.stamp.identity()))
    };
    span.changed().filter(|edit| is_selected(edit) || is_origin(edit)).collect()
}

impl RevertPlanner<'_> {
    fn look(&mut self, name: &[u8]) -> Result<Option<Node>> {
        let path = self.span.absolute(name);
        self.unlocking.retry(&path, || Node::look_confined(&path)).doing("look at", &path)
    }

    /// Whether nobody would miss what is there.
    fn is_disposable(&self, name: &[u8], now: Option<&Node>) -> bool {
        now.is_some_and(|node| node.kind == NodeKind::Special)
            || paths::last(name).starts_with(TEMPORARY.as_bytes())
            || present_role(self.span.workspace(), name, now.is_some_and(Node::is_folder))
                == Some(Role::Cache)
    }

    fn conflict(&mut self, name: &[u8], result: Option<&Node>, now: Option<&Node>) {
        if self.plan.conflicts.insert(name.into()) && result.or(now).is_some() {
            self.plan.foreign.push(Edit::new(name.into(), result.cloned(), now.cloned(), 0));
        }
    }

    fn revert(&mut self, edit: &Edit) -> Result<()> {
        let (name, contents) = (&edit.path, &self.span.contents);
        let now = self.look(name)?;
        let (mut before, mut after) = (edit.before.clone(), edit.after.clone());
        // An earlier version kept no attributes.
        if let Some(now) = now.as_ref().filter(|_| self.span.is_scanned()) {
            let nodes = before.iter_mut().chain(&mut after);
            let unknown = nodes.filter(|it| it.stamp.born == 0 && it.attributes.is_empty());
            unknown.for_each(|node| node.attributes.clone_from(&now.attributes));
        }
        if contents.is_as_before(name, before.as_ref(), now.as_ref()) {
            return Ok(());
        }
        let is_expected = contents.is_alike(name, after.as_ref(), now.as_ref());
        if (edit.is_mixed || !is_expected) && !self.is_disposable(name, now.as_ref()) {
            let result = if is_expected { &before } else { &after };
            self.conflict(name, result.as_ref(), now.as_ref());
        }
        self.plan.actions.insert(name.clone(), UndoAction::new(now, before));
        Ok(())
    }

    /// A file that is being written has a state that is not in it yet, and so has a database with a
    /// log. A run that goes on may be the writer, and then only a database would come to harm.
    fn check_writers(&mut self, is_running: bool) -> Result<()> {
        let files = self.plan.actions.iter().filter_map(|(name, action)| {
            let now = action.now.clone().filter(Node::is_file)?;
            let holds_same = |it: &Node| it.stamp.version() == now.stamp.version();
            (!action.wanted.as_ref().is_some_and(holds_same)).then(|| (name.clone(), now))
        });
        for (name, now) in Vec::from_iter(files) {
            let path = self.span.absolute(&name);
            let is_database = writers::is_database(&now, &path);
            if self.is_disposable(&name, Some(&now)) || is_running && !is_database {
                continue;
            }
            if writers::has_writer(&now, &path) {
                // It would write its own idea of the database over the restored one.
                self.plan.missing.extend(is_database.then(|| (name.clone(), Reason::Open)));
                self.conflict(&name, None, None);
            }
            for log in writers::logs_of(&name).into_iter().filter(|_| is_database) {
                if !self.plan.actions.contains_key(&log) {
                    let Some(found) = self.look(&log)?.filter(Node::is_file) else { continue };
                    if found.stamp.size > 0 && !log.ends_with(b"-shm") {
                        self.conflict(&log, None, Some(&found));
                    }
                    self.plan.actions.insert(log.clone(), UndoAction::new(Some(found), None));
                }
                self.plan.pairs.push((name.clone(), log));
            }
        }
        Ok(())
    }

    /// A folder that must go takes along what others have put in it.
    fn clear_folders(&mut self) -> Result<()> {
        let actions = self.plan.actions.iter();
        let to_remove = actions.filter(|(_, it)| it.has_folder() && !it.wants_folder());
        let mut to_remove = Vec::from_iter(to_remove.map(|(name, _)| name.clone()));
        while let Some(folder) = to_remove.pop() {
            let path = self.span.absolute(&folder);
            let entries = self.unlocking.retry(&path.join("entry"), || stockade_fs::list(&path));
            for (entry, _) in entries.doing("list", &path)? {
                let name = paths::join(&folder, entry.as_encoded_bytes());
                if self.plan.actions.contains_key(&name) {
                    continue;
                }
                if git::is_shared_folder(&self.plan, &folder) {
                    self.plan.actions.remove(&folder);
                    break;
                }
                let now = self.look(&name)?;
                if !self.is_disposable(&name, now.as_ref()) {
                    self.conflict(&name, None, now.as_ref());
                }
                to_remove.extend(now.as_ref().filter(|it| it.is_folder()).map(|_| name.clone()));
                self.plan.actions.insert(name, UndoAction::new(now, None));
            }
        }
        Ok(())
    }

    /// What comes back needs real folders above it. A symlink in their place is never followed.
    fn restore_parents(&mut self) -> Result<()> {
        let actions = self.plan.actions.iter();
        let returning = actions.filter(|(_, it)| it.wanted.is_some() && it.now.is_none());
        let mut parents = BTreeSet::from_iter(
            returning.filter_map(|(name, _)| paths::above(name).next_back().map(Name::from)),
        );
        while let Some(folder) = parents.pop_last() {
            let action = self.plan.actions.get(&folder);
            if action.is_some_and(UndoAction::wants_folder) {
                continue;
            }
            let now = self.look(&folder)?;
            if now.as_ref().is_some_and(Node::is_folder) {
                continue;
            }
            // The runs removed it, and only a part of them is reverted.
            let own =
                self.span.edit(&folder).and_then(|it| it.before.clone()).filter(Node::is_folder);
            if now.is_some()
                || own.is_none() && !self.is_disposable(&paths::join(&folder, b"entry"), None)
            {
                self.conflict(&folder, None, now.as_ref());
            }
            parents.extend(paths::above(&folder).next_back().map(Name::from));
            self.plan
                .actions
                .insert(folder, UndoAction::new(now, Some(own.unwrap_or_else(plain_folder))));
        }
        Ok(())
    }

    /// A secret can't be stored, so it is removed only if it is known to be the runs' own.
    fn check_losses(&mut self) {
        let RevertPlan { actions, conflicts, missing, left, .. } = &mut self.plan;
        let origins = BTreeSet::from_iter(
            actions.values().filter_map(|action| action.origin.name().cloned()),
        );
        for (name, action) in actions
            .iter_mut()
            .filter(|(name, action)| !origins.contains(*name) && action.origin != Origin::Same)
        {
            let now = action.now.as_ref().filter(|node| node.is_file());
            action.loss = now.and_then(|now| self.secrets.forbid(self.span.workspace(), name, now));
            if let Some(reason) =
                action.loss.filter(|_| conflicts.contains(name) || self.span.is_scanned())
            {
                let is_needed = conflicts.contains(name) || action.wanted.is_some();
                (if is_needed { &mut *missing } else { &mut *left }).insert(name.clone(), reason);
            }
        }
        let lost = missing
            .iter()
            .filter(|(name, _)| actions.get(*name).is_some_and(|it| it.wanted.is_some()));
        let lost = BTreeSet::from_iter(lost.map(|(name, _)| stem(name)));
        for (name, action) in actions.iter().filter(|_| !lost.is_empty()) {
            let is_new = action.wanted.is_none() && action.now.as_ref().is_some_and(Node::is_file);
            if is_new && !origins.contains(name) && (is_archive(name) || lost.contains(stem(name)))
            {
                left.entry(name.clone()).or_insert(Reason::OnlyCopy);
            }
        }
    }

    /// Drops the actions that can't be made, and those that make no sense without them.
    fn leave_out(&mut self, force: bool) {
        let RevertPlan { actions, conflicts, missing, left, pairs, .. } = &mut self.plan;
        let unforced = conflicts.iter().filter(|it| !force && !missing.contains_key(*it));
        left.extend(unforced.map(|it| (it.clone(), Reason::Conflict)));
        for (name, action) in actions.iter() {
            let origin = action.origin.name().filter(|it| actions.contains_key(*it));
            pairs.extend(origin.map(|origin| (name.clone(), origin.clone())));
        }
        // What is done to a file in place shows under each of its names.
        let mut firsts = HashMap::new();
        for (name, now) in actions
            .iter()
            .filter_map(|(name, it)| Some((name, it.now.as_ref().filter(|it| it.links > 1)?)))
        {
            let first: &Name = firsts.entry(now.stamp.inode).or_insert(name);
            pairs.push((name.clone(), first.clone()));
        }
        let mut partners = HashMap::<Name, Vec<Name>>::new();
        for (one, other) in std::mem::take(pairs) {
            partners.entry(one.clone()).or_default().push(other.clone());
            partners.entry(other).or_default().push(one);
        }
        let mut staying = Vec::from_iter(
            missing.iter().chain(&*left).map(|(name, reason)| (name.clone(), *reason)),
        );
        let mut units = BTreeSet::new();
        while let Some((name, reason)) = staying.pop() {
            if reason == Reason::Packed {
                let unit =
                    summed_under(&name, false).filter(|unit| units.insert(Name::from(*unit)));
                let rest = unit.into_iter().flat_map(|unit| below(actions, unit));
                staying.extend(rest.map(|it| (it.0.clone(), reason)));
            }
            let Some(action) = actions.remove(&name) else { continue };
            let mut others = partners.remove(&name).unwrap_or_default();
            let is_planned = |it: &&Name| actions.contains_key(*it) && !missing.contains_key(*it);
            left.extend(others.iter().filter(is_planned).map(|it| (it.clone(), reason)));
            // Half a repository or half an installation would be broken.
            let is_unit = git_folder_of(&name).is_some()
                || present_role(self.span.workspace(), &name, false) == Some(Role::Dependencies);
            if let Some(unit) =
                summed_under(&name, false).filter(|_| is_unit && reason != Reason::InUse)
                && units.insert(Name::from(unit))
            {
                others.extend(below(actions, unit).map(|it| it.0.clone()));
            }
            let parent = paths::above(&name).next_back().filter(|_| action.now.is_some());
            let is_removed = |it: &&[u8]| actions.get(*it).is_some_and(|it| !it.wants_folder());
            others.extend(parent.filter(is_removed).map(Name::from));
            if !action.has_folder() {
                others.extend(below(actions, &name).map(|it| it.0.clone()));
            }
            staying.extend(others.into_iter().map(|it| (it, reason)));
        }
    }
}

/// A file's name without its extensions, which a converted or compressed copy keeps.
fn stem(path: &[u8]) -> &[u8] {
    let name = paths::last(path);
    let dot = name.iter().skip(1).position(|&byte| byte == b'.');
    dot.map_or(name, |at| &name[..=at])
}

fn is_archive(path: &[u8]) -> bool {
    let extension = as_path(path).extension().unwrap_or_default();
    ARCHIVES.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

fn plain_folder() -> Node {
    let owner = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    Node {
        kind: NodeKind::Folder,
        mode: 0o755,
        owner,
        links: 1,
        stamp: Stamp::default(),
        attributes: Vec::new(),
    }
}

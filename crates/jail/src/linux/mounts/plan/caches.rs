//! Package caches: the host's files below, this workspace's layer above.
//!
//! An overlay is slow to mount, so one over the whole home folder serves every cache in it. It
//! stays outside the command's root; only the caches are bound from it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::path::Path;

use stockade_policy::files::{Effect, Files};
use stockade_policy::{Kind, Policy, within};

use super::{Compiler, LAYERS, Options, READ_ONLY, Step, WRITABLE};
use crate::Error;
use crate::error::Doing;
use crate::linux::mounts::cache_folder::Item;
use crate::linux::mounts::layer::Layer;
use crate::linux::sys::c_string;

/// Without `volatile`, unmounting would sync the host's whole file system.
const KEPT: Options = &[(c"userxattr", None), (c"volatile", None)];
const IN_MEMORY: Options = &[(c"userxattr", None)];

const OWN_FOLDER: &str = "cache-folder";

impl Compiler<'_> {
    /// Mounts the overlays, and returns where each cache is to be bound from.
    pub(super) fn overlays<'p>(
        &mut self,
        policy: &'p Policy,
        layer: Option<&Layer>,
    ) -> Result<HashMap<&'p Path, CString>, Error> {
        let home = policy.places.user.homes.first().map_or(Path::new("/"), |home| home);
        let (mut sources, mut from_home, mut one_by_one) = (HashMap::new(), Vec::new(), Vec::new());
        self.plan.command_steps.push(Step::Folder { path: LAYERS.into(), mode: 0o755 });
        let caches = policy.files.rules().filter(|(_, rule)| rule.effect == Effect::Layered);
        for (index, (path, rule)) in caches.enumerate() {
            let at = c_string(format!("layers/{index}"))?;
            if rule.kind.is_none() {
                // The host has nothing to lay it over. Until a command has made it, it is no more
                // than a private folder, which saves most runs a dozen mounts.
                match layer
                    .filter(|_| !self.is_in_host_folder(path))
                    .map(|layer| layer.existing(path))
                {
                    Some(Some(upper)) => drop(sources.insert(path, c_string(upper)?)),
                    Some(None) => self.plan.unmade_caches.push(path.to_owned()),
                    None => {}
                }
                continue;
            }
            self.plan.command_steps.push(Step::Folder { path: at.clone(), mode: 0o755 });
            let alone = alone(path, &at, index, layer)?;
            match path.strip_prefix(home) {
                Ok(rest) if layer.is_some() && within(path, home) => {
                    let from = c_string(Path::new("layers/home").join(rest))?;
                    from_home.push(Step::Bind { from, to: at.clone(), attributes: WRITABLE });
                    one_by_one.push(alone);
                }
                _ => self.plan.command_steps.push(alone),
            }
            sources.insert(path, at);
        }
        if let Some(layer) = layer.filter(|_| !from_home.is_empty()) {
            let to = CString::from(c"layers/home");
            self.plan.command_steps.push(Step::Folder { path: to.clone(), mode: 0o755 });
            from_home.insert(0, overlay(home, to, layer, "home")?);
            // The kernel refuses a lower folder that has mounts under it.
            self.plan.command_steps.push(Step::FirstOf(vec![from_home, one_by_one]));
        }
        Ok(sources)
    }
}

/// Where the user's cache folder is to be bound from. It gets a mount point for each rule in it.
pub(super) fn own_folder<'p>(
    files: &'p Files,
    layer: &Layer,
) -> Result<Option<(&'p Path, CString)>, Error> {
    let Some(top) = files.kept_cache_folder() else { return Ok(None) };
    let is_on_top = |path: &Path| {
        path != top && path.parent().and_then(|it| files.rule_for(it)).is_some_and(|it| it.0 == top)
    };
    let points = files.rules().filter(|it| is_on_top(it.0)).filter_map(|(path, rule)| {
        Some((
            path,
            match (&rule.effect, rule.kind) {
                (Effect::Secret | Effect::Denied, _) => return None,
                (Effect::Generated(text), _) => Item::File(text.clone()),
                (_, Some(Kind::Folder)) => Item::Folder,
                (_, kind) => kind.and(Some(Item::File([].into())))?,
            },
        ))
    });
    let links = files.links.iter().filter(|it| is_on_top(it.0));
    let mut items = BTreeMap::new();
    for (path, item) in
        points.chain(links.map(|(link, target)| (&**link, Item::Link(target.clone()))))
    {
        items.extend(
            path.ancestors().skip(1).take_while(|it| *it != top).map(|it| (it, Item::Folder)),
        );
        items.insert(path, item);
    }
    let own = layer.upper(Path::new(OWN_FOLDER))?;
    for (path, item) in items {
        item.put(&own.join(path.strip_prefix(top).unwrap_or(path)))
            .doing("prepare the cache folder")?;
    }
    Ok(Some((top, c_string(own)?)))
}

fn overlay(lower: &Path, to: CString, layer: &Layer, name: &str) -> Result<Step, Error> {
    let (upper, work) = (c_string(layer.upper(lower)?)?, c_string(layer.work(name)?)?);
    Ok(Step::Overlay { lower: c_string(lower)?, upper, work, options: KEPT, to })
}

/// One cache's own overlay. Not every file system can hold an upper folder (a container's can't);
/// then writes last for this run. With no overlays at all, the cache is read-only.
fn alone(path: &Path, at: &CString, index: usize, layer: Option<&Layer>) -> Result<Step, Error> {
    let kept =
        layer.map(|layer| overlay(path, at.clone(), layer, &index.to_string())).transpose()?;
    let (upper, work) =
        (c_string(format!("layers/{index}-upper"))?, c_string(format!("layers/{index}-work"))?);
    let in_memory = vec![
        Step::Folder { path: upper.clone(), mode: 0o755 },
        Step::Folder { path: work.clone(), mode: 0o700 },
        Step::Overlay { lower: c_string(path)?, upper, work, options: IN_MEMORY, to: at.clone() },
    ];
    let read_only =
        vec![Step::Bind { from: c_string(path)?, to: at.clone(), attributes: READ_ONLY }];
    Ok(Step::FirstOf(
        kept.map(|step| vec![step]).into_iter().chain([in_memory, read_only]).collect(),
    ))
}

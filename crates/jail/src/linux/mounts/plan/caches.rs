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
use crate::linux::mounts::cache_copy::CacheCopy;
use crate::linux::mounts::cache_folder::Item;
use crate::linux::mounts::layer::{LayerStep, upper_path, work_path};
use crate::linux::sys::c_string;

/// Without `volatile`, unmounting would sync the host's whole file system.
const KEPT: Options = &[(c"userxattr", None), (c"volatile", None)];
const IN_MEMORY: Options = &[(c"userxattr", None)];

const OWN_FOLDER: &str = "cache-folder";
const COPIES: &str = "cache-copies";

impl Compiler<'_> {
    /// Mounts the overlays, and returns where each cache is to be bound from.
    pub(super) fn overlays<'p>(
        &mut self,
        policy: &'p Policy,
    ) -> Result<HashMap<&'p Path, CString>, Error> {
        let layer = self.host.layer.as_deref();
        let for_overlays = layer.filter(|_| !self.host.layer_refuses_overlay);
        let fits_in_memory = !self.host.memory_refuses_overlay;
        let home = policy.places.user.homes.first().map_or(Path::new("/"), |home| home);
        let (mut sources, mut from_home, mut one_by_one) = (HashMap::new(), Vec::new(), Vec::new());
        self.plan.command_steps.push(Step::Folder { path: LAYERS.into(), mode: 0o755 });
        let caches = policy.files.rules().filter(|(_, rule)| rule.effect == Effect::Layered);
        for (index, (path, rule)) in caches.enumerate() {
            let at = c_string(format!("layers/{index}"))?;
            if rule.kind.is_none() {
                // The host has nothing to lay it over. Until a command has made it, it is no more
                // than a private folder, which saves most runs a dozen mounts.
                match layer.filter(|_| !self.is_in_host_folder(path)) {
                    Some(layer) if self.host.layer_only_caches.contains(path) => {
                        sources.insert(path, c_string(upper_path(layer, path))?);
                    }
                    Some(_) => self.plan.unmade_caches.push(path.to_owned()),
                    None => {}
                }
                continue;
            }
            if let Some(layer) = layer.filter(|_| for_overlays.is_none() && !fits_in_memory) {
                sources.insert(path, self.copy(&policy.files, path, layer)?);
                continue;
            }
            self.plan.command_steps.push(Step::Folder { path: at.clone(), mode: 0o755 });
            let kept =
                for_overlays.map(|it| self.overlay(path, at.clone(), it, &index.to_string()));
            let alone = alone(path, &at, kept.transpose()?, fits_in_memory.then_some(index))?;
            match path.strip_prefix(home) {
                Ok(rest) if for_overlays.is_some() && within(path, home) => {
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
            from_home.insert(0, self.overlay(home, to, layer, "home")?);
            // The kernel refuses a lower folder that has mounts under it.
            self.plan.command_steps.push(Step::FirstOf(vec![from_home, one_by_one]));
        }
        Ok(sources)
    }

    /// Where the user's cache folder is to be bound from. It gets a mount point for each rule in it.
    pub(super) fn own_cache_folder<'p>(
        &mut self,
        files: &'p Files,
    ) -> Result<Option<(&'p Path, CString)>, Error> {
        let Some((top, layer)) = files.kept_cache_folder().zip(self.host.layer.as_deref()) else {
            return Ok(None);
        };
        let is_on_top = |path: &Path| {
            path != top
                && path.parent().and_then(|it| files.rule_for(it)).is_some_and(|it| it.0 == top)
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
        let own = upper_path(layer, Path::new(OWN_FOLDER));
        let put = |(path, item): (&Path, _)| {
            LayerStep::Put(own.join(path.strip_prefix(top).unwrap_or(path)), item)
        };
        self.plan.layer_steps.push(LayerStep::Upper(own.clone()));
        self.plan.layer_steps.extend(items.into_iter().map(put));
        Ok(Some((top, c_string(own)?)))
    }

    /// Where the layer's own copy of a cache is to be bound from.
    fn copy(&mut self, files: &Files, cache: &Path, layer: &Path) -> Result<CString, Error> {
        let to =
            upper_path(layer, Path::new(COPIES)).join(cache.strip_prefix("/").unwrap_or(cache));
        let hidden = files.rules().filter(|it| within(it.0, cache) && !it.1.effect.shows_host());
        let hidden = hidden.map(|it| it.0.to_owned()).collect();
        let copy = CacheCopy { cache: cache.into(), hidden, staged: work_path(layer, COPIES) };
        self.plan.layer_steps.push(LayerStep::Copy(to.clone(), copy));
        c_string(to)
    }

    fn overlay(
        &mut self,
        lower: &Path,
        to: CString,
        layer: &Path,
        name: &str,
    ) -> Result<Step, Error> {
        let paths = (upper_path(layer, lower), work_path(layer, name));
        let (upper, work) = (c_string(&paths.0)?, c_string(&paths.1)?);
        self.plan.layer_steps.extend([LayerStep::Upper(paths.0), LayerStep::Work(paths.1)]);
        Ok(Step::Overlay { lower: c_string(lower)?, upper, work, options: KEPT, to })
    }
}

/// One cache's own overlay. Not every file system can hold an upper folder (a container's can't);
/// then writes last for this run. With no overlays at all, the cache is read-only.
fn alone(
    path: &Path,
    at: &CString,
    kept: Option<Step>,
    index_in_memory: Option<usize>,
) -> Result<Step, Error> {
    let mut choices = Vec::from_iter(kept.map(|step| vec![step]));
    if let Some(index) = index_in_memory {
        let (upper, work) =
            (c_string(format!("layers/{index}-upper"))?, c_string(format!("layers/{index}-work"))?);
        choices.push(vec![
            Step::Folder { path: upper.clone(), mode: 0o755 },
            Step::Folder { path: work.clone(), mode: 0o700 },
            Step::Overlay {
                lower: c_string(path)?,
                upper,
                work,
                options: IN_MEMORY,
                to: at.clone(),
            },
        ]);
    }
    choices.push(vec![Step::Bind { from: c_string(path)?, to: at.clone(), attributes: READ_ONLY }]);
    Ok(Step::FirstOf(choices))
}

//! A fork that this process is using, with its mount.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use stockade_history::{Fork, Forks, Storage};
use stockade_jail::{Backend, Error, OverlayLayers};
use stockade_policy::Places;
use stockade_policy::files::ForkPlace;

use super::WorkspaceState;

/// A new mount of a large tree looks up each folder again, and an unmount writes out its new base
/// while the next command runs. So that waits a while.
const LINGER: Duration = Duration::from_secs(15);

/// A session loads its settings for each command, and finds its fork here.
static OPEN: Mutex<Vec<Weak<OpenFork>>> = Mutex::new(Vec::new());

pub struct OpenFork {
    pub place: Arc<ForkPlace>,
    /// What confines the commands of an overlay. It keeps that mounted.
    pub backend: Option<Box<dyn Backend>>,
    /// Keeps it from being dropped.
    pub fork: Fork,
}

pub fn of(places: &Places) -> Forks {
    Forks::new(places.origin(), &WorkspaceState::of(places).folder)
}

impl OpenFork {
    /// The one of this name, if it is open already.
    pub fn find(places: &Places, name: &str) -> Option<Arc<Self>> {
        let state = WorkspaceState::of(places).folder;
        let is_it = |it: &Arc<Self>| it.place.name == name && it.place.state.starts_with(&state);
        stockade_fs::lock(&OPEN).iter().filter_map(Weak::upgrade).find(is_it)
    }

    pub fn new(fork: Fork) -> Result<Arc<Self>, Error> {
        let place = Arc::new(ForkPlace {
            name: fork.name.clone(),
            state: fork.folder.clone(),
            root: fork.root(),
            trees: fork.trees(),
            stand_ins: fork.stand_ins(),
            is_mounted: fork.storage() == Storage::Overlay,
        });
        let mount = || {
            let linger = if fork.is_large() { LINGER } else { Duration::ZERO };
            let (folder, lower, trees) = (&fork.folder, &fork.lower(), &place.trees);
            stockade_jail::mount_overlay(&OverlayLayers { folder, lower, trees, linger })
        };
        let backend = place.is_mounted.then(mount).transpose()?;
        let open = Arc::new(Self { place, backend, fork });
        let mut all = stockade_fs::lock(&OPEN);
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&open));
        Ok(open)
    }
}

//! Package caches that are warm and writable, with no overlay.
//!
//! A cache's layer starts as one symlink to the host's folder. Before a write, each such link on
//! the way becomes a folder of links to what the host has there, and the last a copy of its file.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use stockade_policy::files::{Effect, Files};

use stockade_fs::state::remove_tree;
use stockade_fs::{FileLock, Folder};

/// The folder that has each cache's layer.
#[derive(Clone)]
pub struct Caches(pub PathBuf);

impl Caches {
    pub fn name(cache: &Path) -> String {
        let mut hasher = DefaultHasher::new();
        cache.hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    pub fn layer(&self, cache: &Path) -> PathBuf {
        self.0.join(Self::name(cache))
    }

    /// Where the layer has what the host has at `path`.
    pub fn in_layer(&self, files: &Files, path: &Path) -> Option<PathBuf> {
        let (cache, _) = files.rule_for(path)?;
        let mut in_layer = self.layer(cache);
        in_layer.extend(path.strip_prefix(cache).ok()?);
        Some(in_layer)
    }

    /// The same, unless a link on the way there still leads back to the host's.
    pub fn changed(&self, files: &Files, path: &Path) -> Option<PathBuf> {
        let (cache, _) = files.rule_for(path)?;
        let leads_back = |host: &Path| {
            let link = self.in_layer(files, host).and_then(|own| own.read_link().ok());
            link.is_some_and(|target| target == host)
        };
        let mut way = path.ancestors().take_while(|it| it.starts_with(cache));
        (!way.any(leads_back)).then(|| self.in_layer(files, path))?
    }

    /// Keeps the other sandboxes of a session, which share the layer, from changing its links.
    pub fn lock(&self) -> io::Result<FileLock> {
        FileLock::exclusive(File::open(&self.0)?)
    }

    /// Makes the layer's own each folder on the way to `path`, and the file there.
    pub fn take_over(&self, files: &Files, path: &Path) -> io::Result<()> {
        let Some((cache, _)) = files.rule_for(path) else { return Ok(()) };
        let mut way: Vec<_> = path.ancestors().take_while(|it| it.starts_with(cache)).collect();
        let _lock = self.lock()?;
        while let Some((host, own)) = way.pop().and_then(|it| Some((it, self.in_layer(files, it)?)))
        {
            // Another command may swap a folder for a symlink at any time.
            let Ok((folder, name)) = Folder::parent_of(&own) else { break };
            match folder.read_link(name) {
                Ok(target) if target == host => {
                    let staged = self.stage(files, host)?;
                    folder.remove(name)?;
                    rustix::fs::renameat(rustix::fs::CWD, staged, &folder, name)?;
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                // It is absent, or a link of the command's own, which must not be followed here.
                _ => break,
            }
        }
        Ok(())
    }

    fn stage(&self, files: &Files, host: &Path) -> io::Result<PathBuf> {
        let staged = self.0.join("staged");
        fs::remove_file(&staged).or_else(|_| remove_tree(&staged))?;
        let found = host.symlink_metadata()?;
        if found.is_dir() {
            fs::create_dir(&staged)?;
            for entry in fs::read_dir(host)? {
                let path = entry?.path();
                if files.effect_at(&path).is_some_and(Effect::shows_host) {
                    let target = fs::read_link(&path).unwrap_or_else(|_| path.clone());
                    symlink(target, staged.join(path.file_name().unwrap_or_default()))?;
                }
            }
        } else if found.is_file() {
            fs::copy(host, &staged)?;
            File::open(&staged)?.set_modified(found.modified()?)?;
        } else {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        Ok(staged)
    }
}

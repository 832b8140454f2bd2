//! Records a change that another program makes, from the files as they were set aside before it.

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Recording;
use crate::node::{Edit, FileContent, Node, NodeKind};
use crate::paths::{self, Name};
use crate::store::MAX_INLINE;
use crate::{Limits, Reason, Secrets};

/// Some paths as they were. It is no part of the history, since the change may never come.
#[derive(Debug, Serialize, Deserialize)]
pub struct Originals(Vec<Original>);

#[derive(Debug, Serialize, Deserialize)]
struct Original {
    name: Name,
    node: Option<Node>,
    content: Result<Vec<u8>, Reason>,
}

/// Whose work the difference in a file is.
pub enum Account {
    /// All of it is the program's.
    Whole,
    /// Somebody else came first, and left this content.
    StartedFrom(Vec<u8>),
    /// A part is somebody else's.
    Mixed,
}

fn read(path: &Path, node: &Node, limits: &Limits) -> Result<Vec<u8>, Reason> {
    if node.stamp.size > limits.file_bytes {
        return Err(Reason::TooLarge);
    }
    let mut content = Vec::new();
    let read = node.open(path).and_then(|(mut file, _)| file.read_to_end(&mut content));
    read.map(|_| content).or(Err(Reason::Unreadable))
}

impl Originals {
    /// Of these real paths, and of the folders that are missing above them. No secret is read.
    pub fn take(
        workspace: &Path,
        paths: &[&Path],
        secrets: &Secrets,
        limits: &Limits,
    ) -> io::Result<Self> {
        let mut all = Vec::new();
        for path in paths {
            let missing = path.ancestors().skip(1).take_while(|above| !above.exists());
            for path in missing.chain([*path]) {
                let (name, node) = (paths::name_of(workspace, path), Node::look(path)?);
                let content = match node.as_ref().filter(|node| node.is_file()) {
                    Some(file) => secrets
                        .forbid(workspace, &name, file)
                        .map_or_else(|| read(path, file, limits), Err),
                    None => Ok(Vec::new()),
                };
                all.push(Original { name, node, content });
            }
        }
        Ok(Self(all))
    }

    /// For a later process of the same version.
    pub fn encode(&self) -> Vec<u8> {
        // Writing to a vector can't fail.
        postcard::to_io(self, Vec::new()).unwrap_or_default()
    }

    /// Gives `None` for damage.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl Recording {
    /// Adds how the `originals` differ now. `account` is given each file's path, and its content
    /// then and now.
    pub fn add_since(
        &self,
        originals: Originals,
        account: impl Fn(&Path, &[u8], &[u8]) -> Account,
    ) -> io::Result<()> {
        let (config, step) = (&self.shared.config, &mut self.shared.state().step);
        let workspace = &config.store.workspace;
        for Original { name, node: mut before, content } in originals.0 {
            let path = step.absolute(&name);
            let now = Node::look_confined(&path)?;
            if before == now || step.edits.contains_key(&name) {
                continue;
            }
            let mut edit = Edit::new(name.clone(), None, now.clone(), stockade_fs::now());
            let file = now.as_ref().filter(|node| node.is_file());
            // What the edit has made a secret may have been one before.
            let forbidden = file.and_then(|file| config.secrets.forbid(workspace, &name, file));
            let mut content = forbidden.map_or(content, Err);
            if let (Some(file), Ok(earlier)) = (file, &mut content)
                && let Ok(present) = read(&path, file, &config.limits)
            {
                match account(&path, earlier, &present) {
                    Account::Whole => {}
                    Account::StartedFrom(stated) => {
                        (*earlier, before) = (stated, before.or_else(|| now.clone()))
                    }
                    Account::Mixed => edit.is_mixed = true,
                }
            }
            if let Some(node) = before.as_mut().filter(|node| node.is_file()) {
                node.kind = NodeKind::File(match content {
                    Ok(bytes) => {
                        node.stamp.size = bytes.len() as u64;
                        match node.stamp.size <= MAX_INLINE {
                            true => step.journal.add_bytes(&bytes)?,
                            false => step.journal.add_file((node.stamp.size, false), |to| {
                                io::Write::write_all(&mut crate::store::create(to)?, &bytes)
                            })?,
                        }
                    }
                    Err(reason) => FileContent::unsaved(reason),
                });
            }
            edit.before = before;
            step.edits.insert(name.clone(), edit);
            if let Some(identity) = file.map(|file| file.stamp.identity()) {
                let tracked = step.files.entry(identity).or_default();
                tracked.names.push(name);
                tracked.is_written = true;
                step.take_result(&identity);
            }
        }
        Ok(())
    }
}

//! Brings a confined agent's folder up to date with the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use stockade_policy::protected_paths::fits;
use stockade_policy::{Agent, AgentPreset};

use super::copies::{Copied, Copies};
use super::credentials::Scrubber;
use super::folders::{KeptFolder, Relocation};
use super::notes::Notes;
use super::settings::{self, Table, UsersSettings};
use super::setup::FolderSetup;
use super::sources::{Sources, is_document};
use super::tokens::without_tokens;
use super::{codex, logins};

/// Plugins, extensions and profiles declare servers and hooks in files with these endings.
#[rustfmt::skip]
const DECLARATIONS: [&str; 9] = [
    "mcp.json", "plugin.json", "gemini-extension.json", "hooks.json", "settings.json", "config.json", "config.toml",
    "mcp_config.json", "mcp-config.json",
];

pub struct Seeder<'a> {
    pub agent: &'static AgentPreset,
    pub sources: &'a Sources<'a>,
    pub notes: &'a mut Notes,
}

impl Seeder<'_> {
    pub fn update(&mut self, setup: &FolderSetup) -> io::Result<()> {
        let FolderSetup { folder, settings, files } = setup;
        let relocation = folder.relocation(self.sources.host, self.sources.policy);
        let mut copies = Copies::open(folder, "copies.json")?;
        logins::update(folder, self.sources, self.notes)?;
        self.settings(folder, settings, &relocation)?;
        self.files(folder, files, &relocation, &mut copies);
        for (name, content) in folder.preset.added {
            if stockade_fs::read(&folder.kept.join(name), 1 << 20).ok().as_deref()
                != Some(content.as_bytes())
            {
                folder.write(name, content.as_bytes())?;
            }
        }
        for (name, why) in folder.preset.left_out {
            if folder.users.join(name).exists() {
                self.notes.left_out(&self.notes.short(&folder.users.join(name)), why);
            }
        }
        copies.save()
    }

    fn settings(
        &mut self,
        folder: &KeptFolder,
        files: &[UsersSettings],
        relocation: &Relocation,
    ) -> io::Result<()> {
        let Sources { host, policy, .. } = *self.sources;
        let mut all = Vec::new();
        for UsersSettings { preset, path, table } in files {
            let mut table = table.clone();
            if let Some(table) = &mut table {
                if !self.sources.is_granted(&host.locate(path).real) {
                    let file = self.notes.short(path);
                    Scrubber { agent: self.agent, policy, file, notes: self.notes }
                        .scrub(table, preset.login_keys);
                }
                settings::relocate(table, relocation);
            }
            all.push((*preset, table, serde_json::from_str::<Table>(preset.forced)?));
        }
        if let (Agent::Codex, Some(inside), [config, hooks]) =
            (self.agent.agent, folder.inside(host, policy), &mut all[..])
        {
            let tables = files.iter().filter_map(|file| file.table.as_ref());
            let moved = Vec::from_iter(tables.flat_map(|it| codex::moved_hashes(it, relocation)));
            // Codex complains of hooks in both files.
            let own = hooks.2.clone();
            let (preset, users, _) = if hooks.1.as_ref().is_some_and(Table::is_empty) {
                settings::add(&mut config.2, std::mem::take(&mut hooks.2));
                &*config
            } else {
                &*hooks
            };
            let mut file = users.clone().unwrap_or_else(|| settings::kept(folder, preset.name));
            settings::add(&mut file, own.clone());
            let file = (&*inside.join(preset.name), &file);
            let trust = codex::trust(&config.1.clone().unwrap_or_default(), file, &own, &moved);
            settings::add(&mut config.2, trust);
        }
        all.into_iter().try_for_each(|(preset, table, forced)| {
            settings::update(folder, preset, table, &forced)
        })
    }

    fn files(
        &mut self,
        folder: &KeptFolder,
        named: &BTreeMap<PathBuf, PathBuf>,
        relocation: &Relocation,
        copies: &mut Copies,
    ) {
        let mut files = named.clone();
        for top in self.copied(folder) {
            for (path, real) in self.sources.files(&top, self.notes) {
                files.extend(path.strip_prefix(&folder.users).ok().map(|name| (name.into(), real)));
            }
        }
        let is_managed = |name: &Path| {
            let settings = folder.preset.settings.iter().map(|it| it.name);
            settings.chain(folder.preset.added.iter().map(|it| it.0)).any(|it| name == Path::new(it))
                // Codex installs its own skills there.
                || name.starts_with("skills/.system")
        };
        files.retain(|name, _| !is_managed(name));
        let names =
            BTreeSet::from_iter(files.keys().map(|name| name.to_string_lossy().into_owned()));
        copies.keep_only(folder, &names, self.notes);
        let (agent, sources) = (self.agent, self.sources);
        for (name, real) in &files {
            copies.update(folder, (name, real), self.notes, |bytes, notes| {
                let mut copy =
                    adapt(agent, sources, (&folder.users.join(name), real), bytes, notes);
                if named.contains_key(name)
                    && is_document(name)
                    && let Ok(text) = str::from_utf8(&copy.bytes)
                {
                    copy = Copied { bytes: relocation.apply(text).into(), is_derived: true };
                }
                copy
            });
        }
    }

    /// The paths that the preset's list stands for.
    fn copied(&self, folder: &KeptFolder) -> Vec<PathBuf> {
        let entries = |entry: &'static &str| match entry.contains('*') {
            false => vec![folder.users.join(entry)],
            true => {
                let all = stockade_fs::list(&self.sources.host.locate(&folder.users).real)
                    .unwrap_or_default();
                let fitting =
                    all.into_iter().filter(|(name, _)| fits(entry, name.as_encoded_bytes()));
                fitting.map(|(name, _)| folder.users.join(name)).collect()
            }
        };
        folder.preset.copied.iter().flat_map(entries).collect()
    }
}

/// A file's content without its credentials, unless the user has granted it.
fn adapt(
    agent: &AgentPreset,
    sources: &Sources<'_>,
    (path, real): (&Path, &Path),
    bytes: Vec<u8>,
    notes: &mut Notes,
) -> Copied {
    // Packages are public, and their tests are full of made-up tokens.
    if path.iter().any(|name| name == "node_modules" || name == "site-packages") {
        return Copied { bytes, is_derived: false };
    }
    if sources.is_granted(real) {
        return Copied { bytes, is_derived: true };
    }
    // A marketplace also holds the plugins that are not installed.
    let mut unheard = Notes::new(agent.name, path);
    let notes = if path.iter().any(|name| name == "marketplaces") { &mut unheard } else { notes };
    let is_declaration = DECLARATIONS.iter().any(|end| path.to_string_lossy().ends_with(end));
    if is_declaration && let Ok(mut table) = settings::parse(path, &bytes) {
        let mut scrubber =
            Scrubber { agent, policy: sources.policy, file: notes.short(path), notes };
        if scrubber.scrub(&mut table, &[]) {
            return Copied {
                bytes: settings::format(path, &table).unwrap_or_default().into(),
                is_derived: true,
            };
        }
    }
    let Some(bytes) = without_tokens(&bytes) else { return Copied { bytes, is_derived: false } };
    notes.needs_read(
        &format!("the tokens in {}", notes.short(path)),
        "credentials are withheld",
        real,
    );
    Copied { bytes, is_derived: true }
}

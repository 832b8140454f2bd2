//! What each coding agent needs in order to run whole inside a sandbox.

mod presets;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::Settings;
use crate::decision::Source;
use crate::error::Invalid;
use crate::host::{Base, Host, User};
use crate::network::NetworkSettings;

/// A coding agent that has a preset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Agent {
    /// Claude Code.
    Claude,
    /// OpenAI's Codex CLI.
    Codex,
    /// Google's Gemini CLI.
    Gemini,
    /// OpenCode.
    OpenCode,
    /// GitHub's Copilot CLI.
    Copilot,
}

const AGENTS: [Agent; 5] =
    [Agent::Claude, Agent::Codex, Agent::Gemini, Agent::OpenCode, Agent::Copilot];

/// One agent's preset.
#[derive(Debug)]
pub struct AgentPreset {
    /// Which agent it is for.
    pub agent: Agent,
    /// Its name, which is also its program's.
    pub name: &'static str,
    /// The folders of the user's that it reads, its main one first.
    pub folders: &'static [AgentFolder],
    /// The instructions that it reads in the project and in each folder above.
    pub project_instructions: &'static [&'static str],
    /// The project's files that declare MCP servers.
    pub project_servers: &'static [&'static str],
    /// The protected file of the project to which it saves "don't ask again".
    pub local_settings: Option<&'static str>,
    /// Arguments that turn its sandbox off where a project's settings turn it on, and add hooks.
    pub arguments: &'static [&'static str],
    /// The user's variables that it gets.
    pub passed: &'static [&'static str],
    /// Its API, and where it signs in and refreshes tokens.
    hosts: &'static [&'static str],
    set: &'static [(&'static str, &'static str)],
}

/// A folder of the user's, of which a confined agent has its own version.
#[derive(Debug)]
pub struct AgentFolder {
    /// Follows the agent's name in the name of that version.
    pub suffix: &'static str,
    base: Base,
    /// Its path from its base.
    pub path: &'static str,
    /// The variable that moves it.
    pub variable: Option<&'static str>,
    /// Whether that variable names the folder above it instead.
    pub names_parent: bool,
    /// The files in it that hold the agent's login.
    pub logins: &'static [&'static str],
    /// The files that the agent rewrites, and so are merged key by key.
    pub settings: &'static [AgentSettings],
    /// Files and folders that are copied, with the files that they import.
    pub instructions: &'static [&'static str],
    /// The other files and folders that are copied. A `*` stands for any text.
    pub copied: &'static [&'static str],
    /// Folders with every project's data, from which no link or import brings anything.
    pub private: &'static [&'static str],
    /// What stays behind although the user would miss it, with the reason and the remedy.
    pub left_out: &'static [(&'static str, &'static str)],
    /// Where the conversations are.
    pub conversations: Option<Conversations>,
    /// The files that index them, which the agent builds only when they are missing.
    pub index: Option<&'static str>,
    /// Files of Stockade's own, with their content.
    pub added: &'static [(&'static str, &'static str)],
}

/// A settings file of an agent, in JSON or TOML by its name.
#[derive(Debug)]
pub struct AgentSettings {
    /// Its path in the agent's folder.
    pub name: &'static str,
    /// Whether the user's lies in the home folder, unless the variable moves it.
    pub is_at_home: bool,
    /// The keys taken from the user's. With none listed, all are.
    pub only: &'static [&'static str],
    /// The keys that would not work inside, each with the reason if the user would miss it.
    pub dropped: &'static [(&'static str, &'static str)],
    /// The keys that are a part of the agent's login, and keep their credentials.
    pub login_keys: &'static [&'static str],
    /// The JSON pointer of a table by project folder, from which other projects are left out.
    pub projects: Option<&'static str>,
    /// What every run starts with, as JSON. Lists are added to the user's.
    pub forced: &'static str,
}

/// How an agent stores conversations, and says which project each is from.
#[derive(Clone, Copy, Debug)]
pub enum Conversations {
    /// In this folder, one named after each project's path holds its transcripts and memory.
    ByProjectName(&'static str),
    /// Anywhere under this folder, each transcript begins with its project.
    ByFirstLine(&'static str),
    /// In the first folder, each subfolder has a file of the second name with its project.
    ByMarker(&'static str, &'static str),
}

impl AgentFolder {
    /// Where it is unless its variable moves it.
    pub fn usual(&self, host: &dyn Host, user: &User) -> PathBuf {
        user.folder(host, self.base).join(self.path)
    }

    /// Where the user has it.
    pub fn of_user(&self, host: &dyn Host, user: &User) -> PathBuf {
        match self.variable.and_then(|name| host.path_variable(name)) {
            Some(path) if self.names_parent => path.join(self.path),
            Some(path) => path.into(),
            None => self.usual(host, user),
        }
    }
}

impl AgentPreset {
    /// The preset of `agent`.
    pub fn of(agent: Agent) -> &'static Self {
        match agent {
            Agent::Claude => &presets::CLAUDE,
            Agent::Codex => &presets::CODEX,
            Agent::Gemini => &presets::GEMINI,
            Agent::OpenCode => &presets::OPENCODE,
            Agent::Copilot => &presets::COPILOT,
        }
    }

    /// Every preset.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        AGENTS.into_iter().map(Self::of)
    }

    /// The folder that has its settings.
    pub fn main_folder(&self) -> &'static AgentFolder {
        &self.folders[0]
    }

    /// Its hosts and variables.
    pub fn layer(&self, host: &dyn Host) -> Settings {
        let passed = self.passed.iter().map(|name| (name.into(), None));
        let set = self.set.iter().map(|(name, value)| (name.into(), Some(value.into())));
        let regional = vertex_host(host).filter(|_| self.agent == Agent::Gemini);
        let hosts = self.hosts.iter().map(|&host| host.into()).chain(regional).collect();
        Settings {
            source: Source::Flag,
            env: passed.chain(set).collect(),
            network: NetworkSettings { hosts, ..NetworkSettings::default() },
            ..Settings::default()
        }
    }
}

/// Vertex AI has a host for each region. A wildcard would also cover Cloud Storage.
fn vertex_host(host: &dyn Host) -> Option<String> {
    match host.variable("GOOGLE_CLOUD_LOCATION")?.to_str()? {
        "global" => None,
        area @ ("us" | "eu") => Some(format!("aiplatform.{area}.rep.googleapis.com")),
        region => (region.len() < 40
            && region.starts_with(|it: char| it.is_ascii_lowercase())
            && region.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-'))
        .then(|| format!("{region}-aiplatform.googleapis.com")),
    }
}

impl FromStr for Agent {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let names = AGENTS.map(|agent| AgentPreset::of(agent).name);
        let found = AgentPreset::all().find(|preset| preset.name == text);
        let unknown = || Invalid(format!("{text:?} is not one of {}", names.join(", ")));
        found.map(|preset| preset.agent).ok_or_else(unknown)
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(AgentPreset::of(*self).name)
    }
}

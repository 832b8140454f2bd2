//! What each coding agent needs in order to run whole inside a sandbox.

use std::fmt;
use std::str::FromStr;

use super::Settings;
use crate::decision::Source;
use crate::error::Invalid;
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
}

/// One agent's preset.
#[derive(Debug)]
pub struct AgentPreset {
    /// Its name, which is also its program's.
    pub name: &'static str,
    /// Its folder, under the home folder.
    pub folder: &'static str,
    /// The variable that moves the folder.
    pub variable: &'static str,
    /// Whether that variable names the folder above it instead.
    pub names_parent: bool,
    /// The files in the folder that hold its login.
    pub logins: &'static [&'static str],
    /// Its settings files.
    pub settings: &'static [AgentSettings],
    /// Arguments that turn its sandbox off where a project's settings turn it on, and add hooks.
    pub arguments: &'static [&'static str],
    /// Its API, and where it signs in and refreshes tokens.
    hosts: &'static [&'static str],
    passed: &'static [&'static str],
    set: &'static [(&'static str, &'static str)],
}

/// A settings file of an agent, in JSON or TOML by its name.
#[derive(Debug)]
pub struct AgentSettings {
    /// Its name in the agent's folder.
    pub name: &'static str,
    /// Whether the user's lies in the home folder, unless the variable moves it.
    pub is_at_home: bool,
    /// The keys taken from the user's. Hooks, MCP servers and variables stay behind: they hold
    /// tokens, and name programs that the sandbox doesn't show.
    pub keys: &'static [&'static str],
    /// Values that every run starts with, as JSON.
    pub forced: &'static str,
}

/// The hooks, under an agent's names for the events, by which its tool calls become steps for undo.
/// Where nothing is recorded, the broker doesn't answer for the paths, and the call goes on.
macro_rules! step_hooks {
    ($before:literal, $($after:literal),+) => {
        concat!(
            r#""hooks":{""#, $before,
            r#"":[{"hooks":[{"type":"command","command":"cat 2>/dev/null >/dev/.stockade/call-begins || :"}]}]"#,
            $(r#",""#, $after,
            r#"":[{"hooks":[{"type":"command","command":"cat 2>/dev/null >/dev/.stockade/call-ends || :"}]}]"#,)+
            "}"
        )
    };
}

const CLAUDE_UNSANDBOXED: &str = r#"{"sandbox":{"enabled":false}}"#;

#[rustfmt::skip]
const CLAUDE: AgentPreset = AgentPreset {
    name: "claude", folder: ".claude", variable: "CLAUDE_CONFIG_DIR", names_parent: false,
    logins: &[".credentials.json"],
    settings: &[
        AgentSettings { name: ".claude.json", is_at_home: true, forced: "{}",
            keys: &["oauthAccount", "primaryApiKey", "customApiKeyResponses", "hasCompletedOnboarding", "theme"] },
        AgentSettings { name: "settings.json", is_at_home: false, forced: CLAUDE_UNSANDBOXED,
            keys: &["model", "effortLevel", "permissions", "theme", "language", "attribution", "includeCoAuthoredBy"] },
    ],
    arguments: &["--settings", concat!(r#"{"sandbox":{"enabled":false},"#, step_hooks!("PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"), "}")],
    hosts: &["api.anthropic.com", "platform.claude.com", "console.anthropic.com", "claude.ai"],
    passed: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"],
    // Without IS_SANDBOX it won't skip its prompts for root.
    set: &[("IS_SANDBOX", "1"), ("DISABLE_AUTOUPDATER", "1"), ("DISABLE_TELEMETRY", "1"), ("DISABLE_ERROR_REPORTING", "1")],
};

#[rustfmt::skip]
const CODEX: AgentPreset = AgentPreset {
    name: "codex", folder: ".codex", variable: "CODEX_HOME", names_parent: false,
    logins: &["auth.json"],
    settings: &[
        AgentSettings { name: "config.toml", is_at_home: false,
            forced: r#"{"sandbox_mode":"danger-full-access","check_for_update_on_startup":false,"analytics":{"enabled":false}}"#,
            keys: &["model", "model_reasoning_effort", "model_provider", "model_providers", "openai_base_url", "approval_policy"] },
    ],
    arguments: &["-c", "sandbox_mode=danger-full-access"],
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    passed: &["OPENAI_API_KEY", "CODEX_API_KEY", "OPENAI_BASE_URL"],
    set: &[],
};

#[rustfmt::skip]
const GEMINI: AgentPreset = AgentPreset {
    name: "gemini", folder: ".gemini", variable: "GEMINI_CLI_HOME", names_parent: true,
    logins: &["oauth_creds.json", "google_accounts.json", "gemini-credentials.json"],
    settings: &[
        AgentSettings { name: "settings.json", is_at_home: false,
            forced: concat!(r#"{"security":{"toolSandboxing":false},"general":{"enableAutoUpdate":false},"privacy":{"usageStatisticsEnabled":false},"#, step_hooks!("BeforeTool", "AfterTool"), "}"),
            keys: &["security", "model", "general", "ui"] },
    ],
    arguments: &[],
    hosts: &["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"],
    passed: &["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GEMINI_BASE_URL", "GEMINI_MODEL"],
    // No browser can open from inside, so signing in must print its link.
    set: &[("GEMINI_SANDBOX", "false"), ("NO_BROWSER", "true")],
};

impl AgentPreset {
    /// The preset of `agent`.
    pub fn of(agent: Agent) -> &'static Self {
        match agent {
            Agent::Claude => &CLAUDE,
            Agent::Codex => &CODEX,
            Agent::Gemini => &GEMINI,
        }
    }

    /// Its hosts and variables.
    pub fn layer(&self) -> Settings {
        let passed = self.passed.iter().map(|name| (name.into(), None));
        let set = self.set.iter().map(|(name, value)| (name.into(), Some(value.into())));
        let hosts = self.hosts.iter().map(|&host| host.into()).collect();
        Settings {
            source: Source::Flag,
            env: passed.chain(set).collect(),
            network: NetworkSettings { hosts, ..NetworkSettings::default() },
            ..Settings::default()
        }
    }
}

impl FromStr for Agent {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let all = [Self::Claude, Self::Codex, Self::Gemini];
        let names = all.map(|agent| AgentPreset::of(agent).name);
        let found = all.into_iter().zip(names).find(|(_, name)| *name == text);
        let unknown = || Invalid(format!("{text:?} is not one of {}", names.join(", ")));
        found.map(|(agent, _)| agent).ok_or_else(unknown)
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(AgentPreset::of(*self).name)
    }
}

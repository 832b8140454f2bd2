//! Where each agent keeps what, and which hosts and variables it needs.

use super::{Agent, AgentFolder, AgentPreset, AgentSettings, Conversations};
use crate::host::Base;

/// One hook. The first two make tool calls steps for undo: where nothing is recorded, the broker
/// doesn't answer for the paths, and the call goes on. The third tells the model of its sandbox.
macro_rules! handler {
    (begins) => {
        r#"{"type":"command","command":"cat 2>/dev/null >/dev/.stockade/call-begins || :"}"#
    };
    (ends) => {
        r#"{"type":"command","command":"cat 2>/dev/null >/dev/.stockade/call-ends || :"}"#
    };
    (notify) => {
        r#"{"type":"command","command":"sh \"$STOCKADE_HOOKS/notify\" 2>/dev/null || :"}"#
    };
}

/// The `hooks` key, under an agent's names for the events.
macro_rules! hooks {
    ($event:literal: $($handler:ident)+ $(, $events:literal: $($handlers:ident)+)*) => {
        concat!(r#""hooks":{"#, hooks!(@event $event $($handler)+), $(",", hooks!(@event $events $($handlers)+),)* "}")
    };
    (@event $event:literal $first:ident $($more:ident)*) => {
        concat!("\"", $event, r#"":[{"hooks":["#, handler!($first), $(",", handler!($more),)* "]}]")
    };
}

#[rustfmt::skip]
const FOLDER: AgentFolder = AgentFolder {
    suffix: "", base: Base::Home, path: "", variable: None, names_parent: false, logins: &[], settings: &[],
    instructions: &[], copied: &[], private: &[], left_out: &[], conversations: None, index: None, added: &[],
};

#[rustfmt::skip]
const SETTINGS: AgentSettings =
    AgentSettings { name: "", is_at_home: false, only: &[], dropped: &[], login_keys: &[], projects: None, forced: "{}" };

/// Several agents read skills from here.
const SHARED: AgentFolder =
    AgentFolder { suffix: "-shared", path: ".agents", copied: &["skills", "plugins"], ..FOLDER };

const MCP_LOGINS: &str = "your MCP servers' logins; sign in to them inside";

#[rustfmt::skip]
pub const CLAUDE: AgentPreset = AgentPreset {
    agent: Agent::Claude, name: "claude",
    folders: &[AgentFolder {
        path: ".claude", variable: Some("CLAUDE_CONFIG_DIR"),
        logins: &[".credentials.json"],
        settings: &[
            AgentSettings { name: "settings.json",
                forced: concat!(r#"{"sandbox":{"enabled":false},"#,
                    hooks!("SessionStart": notify, "SubagentStart": notify, "PostToolUse": notify, "PostToolUseFailure": notify), "}"),
                ..SETTINGS },
            // The rest of it is counters and caches, of all projects.
            AgentSettings { name: ".claude.json", is_at_home: true, projects: Some("/projects"),
                only: &["oauthAccount", "primaryApiKey", "customApiKeyResponses", "hasCompletedOnboarding", "theme", "editorMode",
                    "verbose", "autoCompactEnabled", "preferredNotifChannel", "bypassPermissionsModeAccepted", "mcpServers", "projects"],
                login_keys: &["oauthAccount", "primaryApiKey", "customApiKeyResponses"], ..SETTINGS },
            AgentSettings { name: "plugins/installed_plugins.json", ..SETTINGS },
            AgentSettings { name: "plugins/known_marketplaces.json", ..SETTINGS },
        ],
        instructions: &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "rules"],
        copied: &["skills", "commands", "agents", "output-styles", "hooks", "workflows", "themes", "keybindings.json",
            "plugins/cache", "plugins/marketplaces"],
        private: &["projects", "agent-memory", "backups", "debug", "file-history", "paste-cache", "plans", "session-env",
            "sessions", "shell-snapshots", "tasks", "todos"],
        conversations: Some(Conversations::ByProjectName("projects")),
        ..FOLDER
    }],
    project_instructions: &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules"],
    project_servers: &[".mcp.json"],
    local_settings: Some(".claude/settings.local.json"),
    arguments: &["--settings", concat!(r#"{"sandbox":{"enabled":false},"#,
        hooks!("PreToolUse": begins, "PostToolUse": ends, "PostToolUseFailure": ends, "Stop": ends), "}")],
    hosts: &["api.anthropic.com", "platform.claude.com", "console.anthropic.com", "claude.ai"],
    passed: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"],
    // Without IS_SANDBOX it won't skip its prompts for root.
    set: &[("IS_SANDBOX", "1"), ("DISABLE_AUTOUPDATER", "1"), ("DISABLE_TELEMETRY", "1"), ("DISABLE_ERROR_REPORTING", "1"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"), ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1")],
};

#[rustfmt::skip]
pub const CODEX: AgentPreset = AgentPreset {
    agent: Agent::Codex, name: "codex",
    folders: &[AgentFolder {
        path: ".codex", variable: Some("CODEX_HOME"),
        logins: &["auth.json"],
        settings: &[
            // A second run would hand its commands to the first one's daemon, in the other sandbox.
            AgentSettings { name: "config.toml", login_keys: &["model_providers"], projects: Some("/projects"),
                dropped: &[("cli_auth_credentials_store", ""), ("mcp_oauth_credentials_store", ""), ("sqlite_home", ""), ("log_dir", ""),
                    ("default_permissions", "its own sandbox can't run inside; move the restrictions to Stockade's policy")],
                forced: r#"{"sandbox_mode":"danger-full-access","check_for_update_on_startup":false,"analytics":{"enabled":false},
                    "features":{"daemon_auto_start":false}}"#,
                ..SETTINGS },
            AgentSettings { name: "hooks.json",
                forced: concat!("{", hooks!("SessionStart": notify, "PreToolUse": begins, "PostToolUse": ends notify), "}"), ..SETTINGS },
        ],
        instructions: &["AGENTS.md", "AGENTS.override.md"],
        copied: &["skills", "prompts", "agents", "rules", "hooks", "themes", "*.config.toml", "plugins/cache"],
        private: &["sessions", "archived_sessions", "log", "memories", "shell_snapshots"],
        left_out: &[(".credentials.json", MCP_LOGINS), ("memories/MEMORY.md", "it mixes all your projects"),
            (".env", "credentials; export them, and run `stockade allow env NAME`")],
        conversations: Some(Conversations::ByFirstLine("sessions")), index: Some("state_*"),
        ..FOLDER
    }, SHARED],
    project_instructions: &["AGENTS.md", "AGENTS.override.md"],
    project_servers: &[".codex/config.toml"],
    local_settings: None,
    arguments: &["-c", "sandbox_mode=danger-full-access"],
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    passed: &["OPENAI_API_KEY", "CODEX_API_KEY", "OPENAI_BASE_URL"],
    set: &[],
};

#[rustfmt::skip]
pub const GEMINI: AgentPreset = AgentPreset {
    agent: Agent::Gemini, name: "gemini",
    folders: &[AgentFolder {
        path: ".gemini", variable: Some("GEMINI_CLI_HOME"), names_parent: true,
        logins: &["oauth_creds.json", "google_accounts.json", "gemini-credentials.json"],
        settings: &[
            AgentSettings { name: "settings.json",
                forced: concat!(r#"{"security":{"toolSandboxing":false},"general":{"enableAutoUpdate":false},"privacy":{"usageStatisticsEnabled":false},"#,
                    hooks!("SessionStart": notify, "BeforeTool": begins, "AfterTool": ends notify), "}"),
                ..SETTINGS },
            AgentSettings { name: "trustedFolders.json", projects: Some(""), ..SETTINGS },
            AgentSettings { name: "projects.json", projects: Some("/projects"), ..SETTINGS },
        ],
        instructions: &["GEMINI.md", "AGENTS.md"],
        copied: &["skills", "commands", "agents", "extensions", "policies", "hooks", "keybindings.json", "mcp-server-enablement.json"],
        private: &["tmp", "history"],
        left_out: &[("mcp-oauth-tokens.json", MCP_LOGINS), (".env", "credentials; export them, and run `stockade allow env NAME`")],
        conversations: Some(Conversations::ByMarker("tmp", ".project_root")),
        ..FOLDER
    }, SHARED],
    project_instructions: &["GEMINI.md", "AGENTS.md"],
    project_servers: &[".gemini/settings.json"],
    local_settings: None,
    arguments: &[],
    // It asks www.googleapis.com who has signed in.
    hosts: &["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com",
        "aiplatform.googleapis.com"],
    passed: &["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GEMINI_MODEL"],
    // No browser can open from inside, so signing in must print its link.
    set: &[("GEMINI_SANDBOX", "false"), ("NO_BROWSER", "true")],
};

#[rustfmt::skip]
pub const OPENCODE: AgentPreset = AgentPreset {
    agent: Agent::OpenCode, name: "opencode",
    folders: &[AgentFolder {
        base: Base::Config, path: "opencode", variable: Some("OPENCODE_CONFIG_DIR"),
        settings: &[
            AgentSettings { name: "opencode.json", login_keys: &["provider"], ..SETTINGS },
            AgentSettings { name: "opencode.jsonc", login_keys: &["provider"], ..SETTINGS },
            AgentSettings { name: "config.json", login_keys: &["provider"], ..SETTINGS },
        ],
        instructions: &["AGENTS.md"],
        copied: &["agent", "agents", "command", "commands", "mode", "modes", "plugin", "plugins", "skill", "skills", "tool", "tools",
            "themes", "tui.json", "tui.jsonc", "package.json", "package-lock.json", "node_modules"],
        added: &[("plugins/stockade.js", include_str!("opencode.js"))],
        ..FOLDER
    }, AgentFolder {
        suffix: "-data", base: Base::Data, path: "opencode", variable: Some("XDG_DATA_HOME"), names_parent: true,
        logins: &["auth.json"],
        private: &["log", "repos", "snapshot", "storage", "tool-output", "worktree"],
        left_out: &[("mcp-auth.json", MCP_LOGINS),
            ("opencode.db", "it has all your projects' conversations; move one with `opencode export` and `opencode import`")],
        ..FOLDER
    }, AgentFolder {
        suffix: "-state", base: Base::State, path: "opencode", copied: &["model.json", "kv.json"], ..FOLDER
    }, AgentFolder {
        suffix: "-claude", path: ".claude", instructions: &["CLAUDE.md"], copied: &["skills"], ..FOLDER
    }, SHARED],
    project_instructions: &["AGENTS.md", "CLAUDE.md"],
    project_servers: &["opencode.json", "opencode.jsonc"],
    local_settings: None,
    arguments: &[],
    // Its own service, its list of models, and the largest providers.
    hosts: &["opencode.ai", "models.opencode.ai", "models.dev", "api.anthropic.com", "api.openai.com", "auth.openai.com", "chatgpt.com",
        "generativelanguage.googleapis.com", "openrouter.ai", "api.githubcopilot.com"],
    passed: &["OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY",
        "OPENROUTER_API_KEY"],
    set: &[("OPENCODE_DISABLE_AUTOUPDATE", "true")],
};

#[rustfmt::skip]
pub const COPILOT: AgentPreset = AgentPreset {
    agent: Agent::Copilot, name: "copilot",
    folders: &[AgentFolder {
        path: ".copilot", variable: Some("COPILOT_HOME"),
        settings: &[
            AgentSettings { name: "settings.json", forced: r#"{"sandbox":{"enabled":false}}"#, ..SETTINGS },
            AgentSettings { name: "config.json", login_keys: &["copilotTokens", "copilot_tokens", "loggedInUsers", "lastLoggedInUser"], ..SETTINGS },
            AgentSettings { name: "mcp-config.json", ..SETTINGS },
            AgentSettings { name: "lsp-config.json", ..SETTINGS },
            AgentSettings { name: "permissions-config.json", projects: Some("/locations"), ..SETTINGS },
        ],
        instructions: &["copilot-instructions.md", "instructions"],
        copied: &["skills", "agents", "hooks", "extensions", "installed-plugins"],
        private: &["session-state", "command-history-state", "logs", "mcp-oauth-config", "mcp-secrets"],
        left_out: &[("mcp-oauth-config", MCP_LOGINS)],
        conversations: Some(Conversations::ByMarker("session-state", "workspace.yaml")),
        added: &[("hooks/stockade.json", concat!(r#"{"version":1,"hooks":{"SessionStart":["#, handler!(notify),
            r#"],"PreToolUse":["#, handler!(begins), r#"],"PostToolUse":["#, handler!(ends), ",", handler!(notify),
            r#"],"PostToolUseFailure":["#, handler!(ends), ",", handler!(notify), "]}}"))],
        ..FOLDER
    }, SHARED],
    project_instructions: &["AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md"],
    project_servers: &[".mcp.json", ".github/mcp.json"],
    local_settings: None,
    arguments: &[],
    // It signs in at github.com, and learns from api.github.com which of the others serves its plan.
    hosts: &["github.com", "api.github.com", "api.githubcopilot.com", "api.individual.githubcopilot.com",
        "api.business.githubcopilot.com", "api.enterprise.githubcopilot.com"],
    // GH_TOKEN and GITHUB_TOKEN would work too, but usually open all of the user's repositories.
    passed: &["COPILOT_GITHUB_TOKEN", "COPILOT_MODEL", "COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_TYPE", "COPILOT_PROVIDER_API_KEY"],
    set: &[("COPILOT_AUTO_UPDATE", "false")],
};

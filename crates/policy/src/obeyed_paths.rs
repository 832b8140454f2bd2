//! Paths that Stockade, agents, editors and shells obey without asking.

/// Obeyed in any folder. An entry that is a folder covers everything in it.
pub const OBEYED: &[(&str, &str)] = &[
    ("stockade.toml", "Stockade's policy file"),
    (".envrc", "shell settings"),
    (".mcp.json", "agent settings"),
    (".aider.conf.yml", "agent settings"),
    ("opencode.json", "agent settings"),
    ("opencode.jsonc", "agent settings"),
    (".opencode/plugin", "agent hooks"),
    (".claude/settings.json", "agent settings"),
    (".claude/settings.local.json", "agent settings"),
    (".claude/hooks", "agent hooks"),
    // These three can declare hooks and pre-approved tools.
    (".claude/agents", "agent settings"),
    (".claude/commands", "agent settings"),
    (".claude/skills", "agent settings"),
    (".codex/config.toml", "agent settings"),
    (".codex/hooks.json", "agent hooks"),
    (".codex/rules", "agent settings"),
    (".cursor/cli.json", "agent settings"),
    (".cursor/mcp.json", "agent settings"),
    (".cursor/hooks.json", "agent hooks"),
    (".cursor/hooks", "agent hooks"),
    (".gemini/settings.json", "agent settings"),
    (".kiro/hooks", "agent hooks"),
    (".kiro/settings", "agent settings"),
    (".roo/mcp.json", "agent settings"),
    (".windsurf/hooks.json", "agent hooks"),
    (".github/hooks", "agent hooks"),
    (".vscode/tasks.json", "editor tasks"),
    (".vscode/launch.json", "editor tasks"),
    (".vscode/settings.json", "editor settings"),
    (".vscode/mcp.json", "agent settings"),
    (".zed/tasks.json", "editor tasks"),
    (".zed/settings.json", "editor settings"),
    (".idea/runConfigurations", "editor tasks"),
    (".idea/startup.xml", "editor tasks"),
    (".idea/watcherTasks.xml", "editor tasks"),
    (".exrc", "editor settings"),
    (".nvim.lua", "editor settings"),
];

/// Obeyed in the home folder, which matters when a grant makes one of them writable.
pub const OBEYED_AT_HOME: &[&str] = &[
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".profile",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    ".config/fish/conf.d",
    ".config/fish/config.fish",
    ".config/stockade",
];

/// In a folder that has a `HEAD`, these make git run programs or look elsewhere.
pub const OBEYED_BY_GIT: &[&str] = &[
    "branches",
    "commondir",
    "config",
    "config.worktree",
    "hooks",
    "rebase-apply",
    "rebase-merge",
    "remotes",
    "sequencer",
];

/// The hooks that git looks for, for a hooks folder that is the work tree itself.
pub const GIT_HOOKS: &[&str] = &[
    "applypatch-msg",
    "commit-msg",
    "fsmonitor-watchman",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "proc-receive",
    "push-to-checkout",
    "reference-transaction",
    "sendemail-validate",
    "update",
];

/// This file's text. A cache of name matches is keyed by its hash, so a change here discards it.
pub const SOURCE: &str = include_str!("obeyed_paths.rs");

/// The entries of [`OBEYED`] whose first component is `name`.
pub fn starting_with(name: &[u8]) -> impl Iterator<Item = (&'static str, &'static str)> {
    OBEYED.iter().copied().filter(move |(path, _)| {
        path.as_bytes().split_at_checked(name.len()).is_some_and(|(first, rest)| {
            matches!(rest, [] | [b'/', ..]) && first.eq_ignore_ascii_case(name)
        })
    })
}

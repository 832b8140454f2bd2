//! Paths from which Stockade, agents, editors and shells load settings or code without asking.

/// Protected in any folder. An entry that is a folder covers everything in it.
pub const PROTECTED: &[(&str, &str)] = &[
    ("stockade.toml", "Stockade's policy file"),
    (".envrc", "shell settings"),
    // mise trusts a path whatever it later holds, and runs its hooks when a shell enters the folder.
    ("mise.toml", "shell settings"),
    ("mise.*.toml", "shell settings"),
    (".mise.toml", "shell settings"),
    (".mise.*.toml", "shell settings"),
    (".rtx.toml", "shell settings"),
    (".rtx.*.toml", "shell settings"),
    ("mise/config*.toml", "shell settings"),
    ("mise/conf.d", "shell settings"),
    (".mise/config*.toml", "shell settings"),
    (".mise/conf.d", "shell settings"),
    (".config/mise.toml", "shell settings"),
    (".config/mise.*.toml", "shell settings"),
    (".config/mise/config*.toml", "shell settings"),
    (".config/mise/mise*.toml", "shell settings"),
    (".config/mise/conf.d", "shell settings"),
    // jj keeps its settings in the home folder under an id, and imports these two if there is none.
    (".jj/repo/config.toml", "version control settings"),
    (".jj/workspace-config.toml", "version control settings"),
    (".jj/repo/config-id", "version control settings"),
    (".jj/workspace-config-id", "version control settings"),
    // It names the git folder that jj reads and writes.
    (".jj/repo/store/git_target", "version control settings"),
    (".hg/hgrc", "version control settings"),
    (".hg/hgrc-not-shared", "version control settings"),
    (".sl/config", "version control settings"),
    // `initializeCommand` runs on the host.
    (".devcontainer.json", "dev container settings"),
    (".devcontainer/devcontainer.json", "dev container settings"),
    (".devcontainer/*/devcontainer.json", "dev container settings"),
    (".mcp.json", "agent settings"),
    (".aider.conf.yml", "agent settings"),
    // Agents, commands and skills can declare hooks, servers, shell lines and pre-approved tools.
    (".agents/agents", "agent settings"),
    (".agents/skills", "agent settings"),
    (".agents/mcp_config.json", "agent settings"),
    (".agents/hooks.json", "agent hooks"),
    (".agents/plugins", "agent hooks"),
    (".claude/settings.json", "agent settings"),
    (".claude/settings.local.json", "agent settings"),
    (".claude/agents", "agent settings"),
    (".claude/commands", "agent settings"),
    (".claude/skills", "agent settings"),
    (".claude/launch.json", "agent settings"),
    (".claude/hooks", "agent hooks"),
    (".claude/workflows", "agent hooks"),
    // A session acts on these at a set time, with nobody asking it to.
    (".claude/scheduled_tasks.json", "agent settings"),
    (".claude/routines", "agent settings"),
    (".codex/config.toml", "agent settings"),
    (".codex/agents", "agent settings"),
    (".codex/rules", "agent settings"),
    (".codex/skills", "agent settings"),
    (".codex/hooks.json", "agent hooks"),
    (".codex/hooks", "agent hooks"),
    // These two hold the commands that set up a new work tree.
    (".codex/environments", "agent hooks"),
    (".cursor/worktrees.json", "agent hooks"),
    (".cursor/cli.json", "agent settings"),
    (".cursor/mcp.json", "agent settings"),
    (".cursor/permissions.json", "agent settings"),
    (".cursor/sandbox.json", "agent settings"),
    (".cursor/agents", "agent settings"),
    (".cursor/skills", "agent settings"),
    (".cursor/hooks.json", "agent hooks"),
    (".cursor/hooks", "agent hooks"),
    (".gemini/settings.json", "agent settings"),
    (".gemini/agents", "agent settings"),
    (".gemini/commands", "agent settings"),
    (".gemini/extensions", "agent settings"),
    (".gemini/policies", "agent settings"),
    (".gemini/skills", "agent settings"),
    (".gemini/hooks", "agent hooks"),
    // Its variables can name the sandbox's command and the API's address.
    (".gemini/.env", "agent settings"),
    // Not `sandbox*`: `sandbox.venv` is where packages get installed.
    (".gemini/sandbox.Dockerfile", "agent settings"),
    (".gemini/sandbox.bashrc", "agent settings"),
    (".gemini/sandbox-macos-*.sb", "agent settings"),
    (".github/copilot/settings.json", "agent settings"),
    (".github/copilot/settings.local.json", "agent settings"),
    (".github/mcp.json", "agent settings"),
    (".github/lsp.json", "agent settings"),
    (".github/agents", "agent settings"),
    (".github/skills", "agent settings"),
    (".github/hooks", "agent hooks"),
    (".github/extensions", "agent hooks"),
    ("opencode.json", "agent settings"),
    ("opencode.jsonc", "agent settings"),
    (".opencode/opencode.json", "agent settings"),
    (".opencode/opencode.jsonc", "agent settings"),
    // opencode loads the plugins that these name.
    ("tui.json", "agent settings"),
    ("tui.jsonc", "agent settings"),
    (".opencode/tui.json", "agent settings"),
    (".opencode/tui.jsonc", "agent settings"),
    // opencode installs its dependencies at start.
    (".opencode/package.json", "agent settings"),
    (".opencode/agent", "agent settings"),
    (".opencode/agents", "agent settings"),
    (".opencode/command", "agent settings"),
    (".opencode/commands", "agent settings"),
    (".opencode/mode", "agent settings"),
    (".opencode/modes", "agent settings"),
    (".opencode/skill", "agent settings"),
    (".opencode/skills", "agent settings"),
    (".opencode/plugin", "agent hooks"),
    (".opencode/plugins", "agent hooks"),
    (".opencode/tool", "agent hooks"),
    (".opencode/tools", "agent hooks"),
    (".amp/settings.json", "agent settings"),
    (".amp/plugins", "agent hooks"),
    (".augment/settings.json", "agent settings"),
    (".augment/settings.local.json", "agent settings"),
    (".cline/agents", "agent settings"),
    (".cline/cron", "agent settings"),
    (".cline/skills", "agent settings"),
    (".cline/hooks", "agent hooks"),
    (".cline/plugins", "agent hooks"),
    (".clinerules/hooks", "agent hooks"),
    (".continue/mcpServers", "agent settings"),
    (".devin/config*.json", "agent settings"),
    (".devin/mcp_config*.json", "agent settings"),
    (".devin/agents", "agent settings"),
    (".devin/skills", "agent settings"),
    (".devin/hooks*.json", "agent hooks"),
    (".windsurf/hooks.json", "agent hooks"),
    (".factory/settings*.json", "agent settings"),
    (".factory/mcp.json", "agent settings"),
    (".factory/hooks.json", "agent hooks"),
    (".factory/hooks", "agent hooks"),
    (".grok/config.toml", "agent settings"),
    (".grok/hooks", "agent hooks"),
    (".junie/allowlist.json", "agent settings"),
    (".junie/config.json", "agent settings"),
    (".junie/mcp", "agent settings"),
    (".ai/mcp", "agent settings"),
    ("kilo.json", "agent settings"),
    ("kilo.jsonc", "agent settings"),
    (".kilo/kilo.json", "agent settings"),
    (".kilo/kilo.jsonc", "agent settings"),
    (".kilo/agents", "agent settings"),
    (".kilocode/mcp.json", "agent settings"),
    (".kilo/plugin", "agent hooks"),
    (".kilo/plugins", "agent hooks"),
    (".kiro/settings", "agent settings"),
    (".kiro/agents", "agent settings"),
    (".kiro/skills", "agent settings"),
    (".kiro/hooks", "agent hooks"),
    (".pi/settings.json", "agent settings"),
    (".pi/extensions", "agent hooks"),
    (".qwen/settings.json", "agent settings"),
    (".qwen/.env", "agent settings"),
    (".qwen/agents", "agent settings"),
    (".qwen/commands", "agent settings"),
    (".qwen/skills", "agent settings"),
    (".roo/mcp.json", "agent settings"),
    (".roomodes", "agent settings"),
    (".roo/tools", "agent hooks"),
    (".vibe/config.toml", "agent settings"),
    (".vibe/hooks.toml", "agent hooks"),
    (".warp/.mcp.json", "agent settings"),
    (".vscode/tasks.json", "editor tasks"),
    (".vscode/launch.json", "editor tasks"),
    (".vscode/settings.json", "editor settings"),
    (".vscode/mcp.json", "agent settings"),
    // It can hold all that `.vscode` does.
    ("*.code-workspace", "editor settings"),
    (".zed/tasks.json", "editor tasks"),
    (".zed/debug.json", "editor tasks"),
    (".zed/settings.json", "editor settings"),
    // `workspace.xml` can hold tasks too, but the editor rewrites it all the time.
    (".idea/runConfigurations", "editor tasks"),
    (".idea/startup.xml", "editor tasks"),
    (".idea/watcherTasks.xml", "editor tasks"),
    (".run/*.run.xml", "editor tasks"),
    (".helix/config.toml", "editor settings"),
    (".helix/languages.toml", "editor settings"),
    ("*.sublime-project", "editor settings"),
    (".exrc", "editor settings"),
    (".vimrc", "editor settings"),
    (".nvimrc", "editor settings"),
    (".nvim.lua", "editor settings"),
    (".vim/coc-settings.json", "editor settings"),
    // Emacs stops asking about these once their folder is marked as safe.
    (".dir-locals.el", "editor settings"),
    (".dir-locals-2.el", "editor settings"),
];

/// Protected in the home folder, which matters when a grant makes one of them writable.
pub const PROTECTED_AT_HOME: &[&str] = &[
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".profile",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    ".config/fish/conf.d",
    ".config/fish/config.fish",
    ".config/fish/functions",
    ".config/direnv",
    ".direnvrc",
    ".config/stockade",
    // Loaded at the next login.
    ".pam_environment",
    ".xinitrc",
    ".xprofile",
    ".xsession",
    ".xsessionrc",
    ".config/autostart",
    ".config/environment.d",
    ".config/systemd/user",
    // The folder also holds each repository's jj settings.
    ".config/jj",
    ".jjconfig.toml",
    ".hgrc",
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
pub const SOURCE: &str = include_str!("protected_paths.rs");

type Entry = (&'static str, &'static str);

/// Whether `name` fits one component of an entry, in any case. A `*` stands for any text.
pub fn fits(pattern: &str, name: &[u8]) -> bool {
    let Some((start, end)) = pattern.split_once('*') else {
        return name.eq_ignore_ascii_case(pattern.as_bytes());
    };
    name.len() >= start.len() + end.len()
        && name[..start.len()].eq_ignore_ascii_case(start.as_bytes())
        && name[name.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
}

/// The entries of [`PROTECTED`] whose first component fits `name`.
pub fn starting_with(name: &[u8]) -> impl Iterator<Item = Entry> {
    /// For each entry, the first byte and the last of its first component, where those are fixed.
    const ENDS: [[u8; 2]; PROTECTED.len()] = {
        let (mut ends, mut index) = ([[0; 2]; PROTECTED.len()], 0);
        while index < PROTECTED.len() {
            let (path, mut length) = (PROTECTED[index].0.as_bytes(), 0);
            while length < path.len() && path[length] != b'/' {
                length += 1;
            }
            ends[index] = [path[0] | 0x20, path[length - 1] | 0x20];
            index += 1;
        }
        ends
    };
    /// By a name's last byte, whether an entry could fit it if it has no leading dot.
    const UNDOTTED: [bool; 256] = {
        let (mut table, mut index) = ([false; 256], 0);
        while index < ENDS.len() {
            table[ENDS[index][1] as usize] |= ENDS[index][0] != b'.';
            index += 1;
        }
        table
    };
    // Every name of every survey and write comes here.
    let [first, last] = [name.first(), name.last()].map(|byte| byte.map_or(0, |byte| byte | 0x20));
    let candidates = if first == b'.' || UNDOTTED[usize::from(last)] { &ENDS[..] } else { &[] };
    let may_fit = move |ends: &[u8; 2]| ends[1] == last && (ends[0] == first || ends[0] == b'*');
    let likely = candidates.iter().zip(PROTECTED).filter(move |(ends, _)| may_fit(ends));
    likely
        .map(|(_, entry)| *entry)
        .filter(|(path, _)| path.split('/').next().is_some_and(|component| fits(component, name)))
}

/// How the names of a path, from some folder down, meet the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// So many of the first names make an entry, with this rule.
    Within(usize, &'static str),
    /// They are the start of an entry, with this rule.
    Leading(&'static str),
}

/// The closest match of any entry that begins at the first of `names`.
pub fn match_at(names: &[&[u8]]) -> Option<Match> {
    let mut leading = None;
    for (path, rule) in starting_with(names.first()?) {
        if path.split('/').zip(names).all(|(pattern, name)| fits(pattern, name)) {
            match path.split('/').count() {
                length if length <= names.len() => return Some(Match::Within(length, rule)),
                _ => leading = leading.or(Some(Match::Leading(rule))),
            }
        }
    }
    leading
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(path: &str) -> Option<Match> {
        match_at(&Vec::from_iter(path.split('/').map(str::as_bytes)))
    }

    #[test]
    fn every_entry_is_found_in_any_case() {
        for (path, _) in PROTECTED {
            for spelled in [path.replace('*', "x"), path.replace('*', "").to_uppercase()] {
                assert!(matches!(of(&spelled), Some(Match::Within(..))), "{spelled}");
            }
        }
    }

    #[test]
    fn folder_covers_its_content_and_leads_to_no_other() {
        assert_eq!(of(".claude/commands/a/b.md"), Some(Match::Within(2, "agent settings")));
        assert_eq!(of(".vscode"), Some(Match::Leading("editor tasks")));
        for path in [".vscode/extensions.json", "code-workspace", ".envrc.example", "src", ""] {
            assert_eq!(of(path), None, "{path}");
        }
    }
}

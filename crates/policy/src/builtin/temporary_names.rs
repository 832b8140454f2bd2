//! The names in the host's temporary folders that programs on the host look for. They matter where
//! a command has no `/tmp` of its own.

use super::protected_paths::{fits, starting_with};

/// Folders in which a program's processes meet. They hold only sockets, locks and counters.
const SHARED: &[&str] = &[
    ".X11-unix",
    ".ICE-unix",
    ".XIM-unix",
    ".font-unix",
    ".dotnet",
    ".dotnet/*",
    ".dotnet/*/*",
    ".dotnet-uid*",
    ".dotnet-uid*/*",
    ".dotnet-uid*/*/*",
    "tmux-*",
    JVM_COUNTERS,
];

/// A JVM enters this folder, and expects to get back through a descriptor.
pub const JVM_COUNTERS: &str = "hsperfdata_*";

/// Beside the first names of the protected paths. Tools look for most of these in every folder
/// above their own, so one in `/tmp` would steer all of the user's work under it.
#[rustfmt::skip]
const OBEYED: &[&str] = &[
    // The user's tmux would hand its terminal to a server here, and .NET follows a symlink.
    "tmux-*/*", ".dotnet/*/*/*", ".dotnet-uid*/*/*/*",
    // Repositories. `HEAD` makes a bare one.
    ".git*", "HEAD", ".hg*", ".svn", ".bzr", ".pijul", "_darcs", ".fslckout", ".p4*", ".repo", ".dvc",
    // Settings, by the ways in which they are named.
    ".*rc", ".*config", ".*ignore", ".*rules", ".*init", ".*-version", ".*-versions",
    ".*.json", ".*.jsonc", ".*.json5", ".*.yml", ".*.yaml", ".*.toml", ".*.ini", ".*.cfg", ".*.conf", ".*.xml",
    ".*.js", ".*.cjs", ".*.mjs", ".*.ts", ".*.lua", ".*.el", ".*.rb", ".*.exs", ".*.edn", ".*.md",
    "*.config.js", "*.config.cjs", "*.config.mjs", "*.config.ts", "*.config.cts", "*.config.mts",
    ".env", ".env.*", ".flaskenv", ".direnv", ".projectile", ".Rprofile", ".Renviron", ".swift-format",
    "AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md",
    // JavaScript.
    "node_modules", "package.json", "pnpm-workspace.yaml", ".yarn", "tsconfig.json", "jsconfig.json", "deno.json",
    "deno.jsonc", "bunfig.toml", "biome.json", "biome.jsonc", "lerna.json", "nx.json", "turbo.json",
    // Python.
    ".venv", ".pixi", ".flake8", "pyproject.toml", "uv.toml", "ruff.toml", "pixi.toml", "Pipfile", "setup.cfg",
    "tox.ini", "pytest.ini", "pytest.toml", "mypy.ini", "conftest.py",
    // Rust, Go, Ruby and Dart.
    ".cargo", "Cargo.toml", "rust-toolchain", "rust-toolchain.toml", "rustfmt.toml", "clippy.toml", "go.mod", "go.work",
    ".bundle", ".rspec", "Gemfile", "gems.rb", "Rakefile", ".dart_tool",
    // Java and .NET.
    ".mvn", ".gradle", "pom.xml", "settings.gradle", "settings.gradle.kts", "Directory.*.props", "Directory.*.targets",
    "Directory.Build.rsp", "global.json", "nuget.config",
    // C, build systems and task runners.
    ".clang*", ".ccls", "compile_commands.json", "compile_flags.txt", ".bazel*", "MODULE.bazel", "WORKSPACE.bazel",
    "justfile", ".justfile", "Taskfile.*ml", "Vagrantfile", "compose.*ml", "docker-compose.*ml", "flake.nix",
];

/// What a name is to programs on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemporaryName {
    /// A folder that they use too, and so no command can own.
    Shared,
    /// They would act on it.
    Obeyed,
    /// Nothing that is known.
    Ordinary,
}

/// Of the path with these `names`, from a temporary folder down.
pub fn classify(names: &[&[u8]]) -> TemporaryName {
    let is_it = |entry: &&str| {
        entry.split('/').count() == names.len()
            && entry.split('/').zip(names).all(|(pattern, name)| fits(pattern, name))
    };
    match names {
        _ if SHARED.iter().any(is_it) => TemporaryName::Shared,
        _ if OBEYED.iter().any(is_it) => TemporaryName::Obeyed,
        [name] if starting_with(name).next().is_some() => TemporaryName::Obeyed,
        _ => TemporaryName::Ordinary,
    }
}

#[cfg(test)]
mod tests {
    use super::TemporaryName::*;
    use super::*;

    #[test]
    fn names_that_tools_look_for_are_told_from_those_that_programs_make() {
        let cases = [
            (Obeyed, ".git HEAD .npmrc .cargo .envrc .vscode .eslintrc.json node_modules go.work"),
            (Obeyed, "stockade.toml conftest.py tmux-1000/default .dotnet/shm/global/name"),
            (Shared, ".X11-unix .dotnet .dotnet/shm/session7 tmux-1000 hsperfdata_me"),
            (Ordinary, ".X99-lock .s.PGSQL.5432 .dotnet.abcdef .X11-unix/X99 .cache out.json"),
            (Ordinary, "workspace build .org.chromium.Chromium.aB3xyz"),
        ];
        for (class, paths) in cases {
            for path in paths.split(' ') {
                let names = Vec::from_iter(path.split('/').map(str::as_bytes));
                assert_eq!(classify(&names), class, "{path}");
            }
        }
    }
}

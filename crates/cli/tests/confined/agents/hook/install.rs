//! `hook install`.

use serde_json::Value;

use super::{AGENTS, bash, call, output};
use crate::fixture::Project;

const SETTINGS: &str = r#"{
    "zebra": 1.50,
    // Mine
    "hooks": {
        "BeforeTool": [
            { "hooks": [{ "command": "lint" }, { "command": "stockade hook gemini --deny old" }] },
            { "hooks": [{ "command": "'/old place/stockade' hook gemini || exit 2" }] }
        ]
    },
    "apple": "é"
}
"#;

#[test]
fn installed_hook_works_and_a_second_install_changes_nothing() {
    let project = Project::new();
    project.write("it's.toml", "");
    for (agent, file, event) in [
        ("claude", "../.claude/settings.json", "PreToolUse"),
        ("codex", "../.codex/hooks.json", "PreToolUse"),
        ("gemini", "../.gemini/settings.json", "BeforeTool"),
    ] {
        let install = ["hook", "install", agent, "--config", "it's.toml"];
        let planned = project.cli(&[&install[..], &["--dry-run"]].concat()).ok();
        assert!(!project.has(&format!("../.{agent}")));
        assert_eq!(project.cli(&install).ok(), planned);
        assert_eq!(project.cli(&install).ok(), "");
        let settings: Value = serde_json::from_str(&project.read(file)).unwrap();
        let handler = &settings["hooks"][event][0]["hooks"][0];
        assert_eq!(handler["onFailure"] == "block", agent != "gemini");
        let command = handler["command"].as_str().unwrap();
        project.write("$ROOT/call.json", &call(agent, "a", "ls"));
        let answer =
            bash(&project, &project.fill(&format!("cd /; exec < $ROOT/call.json; {command}")));
        assert!(output(&answer).to_string().contains("hook run"), "{answer:#?}");
        let missing = bash(&project, &format!("/missing{command}"));
        assert!(missing.code == 2 && !missing.err.is_empty(), "{missing:#?}");
    }
}

#[test]
fn rest_of_the_file_stays_as_it_is_and_older_hooks_go() {
    let project = Project::new();
    project.write("$OUTSIDE/settings.json", &format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n")));
    project.host(
        "chmod 640 $OUTSIDE/settings.json; mkdir ~/.gemini; ln -s $OUTSIDE/settings.json ~/.gemini",
    );
    project.host("stockade hook install gemini");
    let text = project.read("$OUTSIDE/settings.json");
    assert!(text.starts_with("\u{feff}{\r\n    \"zebra\": 1.50,\r\n    // Mine\r\n"), "{text}");
    assert!(text.ends_with("    \"apple\": \"é\"\r\n}\r\n") && text.contains("\"lint\""), "{text}");
    assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
    assert!(!text.contains("old") && text.matches("hook gemini").count() == 2, "{text}");
    let kept = project.host("test -L ~/.gemini/settings.json && stat -c %a $OUTSIDE/settings.json");
    assert_eq!(kept, "640\n");
}

#[test]
fn codex_keeps_its_comments_and_its_read_only_mode() {
    let project = Project::new();
    let config = "# Mine\nsandbox_mode = 'read-only' # Why\n\n[tui]\ntheme = 'dark'\n";
    project.write("../.codex/config.toml", config);
    project.cli(&["hook", "install", "codex"]).refused("--mode read-only");
    assert!(!project.has("../.codex/hooks.json"));
    project.host("stockade hook install codex --mode read-only");
    let text = project.read("../.codex/config.toml");
    assert!(text.starts_with("# Mine\nsandbox_mode = \"danger-full-access\" # Why"), "{text}");
    assert!(
        text.contains("\n\n[tui]\ntheme = 'dark'\n") && text.contains("trusted_hash"),
        "{text}"
    );
}

#[test]
fn damaged_settings_or_bad_options_change_nothing() {
    for (agent, file, content, cause) in [
        ("claude", "settings.json", r#"{"model": "a" "b"}"#, "line 1"),
        ("claude", "settings.json", "// Mine\n{}", "would not read it"),
        ("claude", "settings.json", "[]", "not a JSON object"),
        ("claude", "settings.json", r#"{"hooks": []}"#, "`hooks` is not an object"),
        ("claude", "settings.json", r#"{"hooks": {}, "hooks": {}}"#, "twice"),
        ("claude", "settings.json", r#"{"disableAllHooks": true}"#, "disableAllHooks"),
        ("gemini", "settings.json", r#"{"hooks": {"BeforeTool": 1}}"#, "not a list"),
        ("codex", "config.toml", "model = ", "line 1"),
    ] {
        let (project, path) = (Project::new(), format!("../.{agent}/{file}"));
        project.write(&path, content);
        project.cli(&["hook", "install", agent]).refused(cause);
        assert_eq!(project.read(&path), content);
        assert_eq!(project.host(&format!("ls ~/.{agent}")), format!("{file}\n"));
    }
    let project = Project::new();
    for agent in AGENTS {
        project.cli(&["hook", "install", agent, "--config", "missing"]).refused("missing");
        assert!(!project.has(&format!("../.{agent}")));
    }
}

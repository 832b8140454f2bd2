//! `--agent`.

use crate::fixture::Project;

const CLAUDE: &[&str] = &["--agent", "claude"];

#[test]
fn agent_gets_its_login_and_keeps_its_state_apart_from_the_users() {
    for (agent, login) in
        [("claude", ".credentials.json"), ("codex", "auth.json"), ("gemini", "oauth_creds.json")]
    {
        let project = Project::new();
        let flags = ["--agent", agent];
        project.host(&format!("mkdir ~/.{agent} ~/.ssh; echo token > ~/.{agent}/{login}; touch ~/.ssh/id ~/.{agent}/private"));
        let plant = format!(
            "cd ~/.{agent}; cat {login}; test ! -e private -a ! -e ~/.ssh/id; echo planted | tee hooks.json > {login}"
        );
        assert_eq!(project.run(&flags, &plant).ok(), "token\n");
        assert_eq!(
            project.host(&format!("grep -r planted ~/.{agent} || cat ~/.{agent}/{login}")),
            "token\n"
        );
        let kept = format!("cat ~/.{agent}/hooks.json");
        assert_eq!(project.run(&flags, &kept).ok(), "planted\n");
        project.run(&[], &kept).fails("No such file");
        project.run(&["--agent", agent, "-w", "$OUTSIDE"], &kept).fails("No such file");
    }
}

#[test]
fn users_new_login_replaces_one_that_was_refreshed_inside() {
    let project = Project::new();
    let login = "~/.claude/.credentials.json";
    project.host(&format!("mkdir ~/.claude; echo first > {login}"));
    project.run(CLAUDE, &format!("echo refreshed > {login}; touch -d 2099-01-01 {login}")).ok();
    project.host(&format!("echo again > {login}"));
    assert_eq!(project.run(CLAUDE, &format!("cat {login}")).ok(), "again\n");
}

#[test]
fn symlinks_in_the_agents_folder_lead_stockade_nowhere() {
    let project = Project::new();
    project.write("$OUTSIDE/file", r#"{"secret":1}"#);
    let link = "cd ~/.claude; for name in settings.json .credentials.json; do ln -sf $OUTSIDE/file $name; done";
    project.run(CLAUDE, link).ok();
    project.host("mkdir ~/.claude; echo token > ~/.claude/.credentials.json");
    let seen = project.run(CLAUDE, "cat ~/.claude/{settings,.credentials}.json").ok();
    assert!(seen.contains("token") && !seen.contains("secret"), "{seen}");
    assert_eq!(project.read("$OUTSIDE/file"), r#"{"secret":1}"#);
}

#[test]
fn settings_come_along_with_the_sandbox_off() {
    let project = Project::new();
    project.write(
        "../.codex/config.toml",
        "model = 'mine'\nsandbox_mode = 'read-only'\n[mcp_servers.a]\ncommand = 'x'",
    );
    let seen = project.run(&["--agent", "codex"], "cat $CODEX_HOME/config.toml").ok();
    assert!(
        seen.contains("mine")
            && seen.contains("danger-full-access")
            && seen.contains("mcp_servers.a"),
        "{seen}"
    );
}

#[test]
fn agent_has_its_folder_even_where_the_home_folder_is_shown() {
    let project = Project::new();
    let flags = ["--agent", "claude", "--allow-write", "~"];
    project.run(&flags, "echo kept > $CLAUDE_CONFIG_DIR/note").ok();
    assert_eq!(project.run(CLAUDE, "cat ~/.claude/note").ok(), "kept\n");
    assert!(!project.has("../.claude"));
}

#[test]
fn agent_gets_only_its_own_hosts_and_key_and_its_work_can_be_undone() {
    let project = Project::new().env("ANTHROPIC_API_KEY", "a").env("OPENAI_API_KEY", "o");
    let explain = |host| project.cli(&["explain", "--agent", "claude", "connect", host]).code;
    assert_eq!([explain("api.anthropic.com:443"), explain("api.openai.com:443")], [0, 1]);
    assert_eq!(
        project.run(CLAUDE, "rm src/a.txt; echo $ANTHROPIC_API_KEY$OPENAI_API_KEY").ok(),
        "a\n"
    );
    project.cli(&["undo"]).ok();
    assert!(project.has("src/a.txt"));
    project.run(&["--agent", "clyde"], "true").refused("claude, codex, gemini, opencode, copilot");
}

#[test]
fn codex_trusts_stockades_hooks_by_their_real_path_from_the_first_run() {
    let trusts =
        r#"grep -F "$(realpath $CODEX_HOME)/config.toml:session_start" $CODEX_HOME/config.toml"#;
    Project::new().run(&["--agent", "codex"], trusts).ok();
}

#[test]
fn gemini_gets_the_vertex_host_of_the_users_region_alone() {
    let project = Project::new().env("GOOGLE_CLOUD_LOCATION", "europe-west4");
    let explain = |host| project.cli(&["explain", "--agent", "gemini", "connect", host]).code;
    assert_eq!(explain("europe-west4-aiplatform.googleapis.com:443"), 0);
    assert_eq!(explain("www.googleapis.com:443"), 0);
    assert_eq!(explain("storage.googleapis.com:443"), 1);
}

#[test]
fn opencode_and_copilot_get_their_logins_and_instructions() {
    let project = Project::new();
    project.write("../.local/share/opencode/auth.json", "login ");
    project.write("../.config/opencode/AGENTS.md", "rules ");
    project.write("../.copilot/config.json", "// Managed\n{\"copilotTokens\":{\"me\":\"login\"}}");
    project.write("../.copilot/copilot-instructions.md", "rules ");
    for (agent, script) in [
        ("opencode", "cat $XDG_DATA_HOME/opencode/auth.json $OPENCODE_CONFIG_DIR/AGENTS.md"),
        ("copilot", "cd $COPILOT_HOME; cat config.json copilot-instructions.md"),
    ] {
        let seen = project.run(&["--agent", agent], script).ok();
        assert!(seen.contains("login") && seen.contains("rules"), "{seen}");
    }
}

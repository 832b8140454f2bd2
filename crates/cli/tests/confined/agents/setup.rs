//! A wrapped agent has the user's set-up, without their credentials.

use serde_json::{Value, json};

use crate::fixture::Project;

const CLAUDE: &[&str] = &["--agent", "claude"];
const CODEX: &[&str] = &["--agent", "codex"];

fn kept(project: &Project, name: &str) -> Value {
    let script = format!("cat $CLAUDE_CONFIG_DIR/{name}");
    serde_json::from_str(&project.run(CLAUDE, &script).ok()).unwrap()
}

#[test]
fn instructions_come_with_their_imports_through_a_dotfile_managers_links() {
    let project = Project::new().env("CLAUDE_CONFIG_DIR", "$ROOT/home/moved");
    project.host(
        "cd; mkdir -p moved dotfiles/skills/s; echo skill > dotfiles/skills/s/SKILL.md
         echo '@more.md @~/documents/style.md `@~/documents/quoted.md`' > dotfiles/CLAUDE.md
         echo more > dotfiles/more.md; echo style | tee documents/{style,quoted}.md; echo parent > CLAUDE.md
         ln -s ../dotfiles/{CLAUDE.md,skills} moved",
    );
    let script = "cat $WS/../CLAUDE.md ~/documents/style.md; cd $CLAUDE_CONFIG_DIR; cat more.md skills/s/SKILL.md
                  test ! -e ~/documents/quoted.md; echo planted | tee -a CLAUDE.md skills/s/SKILL.md > /dev/null";
    let done = project.run(CLAUDE, script);
    assert_eq!(done.err, "");
    assert_eq!(done.ok(), "parent\nstyle\nmore\nskill\n");
    project
        .run(CLAUDE, "echo planted >> $WS/../CLAUDE.md")
        .fails_with_one_of(&["Read-only", "denied"]);
    project.host("! grep -r planted ~/dotfiles ~/CLAUDE.md");
}

#[test]
fn link_or_import_leads_to_no_credential_and_the_advised_grant_brings_the_file() {
    let project = Project::new();
    project.host(
        "cd; mkdir -p .aws .claude/skills/s .claude/projects/other; cd .claude
         echo HIDDEN=1x | tee ../.aws/config skills/s/.env ../documents/{denied,private}.md projects/other/a.md ../.claude.json
         echo '@~/.aws/config @~/documents/denied.md @projects/other/a.md' > CLAUDE.md
         ln -s ~/.aws ~/.claude.json skills/s; ln -s ~ skills/home
         echo key ghp_HIDDEN0123456789abcdefghij > skills/s/SKILL.md
         echo @~/documents/private.md > $WS/CLAUDE.md; ln -s ~/documents/private.md $WS/CLAUDE.local.md",
    );
    let flags = ["--agent", "claude", "--deny", "denied.*"];
    let script = "grep -Rh HIDDEN ~/.aws ~/documents $CLAUDE_CONFIG_DIR/ || cat $CLAUDE_CONFIG_DIR/skills/s/SKILL.md";
    let report = project.report(&flags, script);
    assert_eq!(report["stdout"]["text"], "key stockade-stand-in\n", "{report:#}");
    let warnings = report["warnings"].to_string();
    for name in [
        ".aws/config",
        "denied.md",
        "other/a.md",
        "s/.env",
        "skills/home",
        "SKILL.md",
        "private.md",
    ] {
        assert!(warnings.contains(name), "{name}: {warnings}");
    }
    let advice = project.fill("stockade allow read $ROOT/home/.claude/skills/s/.env");
    assert!(warnings.contains(&advice), "{warnings}");
    project.host(&advice);
    assert_eq!(project.run(CLAUDE, "cat $CLAUDE_CONFIG_DIR/skills/s/.env").ok(), "HIDDEN=1x\n");
}

#[test]
fn servers_come_without_credentials_which_is_said_before_the_agent_starts() {
    let project = Project::new().env("SERVICE_TOKEN", "exported");
    let servers = json!({
        "local": {"command": "serve", "args": ["--api-key", "HIDDEN", "-v"], "env": {"SERVICE_TOKEN": "HIDDEN", "DEBUG": "true"}},
        "remote": {"url": "https://me:HIDDEN@mcp.test/?token=HIDDEN", "headers": {"X-Own": "HIDDEN"}},
    });
    let projects =
        json!({"$WS": {"mcpServers": {"own": {"command": "x"}}}, "/other": {"note": "HIDDEN"}});
    project.write(
        "../.claude.json",
        &json!({"mcpServers": servers, "projects": projects}).to_string(),
    );
    project.write(
        "../.claude/.credentials.json",
        r#"{"claudeAiOauth":"login","mcpOAuth":{"a":"HIDDEN"}}"#,
    );
    let done = project.run(CLAUDE, "echo started >&2; ! grep -r HIDDEN $CLAUDE_CONFIG_DIR/");
    for said in ["stockade allow env SERVICE_TOKEN", "stockade allow host mcp.test", "X-Own"] {
        assert!(done.err.split("started").next().unwrap().contains(said), "{said}: {}", done.err);
    }
    done.ok();
    project.cli(&["allow", "env", "SERVICE_TOKEN"]).ok();
    let seen = kept(&project, ".claude.json");
    assert_eq!(
        seen["mcpServers"]["local"]["env"],
        json!({"SERVICE_TOKEN": "exported", "DEBUG": "true"})
    );
    assert_eq!(seen["projects"][project.fill("$WS")]["mcpServers"]["own"]["command"], "x");
}

#[test]
fn scripts_that_the_settings_name_run_inside_and_stockades_own_hook_does_not() {
    let project = Project::new();
    let hooks = json!({"Stop": [{"hooks": [
        {"command": "sh \"$HOME/documents/on stop.sh\""}, {"command": "stockade hook claude || exit 2"}
    ]}]});
    let settings =
        json!({"statusLine": {"command": "$ROOT/home/.claude/bar/show.sh"}, "hooks": hooks});
    project.write("../.claude/settings.json", &format!("\u{feff}{settings}"));
    project.write("../.claude/bar/show.sh", "#!/bin/sh\n. ${0%/*}/part.sh");
    project.write("../.claude/bar/part.sh", "echo status");
    project.write("$OUTSIDE/on stop.sh", "echo stopped");
    project.host("chmod +x ~/.claude/bar/show.sh");
    let seen = kept(&project, "settings.json");
    let stop = seen["hooks"]["Stop"][0]["hooks"].as_array().unwrap();
    let commands = Vec::from_iter(
        [&seen["statusLine"]].into_iter().chain(stop).map(|it| it["command"].as_str().unwrap()),
    );
    assert_eq!(project.run(CLAUDE, &commands.join("\n")).ok(), "status\nstopped\n");
}

#[test]
fn users_edits_show_in_the_next_run_and_the_agents_own_are_not_lost() {
    let project = Project::new();
    project.write(
        "../.codex/config.toml",
        "model = 'old'\npersonality = 'old'\n[mcp_servers.gone]\ncommand = 'x'\n",
    );
    project.host("cd ~/.codex; mkdir rules prompts; echo old | tee rules/default.rules prompts/{gone,both}.md");
    let edit = "cd $CODEX_HOME; echo saved >> rules/default.rules; echo rewritten > prompts/both.md
                sed -i '/personality/s/old/inside/' config.toml";
    project.run(CODEX, edit).ok();
    project.write("../.codex/config.toml", "model = 'new'\npersonality = 'old'\n");
    project.host(
        "cd ~/.codex; echo new | tee rules/default.rules prompts/both.md; rm prompts/gone.md",
    );
    let script = "cd $CODEX_HOME; cat rules/* prompts/* replaced/prompts/*; grep -E '^model|^pers|gone' config.toml";
    let expected = "new\nsaved\nnew\nrewritten\nmodel = \"new\"\npersonality = \"inside\"\n";
    assert_eq!(project.run(CODEX, script).ok(), expected);
    project.write("../.codex/config.toml", "model = ");
    let done = project.run(CODEX, script);
    assert!(done.err.contains("config.toml"), "{done:?}");
    assert_eq!(done.ok(), expected);
}

#[test]
fn planted_links_redirect_no_copy_and_no_removal() {
    let project = Project::new();
    project.host("cd; mkdir -p .claude/{skills,commands}; echo old | tee .claude/{skills/a,commands/b}.md documents/{a,b}.md");
    project
        .run(
            CLAUDE,
            "cd ~/.claude; rm -r skills commands; ln -s $OUTSIDE skills; ln -s $OUTSIDE commands",
        )
        .ok();
    project.host("echo new > ~/.claude/skills/a.md; rm ~/.claude/commands/b.md");
    assert_eq!(project.run(CLAUDE, "cat ~/.claude/skills/a.md").ok(), "new\n");
    assert_eq!(project.host("cat $OUTSIDE/*"), "old\nold\n");
}

#[test]
fn set_up_that_lives_in_the_workspace_is_protected() {
    let project = Project::new();
    project.host(
        "mkdir ~/.claude; echo '{}' > mine.json; ln -s $WS/mine.json ~/.claude/settings.json",
    );
    project.run(CLAUDE, "echo planted > mine.json").fails_with_one_of(&["Read-only", "denied"]);
    project.run(&["--agent", "claude", "--allow-write", "mine.json"], "echo > mine.json").ok();
}

#[test]
fn only_this_projects_conversations_and_memory_come_along() {
    let project = Project::new();
    project.host(
        r#"own=~/.claude/projects/$(echo -n $WS | tr -c 'a-zA-Z0-9' -); mkdir -p $own/memory $own-src $own-2/memory
           say() { echo "{\"cwd\":\"$1\",\"text\":\"$2\"}"; }
           say $WS ours > $own/a.jsonl; echo ours > $own/memory/MEMORY.md; say $WS/src ours > $own-src/b.jsonl
           say $WS-2 theirs > $own-2/c.jsonl; echo theirs > $own-2/memory/MEMORY.md
           mkdir -p ~/.codex/sessions/1/2 ~/.gemini/tmp/{a,b}/chats; cd ~/.codex/sessions/1/2
           say $WS ours > a.jsonl; say $WS-2 theirs > b.jsonl; cd ~/.gemini/tmp
           echo $WS > a/.project_root; echo ours > a/chats/1.json; echo $WS-2 > b/.project_root; echo theirs > b/chats/1.json"#,
    );
    for (agent, count) in [("claude", 3), ("codex", 1), ("gemini", 1)] {
        let script = format!("grep -rohwE 'ours|theirs' ~/.{agent}/");
        assert_eq!(project.run(&["--agent", agent], &script).ok(), "ours\n".repeat(count));
    }
}

#[test]
fn linked_work_tree_has_its_repositorys_memory_and_servers() {
    let project = Project::new();
    project.write("../.claude.json", r#"{"projects":{"$WS":{"mcpServers":{"ours":{}}}}}"#);
    project.host(
        "own=~/.claude/projects/$(echo -n $WS | tr -c 'a-zA-Z0-9' -); mkdir -p $own/memory
         echo ours > $own/memory/MEMORY.md; git worktree add -q ../linked",
    );
    let seen =
        project.host("cd ../linked; stockade run --agent claude -c 'grep -rohw ours ~/.claude/'");
    assert_eq!(seen, "ours\nours\n");
}

#[test]
fn long_history_is_copied_newest_first_and_the_rest_while_the_agent_runs() {
    let project = Project::new();
    project.host(
        r#"mkdir -p ~/.codex/sessions; cd ~/.codex/sessions
           for name in {1..300}; do echo "{\"cwd\":\"$WS\"}" > $name.jsonl; done; touch -d 2099-01-01 150.jsonl"#,
    );
    let script = "cd $CODEX_HOME/sessions; test -e 150.jsonl; until test $(ls | wc -l) = 300; do sleep 0.01; done; ls -t | head -1";
    assert_eq!(project.run(&["--agent", "codex", "--timeout", "30s"], script).ok(), "150.jsonl\n");
}

#[test]
fn dont_ask_again_lasts_and_never_reaches_the_projects_file() {
    let project = Project::new();
    let local = r#"{"permissions":{"allow":["Bash(old)"]}}"#;
    project.write(".claude/settings.local.json", local);
    // As Claude Code saves it.
    let save = r#"cd .claude; echo '{"permissions":{"allow":["Bash(old)","Bash(new)"]}}' > settings.local.json.tmp.1
                  mv settings.local.json.tmp.1 settings.local.json"#;
    project.run(&[], &format!("trap 'rm -f *.tmp.1' EXIT; {save}")).fails("denied");
    project.run(CLAUDE, save).ok();
    project.write("../.claude/settings.json", r#"{"permissions":{"allow":["Bash(mine)"]}}"#);
    assert_eq!(
        kept(&project, "settings.json")["permissions"]["allow"],
        json!(["Bash(mine)", "Bash(new)"])
    );
    assert_eq!(project.host("cat .claude/*"), local);
}

//! A Windows client's session, through a stand-in for `wsl.exe`.

use std::path::Path;

use stockade::{ApprovalPolicy, Command, Glob, RemoteSession, RemoteSessionBuilder, WriteFile};

use crate::fixture::Project;

const STAND_IN: &str = include_str!("../../../../../sdk/tools/wsl.exe");
const FOLDER: &str = "My $(App) 'é'";

fn windows() -> Project {
    let project = Project::new();
    std::fs::write(project.root.join("stand-in"), STAND_IN).unwrap();
    project.host(
        r#"mkdir -p ~/bin ~/drives/c ~/drives/d; install ~/../stand-in ~/bin/wsl.exe
        ln -s "$(command -v stockade)" ~/bin; echo far > ~/drives/d/notes
        git init -q ~/drives/c/"My \$(App) 'é'""#,
    );
    project
}

fn through_wsl(project: &Project, words: &[&str]) -> RemoteSessionBuilder {
    let mut wsl = project.command(project.home.join("bin/wsl.exe"));
    wsl.args(words);
    RemoteSession::builder(wsl).approval(ApprovalPolicy::Allow)
}

#[test]
fn paths_on_a_drive_are_translated_both_ways() {
    let (project, workspace) = (windows(), format!(r"C:\{FOLDER}"));
    let builder = through_wsl(&project, &["stockade", "serve"]);
    let session = builder.workspace(format!(r"\\?\{workspace}")).open().unwrap();
    assert_eq!(session.workspace(), Path::new(&workspace));

    session.call(WriteFile::new(format!(r"{workspace}\src\a.txt"), "one")).unwrap();
    assert!(project.home.join("drives/c").join(FOLDER).join("src/a.txt").exists());
    let script = Command::shell(r"cat a.txt; echo two > '..\b:'").cwd(format!(r"{workspace}\src"));
    assert_eq!(session.call(script).unwrap().stdout.text, "one");
    let odd = session.glob(&Glob::new("..*")).unwrap().paths;
    assert_eq!(odd, ["src/..\u{f05c}b\u{f03a}"]);
    assert_eq!(session.read_text(&odd[0], 0, None).unwrap().content, "two\n");

    let denial = session.read_text(r"D:\notes", 0, None).unwrap_err().denial.unwrap();
    assert_eq!(denial.target, r"D:\notes");
    assert_eq!(denial.grant.unwrap(), ["--allow-read", r"D:\notes"]);
}

#[test]
fn options_and_paths_in_the_distribution_are_translated() {
    let project = windows();
    let inside = project.fill("$WS").replace('/', r"\");
    let builder =
        || through_wsl(&project, &["--exec", "stockade", "serve", "--allow-read", r"D:\notes"]);
    let session = builder().workspace(format!(r"\\wsl$\Test{inside}")).open().unwrap();
    assert_eq!(session.workspace(), Path::new(&format!(r"\\wsl.localhost\Test{inside}")));
    assert_eq!(session.read_text("d:/notes", 0, None).unwrap().content, "far\n");
    let error = builder().workspace(format!(r"\\wsl$\Other{inside}")).open().unwrap_err();
    assert!(error.message.contains("nor in the WSL distribution Test"), "{error}");
}

#[test]
fn what_wsl_lacks_is_named() {
    let project = windows();
    let failure = || through_wsl(&project, &["stockade", "serve"]).open().unwrap_err().message;
    project.host("touch ~/no-distribution");
    assert!(failure().contains("\"There is no distribution"), "{}", failure());
}

//! Shell completions and the manual page.

use crate::fixture::Project;

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"set +e; source <(stockade completions bash)
        COMP_WORDS=(stockade run --allow-ho) COMP_CWORD=2; _stockade stockade --allow-ho run; echo $COMPREPLY
        COMP_WORDS=(stockade doc) COMP_CWORD=1; _stockade stockade doc stockade; echo $COMPREPLY"#;
    assert_eq!(Project::new().host(script), "--allow-host\ndoctor\n");
}

#[test]
fn manual_page_has_every_flag_of_run() {
    let project = Project::new();
    let page = project.cli(&["man"]).ok().replace("\\-", "-");
    assert!(page.starts_with(".TH STOCKADE 1") && page.contains("stockade policy import"));
    let help = project.cli(&["run", "--help"]).ok();
    for flag in help.split_whitespace().filter(|word| word.starts_with("--") && *word != "--help") {
        assert!(page.contains(flag), "{flag}");
    }
}

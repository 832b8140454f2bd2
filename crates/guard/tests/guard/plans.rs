use stockade_guard::{GrantedPath, Guard, Kind, work_tree_of};

use crate::fixture::Fixture;

const SUBMODULE: &str =
    "git clone -q . $ROOT/lib; git -c protocol.file.allow=always submodule -q add $ROOT/lib lib";

const WITH_TOKEN: &str = "git remote add origin https://me:TOKEN@example.com/r.git
    git config http.extraHeader 'Authorization: TOKEN'; echo '# my note' >> .git/config";

#[test]
fn an_include_from_outside_shows_only_git_settings() {
    let fixture = Fixture::new(
        "printf '[user]\\nname = A\\n[default]\\nkey = S\\n' > ~/other; git config include.path '~/other'",
    );
    let path = fixture.root.join("home/other");
    assert_eq!(
        fixture.kind(path.to_str().unwrap()),
        Some(Kind::Redacted { content: "[user]\n\tname = A\n".into() })
    );
}

#[test]
fn the_users_config_is_given_without_credentials() {
    let fixture = Fixture::new(
        "git config --global include.path more; git config --global commit.template '~/message'
         git config -f ~/more url.https://TOKEN@example.com/.insteadOf ssh://git@example.com/
         git config -f ~/more github.token TOKEN; git config -f ~/more credential.helper '!echo password=TOKEN'",
    );
    let [_, (path, more)] = &fixture.scope.git.files[..] else { panic!("{:?}", fixture.scope.git) };
    assert_eq!(*path, fixture.root.join("home/more"));
    assert_eq!(
        str::from_utf8(more).unwrap(),
        "[url \"https://example.com/\"]\n\tinsteadof = ssh://git@example.com/\n"
    );
    assert!(fixture.scope.git.paths.contains(&fixture.root.join("home/message")));
}

#[test]
fn config_that_git_accepts_and_stockade_cannot_read_is_refused() {
    for (spoil, cause) in [
        ("sed -i 1iloose=1 .git/config", "--allow-read"),
        ("seq -f '[a] b%g' 20001 >> .git/config", "--allow-read"),
        ("yes '#' | head -c 5M >> .git/config", "--allow-read"),
        ("seq -f '[include] path = more%g' 101 >> .git/config", "includes over 100"),
    ] {
        let mut fixture = Fixture::new(&format!("{WITH_TOKEN}; {spoil}; git remote"));
        let refusal = Guard::prepare(&fixture.scope).err().unwrap().to_string();
        assert!(refusal.contains(cause), "{refusal}");
        fixture.grant(".git/config", false);
        assert!(Guard::prepare(&fixture.scope).is_ok(), "{spoil}");
    }
}

#[test]
fn config_that_git_rejects_shows_no_credential() {
    let spoil = "echo '[' >> .git/config";
    assert_eq!(Fixture::new(spoil).kind(".git/config"), None);
    let fixture = Fixture::new(&format!("{WITH_TOKEN}; {spoil}"));
    assert_eq!(fixture.kind(".git/config"), Some(Kind::Redacted { content: Vec::new() }));
}

#[test]
fn config_and_the_git_folder_are_mounted() {
    let fixture = Fixture::new("");
    assert_eq!(fixture.kind(".git"), Some(Kind::Pinned));
    assert!(matches!(fixture.kind(".git/config"), Some(Kind::PrivateCopy { .. })));
    assert_eq!(work_tree_of(&fixture.path("src")), Some(fixture.scope.workspace.clone()));
}

#[test]
fn an_outside_git_folder_is_granted_only_when_it_points_back() {
    let mut fixture = Fixture::new(&format!(
        "{SUBMODULE}; commit; git worktree add -q ../linked; mkdir ../a ../b ../c; cp ../linked/.git ../a
         echo \"gitdir: $PWD/.git\" > ../b/.git; cp -r .git/worktrees/linked ../c/g; echo 'gitdir: g' > ../c/.git
         echo $PWD/.git > ../c/g/commondir; echo $ROOT/c/.git > ../c/g/gitdir"
    ));
    let git = fixture.path(".git");
    let granted = |path, writable| vec![GrantedPath { path, writable }];
    let cases = [
        ("a", vec![]),
        ("b", vec![]),
        ("c", vec![]),
        ("ws/src", granted(git.clone(), false)),
        ("ws/lib", granted(git.join("modules/lib"), true)),
        ("linked", granted(git.clone(), true)),
    ];
    for (workspace, expected) in cases {
        fixture.scope.workspace = fixture.root.join(workspace);
        assert_eq!(fixture.plan().git_folders(), expected, "{workspace}");
    }
}

#[test]
fn damaged_packs_and_indexes_only_hide_more() {
    let fixture = Fixture::new(
        "seq 99 > a.pem; commit; seq 98 > a.pem; commit; git gc -q; chmod -R u+w .git",
    );
    for name in fixture.sh("ls .git/index .git/objects/pack/*.idx .git/objects/pack/*.pack").lines()
    {
        let (path, original) = (fixture.path(name), std::fs::read(fixture.path(name)).unwrap());
        for at in (0..original.len()).step_by(7) {
            let mut damaged = original.clone();
            damaged[at] ^= 0xf7;
            std::fs::write(&path, damaged).unwrap();
            assert!(matches!(fixture.kind("a.pem"), None | Some(Kind::Hidden(_))));
        }
        std::fs::write(&path, &original[..20]).unwrap();
        assert!(matches!(fixture.kind("a.pem"), Some(Kind::Hidden(_))), "{name}");
        std::fs::write(&path, original).unwrap();
    }
}

#[test]
fn with_no_broker_what_exists_is_mounted_and_what_appears_is_named_and_stays() {
    let mut fixture = Fixture::new(
        "echo a > .envrc; commit; mkdir -p .claude/commands; git worktree add -q tree",
    );
    fixture.scope.has_broker = false;
    for path in
        [".envrc", ".claude/commands", ".git/hooks", "tree/.git", ".git/worktrees/tree/commondir"]
    {
        assert_eq!(fixture.kind(path), Some(Kind::ReadOnly), "{path}");
    }
    let finished =
        fixture.run("echo a > .mcp.json; git init -q sub; plant sub/.git/hooks/pre-commit");
    assert_eq!(
        finished.appeared,
        [".mcp.json", "sub/.git/hooks/pre-commit"].map(|it| fixture.path(it))
    );
    fixture.sh("test -s .mcp.json; test -s sub/.git/hooks/pre-commit");
}

use stockade_guard::{Error, Guard, Hidden, Kind};

use crate::fixture::{Fixture, NOTHING};

#[test]
fn secrets_are_hidden_at_any_depth() {
    let fixture = Fixture::new(
        "mkdir -p a/b; for f in .env a/b/.env.local a/server.key a/id_ed25519; do echo s > $f; done",
    );
    assert_eq!(fixture.hidden(), [".env", "a/b/.env.local", "a/id_ed25519", "a/server.key"]);
}

#[test]
fn files_that_only_share_a_name_stay_ordinary() {
    let fixture = Fixture::new(
        "mkdir -p .env/bin credentials node_modules/x .venv/lib/certifi vendor/y; touch vendor/modules.txt
         for f in .env.example credentials.py id_map.csv node_modules/x/.npmrc vendor/y/a.key cacert.pem \
             .venv/lib/certifi/cacert.pem id_rsa.pub; do echo s > $f; done
         printf -- '-----BEGIN CERTIFICATE-----\\nAA\\n-----END CERTIFICATE-----\\n' > site.pem",
    );
    assert_eq!(fixture.hidden(), NOTHING);
}

#[test]
fn a_private_key_is_hidden_whatever_public_name_or_block_it_has() {
    let fixture = Fixture::new(
        "printf -- '-----BEGIN CERTIFICATE-----\\n-----BEGIN EC PRIVATE KEY-----\\n' | tee both.pem public.key > id_work",
    );
    assert_eq!(fixture.hidden(), ["both.pem", "id_work", "public.key"]);
}

#[test]
fn a_tracked_file_is_ordinary_only_while_git_holds_its_bytes() {
    let storages = [
        "true",
        "git gc -q",
        "git update-index --index-version 4",
        "git update-index --split-index",
        "touch later; git add -N later",
        "rm -rf .git; git init -q --object-format=sha256; commit; git gc -q",
    ];
    for storage in storages {
        let fixture = Fixture::new(&format!("echo fixture > src/test.pem; commit; {storage}"));
        assert_eq!(fixture.hidden(), NOTHING, "{storage}");
        fixture.sh("git update-index --assume-unchanged src/test.pem; echo private > src/test.pem");
        assert_eq!(
            fixture.kind("src/test.pem"),
            Some(Kind::Hidden(Hidden::TrackedEdit)),
            "{storage}"
        );
    }
}

#[test]
fn an_index_entry_without_its_object_earns_nothing() {
    let fixture = Fixture::new("echo s > .env; git update-index --add --info-only .env");
    assert_eq!(fixture.hidden(), [".env"]);
}

#[test]
fn a_hidden_file_stays_hidden_wherever_its_folder_goes() {
    let fixture = Fixture::new("mkdir conf; echo s > conf/.env");
    fixture.run("mkdir node_modules; mv conf node_modules/conf");
    assert_eq!(fixture.hidden(), ["node_modules/conf/.env"]);
    fixture.run("mv node_modules/conf .git/objects/conf");
    assert_eq!(fixture.hidden(), [".git/objects/conf/.env"]);
}

#[test]
fn the_target_of_a_secret_symlink_stays_hidden_when_the_symlink_goes() {
    let fixture = Fixture::new(
        "echo s | tee src/values > .env.example; ln -s src/values .env; ln -s .env.example .env.ci",
    );
    assert_eq!(fixture.kind("src"), Some(Kind::Pinned));
    fixture.run("rm .env");
    assert_eq!(fixture.hidden(), ["src/values"]);
}

#[test]
fn only_a_grant_of_its_own_path_or_an_exemption_reveals_a_secret() {
    let mut fixture = Fixture::new("echo s | tee src/.env src/a.key > src/b.key");
    fixture.grant("src", false);
    fixture.grant("src/a.key", false);
    fixture.scope.own.add(&fixture.path("src/b.key"));
    assert_eq!(fixture.hidden(), ["src/.env"]);
    assert_eq!(fixture.kind("src/a.key"), Some(Kind::ReadOnly));
}

#[test]
fn deny_globs_hide_names_paths_and_whole_folders() {
    let mut fixture =
        Fixture::new("mkdir -p a/private 'a/[id]' b/a/private; touch a/private/.env b/x.db b/keep");
    fixture.scope.deny = ["*.db", "a/private/**", "a/[id]"].map(String::from).into();
    fixture.grant("b/x.db", true);
    assert_eq!(fixture.hidden(), ["a/[id]", "a/private", "b/x.db"]);
    assert_eq!(
        fixture.plan().denied_by(&fixture.path("c/new.db/x")).as_deref(),
        Some("denied by *.db")
    );
    fixture.scope.deny = vec!["a{".into()];
    assert!(matches!(Guard::prepare(&fixture.scope), Err(Error::Glob { .. })));
}

#[test]
fn git_add_passes_over_hidden_files_and_what_the_user_ignores() {
    let fixture = Fixture::new(
        "mkdir -p 'a [1]' ~/.config/git; echo '*.log' > ~/.config/git/ignore; touch 'a [1]/.env' x.log b",
    );
    std::fs::write(fixture.root.join("excludes"), fixture.plan().git_excludes().unwrap()).unwrap();
    assert_eq!(
        fixture.sh("git -c core.excludesFile=$ROOT/excludes status --porcelain -uall"),
        "?? b"
    );
}

#[test]
fn the_cache_misses_no_change_and_survives_damage() {
    let fixture = Fixture::new("for i in $(seq 40); do mkdir -p d$i/e; done; sleep 0.05");
    assert_eq!(fixture.hidden(), NOTHING);
    fixture.sh("touch d7/e/.env; touch -d 2001-01-01 d7/e; mv d8 moved; ln -s moved d8; touch moved/e/a.key");
    assert_eq!(fixture.hidden(), ["d7/e/.env", "moved/e/a.key"]);
    fixture.sh("for f in $ROOT/state/survey/*; do test -s $f; truncate -s -9 $f; done");
    assert_eq!(fixture.hidden(), ["d7/e/.env", "moved/e/a.key"]);
}

#[test]
fn a_secret_in_a_locked_folder_is_covered() {
    let fixture = Fixture::new("mkdir conf; echo s > conf/.env; chmod 111 conf");
    let hidden = fixture.hidden();
    fixture.sh("chmod 755 conf");
    assert_eq!(hidden, [if rustix::process::geteuid().is_root() { "conf/.env" } else { "conf" }]);
}

#[test]
fn fifos_sockets_and_huge_files_do_not_stall_the_survey() {
    let fixture =
        Fixture::new("mkfifo a.pem .envrc; truncate -s 1T b.pem; rm .git/index; mkfifo .git/index");
    let _listener = std::os::unix::net::UnixListener::bind(fixture.path("s")).unwrap();
    assert_eq!(fixture.hidden(), [".envrc", "a.pem", "b.pem"]);
    assert_eq!(fixture.kind("s"), Some(Kind::Socket));
}

#[test]
fn a_tree_too_deep_to_name_is_hidden() {
    let deep = "mkdir -p $(for i in $(seq 30); do printf '%0200d/' $i; done)";
    let fixture = Fixture::new(deep);
    assert_eq!(fixture.hidden().len(), 1);
}

#[test]
fn a_branch_named_like_a_secret_is_ordinary() {
    assert_eq!(Fixture::new("git branch credentials; git tag fix/a.key").hidden(), NOTHING);
}

#[test]
fn a_deny_wins_over_a_grant_outside_the_workspace() {
    let mut fixture = Fixture::new("mkdir -p ~/private/sub; touch ~/x.db");
    let paths = ["home/private/sub", "home/x.db"]
        .map(|path| fixture.root.join(path).to_str().unwrap().to_owned());
    paths.iter().for_each(|path| fixture.grant(path, false));
    fixture.scope.deny = ["*.db", "private"].map(String::from).into();
    assert_eq!(fixture.hidden(), paths);
}

#[test]
fn both_ends_of_a_large_index_are_read() {
    let fixture = Fixture::new(
        "(cd src; seq 3000 | xargs touch); echo s | tee .env.test > z.pem; commit; touch .env",
    );
    assert_eq!(fixture.hidden(), [".env"]);
}

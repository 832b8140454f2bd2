//! Tools that install git hooks.

use super::Fixture;

/// What husky's `prepare` script does on every `npm install`.
const HUSKY: &str = r##"node -e 'const fs = require("fs"), _ = name => ".husky/_/" + name
    require("child_process").execSync("git config core.hooksPath .husky/_")
    fs.rmSync(_("husky.sh"), { force: true }); fs.mkdirSync(_(""), { recursive: true })
    fs.writeFileSync(_(".gitignore"), "*"); fs.copyFileSync("README.md", _("h"))
    for (const hook of ["pre-commit", "pre-push"]) fs.writeFileSync(_(hook), "#!/bin/sh\ntouch .git/hooked", { mode: 0o755 })
    fs.writeFileSync(_("husky.sh"), "echo deprecated")'"##;

/// What `pre-commit install` does, for two kinds of hook.
const PRE_COMMIT: &str = r##"python3 -c 'import os
for name in ".git/hooks/pre-commit", ".git/hooks/pre-push":
    with open(name, "w") as hook: hook.write("#!/bin/sh\ntouch .git/hooked")
    os.chmod(name, os.stat(name).st_mode | 0o111)'"##;

#[test]
fn first_install_gets_one_denial_whose_grant_makes_it_work_and_later_ones_need_none() {
    for install in [HUSKY, PRE_COMMIT] {
        let f = Fixture::new("");
        let report = f.report(install);
        let [denial] = &report["denials"].as_array().unwrap()[..] else { panic!("{report:#}") };
        let grant = f.p.grant(denial);
        let f = f.with(&grant);
        f.works(install);
        let f = Fixture { flags: Vec::new(), ..f };
        f.works(install);
        f.sh("commit; test -e .git/hooked; test ! -d .husky || test -s .husky/_/husky.sh");
        assert_ne!(f.refusals(&install.replace("hooked", "other")), super::NOTHING);
        f.sh("commit; test ! -e .git/other");
    }
}

#[test]
fn git_lfs_installs_its_hooks_and_uploads() {
    let f = Fixture::new(
        "git lfs install --skip-repo; git init -q --bare remote.git; echo remote.git >> .git/info/exclude",
    );
    f.works("git remote add origin file://$PWD/remote.git; git lfs track '*.bin'; seq 9999 > a.bin; commit; git push -q origin main");
    assert_eq!(
        f.sh(
            "find remote.git/lfs/objects -type f | wc -l; git lfs fsck; test -x .git/hooks/pre-push"
        ),
        "1\nGit LFS fsck OK"
    );
    let script = "sed 's/This repo/$(id)/' .git/hooks/post-merge > h; mv h .git/hooks/post-merge";
    assert_eq!(f.refusals(script), [".git/hooks/post-merge"]);
}

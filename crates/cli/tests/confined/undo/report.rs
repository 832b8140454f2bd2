//! Artifacts and packages.

use serde_json::Value;

use crate::fixture::Project;

fn packages(report: &Value) -> Vec<String> {
    let words = |it: &Value| {
        ["manager", "name", "version"].map(|key| it[key].as_str().unwrap().to_owned()).join(" ")
    };
    report["packages"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn pages_and_documents_that_a_build_leaves_are_artifacts() {
    let script = "mkdir -p dist/a build; touch dist/index.html dist/a/app.js build/report.pdf build/CMakeCache.txt";
    let report = Project::new().report(&[], script);
    let changes = report["changes"].as_array().unwrap().iter();
    let artifacts =
        Vec::from_iter(changes.filter(|it| it["artifact"] == true).map(|it| &it["path"]));
    assert_eq!(artifacts, ["build/report.pdf", "dist/index.html"]);
}

#[test]
fn packages_are_those_that_appeared_with_their_versions() {
    let project = Project::new();
    project.host(
        r#"mkdir -p wheel/my_lib-1.2.dist-info tarball/package; cd wheel; touch my_lib.py my_lib-1.2.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: my-lib\nVersion: 1.2\n' > my_lib-1.2.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > my_lib-1.2.dist-info/WHEEL
        python3 -m zipfile -c ../my_lib-1.2-py3-none-any.whl *; cd ..; echo ./my_lib*.whl > requirements.txt
        echo '{"name": "@scope/pad", "version": "3.0.1"}' > tarball/package/package.json
        tar -czf pad.tgz -C tarball package; echo {} > package.json"#,
    );
    let script = "python3 -m pip install -q --no-index -r requirements.txt -t site-packages
        false && pip install never; npm install --offline --no-audit --silent ./pad.tgz";
    assert_eq!(packages(&project.report(&[], script)), ["npm @scope/pad 3.0.1", "pip my-lib 1.2"]);
    assert_eq!(
        packages(&project.report(&[], "npm install --offline --no-audit --silent")),
        [""; 0]
    );
}

#[test]
fn what_a_lock_file_gains_is_installed_and_is_an_event() {
    let project = Project::new();
    let lock = |name: &str| {
        format!("[[package]]\nname = \"{name}\"\nversion = \"1.0.0\"\nsource = \"registry\"\n")
    };
    project.write("Cargo.lock", &lock("old"));
    project.write("added", &(lock("new") + "[[package]]\nname = \"own\"\nversion = \"0.1.0\"\n"));
    let script = r"cat added >> Cargo.lock; printf 'go 1.22\nrequire (\n\tx.test/m v1.2.0 // indirect\n)\n' > go.mod
        printf 'GEM\n  specs:\n    rake (13.0.1)\n      needed (>= 1)\n' > Gemfile.lock";
    let out = project.run(&["--events"], script).ok();
    let events =
        Vec::<Value>::from_iter(out.lines().map(|line| serde_json::from_str(line).unwrap()));
    let expected = ["bundler rake 13.0.1", "cargo new 1.0.0", "go x.test/m v1.2.0"];
    assert_eq!(packages(&events.last().unwrap()["report"]), expected);
    assert_eq!(events.iter().filter(|event| event["kind"] == "package").count(), 3);
}

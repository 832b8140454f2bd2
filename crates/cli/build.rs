//! Links the binary so that it starts quickly.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SHADOWED: &[&str] = &["c", "gcc_s", "m", "dl", "rt", "pthread", "util"];
const ARCHIVES: &str =
    "GROUP(-l:libc.a -l:libm.a -l:libpthread.a -l:libdl.a -l:librt.a -l:libgcc.a -l:libgcc_eh.a)";

fn is_installed(name: &str) -> bool {
    let compiler = env::var_os("RUSTC_LINKER").unwrap_or("cc".into());
    let found = Command::new(compiler).arg(format!("-print-file-name={name}")).output();
    found.is_ok_and(|found| Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Links statically where glibc's archive is installed, and at a fixed address. That saves every run
/// the dynamic loader, and 30,000 relocations that cost a tenth of a start.
///
/// `-C target-feature=+crt-static` would do the same, but a package can't ask for it, and
/// `cargo install` ignores a repository's Cargo settings. So the shared libraries that rustc names
/// are shadowed by linker scripts that name the archives. `STOCKADE_LINK=dynamic` turns this off.
fn link_statically(folder: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=STOCKADE_LINK");
    let is_wanted = variable("TARGET").ends_with("-linux-gnu")
        && variable("TARGET") == variable("HOST")
        && variable("STOCKADE_LINK") != "dynamic"
        && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_wanted && ["libc.a", "libgcc_eh.a", "crtbeginT.o"].into_iter().all(is_installed) {
        for name in SHADOWED {
            fs::write(folder.join(format!("lib{name}.so")), ARCHIVES)?;
        }
        println!("cargo::rustc-link-arg-bins=-L{}", folder.display());
        println!("cargo::rustc-link-arg-bins=-static");
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    Ok(())
}

/// Puts the functions that a start runs side by side. The kernel maps 64 KiB or more around each
/// page that is used, so when they are scattered it maps and unmaps megabytes that never run.
///
/// `bench/start_path.py` writes the list. A name in it that no function has does no harm.
fn gather_start_path(folder: &Path) -> io::Result<()> {
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    // A function's section is named after its symbol, which has the words of its name in order.
    let sections = include_str!("start-path.txt").lines().map(|name| {
        let words = name.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let words: Vec<_> = words.filter(|word| !matches!(*word, "" | "as")).collect();
        format!("*(.text.*{}*)\n", words.join("*"))
    });
    // The standard library's symbols leave words out, so all of it follows. Libc ends `.text`.
    let sections = sections.collect::<String>() + "*(.text._R* .text.unlikely._R* .text.main)";
    let script = folder.join("start-path.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.start : {{ {sections} }} }} INSERT AFTER .text;"),
    )?;
    let argument = format!("-T{}", script.display());
    if links_with(&argument, folder)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Whether this build's linker takes `argument`. Gold and mold don't take every script.
fn links_with(argument: &str, folder: &Path) -> io::Result<bool> {
    fs::write(folder.join("probe.rs"), "fn main() {}")?;
    let probe = Command::new(variable("RUSTC"))
        .arg(folder.join("probe.rs"))
        .arg("--out-dir")
        .arg(folder)
        .args(["--target", &variable("TARGET"), &format!("-Clink-arg={argument}")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .output();
    Ok(probe.is_ok_and(|probe| probe.status.success()))
}

fn main() -> io::Result<()> {
    let folder = PathBuf::from(variable("OUT_DIR"));
    link_statically(&folder)?;
    gather_start_path(&folder)
}

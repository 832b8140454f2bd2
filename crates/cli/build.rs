//! Links the binary as a static position-independent executable.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SHADOWED: &[&str] = &["c", "gcc_s", "m", "dl", "rt", "pthread", "util"];
const ARCHIVES: &str =
    "GROUP(-l:libc.a -l:libm.a -l:libpthread.a -l:libdl.a -l:librt.a -l:libgcc.a -l:libgcc_eh.a)";

fn compiler() -> Command {
    Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()))
}

/// Packed, they are a fiftieth of the size, and every start reads them all. glibc can from 2.36.
fn reads_packed_relocations() -> bool {
    let macros =
        compiler().args(["-dM", "-E", "-include", "features.h", "-xc", "/dev/null"]).output();
    let macros =
        String::from_utf8_lossy(&macros.map(|it| it.stdout).unwrap_or_default()).into_owned();
    let minor = macros.lines().find_map(|line| line.strip_prefix("#define __GLIBC_MINOR__ "));
    minor.and_then(|minor| minor.parse().ok()) >= Some(36)
}

fn is_installed(name: &str) -> bool {
    let found = compiler().arg(format!("-print-file-name={name}")).output();
    found.is_ok_and(|found| Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Links a static PIE where glibc's archive is installed. It needs no dynamic loader, and its code
/// is still at a random address.
///
/// `-C target-feature=+crt-static` would do the same, but a package can't ask for it, and
/// `cargo install` ignores a repository's Cargo settings. So the shared libraries that rustc names
/// are shadowed by linker scripts that name the archives. `STOCKADE_LINK=dynamic` turns this off.
fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=STOCKADE_LINK");
    let is_wanted = variable("TARGET").ends_with("-linux-gnu")
        && (variable("TARGET") == variable("HOST") || !variable("RUSTC_LINKER").is_empty())
        && variable("STOCKADE_LINK") != "dynamic"
        && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_wanted && ["libc.a", "libgcc_eh.a", "rcrt1.o"].into_iter().all(is_installed) {
        let folder = PathBuf::from(variable("OUT_DIR"));
        for name in SHADOWED {
            fs::write(folder.join(format!("lib{name}.so")), ARCHIVES)?;
        }
        println!("cargo::rustc-link-arg-bins=-L{}", folder.display());
        println!("cargo::rustc-link-arg-bins=-static-pie");
        if reads_packed_relocations() {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
    Ok(())
}

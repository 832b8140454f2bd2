//! The AppArmor profile that lets one program use user namespaces.

use std::path::Path;

use stockade_fs::as_bytes;

use crate::state::short_hash;

/// The packages' profile is for both of these.
const USUAL_PATHS: [&str; 2] = ["/usr/bin/stockade", "/usr/local/bin/stockade"];

pub struct Profile {
    /// Also that of its file. Each other path has its own, so that no install replaces another's.
    pub name: String,
    pub text: String,
}

impl Profile {
    pub fn for_program(path: &Path) -> Self {
        let (name, attachment) = match USUAL_PATHS.map(Path::new).contains(&path) {
            true => ("stockade".into(), "/usr/{,local/}bin/stockade".into()),
            false => (format!("stockade-{}", &short_hash(as_bytes(path))[..12]), literal(path)),
        };
        let text = format!(
            "# Lets Stockade use user namespaces on Ubuntu 23.10 and later, and restricts nothing.\n\
             # Any program at this path gets that right. Confined commands don't: seccomp refuses it.\n\
             \n\
             abi <abi/4.0>,\n\
             \n\
             profile {name} {attachment} flags=(unconfined) {{\n  userns,\n}}\n"
        );
        Self { name, text }
    }
}

/// AppArmor reads a path as a glob with variables, and takes `\xNN` for that byte and no more.
fn literal(path: &Path) -> String {
    let spelled = as_bytes(path).iter().map(|&byte| {
        match byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("\\x{byte:02x}"),
        }
    });
    format!("\"{}\"", String::from_iter(spelled))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_paths_get_the_profile_that_the_packages_carry() {
        let packaged = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/apparmor/stockade");
        for path in USUAL_PATHS {
            let Profile { name, text } = Profile::for_program(path.as_ref());
            assert_eq!((&*name, text), ("stockade", std::fs::read_to_string(&packaged).unwrap()));
        }
    }

    #[test]
    fn no_byte_of_a_path_is_syntax() {
        let path = stockade_fs::as_path(b"/a b/\"*?[]{c,d}^@{HOME}\\\n#\xff/s.1");
        let expected = r#""/a\x20b/\x22\x2a\x3f\x5b\x5d\x7bc\x2cd\x7d\x5e\x40\x7bHOME\x7d\x5c\x0a\x23\xff/s.1""#;
        assert_eq!(literal(path), expected);
    }
}

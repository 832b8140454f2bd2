//! A target for `fuzz/run`.

use super::dump;
use super::syntax::{replace_last_job, tree_of};

/// What a command prints in place of its shell's state gives a call in a wider mode nothing to run
/// or expand. A script changes only where it has the last job's id.
pub fn shell_state(input: &[u8]) {
    if memchr::memmem::find(input, b"${!}").is_none() {
        assert_eq!(replace_last_job(input, b"$!"), input);
    }
    let Some((state, _)) = dump::read(input) else { return };
    state.for_call(false, &[], false).context(b"a");
    let script = state.for_call(true, &[], true).script();
    let Some(tree) = tree_of(&script).filter(|it| !it.root_node().has_error()) else { return };
    let nodes = tree.root_node().to_sexp();
    for kind in ["(command ", "substitution", "expansion"] {
        assert!(!nodes.contains(kind), "{}", script.escape_ascii());
    }
}

//! A target for `fuzz/run`.

use super::redact;

/// A command line keeps its number of arguments, and whatever it is, a credential after it is taken out.
pub fn audit_text(input: &[u8]) {
    const TOKEN: &str = "ghp_0123456789abcdefghijKLMN";
    const PASSWORD: &str = "hunter-two";
    let text = String::from_utf8_lossy(input).replace(TOKEN, "").replace(PASSWORD, "");
    assert_eq!(redact::command(&text).matches('\0').count(), text.matches('\0').count());
    for (rest, secret) in
        [(" ", TOKEN), ("\nAPI_TOKEN=", PASSWORD), (" https://me:", &format!("{PASSWORD}@a.test/"))]
    {
        let kept = redact::command(&format!("{text}{rest}{secret}"));
        assert!(!kept.contains(TOKEN) && !kept.contains(PASSWORD), "{kept:?}");
    }
}

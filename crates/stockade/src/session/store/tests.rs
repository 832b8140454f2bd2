use super::*;

#[test]
fn a_store_of_a_newer_format_is_refused_and_left_alone() {
    let state = tempfile::tempdir().unwrap();
    drop(SqliteStore::open(&state).unwrap());
    let file = state.path().join("sessions/sessions.db");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&file).unwrap();

    let error = SqliteStore::open(&state).err().unwrap();
    assert!(error.message.contains("version 99") && error.message.contains("upgrade"), "{error}");
    assert_eq!(std::fs::read(&file).unwrap(), before);
}

#[test]
fn a_damaged_store_is_an_error_that_names_the_file() {
    let state = tempfile::tempdir().unwrap();
    std::fs::create_dir(state.path().join(crate::state::SESSIONS)).unwrap();
    std::fs::write(state.path().join("sessions/sessions.db"), [7; 5000]).unwrap();
    let error = SqliteStore::open(&state).err().unwrap();
    assert!(
        error.message.contains("sessions.db") && error.message.contains("not a database"),
        "{error}"
    );
}

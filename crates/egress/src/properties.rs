//! What must hold of the parsers, whatever a peer sends.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::codec::client_hello::{self, Sniff};
use crate::codec::dns::{Query, Rcode, Reply, Rtype};
use crate::codec::http::Request;
use crate::fuzz::records;
use crate::secret::Redactor;

/// A real ClientHello for `a.test`, without its record header.
fn real_hello() -> Vec<u8> {
    let config = rustls::ClientConfig::builder_with_provider(crate::tls::crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(rustls::RootCertStore::empty());
    let (config, name) = (Arc::new(config.with_no_client_auth()), "a.test".try_into().unwrap());
    let mut bytes = Vec::new();
    rustls::ClientConnection::new(config, name).unwrap().write_tls(&mut bytes).unwrap();
    bytes.split_off(5)
}

fn damaged(mut bytes: Vec<u8>, changes: &[(usize, u8)]) -> Vec<u8> {
    let length = bytes.len();
    changes.iter().for_each(|&(at, byte)| bytes[at % length] = byte);
    bytes
}

#[test]
fn only_the_question_that_was_asked_is_answered() {
    let asked = Query::new(0x0102, "a.test", Rtype::A).unwrap();
    let (last, address) = (asked.bytes().len() - 1, Some([127, 0, 0, 2].into()));
    let chaos = Query::parse(&damaged(asked.bytes().to_vec(), &[(last, 3)])).unwrap();
    assert_eq!(chaos.reply(&chaos.answer(Rcode::NOERROR, address)), Some(Reply::Addresses(vec![])));
    let two_questions = damaged(asked.answer(Rcode::NOERROR, address), &[(5, 2)]);
    assert_eq!(asked.reply(&two_questions), None);
}

#[test]
fn a_question_of_any_type_or_length_is_answered_in_one_datagram() {
    let longest = &[&*"a".repeat(63); 4].join(".")[2..];
    for kind in [Rtype::A, Rtype::SSHFP, Rtype::from_int(0xff00)] {
        let asked = Query::new(1, longest, kind).unwrap();
        let answer = Query::parse(asked.bytes()).unwrap().answer(Rcode::NOERROR, Some(1.into()));
        assert!(answer.len() <= 512 && matches!(asked.reply(&answer), Some(Reply::Addresses(_))));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn a_server_name_is_found_however_the_hello_is_cut(size in 1usize..300, cut: usize) {
        let bytes = records(&real_hello(), size);
        prop_assert_eq!(client_hello::sniff(&bytes), Sniff::Hello(vec!["a.test".into()]));
        prop_assert_eq!(client_hello::sniff(&bytes[..cut % bytes.len()]), Sniff::Incomplete);
    }

    #[test]
    fn a_server_name_is_found_whatever_version_its_record_claims(
        version in (0u8..6, any::<u8>()), size in 1usize..300, cut in 0usize..12
    ) {
        let mut bytes = records(&real_hello(), size);
        (bytes[1], bytes[2]) = version;
        prop_assert_eq!(client_hello::sniff(&bytes), Sniff::Hello(vec!["a.test".into()]));
        prop_assert_eq!(client_hello::sniff(&bytes[..cut]), Sniff::Incomplete);
        let warned = [&[0x15, version.0, version.1, 0, 2, 1, 90], &bytes[..]].concat();
        prop_assert_ne!(client_hello::sniff(&warned[..cut]), Sniff::NotTls);
    }

    #[test]
    fn a_damaged_hello_never_passes_for_another_protocol(changes in vec(any::<(usize, u8)>(), 1..6)) {
        let bytes = records(&damaged(real_hello(), &changes), 100);
        prop_assert_ne!(client_hello::sniff(&bytes), Sniff::NotTls);
    }

    #[test]
    fn an_answer_reads_back_and_a_damaged_one_gives_no_more(
        name in r"[a-z]{1,63}(\.[a-z]{1,9}){0,3}", bits: u32, changes in vec(any::<(usize, u8)>(), 1..4)
    ) {
        let asked = Query::new(0x0102, &name, Rtype::A).unwrap();
        let heard = Query::parse(asked.bytes()).unwrap();
        prop_assert_eq!(&heard.name, &name);
        let answer = heard.answer(Rcode::NOERROR, Some(bits.into()));
        prop_assert_eq!(asked.reply(&answer), Some(Reply::Addresses(vec![bits.to_be_bytes().into()])));
        if let Some(Reply::Addresses(found)) = asked.reply(&damaged(answer, &changes)) {
            prop_assert!(found.len() <= 1);
        }
        if let Some(query) = Query::parse(&damaged(asked.bytes().to_vec(), &changes)) {
            prop_assert!(query.reply(&query.answer(Rcode::NXDOMAIN, None)).is_some());
        }
    }

    #[test]
    fn a_request_that_was_written_afresh_has_one_reading(changes in vec((any::<usize>(), 0u8..64), 0..3)) {
        let bytes = damaged(b"GET /a HTTP/1.1\r\nHost: b\r\nC: d e\r\n\r\n".to_vec(), &changes);
        if let Ok(Some((_, request))) = Request::parse(&bytes) {
            let written = request.bytes();
            let (length, again) = Request::parse(&written).unwrap().unwrap();
            prop_assert_eq!((length, again.bytes()), (written.len(), written));
        }
    }

    #[test]
    fn a_stream_is_redacted_the_same_however_it_is_cut(pieces in vec("[abc]{0,6}", 0..12)) {
        let mut redactor = Redactor::default();
        ["abc", "cabb", "bc"].into_iter().for_each(|needle| redactor.add(needle.into()));
        let mut streamed: Vec<_> = pieces.iter().flat_map(|p| redactor.pass(p.as_bytes())).collect();
        streamed.extend(redactor.finish());
        prop_assert_eq!(streamed, redactor.whole(pieces.concat().as_bytes()));
    }

    #[test]
    fn what_is_held_back_tells_nothing_of_the_secret(secrets in ["[ab]{12}", "[ab]{12}"], guess in "[ab ]{0,11}") {
        let [one, other] = secrets.map(|secret| {
            let mut redactor = Redactor::default();
            redactor.add_with_encodings(secret.as_bytes());
            (redactor.pass(guess.as_bytes()), redactor.pass(b"\n"), redactor.finish())
        });
        prop_assert_eq!(&one, &other);
        prop_assert!(one.2.is_empty());
    }

    #[test]
    fn a_secret_of_any_characters_is_blanked_however_it_is_cut(secret in "[a é:]{2,9}", cut: usize) {
        let mut redactor = Redactor::default();
        redactor.add(secret.clone().into());
        let (start, rest) = secret.as_bytes().split_at(cut % secret.len());
        let streamed = [redactor.pass(start), redactor.pass(rest), redactor.finish()].concat();
        prop_assert_eq!(streamed, vec![b'*'; secret.len()]);
    }

    #[test]
    fn a_secret_is_blanked_wherever_it_lies_in_base64(before in "[a-z:]{0,7}", secret in "[a-z]{8,20}") {
        let mut redactor = Redactor::default();
        redactor.add_with_encodings(secret.as_bytes());
        let redacted = redactor.whole(BASE64_STANDARD.encode(before + &secret).as_bytes());
        prop_assert!(redacted.iter().filter(|&&byte| byte == b'*').count() > secret.len());
    }
}

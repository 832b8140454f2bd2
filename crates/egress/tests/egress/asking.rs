//! Refused connections that wait for a person.

use std::io::Write;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use stockade_egress::{Asker, Reply};
use stockade_policy::Denial;

use crate::fixture::{Sandbox, read_head, rules, sandbox};
use crate::servers::Server;

/// Passes each question on, and gives the next reply. It says "gone" if the client leaves first.
struct Person {
    questions: Sender<String>,
    replies: Mutex<Receiver<Reply>>,
}

impl Asker for Person {
    fn is_asking(&self) -> bool {
        true
    }

    fn ask(&self, denial: &Denial, is_waiting: &dyn Fn() -> bool) -> Reply {
        self.questions.send(denial.target.clone()).unwrap();
        while is_waiting() {
            if let Ok(reply) = self.replies.lock().unwrap().recv_timeout(Duration::from_millis(5)) {
                return reply;
            }
        }
        let _ = self.questions.send("gone".into());
        Reply::AsTheRulesSay
    }
}

fn asking(arguments: &str) -> (Sandbox, Receiver<String>, Sender<Reply>) {
    let ((questions, asked), (reply, replies)) = (channel(), channel());
    (sandbox(arguments).asker(Person { questions, replies: replies.into() }).start(), asked, reply)
}

fn status(inside: &Sandbox, target: &str) -> String {
    read_head(&mut inside.say(format!("CONNECT {target} HTTP/1.1\r\n\r\n")))[9..12].into()
}

#[test]
fn once_lasts_while_a_connection_is_open_and_for_the_run_outlasts_new_rules() {
    let server = Server::http();
    let target = format!("api.test:{}", server.port);
    let (inside, asked, reply) = asking("");
    reply.send(Reply::Once).unwrap();
    let tunnels = [inside.tunnel(&target), inside.tunnel(&target)];
    assert_eq!(Vec::from_iter(asked.try_iter()), [&*target]);
    for mut tunnel in tunnels {
        tunnel.write_all(b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n").unwrap();
        assert!(read_head(&mut tunnel).starts_with("HTTP/1.1 200"));
    }
    reply.send(Reply::AsTheRulesSay).unwrap();
    // The proxy sees them close a moment later.
    let is_refused = |_| {
        std::thread::sleep(Duration::from_millis(20));
        status(&inside, &target) == "403"
    };
    assert!((0..1000).any(is_refused));

    reply.send(Reply::ForRun).unwrap();
    assert_eq!(status(&inside, &target), "200");
    inside.egress.set_rules(rules("--allow-host other.test")).unwrap();
    assert_eq!(status(&inside, &target), "200");
    inside.egress.set_rules(rules("--deny-host api.test")).unwrap();
    assert_eq!(status(&inside, &target), "403");
    assert_eq!(asked.try_iter().count(), 2);
}

#[test]
fn nothing_is_looked_up_before_a_yes_and_a_local_address_is_refused_after_it() {
    let server = Server::http();
    let (inside, asked, reply) = asking("");
    let mut client = inside.say(format!("CONNECT loop.test:{} HTTP/1.1\r\n\r\n", server.port));
    asked.recv().unwrap();
    assert!(!inside.names.was_asked("loop"));
    reply.send(Reply::Once).unwrap();
    assert!(read_head(&mut client).contains("--add-host loop.test=127.0.0.1"));
    assert_eq!((asked.try_iter().count(), &*server.log()), (0, ""));
}

#[test]
fn the_asker_hears_when_a_client_gives_up() {
    let (inside, asked, _reply) = asking("");
    let client = inside.say("GET http://api.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n");
    assert_eq!(asked.recv().unwrap(), "api.test:80");
    drop(client);
    assert_eq!(asked.recv_timeout(Duration::from_secs(60)).unwrap(), "gone");
}

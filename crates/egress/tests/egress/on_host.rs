//! The proxy of a command that is on the host's own loopback, as on macOS.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use stockade_egress::{Callbacks, EgressSettings, NetworkPlan};
use stockade_policy::Source;
use stockade_policy::network::Network;

#[test]
fn the_proxy_on_the_host_serves_grants_and_leads_to_no_other_local_port() {
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [granted, other] = servers.each_ref().map(|server| server.local_addr().unwrap());
    let mut rules = Network::default();
    rules.allow(&granted.to_string().parse().unwrap(), &[], &Source::Flag);
    // Taken already: the command's own server would listen there, not the egress.
    rules.publish(other.port().into(), &Source::Flag);
    let plan = NetworkPlan::on_host(rules, &EgressSettings::default()).unwrap();
    let port = plan.host_port().unwrap();
    let named = ("https_proxy".into(), format!("http://127.0.0.1:{port}"));
    assert!(plan.variables().contains(&named) && plan.files().is_empty());
    let sockets =
        plan.layout().apply(|_| panic!("there is no network to make sockets in")).unwrap();
    let _egress = plan.start(sockets, Callbacks::default()).unwrap();
    let status = |target| {
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        write!(client, "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n").unwrap();
        BufReader::new(client).lines().next().unwrap().unwrap()
    };
    assert!(status(granted).contains(" 200"));
    assert!(status(other).contains(" 403"));
    servers[1].set_nonblocking(true).unwrap();
    assert!(servers[0].accept().is_ok() && servers[1].accept().is_err());
}

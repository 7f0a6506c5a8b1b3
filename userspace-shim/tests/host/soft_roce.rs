//! Agents that Linux runs, on the guest's Soft-RoCE device: one beside verbs, and one without them.

use std::time::Duration;

use bareverbs::mad::{
    AgentConfig, Attribute, Class, Header, MAD_LEN, MadStatus, Method, Methods, Oui, Patience,
    Received,
};
use bareverbs::{AddressVector, Agent, MadAddress, Port, Status};
use bareverbs_shim::{HostDevice, Options};
use zerocopy::IntoBytes;

const ONE: Port = Port::FIRST;
const LONG: Duration = Duration::from_secs(20);
const CLASS: Class = Class::new(0x32);
const CLIENT: AgentConfig =
    AgentConfig::new(CLASS, 1).with_oui(Oui::new(0x12_3456)).with_rmpp(true);
const SERVER: AgentConfig = CLIENT.with_methods(Methods::NONE.with(Method::GET));
/// The bytes before a message's data.
const HEADERS_LEN: usize = 40;

fn message(header: Header, len: usize) -> Vec<u8> {
    let headers = [header.as_bytes(), &[0; 13], &[0x12, 0x34, 0x56]].concat();
    headers.into_iter().chain((0..251).cycle()).take(len).collect()
}

/// Takes a message of `len` bytes whole, after a buffer that is too short has left it.
fn receive(device: &mut HostDevice, agent: Agent, len: usize) -> (MadAddress, Header) {
    let mut room = vec![0; len];
    assert_eq!(device.wait_mad(agent, &mut room[1..], LONG), Ok(Received::TooLong { needed: len }));
    let Ok(Received::Message { from, .. }) = device.wait_mad(agent, &mut room, LONG) else {
        panic!()
    };
    let header = Header::of(&room).unwrap();
    assert_eq!(room[HEADERS_LEN..], message(header, len)[HEADERS_LEN..]);
    (from, header)
}

#[test]
#[ignore = "needs Soft-RoCE; `cargo xtask test` runs it in the guest"]
fn linux_carries_short_and_long_transactions_and_reports_a_timeout() {
    let (verbs, alone) = (Options::new().open("rxe0"), Options::new().open_management("rxe0"));
    let mut devices = [verbs.unwrap(), alone.unwrap()];
    // Linux matches no response over IPv4, and GID 0 is IPv6.
    let gid = devices[0].query_gid(ONE, 0).unwrap();
    let to = MadAddress::new(AddressVector::new(ONE, gid, gid));
    let get = Header::new(CLASS, 1, Method::GET, Attribute::new(0xff00));
    for _ in 0..2 {
        let [near, far] = &mut devices;
        let client = near.register_agent(ONE, &CLIENT).unwrap();
        let server = far.register_agent(ONE, &SERVER).unwrap();
        assert_eq!(near.register_agent(ONE, &SERVER).unwrap_err().status(), Status::AddressInUse);
        for len in [MAD_LEN, 5001] {
            let sent = near.send_mad(client, &to, &message(get, len), Patience::new(LONG, 0));
            let (from, request) = receive(far, server, len);
            let response = message(request.response(MadStatus::SUCCESS), len);
            far.send_mad(server, &from, &response, Patience::NONE).unwrap();
            assert_eq!(Ok(receive(near, client, len).1.transaction()), sent);
        }

        let brief = Patience::new(Duration::from_millis(20), 0);
        near.send_mad(client, &to, &message(get, MAD_LEN), brief).unwrap();
        let outcome = near.wait_mad(client, &mut [0; MAD_LEN], LONG);
        assert!(
            matches!(outcome, Ok(Received::Failed { error, .. }) if error.status() == Status::Timeout)
        );
        far.destroy_agent(server).unwrap();
        devices.reverse();
    }
}

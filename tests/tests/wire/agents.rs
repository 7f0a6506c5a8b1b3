//! Agents and their transactions, against a scripted peer.

use std::net::IpAddr;
use std::time::Duration;

use bareverbs::mad::smp::{NodeInfo, Route, Smp};
use bareverbs::mad::{AgentConfig, Class, Method, Methods, Oui, Patience, Received};
use bareverbs::{AddressVector, Agent, MadAddress, Port, Status};

use crate::packet::*;
use crate::script::{MOMENT, Script};
use crate::support::{CONFIG, ms, status};

pub(crate) const GET: u8 = 0x01;
pub(crate) const SET: u8 = 0x02;
pub(crate) const SEND: u8 = 0x03;
pub(crate) const RESPONSE: u8 = 0x81;

const DETH: [u8; 8] = [0x80, 0x01, 0, 0, 0, 0, 0, 1];
pub(crate) const TIMEOUT: Duration = ms(100);
pub(crate) const PATIENCE: Patience = Patience::new(TIMEOUT, 2);
/// A vendor's class 0x30, for gets and sends.
pub(crate) const VENDOR: AgentConfig = AgentConfig::new(Class::new(0x30), 1)
    .with_oui(Oui::new(0x12_3456))
    .with_methods(Methods::NONE.with(Method::GET).with(Method::SEND));

/// The 40 bytes of headers of a MAD of that class, about attribute 0xff00.
pub(crate) fn headers(method: u8, transaction: u64) -> Vec<u8> {
    let start = [1, 0x30, 1, method, 0, 0, 0, 0];
    [&start[..], &transaction.to_be_bytes(), &[0xff, 0], &[0; 19], &[0x12, 0x34, 0x56]].concat()
}

pub(crate) fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(256, 0);
    bytes
}

pub(crate) fn changed(mut bytes: Vec<u8>, at: usize, new: &[u8]) -> Vec<u8> {
    bytes[at..][..new.len()].copy_from_slice(new);
    bytes
}

pub(crate) fn transaction_of(mad: &[u8]) -> u64 {
    number(&mad[8..16])
}

/// A script, and an agent on its node.
pub(crate) struct Desk {
    pub(crate) script: Script,
    pub(crate) agent: Agent,
}

impl Desk {
    pub(crate) fn new(config: &AgentConfig) -> Self {
        let mut script = Script::neighbours(&CONFIG, 1500);
        Self { agent: script.side.register_agent(Port::FIRST, config).unwrap(), script }
    }

    pub(crate) fn peer(&self) -> MadAddress {
        let Script { side, peer, .. } = &self.script;
        MadAddress::new(AddressVector::new(
            Port::FIRST,
            side.ip.into(),
            IpAddr::from(peer.ip).into(),
        ))
    }

    pub(crate) fn try_send(&mut self, message: &[u8], patience: Patience) -> bareverbs::Result<()> {
        let to = self.peer();
        self.script.side.send_mad(self.agent, &to, message, patience).map(drop)
    }

    /// Has the agent send, and gives what reaches the script at once.
    #[track_caller]
    pub(crate) fn send(&mut self, message: &[u8], patience: Patience) -> Vec<Vec<u8>> {
        self.try_send(message, patience).unwrap();
        self.wait(MOMENT)
    }

    pub(crate) fn wait(&mut self, span: Duration) -> Vec<Vec<u8>> {
        let packets = self.script.packets_for(1, span);
        assert!(packets.iter().all(|it| it.opcode == DATAGRAM && it.body.starts_with(&DETH)));
        packets.into_iter().map(|packet| packet.body[8..].to_vec()).collect()
    }

    pub(crate) fn inject(&mut self, mad: Vec<u8>) {
        let packet = packet(DATAGRAM, 0).bytes(&DETH).bytes(&padded(mad));
        self.script.inject(&packet.frame(self.script.peer, self.script.node, 1));
    }

    /// Sends a MAD to the node, and gives what it then sends.
    pub(crate) fn say(&mut self, mad: Vec<u8>) -> Vec<Vec<u8>> {
        self.inject(mad);
        self.wait(MOMENT)
    }

    /// The agent's oldest message, or the status of its oldest failure.
    pub(crate) fn take(&mut self) -> Option<Result<Vec<u8>, Status>> {
        let mut room = vec![0; 1 << 16];
        Some(match self.script.side.recv_mad(self.agent, &mut room).unwrap()? {
            Received::Message { from, len } if from == self.peer() => Ok(room[..len].to_vec()),
            Received::Failed { error, .. } => Err(error.status()),
            other => panic!("{other:?}"),
        })
    }
}

#[test]
fn a_request_is_sent_again_until_it_times_out() {
    let mut desk = Desk::new(&VENDOR);
    let [sent] = desk.send(&headers(GET, 7), PATIENCE).try_into().unwrap();
    assert_eq!(
        (transaction_of(&sent) & 0xffff_ffff, &sent),
        (7, &padded(headers(GET, transaction_of(&sent))))
    );
    assert_eq!(status(desk.try_send(&headers(GET, 7), PATIENCE)), Status::AddressInUse);
    assert_eq!((desk.wait(2 * TIMEOUT), desk.take()), (vec![sent.clone(); 2], None));
    assert_eq!((desk.wait(TIMEOUT), desk.take()), (vec![], Some(Err(Status::Timeout))));

    desk.say(headers(RESPONSE, transaction_of(&sent)));
    assert_eq!((desk.take(), desk.script.side.mad_counters().unmatched), (None, 1));
    assert_eq!(desk.script.side.deadline(), None);
}

#[test]
fn responses_find_their_requests_in_any_order_and_only_once() {
    let mut desk = Desk::new(&VENDOR);
    let ids = [(); 3].map(|()| transaction_of(&desk.send(&headers(SET, 0), PATIENCE)[0]));
    assert!(ids[0] != ids[1] && ids[1] != ids[2]);
    desk.say(headers(RESPONSE, ids[2] ^ 1 << 40));
    desk.say(changed(headers(RESPONSE, ids[2]), 1, &[0x31]));
    for id in [ids[2], ids[0], ids[0], ids[1]] {
        desk.say(headers(RESPONSE, id));
    }
    let taken: Vec<_> =
        std::iter::from_fn(|| desk.take()).map(|mad| transaction_of(&mad.unwrap())).collect();
    assert_eq!(taken, [ids[2], ids[0], ids[1]]);
    assert_eq!((desk.wait(10 * TIMEOUT), desk.script.side.mad_counters().unmatched), (vec![], 3));
}

#[test]
fn a_response_from_another_address_is_no_answer() {
    let mut desk = Desk::new(&VENDOR);
    let id = transaction_of(&desk.send(&headers(GET, 0), PATIENCE)[0]);
    desk.script.swap_peers();
    desk.say(headers(RESPONSE, id));
    assert_eq!(desk.take(), None);
}

#[test]
fn no_peer_answers_for_the_local_agent() {
    let mut desk = Desk::new(&AgentConfig::new(Class::SUBNET_DIRECTED, 1));
    let (agent, to) = (desk.agent, MadAddress::directed(Port::FIRST));
    let request =
        changed(Smp::get::<NodeInfo>(0).with_route(&Route::LOCAL).bytes().to_vec(), 15, &[7]);
    let (mut real, mut taken) = ([0; 256], [0; 256]);
    desk.script.side.send_mad(agent, &to, &request, PATIENCE).unwrap();
    desk.wait(MOMENT);
    desk.script.side.recv_mad(agent, &mut real).unwrap().map(drop).unwrap();

    // The same transaction again, for which a response from the wire is already waiting.
    desk.inject(changed(real.to_vec(), 76, b"not ours"));
    desk.script.fabric.run_for([], MOMENT);
    desk.script.side.send_mad(agent, &to, &request, PATIENCE).unwrap();
    desk.wait(MOMENT);
    desk.script.side.recv_mad(agent, &mut taken).unwrap().map(drop).unwrap();
    assert_eq!((taken, desk.script.side.mad_counters().unmatched), (real, 1));
}

#[test]
fn a_response_keeps_its_transaction_and_goes_once() {
    let mut desk = Desk::new(&VENDOR);
    let request = padded(headers(GET, 0x0102_0304_0506_0708));
    assert_eq!((desk.say(request.clone()), desk.take()), (vec![], Some(Ok(request.clone()))));
    let response = changed(request, 3, &[RESPONSE]);
    assert_eq!(desk.send(&response, PATIENCE), [response]);
    assert_eq!((desk.wait(10 * TIMEOUT), desk.take()), (vec![], None));
}

#[test]
fn a_get_or_set_that_nobody_takes_is_told_why() {
    let mut desk = Desk::new(&VENDOR);
    for (at, new, refusal) in [
        (3, SET, 0x08),
        (2, 2, 0x04),
        (1, 0x31, 0x04),
        (39, 0x57, 0x04),
        (0, 2, 0x04),
        (1, 7, 0x04),
    ] {
        let request = padded(changed(headers(GET, 9), at, &[new]));
        assert_eq!(
            desk.say(request.clone()),
            [changed(request, 3, &[RESPONSE, 0, refusal])],
            "byte {at}"
        );
    }
    assert!(desk.say(changed(headers(SEND, 9), 1, &[0x31])).is_empty());
    assert_eq!((desk.take(), desk.script.side.mad_counters().unsupported), (None, 7));
}

#[test]
fn a_full_agent_drops_what_comes_and_refuses_what_goes() {
    let mut desk = Desk::new(&VENDOR.with_depth(2));
    (1..=3).for_each(|id| _ = desk.say(headers(SEND, id)));
    assert_eq!(desk.script.side.mad_counters().no_room, 1);
    let ids = [(); 2].map(|()| transaction_of(&desk.send(&headers(GET, 0), PATIENCE)[0]));
    assert_eq!(status(desk.try_send(&headers(GET, 0), PATIENCE)), Status::NoMoreEntries);

    // A response that finds no room is as good as lost, so its request is still open.
    desk.say(headers(RESPONSE, ids[0]));
    assert_eq!(
        [desk.take(), desk.take(), desk.take()].map(|mad| mad.is_some()),
        [true, true, false]
    );
    assert_eq!(desk.wait(TIMEOUT).len(), 2);
    desk.say(headers(RESPONSE, ids[0]));
    assert_eq!(transaction_of(&desk.take().unwrap().unwrap()), ids[0]);
}

#[test]
fn a_request_for_an_address_that_nobody_has_fails_as_unreachable() {
    let mut desk = Desk::new(&VENDOR);
    let side = &mut desk.script.side;
    let nobody = std::net::Ipv4Addr::new(198, 18, 9, 9).into();
    let to = MadAddress::new(AddressVector::new(Port::FIRST, side.ip.into(), nobody));
    side.send_mad(desk.agent, &to, &headers(GET, 0), Patience::DEFAULT).unwrap();
    desk.script.frames(ms(10_000));
    assert_eq!(desk.take(), Some(Err(Status::HostUnreachable)));
}

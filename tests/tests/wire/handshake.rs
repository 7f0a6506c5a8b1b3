//! The connection manager's messages, against a scripted peer.

mod crowds;
mod strays;

use std::time::Duration;

use bareverbs::{
    AckTimeout, CmCounters, ConnectParams, Endpoint, EndpointState, Listener, Mtu, QpState,
    RejectReason, Request, Status,
};

use crate::packet::*;
use crate::script::{IN, MOMENT, OUT, PEER_QPN, Script, THERE};
use crate::support::{CONFIG, ms, pattern};

const REQ: u8 = 0x10;
const MRA: u8 = 0x11;
const REJ: u8 = 0x12;
const REP: u8 = 0x13;
const RTU: u8 = 0x14;
const DREQ: u8 = 0x15;
const DREP: u8 = 0x16;
const SIDR_REQ: u8 = 0x17;
const SIDR_REP: u8 = 0x18;

const PORT: u16 = 7174;
/// The script's id for its connection, and its GUID.
const ID: u32 = 0x0a0b_0c0d;
const GUID: [u8; 8] = *b"scripted";
const DETH: [u8; 8] = [0x80, 0x01, 0, 0, 0, 0, 0, 1];
/// Code 18, rounded up.
const CM_TIMEOUT: Duration = ms(1074);

/// A CM message. Offsets count from the end of the MAD header, as the specification's tables do.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Message {
    kind: u8,
    transaction: u64,
    body: Vec<u8>,
}

impl Message {
    fn new(kind: u8, sender: u32, receiver: u32) -> Self {
        let blank = Self { kind, transaction: 0x77, body: vec![0; 232] };
        blank.set(0, &sender.to_be_bytes()).set(4, &receiver.to_be_bytes())
    }

    fn set(mut self, at: usize, bytes: &[u8]) -> Self {
        self.body[at..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    fn set_u24(self, at: usize, value: u32) -> Self {
        self.set(at, &value.to_be_bytes()[1..])
    }

    fn sender(&self) -> u32 {
        u32::from_be_bytes(*self.body.first_chunk().unwrap())
    }

    fn packet(&self) -> Packet {
        let header = packet(DATAGRAM, 0).bytes(&DETH).bytes(&[1, 7, 2, 3, 0, 0, 0, 0]);
        let header = header.bytes(&self.transaction.to_be_bytes());
        header.bytes(&[0, self.kind, 0, 0, 0, 0, 0, 0]).bytes(&self.body)
    }

    fn parse(packet: &Packet) -> Self {
        let (header, body) = packet.body.split_at(32);
        let message =
            Self { kind: header[25], transaction: number(&header[16..24]), body: body.into() };
        assert_eq!((packet.opcode, &packet.body), (DATAGRAM, &message.packet().body));
        assert_eq!(body.len(), 232);
        message
    }
}

fn gid(station: Station) -> Vec<u8> {
    [&[0; 10][..], &[0xff; 2], &station.ip].concat()
}

/// A request from port 999 at MTU 1024, to have 3 reads answered and to answer 2.
fn request(from: Station, to: Station) -> Message {
    Message::new(REQ, ID, 0)
        .set(8, &(0x0106_0000 + u64::from(PORT)).to_be_bytes())
        .set(16, &GUID)
        .set_u24(32, PEER_QPN)
        .set(35, &[2, 0, 0, 0, 3, 0, 0, 0, 18 << 3])
        .set_u24(44, OUT)
        // The CM's timeout and 7 retries, the P_Key, the MTU and 1 RNR retry, and 2 CM retries.
        .set(47, &[18 << 3 | 7, 0xff, 0xff, 3 << 4 | 1, 2 << 4])
        .set(52, &[&[0xff; 4][..], &gid(from), &gid(to)].concat())
        .set(93, &[64, 0, 14 << 3])
        .set(141, &[4 << 4, 0x03, 0xe7])
        .set(156, &from.ip)
        .set(172, &to.ip)
}

fn rejection(sender: u32, receiver: u32, reason: u8) -> Message {
    Message::new(REJ, sender, receiver).set(11, &[reason])
}

impl Script {
    /// A node on plain Ethernet, listening at `PORT`.
    fn listening() -> (Self, Listener) {
        let mut script = Self::neighbours(&CONFIG, 1500);
        let listener = script.side.node.listen((script.side.ip, PORT), 2).unwrap();
        (script, listener)
    }

    fn request(&self) -> Message {
        request(self.peer, self.node)
    }

    fn datagram(&self, message: &Message) -> Vec<u8> {
        message.packet().frame(self.peer, self.node, 1)
    }

    fn messages(&mut self, span: Duration) -> Vec<Message> {
        self.packets_for(1, span).iter().map(Message::parse).collect()
    }

    #[track_caller]
    fn message(&mut self) -> Message {
        let [only] = self.messages(MOMENT).try_into().expect("exactly one message");
        only
    }

    fn tell(&mut self, message: &Message) -> Vec<Message> {
        self.inject(&self.datagram(message));
        self.messages(MOMENT)
    }

    /// Has the node accept the usual request. Gives its endpoint and its REP.
    fn accepted(params: &ConnectParams<'_>) -> (Self, Endpoint, Message) {
        let (mut script, listener) = Self::listening();
        assert_eq!(script.tell(&script.request()), []);
        let endpoint = script.side.next_request(listener).unwrap().unwrap();
        script.side.node.accept(endpoint, script.side.qp, params).unwrap();
        let rep = script.message();
        (script, endpoint, rep)
    }

    /// Has the node ask for a connection. Gives its endpoint and its REQ.
    fn asked(params: &ConnectParams<'_>) -> (Self, Endpoint, Message) {
        let mut script = Self::neighbours(&CONFIG, 1500);
        let endpoint = script.side.dial((script.link.ip(), PORT).into(), params);
        let req = script.message();
        (script, endpoint, req)
    }

    fn qpn(&self) -> u32 {
        self.side.qpn(self.side.qp).unwrap().get()
    }

    fn guid(&self) -> [u8; 8] {
        self.side.query_device().unwrap().node_guid().get().to_be_bytes()
    }

    /// How often the node sends a message that only ever gets RNR NAKs.
    fn tries_without_a_receive(&mut self) -> usize {
        self.side.send(b"x");
        let mut tries = self.hear().len();
        while tries < 10 && !self.say([answer(RNR | 1, OUT, 0)]).is_empty() {
            tries += 1;
        }
        assert_eq!(self.side.statuses(), [Status::RnrRetryExceeded]);
        tries
    }
}

/// An acceptance that answers 1 read, asks for 9, and allows 2 RNR retries.
fn reply(req: &Message) -> Message {
    let rep = Message::new(REP, ID, req.sender()).set_u24(12, PEER_QPN).set_u24(20, OUT);
    Message { transaction: req.transaction, ..rep.set(24, &[1, 9, 0, 2 << 5]).set(28, &GUID) }
}

#[test]
fn a_request_has_every_field_in_its_place() {
    let params = ConnectParams::new()
        .with_private_data(b"hello")
        .with_local(Some(([0; 4], 999).into()))
        .with_initiator_depth(3)
        .with_responder_resources(2)
        .with_rnr_retry(1)
        .with_cm_retries(2)
        .with_ack_timeout(AckTimeout::new(14));
    let (script, _, req) = Script::asked(&params);
    let expected = request(script.node, script.peer)
        .set(0, &req.body[..4])
        .set(16, &script.guid())
        .set_u24(32, script.qpn())
        .set(44, &req.body[44..47])
        .set(176, b"hello");
    assert_eq!((req.kind, req.body), (REQ, expected.body));
}

#[test]
fn an_acceptance_has_every_field_in_its_place() {
    let params = ConnectParams::new().with_private_data(b"welcome").with_rnr_retry(5);
    let (mut script, endpoint, rep) = Script::accepted(&params);
    let expected = Message::new(REP, rep.sender(), ID)
        .set_u24(12, script.qpn())
        .set(20, &rep.body[20..23])
        .set(24, &[3, 2, rep.body[26] & 0xf8, 5 << 5])
        .set(28, &script.guid())
        .set(36, b"welcome");
    assert_eq!(rep, expected);
    assert_eq!(script.tell(&Message::new(RTU, ID, rep.sender())), []);
    let info = script.side.endpoint(endpoint).unwrap();
    assert_eq!((info.state(), info.peer().port()), (EndpointState::Connected, 999));

    // Each side starts at the PSN that the other has named.
    let psn = u24(&rep.body[20..]);
    script.side.receive(0);
    assert_eq!(script.say([packet(SEND_ONLY, psn)]), [answer(ACK, psn, 1)]);
    script.side.send(b"x");
    assert_eq!(script.hear(), [packet(SEND_ONLY, OUT).bytes(b"x")]);
}

#[test]
fn the_rnr_count_that_the_peer_sent_governs_our_sends() {
    let ours = ConnectParams::new().with_rnr_retry(5);
    let (mut script, _, _) = Script::accepted(&ours);
    assert_eq!(script.tries_without_a_receive(), 2);
    let (mut script, _, req) = Script::asked(&ours);
    script.tell(&reply(&req));
    assert_eq!(script.tries_without_a_receive(), 3);
}

#[test]
fn each_direction_has_the_fewer_reads_of_the_two_offers() {
    let params = ConnectParams::new().with_initiator_depth(4).with_responder_resources(4);
    let (mut script, endpoint, req) = Script::asked(&params);
    script.tell(&reply(&req));
    let info = script.side.endpoint(endpoint).unwrap();
    assert_eq!((info.initiator_depth(), info.responder_resources()), (1, 4));
    (0..2).for_each(|_| script.side.post(Request::read((), THERE)));
    assert_eq!(script.hear(), [packet(READ, OUT).reth(THERE, 0)]);
    let first = u24(&req.body[44..]);
    let answers = script.say((first..first + 4).map(|psn| packet(READ, psn).reth(THERE, 0)));
    assert!(answers.len() == 4 && answers.iter().all(|packet| packet.opcode == RESPONSE_ONLY));
}

#[test]
fn a_request_that_cannot_be_met_is_rejected_with_the_reason() {
    let (mut script, listener) = Script::listening();
    for (at, byte, reason) in [
        (50, 4 << 4, 26),
        (50, 5 << 4, 26),
        (50, 0, 26),
        (50, 6 << 4, 26),
        (15, 0, 8),
        (13, 0x11, 8),
        (141, 5 << 4, 8),
        (43, 18 << 3 | 2, 9),
        (71, 99, 12),
        (87, 99, 12),
        (159, 99, 12),
    ] {
        assert_eq!(script.tell(&script.request().set(at, &[byte])), [rejection(0, ID, reason)]);
    }
    assert_eq!(script.side.next_request(listener), Ok(None));
}

#[test]
fn reason_26_brings_a_request_with_the_next_lower_mtu() {
    let (mut script, endpoint, mut req) = Script::asked(&ConnectParams::new());
    for code in [3, 2] {
        assert_eq!(req.body[50] >> 4, code);
        let too_large = rejection(0, req.sender(), 26);
        [req] = script.tell(&too_large).try_into().unwrap();
        assert_eq!(script.tell(&too_large), [], "a duplicate lowers nothing");
    }
    assert_eq!((req.body[50] >> 4, script.side.endpoint(endpoint).unwrap().mtu()), (1, Mtu::B256));
    assert_eq!(script.tell(&rejection(0, req.sender(), 26)), []);
    assert_eq!(script.side.failure(endpoint), Status::ConnectionRefused);
    let reason = script.side.endpoint(endpoint).unwrap().reject_reason();
    assert_eq!(reason, Some(RejectReason::INVALID_MTU));
}

#[test]
fn a_repeated_request_is_one_request() {
    let (mut script, listener) = Script::listening();
    let req = script.request();
    script.tell(&req);
    let [mra] = script.tell(&req).try_into().unwrap();
    assert_eq!(mra, Message::new(MRA, mra.sender(), ID).set(9, &[20 << 3]));
    let endpoint = script.side.next_request(listener).unwrap().unwrap();
    script.side.reject(endpoint, b"no").unwrap();
    script.side.destroy_endpoint(endpoint).unwrap();
    let rej = script.message();
    assert_eq!(rej, rejection(mra.sender(), ID, 28).set(84, b"no"));
    assert_eq!((script.tell(&req), script.side.next_request(listener)), (vec![rej], Ok(None)));
}

#[test]
fn a_lost_acceptance_or_rtu_is_sent_again() {
    let (mut script, _, rep) = Script::accepted(&ConnectParams::new());
    assert_eq!(script.tell(&script.request()), std::slice::from_ref(&rep));
    assert_eq!(script.messages(CM_TIMEOUT), [rep]);

    let (mut script, _, req) = Script::asked(&ConnectParams::new());
    let rtu = Message { transaction: req.transaction, ..Message::new(RTU, req.sender(), ID) };
    (0..2).for_each(|_| assert_eq!(script.tell(&reply(&req)), std::slice::from_ref(&rtu)));
    assert_eq!(script.messages(100 * CM_TIMEOUT), []);
}

#[test]
fn an_unanswered_request_times_out_and_says_so() {
    let (mut script, endpoint, req) = Script::asked(&ConnectParams::new().with_cm_retries(2));
    script.side.receive(1);
    (0..2).for_each(|_| assert_eq!(script.messages(CM_TIMEOUT), std::slice::from_ref(&req)));
    let rej = rejection(req.sender(), 0, 4).set(8, &[2 << 6, 8 << 1]).set(12, &script.guid());
    assert_eq!(
        script.messages(100 * CM_TIMEOUT),
        [Message { transaction: req.transaction, ..rej }]
    );
    assert_eq!(script.side.failure(endpoint), Status::Timeout);
    assert_eq!((script.side.statuses(), script.side.deadline()), (vec![Status::Flushed], None));
}

#[test]
fn an_mra_buys_the_peer_time() {
    let (mut script, endpoint, req) = Script::asked(&ConnectParams::new().with_cm_retries(0));
    script.tell(&Message::new(MRA, ID, req.sender()).set(9, &[21 << 3]));
    assert_eq!(script.messages(8 * CM_TIMEOUT), []);
    script.tell(&reply(&req));
    assert_eq!(script.side.state(endpoint), EndpointState::Connected);
}

#[test]
fn a_peer_that_sends_data_has_connected_even_if_no_rtu_ever_comes() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    script.side.receive(0);
    script.say([packet(SEND_ONLY, u24(&rep.body[20..]))]);
    script.messages(100 * CM_TIMEOUT);
    assert_eq!(
        (script.side.state(endpoint), script.side.qp_state()),
        (EndpointState::Connected, QpState::Rts)
    );
}

#[test]
fn an_acceptance_that_nothing_follows_times_out() {
    let (mut script, endpoint, _) = Script::accepted(&ConnectParams::new());
    let kinds: Vec<_> = script.messages(100 * CM_TIMEOUT).iter().map(|sent| sent.kind).collect();
    assert_eq!((kinds, script.side.failure(endpoint)), (vec![REP, REP, REJ], Status::Timeout));
}

#[test]
fn a_disconnect_is_answered_every_time_even_once_it_is_forgotten() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    script.tell(&Message::new(RTU, ID, rep.sender()));
    let dreq = Message::new(DREQ, ID, rep.sender()).set_u24(8, script.qpn());
    let drep = [Message::new(DREP, rep.sender(), ID)];
    script.tell(&dreq.clone().set_u24(8, script.qpn() ^ 1));
    assert_eq!(script.side.state(endpoint), EndpointState::Connected, "that was for another QP");
    assert_eq!(script.tell(&dreq), drep);
    assert_eq!(
        (script.side.state(endpoint), script.side.qp_state()),
        (EndpointState::Disconnected, QpState::Error)
    );
    script.side.destroy_endpoint(endpoint).unwrap();
    assert_eq!(script.messages(100 * CM_TIMEOUT), []);
    assert_eq!(script.tell(&dreq), drep);
}

#[test]
fn a_disconnect_that_gets_no_answer_ends_all_the_same() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    script.side.disconnect(endpoint).unwrap();
    let bodies: Vec<_> =
        script.messages(100 * CM_TIMEOUT).into_iter().map(|sent| sent.body).collect();
    assert_eq!(bodies, vec![Message::new(DREQ, rep.sender(), ID).set_u24(8, PEER_QPN).body; 3]);
    assert_eq!(script.side.state(endpoint), EndpointState::Disconnected);
}

#[test]
fn a_new_request_from_a_connected_qp_ends_the_stale_connection() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    script.tell(&Message::new(RTU, ID, rep.sender()));
    let answers = script.tell(&script.request().set(0, &(ID + 1).to_be_bytes()));
    assert!(
        answers.contains(&rejection(0, ID + 1, 10)) && answers.iter().any(|sent| sent.kind == DREQ)
    );
    assert_eq!(script.side.state(endpoint), EndpointState::Disconnecting);
}

#[test]
fn a_datagram_that_is_no_mad_is_dropped_by_the_adapter() {
    let mut script = Script::connected();
    let sound = script.datagram(&script.request());
    script.assert_drops(&edited(&sound, |frame| frame[BODY] = 0), |drops| drops.bad_qkey);
    for len in [0, 255, 257, 1024] {
        let odd = packet(DATAGRAM, 0).bytes(&DETH).bytes(&vec![1; len]);
        script.assert_drops(&odd.frame(script.peer, script.node, 1), |drops| drops.malformed);
    }
    script.assert_untouched();
}

#[test]
fn junk_messages_are_counted_and_leave_a_connection_alone() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    let ours = rep.sender();
    script.tell(&Message::new(RTU, ID, ours));
    let dreq = script.datagram(&Message::new(DREQ, ID, ours).set_u24(8, script.qpn()));
    // The base version, class, class version, method and attribute.
    for at in [0, 1, 2, 3, 16, 17] {
        script.inject(&edited(&dreq, |frame| frame[BODY + 8 + at] ^= 0x40));
    }
    script.tell(&script.request().set(0, &[0; 4]));
    for kind in [MRA, REJ, REP, RTU, DREQ, DREP] {
        for (sender, receiver) in [(ID + 1, ours), (ID, ours ^ 1), (ID, ours ^ 1 << 30), (0, 0)] {
            script.tell(&Message::new(kind, sender, receiver).set_u24(8, script.qpn()));
        }
    }
    script.inject(&edited(&dreq, |frame| frame[IP + 15] = 99));
    script.frames(MOMENT);
    let CmCounters { unsupported, unmatched, .. } = script.side.cm_counters();
    assert_eq!((unsupported, unmatched, script.side.mad_counters().unsupported), (5, 25, 2));

    for salt in 0..700 {
        let kind = REQ + u8::try_from(salt % 7).unwrap();
        script.tell(&Message { kind, transaction: salt, body: pattern(232, salt) });
    }
    assert_eq!(script.side.state(endpoint), EndpointState::Connected);
    script.side.send(b"x");
    assert_eq!(script.hear(), [packet(SEND_ONLY, OUT).bytes(b"x")]);
    script.say([answer(ACK, OUT, 1), answer(ACK, IN + 9, 1)]);
    assert_eq!(script.side.arrived(), b"x");
}

#[test]
fn an_acceptance_from_a_connected_qp_ends_both_connections() {
    let (mut script, old, rep) = Script::accepted(&ConnectParams::new());
    script.tell(&Message::new(RTU, ID, rep.sender()));
    let (qp, peer) = (script.side.another_qp(), script.link.ip());
    let new = script.side.connect(qp, (peer, PORT), &ConnectParams::new()).unwrap();
    let req = script.message();
    let answers = script.tell(&reply(&req).set(0, &[9; 4]));
    let mut kinds: Vec<_> =
        answers.iter().map(|it| (it.kind, it.body[11] * u8::from(it.kind == REJ))).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, [(REJ, 10), (DREQ, 0)]);
    assert_eq!(script.side.state(old), EndpointState::Disconnecting);
    assert_eq!(script.side.failure(new), Status::ConnectionAborted);
}

/// A lookup, with "who" as its private data.
fn lookup(id: u32, (from, from_port): (Station, u16), to: Station) -> Message {
    Message::new(SIDR_REQ, id, 0xffff_0000)
        .set(8, &(0x0111_0000 + u64::from(PORT)).to_be_bytes())
        .set(17, &[4 << 4])
        .set(18, &from_port.to_be_bytes())
        .set(32, &from.ip)
        .set(48, &to.ip)
        .set(52, b"who")
}

/// Its answer, with "me" as the private data.
fn found(id: u32, qpn: u32, qkey: u32) -> Message {
    let service = (0x0111_0000 + u64::from(PORT)).to_be_bytes();
    Message::new(SIDR_REP, id, 0)
        .set_u24(8, qpn)
        .set(12, &service)
        .set(20, &qkey.to_be_bytes())
        .set(96, b"me")
}

#[test]
fn a_lookup_has_every_field_in_its_place_and_is_repeated_until_it_is_answered() {
    let mut script = Script::neighbours(&CONFIG, 1500);
    let (peer, params) = (script.link.ip(), ConnectParams::new().with_private_data(b"who"));
    let endpoint = script.side.lookup((peer, PORT), &params).unwrap();
    let (req, port) = (script.message(), script.side.endpoint(endpoint).unwrap().local().port());
    assert_eq!(
        (req.kind, &req.body),
        (SIDR_REQ, &lookup(req.sender(), (script.node, port), script.peer).body)
    );
    assert_eq!(script.messages(CM_TIMEOUT), std::slice::from_ref(&req));

    script.tell(&found(req.sender() ^ 1 << 30, 5, 6));
    assert_eq!(script.side.state(endpoint), EndpointState::Connecting);
    (0..2).for_each(|_| assert_eq!(script.tell(&found(req.sender(), PEER_QPN, 0x0102_0304)), []));
    let answer = script.side.datagram_peer(endpoint).unwrap();
    assert_eq!((answer.qpn().get(), answer.qkey().get()), (PEER_QPN, 0x0102_0304));
    assert_eq!(script.side.endpoint(endpoint).unwrap().private_data()[..3], *b"me\0");
    let counters = script.side.cm_counters();
    assert_eq!(
        (counters.unmatched, counters.duplicates, script.messages(20 * CM_TIMEOUT)),
        (1, 1, vec![])
    );
}

#[test]
fn a_repeated_lookup_is_one_request_and_gets_the_same_answer_even_once_it_is_destroyed() {
    let mut script = Script::neighbours(&CONFIG, 1500);
    let listener = script.side.node.listen_datagrams((script.side.ip, PORT), 2).unwrap();
    let req = lookup(ID, (script.peer, 999), script.node);
    (0..2).for_each(|_| assert_eq!(script.tell(&req), []));
    let endpoint = script.side.next_request(listener).unwrap().unwrap();
    script.side.switch_to_ud();
    let (qp, params) = (script.side.qp, ConnectParams::new().with_private_data(b"me"));
    script.side.accept(endpoint, qp, &params).unwrap();
    let expected = found(ID, script.side.qpn(qp).unwrap().get(), crate::support::QKEY.get());
    assert_eq!(script.message(), expected);
    script.side.destroy_endpoint(endpoint).unwrap();
    assert_eq!(script.tell(&req), [expected]);
    assert_eq!(script.side.next_request(listener), Ok(None));
    script.messages(20 * CM_TIMEOUT);
    assert_eq!(script.side.deadline(), None);
}

#[test]
fn a_flood_of_requests_fills_only_the_backlog_and_a_connection_keeps_running() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    script.tell(&Message::new(RTU, ID, rep.sender()));
    let first_psn = u24(&rep.body[20..]);
    for round in 0..50 {
        for stranger in (1..=100).map(|count| round * 100 + count) {
            let req = script.request().set(0, &u32::to_be_bytes(stranger)).set_u24(32, stranger);
            script.inject(&script.datagram(&req));
        }
        script.side.receive(4);
        let psn = first_psn + round;
        assert_eq!(
            script.say([packet(SEND_ONLY, psn).bytes(b"fine")]),
            [answer(ACK, psn, round + 1)]
        );
        assert_eq!(script.side.arrived(), b"fine");
    }
    assert_eq!(script.side.cm_counters().backlog_full, 5000 - 2);
    assert_eq!(script.side.state(endpoint), EndpointState::Connected);
    let (qp, peer) = (script.side.another_qp(), script.link.ip());
    script.side.connect(qp, (peer, PORT), &ConnectParams::new()).unwrap();
}

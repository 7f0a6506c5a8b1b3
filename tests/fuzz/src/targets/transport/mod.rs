//! The RoCE transport: requests and responses for live RC, UC and UD QPs.
//!
//! Memory changes only for a packet that is the peer's, has the key and is not dropped. A stranger's
//! packet is counted and does nothing. No secret leaves a node, and each request completes once.
//! Only the peer's marks and notifications count, and no send is stuck when the nodes have come to rest.

mod zones;

use std::time::Duration;

use bareverbs::{
    AckTimeout, Buffer, Mtu, Opcode, Port, Psn, QpAttr, QpConfig, QpState, QpType, RemoteAddr,
    Request, Srq, SrqAttr, Status, WindowType,
};
use bareverbs_hal::Link;
use bareverbs_roce::Config;

use self::zones::{READABLE, Zones};
use crate::Target;
use crate::guarded::{Guarded, SECRET, is_all};
use crate::input::Input;
use crate::meddler::{ADDRESSES, CAPACITY, Holds, Meddler, QUEUES, is_from_peer, is_plain};
use crate::mend::mend_checksums;
use crate::packet::*;
use crate::pool::{Pool, ROOM};
use crate::support::QKEY;

pub(super) const TARGET: Target = Target {
    name: "transport",
    milestones: &[
        "written",
        "written through a window",
        "received",
        "read",
        "atomic",
        "access error",
        "invalid request",
        "bad response",
        "stranger",
        "duplicate",
        "marked",
        "notified",
        "stranger's mark",
        "stranger's notification",
    ],
    run,
};

/// Every connection soon crosses 2²⁴.
const FIRST_PSN: u32 = 0xff_fffc;
/// At least how long a QP's rate stays after its first cut.
const FIRST_ROUND: Duration = Duration::from_micros(4);
/// The ECN field of a packet that a switch has marked.
const MARK: u8 = 0b11;

/// The fields are dropped in this order, so the memory goes last.
struct Game {
    wire: Meddler,
    qp_type: QpType,
    players: [Player; 2],
    memory: Guarded,
}

struct Player {
    pool: Pool,
    zones: Zones,
    srq: Option<Srq>,
}

fn assert_keeps_secrets(frame: &[u8]) {
    if !is_plain(frame) {
        return;
    }
    let Packet { opcode, body, .. } = Packet::parse(frame);
    let is_discreet = match opcode {
        RESPONSE_MIDDLE => is_all(&body, READABLE),
        RESPONSE_FIRST | RESPONSE_LAST | RESPONSE_ONLY => is_all(&body[4..], READABLE),
        ATOMIC_ACKNOWLEDGE | COMPARE_SWAP => true,
        _ => !body.ends_with(&[SECRET; 8]),
    };
    assert!(is_discreet, "{frame:02x?} gives a secret away");
}

impl Game {
    fn new(input: &mut Input<'_>) -> Self {
        let mut memory = Guarded::new();
        let mut wire =
            Meddler::new(&Config::new(CAPACITY).with_window(input.pick(&[64, 2])), Holds::Roce);
        wire.inspect = assert_keeps_secrets;
        let qp_type =
            input.pick(&[QpType::Rc, QpType::Rc, QpType::Rc, QpType::Rc, QpType::Uc, QpType::Ud]);
        let players = [0, 1].map(|node| {
            let side = wire.side(node);
            let has_srq = input.one_in(4) && qp_type != QpType::Uc;
            let srq = has_srq.then(|| side.node.create_srq(side.pd, &SrqAttr::new(8)).unwrap());
            let config = QpConfig::new(qp_type, side.pd, side.cq, QUEUES);
            side.qp = side.create_qp(&srq.map_or(config, |srq| config.with_srq(srq))).unwrap();
            let window_type = input.pick(&[WindowType::Two, WindowType::One]);
            // SAFETY: `memory` is declared first here, and last in the game.
            let pool = unsafe { Pool::new(&mut side.node, side.pd, &mut memory) }.unwrap();
            // SAFETY: as above.
            Player { pool, zones: unsafe { Zones::new(side, window_type, &mut memory) }, srq }
        });
        Self { wire, qp_type, players, memory }
    }

    /// Starts both QPs afresh. Their old packets stay on the wire.
    fn connect(&mut self, input: &mut Input<'_>) {
        let reads = input.pick(&[4, 1]);
        for node in 0..2 {
            let peer = self.wire.side(1 - node);
            let (ip, qpn, side) = (peer.ip, peer.qpn(peer.qp).unwrap(), self.wire.side(node));
            side.modify(&QpAttr::to(QpState::Reset));
            if self.qp_type == QpType::Ud {
                side.node.start_qp(side.qp, Port::FIRST, QKEY).unwrap();
                continue;
            }
            let rtr = side.towards(ip, qpn, Mtu::B256, FIRST_PSN).with_responder_resources(reads);
            let rts = QpAttr::ready_to_send(Psn::new(FIRST_PSN)).with_initiator_depth(reads);
            let rts =
                rts.with_ack_timeout(AckTimeout::new(10)).with_retry_count(3).with_rnr_retry(2);
            for change in [QpAttr::init(Port::FIRST), rtr, rts] {
                side.modify(&change.only_for(self.qp_type));
            }
            self.players[node].zones.bind(side);
        }
    }

    fn receive(&mut self, node: usize, len: usize) {
        let (side, player) = (self.wire.side(node), &mut self.players[node]);
        player.pool.receive(&mut side.node, (side.qp, player.srq), len);
    }

    fn send_datagram(&mut self, node: usize, len: usize) {
        let peer = self.wire.side(1 - node);
        let (ip, qpn, side) = (peer.ip, peer.qpn(peer.qp).unwrap(), self.wire.side(node));
        let to = side.destination(ip, qpn);
        self.players[node].pool.send(&mut side.node, side.qp, len, |it| Request::send_to(it, to));
        self.wire.settle();
        self.wire.side(node).destroy_ah(to.ah()).unwrap();
    }

    /// Posts a request of any kind. Most are for memory that allows them.
    fn post(&mut self, node: usize, input: &mut Input<'_>) {
        let (kind, len) = (input.below(10), input.pick(&[8, 0, 1, 256, 257, 600, ROOM]));
        if self.qp_type == QpType::Ud {
            return self.send_datagram(node, len);
        }
        let places = self.players[1 - node].zones.places();
        let at = match (input.one_in(6), kind) {
            (true, _) => {
                let place = input.pick(&places);
                let offset = input.pick(&[0, 1, -1, -8, 792, 793, 800]);
                RemoteAddr::new(place.address().wrapping_add_signed(offset), place.rkey())
            }
            (false, 4 | 5) => places[2],
            (false, _) => places[input.below(2)],
        };
        let (side, has_immediate) = (self.wire.side(node), input.one_in(4));
        let finish = |request: Request<Buffer>| {
            if has_immediate { request.with_immediate(7) } else { request }
        };
        let request = |buffer| match kind {
            0 | 1 => finish(Request::send(buffer)),
            2 | 3 => finish(Request::write(buffer, at)),
            4 | 5 => Request::read(buffer, at),
            6 => Request::fetch_add(buffer, at, 1),
            7 => Request::compare_swap(buffer, at, u64::from_ne_bytes([SECRET; 8]), 0),
            _ => Request::send_invalidate(buffer, at.rkey()),
        };
        match kind {
            9 => _ = side.node.post_send(side.qp, Request::atomic_write(at, 9)),
            6 | 7 => self.players[node].pool.send(&mut side.node, side.qp, 8, request),
            _ => self.players[node].pool.send(&mut side.node, side.qp, len, request),
        }
    }

    /// Gives how many requests have completed, and whether a QP has failed.
    fn reap(&mut self, input: &mut Input<'_>) -> (usize, bool) {
        let (mut count, mut has_failed) = (0, false);
        for (node, player) in self.players.iter_mut().enumerate() {
            let side = self.wire.side(node);
            for outcome in player.pool.reap(&mut side.node, side.cq) {
                count += 1;
                match outcome {
                    (Opcode::Recv, Status::Success) => input.reach("received"),
                    (Opcode::Read, Status::Success) => input.reach("read"),
                    (Opcode::FetchAdd, Status::Success) => input.reach("atomic"),
                    (_, Status::RemoteAccessError) => input.reach("access error"),
                    (_, Status::RemoteInvalidRequest) => input.reach("invalid request"),
                    (_, Status::BadResponse) => input.reach("bad response"),
                    _ => {}
                }
            }
            side.events();
            has_failed |= side.qp_state() != QpState::Rts;
        }
        (count, has_failed)
    }

    /// Whether a plain frame is for node `to`'s QP, but not from one who may talk to that.
    fn is_strangers(&mut self, frame: &[u8], to: usize) -> bool {
        let is_known = match self.qp_type {
            QpType::Ud => frame[BODY..][..4] == QKEY.get().to_be_bytes(),
            _ => is_from_peer(frame, to),
        };
        let (side, is_member) =
            (self.wire.side(to), number(&frame[BTH + 2..][..2]) & 0x7fff == 0x7fff);
        u24(&frame[BTH + 5..]) == side.qpn(side.qp).unwrap().get() && !(is_known && is_member)
    }

    /// The marks and the notifications that a node has heeded.
    fn congestion(&mut self, node: usize) -> [u64; 2] {
        let counters = self.wire.side(node).counters();
        assert!(counters.cnps_sent <= counters.marked, "a notification that no mark asked for");
        [counters.marked, counters.cnps_received]
    }

    /// Has a node's peer notify it again and again. One notification would leave it far too fast for
    /// these few packets ever to be held back.
    fn slow_down(&mut self, node: usize, input: &mut Input<'_>) {
        let [to, from] = [node, 1 - node].map(|node| Station {
            mac: self.wire.side(node).view().link().mac().octets(),
            ip: ADDRESSES[node],
        });
        let side = self.wire.side(node);
        let frame = cnp().frame(from, to, side.qpn(side.qp).unwrap().get());
        for doublings in 0..input.pick(&[1, 8, 15]) {
            self.wire.deliver(&frame);
            // A cut waits for the last one to show, which takes twice as long each time.
            self.wire
                .pair
                .fabric
                .advance(self.wire.pair.fabric.now().after(FIRST_ROUND * (1 << doublings)));
        }
    }

    fn deliver(&mut self, frame: &[u8], input: &mut Input<'_>) {
        self.wire.settle();
        let had_failed = self.reap(input).1;
        let before = [0, 1].map(|node| self.players[node].zones.snapshot(self.wire.side(node)));
        let congestion = [0, 1].map(|node| self.congestion(node));
        let Some(fate) = self.wire.deliver(frame) else { return };
        let is_strangers = is_plain(frame) && self.is_strangers(frame, fate.to);
        if is_strangers {
            assert_eq!(
                (fate.is_dropped, self.reap(input)),
                (true, (0, had_failed)),
                "{frame:02x?}"
            );
            assert_eq!(self.congestion(fate.to), congestion[fate.to], "{frame:02x?}");
            input.reach("stranger");
            input.reach_if(frame[IP + 1] & MARK == MARK, "stranger's mark");
            input.reach_if(frame[BTH] == CNP, "stranger's notification");
        }
        let after = self.players[fate.to].zones.snapshot(self.wire.side(fate.to));
        let zones = before[fate.to].iter().zip(after).zip(["written", "written through a window"]);
        for (((_, key), _), milestone) in zones.filter(|(((old, _), (new, _)), _)| old != new) {
            assert!(
                is_plain(frame) && !is_strangers && !fate.is_dropped,
                "{frame:02x?} has written"
            );
            let key = key.expect("the window was open").get().to_be_bytes();
            let goes_on = (WRITE_MIDDLE..=WRITE_LAST_IMMEDIATE).contains(&(frame[BTH] & !UC));
            assert!(goes_on || frame[BODY + 8..][..4] == key, "{frame:02x?} has another key");
            input.reach(milestone);
        }
    }

    fn finish(mut self, input: &mut Input<'_>) {
        self.wire.stand_aside();
        self.reap(input);
        for [marks, notifications] in [0, 1].map(|node| self.congestion(node)) {
            input.reach_if(marks > 0, "marked");
            input.reach_if(notifications > 0, "notified");
        }
        for (node, player) in self.players.iter_mut().enumerate() {
            let side = self.wire.side(node);
            player.pool.assert_sends_finished();
            input.reach_if(side.counters().duplicates > 0, "duplicate");
            side.events();
            side.node.destroy_qp(side.qp).unwrap();
            player.pool.reap(&mut side.node, side.cq);
            for unreceived in player.srq.into_iter().flat_map(|srq| side.destroy_srq(srq).unwrap())
            {
                player.pool.finish(unreceived);
            }
            player.pool.assert_all_finished();
            player.zones.assert_intact();
        }
        self.memory.assert_intact();
        self.wire.assert_works();
    }
}

fn run(input: &mut Input<'_>) {
    let mut game = Game::new(input);
    game.connect(input);
    let areas = [BTH..BTH + 1, BTH..BODY, BTH + 8..BODY + 4, BODY..BODY + 28, IP..BODY + 32];
    let is_congested = input.one_in(3);
    while !input.is_empty() {
        match input.below(32) {
            0..20 => {
                if let Some(mut frame) = game.wire.choose(&areas, input) {
                    if is_congested && is_plain(&frame) && input.one_in(2) {
                        frame[IP + 1] |= MARK;
                        mend_checksums(&mut frame);
                    }
                    game.deliver(&frame, input);
                }
            }
            20..26 => game.post(input.below(2), input),
            26..29 => game.receive(input.below(2), input.pick(&[ROOM, ROOM, 300, 0])),
            29 => _ = game.wire.wait(input.span(14)),
            30 if is_congested => game.slow_down(input.below(2), input),
            _ => {
                let node = input.below(2);
                game.players[node].zones.bind(game.wire.side(node));
            }
        }
        if game.reap(input).1 && input.one_in(4) {
            game.connect(input);
        }
    }
    game.finish(input);
}

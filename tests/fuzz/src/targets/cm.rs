//! The connection manager: connections and lookups, with each node in both roles.
//!
//! An endpoint that has ended stays so and has stopped its QP, none waits for ever, and a stranger's
//! message changes none. A message of no known kind is counted.

use std::net::SocketAddr;

use bareverbs::{
    AckTimeout, ConnectParams, Endpoint, EndpointKind, EndpointState, Listener, Mtu, Qp, QpConfig,
    QpState, QpType, Status,
};
use bareverbs_roce::Config;

use super::mad::{MAD, mad_in};
use crate::Target;
use crate::input::Input;
use crate::meddler::{ADDRESSES, CAPACITY, Holds, Meddler, QUEUES, is_from_peer};
use crate::packet::IP;
use crate::support::Side;

pub(super) const TARGET: Target = Target {
    name: "cm",
    milestones: &[
        "connected",
        "looked up",
        "lower MTU",
        "refused",
        "timed out",
        "disconnected",
        "stranger",
        "unknown kind",
        "duplicate",
        "backlog full",
    ],
    run,
};

const PORT: u16 = 7174;
/// With those of the node and of the last check, its table of QPs is full.
const MOST_HELD: usize = 5;

struct Held {
    endpoint: Endpoint,
    qp: Qp,
    state: EndpointState,
}

/// A node's program.
struct Program {
    listeners: [Listener; 2],
    held: Vec<Held>,
}

fn params(input: &mut Input<'_>) -> ConnectParams<'static> {
    ConnectParams::new()
        .with_cm_timeout(AckTimeout::new(input.pick(&[14, 18])))
        .with_cm_retries(input.pick(&[2, 0]))
        .with_max_mtu(input.pick(&[Mtu::B1024, Mtu::B1024, Mtu::B2048]))
        .with_waits_for_listener(input.one_in(4))
}

impl Program {
    fn new(side: &mut Side) -> Self {
        let address = (side.ip, PORT);
        let listeners = [side.listen(address, 2), side.listen_datagrams(address, 2)];
        Self { listeners: listeners.map(Result::unwrap), held: Vec::new() }
    }

    /// Keeps the endpoint that `start` gives for a new QP.
    fn hold(
        &mut self,
        side: &mut Side,
        is_lookup: bool,
        start: impl FnOnce(&mut Side, Qp) -> Option<Endpoint>,
    ) {
        if self.held.len() == MOST_HELD {
            self.release(side, 0);
        }
        let qp_type = if is_lookup { QpType::Ud } else { QpType::Rc };
        let qp = side.node.create_qp(&QpConfig::new(qp_type, side.pd, side.cq, QUEUES)).unwrap();
        match start(side, qp) {
            Some(endpoint) => self.held.push(Held { endpoint, qp, state: side.state(endpoint) }),
            None => side.destroy_qp(qp).unwrap(),
        }
    }

    fn release(&mut self, side: &mut Side, index: usize) {
        let Held { endpoint, qp, .. } = self.held.remove(index);
        side.destroy_endpoint(endpoint).unwrap();
        side.destroy_qp(qp).unwrap();
    }

    fn act(&mut self, side: &mut Side, peer: [u8; 4], input: &mut Input<'_>) {
        let (is_lookup, index) = (input.one_in(4), input.below(self.held.len()));
        match (input.below(8), self.held.get(index)) {
            (0 | 1, _) => {
                let peer = SocketAddr::from((peer, PORT + u16::from(input.one_in(8))));
                self.hold(side, is_lookup, |side, qp| {
                    if is_lookup {
                        side.lookup(peer, &params(input))
                    } else {
                        side.connect(qp, peer, &params(input))
                    }
                    .ok()
                });
            }
            (2, Some(held)) => side.disconnect(held.endpoint).unwrap(),
            (3, Some(_)) => self.release(side, index),
            (4, Some(held)) if held.state == EndpointState::Requested => {
                side.reject(held.endpoint, b"no").unwrap();
            }
            _ => {
                let Some(endpoint) =
                    side.next_request(self.listeners[usize::from(is_lookup)]).unwrap()
                else {
                    return;
                };
                self.hold(side, is_lookup, |side, qp| {
                    // A damaged request may have terms that no QP takes. Its endpoint then fails.
                    let is_refused =
                        !input.one_in(6) && side.accept(endpoint, qp, &params(input)).is_err();
                    assert!(!is_refused || side.state(endpoint).has_ended());
                    Some(endpoint)
                });
            }
        }
    }

    /// Checks each endpoint, and says whether one whose peer is the other node has changed.
    fn review(&mut self, side: &mut Side, input: &mut Input<'_>) -> bool {
        side.events();
        let mut has_changed = false;
        for Held { endpoint, qp, state } in &mut self.held {
            let info = side.endpoint(*endpoint).unwrap();
            let old = std::mem::replace(state, info.state());
            assert!(!old.has_ended() || old == *state, "from {old:?} to {state:?}");
            has_changed |= old != *state && ADDRESSES.map(Into::into).contains(&info.peer().ip());
            let is_connection = info.kind() == EndpointKind::Connection;
            let qp_state = side.query_qp(*qp).unwrap().state();
            match *state {
                EndpointState::Connected if is_connection => {
                    assert!(matches!(qp_state, QpState::Rts | QpState::Error), "{qp_state:?}");
                    input.reach("connected");
                }
                EndpointState::Connected => input.reach("looked up"),
                EndpointState::Disconnected => input.reach("disconnected"),
                EndpointState::Failed(error) => {
                    input.reach_if(error.status() == Status::ConnectionRefused, "refused");
                    input.reach_if(error.status() == Status::Timeout, "timed out");
                }
                _ => {}
            }
            assert!(!(is_connection && state.has_ended() && qp_state == QpState::Rts));
        }
        has_changed
    }
}

fn deliver(wire: &mut Meddler, programs: &mut [Program; 2], frame: &[u8], input: &mut Input<'_>) {
    let before = [0, 1].map(|node| {
        programs[node].review(wire.side(node), input);
        wire.side(node).cm_counters()
    });
    let Some(fate) = wire.deliver(frame) else { return };
    let side = wire.side(fate.to);
    let (has_changed, after) = (programs[fate.to].review(side, input), side.cm_counters());
    let Some(mad) = mad_in(frame).filter(|_| !fate.is_dropped) else {
        return assert!(!has_changed, "{frame:02x?} is no message, and has changed an endpoint");
    };
    if !is_from_peer(frame, fate.to) && frame[IP + 12..][..4] != ADDRESSES[fate.to] {
        assert!(!has_changed, "{frame:02x?} is a stranger's, and has changed an endpoint");
        input.reach("stranger");
    }
    let is_known = mad[..4] == [1, 7, 2, 3] && matches!(mad[16..18], [0, 0x10..=0x18]);
    if (mad[1], mad[3]) == (7, 3) && !is_known {
        assert_eq!((after.unsupported, has_changed), (before[fate.to].unsupported + 1, false));
        input.reach("unknown kind");
    }
    // That is a rejection, and its reason.
    input.reach_if(is_known && (mad[17], mad[35]) == (0x12, 26), "lower MTU");
}

fn run(input: &mut Input<'_>) {
    let mut wire = Meddler::new(&Config::new(CAPACITY), Holds::Roce);
    let mut programs = [0, 1].map(|node| Program::new(wire.side(node)));
    let body = MAD + 24;
    let areas = [
        IP..body,
        MAD + 16..body + 12,
        body..body + 56,
        body + 52..body + 96,
        body + 140..body + 176,
    ];
    while !input.is_empty() {
        match input.below(16) {
            0..8 => {
                if let Some(frame) = wire.choose(&areas, input) {
                    deliver(&mut wire, &mut programs, &frame, input);
                }
            }
            8..15 => {
                let node = input.below(2);
                programs[node].review(wire.side(node), input);
                programs[node].act(wire.side(node), ADDRESSES[1 - node], input);
            }
            _ => _ = wire.wait(input.span(21)),
        }
    }

    wire.stand_aside();
    for (node, mut program) in programs.into_iter().enumerate() {
        let side = wire.side(node);
        program.review(side, input);
        while let Some(Held { state, .. }) = program.held.first() {
            assert!(!matches!(state, EndpointState::Connecting | EndpointState::Disconnecting));
            program.release(side, 0);
        }
        program.listeners.into_iter().for_each(|it| side.destroy_listener(it).unwrap());
        input.reach_if(side.cm_counters().duplicates > 0, "duplicate");
        input.reach_if(side.cm_counters().backlog_full > 0, "backlog full");
    }
    wire.assert_works();
}

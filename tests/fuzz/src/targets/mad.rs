//! Management datagrams: agents, RMPP, the local agent and the typed messages.
//!
//! Each request has exactly one outcome, and only the peer that was asked can answer it. A message
//! fills no more of a buffer than it says. No datagram changes a port, and every one can be printed.

use std::collections::BTreeSet;
use std::time::Duration;

use bareverbs::mad::perf::{ClassPortInfo, ExtendedCounters, PerfMad, PortCounters};
use bareverbs::mad::sa::{
    MemberMask, MemberRecord, NodeMask, NodeRecord, PathMask, PathRecord, SaMad,
};
use bareverbs::mad::smp::{GuidInfo, NodeDescription, NodeInfo, PkeyTable, PortInfo, Smp};
use bareverbs::mad::{
    AgentConfig, Attribute, Class, Dump, Header, MAD_LEN, MadStatus, Method, Methods, Oui,
    Patience, Received,
};
use bareverbs::{AddressVector, Agent, MadAddress, Pkey, Port, Status};
use bareverbs_roce::Config;
use bareverbs_shim::sim::Fabric;
use zerocopy::{FromZeros, IntoBytes};

use crate::Target;
use crate::guarded::{SECRET, is_all};
use crate::input::Input;
use crate::meddler::{CAPACITY, Holds, Meddler, is_from_peer, is_plain};
use crate::mutate::{mutate, overwrite};
use crate::packet::{BODY, BTH, IP, u24};
use crate::support::Side;

pub(super) const TARGET: Target = Target {
    name: "mad",
    milestones: &[
        "long request",
        "long response",
        "local agent's answer",
        "timed out",
        "stopped",
        "stranger",
        "broken",
        "no room",
    ],
    run,
};

/// Where the MAD is in a plain frame.
pub(super) const MAD: usize = BODY + 8;

const OUI: [u8; 3] = [0x12, 0x34, 0x56];
const SERVED: Methods = Methods::NONE.with(Method::GET).with(Method::GET_TABLE);
const AGENTS: [AgentConfig; 3] = [
    AgentConfig::new(Class::new(0x30), 1)
        .with_oui(Oui::new(0x12_3456))
        .with_methods(SERVED)
        .with_rmpp(true),
    AgentConfig::new(Class::ADMINISTRATION, 2).with_methods(SERVED).with_rmpp(true),
    AgentConfig::new(Class::PERFORMANCE, 1),
];
/// The longest takes more than one window, and more than half of an agent's datagrams.
const LENGTHS: [usize; 6] = [256, 256, 257, 472, 700, 3900];
const PATIENCE: Patience = Patience::new(Duration::from_millis(100), 2);

/// The MAD in a frame for QP 1.
pub(super) fn mad_in(frame: &[u8]) -> Option<&[u8]> {
    frame.get(MAD..MAD + MAD_LEN).filter(|_| is_plain(frame) && u24(&frame[BTH + 5..]) == 1)
}

/// A request of one of the classes that the library has types for.
fn typed(class: Class, input: &mut Input<'_>) -> [u8; MAD_LEN] {
    let port = Port::FIRST;
    match (class, input.below(8)) {
        (Class::ADMINISTRATION, 0..3) => {
            *SaMad::get_table(&NodeRecord::new_zeroed(), NodeMask::empty()).bytes()
        }
        (Class::ADMINISTRATION, 3..6) => {
            *SaMad::get(&PathRecord::new_zeroed(), PathMask::empty()).bytes()
        }
        (Class::ADMINISTRATION, _) => {
            *SaMad::get(&MemberRecord::new_zeroed(), MemberMask::empty()).bytes()
        }
        (Class::PERFORMANCE, 0..2) => *PerfMad::get(&ClassPortInfo::ZERO).bytes(),
        (Class::PERFORMANCE, 2..5) => *PerfMad::set(&PortCounters::ZERO.with_port(port)).bytes(),
        (Class::PERFORMANCE, _) => *PerfMad::get(&ExtendedCounters::ZERO.with_port(port)).bytes(),
        (_, 0) => *Smp::get::<NodeInfo>(0).bytes(),
        (_, 1) => *Smp::get::<NodeDescription>(0).bytes(),
        (_, 2) => *Smp::get::<GuidInfo>(0).bytes(),
        (_, 3 | 4) => *Smp::set(0, &PkeyTable::new_zeroed()).bytes(),
        (_, _) => *Smp::set(1, &PortInfo::new_zeroed()).bytes(),
    }
}

/// A node's agents, and the transactions of their requests that have had no outcome.
struct Desk {
    agents: [Agent; 3],
    peer: MadAddress,
    open: BTreeSet<(usize, u32)>,
}

impl Desk {
    fn new(wire: &mut Meddler, node: usize) -> Self {
        let (peer, side) = (wire.side(1 - node).ip, wire.side(node));
        let peer = MadAddress::new(AddressVector::new(Port::FIRST, side.ip.into(), peer.into()));
        let agents = AGENTS.map(|it| {
            side.register_agent(Port::FIRST, &it.with_depth(3).with_datagrams(24)).unwrap()
        });
        Self { agents, peer, open: BTreeSet::new() }
    }

    fn ask(&mut self, side: &mut Side, input: &mut Input<'_>) {
        let which = input.pick(&[0, 0, 1, 2]);
        let mut message = vec![0; MAD_LEN];
        if which == 0 {
            let header = Header::new(AGENTS[0].class(), 1, Method::GET, Attribute::new(0xff00));
            overwrite(&mut message, 0, header.as_bytes());
            overwrite(&mut message, 37, &OUI);
            message.resize(input.pick(&LENGTHS), 0x77);
        } else {
            message.copy_from_slice(&typed(AGENTS[which].class(), input));
        }
        if let Ok(transaction) = side.send_mad(self.agents[which], &self.peer, &message, PATIENCE) {
            assert!(self.open.insert((which, transaction.get())));
        }
    }

    /// Takes all that its agents have, and answers the requests.
    fn serve(&mut self, side: &mut Side, input: &mut Input<'_>) {
        for (which, agent) in self.agents.into_iter().enumerate() {
            let mut room = vec![SECRET; MAD_LEN];
            while let Some(received) = side.recv_mad(agent, &mut room).unwrap() {
                let (Received::Message { len, .. } | Received::Failed { len, .. }) = received
                else {
                    let Received::TooLong { needed } = received else { panic!("{received:?}") };
                    assert!(room.len() < needed && needed <= 24 * MAD_LEN && is_all(&room, SECRET));
                    room.resize(needed + 16, SECRET);
                    continue;
                };
                assert!(is_all(&room[len..], SECRET), "{received:?} has filled more than it says");
                self.handle(side, which, received, room[..len].to_vec(), input);
                room.fill(SECRET);
            }
        }
    }

    fn handle(
        &mut self,
        side: &mut Side,
        which: usize,
        received: Received,
        mut message: Vec<u8>,
        input: &mut Input<'_>,
    ) {
        let (header, is_long) = (Header::of(&message).unwrap(), message.len() > MAD_LEN);
        assert!(!Dump::new(&message[..message.len().min(2 * MAD_LEN)]).to_string().is_empty());
        match (received, header.method().is_response()) {
            (Received::Message { from, .. }, false) => {
                input.reach_if(is_long, "long request");
                overwrite(&mut message, 0, header.response(MadStatus::SUCCESS).as_bytes());
                message.resize(input.pick(&LENGTHS), 0x78);
                // The agent may be full, or still be answering a copy of the request.
                _ = side.send_mad(self.agents[which], &from, &message, PATIENCE);
                return;
            }
            (Received::Message { from, .. }, true) => {
                assert_eq!(from.path().grh().destination(), self.peer.path().grh().destination());
                input.reach_if(is_long, "long response");
                input.reach_if(which == 2, "local agent's answer");
            }
            (Received::Failed { error, .. }, false) => {
                input.reach_if(error.status() == Status::Timeout, "timed out");
                input.reach_if(error.status() == Status::RemoteError, "stopped");
            }
            _ => return,
        }
        assert!(
            self.open.remove(&(which, header.transaction().get())),
            "a second outcome: {received:?}"
        );
    }
}

fn deliver(wire: &mut Meddler, frame: &[u8], input: &mut Input<'_>) {
    let before = [0, 1].map(|node| wire.side(node).mad_counters());
    let Some(fate) = wire.deliver(frame).filter(|fate| !fate.is_dropped) else { return };
    let Some(mad) = mad_in(frame) else { return };
    let is_short_response = mad[3] & 0x80 != 0 && mad[26] & 1 == 0;
    if is_short_response && !is_from_peer(frame, fate.to) {
        assert_ne!(
            wire.side(fate.to).mad_counters(),
            before[fate.to],
            "{frame:02x?} is not counted"
        );
        input.reach("stranger");
    }
}

/// Gives a damaged request to the local agent of a node that nothing else needs, since it may be obeyed.
fn ask_local_agent(input: &mut Input<'_>) {
    let mut node = Fabric::new(1).node_with(&Config::new(CAPACITY).with_pkeys(40), 1500).unwrap();
    let mut request = typed(input.pick(&[Class::SUBNET, Class::PERFORMANCE]), input);
    mutate(&mut request, &[0..24, 64..128], &[], input);
    if let Ok(response) = node.local_mad(Port::FIRST, &request) {
        assert_eq!(response[8..16], request[8..16], "the transaction");
        assert!(!format!("{}{}", Dump::new(&request), Dump::new(&response)).is_empty());
    }
}

fn run(input: &mut Input<'_>) {
    ask_local_agent(input);
    let mut wire = Meddler::new(&Config::new(CAPACITY), Holds::Roce);
    let mut desks = [0, 1].map(|node| Desk::new(&mut wire, node));
    let areas =
        [IP..MAD + 24, MAD..MAD + 24, MAD + 24..MAD + 36, MAD + 24..MAD + 40, MAD + 36..MAD + 72];
    while !input.is_empty() {
        let (step, node) = (input.below(32), input.below(2));
        match step {
            0..16 => {
                wire.choose(&areas, input).into_iter().for_each(|it| deliver(&mut wire, &it, input))
            }
            // A long message would never get through by single steps.
            16..19 => (0..24).map_while(|_| wire.take().map(|it| wire.deliver(&it))).for_each(drop),
            19..23 => desks[node].ask(wire.side(node), input),
            23..29 => desks[node].serve(wire.side(node), input),
            29 => {
                let Some(mut frame) = wire.recall(input) else { continue };
                overwrite(&mut frame, MAD, &typed(Class::SUBNET, input));
                let frame = wire.damage(frame, &areas, input);
                deliver(&mut wire, &frame, input);
            }
            _ => _ = wire.wait(input.span(24)),
        }
    }

    // The first round's answers are the second's to take.
    for _ in 0..2 {
        wire.stand_aside();
        (0..2).for_each(|node| desks[node].serve(wire.side(node), input));
    }
    for (node, desk) in desks.iter().enumerate() {
        let side = wire.side(node);
        assert_eq!(desk.open, BTreeSet::new(), "these requests have had no outcome");
        assert_eq!(side.query_pkey(Port::FIRST, 0), Ok(Pkey::DEFAULT));
        input.reach_if(side.mad_counters().broken > 0, "broken");
        input.reach_if(side.mad_counters().no_room > 0, "no room");
    }
    assert_agents_work(&mut wire, &desks);
    wire.assert_works();
}

/// Checks that a message which needs all of an agent's datagrams still finds them.
fn assert_agents_work(wire: &mut Meddler, desks: &[Desk; 2]) {
    wire.stand_aside();
    let mut message = vec![0x79; 40 + 24 * 216];
    let header = Header::new(AGENTS[0].class(), 1, Method::GET, Attribute::new(0xff00));
    overwrite(&mut message, 0, &[header.as_bytes(), &[0; 13], &OUI].concat());
    for (node, desk) in desks.iter().enumerate() {
        let mut room = vec![0; message.len()];
        while wire.side(node).recv_mad(desk.agents[0], &mut room).unwrap().is_some() {}
    }
    let mut room = vec![0; message.len()];
    wire.side(0).send_mad(desks[0].agents[0], &desks[0].peer, &message, Patience::NONE).unwrap();
    wire.stand_aside();
    let received = wire.side(1).recv_mad(desks[1].agents[0], &mut room).unwrap();
    assert!(
        matches!(received, Some(Received::Message { .. })) && room[40..] == message[40..],
        "{received:?}"
    );
}

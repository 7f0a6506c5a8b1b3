//! The ConnectX driver's view of the replies to its commands, from opening the card to closing it.
//!
//! Whatever the card says, no call hangs, a refusal is an error, and the driver touches no register
//! that is not there and frees no page that is not out. Each request completes once, within its buffer.

use std::sync::{Arc, Mutex};

use bareverbs::{Access, Port, Status};
use bareverbs_connectx_model::Rule;
use bareverbs_connectx_model::ifc::opcode::*;

use super::bench::Bench;
use super::rig::Rig;
use crate::Target;
use crate::input::Input;
use crate::mutate::mutate;
use crate::support::ms;

pub(crate) const TARGET: Target = Target {
    name: "commands",
    milestones: &[
        "not supported",
        "doorbells out of reach",
        "not opened",
        "sent",
        "received",
        "failed",
        "event",
        "refused",
        "stray",
        "not closed",
    ],
    run,
};

/// The commands whose replies have more than a status, and how often each comes at first.
const QUESTIONS: [(u16, usize); 14] = [
    (QUERY_HCA_CAP, 8),
    (QUERY_HCA_CAP, 8),
    (QUERY_ISSI, 1),
    (QUERY_PAGES, 2),
    (MANAGE_PAGES, 8),
    (ALLOC_UAR, 1),
    (ALLOC_PD, 4),
    (CREATE_EQ, 2),
    (CREATE_CQ, 5),
    (CREATE_QP, 2),
    (CREATE_MKEY, 14),
    (QUERY_QP, 2),
    (QUERY_NIC_VPORT_CONTEXT, 1),
    (QUERY_VPORT_STATE, 2),
];

/// Damage to the reply to one command, or to all of its kind from that one on.
struct Lie {
    /// With none, commands of any kind count.
    opcode: Option<u16>,
    skip: usize,
    times: usize,
    choices: Vec<u8>,
}

impl Lie {
    fn new(input: &mut Input<'_>) -> Self {
        let question = (!input.one_in(4)).then(|| input.pick(&QUESTIONS));
        Self {
            opcode: question.map(|(opcode, _)| opcode),
            skip: input.below(question.map_or(128, |(_, count)| count)),
            times: input.pick(&[1, 1, 1, usize::MAX]),
            choices: input.array::<12>().into(),
        }
    }

    /// For the very next command of a kind.
    fn about(opcode: u16, input: &mut Input<'_>) -> Self {
        Self { opcode: Some(opcode), skip: 0, times: 1, choices: input.array::<12>().into() }
    }

    fn tell(&mut self, opcode: u16, reply: &mut [u8]) {
        if self.opcode.is_some_and(|wanted| wanted != opcode) || self.times == 0 {
            return;
        } else if self.skip > 0 {
            return self.skip -= 1;
        }
        self.times -= 1;
        // The status; an object's number; the start of a context or of a list; the rest of that.
        let areas = [0..1, 8..12, 16..80, 16..288];
        let areas = &areas[..if reply.len() > 16 { 4 } else { 2 }];
        mutate(reply, areas, &[], &mut Input::new(&self.choices));
    }
}

struct Liar {
    lies: Vec<Lie>,
    /// Whether the latest reply to `ALLOC_PD` had a bad status.
    has_refused: bool,
}

impl Liar {
    fn forge(&mut self, opcode: u16, reply: &mut [u8]) {
        self.lies.iter_mut().for_each(|lie| lie.tell(opcode, reply));
        if opcode == ALLOC_PD {
            self.has_refused = reply[0] != 0;
        }
    }
}

/// Does something that takes a command, and that a rig does not do by itself.
fn ask(bench: &Bench, rig: &mut Rig<'_>, liar: &Mutex<Liar>, input: &mut Input<'_>) {
    let driver = &mut rig.driver;
    let opcode = input.pick(&[QUERY_QP, QUERY_VPORT_STATE, MANAGE_PAGES, ALLOC_PD, CREATE_MKEY]);
    if input.one_in(2) {
        liar.lock().unwrap().lies.push(Lie::about(opcode, input));
    }
    match opcode {
        QUERY_QP => _ = driver.query_qp(rig.queues.0),
        MANAGE_PAGES => {
            bench.card.want_pages(input.pick(&[-1, -20, 20]));
            rig.run_for(ms(1));
        }
        QUERY_VPORT_STATE => {
            bench.card.with_link(|link| link.set_carrier(input.one_in(2)));
            rig.run_for(ms(1));
            rig.driver.query_port(Port::FIRST).unwrap();
        }
        _ => {
            let made = driver.create_pd();
            let was_refused = liar.lock().unwrap().has_refused;
            assert!(made.is_err() || !was_refused, "a refusal is taken for a PD");
            input.reach_if(was_refused, "refused");
            let Ok(pd) = made else { return };
            let exposed = driver.allocate(pd, 8).map(|it| driver.expose(it, Access::REMOTE_READ));
            if let Ok(Ok(exposed)) = exposed {
                _ = driver.revoke(exposed).map(|buffer| driver.deregister(buffer));
            }
            _ = driver.destroy_pd(pd);
        }
    }
}

fn run(input: &mut Input<'_>) {
    let bench = Bench::new();
    let lies = Vec::from_iter((0..input.pick(&[1, 1, 2, 4])).map(|_| Lie::new(input)));
    let (mut peer, liar) = (bench.peer(), Arc::new(Mutex::new(Liar { lies, has_refused: false })));
    let forger = liar.clone();
    bench.card.forge_replies(move |opcode, reply| forger.lock().unwrap().forge(opcode, reply));

    match Rig::open(&bench, &mut peer, input.one_in(3)) {
        Err(error) if error.status() == Status::NotSupported => input.reach("not supported"),
        Err(error) if error.subject().contains("doorbell") => input.reach("doorbells out of reach"),
        Err(_) => input.reach("not opened"),
        Ok(mut rig) => {
            while !input.is_empty() {
                if input.one_in(6) {
                    ask(&bench, &mut rig, &liar, input);
                } else {
                    rig.act(input);
                }
            }
            let strays = rig.driver.view().counters().stray_reports;
            input.reach_if(strays > 0, "stray");
            let closed = rig.close(input);
            input.reach_if(closed.is_err(), "not closed");
        }
    }
    // What follows from believing the card is no mistake of the driver's, but these never do.
    let mut violations = bench.card.violations();
    violations.retain(|it| matches!(it.rule, Rule::Register | Rule::Mailbox));
    assert_eq!(violations, []);
}

//! Random mixed traffic over a faulty fabric, checked against a model of memory.

mod flow;
mod mercy;
mod plan;

use std::time::Duration;

use bareverbs::{AckTimeout, Port, Psn, QpAttr, QpConfig, QpSizes, QpState};
use bareverbs_shim::sim::Fabric;
use flow::Flow;
use mercy::Mercy;
use plan::{Connection, Plan};
use proptest::prelude::*;

use crate::seeded;
use crate::support::{CONFIG, JUMBO, Side};

/// Connects a new QP on each side by hand, and gives the flow each way.
fn connect(sides: &mut [Side; 2], connection: &Connection) -> [Flow; 2] {
    let sizes = QpSizes::new(connection.send_depth, connection.recv_depth);
    let sizes = sizes.with_segments(4).with_max_inline(plan::MAX_INLINE);
    let qps = sides.each_mut().map(|side| {
        let (send_cq, recv_cq) = (side.create_cq(64).unwrap(), side.create_cq(64).unwrap());
        let config = QpConfig::rc(side.pd, send_cq, sizes).with_recv_cq(recv_cq);
        side.create_qp(&config).unwrap()
    });
    [0, 1].map(|from| {
        let (to, psns, reads) = (1 - from, connection.psns, connection.reads);
        let peer = sides[to].qpn(qps[to]).unwrap();
        let rtr = sides[from].towards(sides[to].ip, peer, connection.mtu, psns[to]);
        let rts = QpAttr::ready_to_send(Psn::new(psns[from])).with_ack_timeout(AckTimeout::new(14));
        for change in [
            QpAttr::init(Port::FIRST),
            rtr.with_responder_resources(reads[to]),
            rts.with_initiator_depth(reads[from]),
        ] {
            sides[from].modify_qp(qps[from], &change).unwrap();
        }
        Flow::new(sides, from, [qps[from], qps[to]], connection)
    })
}

fn run(plan: &Plan) {
    let fabric = Fabric::new(plan.seed);
    let node = |window| Side::on(fabric.node_with(&CONFIG.with_window(window), JUMBO).unwrap());
    let mut sides = plan.windows.map(node);
    let mut flows: Vec<_> =
        plan.connections.iter().flat_map(|connection| connect(&mut sides, connection)).collect();
    let mut mercy = Mercy::new(&fabric, plan.faults);
    let deadline = fabric.now().after(Duration::from_secs(600));
    loop {
        mercy.step(&fabric);
        flows.iter_mut().for_each(|flow| flow.step(&mut sides));
        if flows.iter().all(Flow::is_done) {
            break;
        }
        let [a, b] = &mut sides;
        assert!(fabric.step(&mut [a, b]) && fabric.now() < deadline, "the traffic is stuck");
    }
    // Whatever is still on its way must change nothing.
    let [a, b] = &mut sides;
    fabric.run_for([&mut a.node, &mut b.node], Duration::from_secs(2));
    for flow in &mut flows {
        flow.step(&mut sides);
        flow.check_memory();
        assert_eq!(flow.qp_state(&sides), QpState::Rts);
    }
    if plan.is_lossless {
        assert_eq!(sides.each_mut().map(|side| side.counters().timeouts), [0, 0]);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_fabric_that_loses_nothing_needs_no_timeout(plan in plan::lossless()) {
        run(&plan);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_request_completes_once_in_order_with_the_right_bytes(plan in plan::faulty()) {
        run(&plan);
    }
}

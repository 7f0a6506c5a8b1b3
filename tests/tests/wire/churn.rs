//! Many connections, one after another, on little room.

use bareverbs::{Arena, Capacity, ConnectParams, QpConfig, QpSizes, Request, Status};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Faults};

use crate::support::*;

const CONFIG: Config = Config::new(Capacity::new().with_endpoints(4).with_buffer_bytes(4096));

/// A side with no QP yet, its arena, and what that has free.
fn side(fabric: &Fabric, seed: u8) -> (Side, Arena, Option<usize>) {
    let (link, arena) =
        (fabric.link(1500), Arena::new(vec![0; 2 * CONFIG.arena_bytes()].leak()).unwrap());
    let ip = link.ip();
    let node = bareverbs_roce::open(link, ip, [seed; 16], &CONFIG, arena).unwrap();
    let mut side = Side::sized(node, 4, QpSizes::new(2, 2));
    side.node.destroy_qp(side.qp).unwrap();
    (side, arena, arena.free_bytes())
}

#[test]
fn a_thousand_connections_at_ten_percent_loss_leak_nothing() {
    let fabric = Fabric::new(5);
    fabric.set_faults(Faults::new().with_loss(0.1));
    let ((a, a_arena, a_free), (b, b_arena, b_free)) = (side(&fabric, 1), side(&fabric, 2));
    let mut pair = Pair { fabric, a, b };
    for cycle in 0..1000 {
        for side in [&mut pair.a, &mut pair.b] {
            side.qp =
                side.node.create_qp(&QpConfig::rc(side.pd, side.cq, QpSizes::new(2, 2))).unwrap();
        }
        let (active, passive) = pair.connect(&ConnectParams::new());
        let (Pair { fabric, a, b }, bytes) = (&mut pair, pattern(3000, cycle));
        b.receive(3000);
        let message = a.buffer(&bytes);
        a.post(Request::send(message));
        let mut sent =
            fabric.run_until([&mut a.node, &mut b.node], |[node, _]| node.poll_cq(a.cq)).unwrap();
        let mut received = b.completion();
        let buffers = [sent.take_buffer().unwrap(), received.take_buffer().unwrap()];
        assert!(sent.status() == Status::Success && *buffers[1] == bytes, "cycle {cycle}");

        // One side ends it, or the other, or both at once. Nobody waits for the exchange to finish.
        if cycle % 3 < 2 {
            let (ender, endpoint) =
                if cycle % 3 == 0 { (&mut *a, active) } else { (&mut *b, passive) };
            ender.disconnect(endpoint).unwrap();
            fabric.run_for([&mut a.node, &mut b.node], ms(1));
        }
        for ((side, endpoint), buffer) in [(a, active), (b, passive)].into_iter().zip(buffers) {
            side.destroy_endpoint(endpoint).unwrap();
            side.node.destroy_qp(side.qp).unwrap();
            side.deregister(buffer).unwrap();
        }
    }
    pair.settle();
    assert!(pair.fabric.stats().lost > 1000);
    assert_eq!([a_arena.free_bytes(), b_arena.free_bytes()], [a_free, b_free]);
    for side in [&mut pair.a, &mut pair.b] {
        assert_eq!((side.deadline(), side.statuses(), side.events()), (None, vec![], vec![]));
        let lookups =
            std::iter::from_fn(|| side.lookup(([198, 18, 0, 9], 1), &ConnectParams::new()).ok());
        assert_eq!(lookups.count(), 4);
    }
}

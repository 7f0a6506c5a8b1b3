//! The rping example between two nodes, each with no more room than the example asks for.

use bareverbs::Error;
use bareverbs_examples::rping::{CAPACITY, Client, Event, Server};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Faults, Node};

use crate::arena::{arena, open};

const PINGS: u32 = 3;

/// Adds a side's events to `log`, and says whether it has finished.
fn drain(
    log: &mut Vec<Event>,
    mut step: impl FnMut() -> Result<Option<Event>, Error>,
) -> Result<bool, Error> {
    while !matches!(log.last(), Some(Event::Finished { .. })) {
        let Some(event) = step()? else { return Ok(false) };
        log.push(event);
    }
    Ok(true)
}

#[track_caller]
fn ping(fabric: &Fabric, [a, b]: &mut [Node; 2], size: usize) {
    let ip = b.view().link().ip();
    let listener = b.listen((ip, 7174), 1).unwrap();
    let mut client = Client::connect(a, (ip, 7174).into(), size, PINGS).unwrap();
    let (mut server, mut logs) = (Server::new(listener), [Vec::new(), Vec::new()]);
    let finished = fabric.run_until([&mut *a, &mut *b], |[a, b]| {
        let client_done = drain(&mut logs[0], || client.step(a))?;
        Ok((drain(&mut logs[1], || server.step(b))? && client_done).then_some(()))
    });
    assert_eq!(finished, Ok(()), "{fabric:?} {logs:?}");
    let pings = (0..PINGS).map(|round| Event::Pinged { round, size });
    let expected: Vec<_> = pings.chain([Event::Finished { pings: PINGS }]).collect();
    for log in logs {
        assert!(matches!(log[0], Event::Connected { .. }));
        assert_eq!(log[1..], expected);
    }
    client.close(a).unwrap();
    server.close(b).unwrap();
    b.destroy_listener(listener).unwrap();
}

fn nodes(fabric: &Fabric) -> [Node; 2] {
    let config = Config::new(CAPACITY);
    [(); 2].map(|()| open(fabric, &config, arena(config.arena_bytes(), 0).unwrap()).unwrap())
}

#[test]
fn pings_of_every_size_come_back_and_the_roles_can_swap() {
    let fabric = Fabric::new(1);
    let mut nodes = nodes(&fabric);
    for size in [23, 4095, 4096, 4097, 65_535, 65_535, 24] {
        ping(&fabric, &mut nodes, size);
        nodes.reverse();
    }
}

#[test]
fn pings_come_back_over_a_bad_fabric() {
    for seed in 0..100 {
        let fabric = Fabric::new(seed);
        fabric.set_faults(Faults::new().with_loss(0.1).with_duplication(0.1).with_reordering(0.1));
        ping(&fabric, &mut nodes(&fabric), 9000);
    }
}

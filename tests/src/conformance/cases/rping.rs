//! The rping example, with its client on `a` and its server on `b`.

use bareverbs_examples::rping::{Client, Event, Server};

use super::prelude::*;

const PINGS: u32 = 3;

fn ping(a: &mut End, b: &mut End, size: usize) -> Outcome {
    needs(a, Capabilities::CONNECTIONS)?;
    needs(b, Capabilities::CONNECTIONS)?;
    let listener = b.device.listen((b.ip, 0), 1)?;
    let mut server = Server::new(listener);
    let mut client =
        Client::connect(&mut a.device, b.device.listener_address(listener)?, size, PINGS)?;
    let (mut at_client, mut at_server) = (Vec::new(), Vec::new());
    until(a, b, "the pings to end", |a, b| {
        let client_is_done = follow(&mut at_client, || client.step(&mut a.device));
        let server_is_done = follow(&mut at_server, || server.step(&mut b.device));
        (client_is_done && server_is_done).then_some(())
    });
    let pings = (0..PINGS).map(|round| Event::Pinged { round, size });
    let expected: Vec<_> = pings.chain([Event::Finished { pings: PINGS }]).collect();
    for events in [at_client, at_server] {
        assert!(matches!(events[0], Event::Connected { .. }));
        assert_eq!(events[1..], expected);
    }
    client.close(&mut a.device)?;
    Ok(server.close(&mut b.device)?)
}

/// Adds a side's new events to `events`, and says whether it has finished.
fn follow(events: &mut Vec<Event>, mut step: impl FnMut() -> Result<Option<Event>>) -> bool {
    while !matches!(events.last(), Some(Event::Finished { .. })) {
        let Some(event) = step().unwrap() else { return false };
        events.push(event);
    }
    true
}

define_cases!(
    fn the_smallest_ping(a: &mut End, b: &mut End) {
        ping(a, b, 23)?;
    }

    fn the_largest_ping(a: &mut End, b: &mut End) {
        ping(a, b, 65_535)?;
    }
);

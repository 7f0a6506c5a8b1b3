//! One peer that asks for more than there is room for, and the others.

use bareverbs_roce::Config;

use super::*;

impl Script {
    fn with_room(endpoints: u32, backlog: u32) -> (Self, Listener) {
        let config = Config::new(CONFIG.capacity().with_endpoints(endpoints));
        let mut script = Self::neighbours(&config, 1500);
        let listener = script.side.node.listen((script.side.ip, PORT), backlog).unwrap();
        (script, listener)
    }

    /// A request with `number` as its id, its QP and its private data.
    fn numbered(&self, number: u8) -> Message {
        self.request().set(0, &[number; 4]).set_u24(32, number.into()).set(176, &[number])
    }

    fn ask(&mut self, numbers: impl IntoIterator<Item = u8>) {
        numbers.into_iter().for_each(|number| assert_eq!(self.tell(&self.numbered(number)), []));
    }

    /// Empties a backlog, and gives the numbers of its requests.
    fn backlog(&mut self, listener: Listener) -> Vec<u8> {
        let next = || {
            let endpoint = self.side.next_request(listener).unwrap()?;
            Some(self.side.endpoint(endpoint).unwrap().private_data()[0])
        };
        std::iter::from_fn(next).collect()
    }
}

#[test]
fn a_peer_that_fills_the_backlog_or_the_table_gives_up_to_half_to_another() {
    for (endpoints, backlog) in [(16, 4), (4, 16)] {
        let (mut script, listener) = Script::with_room(endpoints, backlog);
        for numbers in [1..=5, 101..=103, 6..=7] {
            script.ask(numbers);
            script.swap_peers();
        }
        assert_eq!(script.backlog(listener), [1, 2, 101, 102]);
        assert_eq!(script.side.cm_counters().backlog_full, 6);
    }
}

#[test]
fn requests_that_fill_the_table_do_not_keep_the_program_from_connecting() {
    let (mut script, listener) = Script::with_room(2, 16);
    script.ask(1..=3);
    script.side.dial((script.link.ip(), PORT).into(), &ConnectParams::new());
    assert_eq!((script.message().kind, script.backlog(listener)), (REQ, vec![1]));
}

#[test]
fn a_peer_that_comes_and_goes_does_not_cut_anothers_time_wait_short() {
    let (mut script, listener) = Script::with_room(4, 2);
    script.ask([1]);
    let endpoint = script.side.next_request(listener).unwrap().unwrap();
    script.side.destroy_endpoint(endpoint).unwrap();
    let rej = script.message();
    script.swap_peers();
    for number in 2..12 {
        script.ask([number]);
        script.tell(&rejection(u32::from_be_bytes([number; 4]), 0, 4).set(12, &GUID));
    }
    script.swap_peers();
    assert_eq!((script.tell(&script.numbered(1)), script.backlog(listener)), (vec![rej], vec![]));
}

#[test]
fn addresses_that_nobody_has_do_not_hold_up_a_connect() {
    // Each question that is open takes an entry of the neighbour table.
    let mut script = Script::neighbours(&CONFIG.with_neighbours(41), 1500);
    for host in 1..=40 {
        script.side.lookup(([198, 18, 9, host], PORT), &ConnectParams::new()).unwrap();
    }
    script.side.dial((script.link.ip(), PORT).into(), &ConnectParams::new());
    let frames = script.frames(MOMENT);
    let sent = frames.iter().filter(|frame| is_roce(frame));
    assert_eq!(Vec::from_iter(sent.map(|it| Message::parse(&Packet::parse(it)).kind)), [REQ]);
}

//! The key-value example, on nodes with no more room than it asks for.

use bareverbs::{Access, ConnectParams, Inline, QpConfig, QpSizes, Request, Result, Status};
use bareverbs_examples::kv::{Answer, Client, Event, MAX_KEY_LEN, MAX_VALUE_LEN, Server};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Faults, Node};

use crate::arena::arena;
use crate::support::status;

const SLOTS: u8 = 8;

struct Store {
    fabric: Fabric,
    board: Node,
    server: Server,
    events: Vec<Event>,
}

struct User(Node, Client);

/// At this MTU a slot takes two packets, between which it can change.
fn node(fabric: &Fabric) -> Node {
    let (link, config) = (fabric.link(1500), Config::new(Server::capacity(SLOTS.into())));
    let (address, arena) = (link.ip(), arena(config.arena_bytes(), 0).unwrap());
    bareverbs_roce::open(link, address, [7; 16], &config, arena).unwrap()
}

impl Store {
    fn new(seed: u64) -> Self {
        let fabric = Fabric::new(seed);
        let mut board = node(&fabric);
        let address = (board.view().link().ip(), 7000).into();
        let server = Server::listen(&mut board, address, SLOTS.into()).unwrap();
        Self { fabric, board, server, events: Vec::new() }
    }

    /// Runs the server and `nodes`, until `check` gives something.
    fn run<T>(
        &mut self,
        nodes: Vec<&mut Node>,
        mut check: impl FnMut(&mut [&mut Node]) -> Result<Option<T>>,
    ) -> Result<T> {
        let all: Vec<_> = [&mut self.board].into_iter().chain(nodes).collect();
        self.fabric.run_until(all, |all| {
            while let Some(event) = all[0].next_event() {
                all[0].ack_event(event);
            }
            while let Some(event) = self.server.step(all[0]).unwrap() {
                self.events.push(event);
            }
            check(&mut all[1..])
        })
    }

    fn answer(&mut self, User(node, client): &mut User) -> Result<Answer> {
        self.run(vec![node], |nodes| client.step(nodes[0]))
    }

    fn connect(&mut self) -> Result<User> {
        let mut node = node(&self.fabric);
        let client = Client::connect(&mut node, (self.board.view().link().ip(), 7000).into())?;
        let mut user = User(node, client);
        assert_eq!(self.answer(&mut user)?, Answer::Connected);
        Ok(user)
    }

    fn put(&mut self, user: &mut User, key: &[u8], value: &[u8]) -> Result<Answer> {
        user.1.put(&mut user.0, key, value)?;
        self.answer(user)
    }

    fn get(&mut self, user: &mut User, key: &[u8]) -> Option<Vec<u8>> {
        user.1.get(&mut user.0, key).unwrap();
        let answer = self.answer(user).unwrap();
        assert_eq!(answer, user.1.value().map_or(Answer::Missing, |_| Answer::Found));
        user.1.value().map(<[u8]>::to_vec)
    }
}

#[test]
fn a_table_fills_keeps_every_key_and_still_takes_changes() -> Result<()> {
    let mut store = Store::new(1);
    let (mut writer, mut reader) = (store.connect()?, store.connect()?);
    let value = |key: u8| vec![key; usize::from(key) * 285];
    for key in 0..SLOTS {
        assert_eq!(store.get(&mut reader, &[key]), None);
        assert_eq!(store.put(&mut writer, &[key], &value(key))?, Answer::Stored);
    }
    assert_eq!(store.put(&mut writer, b"ninth", b"")?, Answer::Full);
    assert_eq!(store.get(&mut reader, b"ninth"), None);
    assert_eq!(store.put(&mut writer, &[7], b"shorter")?, Answer::Stored);
    assert_eq!(store.get(&mut writer, &[7]), Some(b"shorter".to_vec()));
    (0..7).for_each(|key| assert_eq!(store.get(&mut reader, &[key]), Some(value(key))));
    reader.1.close(&mut reader.0)?;
    store.server.close(&mut store.board)
}

#[test]
fn a_get_needs_only_the_servers_adapter() -> Result<()> {
    let mut store = Store::new(1);
    let mut user = store.connect()?;
    let (key, value) = ([1; MAX_KEY_LEN], [2; MAX_VALUE_LEN]);
    store.put(&mut user, &key, &value)?;
    let User(node, client) = &mut user;
    client.get(node, &key)?;
    store.fabric.run_until([&mut store.board, node], |[_, node]| client.step(node))?;
    assert_eq!(client.value(), Some(&value[..]));
    Ok(())
}

#[test]
fn a_request_of_the_wrong_size_or_out_of_turn_is_refused() -> Result<()> {
    let mut store = Store::new(1);
    let mut user = store.connect()?;
    for (key, value) in [(0, 1), (MAX_KEY_LEN + 1, 1), (1, MAX_VALUE_LEN + 1)] {
        let outcome = store.put(&mut user, &vec![1; key], &vec![1; value]);
        assert_eq!(status(outcome), Status::InvalidParameter);
    }
    user.1.get(&mut user.0, b"first")?;
    assert_eq!(status(user.1.put(&mut user.0, b"second", b"")), Status::InvalidState);
    assert_eq!(store.answer(&mut user)?, Answer::Missing);
    Ok(())
}

#[test]
fn a_fifth_client_is_turned_away_until_one_has_left() -> Result<()> {
    let mut store = Store::new(1);
    let mut users = (0..4).map(|_| store.connect()).collect::<Result<Vec<_>>>()?;
    for round in 0..10 {
        assert_eq!(status(store.connect().map(drop)), Status::ConnectionRefused);
        let User(mut node, client) = users.remove(0);
        client.close(&mut node)?;
        store.fabric.step(&mut [&mut node]);
        users.push(store.connect()?);
        assert_eq!(store.put(&mut users[3], b"round", &[round])?, Answer::Stored);
    }
    Ok(())
}

#[test]
fn a_client_that_sends_no_entry_is_dropped_and_the_others_go_on() -> Result<()> {
    let mut store = Store::new(1);
    let (mut user, mut node) = (store.connect()?, store.fabric.node()?);
    store.put(&mut user, b"key", b"value")?;
    let (pd, cq, ip) = (node.create_pd()?, node.create_cq(2)?, store.board.view().link().ip());
    let qp = node.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1).with_max_inline(16)))?;
    let endpoint = node.connect(qp, (ip, 7000), &ConnectParams::new())?;
    store.run(vec![&mut node], |nodes| Ok(nodes[0].endpoint(endpoint)?.peer_qpn()))?;
    node.post_send(qp, Request::send(Inline(b"checksum\0\x03\0\x01key!"))).unwrap();
    store.run(vec![&mut node], |nodes| {
        Ok(nodes[0].endpoint(endpoint)?.state().has_ended().then_some(()))
    })?;
    store.fabric.step(&mut [&mut node]);
    assert_eq!(store.get(&mut user, b"key"), Some(b"value".to_vec()));
    assert_eq!(store.events.last(), Some(&Event::Left(node.endpoint(endpoint)?.local())));
    Ok(())
}

#[test]
fn a_client_gives_up_on_a_peer_with_no_table_or_a_slot_that_is_never_whole() -> Result<()> {
    for slots in [0, 1] {
        let fabric = Fabric::new(1);
        let (mut a, mut b) = (node(&fabric), fabric.node()?);
        let (pd, cq, ip) = (b.create_pd()?, b.create_cq(2)?, b.view().link().ip());
        let qp = b.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1)))?;
        let junk = b.register_frozen(pd, &[1; 2048], Access::REMOTE_READ)?;
        let table = [&junk.remote().unwrap().to_bytes()[..], &[0, 0, 0, slots]].concat();
        let listener = b.listen((ip, 7000), 1)?;
        let mut client = Client::connect(&mut a, (ip, 7000).into())?;
        let request = fabric.run_until([&mut a, &mut b], |[_, b]| b.next_request(listener))?;
        b.accept(request, qp, &ConnectParams::new().with_private_data(&table))?;
        let connected = fabric.run_until([&mut a, &mut b], |[a, _]| client.step(a));
        if slots == 0 {
            assert_eq!(status(connected), Status::BadResponse);
        } else {
            client.get(&mut a, b"key")?;
            let answer = fabric.run_until([&mut a, &mut b], |[a, _]| client.step(a))?;
            assert_eq!(
                (answer, client.torn_reads(), client.value()),
                (Answer::Contended, 100, None)
            );
        }
    }
    Ok(())
}

/// A lost response is asked for again from the middle of the slot, so loss tears reads.
#[test]
fn gets_that_race_with_puts_give_whole_and_current_values() -> Result<()> {
    let mut torn = 0;
    for seed in 0..10 {
        let mut store = Store::new(seed);
        let (mut writer, User(mut reading, mut reader)) = (store.connect()?, store.connect()?);
        store.put(&mut writer, b"key", &[0; MAX_VALUE_LEN])?;
        let User(mut writing, mut writer) = writer;
        store.fabric.set_faults(Faults::new().with_loss(0.05).with_reordering(0.1));

        // The versions: the one on its way, and the last that was stored before the get began.
        let (mut sent, mut floor) = (1, 0);
        writer.put(&mut writing, b"key", &[sent; MAX_VALUE_LEN])?;
        reader.get(&mut reading, b"key")?;
        store.run(vec![&mut writing, &mut reading], |nodes| {
            if writer.step(nodes[0])?.is_some() {
                sent += 1;
                writer.put(nodes[0], b"key", &[sent; MAX_VALUE_LEN])?;
            }
            if reader.step(nodes[1])?.is_some() {
                let value = reader.value().unwrap();
                assert!(value == [value[0]; MAX_VALUE_LEN], "seed {seed}: a mix of two values");
                assert!((floor..=sent).contains(&value[0]), "seed {seed}: a stale value");
                floor = value[0].max(sent - 1);
                reader.get(nodes[1], b"key")?;
            }
            Ok((sent == 100).then_some(()))
        })?;
        torn += reader.torn_reads();
    }
    assert!(torn > 0, "no read was torn, so this has shown nothing");
    Ok(())
}

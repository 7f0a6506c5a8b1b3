//! Every kind of request, through every kind of key, with each thing wrong that can be. Each is also
//! made with nothing wrong, to show that its mistake alone keeps it out.

use bareverbs::{
    Access, Exposed, Mw, Port, QpAttr, QpConfig, QpState, QpType, RemoteAddr, Request, Rkey,
    Status, WindowType,
};

use crate::malformed::Counter;
use crate::packet::*;
use crate::script::{IN, MOMENT, Script, THERE};
use crate::support::{BLANK, CONFIG, JUMBO, QKEY, SIZES, contents};
use crate::unreliable::{deth, ud_script};

const WORD: [u8; 8] = *b"our word";
const NEW: [u8; 8] = *b"replaced";

/// A request on one word, with the access that it needs.
type Verb = (u8, Access, fn(Packet, RemoteAddr) -> Packet);

type Change = fn(&mut Vec<u8>);

const WRITE: Access = Access::REMOTE_WRITE;
const VERBS: [Verb; 8] = [
    (WRITE_ONLY, WRITE, |it, at| it.reth(at, 8).bytes(&NEW)),
    (WRITE_ONLY_IMMEDIATE, WRITE, |it, at| it.reth(at, 8).bytes(b"imm.").bytes(&NEW)),
    (UC | WRITE_ONLY, WRITE, |it, at| it.reth(at, 8).bytes(&NEW)),
    (UC | WRITE_ONLY_IMMEDIATE, WRITE, |it, at| it.reth(at, 8).bytes(b"imm.").bytes(&NEW)),
    (ATOMIC_WRITE, WRITE, |it, at| it.reth(at, 8).bytes(&NEW)),
    (READ, Access::REMOTE_READ, |it, at| it.reth(at, 8)),
    (FETCH_ADD, Access::REMOTE_ATOMIC, |it, at| it.atomic(at, 1, 0)),
    (COMPARE_SWAP, Access::REMOTE_ATOMIC, |it, at| it.atomic(at, 0, u64::from_ne_bytes(WORD))),
];

const REGION: Option<WindowType> = None;
const WINDOWS: [Option<WindowType>; 2] = [Some(WindowType::One), Some(WindowType::Two)];
const ALL_KEYS: [Option<WindowType>; 3] = [REGION, WINDOWS[0], WINDOWS[1]];

/// Changes to a frame that make it a stranger's, and where each is counted.
const STRANGERS: [(Change, Counter); 3] = [
    (|frame| frame[IP + 15] ^= 0x40, |drops| drops.wrong_peer),
    (|frame| frame[BTH + 3] = 5, |drops| drops.bad_pkey),
    (|frame| frame[BTH + 2..][..2].fill(0), |drops| drops.bad_pkey),
];

/// A connected node, and a word that is open to its peer. A window's has another on either side.
struct Scene {
    script: Script,
    qp_type: QpType,
    memory: Exposed,
    window: Option<Mw>,
    at: RemoteAddr,
}

impl Scene {
    fn new(opcode: u8, key: Option<WindowType>, access: Access) -> Self {
        let qp_type = if opcode & UC == 0 { QpType::Rc } else { QpType::Uc };
        let mut script = Script::neighbours(&CONFIG, JUMBO);
        let memory = match key {
            Some(_) => script.side.exposed([WORD; 3].as_flattened(), Access::BIND_WINDOW),
            None => script.side.exposed(&WORD, access),
        };
        let window = key.map(|it| script.side.node.create_window(script.side.pd, it).unwrap());
        let mut scene = Self { at: memory.remote(), script, qp_type, memory, window };
        scene.connect_another_qp();
        if window.is_some() {
            scene.at = scene.bind(access);
        }
        scene
    }

    fn connect_another_qp(&mut self) {
        let (rtr, side) = (self.script.rtr(), &mut self.script.side);

        let config = QpConfig::new(self.qp_type, side.pd, side.cq, SIZES);
        side.qp = side.create_qp(&config).unwrap();
        for change in [QpAttr::init(Port::FIRST), rtr, Script::rts()] {
            side.modify(&change.only_for(self.qp_type));
        }
    }

    fn bind(&mut self, access: Access) -> RemoteAddr {
        let (mut word, side) = (self.memory.clone(), &mut self.script.side);
        word.set_range(8..16).unwrap();
        let at = side.node.bind_window(side.qp, self.window.unwrap(), word, access, 0).unwrap();
        self.finish_local();
        at
    }

    fn invalidate(&mut self) {
        self.script.side.post(Request::invalidate(self.at.rkey()));
        self.finish_local();
    }

    fn finish_local(&mut self) {
        assert_eq!(
            (self.script.hear(), self.script.side.statuses()),
            (vec![], vec![Status::Success])
        );
    }

    fn is_untouched(&self) -> bool {
        contents(&self.memory).chunks(8).all(|word| word == WORD)
    }

    fn frame(&mut self, (opcode, _, fill): Verb) -> Vec<u8> {
        self.script.side.receive(8);
        self.script.frame(&fill(packet(opcode, IN), self.at))
    }

    #[track_caller]
    fn assert_admits(&mut self, frame: &[u8]) {
        self.script.inject(frame);
        let has_read = self.script.hear().iter().any(|answer| answer.body.ends_with(&WORD));
        assert!(if frame[BTH] == READ { has_read } else { !self.is_untouched() }, "{frame:02x?}");
    }
}

/// Makes each request through each of `keys`, after `spoil` has had its way.
#[track_caller]
fn assert_refused(keys: &[Option<WindowType>], spoil: fn(Scene) -> Scene) {
    for (verb, &key) in VERBS.into_iter().flat_map(|verb| keys.iter().map(move |key| (verb, key))) {
        assert_refuses(spoil(Scene::new(verb.0, key, Access::REMOTE)), verb);
    }
}

/// An RC peer is told, and loses its connection. A UC peer is not.
#[track_caller]
fn assert_refuses(mut scene: Scene, verb: Verb) {
    let (frame, case) = (scene.frame(verb), format!("opcode {:#x}, {:?}", verb.0, scene.window));
    scene.script.inject(&frame);
    let (answers, side) = (scene.script.hear(), &mut scene.script.side);
    let expected = match scene.qp_type {
        QpType::Rc => (vec![answer(NAK_ACCESS, IN, 0)], vec![Status::Flushed], QpState::Error),
        _ => (vec![], vec![], QpState::Rts),
    };
    assert_eq!((answers, side.statuses(), side.qp_state()), expected, "{case}");
    let drops = side.counters().dropped;
    assert_eq!((drops.violation, drops.total(), scene.is_untouched()), (1, 1, true), "{case}");
}

#[test]
fn a_request_needs_its_own_access_and_no_other() {
    for (verb, key) in VERBS.into_iter().flat_map(|verb| ALL_KEYS.map(|key| (verb, key))) {
        let (opcode, needed, _) = verb;
        assert_refuses(Scene::new(opcode, key, Access::REMOTE.difference(needed)), verb);
        let mut scene = Scene::new(opcode, key, needed);
        let frame = scene.frame(verb);
        scene.assert_admits(&frame);
    }
}

#[test]
fn a_key_with_a_wrong_tag_slot_secret_or_kind_is_refused() {
    fn flipped<const BIT: u32>(scene: Scene) -> Scene {
        let key = Rkey::new(scene.at.rkey().get() ^ 1 << BIT);
        Scene { at: RemoteAddr::new(scene.at.address(), key), ..scene }
    }
    for spoil in [flipped::<0>, flipped::<8>, flipped::<24>, flipped::<31>] {
        assert_refused(&ALL_KEYS, spoil);
    }
}

#[test]
fn the_words_before_and_after_are_refused() {
    assert_refused(&ALL_KEYS, |scene| Scene { at: scene.at.offset(8), ..scene });
    assert_refused(&ALL_KEYS, |scene| Scene {
        at: RemoteAddr::new(scene.at.address() - 8, scene.at.rkey()),
        ..scene
    });
}

#[test]
fn a_qp_of_another_pd_is_refused() {
    assert_refused(&ALL_KEYS, |mut scene| {
        scene.script.side.pd = scene.script.side.create_pd().unwrap();
        scene.connect_another_qp();
        scene
    });
}

#[test]
fn a_type_2_window_refuses_another_qp_of_its_pd() {
    assert_refused(&WINDOWS[1..], |mut scene| {
        scene.connect_another_qp();
        scene
    });
}

#[test]
fn the_key_of_a_windows_region_is_refused() {
    assert_refused(&WINDOWS, |scene| Scene { at: scene.memory.remote().offset(8), ..scene });
}

#[test]
fn a_revoked_key_is_refused_even_once_its_memory_is_open_again() {
    assert_refused(&[REGION], |mut scene| {
        let buffer = scene.script.side.revoke(scene.memory).unwrap();
        Scene { memory: scene.script.side.expose(buffer, Access::REMOTE).unwrap(), ..scene }
    });
    assert_refused(&WINDOWS[..1], |mut scene| {
        scene.bind(Access::REMOTE);
        scene
    });
    assert_refused(&WINDOWS[1..], |mut scene| {
        scene.invalidate();
        scene.bind(Access::REMOTE);
        scene
    });
}

#[test]
fn a_window_that_is_invalidated_or_destroyed_is_refused() {
    assert_refused(&WINDOWS[1..], |mut scene| {
        scene.invalidate();
        scene
    });
    assert_refused(&WINDOWS, |mut scene| {
        scene.script.side.destroy_window(scene.window.unwrap()).unwrap();
        scene
    });
}

#[test]
fn another_address_or_partition_is_dropped_even_with_the_right_key() {
    for (verb, key) in VERBS.into_iter().flat_map(|verb| ALL_KEYS.map(|key| (verb, key))) {
        let mut scene = Scene::new(verb.0, key, Access::REMOTE);
        let frame = scene.frame(verb);
        for (change, counter) in STRANGERS {
            scene.script.assert_drops(&edited(&frame, change), counter);
        }
        assert_eq!((scene.is_untouched(), scene.script.side.statuses()), (true, vec![]));
        scene.assert_admits(&frame);
    }
}

#[test]
fn another_address_or_partition_neither_takes_a_receive_nor_closes_a_window() {
    for opcode in [SEND_ONLY, UC | SEND_ONLY, SEND_ONLY_INVALIDATE] {
        let Scene { mut script, at, window, .. } = Scene::new(opcode, WINDOWS[1], Access::REMOTE);
        script.side.receive(8);
        let frame = script.frame(&packet(opcode, IN).bytes(&at.rkey().get().to_be_bytes()));
        for (change, counter) in STRANGERS {
            script.assert_drops(&edited(&frame, change), counter);
        }
        assert!(script.side.query_window(window.unwrap()).unwrap().is_bound());
        assert_still_blank(&mut script);
    }
}

#[test]
fn a_datagram_with_a_wrong_qkey_or_pkey_takes_no_receive() {
    let (mut script, _) = ud_script();
    script.side.receive(64);
    let sound = script.frame(&packet(DATAGRAM, 0).bytes(&deth(QKEY.get(), 9)).bytes(&NEW));
    for bit in 0..32 {
        let frame = edited(&sound, |frame| frame[BODY + bit / 8] ^= 1 << (bit % 8));
        script.assert_drops(&frame, |drops| drops.bad_qkey);
    }
    for &(change, counter) in &STRANGERS[1..] {
        script.assert_drops(&edited(&sound, change), counter);
    }
    script.side.receive(64);
    script.inject(&sound);
    script.frames(MOMENT);
    assert!(script.side.arrived().ends_with(&NEW));
    assert_still_blank(&mut script);
}

#[test]
fn another_address_or_partition_cannot_answer_a_read() {
    let mut script = Script::connected();
    let room = script.side.blank(8);
    script.side.post(Request::read(room, THERE));
    let psn = script.hear()[0].psn;
    let frame = script.frame(&packet(RESPONSE_ONLY, psn).aeth(ACK, 1).bytes(&NEW));
    for (change, counter) in STRANGERS {
        script.assert_drops(&edited(&frame, change), counter);
    }
    assert_still_blank(&mut script);
}

/// Checks that the one request that is outstanding has had nothing put in its memory.
#[track_caller]
fn assert_still_blank(script: &mut Script) {
    script.side.modify(&QpAttr::to(QpState::Error));
    let mut done = script.side.completion();
    assert_eq!(done.status(), Status::Flushed);
    assert!(done.take_buffer().unwrap().iter().all(|&byte| byte == BLANK));
}

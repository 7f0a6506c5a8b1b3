//! Our commands for a connected QP beside those that Linux gave the model for `rping`'s.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;
use std::{env, fs};

use bareverbs::{
    Access, AckTimeout, Mtu, Port, Psn, QpAttr, QpConfig, QpSizes, QpState, Qpn, RnrDelay,
};
use bareverbs_connectx_model::Options;
use bareverbs_hal::Link;
use bareverbs_tests::cards::CONFIG;

use crate::rig::Rig;

/// The two guests, of which the second has the card.
const PEER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const PEER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

const COMMANDS: [&str; 10] = [
    "CREATE_CQ",
    "CREATE_MKEY",
    "CREATE_QP",
    "RST2INIT_QP",
    "INIT2INIT_QP",
    "INIT2RTR_QP",
    "RTR2RTS_QP",
    "TO_ERR_QP",
    "TO_RST_QP",
    "DESTROY_QP",
];

/// What the card, an allocator or chance has chosen. Both must set each, to any value.
const CHOSEN: [&str; 11] = [
    "qpn",
    "pd",
    "cqn_snd",
    "cqn_rcv",
    "uar_page",
    "c_eqn_or_apu_element",
    "dbr_addr",
    "start_addr",
    "src_addr_index",
    "log_page_size",
    "mkey_7_0",
];

/// Every other difference: its command, its field and its reason.
const DIFFERENCES: [(&str, &str, &str); 7] = [
    ("CREATE_MKEY", "umr_en", "Linux changes keys with work requests, and we make a new key"),
    ("CREATE_QP", "user_index", "each side's own slot for the QP, which is 0 in libmlx5's table"),
    ("CREATE_QP", "log_sq_size", "libmlx5 leaves room in each request for binding a window"),
    ("CREATE_QP", "xrcd", "Linux names a spare XRC domain, which only XRC QPs use"),
    ("CREATE_QP", "srqn_rmpn_xrqn", "Linux names a spare SRQ, which a QP with a ring does not use"),
    ("RST2INIT_QP", "counter_set_id", "we read no counters, so we allocate no set"),
    ("INIT2INIT_QP", "opt_param_mask", "Linux sets the port and the P_Key index anew: we have one"),
];

/// These depend on where the memory happens to lie, so they may differ or not.
const BY_PLACEMENT: [(&str, &str); 4] = [
    ("CREATE_QP", "log_page_size"),
    ("CREATE_QP", "page_offset"),
    ("CREATE_CQ", "log_page_size"),
    ("CREATE_MKEY", "mkey_7_0"),
];

/// The fields that are not 0, by the last part of their names.
type Fields = BTreeMap<String, u128>;

/// The last command of each kind in a log, up to the end of the last QP that changed in `Init`.
fn last_connection(log: &str) -> BTreeMap<String, Fields> {
    let lines: Vec<_> = log.lines().collect();
    let start = lines.iter().rposition(|line| line.starts_with("INIT2INIT_QP")).unwrap();
    let len = lines[start..].iter().position(|line| line.starts_with("DESTROY_QP")).unwrap();
    let wanted =
        lines[..=start + len].iter().map(|line| line.split(' ')).filter_map(|mut words| {
            let name = words.next().filter(|name| COMMANDS.contains(name))?;
            let field = |word: &str| {
                let (path, value) = word.split_once("=0x").unwrap();
                let name = if path.ends_with("entry.qpn") { "key_qpn" } else { path };
                (
                    name.rsplit('.').next().unwrap().to_owned(),
                    u128::from_str_radix(value, 16).unwrap(),
                )
            };
            Some((name.to_owned(), words.map(field).collect()))
        });
    wanted.collect()
}

/// Has the driver hear the peer ask for its address.
fn introduce(rig: &mut Rig) {
    let header = [&[0xff; 6][..], &PEER_MAC, &[8, 6], &[0, 1, 8, 0, 6, 4, 0, 1]].concat();
    let frame = [&header[..], &PEER_MAC, &PEER.octets(), &[0; 6], &OWN.octets()].concat();
    let mut link = rig.bench.fabric.link(1500);
    link.transmit(frame.len(), |to| to.copy_from_slice(&frame)).unwrap();
    link.flush();
    rig.run_for(Duration::from_millis(1));
}

/// Does what `rping` and librdmacm do, with the numbers that Linux's connection agreed on.
fn replay(linux: &BTreeMap<String, Fields>) -> String {
    let of = |command: &str, field| linux[command].get(field).copied().unwrap_or(0);
    let agreed = |command, field| u32::try_from(of(command, field)).unwrap();
    let mut rig = Rig::with(&CONFIG.with_addresses(2), Options::default());
    rig.ours.view().add_address(Port::FIRST, OWN).unwrap();
    rig.ours.ip = OWN.into();
    introduce(&mut rig);

    let ours = &mut rig.ours;
    let (pd, cq) = (ours.pd, ours.create_cq(32).unwrap());
    let qp = ours.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(16, 2))).unwrap();
    let buffer = ours.buffer(4099);
    let _exposed = ours.expose(buffer, Access::REMOTE_READ | Access::REMOTE_WRITE).unwrap();
    let path = ours.path_to(PEER.into());
    let grh = path.grh().with_hop_limit(64).with_flow_label(agreed("INIT2RTR_QP", "flow_label"));
    let peer = Qpn::new(agreed("INIT2RTR_QP", "remote_qpn"));
    let recv_psn = Psn::new(agreed("INIT2RTR_QP", "next_rcv_psn"));
    for change in [
        QpAttr::init(Port::FIRST).with_access(Access::empty()),
        QpAttr::init(Port::FIRST),
        QpAttr::ready_to_receive(path.with_grh(grh), Mtu::B1024, peer, recv_psn)
            .with_rnr_delay(RnrDelay::new(0)),
        QpAttr::ready_to_send(Psn::new(agreed("RTR2RTS_QP", "next_send_psn")))
            .with_ack_timeout(AckTimeout::new(17)),
        QpAttr::to(QpState::Error),
    ] {
        ours.modify_qp(qp, &change).unwrap();
    }
    ours.destroy_qp(qp).unwrap();
    rig.card.take_commands().iter().map(|command| format!("{command}\n")).collect()
}

#[test]
#[ignore = "needs LINUX_COMMANDS to name the log of `cargo xtask connectx`; `cargo xtask test` runs it"]
fn our_commands_for_a_connection_are_linuxs_but_for_stated_reasons() {
    let log = env::var_os("LINUX_COMMANDS").expect("LINUX_COMMANDS is not set");
    let linux = last_connection(&fs::read_to_string(log).unwrap());
    let ours = last_connection(&replay(&linux));
    let (mut different, mut equal) = (BTreeSet::new(), 0);
    for command in COMMANDS {
        let (ours, linux) = (&ours[command], &linux[command]);
        for field in BTreeSet::from_iter(ours.keys().chain(linux.keys()).map(String::as_str)) {
            let values = [ours, linux].map(|fields| fields.get(field));
            let is_chosen = CHOSEN.contains(&field) && !values.contains(&None);
            if values[0] == values[1] {
                equal += 1;
            } else if !is_chosen && !BY_PLACEMENT.contains(&(command, field)) {
                let known = DIFFERENCES.iter().find(|it| (it.0, it.1) == (command, field));
                let reason = known.map_or("NO REASON IS STATED", |it| it.2);
                println!("{command} {field}: ours and Linux's are {values:x?}: {reason}");
                different.insert((command, field));
            }
        }
    }
    println!("{equal} fields that are not 0 are equal");
    assert_eq!(different, DIFFERENCES.iter().map(|it| (it.0, it.1)).collect());
}

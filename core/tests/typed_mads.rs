//! Typed MADs against bytes that are laid out from the specification's tables.

use bareverbs::mad::perf::{ClassPortInfo, CounterMask, ExtendedCounters, PerfMad, PortCounters};
use bareverbs::mad::sa::{
    MemberMask, MemberRecord, NodeRecord, PathMask, PathRecord, SaMad, Selector,
};
use bareverbs::mad::smp::{NodeDescription, NodeInfo, PkeyTable, PortInfo, Route, Smp};
use bareverbs::mad::{CmKind, CmMessage, Dump, MadStatus, Method};
use bareverbs::{
    AddressVector, Gid, Lid, MadAddress, Mtu, Pkey, Port, PortState, Psn, Qkey, Qpn, Result, Status,
};
use zerocopy::{FromBytes, IntoBytes};

/// Zeros, with each run of bytes at its offset.
fn bytes<const LEN: usize>(runs: &[(usize, &[u8])]) -> [u8; LEN] {
    let mut all = [0; LEN];
    runs.iter().for_each(|&(at, run)| all[at..][..run.len()].copy_from_slice(run));
    all
}

fn status<T>(outcome: Result<T>) -> Status {
    outcome.err().expect("a failure").status()
}

#[test]
fn a_directed_smp_has_its_hops_lids_and_route_in_place() {
    let request = Smp::get::<PortInfo>(7).with_m_key(0x0102).with_route(&"0,1,35".parse().unwrap());
    let head: &[u8] = &[1, 0x81, 1, 1, 0, 0, 0, 2];
    let runs =
        [(0, head), (17, &[0x15]), (23, &[7]), (30, &[1, 2]), (32, &[0xff; 4]), (129, &[1, 35])];
    assert_eq!(request.bytes(), &bytes(&runs));

    let response = request.response(&PortInfo::ZERO.with_lid(Lid::new(0x304)));
    assert_eq!(
        (&response.bytes()[3..6], &response.bytes()[80..82]),
        (&[0x81, 0x80, 0][..], &[3, 4][..])
    );
    assert_eq!(response.read::<PortInfo>().unwrap().lid(), Lid::new(0x304));
}

#[test]
fn an_smp_that_is_short_foreign_failed_or_about_something_else_is_not_read() {
    let request = Smp::get::<NodeInfo>(0).with_route(&Route::LOCAL);
    assert_eq!(status(Smp::of(&request.bytes()[..255])), Status::InvalidParameter);
    assert_eq!(status(PerfMad::of(request.bytes())), Status::InvalidParameter);
    assert_eq!(status(request.read::<PortInfo>()), Status::BadResponse);
    for (refusal, error) in [
        (MadStatus::BUSY, Status::Busy),
        (MadStatus::UNSUPPORTED_ATTRIBUTE, Status::NotSupported),
        (MadStatus::INVALID_FIELD, Status::RemoteInvalidRequest),
        (MadStatus::new(0x100), Status::RemoteError),
    ] {
        assert_eq!(request.refusal(refusal).status(), refusal);
        assert_eq!(status(request.refusal(refusal).read::<NodeInfo>()), error);
    }
    assert_eq!(request.with_header(request.header().with_class_specific(64)).route(), None);
}

#[test]
fn a_route_has_at_most_63_hops_and_only_real_ports() {
    let longest = format!("0{}", ",254".repeat(63));
    let route: Route = longest.parse().unwrap();
    assert_eq!((route.to_string(), route.then(Port::FIRST)), (longest.clone(), None));
    for text in ["", "1", "0,", "0,0", "0,255", "0,x", "0,,1", &format!("{longest},1")] {
        assert_eq!(status(text.parse::<Route>()), Status::InvalidParameter, "{text}");
    }
}

#[test]
fn narrow_fields_share_their_bytes() {
    let info = PortInfo::ZERO
        .with_supported_speeds(7)
        .with_state(PortState::Active)
        .with_physical_state(5)
        .with_lmc(0xff)
        .with_active_mtu(Mtu::B2048)
        .with_max_mtu(Mtu::B4096)
        .with_subnet_timeout(18)
        .with_active_extended_speed(2);
    let runs: [(_, &[u8]); 4] =
        [(32, &[0x74, 0x50, 7, 0, 0x40]), (41, &[5]), (51, &[18]), (62, &[0x20])];
    assert_eq!(info.as_bytes(), bytes::<64>(&runs));

    let mut keys = [Pkey::new(0); 32];
    keys[31] = Pkey::new(0x8001);
    assert_eq!(PkeyTable::new(keys).as_bytes(), bytes::<64>(&[(62, &[0x80, 1])]));
}

#[test]
fn a_description_prints_as_one_line_of_plain_text() {
    let shown = |raw: &[u8]| {
        NodeDescription::read_from_bytes(&bytes::<64>(&[(0, raw)])).unwrap().to_string()
    };
    assert_eq!(shown("é \"a\" 'b'\0hidden".as_bytes()), "é \"a\" 'b'");
    assert_eq!(
        shown(b"\x1b[2J\n\\\xff\xc2\x9b\xe2\x80\xae\xc3"),
        r"\u{1b}[2J\n\\\xff\u{9b}\u{202e}\xc3"
    );
    assert_eq!(shown(&[b'x'; 64]).len(), 64);
}

#[test]
fn performance_attributes_start_at_byte_64() {
    let counters =
        PortCounters::ZERO.with_port(Port::new(3)).with_selected(CounterMask::SENT_PACKETS);
    let set = PerfMad::set(&counters.with_buffer_overruns(9).with_send_waits(1));
    let runs: [(_, &[u8]); 5] =
        [(0, &[1, 4, 1, 2]), (17, &[0x12]), (65, &[3, 0x40]), (83, &[9]), (107, &[1])];
    assert_eq!(set.bytes(), &bytes(&runs));

    let wide = ExtendedCounters::ZERO.with_sent_words(1 << 56).with_received_multicast(2);
    assert_eq!(wide.as_bytes(), bytes::<72>(&[(8, &[1]), (71, &[2])]));
    let info =
        ClassPortInfo::read_from_bytes(&bytes::<72>(&[(2, &[0x12, 0, 0, 0, 0, 0x32])])).unwrap();
    assert_eq!(
        (info.has_extended_counters(), info.more_capabilities(), info.response_time()),
        (true, 1, 18)
    );
}

#[test]
fn administration_requests_have_their_masks_and_records_in_place() {
    let path = PathRecord::ZERO.with_source_lid(Lid::new(1)).with_destination_lid(Lid::new(4));
    let request =
        SaMad::get_table(&path.with_reversible(true), PathMask::SOURCE_LID | PathMask::PREFERENCE);
    let runs: [(_, &[u8]); 5] = [
        (0, &[1, 3, 2, 0x12]),
        (17, &[0x35]),
        (53, &[0x40, 0, 0x20]),
        (96, &[0, 4, 0, 1]),
        (105, &[0x80]),
    ];
    assert_eq!(request.bytes(), &bytes(&runs));

    let member = MemberRecord::ZERO.with_qkey(Qkey::new(0xb1b)).with_scope(2).with_join_state(1);
    let member =
        member.with_mtu_selector(Selector::Exactly).with_mtu(Mtu::B2048).with_flow_label(5);
    let join = SaMad::new(Method::SET, &member, MemberMask::GROUP | MemberMask::JOIN_STATE);
    let runs: [(_, &[u8]); 5] = [
        (0, &[1, 3, 2, 2]),
        (17, &[0x38]),
        (53, &[1, 0, 1]),
        (90, &[0xb, 0x1b, 0, 0, 0x84]),
        (102, &[5, 0, 0x21]),
    ];
    assert_eq!(join.bytes(), &bytes(&runs));
}

/// A response with `count` node records, 112 bytes apart, whose LIDs count from 1.
fn table(count: u8, rmpp_flags: u8) -> Vec<u8> {
    let payload = (20 + 112 * u32::from(count)).to_be_bytes();
    let runs: [(_, &[u8]); 5] =
        [(0, &[1, 3, 2, 0x92]), (17, &[0x11]), (26, &[rmpp_flags]), (32, &payload), (45, &[14])];
    let records = (1..=count).flat_map(|lid| bytes::<112>(&[(1, &[lid])]));
    bytes::<56>(&runs).into_iter().chain(records).collect()
}

fn lids(message: &[u8]) -> Result<Vec<u16>> {
    Ok(SaMad::records::<NodeRecord>(message)?.map(|record| record.lid().get()).collect())
}

#[test]
fn a_table_gives_exactly_its_records() {
    assert_eq!(lids(&table(5, 0b011)), Ok(vec![1, 2, 3, 4, 5]));
    assert_eq!(lids(&table(0, 0b111)), Ok(vec![]));
    let mut padded = table(0, 0b111);
    padded.resize(256, 0xee);
    assert_eq!(lids(&padded), Ok(vec![]));

    let mut single = table(2, 0);
    single[3] = 0x81;
    assert_eq!(lids(&single), Ok(vec![1]));
    assert_eq!(status(lids(&single[..100])), Status::InvalidParameter);
    single[4] = 3;
    assert_eq!(lids(&single), Ok(vec![]));
}

#[test]
fn a_table_that_is_cut_or_crowded_is_refused() {
    assert_eq!(status(lids(&table(5, 0b011)[..256])), Status::BufferOverflow);
    assert_eq!(status(lids(&table(5, 0b011)[..55])), Status::InvalidParameter);
    let mut crowded = table(5, 0b011);
    crowded[45] = 13;
    assert_eq!(status(lids(&crowded)), Status::BadResponse);
}

#[test]
fn a_connection_request_shows_its_service_qp_and_private_data() {
    let runs: [(_, &[u8]); 7] = [
        (0, &[1, 7, 2, 3]),
        (17, &[0x10]),
        (27, &[9]),
        (36, &[1, 6, 0x1c, 6]),
        (56, &[0, 0, 17, 1]),
        (68, &[1, 2, 3, 0xa7]),
        (164, b"hi"),
    ];
    let mut mad: [u8; 256] = bytes(&runs);
    let request = CmMessage::of(&mad).unwrap();
    assert_eq!(
        (request.kind(), request.sender_id(), request.receiver_id()),
        (CmKind::Request, 9, None)
    );
    assert_eq!((request.qpn(), request.psn()), (Some(Qpn::new(17)), Some(Psn::new(0x01_0203))));
    assert_eq!((request.service_id(), request.reject_reason()), (Some(0x0106_1c06), None));
    assert_eq!((request.private_data().len(), &request.private_data()[..2]), (92, &b"hi"[..]));
    assert!(Dump::new(&mad).to_string().contains("\nRequest from 0x00000009, service 0x1061c06"));

    let rooms = (0x11..=0x1a).map(|attribute| {
        mad[17] = attribute;
        CmMessage::of(&mad).unwrap().private_data().len()
    });
    assert_eq!(Vec::from_iter(rooms), [222, 148, 196, 224, 220, 224, 216, 136, 168, 148]);
    mad[17] = 0x1b;
    assert_eq!(status(CmMessage::of(&mad)), Status::NotSupported);
}

#[test]
fn any_bytes_dump_as_plain_text() {
    let mut state = 1u64;
    let mut roll = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        state.to_be_bytes()[0]
    };
    let mut decoded = 0;
    for class in [0x01, 0x81, 0x03, 0x04, 0x07, 0x30] {
        for attribute in 0..0x40 {
            let mut mad: Vec<u8> = (0..600).map(|_| roll()).collect();
            (mad[1], mad[4], mad[5], mad[16], mad[17]) = (class, 0, 0, 0, attribute);
            for len in [0, 23, 24, 56, 255, 256, 600] {
                let text = format!("{:#}", Dump::new(&mad[..len]));
                assert!(text.chars().all(|it| it == '\n' || !it.is_control()), "{text:?}");
                decoded += usize::from(text.contains("NodeInfo {"));
            }
        }
    }
    assert!(decoded >= 4);
    assert_eq!(format!("{:#}", Dump::new(&[1, 0xab])), "2 bytes, too few for a MAD\n0000: 01 ab");
}

#[test]
fn an_address_prints_how_it_is_reached() {
    let (port, lid) = (Port::FIRST, Lid::new(7));
    let gids = ["192.0.2.1", "192.0.2.2"].map(|ip| ip.parse::<Gid>().unwrap());
    for (address, wanted) in [
        (MadAddress::by_lid(port, lid), "from port 1 to QP 1 at LID 7, SL 0, Q_Key 0x80010000"),
        (MadAddress::subnet(port, lid), "QP 0 at LID 7"),
        (MadAddress::directed(port), "QP 0 by a directed route"),
        (MadAddress::new(AddressVector::new(port, gids[0], gids[1])), "192.0.2.1 to 192.0.2.2"),
    ] {
        assert!(address.to_string().contains(wanted), "{address}");
    }
}

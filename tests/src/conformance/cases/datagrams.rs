//! Unreliable datagrams.

use super::prelude::*;

define_cases!(
    fn every_length_up_to_the_mtu_arrives_behind_a_prefix(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        let mtu = a.active_mtu().min(b.active_mtu()).bytes() as usize;
        for len in [0, 1, 2, 3, 4, 5, mtu - 1, mtu] {
            let bytes = pattern(len);
            b.await_message(PREFIX + len + 8);
            let message = a.buffer(&bytes);
            let sent = a.perform(b, Request::send_to(message, to).with_context(7));
            assert_eq!((sent.opcode(), sent.context(), sent.byte_len()), (Opcode::Send, 7, len));
            let received = b.done(a);
            assert_eq!((received.byte_len(), received.immediate()), (PREFIX + len, None));
            assert_bytes(&received.bytes()[PREFIX..], &[bytes, blank(8)].concat());
        }
    }

    fn a_receive_names_its_sender(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        b.await_message(PREFIX);
        a.perform(b, Request::send_to((), to).with_immediate(0x0102_0304));
        let received = b.done(a);
        let sender = received.sender().unwrap();
        assert_eq!((sender.qpn, sender.port, sender.has_grh), (a.device.qpn(a.qp)?, b.port, true));
        assert_eq!(received.immediate(), Some(0x0102_0304));
    }

    fn over_ipv4_the_header_is_the_last_20_bytes_of_the_prefix(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        let path = a.path_to(b);
        let grh = path.grh().with_traffic_class(0x68).with_hop_limit(9);
        a.device.modify_ah(to.ah(), &path.with_grh(grh))?;
        b.await_message(PREFIX + 4);
        a.tell(b, to, b"four");
        let received = b.message(a);
        let ips = [a.ip, b.ip].map(|ip| Gid::from(ip).octets()[12..].to_vec()).concat();
        let hops = if a.shows(LinuxBug::RouteHopLimit, received[28] == 64) { 64 } else { 9 };
        assert_eq!((&received[20..22], &received[28..30]), (&[0x45, 0x68][..], &[hops, 17][..]));
        assert_eq!(received[32..40], ips);
        assert_eq!(Grh::from_prefix(&received), Some(grh.with_hop_limit(hops)));
    }

    fn the_prefix_and_the_payload_can_have_a_segment_each(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        let room = (b.buffer(&blank(PREFIX)), b.buffer(&blank(5)));
        b.post_recv(room, 0);
        let parts = (a.buffer(b"he"), a.buffer(b"llo"));
        a.perform(b, Request::send_to(parts, to));
        let mut received = b.done(a);
        assert_eq!(
            Grh::from_prefix(&received.take_buffer().unwrap()).unwrap().source(),
            a.ip.into()
        );
        assert_eq!(received.bytes(), b"hello");
    }

    fn one_qp_reaches_several(a: &mut End, b: &mut End) {
        let first = (datagram_ends(a, b)?, b.qp);
        b.await_message(64);
        b.qp = b.device.create_qp(&b.device.qp_config(b.qp)?)?;
        b.device.start_qp(b.qp, b.port, QKEY)?;
        b.await_message(64);
        for (to, qp) in [(a.destination(b), b.qp), first] {
            a.tell(b, to, b"hi");
            assert_eq!(b.done(a).qp(), qp);
        }
    }

    fn a_wrong_qkey_is_dropped_and_counted(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        let before = b.device.query_port(b.port)?.bad_qkey_count();
        b.await_message(64);
        a.tell(b, Destination::new(to.ah(), to.qpn(), Qkey::new(5)), b"wrong");
        a.tell(b, to, b"right");
        assert_eq!(b.datagram(a), b"right");
        if b.attr.capabilities().contains(Capabilities::BAD_QKEY_COUNTER) {
            assert_eq!(b.device.query_port(b.port)?.bad_qkey_count(), before + 1);
        }
    }

    fn a_running_qp_takes_a_new_qkey(a: &mut End, b: &mut End) {
        let old = datagram_ends(a, b)?;
        b.modify(QpAttr::ZERO.with_qkey(Qkey::new(6)));
        assert_eq!(b.device.query_qp(b.qp)?.qkey(), Qkey::new(6));
        b.await_message(64);
        a.tell(b, old, b"old");
        a.tell(b, Destination::new(old.ah(), old.qpn(), Qkey::new(6)), b"new");
        assert_eq!(b.datagram(a), b"new");
    }

    fn a_qkey_with_the_top_bit_means_the_senders_own(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        b.await_message(64);
        a.tell(b, Destination::new(to.ah(), to.qpn(), Qkey::OWN), b"ours");
        assert_eq!(b.datagram(a), b"ours");
    }

    fn a_datagram_can_name_its_pkey(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        if !a.attr.capabilities().contains(Capabilities::REQUEST_PKEY) {
            refused(
                a.device.post_send(a.qp, Request::send_to((), to.with_pkey_index(0))),
                NotSupported,
            );
        }
        needs(a, Capabilities::REQUEST_PKEY)?;
        let beyond = to.with_pkey_index(a.device.query_port(a.port)?.pkey_table_len());
        refused(a.device.post_send(a.qp, Request::send_to((), beyond)), InvalidParameter);
        b.await_message(64);
        a.tell(b, to.with_pkey_index(0), b"first");
        assert_eq!(b.datagram(a), b"first");
    }

    fn with_no_receive_or_no_qp_it_is_lost_and_the_send_succeeds(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        a.tell(b, Destination::new(to.ah(), Qpn::new(to.qpn().get() ^ 0x4000), QKEY), b"astray");
        a.tell(b, to, b"early");
        b.stays_quiet(a);
        assert_eq!((a.state(), b.state()), (QpState::Rts, QpState::Rts));
    }

    fn one_that_is_too_long_for_its_receive_is_dropped(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        b.await_message(PREFIX + 4);
        a.tell(b, to, b"five!");
        a.tell(b, to, b"four");
        assert_eq!(b.datagram(a), b"four");
    }

    fn what_a_datagram_qp_cannot_do_is_refused(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        let long = a.buffer(&blank(a.active_mtu().bytes() as usize + 1));
        let long = refused(a.device.post_send(a.qp, Request::send_to(long, to)), InvalidParameter);
        let there = RemoteAddr::new(0, Rkey::new(0));
        refused(a.device.post_send(a.qp, Request::send(())), InvalidParameterMix);
        refused(a.device.post_send(a.qp, Request::write((), there)), InvalidParameterMix);
        refused(a.device.post_send(a.qp, Request::read(long, there)), InvalidParameterMix);
        let wide = Destination::new(to.ah(), Qpn::new(1 << 24), QKEY);
        refused(a.device.post_send(a.qp, Request::send_to((), wide)), InvalidParameter);
        refused(a.device.connect(a.qp, (b.ip, 7), &ConnectParams::new()), InvalidParameterMix);
    }

    fn a_connected_qp_sends_no_datagram(a: &mut End, b: &mut End) {
        needs(a, Capabilities::UD)?;
        refused(a.device.start_qp(a.qp, a.port, QKEY), InvalidParameterMix);
        connect(a, b);
        let to = a.destination(b);
        refused(a.device.post_send(a.qp, Request::send_to((), to)), InvalidParameterMix);
    }

    fn its_transitions_take_its_own_attributes(a: &mut End, _: &mut End) {
        needs(a, Capabilities::UD)?;
        a.replace_qp(a.config(SIZES).with_qp_type(QpType::Ud));
        let init = QpAttr::init(a.port);
        refused(a.device.modify_qp(a.qp, &init.only_for(QpType::Ud)), InvalidParameterMix);
        refused(a.device.modify_qp(a.qp, &init.with_qkey(QKEY)), InvalidParameterMix);
        a.modify(init.with_qkey(QKEY).only_for(QpType::Ud));
        a.modify(QpAttr::to(QpState::Rtr));
        refused(a.device.modify_qp(a.qp, &QpAttr::to(QpState::Rts)), InvalidParameterMix);
        a.modify(QpAttr::to(QpState::Rts).with_send_psn(Psn::new(1)));
        assert_eq!((a.state(), a.device.query_qp(a.qp)?.qkey()), (QpState::Rts, QKEY));
    }

    fn every_buffer_comes_back_when_it_stops_and_it_can_start_again(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        for state in [QpState::Error, QpState::Reset] {
            b.await_message(64);
            b.modify(QpAttr::to(state));
            assert_bytes(&b.ends_with(a, Flushed).bytes(), &blank(64));
        }
        b.device.start_qp(b.qp, b.port, QKEY)?;
        b.await_message(64);
        b.await_message(64);
        a.tell(b, to, b"again");
        assert_eq!(b.datagram(a), b"again");
        b.device.destroy_qp(b.qp)?;
        b.ends_with(a, Flushed);
    }
);

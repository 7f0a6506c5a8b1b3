//! Address handles.

use super::prelude::*;

define_cases!(
    fn a_query_gives_the_path_as_last_set(a: &mut End, b: &mut End) {
        needs(a, Capabilities::UD)?;
        let path = a.path_to(b);
        let other = path.with_grh(path.grh().with_hop_limit(3)).with_service_level(2);
        let ah = a.device.create_ah(a.pd, &path)?;
        assert_eq!(a.device.query_ah(ah)?, path);
        a.device.modify_ah(ah, &other)?;
        refused(a.device.modify_ah(ah, &path.with_global(false)), InvalidParameter);
        assert_eq!(a.device.query_ah(ah)?, other);
        a.device.destroy_ah(ah)?;
        refused(a.device.query_ah(ah), InvalidHandle);
        refused(a.device.modify_ah(ah, &path), InvalidHandle);
        refused(a.device.destroy_ah(ah), InvalidHandle);
    }

    fn a_path_must_start_at_this_device(a: &mut End, b: &mut End) {
        needs(a, Capabilities::UD)?;
        let path = a.path_to(b);
        let foreign = path.with_grh(Grh::new(Gid::from_ip([203, 0, 113, 9].into()), b.ip.into()));
        refused(a.device.create_ah(a.pd, &foreign), InvalidAddress);
        refused(a.device.create_ah(a.pd, &path.with_port(Port::new(0))), InvalidParameter);
        refused(a.device.create_ah(a.pd, &path.with_service_level(16)), InvalidParameter);
        refused(a.device.create_ah(b.pd, &path), InvalidHandle);
    }

    fn a_modified_handle_leads_to_its_new_peer(a: &mut End, b: &mut End) {
        let qpn = datagram_ends(a, b)?.qpn();
        let ah = a.device.create_ah(a.pd, &a.path_to(a))?;
        a.device.modify_ah(ah, &a.path_to(b))?;
        b.await_message(64);
        a.tell(b, Destination::new(ah, qpn, QKEY), b"moved");
        assert_eq!(b.datagram(a), b"moved");
    }

    fn a_handle_from_a_received_datagram_leads_back(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        a.await_message(64);
        b.await_message(64);
        a.tell(b, to, b"ping");
        let received = b.done(a);
        let (sender, bytes) = (received.sender().unwrap(), received.bytes());
        refused(b.device.create_reply_ah(b.pd, &sender, &bytes[..PREFIX - 1]), InvalidParameter);
        refused(b.device.create_reply_ah(b.pd, &sender, &blank(PREFIX)), InvalidParameter);
        let back = b.device.create_reply_ah(b.pd, &sender, &bytes)?;
        assert_eq!(b.device.query_ah(back)?.grh(), b.path_to(a).grh());
        b.tell(a, Destination::new(back, sender.qpn, QKEY), b"pong");
        assert_eq!(a.datagram(b), b"pong");
    }

    fn a_request_takes_only_a_live_handle_of_its_own_pd(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        let other_pd = a.device.create_pd()?;
        let foreign =
            Destination::new(a.device.create_ah(other_pd, &a.path_to(b))?, to.qpn(), QKEY);
        refused(a.device.post_send(a.qp, Request::send_to((), foreign)), InvalidParameterMix);
        a.device.destroy_ah(to.ah())?;
        refused(a.device.post_send(a.qp, Request::send_to((), to)), InvalidHandle);
    }

    fn a_pd_can_limit_its_handles_and_outlasts_them(a: &mut End, b: &mut End) {
        needs(a, Capabilities::UD)?;
        let (pd, path) =
            (a.device.create_pd_with(&PdConfig::new().with_max_address_handles(1))?, a.path_to(b));
        for _ in 0..3 {
            let only = a.device.create_ah(pd, &path)?;
            refused(a.device.create_ah(pd, &path), InsufficientResources);
            refused(a.device.destroy_pd(pd), Busy);
            a.device.destroy_ah(only)?;
        }
        a.device.destroy_pd(pd)?;
    }

    fn a_posted_send_survives_a_change_to_its_handle(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        a.hold_sends(b)?;
        (0..2).for_each(|_| b.await_message(64));
        a.post(Request::send_to(Inline(b"held"), to));
        a.device.modify_ah(to.ah(), &a.path_to(b).with_service_level(1))?;
        a.modify(QpAttr::to(QpState::Rts));
        a.tell(b, to, b"next");
        a.done(b);
        assert_eq!([b.datagram(a), b.datagram(a)], [b"held", b"next"]);
    }

    fn a_qp_stops_with_sends_whose_handle_is_gone(a: &mut End, b: &mut End) {
        a.pd = a.device.create_pd()?;
        let to = datagram_ends(a, b)?;
        a.hold_sends(b)?;
        (0..SIZES.send_depth()).for_each(|_| a.post(Request::send_to((), to)));
        a.device.destroy_ah(to.ah())?;
        a.device.destroy_qp(a.qp)?;
        (0..SIZES.send_depth()).for_each(|_| _ = a.ends_with(b, Flushed));
        a.device.destroy_pd(a.pd)?;
    }
);

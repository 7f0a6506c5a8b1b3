//! Special QPs, and the types that a device lacks.

use super::prelude::*;

/// Gives `end` the connection manager's role, a special PD, and the config for its QP 1.
fn gsi(end: &mut End) -> Outcome<QpConfig> {
    needs(end, Capabilities::GSI_QP)?;
    end.device.claim_cm_role()?;
    end.pd = end.device.create_pd_with(&PdConfig::new().with_special(true))?;
    Ok(end.config(SIZES).with_qp_type(QpType::Gsi))
}

define_cases!(
    fn a_type_can_be_created_exactly_if_its_flag_is_set(a: &mut End, _: &mut End) {
        use Capabilities as C;
        a.device.claim_cm_role()?;
        a.pd = a.device.create_pd_with(&PdConfig::new().with_special(true))?;
        for (qp_type, flag) in [
            (QpType::Uc, Some(C::UC)),
            (QpType::Ud, Some(C::UD)),
            (QpType::RawEthernet, Some(C::RAW_ETHERNET)),
            (QpType::Gsi, Some(C::GSI_QP)),
            (QpType::Smi, Some(C::SMI_QP)),
            (QpType::Rd, None),
        ] {
            let created = a.device.create_qp(&a.config(SIZES).with_qp_type(qp_type));
            let is_offered = flag.is_some_and(|flag| a.attr.capabilities().contains(flag));
            let expected = if is_offered { None } else { Some(NotSupported) };
            assert_eq!(created.err().map(|error| error.status()), expected, "{qp_type:?}");
        }
    }

    fn qp_1_needs_a_special_pd_and_the_managers_role_and_is_one_of_a_kind(
        _: &mut End,
        b: &mut End,
    ) {
        needs(b, Capabilities::GSI_QP)?;
        let (plain, special) =
            (b.pd, b.device.create_pd_with(&PdConfig::new().with_special(true))?);
        refused(
            b.device.create_qp(&QpConfig::new(QpType::Gsi, special, b.cq, SIZES)),
            AccessViolation,
        );
        let config = gsi(b)?;
        refused(b.device.create_qp(&config.with_pd(plain)), InvalidParameterMix);
        let [first, second] = [(); 2].map(|()| b.device.create_qp(&config).unwrap());
        b.device.start_qp(first, b.port, Qkey::GSI)?;
        refused(b.device.start_qp(second, b.port, Qkey::GSI), Busy);
        b.device.destroy_qp(first)?;
        b.device.start_qp(second, b.port, Qkey::GSI)?;
    }

    fn qp_1_gets_a_peers_connection_request_until_it_is_destroyed(a: &mut End, b: &mut End) {
        needs(a, Capabilities::CONNECTIONS)?;
        let config = gsi(b)?;
        b.replace_qp(config);
        b.device.start_qp(b.qp, b.port, Qkey::GSI)?;
        b.await_message(PREFIX + 256);
        let listener = b.device.listen((b.ip, 0), 1)?;
        let endpoint =
            a.device.connect(a.qp, b.device.listener_address(listener)?, &ConnectParams::new())?;
        let received = b.done(a);
        assert_eq!((received.sender().unwrap().qpn, b.device.qpn(b.qp)?), (Qpn::GSI, Qpn::GSI));
        // Version 1 of a MAD, of the class for connections, whose attribute is a request.
        let mad = received.bytes().split_off(PREFIX);
        assert_eq!((&mad[..2], &mad[16..18]), (&[1, 7][..], &[0, 0x10][..]));
        assert_eq!(b.device.next_request(listener)?, None);

        b.device.destroy_qp(b.qp)?;
        until(a, b, "the repeated request", |_, b| b.device.next_request(listener).unwrap());
        a.device.destroy_endpoint(endpoint)?;
    }

    fn qp_1_sends_datagrams(a: &mut End, b: &mut End) {
        datagram_ends(a, b)?;
        let config = gsi(b)?;
        b.replace_qp(config);
        b.device.start_qp(b.qp, b.port, Qkey::GSI)?;
        a.await_message(64);
        let to = b.destination(a);
        b.tell(a, to, b"from one");
        assert_eq!(a.done(b).sender().unwrap().qpn, Qpn::GSI);
    }
);

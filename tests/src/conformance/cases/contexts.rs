//! Context words, and what a provider tells of its objects.

use bareverbs::provider::Object;

use super::prelude::*;
use crate::conformance::harness::raw::{expect, make_raw, post, send};

define_cases!(
    fn each_object_keeps_its_word(a: &mut End, _: &mut End) {
        needs(a, Capabilities::SRQ)?;
        let srq = a.device.create_srq(a.pd, &SrqAttr::new(1))?;
        let words = |end: &End| {
            let of_qp = end.device.qp_config(end.qp).map(|config| config.context());
            [
                Ok(end.device.context()),
                end.device.cq_context(end.cq),
                of_qp,
                end.device.srq_context(srq),
            ]
        };
        assert_eq!(words(a), [Ok(0); 4]);
        a.device.set_context(1);
        a.device.set_cq_context(a.cq, 2)?;
        a.device.set_qp_context(a.qp, 3)?;
        a.device.set_srq_context(srq, 4)?;
        assert_eq!(words(a), [1, 2, 3, 4].map(Ok));
        a.device.destroy_qp(a.qp)?;
        refused(a.device.set_qp_context(a.qp, 5), InvalidHandle);
    }

    fn raw_completions_carry_a_qps_new_word(a: &mut End, b: &mut End) {
        make_raw(a, 4, |config| config.with_context(1));
        connect(a, b);
        for word in [u64::MAX, 0] {
            a.device.set_qp_context(a.qp, word)?;
            b.post_recv((), 0);
            post(a, &[send(7, &[])])?;
            assert_eq!(expect(a, b, 7, Success).qp_context(), word);
            b.done(a);
        }
    }

    fn the_word_of_a_qp_with_an_srq_is_the_callers_alone(a: &mut End, b: &mut End) {
        needs(b, Capabilities::SRQ)?;
        let srq = b.device.create_srq(b.pd, &SrqAttr::new(1))?;
        new_pair(a, b, b.config(SIZES).with_srq(srq).with_context(77));
        assert_eq!(b.device.qp_config(b.qp)?.context(), 77);
        b.device.set_qp_context(b.qp, 78)?;
        b.device.post_srq(srq, (), 0)?;
        a.perform(b, Request::send(()));
        assert_eq!(b.done(a).qp(), b.qp);
    }

    fn provider_data_is_for_live_objects_and_tells_cqs_apart(a: &mut End, b: &mut End) {
        needs(a, Capabilities::PROVIDER_DATA | Capabilities::UD | Capabilities::SRQ)?;
        let (ah, cq) = (a.destination(b).ah(), a.device.create_cq(1)?);
        let srq = a.device.create_srq(a.pd, &SrqAttr::new(1))?;
        for object in
            [Object::Device, Object::Pd(a.pd), Object::Qp(a.qp), Object::Ah(ah), Object::Srq(srq)]
        {
            a.device.provider_data(object)?;
        }
        let [first, second] =
            [a.cq, cq].map(|cq| a.device.provider_data(Object::Cq(cq)).unwrap()[0]);
        assert!(first != 0 && second != 0 && first != second);
        a.device.destroy_ah(ah)?;
        for object in [Object::Ah(ah), Object::Pd(b.pd), Object::Cq(b.cq), Object::Qp(b.qp)] {
            refused(a.device.provider_data(object), InvalidHandle);
        }
    }
);

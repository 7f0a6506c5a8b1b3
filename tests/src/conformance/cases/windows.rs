//! Memory windows. `b` has them, and `a` reaches through them.

use WindowType::{One, Two};
use bareverbs::raw::{Binding, Operation, Payload, SendRequest};

use super::prelude::*;
use crate::conformance::harness::raw::{Region, expect, make_raw, post, take, unsignalled};

/// A window, and 64 blank bytes that peers reach only through windows.
struct Scene {
    window: Mw,
    memory: Exposed,
}

impl Scene {
    /// Connects the ends too.
    fn new(a: &mut End, b: &mut End, window_type: WindowType) -> Outcome<Self> {
        needs(
            b,
            if window_type == One { Capabilities::WINDOWS_1 } else { Capabilities::WINDOWS_2 },
        )?;
        connect(a, b);
        let window = b.device.create_window(b.pd, window_type)?;
        Ok(Self { window, memory: b.exposed(&blank(64), Access::BIND_WINDOW) })
    }

    #[track_caller]
    fn post_bind(&self, b: &mut End, range: std::ops::Range<usize>, access: Access) -> RemoteAddr {
        let mut part = self.memory.clone();
        part.set_range(range).unwrap();
        b.device.bind_window(b.qp, self.window, part, access, 9).unwrap()
    }

    #[track_caller]
    fn bind(
        &self,
        a: &mut End,
        b: &mut End,
        range: std::ops::Range<usize>,
        access: Access,
    ) -> RemoteAddr {
        let at = self.post_bind(b, range.clone(), access);
        let mut done = b.done(a);
        assert_eq!((done.opcode(), done.context()), (Opcode::BindWindow, 9));
        assert_eq!(done.take::<Exposed>().unwrap().range(), range);
        at
    }

    /// Checks that a write `at` fails and changes nothing, and goes on with a new pair of QPs.
    #[track_caller]
    fn assert_closed(&self, a: &mut End, b: &mut End, at: RemoteAddr) {
        let before = contents(&self.memory);
        a.post(Request::write(Inline(b"no entry"), at));
        a.ends_with(b, RemoteAccessError);
        b.breaks_with(a, EventKind::QpAccessError);
        assert_eq!(contents(&self.memory), before);
        new_pair(a, b, b.config(SIZES));
    }
}

impl End {
    #[track_caller]
    fn fails_to_bind(&mut self, peer: &mut Self) {
        let mut failed = self.next(peer);
        self.assert_status(failed.status(), WindowBindError, (LinuxBug::LostLocalError, Flushed));
        assert!(failed.take::<Exposed>().is_some());
    }
}

fn opens_only_its_part(a: &mut End, b: &mut End, window_type: WindowType) -> Outcome {
    let scene = Scene::new(a, b, window_type)?;
    let unbound = b.device.query_window(scene.window)?;
    assert_eq!(
        (unbound.is_bound(), unbound.window_type(), unbound.pd()),
        (false, window_type, b.pd)
    );
    let access = Access::REMOTE_READ | Access::REMOTE_WRITE;
    let at = scene.bind(a, b, 8..56, access);
    let expected = unbound.with_bound(true).with_rkey(at.rkey()).with_access(access);
    assert_eq!(
        b.device.query_window(scene.window)?,
        expected.with_address(at.address()).with_byte_len(48)
    );

    let bytes = pattern(48);
    a.perform(b, Request::write(Inline(&bytes), at));
    assert_eq!(contents(&scene.memory), framed(&bytes, 8));
    let room = a.buffer(&blank(48));
    assert_eq!(a.perform(b, Request::read(room, at)).bytes(), bytes);
    a.post(Request::write(Inline(b"overlaps"), at.offset(41)));
    let status = a.next(b).status();
    if !b.shows(LinuxBug::UnboundedWindow, status == Success) {
        assert_eq!((status, contents(&scene.memory)), (RemoteAccessError, framed(&bytes, 8)));
        b.breaks_with(a, EventKind::QpAccessError);
    }
    Ok(())
}

define_cases!(
    fn type_1_opens_only_its_part(a: &mut End, b: &mut End) {
        opens_only_its_part(a, b, One)?;
    }

    fn type_2_opens_only_its_part(a: &mut End, b: &mut End) {
        opens_only_its_part(a, b, Two)?;
    }

    fn it_allows_only_its_own_access_and_the_regions_key_none(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, One)?;
        let at = scene.bind(a, b, 0..64, Access::REMOTE_READ);
        scene.assert_closed(a, b, at);
        scene.assert_closed(a, b, scene.memory.remote());
    }

    fn a_send_behind_the_bind_can_carry_its_key(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, Two)?;
        a.await_message(4);
        let at = scene.post_bind(b, 0..8, Access::REMOTE_WRITE);
        b.post(Request::send(Inline(&at.rkey().get().to_be_bytes())));
        let rkey = Rkey::new(u32::from_be_bytes(a.message(b).try_into().unwrap()));
        a.perform(b, Request::write(Inline(b"promptly"), RemoteAddr::new(at.address(), rkey)));
        assert_eq!([b.done(a).opcode(), b.done(a).opcode()], [Opcode::BindWindow, Opcode::Send]);
        assert_eq!(contents(&scene.memory)[..8], *b"promptly");
    }

    fn a_rebind_gives_a_new_key_and_ends_the_old(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, One)?;
        let [old, new] = [(); 2].map(|()| scene.bind(a, b, 0..8, Access::REMOTE_WRITE));
        assert_eq!(new.rkey().get() & 0xff, old.rkey().next_tag().get() & 0xff);
        scene.assert_closed(a, b, old);
        a.perform(b, Request::write(Inline(b"other qp"), new));
        assert_eq!(contents(&scene.memory)[..8], *b"other qp");
    }

    fn binding_no_bytes_closes_type_1_and_frees_the_region(a: &mut End, b: &mut End) {
        let mut scene = Scene::new(a, b, One)?;
        let at = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        scene.memory = refused(b.device.revoke(scene.memory), Busy);
        scene.memory = refused(b.device.deregister(scene.memory), Busy);
        a.perform(b, Request::write(Inline(b"survived"), at));
        scene.bind(a, b, 0..0, Access::empty());
        assert!(!b.device.query_window(scene.window)?.is_bound());
        scene.assert_closed(a, b, at);
        assert_eq!(b.device.revoke(scene.memory)?[..8], *b"survived");
    }

    fn destroying_it_ends_its_key(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, One)?;
        let at = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        b.device.destroy_window(scene.window)?;
        refused(b.device.query_window(scene.window), InvalidHandle);
        scene.assert_closed(a, b, at);
        b.device.revoke(scene.memory)?;
    }

    fn type_2_serves_only_its_qp_and_ends_with_it(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, Two)?;
        let (at, binder) = (scene.bind(a, b, 0..8, Access::REMOTE_WRITE), b.qp);
        new_pair(a, b, b.config(SIZES));
        scene.assert_closed(a, b, at);
        b.device.destroy_qp(binder)?;
        assert!(!b.device.query_window(scene.window)?.is_bound());
        b.device.revoke(scene.memory)?;
    }

    fn type_2_is_bound_again_only_after_an_invalidation(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, Two)?;
        let old = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        assert_eq!(b.perform(a, Request::invalidate(old.rkey())).opcode(), Opcode::Invalidate);
        assert!(!b.device.query_window(scene.window)?.is_bound());
        let new = scene.bind(a, b, 8..16, Access::REMOTE_WRITE);
        a.perform(b, Request::write(Inline(b"rebound!"), new));
        scene.post_bind(b, 0..8, Access::REMOTE_WRITE);
        b.fails_to_bind(a);
        let attr = b.device.query_window(scene.window)?;
        assert_eq!((b.state(), attr.is_bound(), attr.rkey()), (QpState::Error, true, new.rkey()));
    }

    fn a_local_invalidation_ends_the_key(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, Two)?;
        let at = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        b.perform(a, Request::invalidate(at.rkey()));
        scene.assert_closed(a, b, at);
        b.device.revoke(scene.memory)?;
    }

    fn a_send_of_any_length_can_invalidate(a: &mut End, b: &mut End) {
        needs(a, Capabilities::WINDOWS_2)?;
        let (scene, mut at) = (Scene::new(a, b, Two)?, None);
        for len in [0, 5, 3000] {
            let (key, bytes) =
                (at.insert(scene.bind(a, b, 0..8, Access::REMOTE_WRITE)).rkey(), pattern(len));
            b.await_message(len);
            let message = a.buffer(&bytes);
            a.perform(b, Request::send_invalidate(message, key));
            let received = b.done(a);
            assert_eq!((received.invalidated(), received.immediate()), (Some(key), None));
            assert_bytes(&received.bytes(), &bytes);
            assert!(!b.device.query_window(scene.window)?.is_bound());
        }
        scene.assert_closed(a, b, at.unwrap());
    }

    fn no_request_invalidates_a_region(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::WINDOWS_2)?;
        connect(a, b);
        let memory = b.exposed(&blank(8), Access::REMOTE_WRITE);
        b.post(Request::invalidate(memory.remote().rkey()));
        assert_ne!(b.next(a).status(), Success);
        new_pair(a, b, b.config(SIZES));
        b.post_recv((), 0);
        a.post(Request::send_invalidate((), memory.remote().rkey()));
        assert_ne!(b.next(a).status(), Success);
        // Whether the sender hears of it is left open.
        a.modify(QpAttr::to(QpState::Error));
        a.next(b);
        new_pair(a, b, b.config(SIZES));
        a.perform(b, Request::write(Inline(b"unharmed"), memory.remote()));
        assert_eq!(contents(&memory), b"unharmed");
    }

    fn what_cannot_be_bound_is_refused(a: &mut End, b: &mut End) {
        let Scene { window, memory } = Scene::new(a, b, One)?;
        let other_pd = b.device.create_pd()?;
        let (foreign, plain) =
            (b.device.create_window(other_pd, One)?, b.exposed(&[0], Access::REMOTE));
        let mut bind =
            |window, memory, access| b.device.bind_window(b.qp, window, memory, access, 0);
        refused(bind(window, plain, Access::REMOTE_READ), AccessViolation);
        let memory = refused(bind(foreign, memory, Access::REMOTE_READ), InvalidParameterMix);
        refused(bind(window, memory, Access::LOCAL_WRITE), InvalidParameter);
        refused(b.device.create_window(b.pd, WindowType::Unknown), InvalidParameter);
        refused(b.device.destroy_pd(other_pd), Busy);
    }

    fn the_raw_layer_binds_with_the_callers_tag(a: &mut End, b: &mut End) {
        needs(b, Capabilities::WINDOWS_2)?;
        make_raw(b, 8, |config| config);
        connect(a, b);
        let region = Region::new(b, &blank(16), Access::LOCAL_WRITE | Access::BIND_WINDOW)?;
        let window = b.device.create_window(b.pd, Two)?;
        let key = Rkey::new(b.device.query_window(window)?.rkey().get() ^ 0x5a);
        let at = RemoteAddr::new(region.remote().address() + 4, key);
        let bind = |at, len| {
            let binding = Binding::new(window, region.mr, at, len, Access::REMOTE_WRITE);
            SendRequest::new(1, Operation::Bind(binding), Payload::Segments(&[]))
        };
        refused(post(b, &[bind(at, 13)]), InvalidParameter);
        refused(
            post(b, &[bind(RemoteAddr::new(at.address(), Rkey::new(key.get() ^ 0x100)), 8)]),
            InvalidParameter,
        );
        post(b, &[bind(at, 8)])?;
        assert_eq!(expect(b, a, 1, Success).opcode(), Opcode::BindWindow);
        a.perform(b, Request::write(Inline(b"raw bind"), at));
        assert_eq!(region.contents(), framed(b"raw bind", 4));
        refused(b.device.raw().deregister(region.mr), Busy);
    }

    fn type_2_ends_when_its_qp_is_reset_and_can_be_bound_again(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, Two)?;
        let old = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        reset(a, b);
        assert!(!b.device.query_window(scene.window)?.is_bound());
        connect(a, b);
        scene.assert_closed(a, b, old);
        let new = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        a.perform(b, Request::write(Inline(b"reopened"), new));
        assert_eq!(contents(&scene.memory)[..8], *b"reopened");
    }

    fn a_bind_behind_a_stuck_send_does_not_outlast_its_qp(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, Two)?;
        b.post(Request::send(()));
        scene.post_bind(b, 0..8, Access::REMOTE_WRITE);
        linger(a, b);
        b.device.destroy_qp(b.qp)?;
        (0..2).for_each(|_| _ = b.ends_with(a, Flushed));
        assert!(!b.device.query_window(scene.window)?.is_bound());
        new_pair(a, b, b.config(SIZES));
        let at = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        b.perform(a, Request::invalidate(at.rkey()));
        b.device.revoke(scene.memory)?;
    }

    fn a_window_outlives_a_bind_that_never_ran(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, One)?;
        b.hold_sends(a)?;
        let unborn = scene.post_bind(b, 0..8, Access::REMOTE_WRITE);
        b.modify(QpAttr::to(QpState::Error));
        b.ends_with(a, Flushed);
        new_pair(a, b, b.config(SIZES));
        scene.assert_closed(a, b, unborn);
        let at = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        a.perform(b, Request::write(Inline(b"at last!"), at));
    }

    fn a_bind_fails_if_its_window_is_destroyed_first(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, One)?;
        b.hold_sends(a)?;
        scene.post_bind(b, 0..8, Access::REMOTE_WRITE);
        b.device.destroy_window(scene.window)?;
        let successor = b.device.create_window(b.pd, One)?;
        b.modify(QpAttr::to(QpState::Rts));
        b.post(Request::send(()));
        b.fails_to_bind(a);
        b.ends_with(a, Flushed);
        assert!(!b.device.query_window(successor)?.is_bound());
        b.device.revoke(scene.memory)?;
    }

    fn invalidating_it_twice_is_invalidating_it_once(a: &mut End, b: &mut End) {
        let scene = Scene::new(a, b, Two)?;
        let key = scene.bind(a, b, 0..8, Access::REMOTE_WRITE).rkey();
        b.post(Request::invalidate(key));
        let again = b.device.post_send(b.qp, Request::invalidate(key)).map_err(Refused::discard);
        b.done(a);
        if !b.shows(LinuxBug::FatalInvalidation, again.is_err_and(|it| it.status() == InvalidState))
        {
            again?;
            b.done(a);
        }
        scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
    }

    fn a_uc_qp_binds_and_invalidates_too(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        let scene = Scene::new(a, b, Two)?;
        let at = scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        b.post_recv((), 0);
        a.perform(b, Request::write(Inline(b"unacked!"), at).with_immediate(1));
        b.done(a);
        b.post(Request::invalidate(at.rkey()));
        let status = b.next(a).status();
        b.assert_status(status, Success, (LinuxBug::NoUcInvalidation, Flushed));
        assert_eq!(b.device.revoke(scene.memory)?[..8], *b"unacked!");
    }

    fn one_raw_list_can_bind_invalidate_and_bind_unsignalled(a: &mut End, b: &mut End) {
        needs(b, Capabilities::WINDOWS_2)?;
        make_raw(b, 8, |config| config);
        connect(a, b);
        let region = Region::new(b, &blank(8), Access::LOCAL_WRITE | Access::BIND_WINDOW)?;
        let window = b.device.create_window(b.pd, Two)?;
        let first = b.device.query_window(window)?.rkey().next_tag();
        let at = |key| RemoteAddr::new(region.remote().address(), key);
        let bind = |key| {
            Operation::Bind(Binding::new(window, region.mr, at(key), 8, Access::REMOTE_WRITE))
        };
        let request = |operation| SendRequest::new(7, operation, Payload::Segments(&[]));
        let silent = [bind(first), Operation::Invalidate(first), bind(first.next_tag())];
        let [one, two, three] = silent.map(request).map(unsignalled);
        a.post_recv((), 0);
        post(b, &[one, two, three, request(Operation::Send)])?;
        assert_eq!((expect(b, a, 7, Success).opcode(), take(b)), (Opcode::Send, None));
        a.done(b);
        assert_eq!(b.device.query_window(window)?.rkey(), first.next_tag());
        a.perform(b, Request::write(Inline(b"silently"), at(first.next_tag())));
        b.device.destroy_qp(b.qp)?;
        b.device.raw().deregister(region.mr)?;
    }

    fn a_peers_invalidation_can_be_read_before_the_bind(a: &mut End, b: &mut End) {
        needs(a, Capabilities::WINDOWS_2)?;
        let (recv_cq, send_cq) = (b.cq, b.device.create_cq(2)?);
        b.replace_qp(b.config(SIZES).with_send_cq(send_cq));
        let scene = Scene::new(a, b, Two)?;
        let at = scene.post_bind(b, 0..8, Access::REMOTE_WRITE);
        a.post_recv((), 0);
        b.post_recv((), 0);
        b.post(Request::send(()));
        a.done(b);
        a.perform(b, Request::send_invalidate((), at.rkey()));
        assert_eq!(b.done(a).invalidated(), Some(at.rkey()));
        b.cq = send_cq;
        (0..2).for_each(|_| _ = b.done(a));
        assert!(!b.device.query_window(scene.window)?.is_bound());
        scene.bind(a, b, 0..8, Access::REMOTE_WRITE);
        b.cq = recv_cq;
    }
);

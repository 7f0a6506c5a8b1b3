//! The kinds of registration, and re-registration. `b` registers, and `a` reaches the memory.

use std::sync::atomic::AtomicU8;

use bareverbs::raw::{Keys, Mapping, Run};

use super::prelude::*;
use crate::conformance::harness::raw::{PAGE, lasting, loaded, pointer};

const OPEN: Access = Access::LOCAL_WRITE.union(Access::REMOTE);
const FAR: u64 = 0x7654_3210_0000;

/// An address for the first of `bytes` that every device takes.
fn far(bytes: &[u8]) -> u64 {
    FAR + (bytes.as_ptr().addr() % PAGE) as u64
}

fn physical(bytes: &[AtomicU8]) -> u64 {
    bytes.as_ptr().expose_provenance() as u64
}

fn register(end: &mut End, mapping: Mapping<'_>) -> Result<(Mr, Keys)> {
    // SAFETY: all raw memory here is `lasting`, and only atomics refer to it.
    unsafe { end.device.raw().register(end.pd, mapping, OPEN) }
}

fn reregister(end: &mut End, mr: Mr, mapping: Mapping<'_>, access: Access) -> Result<Keys> {
    // SAFETY: as in `register`.
    unsafe { end.device.raw().reregister(mr, end.pd, mapping, access) }
}

#[track_caller]
fn read(a: &mut End, b: &mut End, at: RemoteAddr, len: usize) -> Vec<u8> {
    let room = a.buffer(&blank(len));
    a.perform(b, Request::read(room, at)).bytes()
}

/// Checks that a write `at` fails, and goes on with a new pair of QPs.
#[track_caller]
fn assert_closed(a: &mut End, b: &mut End, at: RemoteAddr) {
    a.post(Request::write(Inline(b"x"), at));
    a.ends_with(b, RemoteAccessError);
    b.breaks_with(a, EventKind::QpAccessError);
    new_pair(a, b, b.config(SIZES));
}

define_cases!(
    fn a_query_gives_how_a_region_is_registered(_: &mut End, b: &mut End) {
        let memory = b.exposed(&blank(24), Access::REMOTE_READ);
        let attr = b.device.query_region(&memory)?;
        assert_eq!((attr.pd(), attr.byte_len()), (b.pd, 24));
        assert_eq!(attr.access(), Access::LOCAL_WRITE | Access::REMOTE_READ);
        assert_eq!(RemoteAddr::new(attr.address(), attr.rkey()), memory.remote());
    }

    fn a_region_answers_to_its_chosen_address_on_both_sides(a: &mut End, b: &mut End) {
        connect(a, b);
        let (memory, bytes) = (blank(5000), pattern(5000));
        let (address, real) = (far(&memory), memory.as_ptr().addr() as u64);
        let memory = refused(b.device.register_at(b.pd, memory, u64::MAX - 8), InvalidParameter);
        let room = b.device.register_at(b.pd, memory, address)?;
        b.post_recv(room, 0);
        let message = a.buffer(&bytes);
        a.perform(b, Request::send(message));
        let room = b.done(a).take_buffer().unwrap();
        let exposed = b.device.expose(room, Access::REMOTE)?;
        assert_eq!(exposed.remote().address(), address);
        assert_bytes(&read(a, b, exposed.remote().offset(4000), 1000), &bytes[4000..]);
        assert_closed(a, b, RemoteAddr::new(real, exposed.remote().rkey()));
    }

    fn a_second_region_has_its_own_keys_access_and_life(a: &mut End, b: &mut End) {
        connect(a, b);
        let mut first = b.exposed(&blank(16), Access::REMOTE_READ);
        first.set_range(4..12)?;
        let second = b.device.share(&first, b.pd, Access::REMOTE_WRITE)?;
        first.reset_range();
        a.perform(b, Request::write(Inline(b"in a way"), second.remote()));
        assert_eq!(read(a, b, first.remote(), 16), framed(b"in a way", 4));
        assert_closed(a, b, first.remote());
        assert_closed(a, b, second.remote().offset(8));
        let first = refused(b.device.revoke(first), Busy);
        let second = refused(b.device.revoke(second), AccessViolation);
        assert!(b.device.deregister(second)?.is_none());
        assert_eq!(*b.device.revoke(first)?, framed(b"in a way", 4));
    }

    fn frozen_memory_can_be_in_two_pds(a: &mut End, b: &mut End) {
        let first = Frozen::from(b.buffer(b"constant"));
        b.pd = b.device.create_pd()?;
        new_pair(a, b, b.config(SIZES));
        refused(b.device.share_frozen(&first, b.pd, Access::REMOTE_WRITE), InvalidParameter);
        let second = b.device.share_frozen(&first, b.pd, Access::REMOTE_READ)?;
        assert_eq!(read(a, b, second.remote().unwrap(), 8), b"constant");
        let first = refused(b.device.thaw(first), Busy);
        drop(refused(b.device.thaw(second), AccessViolation));
        b.device.destroy_qp(b.qp)?;
        b.device.destroy_pd(b.pd)?;
        b.device.thaw(first)?;
    }

    fn a_reregistration_changes_access_and_address_and_ends_the_old_key(a: &mut End, b: &mut End) {
        connect(a, b);
        let mut memory = b.exposed(&blank(8), Access::REMOTE_WRITE);
        let (old, change) = (memory.remote(), RegionChange::new().with_access(Access::REMOTE_READ));
        let address = FAR + old.address() % PAGE as u64;
        b.device.reregister(&mut memory, &change.with_address(address))?;
        assert_eq!(
            (memory.remote().address(), read(a, b, memory.remote(), 8)),
            (address, blank(8))
        );
        assert_closed(a, b, old);
        assert_closed(a, b, memory.remote());
    }

    fn a_reregistration_moves_a_region_to_another_pd(a: &mut End, b: &mut End) {
        connect(a, b);
        let old_pd = b.device.create_pd()?;
        let room = b.device.allocate(old_pd, 5)?;
        let mut room = refused(b.device.post_recv(b.qp, room, 0), InvalidParameterMix);
        b.device.reregister(&mut room, &RegionChange::new().with_pd(b.pd))?;
        b.device.destroy_pd(old_pd)?;
        b.post_recv(room, 0);
        a.perform(b, Request::send(Inline(b"moved")));
        assert_eq!(b.message(a), b"moved");
    }

    fn a_region_takes_other_memory_and_gives_back_the_old(a: &mut End, b: &mut End) {
        connect(a, b);
        let mut memory = b.exposed(b"old", Access::REMOTE);
        let old = memory.remote();
        assert_eq!(*b.device.replace_memory(&mut memory, b"and longer".to_vec())?, *b"old");
        assert_eq!((memory.len(), read(a, b, memory.remote(), 10)), (10, b"and longer".to_vec()));
        assert_closed(a, b, old);
    }

    fn a_region_survives_a_failed_reregistration(a: &mut End, b: &mut End) {
        connect(a, b);
        let (mut memory, mut local) =
            (b.exposed(b"intact", Access::REMOTE_READ), b.buffer(b"local"));
        let (before, change) = (b.device.query_region(&memory)?, RegionChange::new());
        refused(b.device.reregister(&mut memory, &change.with_pd(a.pd)), InvalidHandle);
        refused(b.device.reregister(&mut memory, &change.with_address(u64::MAX)), InvalidParameter);
        refused(
            b.device.reregister(&mut memory, &change.with_access(Access::empty())),
            InvalidParameter,
        );
        refused(
            b.device.reregister(&mut local, &change.with_access(Access::REMOTE)),
            InvalidParameterMix,
        );
        refused(b.device.replace_memory(&mut memory, Vec::new()), InvalidParameter);
        let mut clone = memory.clone();
        refused(b.device.reregister(&mut clone, &change), Busy);
        assert_eq!(*refused(b.device.replace_memory(&mut clone, vec![1]), Busy), [1]);
        assert_eq!(b.device.query_region(&memory)?, before);
        assert_eq!(read(a, b, memory.remote(), 6), b"intact");
    }

    fn a_raw_region_can_be_shared_and_reregistered(a: &mut End, b: &mut End) {
        connect(a, b);
        let (old, new) = (lasting(b"old"), lasting(b"newer"));
        let (first, _) = register(b, pointer(old).into())?;
        let (second, keys) = register(b, Mapping::region(first).at(FAR))?;
        let renewed = reregister(b, first, Mapping::from(pointer(new)).at(2 * FAR), OPEN)?;
        assert_eq!(read(a, b, RemoteAddr::new(2 * FAR, renewed.rkey()), 5), b"newer");
        b.device.raw().deregister(first)?;
        refused(reregister(b, second, Mapping::region(first), OPEN), InvalidHandle);
        refused(
            reregister(b, second, Mapping::region(second), Access::REMOTE_WRITE),
            InvalidParameter,
        );
        assert_eq!(b.device.raw().query_region(second)?.byte_len(), 3);
        assert_eq!(read(a, b, RemoteAddr::new(FAR, keys.rkey()), 3), b"old");
    }

    fn a_page_list_is_one_run_of_bytes(a: &mut End, b: &mut End) {
        needs(b, Capabilities::PHYSICAL_MEMORY)?;
        connect(a, b);
        let memory = lasting(&blank(3 * PAGE));
        let pages = [2, 0, 1].map(|page| physical(&memory[page * PAGE..]));
        let bytes = pattern(2 * PAGE + 8);
        let mapping = Mapping::pages(&pages, PAGE as u64, 96, bytes.len() as u64);
        let at = RemoteAddr::new(FAR + 96, register(b, mapping.at(FAR + 96))?.1.rkey());
        let data = a.buffer(&bytes);
        a.perform(b, Request::write(data, at));
        let mut expected = [blank(96), bytes.clone(), blank(PAGE - 104)].concat();
        expected.rotate_left(PAGE);
        assert_bytes(&loaded(memory), &expected);
        assert_bytes(&read(a, b, at.offset(3990), 20), &bytes[3990..4010]);
        assert_closed(a, b, at.offset(bytes.len() as u64));
    }

    fn a_region_can_become_a_list_of_runs(a: &mut End, b: &mut End) {
        needs(b, Capabilities::PHYSICAL_MEMORY)?;
        connect(a, b);
        let parts = [lasting(b"..one "), lasting(b"two "), lasting(b"three...")];
        let runs = parts.map(|part| Run::new(physical(part), part.len() as u64));
        let (mr, _) = register(b, pointer(parts[0]).into())?;
        let keys = reregister(b, mr, Mapping::runs(&runs, 2, 13), OPEN)?;
        let at = RemoteAddr::new(runs[0].address() + 2, keys.rkey());
        assert_eq!(read(a, b, at, 13), b"one two three");
        let keys = reregister(b, mr, Mapping::region(mr).at(0), OPEN)?;
        assert_eq!(read(a, b, RemoteAddr::new(4, keys.rkey()), 3), b"two");
    }

    fn a_list_that_does_not_add_up_is_refused(_: &mut End, b: &mut End) {
        let (page, size) = (physical(lasting(&blank(PAGE))), PAGE as u64);
        let is_supported = b.attr.capabilities().contains(Capabilities::PHYSICAL_MEMORY);
        for mapping in [
            Mapping::pages(&[page], size, 1, size),
            Mapping::pages(&[page], size, 0, 0),
            Mapping::pages(&[page + 8], size, 0, 1),
            Mapping::pages(&[page], size - 1, 0, 1),
            Mapping::pages(&[], size, 0, 1),
            Mapping::runs(&[Run::new(page, 0), Run::new(page, 8)], 0, 8),
            Mapping::runs(&[Run::new(u64::MAX, 8)], 0, 8),
            Mapping::runs(&[Run::new(page, 8)], u64::MAX, 2),
        ] {
            refused(
                register(b, mapping),
                if is_supported { InvalidParameter } else { NotSupported },
            );
        }
    }
);

//! The replies of a subnet administrator and of a performance agent.

use bareverbs::mad::perf::{ExtendedCounters, PerfMad, PortCounters};
use bareverbs::mad::sa::{MemberRecord, NodeRecord, PathRecord, Record, SaMad};
use bareverbs::mad::{Class, Dump, Header, MAD_LEN, Method, Payload};
use zerocopy::IntoBytes;

use crate::input::Input;
use crate::mutate::{mutate, overwrite};
use crate::packet::number;
use crate::support::pattern;

/// Where a table's records start.
const RECORDS: usize = 56;

pub(super) fn read_one(input: &mut Input<'_>) {
    let reply = match input.below(5) {
        0 => table::<NodeRecord>(input),
        1 => table::<PathRecord>(input),
        2 => table::<MemberRecord>(input),
        3 => counters(&PortCounters::ZERO, input),
        _ => counters(&ExtendedCounters::ZERO, input),
    };
    assert!(!Dump::new(&reply).to_string().contains(|it: char| it != '\n' && it.is_control()));
}

fn damage(reply: &mut Vec<u8>, input: &mut Input<'_>) {
    if input.one_in(4) {
        reply.resize(input.below(reply.len() + MAD_LEN), 0x77);
    }
    if input.one_in(2) {
        mutate(reply, &[0..24, 24..36, 44..46, RECORDS..MAD_LEN], &[], input);
    }
}

fn is_success_about<A: Payload>(reply: &[u8]) -> bool {
    number(&reply[4..6]) == 0 && number(&reply[16..18]) == A::ATTRIBUTE.get().into()
}

/// Each record is the reply's own bytes, where its header says, and apart from the others. An undamaged
/// table gives all of its records, or is refused if they would overlap.
fn table<R: Record>(input: &mut Input<'_>) -> Vec<u8> {
    let (count, overlaps) = (input.below(6), input.one_in(8));
    let words = size_of::<R>().div_ceil(8) - usize::from(overlaps);
    let method = input.pick(&[Method::GET_TABLE, Method::GET_TABLE, Method::GET]).response();
    let mut reply = pattern(RECORDS + count * words * 8, 1);
    overwrite(
        &mut reply,
        0,
        Header::new(Class::ADMINISTRATION, 2, method, R::ATTRIBUTE).as_bytes(),
    );
    // RMPP's flags and its length of the payload, and then the stride.
    reply[26] = input.pick(&[0b111, 0b011, 0]);
    overwrite(&mut reply, 32, &u32::try_from(20 + count * words * 8).unwrap().to_be_bytes());
    overwrite(&mut reply, 44, &u16::try_from(words).unwrap().to_be_bytes());
    let (sound, is_whole) = (reply.clone(), method != Method::GET.response() && reply[26] != 0b011);
    damage(&mut reply, input);

    let records = SaMad::records::<R>(&reply).map(Vec::from_iter);
    if reply == sound && is_whole && count > 0 {
        assert_eq!(records.as_ref().ok().map(Vec::len), (!overlaps).then_some(count));
        input.reach_if(overlaps, "overlap");
    }
    let Ok(records) = records else {
        input.reach("table refused");
        return reply;
    };
    let stride = 8 * usize::try_from(number(&reply[44..46])).unwrap();
    for (index, record) in records.iter().enumerate() {
        assert!(is_success_about::<R>(&reply) && (index == 0 || stride >= size_of::<R>()));
        assert_eq!(record.as_bytes(), &reply[RECORDS + index * stride..][..size_of::<R>()]);
    }
    input.reach_if(records.len() > 1, "table");
    reply
}

fn counters<A: Payload<Message = PerfMad>>(sound: &A, input: &mut Input<'_>) -> Vec<u8> {
    let mut reply = PerfMad::get(sound).response(sound).bytes().to_vec();
    damage(&mut reply, input);
    if let Ok(read) = PerfMad::of(&reply).and_then(|mad| mad.read::<A>()) {
        assert!(is_success_about::<A>(&reply) && reply[1] == Class::PERFORMANCE.get());
        assert_eq!(read.as_bytes(), &reply[64..MAD_LEN][..size_of::<A>()]);
        input.reach("counters");
    }
    reply
}

//! Creating memory keys.

use bareverbs::Access;

use super::state::Card;
use crate::ifc::*;
use crate::memory::{Mkey, Run};
use crate::parts::objects::{Id, Kind};
use crate::parts::refusal::{Outcome, Refusal, check};
use crate::parts::wqe::END_OF_LIST;

const PHYSICAL: u32 = 0;
const TRANSLATED: u32 = 1;
/// The low bits of an MTT entry are flags.
const ENTRY_FLAGS: u64 = 7;

/// Follows the list of pages, and joins those that are neighbours on the bus.
fn translate(input: &[u8], context: &[u8], start: u64, len: u64) -> Outcome<Vec<Run>> {
    let log_page_size = mkc::LOG_PAGE_SIZE.of(context);
    check((12..32).contains(&log_page_size), "log_page_size")?;
    let (page_size, entries) = (1u64 << log_page_size, create_mkey_in::KLM_PAS_MTT.entries(input));
    let given = 2 * create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE.get::<usize>(input);
    let room = 2 * mkc::TRANSLATIONS_OCTWORD_SIZE.get::<usize>(context);
    check(given <= room && given <= entries.len(), "translations_octword_actual_size")?;

    let (mut runs, mut entries, mut address) = (Vec::<Run>::new(), entries[..given].iter(), start);
    while address < start + len {
        let page = entries.next().ok_or_else(|| Refusal::bad("klm_pas_mtt: too few pages"))?
            & !ENTRY_FLAGS;
        check(page.is_multiple_of(page_size), "klm_pas_mtt: not aligned to log_page_size")?;
        let offset = address % page_size;
        let run = Run {
            address,
            bus: page + offset,
            len: (page_size - offset).min(start + len - address),
        };
        match runs.last_mut() {
            Some(last) if last.bus.wrapping_add(last.len) == run.bus => last.len += run.len,
            _ => runs.push(run),
        }
        address += run.len;
    }
    Ok(runs)
}

impl Card {
    pub(super) fn create_mkey(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_mkey_in::MEMORY_KEY_MKEY_ENTRY.within(input);
        let (start, len): (u64, u64) = (mkc::START_ADDR.get(context), mkc::LEN.get(context));
        let (is_free, is_boundless) = (mkc::FREE.is_set(context), mkc::LENGTH64.is_set(context));
        check(mkc::QPN.of(context) == 0xff_ffff, "qpn")?;
        check(start.checked_add(len).is_some(), "len")?;
        let runs = match mkc::ACCESS_MODE_4_2.of(context) << 2 | mkc::ACCESS_MODE_1_0.of(context) {
            _ if is_free => Vec::new(),
            PHYSICAL if is_boundless => vec![Run { address: 0, bus: 0, len: u64::MAX }],
            PHYSICAL => vec![Run { address: start, bus: start, len }],
            TRANSLATED if !is_boundless => translate(input, context, start, len)?,
            _ => return Err(Refusal::bad("access_mode")),
        };
        let rights = [
            (mkc::LW, Access::LOCAL_WRITE),
            (mkc::RR, Access::REMOTE_READ),
            (mkc::RW, Access::REMOTE_WRITE),
            (mkc::A, Access::REMOTE_ATOMIC),
        ];
        let access =
            rights.into_iter().filter(|(bit, _)| bit.is_set(context)).map(|(_, it)| it).collect();
        let (pd, variant) = (mkc::PD.of(context), mkc::MKEY_7_0.get(context));
        // A free key gets its PD when it is filled.
        let uses = Vec::from_iter((!is_free).then_some(Id(Kind::Pd, pd)));
        let index = self.create(Kind::Mkey, &uses, Vec::new())?;
        let local_read = mkc::LR.is_set(context);
        self.env
            .memory
            .keys
            .insert(index, Mkey { variant, pd, is_free, local_read, access, runs, is_boundless });
        create_mkey_out::MKEY_INDEX.set(output, index);
        Ok(())
    }

    pub(super) fn query_special_keys(&mut self, _: &[u8], output: &mut [u8]) -> Outcome {
        query_special_contexts_out::TERMINATE_SCATTER_LIST_MKEY.set(output, END_OF_LIST);
        Ok(())
    }
}

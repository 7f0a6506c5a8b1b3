//! The firmware's pages, and the IOMMU.

use std::ptr::NonNull;

use bareverbs_connectx_model::ifc::*;
use bareverbs_connectx_model::{Options, Rule};
use bareverbs_hal::{Direction, Dma, PAGE_SIZE};
use bareverbs_shim::sim::Fabric;

use crate::host::{Host, PAGE_EVENT, Prepared, Ring, word};

/// Creates PDs until the command for one waits. Gives that, and how many pages the card has asked for.
fn exhaust() -> (Host, Ring, Prepared, u32) {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    let uar = host.allocate(opcode::ALLOC_UAR).unwrap();
    let mut eq = host.eq(uar);
    let waiting = (0..100)
        .find_map(|_| Some(host.start(opcode::ALLOC_PD)).filter(|it| host.outcome(it).is_none()));
    let [request] = &eq.take()[..] else { panic!("it must ask once") };
    assert_eq!(request[1], PAGE_EVENT);
    (host, eq, waiting.unwrap(), word(request, 36))
}

#[test]
fn a_command_waits_for_the_pages_that_the_card_asked_for() {
    let (mut host, _, waiting, wanted) = exhaust();
    let pages = host.give(wanted);
    assert!(host.outcome(&waiting).unwrap().is_ok());
    assert_ne!(pages.read(0, 8), [0; 8]);
    assert_eq!(host.broken(), []);
}

#[test]
fn a_refusal_fails_that_command_and_the_card_asks_again() {
    let (mut host, mut eq, waiting, _) = exhaust();
    host.plain(opcode::MANAGE_PAGES, &[]).unwrap();
    assert_eq!(host.outcome(&waiting), Some(Err(status::NO_RESOURCES)));
    assert_eq!(eq.events(), [PAGE_EVENT]);
    assert_eq!(host.broken(), []);
}

#[test]
fn spare_pages_are_offered_back_and_needed_ones_kept() {
    let (mut host, mut eq, _, _) = exhaust();
    host.give(40);
    let offered = word(&eq.take()[0], 36).cast_signed();
    let take = [(nop_in::OP_MOD, 2), (manage_pages_in::INPUT_NUM_ENTRIES, 60)];
    let taken =
        manage_pages_out::OUTPUT_NUM_ENTRIES.of(&host.plain(opcode::MANAGE_PAGES, &take).unwrap());
    assert_eq!((offered, taken), (-32, 39), "the waiting command has used one since");
}

#[test]
fn the_firmwares_pages_are_its_own() {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    let (written, freed) = (host.give(1), host.give(1));
    written.write(100, [0]);
    // SAFETY: the model checks each of its accesses.
    unsafe { host.dma.free(freed.0) };
    assert_eq!(host.broken(), [Rule::InUse]);
    host.plain(opcode::TEARDOWN_HCA, &[]).unwrap();
    while host.model.summary().pages > 0 {
        host.plain(
            opcode::MANAGE_PAGES,
            &[(nop_in::OP_MOD, 2), (manage_pages_in::INPUT_NUM_ENTRIES, 50)],
        )
        .unwrap();
    }
    let broken = host.broken();
    assert!(broken.len() == 2 && broken.contains(&Rule::Pages) && broken.contains(&Rule::Dma));
}

#[test]
fn the_iommu_scatters_counts_and_keeps_to_its_limits() {
    let mut dma = Host::powered(&Fabric::new(1), Options::default().with_scattered_pages(true)).dma;
    let memory = vec![0u8; 3 * PAGE_SIZE];
    // SAFETY: the memory outlives its mapping, and is only read.
    let mapped = unsafe { dma.map(NonNull::from(&memory[..]), Direction::ToDevice) }.unwrap();
    let (first, len) = dma.run_at(&mapped, 0);
    assert_eq!(dma.run_at(&mapped, len), (first.offset(len + PAGE_SIZE), PAGE_SIZE));
    assert_eq!((dma.usage().pages, dma.usage().mappings), (1, 1));
    dma.limit_pages(2);
    assert!(dma.allocate(2).is_err() && dma.allocate(1).is_ok());
    // SAFETY: no card uses it.
    unsafe { dma.unmap(mapped) };
    assert_eq!((dma.usage().pages, dma.usage().mappings), (2, 0));
}

//! The firmware's requests for pages while the card runs.

use std::time::Duration;

use bareverbs::{QpConfig, Result, Status};
use bareverbs_connectx_model::Options;
use bareverbs_tests::cards::CONFIG;

use crate::rig::{Rig, SIZES};

fn settle(rig: &mut Rig) -> usize {
    rig.run_for(Duration::from_millis(1));
    let pages = rig.card.summary().pages;
    assert_eq!(rig.ours.view().counters().firmware_pages, pages as u64);
    pages
}

/// Creates QPs with no poll in between.
fn create_qps(rig: &mut Rig, count: usize) -> Result<()> {
    let config = QpConfig::rc(rig.ours.pd, rig.ours.cq, SIZES);
    (0..count).try_for_each(|_| rig.ours.create_qp(&config).map(drop))
}

#[test]
fn pages_are_given_and_taken_back_in_any_number() {
    let mut rig = Rig::connected();
    let (before, allocated) = (settle(&mut rig), rig.card.dma().usage().pages);
    rig.card.want_pages(3001);
    // The firmware has some to spare before, and keeps some after.
    assert!(settle(&mut rig) > before + 2000);
    rig.card.want_pages(-3001);
    assert!(settle(&mut rig) < before + 1000);
    assert!(rig.card.dma().usage().pages < allocated + 3001 / 2, "unused pages were not freed");
    rig.exchange();
    rig.close();
}

#[test]
fn a_command_that_waits_for_pages_gets_them() {
    let mut rig = Rig::new();
    let before = rig.card.summary().page_requests;
    create_qps(&mut rig, 200).unwrap();
    assert!(rig.card.summary().page_requests > before);
    rig.close();
}

#[test]
fn a_request_beyond_the_limit_is_refused_and_the_card_goes_on() {
    let mut rig = Rig::with(&CONFIG.with_firmware_bytes(16 << 20), Options::default());
    rig.connect();
    let before = settle(&mut rig);
    rig.card.want_pages(1 << 20);
    assert_eq!(settle(&mut rig), before);
    assert!(rig.ours.view().counters().refused_page_requests > 0);
    rig.card.want_pages(-(1 << 20));
    rig.exchange();
    rig.close();
}

#[test]
fn a_command_whose_pages_are_refused_fails() {
    let pages = settle(&mut Rig::new()).next_multiple_of(64);
    let mut rig = Rig::with(&CONFIG.with_firmware_bytes(pages * 4096), Options::default());
    rig.connect();
    assert_eq!(create_qps(&mut rig, 250).unwrap_err().status(), Status::InsufficientResources);
    assert!(rig.ours.view().counters().refused_page_requests > 0);
    assert_eq!(rig.ours.view().failure(), None);
    rig.close();
}

//! The order of bring-up and of teardown.

use super::state::Card;
use crate::ifc::*;
use crate::parts::firmware::{Firmware, Stage};
use crate::parts::pages::Pages;
use crate::parts::refusal::{Outcome, check, out_of_turn};
use crate::violation::Rule;

impl Card {
    pub(super) fn require_stage(&self, first: Stage) -> Outcome {
        let stage = self.firmware.stage;
        if stage < first || stage == Stage::TornDown && first > Stage::Enabled {
            return Err(out_of_turn(format!("the card is {stage:?}, and must be {first:?}")));
        }
        Ok(())
    }

    pub(super) fn require_before(&self, later: Stage) -> Outcome {
        match self.firmware.stage {
            stage if stage >= later => Err(out_of_turn(format!("the card is already {stage:?}"))),
            _ => Ok(()),
        }
    }

    pub(super) fn enable(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        check(!enable_hca_in::FUNCTION_ID.is_set(input), "function_id")?;
        self.require_before(Stage::Enabled)?;
        self.firmware.stage = Stage::Enabled;
        Ok(())
    }

    pub(super) fn disable(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        check(!disable_hca_in::FUNCTION_ID.is_set(input), "function_id")?;
        if self.firmware.stage == Stage::Running {
            return Err(out_of_turn("TEARDOWN_HCA comes first"));
        } else if self.pages.len() > 0 {
            self.report
                .note(Rule::Pages, format!("DISABLE_HCA: {} pages are left", self.pages.len()));
        }
        (self.firmware, self.pages) = (Firmware::default(), Pages::default());
        Ok(())
    }

    pub(super) fn query_issi(&mut self, _: &[u8], output: &mut [u8]) -> Outcome {
        query_issi_out::CURRENT_ISSI.set(output, self.firmware.issi);
        query_issi_out::SUPPORTED_ISSI_DW0.set(output, 1u8 << 1);
        Ok(())
    }

    pub(super) fn set_issi(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        self.require_before(Stage::Running)?;
        check(set_issi_in::CURRENT_ISSI.of(input) == 1, "current_issi")?;
        self.firmware.issi = 1;
        Ok(())
    }

    pub(super) fn init(&mut self, _: &[u8], _: &mut [u8]) -> Outcome {
        self.require_before(Stage::Running)?;
        if self.firmware.issi != 1 {
            return Err(out_of_turn("SET_ISSI comes first"));
        } else if !self.pages.suffice_for_init() {
            return Err(out_of_turn("the card lacks its init pages"));
        }
        self.firmware.stage = Stage::Running;
        Ok(())
    }

    pub(super) fn tear_down(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        // Graceful, or by force.
        check(teardown_hca_in::PROFILE.of(input) <= 1, "profile")?;
        self.counts.objects_at_teardown = self.own.objects.len();
        self.destroy_resources();
        self.firmware.stage = Stage::TornDown;
        Ok(())
    }
}

//! The real vendor programs under the real binary. Only their model is scripted.

mod acp;
mod bench;
mod claude;
mod codex;
mod model;
mod opencode;
mod sandbox;
mod scenarios;
mod team;
mod wire;

use bench::{Bench, Program};
use model::{Reply, Request};

/// Makes a test of each scenario, for one [`Program`].
macro_rules! test_scenarios {
    ($program:expr) => {
        $crate::vendors::test_scenarios!($program;
            a_turn_with_a_tool_needs_no_settings,
            an_approval_survives_a_restart_and_a_decline_gives_its_reason,
            a_server_kill_in_mid_command_loses_and_doubles_nothing,
            a_reboot_resumes_the_session_with_the_queued_messages,
            a_crash_loses_the_subagent_and_another_is_started,
            a_usage_limit_keeps_its_wake_time_across_a_reboot,
            a_chat_has_a_second_turn_and_stop_ends_its_shells,
            a_pause_writes_a_plan_and_the_job_resumes_from_it,
            a_refused_login_says_how_to_log_in,
            a_session_begun_outside_is_adopted_and_an_unknown_one_is_not,
            the_workspace_sandbox_holds_the_program,
            doctor_finds_the_tested_version_and_the_demo_proves_recovery
        );
    };
    ($program:expr; $($scenario:ident),+) => {$(
        #[test]
        #[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
        fn $scenario() {
            $crate::vendors::scenarios::$scenario($crate::vendors::Bench::new(&$program));
        }
    )+};
}
use test_scenarios;

//! The contract of the `Store` port. A store joins with a [`Place`] and one use of [`suite`].

pub mod appends;
pub mod dispatches;
pub mod ledger;
pub mod postings;
pub mod queries;
pub mod rooms;

use std::sync::Arc;

use abide_engine::ports::Store;
use async_trait::async_trait;

/// Where one store lives. It starts empty.
#[async_trait]
pub trait Place: Sync {
    /// Opens it as a new server would.
    async fn open(&self) -> Arc<dyn Store>;
}

/// Makes a test of each case, for the place that `$place` gives.
macro_rules! suite {
    ($place:expr) => {
        $crate::conformance::suite!($place, cfg(test));
    };
    ($place:expr, $attribute:meta) => {
        $crate::conformance::suite! { $place; $attribute;
            appends::a_commit_reads_back_after_reopening,
            appends::a_commit_on_another_seq_is_refused_whole,
            appends::a_new_owner_fences_the_one_before,
            appends::a_commit_that_fails_halfway_leaves_nothing,
            appends::a_key_is_taken_once,
            appends::a_receipt_needs_no_event,
            appends::of_racing_commits_one_wins,
            appends::of_racing_keys_one_wins,
            appends::many_jobs_commit_at_once,
            appends::an_append_outlives_its_caller,
            dispatches::each_chat_gets_its_dispatches_in_order_and_in_parts,
            dispatches::a_job_shows_what_holds_up_its_chat_and_what_was_refused,
            dispatches::a_document_is_found_by_its_shelf_and_name,
            ledger::top_ups_and_spending_add_up_newest_first,
            ledger::a_refused_write_books_nothing,
            ledger::small_amounts_do_not_drift,
            postings::a_posting_is_written_whole_or_not_at_all,
            postings::the_feed_follows_the_commits_from_any_cursor,
            postings::a_long_feed_comes_in_pages,
            postings::a_drop_leaves_only_the_signal_events,
            postings::there_is_at_most_one_pause_order,
            postings::the_outbox_gives_the_oldest_until_it_is_delivered,
            postings::the_brake_counts_agents_pauses_and_resumes_for_one_root,
            queries::a_long_journal_comes_in_pages,
            queries::an_unknown_job_has_nothing,
            queries::jobs_are_paged_newest_first,
            queries::jobs_are_filtered_by_their_latest_status,
            queries::runs_are_listed_apart_from_jobs,
            queries::under_way_follows_the_latest_commit,
            queries::a_prefix_is_plain_text,
            queries::a_blob_belongs_to_its_job,
            queries::a_fork_keeps_its_blobs_when_the_other_job_is_dropped,
            rooms::letters_follow_their_commits_from_any_cursor,
            rooms::a_refused_write_sends_no_letter,
            rooms::a_letter_is_delivered_once_with_what_it_causes,
            rooms::messages_are_paged_by_room_and_thread,
            rooms::a_message_needs_a_new_id_and_its_thread,
            rooms::documents_stand_by_name_on_their_own_shelves,
            rooms::jobs_are_found_by_their_place,
        }
    };
    ($place:expr; $attribute:meta; $($file:ident::$case:ident,)+) => {
        $(
            #[tokio::test(flavor = "multi_thread")]
            #[$attribute]
            async fn $case() {
                $crate::conformance::$file::$case(&$place).await;
            }
        )+
    };
}
pub(crate) use suite;

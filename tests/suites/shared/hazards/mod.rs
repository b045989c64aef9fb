//! The hazards: tiny programs of `tests/programs/hazards` that crash, hang, fork or profile themselves. The
//! same programs and assertions run on the simulator in CI, and on a GPU.

pub mod counters;
pub mod endings;
pub mod gpu_work;
pub mod guests;
pub mod host;
pub mod lines;
pub mod machine;
pub mod memory;
pub mod mpi;
pub mod production;
pub mod ranges;
pub mod stacks;
pub mod storage;
pub mod trees;
pub mod unharmed;
pub mod windows;
pub mod wrappers;

use serde_json::Value;
use tracer_events::{Event, Omitted};

use crate::reports::Traced;
use crate::{Facts, Run, Trace, complete, consistent};

const STATUS: &str = "select track from timeline where name = 'Run'";
const KERNELS: &str = "select name, count(*) from timeline where category = 'kernel' group by 1";
const GRIDS: &str =
    "select cast(@grid as int), count(*) from timeline where category = 'kernel' group by 1";

/// Makes a test of each hazard, which calls `$run` with it.
#[macro_export]
macro_rules! test_each_hazard {
    (#[$attribute:meta] $run:ident) => {
        $crate::test_each_hazard!(#[$attribute] $run:
            endings::an_orderly_end_loses_nothing
            endings::a_failed_exec_leaves_no_mark
            endings::exit_handlers_and_destructors_are_traced
            endings::a_fatal_signal_leaves_all_that_is_a_second_old
            endings::threads_may_launch_during_exit
            endings::an_exit_handler_may_wait_for_a_launching_thread
            endings::a_hang_shows_its_launches_and_who_waits
            endings::a_fault_names_no_culprit
            endings::a_long_kernel_keeps_its_timing
            endings::a_panic_of_ours_costs_one_line
            storage::a_full_disk_ends_the_trace_and_counts_the_rest
            storage::a_stalled_disk_costs_bounded_memory_and_counted_records
            storage::a_disk_that_never_answers_lets_the_program_end
            storage::closed_descriptors_lose_nothing
            storage::the_limit_can_keep_the_oldest
            storage::the_limit_keeps_the_newest_and_what_is_alive
            stacks::native_stacks_have_files_and_lines
            stacks::only_new_stacks_are_rationed
            stacks::python_frames_take_the_interpreters_place
            trees::forked_children_have_their_own_traces_or_none
            trees::ranks_join_whichever_side_of_mpirun_we_are
            mpi::mpi_is_matched_however_it_sends_and_completes
            mpi::mpi_can_be_left_out
            mpi::mpi_has_its_absent_rank_named
            mpi::mpi_has_its_dead_rank_named
            trees::only_chosen_ranks_record
            trees::mps_clients_say_so
            windows::a_range_and_its_occurrences
            windows::a_range_that_begins_before_cuda
            windows::a_forked_child_counts_its_own_ranges
            windows::a_window_that_never_opens_is_explained
            storage::our_lines_stay_out_of_a_file_that_took_stderrs_place
            windows::the_profiler_api
            windows::they_may_open_and_close_while_threads_launch
            windows::from_the_command_line
            production::production_says_nothing_of_what_it_did_not_see
            production::production_has_its_absent_rank_named
            wrappers::wrappers_see_what_cupti_would_and_hand_over_to_it
            wrappers::what_wrappers_cannot_follow_starts_cupti_or_is_said
            wrappers::cupti_may_start_while_a_graph_is_captured
            wrappers::threads_that_launch_make_way_for_cupti
            wrappers::a_library_in_front_of_the_driver_is_left_alone
            guests::a_second_profiler_is_served
            guests::a_second_profiler_is_served_while_we_record_no_gpu_work
            guests::a_range_can_end_through_the_payload_extension
            guests::a_tool_that_was_first_is_named
            guests::a_profiler_that_wants_its_own_records_runs_on_without_them
            gpu_work::kernels_keep_their_names_when_code_is_unloaded
            gpu_work::a_batch_counts_as_its_copies
            gpu_work::launch_attributes_are_arguments_and_a_change_shows
            gpu_work::a_graph_runs_on_the_stream_that_launched_it
            gpu_work::a_graph_that_begins_on_the_host_has_a_real_context
            gpu_work::a_declined_graph_update_is_no_finding
            memory::memory_on_the_host_is_not_the_gpus
            ranges::ranges_that_are_never_popped_take_bounded_memory
            ranges::many_ranges_before_cuda_hide_no_leak
            ranges::a_backward_pass_is_in_the_range_that_waits_for_it
            host::a_killed_program_shows_where_each_thread_was
            host::sampling_harms_no_program_whose_frames_go_stale
            lines::each_launch_of_python_has_its_line
            lines::each_launch_of_machine_code_has_its_line
            stacks::frames_name_the_library_that_was_loaded_then
            stacks::a_python_that_cannot_be_read_is_named
            unharmed::a_pool_can_be_shared_between_processes
            unharmed::sanitisers_report_the_programs_faults_alone
            unharmed::no_child_hangs_on_a_lock_of_ours
            unharmed::cuda_starts_on_a_small_stack
        );
    };
    // These need the GPU to themselves.
    (alone #[$attribute:meta] $run:ident) => {
        $crate::test_each_hazard!(#[$attribute] $run:
            windows::a_delay_and_a_duration
            windows::they_show_the_ranges_that_are_open_on_every_thread
            production::production_has_steps_and_their_causes_but_follows_no_launch
            production::a_window_in_production_reads_as_one_at_the_default_level
            production::windows_around_single_steps_are_explained_together
            production::windows_are_compared_exported_and_cut_out
            production::windows_that_come_by_the_clock_time_a_sample_of_the_replays
            production::production_has_its_slow_rank_named_with_its_line
            host::each_stall_of_python_is_named_with_its_time
            host::each_stall_of_machine_code_is_named_with_its_time
            mpi::mpi_has_its_slow_rank_named_with_its_line
            host::a_wait_for_a_core_is_told_from_running
            counters::samples_reach_the_last_kernel_however_the_program_ends
            counters::samples_keep_to_the_capture_window
            counters::exact_counters_go_to_the_chosen_launches_among_other_threads
            counters::a_wrong_choice_of_metrics_costs_one_line
            endings::a_failed_exec_costs_running_kernels_nothing
            gpu_work::what_the_gpu_launches_is_not_recorded_and_not_idle
            gpu_work::all_that_runs_behind_a_long_kernel_is_counted
        );
    };
    // So does this, which takes a minute.
    (slow #[$attribute:meta] $run:ident) => {
        $crate::test_each_hazard!(#[$attribute] $run:
            gpu_work::what_is_withheld_behind_a_long_kernel_is_bounded
        );
    };
    (#[$attribute:meta] $run:ident: $($module:ident::$name:ident)*) => {$(
        #[test]
        #[$attribute]
        fn $name() {
            $run($crate::hazards::$module::$name);
        }
    )*};
}

fn whole(run: &Run) -> Trace {
    assert!(run.status.success(), "{}: {}", run.status, run.stderr);
    let trace = run.trace();
    consistent(&trace);
    complete(&trace);
    trace
}

/// What the trace says that it does not record.
pub fn omitted(trace: &Trace) -> Vec<Omitted> {
    let what =
        |(_, event)| if let Event::NotRecorded(note) = event { Some(note.what) } else { None };
    crate::events(&trace.path).filter_map(what).collect()
}

/// The JSON of `summary` or `audit`.
pub fn report(command: &str, trace: &std::path::Path) -> Value {
    Traced { path: trace.into(), facts: Facts::parse("") }.json(command)
}

/// The rules of the audit's findings.
fn findings(trace: &Trace) -> Vec<String> {
    let audit = report("audit", &trace.path);
    let rule = |finding: &Value| finding["rule"].as_str().unwrap().to_owned();
    audit["findings"].as_array().unwrap().iter().map(rule).collect()
}

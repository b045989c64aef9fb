//! The library as a guest in other programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use tracer_tests::{Run, built, repository};

fn compile(source: &str, folder: &Path, flags: &[&str]) -> PathBuf {
    let program = folder.join("program");
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-I"]).arg(repository("injector/include"));
    cc.arg(repository("tests/programs").join(source)).args(flags).arg("-o").arg(&program);
    assert!(cc.status().unwrap().success());
    program
}

#[test]
fn it_exports_only_its_entry_points_and_wrappers() {
    let run = Run::new(
        Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(built("libtracer.so")),
    );
    let exported = "InitializeInjection InitializeInjectionNvtx2 InitializeInjectionNvtxExtension _Exit _exit
        cuptiActivityDisable cuptiActivityDisableContext cuptiActivityEnable cuptiActivityEnableContext
        cuptiActivityFlushAll cuptiActivityGetNumDroppedRecords cuptiActivityRegisterCallbacks
        cuptiActivityRegisterTimestampCallback cuptiEnableAllDomains cuptiEnableCallback cuptiEnableDomain
        cuptiFinalize cuptiGetTimestamp cuptiSubscribe cuptiSubscribe_v2 cuptiUnsubscribe
        cuptiActivityDisable_v2 cuptiActivityEnableAndDump_v2 cuptiActivityEnableDriverApi_v2
        cuptiActivityEnableRuntimeApi_v2 cuptiActivityEnable_v2 cuptiActivityGetAttribute_v2
        cuptiActivityGetNextRecord_v2 cuptiActivityGetNumDroppedRecords_v2 cuptiActivityRegisterCallbacks_v2
        cuptiActivityPopExternalCorrelationId_v2 cuptiActivityPushExternalCorrelationId_v2
        cuptiActivitySetAttribute_v2 cuptiGetTimestamp_v2 __asan_default_options
        __lsan_default_options __lsan_default_suppressions __tsan_default_suppressions
        _ZN2at15sequence_number17get_and_incrementEv _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
        _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
        _ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE
        _ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_
        dlsym execl execle execlp execv execve execvp execvpe fexecve
        TracerListMetrics tracer_flush tracer_pop tracer_push tracer_start tracer_stop";
    let names = |text: &str| {
        text.split_whitespace().map(String::from).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(names(&run.stdout), names(exported));
}

#[test]
fn without_cuda_it_makes_no_file_thread_or_output() {
    let script = "ls /proc/$$/task | wc -l; grep -c cupti /proc/$$/maps; ls /proc/$$/fd; exit 3";
    let shell = || {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).env("TRACER_RECORD", "misspelt");
        bash
    };
    let (with, without) = (Run::preloaded(&mut shell()), Run::new(&mut shell()));
    assert!(with.stdout.starts_with("1\n0\n") && with.files().is_empty(), "{}", with.stdout);
    assert_eq!((with.status.code(), &with.stdout, &*with.stderr), (Some(3), &without.stdout, ""));
}

#[test]
fn it_leaves_another_tools_variable_alone() {
    let mut bash = Command::new("bash");
    bash.args(["-c", "echo $CUDA_INJECTION64_PATH $NVTX_INJECTION64_PATH"])
        .env("CUDA_INJECTION64_PATH", "/other.so");
    assert_eq!(
        Run::preloaded(&mut bash).stdout,
        format!("/other.so {}\n", built("libtracer.so").display())
    );
}

#[test]
fn the_driver_can_load_it_without_preloading() {
    let run =
        Run::new(Run::replay("driver_tour").env("CUDA_INJECTION64_PATH", built("libtracer.so")))
            .quiet();
    tracer_tests::Scenario::named("driver_tour").check(&run.trace(), &run.stdout);
}

#[test]
fn a_program_that_closed_stdout_cannot_print_into_the_trace() {
    let run = Run::preloaded(Run::replay("streams").arg("--close-stdout")).quiet();
    tracer_tests::complete(&run.trace());
}

#[test]
fn a_linked_program_waits_for_tracer_start_and_hears_of_failure() {
    let (folder, library) = (tempfile::tempdir().unwrap(), built(""));
    let library = library.display();
    let program = compile(
        "linked.c",
        folder.path(),
        &[
            &format!("-L{library}"),
            &format!("-Wl,-rpath,{library}"),
            "-ltracer",
            "-ldl",
            "-rdynamic",
        ],
    );
    // A driver this old rules out every libcupti that the machine may have.
    let run = Run::new(&mut Command::new(program));
    assert_eq!(run.stdout, "start=api\nbefore=0,0,0\nafter=-1,-1,-1\n");
    run.said_once(&[
        "no usable libcupti was found",
        "pip install nvidia-cuda-cupti",
        "the program runs on",
    ]);
    assert!(run.status.success() && run.files().is_empty());
}

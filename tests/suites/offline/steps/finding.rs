//! How many steps each kind of program has, and how long they take.

use serde_json::json;
use tracer_events::{CorrelationId, Event, GpuOp, StreamId};
use tracer_tests::program::{ARG_MAX, EMBEDDING, LAUNCH, Program, elementwise, training_step};
use tracer_tests::script::{Script, at, kernel};

use super::{US, folder, looping, steps};

const STEP: u64 = training_step(4);

#[track_caller]
fn expect(program: &Program, count: u64, median: u64) {
    let steps = steps(program);
    assert_eq!(json!([steps["count"], steps["median_ns"]]), json!([count, median * US]));
}

#[test]
fn the_step_is_the_optimizers_loop_and_not_a_layer() {
    for layers in [1, 4, 48] {
        expect(&looping(20, |program, _| program.train(layers)), 20, training_step(layers));
    }
    expect(&looping(3, |program, _| program.train(4)), 3, STEP);
}

#[test]
fn gradient_accumulation_is_one_step() {
    for batches in [2, 16] {
        let program = looping(10, |program, _| {
            program
                .repeat(batches, |program, _| _ = program.upload().forward(4).backward(4))
                .optimize()
        });
        expect(&program, 10, batches * (STEP - 60) + 60);
    }
}

#[test]
fn logging_now_and_then_makes_no_outer_step() {
    let program = looping(50, |program, index| {
        program.train(4);
        if index % 5 == 4 {
            program.launch(&elementwise("Mean"), 5).read_back();
        }
        program
    });
    expect(&program, 50, STEP);
}

#[test]
fn an_evaluation_is_no_step() {
    for batches in [2, 6, 40] {
        let program = looping(3, |program, _| {
            program.repeat(15, |program, _| _ = program.train(4));
            program
                .repeat(batches, |program, _| _ = program.upload().forward(4).launch(ARG_MAX, 10))
        });
        let steps = steps(&program);
        let evaluation = batches * 470 * US;
        assert_eq!(
            json!([
                steps["count"],
                steps["median_ns"],
                steps["slow"]["count"],
                steps["between_gpu_ns"],
                steps["after_gpu_ns"]
            ]),
            json!([45, STEP * US, 0, 2 * evaluation, evaluation]),
            "{batches}"
        );
    }
}

#[test]
fn shapes_may_change_the_kernels_and_their_number() {
    let mut random = fastrand::Rng::with_seed(1);
    let program = looping(40, |program, _| {
        let product = format!("nvjet_sm90_tst_{}x64_NTT", random.u32(1..12));
        program.upload().launch(EMBEDDING, 10);
        program.repeat(random.u64(10..60), |program, _| {
            _ = program.launch(&product, 30).launch("lstm_cell(int)", 10)
        });
        program.launch("loss(int)", 10).launch("loss_backward(int)", 10).optimize()
    });
    assert_eq!(steps(&program)["count"], 40);
}

/// Each candidate runs a hundred times, after a kernel that empties the cache.
fn autotune(program: &mut Program) -> &mut Program {
    program.repeat(12, |program, candidate| {
        let name = format!("triton_poi_fused_{}", char::from(b'a' + candidate as u8));
        program.work(200_000).call("cuModuleLoadData", 100);
        program
            .repeat(100, |program, _| {
                _ = program.launch(&elementwise("Zero"), 80).launch(&name, 10)
            })
            .wait();
    })
}

#[test]
fn an_autotuner_is_warm_up() {
    let training = looping(12, |program, index| {
        program.upload();
        if index == 0 {
            autotune(program);
        }
        program.forward(4).backward(4).optimize()
    });
    let found = steps(&training);
    assert_eq!(
        json!([found["count"], found["warm_up"], found["median_ns"]]),
        json!([12, 1, STEP * US])
    );
    assert!(!found["steady"]["kernels"].to_string().contains("ZeroFunctor"));

    let mut decoding = Program::python();
    autotune(&mut decoding).repeat(100, |program, _| {
        program
            .graph(&[EMBEDDING, "a(int)", "b(int)", "a(int)", "b(int)"], 20)
            .launch(ARG_MAX, 10)
            .read_back();
    });
    expect(&decoding, 100, LAUNCH + 112);
}

#[test]
fn decoding_has_a_step_for_each_token() {
    for (requests, tokens) in [(1, 30), (5, 64), (20, 16)] {
        let program = looping(requests, |program, _| {
            program.upload().launch("prefill_mask(int)", 300).launch("prefill_cache(int)", 300);
            program.repeat(tokens, |program, _| {
                _ = program.forward(24).launch(ARG_MAX, 10).read_back()
            })
        });
        expect(&program, requests * tokens, LAUNCH + 2450 + 12);
    }
}

#[test]
fn a_model_that_is_run_without_waiting_has_a_step_for_each_pass() {
    expect(&looping(30, |program, _| program.forward(12)), 30, 1250);
}

#[test]
fn layers_of_experts_that_read_back_are_no_steps() {
    let program = looping(30, |program, _| {
        program.launch(EMBEDDING, 10).repeat(8, |program, _| {
            _ = program.launch("route(int)", 50).read_back().launch("expert(int)", 50)
        });
        program.launch_all(&["norm(int)", "head(int)", ARG_MAX], 10).read_back()
    });
    assert_eq!(steps(&program)["count"], 30);
}

#[test]
fn a_graph_is_one_step_with_its_nodes_or_whole() {
    let nodes = ["a(int)", "b(int)", "a(int)", "b(int)", "c(int)"];
    expect(&looping(25, |program, _| program.graph(&nodes, 100)), 25, 500);
    expect(&looping(25, |program, _| program.whole_graph(1, 300).whole_graph(2, 400)), 25, 700);
    // As PyTorch advises it: three steps without the graph, and then its replays.
    let captured = looping(25, |program, index| match index {
        ..3 => program.upload().launch_all(&nodes, 100).wait().work(3000),
        _ => program.upload().graph(&nodes, 100),
    });
    expect(&captured, 25, 510);
    assert_eq!(steps(&captured)["warm_up"], 4);
}

#[test]
fn a_solver_has_a_step_for_each_iteration() {
    let mut jacobi = Program::default();
    jacobi.launch("init(int)", 50).repeat(200, |program, index| {
        program.launch("stencil(int)", 90).launch("boundary(int)", 10);
        if index % 10 == 9 {
            program.launch("residual(int)", 20).read_back();
        }
    });
    expect(&jacobi, 200, 100);

    // No kernel comes only once in a step.
    let mut twice = Program::default();
    twice.repeat(50, |program, _| {
        _ = program.launch_all(&["x(int)", "x(int)", "y(int)", "y(int)"], 50)
    });
    expect(&twice, 50, 200);

    let mut frames = Program::default();
    frames.repeat(20, |program, _| {
        _ = program.upload().launch_all(&["blur(int)"; 6], 100).read_back()
    });
    expect(&frames, 20, LAUNCH + 612);
}

#[test]
fn work_on_another_stream_does_not_upset_it() {
    let mut program = looping(30, |program, _| program.train(4));
    let (mut random, end) = (fastrand::Rng::with_seed(2), program.gpu_free);
    program.script.place.stream = StreamId(8);
    program.script.on(8);
    for start in (1_001_000..end - 400).step_by(400).map(|start| start + random.u64(..300)) {
        program.script.kernel("decode_image(int)", start - 5, [start, start + 1]);
    }
    let steps = steps(&program);
    assert_eq!(steps["count"], 30);
    assert!(steps["median_ns"].as_u64().unwrap().abs_diff(STEP * US) <= US);
}

#[test]
fn where_nothing_repeats_there_are_no_steps() {
    let mut different = Program::default();
    different.repeat(60, |program, index| _ = program.launch(&format!("k{index}(int)"), 50).wait());
    let mut shuffled = Program::default();
    let mut random = fastrand::Rng::with_seed(3);
    shuffled
        .repeat(600, |program, _| _ = program.launch(&format!("k{}(int)", random.u32(..40)), 50));
    let mut short_loop = Program::default();
    short_loop.launch_all(&["fill(int)"; 8], 10).launch("solve(int)", 5000);
    for (name, program) in [
        ("different", different),
        ("shuffled", shuffled),
        ("short loop", short_loop),
        ("loading", looping(0, |program, _| program)),
        ("one pass", looping(1, |program, _| program.forward(24))),
        ("one step", looping(1, |program, _| program.train(24))),
    ] {
        let folder = folder(&[&program]);
        assert!(folder.json("summary .")["steps"].is_null(), "{name}");
        assert!(folder.text("summary .", 0).contains("No steps were found"), "{name}");
        assert!(folder.text("summary . --steps 1", 2).contains("no steps were found"), "{name}");
    }
}

#[test]
fn ranges_are_used_where_they_mark_steps() {
    let marked = |outer: &str, inner: &str| {
        let program = looping(6, |program, index| {
            program.range(&format!("{outer} {index}"), |program| {
                program.repeat(4, |program, _| {
                    _ = program.range(inner, |program| program.train(4).wait()).work(500)
                })
            })
        });
        let steps = steps(&program);
        json!([steps["count"], steps["median_ns"], steps["found_by"], steps["range"]])
    };
    let one = (LAUNCH + STEP + 500) * US;
    assert_eq!(marked("epoch", "train_step"), json!([24, one, "ranges", "train_step"]));
    assert_eq!(marked("iteration", "batch"), json!([6, 4 * one, "ranges", "iteration #"]));
    assert_eq!(marked("epoch", "work"), json!([24, one, "repetition", null]));
}

#[test]
fn a_step_takes_its_time_on_the_gpu_though_the_host_is_far_ahead() {
    let program = looping(20, |program, _| {
        program.range("step", |program| program.launch("work(int)", 10_000))
    });
    expect(&program, 20, 10_000);
}

#[test]
fn the_time_outside_capture_windows_is_in_no_step() {
    let program = looping(3, |program, _| {
        program.repeat(6, |program, _| _ = program.train(4)).wait();
        program.script.add(Event::Pause(at(program.now)));
        program.work(5_000_000);
        program.script.add(Event::Resume(at(program.now)));
        program
    });
    expect(&program, 18, STEP);
    assert_eq!(steps(&program)["slow"]["count"], 0);
}

#[test]
fn work_that_comes_just_ahead_of_a_window_brings_no_pause_into_a_step() {
    let program = looping(3, |program, _| {
        program.repeat(9, |program, _| _ = program.launch("work(int)", 1000).wait());
        program.script.add(Event::Pause(at(program.now)));
        program.work(5_000_000);
        let (now, mut elsewhere) = (program.now, Script::default());
        let early =
            elsewhere.launch("cudaLaunchKernel", [now; 2], kernel("work(int)"), [now, now + 1000]);
        program.script.add(Event::Gpu(GpuOp { correlation: CorrelationId(1 << 20), ..early }));
        program.work(1000);
        program.script.add(Event::Resume(at(program.now)));
        program
    });
    assert_eq!(steps(&program)["slow"]["count"], 0);
}

#[test]
fn a_step_that_a_window_cuts_is_left_out() {
    let program = looping(4, |program, _| {
        for kernels in [1, 3, 3, 3, 3, 3, 2] {
            program.range("step", |program| {
                program.repeat(kernels, |program, _| _ = program.launch("work(int)", 1000)).wait()
            });
        }
        program.script.add(Event::Pause(at(program.now)));
        program.work(5_000_000);
        program.script.add(Event::Resume(at(program.now)));
        program
    });
    let steps = steps(&program);
    // The run's own first step is no piece, however short it is.
    assert_eq!(json!([steps["count"], steps["between_ns"]]), json!([1 + 4 * 5, 0]), "{steps:#}");
}

#[test]
fn random_loops_are_counted_rightly() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, kinds) = (random.u64(4..40), random.u32(2..30));
        let mut kernels = |most: usize| -> Vec<_> {
            (0..random.usize(2..most))
                .map(|_| (format!("k{}(int)", random.u32(..kinds)), random.u64(10..200)))
                .collect()
        };
        let (set_up, step, ending) = (kernels(20), kernels(80), kernels(10));
        let mut program = Program::default();
        let run = |program: &mut Program, kernels: &[(String, u64)]| {
            kernels.iter().for_each(|(name, length)| _ = program.launch(name, *length));
        };
        run(&mut program, &set_up);
        program.repeat(count, |program, _| {
            run(program.upload(), &step);
            program.read_back().work(100);
        });
        run(&mut program, &ending);
        let length = 100 + LAUNCH + 12 + step.iter().map(|(_, length)| length).sum::<u64>();
        let steps = steps(&program);
        assert_eq!(
            json!([steps["count"], steps["median_ns"]]),
            json!([count, length * US]),
            "seed {seed}"
        );
    }
}

#[test]
fn kernels_of_a_few_kinds_in_no_order_are_no_loop() {
    for seed in 0..10 {
        let (mut program, mut random) = (Program::python(), fastrand::Rng::with_seed(seed));
        program.repeat(600, |program, _| {
            program.launch(&format!("k{}(int)", random.u32(..14)), 50);
            if random.u32(..10) == 0 {
                program.read_back();
            }
        });
        assert!(steps(&program).is_null(), "seed {seed}");
    }
}

#[test]
fn an_average_of_the_weights_now_and_then_is_no_optimizer() {
    let program = looping(60, |program, index| {
        program.upload().forward(4).backward(4).launch_all(&[elementwise("Step").as_str(); 6], 10);
        if index % 10 == 9 {
            program.launch(
                "void multi_tensor_apply_kernel<TernaryOpScalarFunctor, LerpFunctor>(int)",
                20,
            );
        }
        program
    });
    expect(&program, 60, STEP);
}

#[test]
fn two_optimizers_that_take_turns_are_one_step() {
    let gan = looping(30, |program, _| {
        program.upload().forward(2).backward(2).optimize().forward(6).backward(6).optimize()
    });
    expect(&gan, 30, training_step(2) + training_step(6) - 10);
}

#[test]
fn sampling_has_a_step_for_each_pass_between_its_encoder_and_decoder() {
    let program = looping(1, |program, _| {
        program.upload().launch(EMBEDDING, 10).launch("encode(int)", 3000);
        program.repeat(50, |program, _| {
            program.repeat(8, |program, _| {
                _ = program.launch_all(&["norm(int)", "flash_fwd_kernel(int)"], 50)
            });
            program.launch_all(&["guide(int)", "schedule(int)"], 100);
        });
        program.launch("decode(int)", 5000).read_back()
    });
    expect(&program, 50, 1000);
}

#[test]
fn a_layer_that_picks_its_experts_is_no_step() {
    let program = looping(12, |program, _| {
        program.upload().launch(EMBEDDING, 10).repeat(12, |program, _| {
            let router =
                "void at::native::sbtopk::gatherTopK<float, unsigned int, 2, false>(float)";
            program.launch_all(
                &[
                    "norm(int)",
                    "up(int)",
                    "flash_fwd_kernel(int)",
                    "up(int)",
                    "add(int)",
                    "norm(int)",
                    "softmax(int)",
                    router,
                ],
                50,
            );
            program.repeat(8, |program, _| {
                program
                    .launch("select(int)", 10)
                    .read_back()
                    .launch_all(&[EMBEDDING, "up(int)", "gelu(int)", "up(int)", "add(int)"], 60);
            });
        });
        program.launch(ARG_MAX, 10).read_back()
    });
    assert_eq!(steps(&program)["count"], 12);
}

#[test]
fn a_few_marked_batches_do_not_stand_for_an_unmarked_loop() {
    let mut program = looping(100, |program, _| program.train(4));
    program.repeat(3, |program, _| {
        _ = program.range("val_batch", |program| program.upload().forward(4).read_back())
    });
    expect(&program, 100, STEP);
}

#[test]
fn a_prefetch_that_runs_ahead_does_not_cut_marked_steps_short() {
    let program = looping(40, |program, _| {
        program.range("step", |program| {
            program.script.place.stream = StreamId(8);
            program.script.kernel("prefetch(int)", program.now, [program.now + 3, program.now + 4]);
            program.script.place.stream = StreamId(7);
            program.work(5).launch_all(&["a(int)", "b(int)"], 2500)
        })
    });
    expect(&program, 40, 5000);
}

#[test]
fn a_step_that_begins_with_its_only_mark_is_counted_too() {
    expect(
        &looping(50, |program, _| {
            program
                .upload()
                .repeat(20, |program, _| _ = program.launch_all(&["a(int)", "b(int)"], 30))
        }),
        50,
        1210,
    );
}

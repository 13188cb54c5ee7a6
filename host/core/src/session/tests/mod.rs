//! Plays commands in any order against a tree of sessions, with workers that come and go and runners that may be stale.

mod checks;
mod model;

use model::{Model, Move, Step};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases, failure_persistence: None, ..Config::default() }
}

fn moves() -> impl Strategy<Value = Move> {
    use Step::*;
    let steps = vec![
        AskApprovals,
        AskForm,
        AskQuestion(0),
        AskQuestion(100),
        Delegate,
        Delegate,
        StartTool,
        TakeSteering,
        Complete,
        Complete,
        Fail,
        Release,
        Break,
    ];
    let action = select(vec![Action::Accept, Action::Decline, Action::Cancel]);
    prop_oneof![
        4 => (0..24u8, any::<bool>()).prop_map(|(id, steer)| Move::Send { id, steer }),
        1 => Just(Move::Cancel),
        2 => (0..5usize).prop_map(|which| Move::ChangeQueue { which }),
        5 => (0..3usize, action, any::<bool>()).prop_map(|(which, action, follow_up)| Move::Answer { which, action, follow_up }),
        14 => (0..3usize, select(steps)).prop_map(|(which, step)| Move::Work { which, step }),
        6 => (0..3usize).prop_map(|which| Move::Take { which }),
        1 => (0..3usize).prop_map(|which| Move::Retry { which }),
        2 => prop::bool::weighted(0.8).prop_map(|has_agent| Move::Restart { has_agent }),
        3 => (0..400u64).prop_map(|seconds| Move::Wait { seconds }),
    ]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_order_of_commands_keeps_the_tree_sound_and_able_to_finish(moves in prop::collection::vec((0..4usize, moves()), 0..70)) {
        let mut model = Model::new();
        for (session, next) in moves {
            model.play(session, next);
        }
        model.run_out();
    }
}

fn racers() -> impl Strategy<Value = Vec<Move>> {
    let answer = |action| Move::Answer { which: 0, action, follow_up: false };
    let (take, work) = (|which| Move::Take { which }, |which| Move::Work { which, step: Step::Complete });
    Just(vec![
        answer(Action::Accept),
        answer(Action::Decline),
        Move::Cancel,
        Move::Wait { seconds: 1 },
        take(0),
        take(1),
        work(0),
        work(1),
        work(0),
    ])
    .prop_shuffle()
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn answer_skip_expiry_and_stop_race_and_exactly_one_route_delivers(seconds in 0..2u64, racers in racers()) {
        let mut model = Model::new();
        model.play(0, Move::Send { id: 0, steer: false });
        model.play(0, Move::Work { which: 0, step: Step::AskQuestion(seconds) });
        for racer in racers {
            model.play(0, racer);
        }
        model.run_out();
        prop_assert_eq!(model.root().deliveries().len(), 1);
    }
}

#[test]
fn retries_back_off_from_one_second_to_256_and_then_the_turn_fails() {
    let mut model = Model::new();
    model.play(0, Move::Send { id: 0, steer: false });
    for seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256] {
        model.play(0, Move::Work { which: 0, step: Step::Break });
        let delay = model.now.duration_until(model.root().session.operations[0].due).as_secs_f64();
        assert!((1.0..1.25).contains(&(delay / f64::from(seconds))), "{delay}");
        model.play(0, Move::Take { which: 0 });
    }
    model.play(0, Move::Work { which: 0, step: Step::Break });
    let last = &model.root().log.last().unwrap().body;
    std::assert_matches!(last, EventBody::TurnFailed { error, .. } if error.code == FailureCode::OperationFailed);
}

#[test]
fn a_turn_that_kills_each_process_that_takes_it_is_set_aside_but_progress_clears_its_record() {
    let mut model = Model::new();
    model.play(0, Move::Send { id: 0, steer: false });
    let crash = |model: &mut Model, times| {
        for _ in 0..times {
            model.play(0, Move::Restart { has_agent: true });
            model.play(0, Move::Take { which: 0 });
        }
        model.root().session.operations[0].status
    };
    assert_eq!(crash(&mut model, MAX_ATTEMPTS - 1), OperationStatus::Leased);
    model.play(0, Move::Work { which: 0, step: Step::StartTool });
    assert_eq!(crash(&mut model, MAX_ATTEMPTS - 1), OperationStatus::Leased);
    assert_eq!(crash(&mut model, 1), OperationStatus::Failed);
    let is_unknown =
        |event: &Event| matches!(event.body, EventBody::ToolCompleted { status: ToolStatus::OutcomeUnknown, .. });
    assert!(model.root().log.iter().any(is_unknown));
}

#[test]
fn a_wake_for_a_parent_that_cannot_run_is_tried_a_bounded_number_of_times_and_writes_nothing() {
    let mut model = Model::new();
    model.play(0, Move::Send { id: 0, steer: false });
    model.play(0, Move::Work { which: 0, step: Step::Delegate });
    model.play(0, Move::Work { which: 0, step: Step::Complete });
    model.play(1, Move::Work { which: 0, step: Step::AskApprovals });
    model.play(0, Move::Restart { has_agent: false });
    let last_seq = model.root().session.last_seq;
    for _ in 0..MAX_ATTEMPTS {
        model.play(0, Move::Wait { seconds: 400 });
        assert!(model.play(0, Move::Take { which: 0 }).is_some());
    }
    assert!(model.play(0, Move::Take { which: 0 }).is_none() && model.root().session.last_seq == last_seq);

    model.play(1, Move::Cancel);
    assert!(!model.root().session.operations.iter().any(|operation| matches!(operation.work, Work::Wake { .. })));
}

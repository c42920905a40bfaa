use super::*;
use crate::measure::Cause;
use crate::model::Role;
use crate::sim::fixture::{self, at, job};

fn meters(tasks: usize) -> Meters {
    let model = fixture::model(vec![Role::Steps(job(None, [])); tasks]);
    fixture::context(&Plan::new(&model)).meters
}

fn succeed(meters: &mut Meters, secs: f64) {
    let mut account = Account::new(Time::ZERO, true);
    account.book(Stretch::of(Cause::Wait), at(secs));
    meters.operation_ended(0, &account, at(secs), Ok(()));
}

#[test]
fn a_run_is_done_when_the_window_has_closed_and_its_operations_and_requests_have_ended() {
    let mut meters = meters(1);
    meters.operation_began(0, true);
    meters.request_outlives_client(true);
    meters.close_window(at(1.0));
    meters.operation_began(0, false);
    succeed(&mut meters, 2.0);
    assert!(!meters.is_done());
    meters.settle(true);
    assert!(meters.is_done());
}

#[test]
fn successes_that_are_booked_in_batches_give_the_same_figures() {
    let [one_by_one, batched] = [1, 300].map(|tasks| {
        let mut meters = meters(tasks);
        assert_eq!(meters.batch.is_some(), tasks > 1);
        for number in 1..=100 {
            meters.operation_began(0, true);
            succeed(&mut meters, 1.0 / f64::from(number));
        }
        meters.finish().0.tasks[0].outcome()
    });
    assert_eq!((one_by_one.ok.0, &one_by_one), (100.0, &batched));
}

#[test]
fn informers_are_unsynced_from_the_first_that_falls_behind_to_the_last_that_catches_up() {
    let mut meters = meters(1);
    [1.0, 2.0].into_iter().for_each(|secs| meters.informer_fell_behind(0, at(secs)));
    [3.0, 8.0].into_iter().for_each(|secs| meters.informer_caught_up(0, at(secs)));
    assert_eq!(meters.finish().0.informers[0].longest, Nanos::secs(7));
}

from pipeledger.rules.monthly.usage import queued_ms, split_attempt
from tests.unit.rules.times import monday


def span(start, end):
    return monday(start), monday(end)


def test_queue_is_the_time_in_which_no_attempt_ran():
    attempts = [span("01:30", "01:40"), span("01:05", "01:20"), span("01:10", "01:15")]
    assert queued_ms(span("01:00", "01:42"), attempts) == (5 + 10 + 2) * 60_000


def test_attempts_outside_their_run_add_no_queue():
    attempts = [span("00:50", "01:10"), span("02:00", "02:10"), span("03:00", "03:10")]
    assert queued_ms(span("01:00", "01:30"), attempts) == 20 * 60_000


def test_timed_writes_keep_their_time_and_the_others_share_the_rest():
    assert split_attempt(100, [("a", 40), ("b", None), ("c", None), ("c", None)]) == {"a": 40, "b": 30, "c": 30}


def test_models_built_at_once_share_the_attempt():
    assert split_attempt(100, [("a", 150), ("b", 50)]) == {"a": 75, "b": 25}

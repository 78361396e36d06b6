import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from endcap.times import epoch_seconds


def seconds_of(micros):
    frame = pl.DataFrame({"at": pl.Series(micros).cast(pl.Datetime("us", "UTC"))})
    return frame.select(epoch_seconds(pl.col("at")))["at"].to_list()


@given(st.lists(st.integers(10**15, 2 * 10**15), min_size=2, max_size=20))
def test_a_moment_is_the_same_alone_and_among_others(micros):
    assert seconds_of(micros) == [seconds_of([each])[0] for each in micros]


@given(st.lists(st.integers(-(10**9), 4 * 10**9), min_size=2, max_size=20))
def test_whole_seconds_are_exact(seconds):
    assert seconds_of([each * 10**6 for each in seconds]) == seconds

from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_st

from geoselect_qgis.core.layers import Layer
from geoselect_qgis.files.numbers import Readings
from geoselect_qgis.files.text import Line
from geoselect_qgis.hosting.serialization import as_bytes, from_bytes

seeded = settings(derandomize=True, deadline=None, max_examples=100)

dtypes = np_st.scalar_dtypes() | np_st.unicode_string_dtypes(min_len=1) | np_st.byte_string_dtypes(min_len=1)
contiguous = np_st.arrays(dtypes, np_st.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3))
arrays = contiguous | contiguous.map(np.transpose) | contiguous.map(lambda array: np.atleast_1d(array)[::-2])
ends = st.none() | st.integers()
slices = st.builds(slice, ends, ends, ends)
# The words that tag the encoding must be safe as data too.
keys = st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["array", "list", "record", "other"])
records = st.builds(Layer, st.text(), st.text()) | st.builds(Readings, arrays, arrays, arrays)
messages = st.recursive(
    keys | st.floats() | arrays | records | slices,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(keys | st.tuples(keys, keys), inner, max_size=3)
        | st.builds(Line, inner, inner)
    ),
    max_leaves=6,
)


def exactly(value):
    """A form in which types, order and every bit count, and NaN equals itself."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if is_dataclass(value):
        return type(value), [exactly(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, dict | list | tuple):
        return type(value), [exactly(item) for item in (value.items() if isinstance(value, dict) else value)]
    return repr(value)


@pytest.mark.parametrize("kind", [arrays, slices, records, messages], ids=["arrays", "slices", "records", "nested"])
@seeded
@given(data=st.data())
def test_a_message_comes_back_as_it_was_sent(kind, data):
    message = data.draw(kind)
    assert exactly(from_bytes(as_bytes(message))) == exactly(message)


@seeded
@given(messages, st.data())
def test_a_message_that_is_cut_short_is_an_end_of_file(message, data):
    packed = as_bytes(message)
    for length in (0, data.draw(st.integers(0, len(packed) - 1)), len(packed) - 1):
        with pytest.raises(EOFError):
            from_bytes(packed[:length])


@pytest.mark.parametrize("value", [{1}, np.array([None]), np.zeros(2, "i4,f8"), np.ma.masked_equal([1, 2], 1)])
def test_what_would_not_come_back_whole_is_refused(value):
    with pytest.raises(TypeError):
        as_bytes(value)

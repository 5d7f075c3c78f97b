"""The division of speech frames into blocks."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness_engines.auto.blocks import FrameGrid


@given(st.lists(st.integers(1, 200), min_size=1, max_size=10))
def test_blocks_cover_all_frames_and_never_span_a_pause(stretch_lengths):
    stretch_of_frame = np.arange(len(stretch_lengths)).repeat(stretch_lengths)
    frame_indices = np.arange(len(stretch_of_frame)) + 50 * stretch_of_frame

    grid = FrameGrid.from_frame_indices(frame_indices)

    stretch_of_block = stretch_of_frame[grid.block_frames]
    assert not np.ptp(stretch_of_block, axis=1).any()
    np.testing.assert_array_equal(stretch_of_block[grid.frame_blocks, 0], stretch_of_frame)
    np.testing.assert_array_equal(np.unique(grid.frame_blocks), range(len(grid.block_frames)))

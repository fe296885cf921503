"""Each module here is a suite: its function `tests` yields `harness.Test`s."""

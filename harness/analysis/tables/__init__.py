"""The tables that `harness table` and `harness compare` print."""

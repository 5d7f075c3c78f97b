"""Tests of `harness_datasets.management`."""

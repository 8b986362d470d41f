"""Measures the real daemon under load, at rest and through faults, with real nftables."""

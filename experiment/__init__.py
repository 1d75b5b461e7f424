"""Runs things: run folders, checkpoints, evaluation, curves and reports."""

"""Hydra config groups. Only what is particular to a game or a sequence lives here."""

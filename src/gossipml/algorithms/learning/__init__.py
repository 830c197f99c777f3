"""Gossip learning: models travel, rows stay."""

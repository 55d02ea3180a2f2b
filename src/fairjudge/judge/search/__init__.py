"""Choosing a jury, candidates, demonstrations and a threshold."""

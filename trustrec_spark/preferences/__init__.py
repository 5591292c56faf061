"""Weighted ratings and pseudo-ratings, as pure DataFrame functions."""

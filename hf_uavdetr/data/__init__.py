"""Labelled folders as data sets."""

"""Blinks and clean pupil traces: xarray in, xarray or a table out."""

"""Frames from videos and image folders: indexing, decoding, and the view that a model gets."""

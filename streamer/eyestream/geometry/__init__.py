"""Fits to keypoints and pixels: the pupil's ellipse and edge, and the eyelids."""

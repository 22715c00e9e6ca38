"""Training for eyestream: rendered eyes, the compact network and its export."""

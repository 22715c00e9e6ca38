"""From what is on disk to eye streams with their clocks; one module per device."""

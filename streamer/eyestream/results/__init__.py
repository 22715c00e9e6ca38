"""The result store: its layout, and how it is written, resumed and opened."""
